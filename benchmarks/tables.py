"""`derive fit` as a whole command, against a script that uses pandas and SciPy.

Ours also derives the estimator, and prints standard errors and the log-likelihood.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.inputs import generate_table
from benchmarks.timing import Row, measure_command, measure_process

NORMAL = ("x ~ Normal(mu, sigma^2)", "stats.norm.fit(x)")
GAMMA = ("x ~ Gamma(k, b)", "stats.gamma.fit(x, floc=0)")
WEIBULL = ("x ~ Weibull(k, s)", "stats.weibull_min.fit(x, floc=0)")
# How each form of file is written, and how the peer reads it.
FORMS = {
    "CSV": (lambda rows, path: rows.write_csv(path), "pandas.read_csv(path)"),
    "semicolon CSV": (
        lambda rows, path: rows.write_csv(path, separator=";", decimal_comma=True),
        "pandas.read_csv(path, sep=';', decimal=',')",
    ),
    "xlsx": (lambda rows, path: rows.write_excel(path), "pandas.read_excel(path)"),
    # pandas needs pyarrow for Parquet, and polars reads one column faster.
    "Parquet": (
        lambda rows, path: rows.write_parquet(path),
        "polars.read_parquet(path, columns=['x'])",
    ),
}


class Job(NamedTuple):
    form: str
    rows: int
    fit: tuple[str, str]  # Our model, and the peer's call.
    grouped: bool = False


JOBS = (
    Job("CSV", 100, NORMAL),
    Job("CSV", 100, GAMMA),
    Job("CSV", 1_000_000, WEIBULL),
    Job("CSV", 1_000_000, GAMMA, grouped=True),
    Job("CSV", 10_000_000, NORMAL),
    Job("semicolon CSV", 10_000_000, NORMAL),
    Job("xlsx", 100_000, NORMAL),
    Job("Parquet", 10_000_000, NORMAL),
)


def run() -> Iterator[Row]:
    for job in JOBS:
        (write, read), (model, call) = FORMS[job.form], job.fit
        library = read.partition(".")[0]
        samples = "(x for _, x in table.groupby('site')['x'])" if job.grouped else "[table['x']]"
        script = (
            f"import sys, {library}; from scipy import stats; path = sys.argv[1];"
            f"table = {read}; print([{call} for x in {samples}])"
        )
        with TemporaryDirectory() as directory:
            path = Path(directory, f"data.{job.form.split()[-1].lower()}")
            write(generate_table(job.rows), path)
            ours = measure_command("fit", model, path, *["--by", "site"] * job.grouped)
            theirs = measure_process("-c", script, path, repeats=3)
        work = f"`{model}`, {job.form} of {job.rows:,} rows" + " in groups of 100" * job.grouped
        yield Row(work, ours.seconds, f"{library} + SciPy", theirs.seconds, "2×")

"""Pages, exports, plots and inference, in Python and as commands. No peer does these jobs.

Each time includes the derivation, from a cleared cache.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl
from sympy.core.cache import clear_cache

import derive
from benchmarks.inputs import generate_notes, generate_table
from benchmarks.timing import format_duration, measure_best, measure_command

# A short page and a long one, both with a closed form.
MODELS = {"small": "x ~ Exponential(lambda)", "large": "y_i ~ Normal(a + b*s_i + c*t_i, sigma^2)"}
LOSS = "y ~ Categorical(softmax(z))"
POSTERIOR = "x ~ Exponential(lambda); lambda ~ Gamma(2, 1)"


class Both(NamedTuple):
    work: str
    in_python: float
    as_command: float

    def format_cells(self) -> dict[str, str]:
        times = {
            "In Python": format_duration(self.in_python),
            "As a command": format_duration(self.as_command),
        }
        return {"Work": self.work, **times}


def measure_both(work: str, call: Callable[[], Any], *arguments: object) -> Both:
    return Both(
        work, measure_best(call, 3, clear_cache), measure_command(*arguments, repeats=2).seconds
    )


def run() -> Iterator[Both]:
    with TemporaryDirectory() as name:
        directory = Path(name)
        for size, model in MODELS.items():
            yield from measure_estimator(size, model, directory)
        yield measure_both("MAP, text", lambda: str(derive.map(POSTERIOR)), "map", POSTERIOR)
        yield measure_both("Loss, text", lambda: str(derive.loss(LOSS)), "loss", LOSS)
        source, picture = directory / "loss.py", directory / "plot.png"
        yield measure_both(
            "Loss, numpy", lambda: derive.loss(LOSS).save(source), "loss", LOSS, "-o", source
        )
        draw = partial(derive.loss(LOSS).plot, picture)
        yield measure_both("Loss, plot", draw, "loss", LOSS, "--plot", picture)
        for rows in (100, 1_000_000):
            yield measure_plot(rows, directory)
        yield measure_report(directory)


def measure_estimator(size: str, model: str, directory: Path) -> Iterator[Both]:
    def method(name: str, *arguments: object) -> Callable[[], Any]:
        return lambda: getattr(derive.mle(model), name)(*arguments)

    for suffix in ("txt", "tex", "md", "html", "pdf"):
        path = directory / f"page.{suffix}"
        yield measure_both(
            f"Page, {size}, .{suffix}", method("save", path), "mle", model, "-o", path
        )
    yield measure_both(
        f"Page, {size}, full", method("render", "text", True), "mle", model, "--full"
    )
    square = "lambda^2" if "lambda" in model else "b^2"
    yield measure_both(
        f"Page, {size}, of {square}", method("of", square), "mle", model, "--of", square
    )
    for to in ("numpy", "torch", "jax", "r", "sql"):
        yield measure_both(
            f"Export, {size}, {to}", method("export", to), "export", model, "--to", to
        )


def measure_plot(rows: int, directory: Path) -> Both:
    model, data, picture = "x ~ Gamma(k, b)", directory / "data.parquet", directory / "plot.png"
    generate_table(rows).write_parquet(data)
    return measure_both(
        f"Plot of a fit, {rows:,} rows",
        lambda: derive.mle(model).fit(pl.read_parquet(data)).plot(picture),
        *("fit", model, data, "--plot", picture),
    )


def measure_report(directory: Path) -> Both:
    path, page = directory / "notes.md", directory / "report.html"
    path.write_text(generate_notes(120), "utf-8")
    work = "Check of 120 lines, .html"
    return measure_both(work, lambda: derive.check(path).save(page), "check", path, "-o", page)

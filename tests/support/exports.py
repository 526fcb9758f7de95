"""Runs an export in the real thing. Each runner gives the estimates, or raises `Refused`."""

import json
import subprocess
import types

import numpy as np

from derive.codegen.lowering.estimator import lower_derivation
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name


class Refused(Exception):
    """The exported code did not accept its input."""


def load_module(source):
    module = types.ModuleType("exported")
    exec(compile(source, "exported.py", "exec"), vars(module))
    return module


def run_in_python(estimator, target, values):
    module = load_module(estimator.export(target))
    try:
        return {name: np.asarray(value) for name, value in module.estimate(**values).items()}
    except module.DeriveError as error:
        raise Refused(str(error)) from None


def format_r_value(value):
    if np.asarray(value).dtype.kind == "U":
        return f"c({', '.join(map(json.dumps, value))})"
    numbers = ", ".join(map(repr, np.ravel(value).astype(float).tolist()))
    numbers = numbers.replace("nan", "NA").replace("inf", "Inf")
    vector = f"as.double(c({numbers}))"
    return f"matrix({vector}, {len(value)}, byrow = TRUE)" if np.ndim(value) == 2 else vector


_R_REPORT = """
report <- function(call) {
  found <- tryCatch(suppressWarnings(call), error = function(e) conditionMessage(e))
  if (is.character(found)) return(cat("!", found, "\\n", sep = ""))
  numbers <- sapply(found, function(v) paste(sprintf("%.17g", aperm(as.array(v))), collapse = ", "))
  cat("{", paste0('"', names(found), '": [', numbers, "]", collapse = ", "), "}\\n", sep = "")
}
"""


def run_in_r(calls, directory):
    """For each estimator and its values, the flattened estimates or a `Refused`, in one run."""
    lines = [_R_REPORT]
    for estimator, values in calls:
        arguments = ", ".join(
            f"`{name}` = {format_r_value(value)}" for name, value in values.items()
        )
        lines += [estimator.export("r"), f"report(estimate({arguments}))"]
    script = directory / "estimates.R"
    script.write_text("\n".join(lines), "utf-8")
    process = subprocess.run(
        ["Rscript", "--vanilla", script], capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    return [Refused(x[1:]) if x[0] == "!" else json.loads(x) for x in process.stdout.splitlines()]


def build_table(estimator, values):
    """The data as the columns of one table, and the options of a query that reads it."""
    program, table, columns = lower_derivation(estimator.derivation), {}, {}
    for count, array in enumerate(program.data):
        data = np.array(values[array.base], float)
        data = data.reshape(len(data), -1) if program.samples else data[None]
        headings = [f"c{count} {k}" for k in range(data.shape[1])]
        columns[array.base] = (
            headings if len(get_free_axes(array)) > bool(program.samples) else headings[0]
        )
        table.update(zip(headings, data.T.tolist(), strict=True))
    length = max(map(len, table.values()))
    table = {name: cells + [None] * (length - len(cells)) for name, cells in table.items()}
    constants = {get_name(each): values[get_name(each)] for each in program.constants}
    constants |= {size.name: max(values[y.base]) + 1 for size, y in program.labels.items()}
    options = {"columns": columns, "constants": constants, "order": "row"}
    return table | {"row": list(range(length))}, options


def collect_estimates(row, names):
    """One row of a query's answer, with the entries of each vector gathered."""
    *_, problem = row.values()
    if problem:
        raise Refused(problem)
    return {
        name: row[name] if name in row else [v for k, v in row.items() if k.startswith(f"{name}_")]
        for name in names
    }


def fit_in_database(database, estimator, values):
    table, options = build_table(estimator, values)
    database.create_table("data", table)
    (row,) = database.fetch_rows(estimator.export("sql", dialect=database.dialect, **options))
    return collect_estimates(row, map(get_name, estimator.derivation.model.parameters))

"""Estimates as text: how many digits they get, and the table in which they stand."""

import math

ESTIMATE_HEADINGS = ("parameter", "estimate", "std. error", "95% interval", "z", "p-value")


def format_number(value: float, error: float = math.nan) -> str:
    """Six digits, or more where it takes more to show what the standard error resolves."""
    if math.isnan(value):
        return ""
    resolved = abs(value) / error if error > 0 else 0
    digits = int(math.log10(resolved)) + 3 if 0 < resolved < math.inf else 0
    return f"{value:.{min(max(digits, 6), 16)}g}"


def format_estimate_row(
    label: str, estimate: float, error: float, low: float, high: float, z: float
) -> list[str]:
    test = ["", ""] if math.isnan(z) else [f"{z:.2f}", format_p_value(math.erfc(abs(z) / 2**0.5))]
    ends = [format_number(end, error) or "?" for end in (low, high)]
    interval = "" if math.isnan(low) and math.isnan(high) else " to ".join(ends)
    stderr = "" if math.isnan(error) else f"{error:.4g}"
    return [label, format_number(estimate, error), stderr, interval, *test]


def format_p_value(p_value: float) -> str:
    return f"{p_value:.3g}" if p_value > 1e-16 else "< 1e-16"


def drop_empty_tests(table: list[list[str]], start: int = 0) -> list[list[str]]:
    """Drop z and the p-value if no row has them. `ESTIMATE_HEADINGS` begin at column `start`."""
    column = start + ESTIMATE_HEADINGS.index("z")
    if any(row[column] for row in table[1:]):
        return table
    return [row[:column] + row[column + 2 :] for row in table]


def format_totals(n: float, loglik: float, aic: float, bic: float) -> str:
    if math.isnan(loglik):
        return f"n = {n:.15g}; " * (n > 0) + "the summaries do not determine the log-likelihood"
    totals = f"log-likelihood = {loglik:.8g}, AIC = {aic:.8g}"
    return f"n = {n:.15g}, {totals}, BIC = {bic:.8g}" if n > 0 else totals


def align_table(table: list[list[str]]) -> list[str]:
    """The rows as lines of text, with labels to the left and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            [label.ljust(widths[0]), *map(str.rjust, figures, widths[1:], strict=True)]
        ).rstrip()
        for label, *figures in table
    ]

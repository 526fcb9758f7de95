"""The posterior in the report of `derive fit`."""

from contextlib import suppress
from typing import Any

import numpy as np

from derive.api.fit import Fit, GroupedFit
from derive.errors import DeriveError
from derive.rendering.figures import align_table, format_number

_LEVEL = 0.95


def summarize_posterior(fit: Fit | GroupedFit) -> dict[str, Any] | None:
    """Return the method, moments, credible intervals and log evidence of one MAP fit."""
    if not (isinstance(fit, Fit) and fit.derivation.model.priors):
        return None
    try:
        posterior = fit.posterior
    except DeriveError as error:
        return {"withheld": error.message}
    marginals = {name: posterior.get_entry_marginals(name) for name in posterior}
    summary: dict[str, Any] = {
        "method": posterior.method,
        "mean": {name: each.mean() for name, each in marginals.items()},
        "sd": {name: each.std() for name, each in marginals.items()},
        "intervals": {
            name: np.stack(ends, -1) for name, ends in posterior.intervals(_LEVEL).items()
        },
        "log_evidence": None,
    }
    with suppress(DeriveError):
        summary["log_evidence"] = fit.log_evidence
    return summary


def format_posterior(fit: Fit | GroupedFit, labels: list[str]) -> list[str]:
    """Return the lines about the posterior. `labels` name the entries of `fit`."""
    if not (summary := summarize_posterior(fit)) or "withheld" in summary:
        return []
    evidence = summary["log_evidence"]
    if summary["method"] == "laplace":  # Its moments are the estimates and standard errors.
        return (
            [] if evidence is None else [f"log evidence = {evidence:.8g} (Laplace approximation)"]
        )
    table = [["posterior", "mean", "std. dev.", f"{_LEVEL:.0%} credible interval"]]
    for label, (_, name, index) in zip(labels, fit.entries(), strict=True):
        mean, deviation = (float(np.asarray(summary[key][name])[index]) for key in ("mean", "sd"))
        low, high = (format_number(end, deviation) for end in summary["intervals"][name][index])
        figures = format_number(mean, deviation), f"{deviation:.4g}", f"{low} to {high}"
        if not np.isnan(summary["intervals"][name][index]).any():
            table.append([label, *figures])
    return align_table(table) + ([] if evidence is None else ["", f"log evidence = {evidence:.8g}"])

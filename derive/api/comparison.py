"""`compare`: information criteria of several fits, and the likelihood-ratio test of two."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from derive.api.fit import Fit
from derive.errors import DeriveError
from derive.fitting.nesting import find_nesting
from derive.ir.variables import get_name
from derive.rendering.figures import align_table, format_p_value

_BOUNDARY_NOTE = "the smaller model lies on a boundary of the larger, so p is conservative"
_NO_TEST_NOTE = "no likelihood-ratio test: could not show that the models are regularly nested"


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each tuple has an entry for each fit. Without a test, `statistic`, `df` and `p_value` are
    None, and `notes` says why."""

    models: tuple[str, ...]
    parameter_counts: tuple[int, ...]
    loglik: tuple[float, ...]
    aic: tuple[float, ...]
    bic: tuple[float, ...]
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        table = [["model", "parameters", "log-likelihood", "AIC", "BIC"]]
        columns = (self.models, self.parameter_counts, self.loglik, self.aic, self.bic)
        for model, count, *figures in zip(*columns, strict=True):
            table.append([model, str(count), *(f"{figure:.8g}" for figure in figures)])
        lines = list(self.notes)
        if self.p_value is not None:
            test = f"likelihood ratio = {self.statistic:.6g} with {self.df} df"
            lines.insert(0, f"{test}, p-value {format_p_value(self.p_value)}")
        return "\n".join([*align_table(table), *[""] * bool(lines), *lines])


def compare(*fits: Fit, nested: bool | None = None) -> Comparison:
    """Compare maximum-likelihood fits to the same data. Two nested fits are also tested.

    Nesting is decided numerically, unless `nested` states it.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise DeriveError("compare takes two or more fits, each of one sample")
    for fit in fits:
        _validate_comparable(fits[0], fit)
    columns: Any = zip(*map(_list_figures, fits), strict=True)
    comparison = Comparison(*columns)
    return _add_test(comparison, *fits, nested=nested) if len(fits) == 2 else comparison


def _list_figures(fit: Fit) -> tuple[str, int, float, float, float]:
    text = "; ".join(" ".join(line.split()) for line in fit.derivation.model.text.splitlines())
    return text, fit.parameter_count, fit.loglik, fit.aic, fit.bic


def _add_test(comparison: Comparison, *fits: Fit, nested: bool | None) -> Comparison:
    small, large = sorted(fits, key=lambda fit: fit.parameter_count)
    df, statistic = large.parameter_count - small.parameter_count, 2 * (large.loglik - small.loglik)
    is_possible = df > 0 and statistic > -1e-8 * (1 + abs(large.loglik))
    if nested and not is_possible:
        raise DeriveError("a nested model must have fewer parameters, and no higher likelihood")
    nesting = "interior" if nested else "not shown"
    if nested is None and is_possible:
        nesting = find_nesting(
            small.build_row_evaluator(),
            small.covariance,
            large.build_row_evaluator(),
            large.covariance,
        )
    if nesting == "not shown":
        return replace(comparison, notes=(_NO_TEST_NOTE,) * (nested is None))
    statistic, notes = max(statistic, 0.0), (_BOUNDARY_NOTE,) * (nesting == "boundary")
    p_value = float(special.chdtrc(df, statistic))
    return replace(comparison, statistic=statistic, df=df, p_value=p_value, notes=notes)


def _validate_comparable(first: Fit, other: Fit) -> None:
    if other.derivation.model.method != "mle" or other.derivation.moment_information is not None:
        raise DeriveError("compare takes maximum-likelihood fits only")
    (responses, kinds), (other_responses, other_kinds) = map(_list_responses, (first, other))
    is_same = (
        first.n == other.n
        and np.array_equal(first.weights, other.weights)
        and len(responses) == len(other_responses)
        and all(any(np.array_equal(a, b) for b in other_responses) for a in responses)
    )
    if not is_same:
        raise DeriveError("these fits have different observations, so they cannot be compared")
    if kinds != other_kinds:
        raise DeriveError("a probability mass cannot be compared with a density")


def _list_responses(fit: Fit) -> tuple[list[np.ndarray], set[bool]]:
    """Return the drawn arrays, and whether each factor is discrete."""
    factors = [f for f in fit.derivation.model.likelihood if get_name(f.variable) in fit.data]
    names = dict.fromkeys(get_name(factor.variable) for factor in factors)
    return [fit.data[name] for name in names], {factor.support.discrete for factor in factors}

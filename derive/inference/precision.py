"""The information, with the standard errors and the Cramér–Rao bound that it gives."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sympy import Expr, Symbol

from derive.derivation import Derivation
from derive.display import (
    Sentence,
)
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions
from derive.inference.caching import cache_per_derivation
from derive.inference.components import has_indexed_parameters, is_conditional
from derive.inference.expectation import NoClosedFormError
from derive.inference.information import (
    Information,
    Pair,
    assemble_matrix,
    derive_information,
    derive_observed_entry,
)
from derive.inference.inversion import get_diagonal, invert_information
from derive.inference.simplification import take_square_root
from derive.inference.verification.comparison import REJECTION_REASON, Verdict
from derive.inference.verification.information import check_inverse, check_observed_information
from derive.ir.reductions import count_nodes

_MAX_NODES = 120
_NUMERICAL_REASON = "no formula for the inverse information was found; a fit computes it"


@dataclass(frozen=True)
class Precision:
    """`bound` is the Cramér–Rao bound on the variance of an unbiased estimator, and `stderr` its
    root, to be taken at the estimate. Both lack a parameter for which there is no short formula."""

    information: Information
    entries: Mapping[Pair, Expr]  # The expected information, or else the observed, if it is short.
    covariance: Mapping[Pair, Expr] = field(default_factory=dict)  # The inverse of `entries`.
    variances: Mapping[Symbol, Expr] = field(default_factory=dict)
    stderr: Mapping[Symbol, Expr] = field(default_factory=dict)
    bounded: tuple[Symbol, ...] = ()  # The parameters to which the Cramér–Rao bound applies.
    withheld: Mapping[Symbol, Sentence] = field(default_factory=dict)  # Includes rejected formulas.
    is_rejected: bool = False  # The information or its inverse failed its numerical check.

    @property
    def bound(self) -> dict[Symbol, Expr]:
        return {p: variance for p, variance in self.variances.items() if p in self.bounded}


@cache_per_derivation
def derive_precision(derivation: Derivation) -> Precision:
    model, information = derivation.model, derive_information(derivation)
    regular, assumptions = information.regular, collect_assumptions(model)
    entries = information.expected or _derive_observed(derivation, regular)
    is_rejected = information.is_rejected or entries is None
    entries = entries or {}
    covariance = invert_information(regular, entries, assumptions) if entries else {}
    variances = get_diagonal(covariance)
    stderr = {p: take_square_root(variance, assumptions) for p, variance in variances.items()}
    inverted = {pair: entries[pair] for pair in covariance}
    if (
        stderr
        and check_inverse(model, [*stderr], inverted, covariance, stderr) is Verdict.DISAGREES
    ):
        is_rejected, covariance, variances, stderr = True, {}, {}, {}
    variances |= information.variances
    stderr |= {p: take_square_root(v, assumptions) for p, v in information.variances.items()}
    withheld = dict(information.withheld)
    if is_rejected:
        withheld |= dict.fromkeys(regular, REJECTION_REASON)
    elif has_indexed_parameters(model):
        withheld |= {p: _NUMERICAL_REASON for p in regular if p not in variances}
    is_exact = not (model.priors or is_conditional(derivation))
    bounded = [*(regular if information.expected else ()), *information.variances] * is_exact
    return Precision(
        information, entries, covariance, variances, stderr, tuple(bounded), withheld, is_rejected
    )


def _derive_observed(
    derivation: Derivation, parameters: Sequence[Symbol]
) -> dict[Pair, Expr] | None:
    """Return the observed information: empty if it is too long, and None if it fails its check."""
    with suppress(DeriveError, NoClosedFormError):
        entries = assemble_matrix(derivation, parameters, derive_observed_entry)
        if entries and all(count_nodes(entry) <= _MAX_NODES for entry in entries.values()):
            verdict = check_observed_information(derivation.model, parameters, entries)
            return None if verdict is Verdict.DISAGREES else entries
    return {}

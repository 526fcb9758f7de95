"""The names of losses and penalties, from their shape and never from a family's name."""

from collections.abc import Callable

from sympy import Abs, Expr, Mul, S, Symbol, factorial, log

from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.estimation.losses.terms import Term
from derive.ir.domains import COUNT, REAL
from derive.ir.functions import Softplus
from derive.ir.reductions import LogSumExp, Mahalanobis, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, contains_variable, select_terms

UNNAMED = "negative log-likelihood"
_BINARY = (S.Zero, S.One)


def name_loss(terms: tuple[Term, ...]) -> str:
    """What the loss of the observations is called, if all of them give it one name."""
    names = {_name_term(term) for term in terms}
    return names.pop() if len(names) == 1 else UNNAMED


def name_penalty(term: Term) -> str | None:
    """ "L2" or "L1", if the prior only pulls its parameter towards a point."""
    found = _match_distance(term.essential, term.factors[0].variable)
    if found is None or term.factors[0].support != REAL or len(term.parameters) > 1:
        return None
    return f"L{found[0]}"


def _name_term(term: Term) -> str:
    names = (rule(term, term.factors[0].variable) for rule in _RULES if len(term.factors) == 1)
    return next(filter(None, names), UNNAMED)


def _match_distance(expr: Expr, variable: Symbol) -> tuple[int, Expr] | None:
    """The power and the factor of factor · |variable − f|^power, summed over any entries."""
    varying = [factor for factor in Mul.make_args(expr) if contains_any(factor, {variable})]
    if len(varying) != 1:
        return None
    part, factor = varying[0], expr / varying[0]
    if isinstance(part, ReduceSum):
        inner = _match_distance(part.body, variable)
        return inner and (inner[0], inner[1] * factor)
    power = 1 if isinstance(part, Abs) else 2 if part.is_Pow and part.exp == 2 else 0
    power = 2 if isinstance(part, Mahalanobis) else power
    if not (power and is_affine(part.args[0], {variable})):
        return None
    metric = part.args[3] if isinstance(part, Mahalanobis) else S.One
    return power, factor * metric * differentiate(part.args[0], variable) ** 2


def _match_error(term: Term, y: Symbol) -> str | None:
    """A distance from the observation to a prediction, with a spread that is fixed or learned."""
    found = _match_distance(select_terms(term.value, {y}), y)
    if found is None or term.factors[0].support != REAL:
        return None
    power, factor = found
    if any(contains_variable(factor, parameter) for parameter in term.parameters):
        return "Gaussian NLL" if power == 2 else "Laplace NLL"
    return (
        "weighted " * bool(get_free_axes(factor)) + ("absolute error", "squared error")[power - 1]
    )


def _match_binary(term: Term, y: Symbol) -> str | None:
    if term.factors[0].support.members != _BINARY:
        return None
    return "binary cross-entropy" + " on logits" * bool(term.value.has(Softplus))


def _match_cross_entropy(term: Term, y: Symbol) -> str | None:
    """A sum over categories, of counts or of an indicator times a log-probability."""
    sums = [part for part in term.essential.atoms(ReduceSum) if contains_any(part, {y})]
    if not term.factors[0].support.discrete or not sums:
        return None
    logs = term.essential.has(LogSumExp) or any(part.has(log) for part in sums)
    return "cross-entropy" if logs else None


def _match_poisson(term: Term, y: Symbol) -> str | None:
    natural = is_affine(term.value - log(factorial(y)), {y})
    return "Poisson NLL" if term.factors[0].support == COUNT and natural else None


_RULES: tuple[Callable[[Term, Symbol], str | None], ...] = (
    _match_error,
    _match_cross_entropy,
    _match_binary,
    _match_poisson,
)

"""The probability that variables lie between bounds, as in P(X_1 ≤ t, …, X_n ≤ t)."""

from dataclasses import replace
from itertools import pairwise

from derive.checker.binding.nodes import ONE, fold_case
from derive.checker.verification.evaluation import mp, quadrature, series, values
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.values import DomainError, Real, UnsupportedError
from derive.checker.verification.probability.sources import find_source
from derive.syntax.tree import BigOperator, Call, Chain, Node, Symbol
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_UNKNOWN = "the probability of this event is not known"
_MAX_TERMS = 200


def is_event(argument: Node) -> bool:
    argument = argument.body if isinstance(argument, BigOperator) else argument
    return isinstance(argument, Chain) and argument.signs != ("=",)


def evaluate_probability(ev: Evaluator, call: Call) -> Real:
    """The members of a sample are independent. Of other variables that is not known."""
    first, *others = call.arguments
    if others or any(isinstance(condition, Chain) for condition in call.given):
        raise UnsupportedError(_UNKNOWN)
    if isinstance(first, BigOperator):
        return ev.value(
            BigOperator("product", Call(call.head, (first.body,)), first.below, first.above)
        )
    if not isinstance(first, Chain) or len({sign[0] for sign in first.signs} - {"<", ">"}):
        raise UnsupportedError(_UNKNOWN)
    variable = first.members[len(first.members) - 2]
    if not isinstance(variable, Symbol):
        raise UnsupportedError(_UNKNOWN)
    bounds: dict[
        bool, tuple[Node, bool]
    ] = {}  # By whether it is the upper one; and if it is strict.
    for sign, (left, right) in zip(first.signs, pairwise(first.members), strict=True):
        is_upper = (sign[0] == "<") == (left is variable)
        bounds[is_upper] = right if left is variable else left, len(sign) == 1
    upper = _evaluate_cdf(ev, variable, *bounds[True]) if True in bounds else mp.one
    lower = (
        _evaluate_cdf(ev, variable, bounds[False][0], not bounds[False][1])
        if False in bounds
        else 0
    )
    return upper - lower


def _evaluate_cdf(ev: Evaluator, variable: Symbol, bound: Node, is_strict: bool) -> Real:
    atom = get_atom(ev, variable)
    if "sorted" in atom.marks and atom.indices[0] in (
        1,
        size := series.get_sample_size(ev, atom.name),
    ):
        one = _evaluate_cdf(ev, replace(variable, indices=(ONE,)), bound, is_strict)
        return one**size if atom.indices[0] == size else 1 - (1 - one) ** size
    source = find_source(ev, atom)
    if source is None:
        ev.trace.ambiguous = True
        name = Symbol(variable.name.upper() if fold_case(variable.name) in "xyz" else variable.name)
        return values.require_scalar(ev.value(Call(Symbol("F", (name,)), (bound,))))
    result, end = source.of(atom), values.require_scalar(ev.value(bound))
    if not result.low < end < result.high and not (result.discrete and end >= result.low):
        raise DomainError  # Such formulas are meant for points of the support.
    if not result.discrete:
        ev.widen_tolerance(quadrature.ACCURACY)
        return mp.fsum(
            weight for _, weight in quadrature.build_weighted_rule(result.density, result.low, end)
        )
    if not mp.isint(end) or end > _MAX_TERMS:
        raise UnsupportedError("a count is compared with a number that may not be whole")
    counts = range(int(result.low), int(min(end - is_strict, result.high)) + 1)
    return mp.fsum(result.density(mp.mpf(k)) for k in counts)

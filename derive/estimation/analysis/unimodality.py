"""Proofs that an objective with no closed-form maximiser has only one local maximum.

Each proof returns its reason as a sentence, or None. With none, the guarantee is numerical.
"""

from collections.abc import Iterator
from typing import Any

from sympy import Add, Expr, Matrix, Mul, S, Symbol, exp, log

from derive.algebra.curvature import is_affine, is_concave, is_smooth
from derive.algebra.differentiation import differentiate
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.matrices import compute_determinant
from derive.algebra.rational import (
    ExpansionError,
    combine_fractions,
    find_generators,
    get_coefficients,
)
from derive.algebra.sums import separate
from derive.display import Bracketed, Items, Math, Sentence
from derive.estimation.objective import has_moving_support
from derive.estimation.problem import Problem
from derive.ir.domains import POSITIVE, REAL
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather

_MAX_JACOBIAN_SIZE = 4


def prove_unimodal(problem: Problem) -> Sentence | None:
    """Why every local maximum is global. A profile is unimodal if the objective is."""
    ranges = [problem.model.get_domain(unknown) for unknown in problem.unknowns]
    # On a lattice of two dimensions even a concave function can have several local maxima.
    if any(own.values or (own.integer and len(ranges) > 1) for own in ranges):
        return None
    convex_region = all(
        is_affine(r.lhs - r.rhs, problem.unknowns) for r in _get_inequalities(problem)
    )
    views = [problem, *filter(None, [problem.unprofiled])] if convex_region else []
    proofs = (
        _prove_concave,
        _prove_exponential_family,
        _prove_one_sign_change,
        _prove_concave_in_other_coordinates,
    )
    return next((reason for proof in proofs for view in views if (reason := proof(view))), None)


def _get_inequalities(problem: Problem) -> list[Expr]:
    return [relation for relation in problem.constraints if relation.is_Relational]


def _prove_concave(problem: Problem) -> Sentence | None:
    if is_concave(problem.objective, problem.unknowns, problem.assumptions):
        return t"The objective is concave in {_build_tuple(problem.unknowns)}"
    if len(problem.unknowns) == 1 and not isinstance(problem.unknowns[0], Gather):
        (unknown,) = problem.unknowns
        second = differentiate(problem.score(unknown).freed, unknown)
        if is_smooth(problem.objective, unknown) and problem.assumptions.is_negative(
            problem.reduce_sums(second)
        ):
            return t"The second derivative in {unknown} is negative everywhere"
    return None


def _prove_exponential_family(problem: Problem) -> Sentence | None:
    """A log density η(θ)·T(x) − A(θ) + h(x) is concave in η, because A is a log-partition function.

    If η is a change of coordinates, a stationary point in θ is one in η.
    """
    model, unknowns, assumptions = problem.model, problem.unknowns, problem.assumptions
    if problem.unprofiled or len(model.factors) > 1 or has_moving_support(model) or model.data[1:]:
        return None
    (factor,) = model.factors
    terms = separate(take_log(factor.density, assumptions), unknowns, assumptions, factor.plate)
    if factor.plate is None or any(map(get_free_axes, terms)):
        return None
    natural: dict[Expr, Expr] = {}
    for key, coefficient in terms.items():
        for term in Add.make_args(coefficient) if key is not S.One else ():
            statistic = Mul(*(part for part in Mul.make_args(term) if get_free_axes(part)))
            natural[statistic] = natural.get(statistic, S.Zero) + key * term / statistic
    natural.pop(S.One, None)
    reason = "The log-likelihood of an exponential family is concave in its natural parameters"
    if all(is_affine(eta, unknowns) for eta in natural.values()):
        return reason
    ranges = [model.get_domain(unknown) for unknown in unknowns]
    # An edge that is straight in θ is curved in η, and may then carry several local maxima.
    closed = problem.constraints or any(r.low_closed or r.high_closed for r in ranges)
    has_edges = len(unknowns) > 1 and closed
    if has_edges or len(natural) != len(unknowns) or len(unknowns) > _MAX_JACOBIAN_SIZE:
        return None
    jacobian = Matrix(
        [[differentiate(eta, unknown) for unknown in unknowns] for eta in natural.values()]
    )
    return (
        reason
        if 0 not in assumptions.get_signs(combine_fractions(compute_determinant(jacobian)))
        else None
    )


def _prove_one_sign_change(problem: Problem) -> Sentence | None:
    """Descartes' rule of signs."""
    unknown, *others = problem.unknowns
    core = None if others else problem.score(unknown).core
    if core is None or find_generators(core, {unknown}) != [unknown]:
        return None
    try:
        terms = [term for term in get_coefficients(core, unknown, {unknown}) if term != 0]
    except ExpansionError:
        return None
    assumptions = problem.assumptions
    falls = any(
        all(map(assumptions.is_non_negative, terms[:cut]))
        and all(map(assumptions.is_non_positive, terms[cut:]))
        for cut in range(len(terms))
    )
    if falls and assumptions.is_positive(unknown):
        return "By Descartes' rule of signs, the derivative has at most one positive root"
    return None


def _prove_concave_in_other_coordinates(problem: Problem) -> Sentence | None:
    if problem.constraints or any(isinstance(unknown, Gather) for unknown in problem.unknowns):
        return None
    for old, new, shown in _iter_coordinates(problem):
        ranges = {
            new[u]: POSITIVE if problem.assumptions.is_positive(shown[u]) else REAL for u in new
        }
        assumptions = problem.assumptions.assume(ranges=ranges)
        if is_concave(
            expand_logs(problem.objective.xreplace(old), assumptions), new.values(), assumptions
        ):
            return t"The objective is concave in {_build_tuple(tuple(shown.values()))}"
    return None


def _iter_coordinates(
    problem: Problem,
) -> Iterator[tuple[dict[Expr, Expr], dict[Expr, Any], dict[Expr, Expr]]]:
    """Changes of coordinates, as the old in terms of the new, the new, and the new in the old."""
    unknowns, ranges = problem.unknowns, problem.model.get_domain
    scales = [unknown for unknown in unknowns if problem.assumptions.is_positive(unknown)]
    # A curved change of coordinates keeps the region convex only if it has no other edges.
    if unknowns[1:] and any(ranges(u).interior not in (REAL, POSITIVE) for u in unknowns):
        return
    new = {unknown: Symbol(f"<{unknown.name}>") for unknown in unknowns}
    old = {u: exp(new[u]) if u in scales else new[u] for u in unknowns}
    yield old, new, {u: log(u) if u in scales else u for u in unknowns}
    for scale in scales:
        inverse = Symbol("<inverse>", positive=True)  # So that SymPy takes the root of its square.
        for root in (S.One, S.Half):  # A scale, or a variance.
            old = {u: new[u] / inverse for u in unknowns} | {scale: inverse ** (-1 / root)}
            shown = {u: u / scale**root for u in unknowns} | {scale: scale**-root}
            yield old, new | {scale: inverse}, shown


def _build_tuple(symbols: tuple[Expr, ...]) -> Math:
    return Bracketed(Items(*symbols)) if symbols[1:] else symbols[0]

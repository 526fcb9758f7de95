"""An objective C cos θ + S sin θ, which is largest in the direction of (C, S)."""

from collections.abc import Iterator

from sympy import Add, Expr, Mul, Piecewise, S, Symbol, atan2, cos, pi, sin

from derive.algebra.rational import factorize
from derive.algebra.sums import hoist_from_sums, separate
from derive.derivation import ClosedFormStage, Step
from derive.display import Bracketed, Estimate, Items, Product, Relation, Sum
from derive.estimation.analysis.conditions import SideConditions, build_inequality
from derive.estimation.problem import Problem, Solution
from derive.ir.variables import contains_any

# A squared amplitude this far below its greatest value is rounding error: sin π is not 0.
_RESOLUTION = S.One / 10**28


def solve_angle(problem: Problem, parameter: Symbol) -> Solution | None:
    about, assumptions = {parameter}, problem.assumptions
    if not any(contains_any(wave, about) for wave in problem.objective.atoms(sin, cos)):
        return None
    freed = problem.reduce_sums(hoist_from_sums(problem.objective, about, assumptions))
    terms = separate(freed, about, assumptions)
    if set(terms) - {S.One} != {cos(parameter), sin(parameter)} or problem.is_constrained(
        parameter
    ):
        return None
    cosine_weight, sine_weight = terms[cos(parameter)], terms[sin(parameter)]
    squared_amplitude, noise = (
        cosine_weight**2 + sine_weight**2,
        _RESOLUTION * _get_max_amplitude(cosine_weight) ** 2,
    )
    shared = factorize(cosine_weight + sine_weight).powers
    scale = Mul(*(base**k for base, k in shared.items() if assumptions.is_non_negative(base)))
    cosine_weight, sine_weight = (
        Add(*(t / scale for t in Add.make_args(part))) for part in (cosine_weight, sine_weight)
    )
    side_conditions = SideConditions(problem, parameter)
    value = _wrap_angle(atan2(sine_weight, cosine_weight, evaluate=False), problem, parameter)
    if value is None or contains_any(value, side_conditions.others):
        return None
    otherwise = t"every direction {parameter} is a maximum"
    side_conditions.add(
        squared_amplitude > noise,
        "unique",
        otherwise,
        build_inequality(squared_amplitude, assumptions),
    )
    reason = (
        t"As a function of {parameter} the objective is one cosine wave, with one crest in a turn."
    )

    def explain() -> Iterator[Step]:
        text = t"Expand the cosine, so that {parameter} leaves the sums."
        yield Step("Expand", text, (Relation(problem.name, freed),))
        first, second = Symbol("C"), Symbol("S")
        wave = Sum(Product(first, cos(parameter)), Product(second, sin(parameter)))
        text = (
            t"A combination {wave} is largest where {parameter} points in the direction of "
            t"{Bracketed(Items(first, second))}. {reason}"
        )
        yield Step("Angle", text, (Relation(Estimate(parameter), value),))

    return Solution(
        (ClosedFormStage(parameter, value),), explain, reason, side_conditions.conditions
    )


def _get_max_amplitude(amplitude: Expr) -> Expr:
    """What the amplitude would be if every observation pointed the same way."""
    return amplitude.xreplace(dict.fromkeys(amplitude.atoms(sin, cos), S.One))


def _wrap_angle(direction: Expr, problem: Problem, parameter: Symbol) -> Expr | None:
    """The same direction in the parameter's own turn. None if its range is less than a turn."""
    own = problem.model.get_domain(parameter)
    if own.discrete or not problem.assumptions.is_non_negative(own.high - own.low - 2 * pi):
        return None
    if problem.assumptions.is_non_positive(own.low + pi) and problem.assumptions.is_non_negative(
        own.high - pi
    ):
        return direction
    if own.low != 0:
        return None
    return Piecewise((direction + 2 * pi, direction < 0), (direction, True))

"""Absolute values in an objective: a sum of them gives a quantile, and one a soft threshold."""

from collections.abc import Iterator

from sympy import Abs, Eq, Expr, Max, Mul, Piecewise, S, Symbol, Tuple, sign

from derive.algebra.differentiation import differentiate
from derive.algebra.rational import (
    Factored,
    combine_fractions,
    factorize,
    find_generators,
    get_coefficients,
)
from derive.algebra.sums import hoist_from_sums, separate
from derive.derivation import ClosedFormStage, Step
from derive.display import Estimate, Relation
from derive.estimation.analysis.bounds import find_bounds, require_inside, select_innermost
from derive.estimation.analysis.conditions import NotApplicableError, SideConditions
from derive.estimation.problem import Problem, Solution
from derive.ir.axes import Axis
from derive.ir.reductions import LowerQuantile, ReduceSum, UpperQuantile
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, select_terms


def solve_quantile(problem: Problem, parameter: Symbol) -> Solution | None:
    """Maximise −Σ (w|u_i| + linear), for u_i linear in the parameter."""
    absolute = _find_absolute_value(problem, parameter)
    if absolute is None or len(axes := get_free_axes(absolute)) != 1:
        return None
    (index,), assumptions = axes, problem.assumptions
    offset, slope_factor = _match_linear(absolute.args[0], parameter)
    absolute_weight, linear_weight = _match_observation_term(problem, parameter, absolute, index)
    if not assumptions.is_positive(absolute_weight):
        return None
    # Below its root a term has the derivative absolute_weight·|slope_factor| + linear_weight.
    absolute_slope = (
        slope_factor
        if assumptions.is_positive(slope_factor)
        else -slope_factor
        if assumptions.is_negative(slope_factor)
        else Abs(slope_factor)
    )
    level = combine_fractions(S.Half + linear_weight / (2 * absolute_weight * absolute_slope))
    weight = Mul(
        *(
            f
            for f in Mul.make_args(combine_fractions(absolute_weight * absolute_slope))
            if get_free_axes(f)
        )
    )
    root = combine_fractions(-offset / slope_factor)
    side_conditions = SideConditions(problem, parameter)
    if get_free_axes(level) or contains_any(Tuple(level, weight, root), side_conditions.others):
        return None
    if not assumptions.is_positive(level * (1 - level)):
        return None
    counted = root
    if 0 in assumptions.get_signs(slope_factor):  # Such an observation has no root and no weight.
        side_conditions.require_positive(
            ReduceSum(weight, index), "valid", side_conditions.describe_undetermined(parameter)
        )
        counted = Piecewise((0, Eq(slope_factor, 0)), (root, True))
    bounds = find_bounds(problem, parameter)
    low, high = (
        bounds.clip(kind(counted, index, level, weight), assumptions)
        for kind in (LowerQuantile, UpperQuantile)
    )
    bounds.require_nonempty(side_conditions)
    for side, end in zip(bounds.sides, (high, low), strict=True):
        require_inside(side, end, side_conditions, parameter)
    # An interval of maxima may extend past an open bound, and its midpoint must not.
    low, high = (
        select_innermost([end, side.limit], side.direction) if side.excluded else end
        for side, end in zip(bounds.sides, (low, high), strict=True)
    )
    shown = bounds.clip(LowerQuantile(root, index, level, weight), assumptions)
    kind = "median" if level is S.Half else "quantile"
    reason = (
        t"The objective is concave and piecewise linear in {parameter}, and its slope changes from "
        t"positive to negative at the {kind}."
    )

    def explain() -> Iterator[Step]:
        text = t"Differentiate between the corners, which lie at each {Relation(parameter, root)}."
        line = Relation(problem.build_derivative(parameter), problem.score(parameter).raw)
        yield Step("Differentiate", text, (line,))
        part = "half" if level is S.Half else t"the share {level}"
        mass = "observations" if weight is S.One else t"weight {weight}"
        text = (
            t"That is positive while less than {part} of the {mass} lies below {parameter}, and "
            t"negative once more does. If exactly {part} lies below a gap, every point of the "
            t"gap is a maximum, and we take its midpoint."
        )
        yield Step(kind.capitalize(), text, (Relation(Estimate(parameter), shown),))

    formula = ClosedFormStage(parameter, (low + high) / 2, between=(low, high), textbook=shown)
    return Solution((formula,), explain, reason, side_conditions.conditions)


def solve_soft_threshold(problem: Problem, parameter: Symbol) -> Solution | None:
    """Maximise a concave quadratic less w|θ − c|."""
    absolute = _find_absolute_value(problem, parameter)
    if absolute is None or get_free_axes(absolute):
        return None
    about, assumptions, side_conditions = (
        {parameter},
        problem.assumptions,
        SideConditions(problem, parameter),
    )
    offset, slope_factor = _match_linear(absolute.args[0], parameter)
    placeholder = Symbol("<absolute>")
    objective = problem.objective.xreplace({absolute: placeholder})
    weight = combine_fractions(-differentiate(objective, placeholder) * Abs(slope_factor))
    if contains_any(weight, {parameter, placeholder}) or not assumptions.is_positive(weight):
        return None
    slope = hoist_from_sums(differentiate(objective, parameter), about, assumptions)
    level, curvature = _match_linear(problem.reduce_sums(slope), parameter)
    side_conditions.require_positive(
        -curvature, "valid", side_conditions.describe_undetermined(parameter)
    )
    center = combine_fractions(-offset / slope_factor)
    unpenalized, threshold = (
        combine_fractions(-level / curvature),
        combine_fractions(-weight / curvature),
    )
    deviation = unpenalized - center
    bounds = find_bounds(problem, parameter)
    shrunk = sign(deviation, evaluate=False) * Max(Abs(deviation) - threshold, 0, evaluate=False)
    value = bounds.clip(center + shrunk, assumptions)
    if contains_any(value, side_conditions.others):
        return None
    bounds.require_nonempty(side_conditions)
    for side in bounds.sides:
        require_inside(side, value, side_conditions, parameter)
    reason = (
        t"The objective is strictly concave in {parameter}, so that change of sign is its maximum."
    )

    def explain() -> Iterator[Step]:
        slope = Mul(-curvature, unpenalized - parameter) - weight * sign(parameter - center)
        location = Relation(parameter, center)
        text = t"The objective has a corner at {location}. Differentiate away from it."
        yield Step("Differentiate", text, (Relation(problem.build_derivative(parameter), slope),))
        text = (
            t"Above the corner this vanishes at {unpenalized - threshold}, and below it at "
            t"{unpenalized + threshold}. If neither root lies on its own side, the slope changes "
            t"sign at the corner itself. {reason}"
        )
        yield Step("Soft threshold", text, (Relation(Estimate(parameter), value),))

    return Solution(
        (ClosedFormStage(parameter, value),), explain, reason, side_conditions.conditions
    )


def _find_absolute_value(problem: Problem, parameter: Symbol) -> Abs | None:
    corners = [part for part in problem.objective.atoms(Abs) if contains_any(part, {parameter})]
    continuous = not problem.model.get_domain(parameter).discrete
    return corners[0] if len(corners) == 1 and continuous else None


def _match_linear(expr: Expr, parameter: Symbol) -> tuple[Expr, Expr]:
    """`expr` as `(offset, rate)`. Declines if it is not linear in the parameter."""
    whole = factorize(expr, {parameter})
    varying = {base: k for base, k in whole.powers.items() if contains_any(base, {parameter})}
    line = next(iter(varying), S.Zero)
    if list(varying.values()) != [1] or find_generators(line, {parameter}) != [parameter]:
        raise NotApplicableError
    terms = get_coefficients(line, parameter, {parameter})
    if len(terms) != 2:
        raise NotApplicableError
    scale = Factored(whole.coefficient, {b: k for b, k in whole.powers.items() if b != line}).expr
    return terms[0] * scale, terms[1] * scale


def _match_observation_term(
    problem: Problem, parameter: Symbol, absolute: Abs, index: Axis
) -> tuple[Expr, Expr]:
    """Return (w, c), where one observation's term is −w·`absolute` + c·θ + const."""
    varying = select_terms(problem.objective, {parameter})
    sums = {part: index.size * part.body for part in varying.atoms(ReduceSum) if part.axis == index}
    placeholder = Symbol("<absolute>")
    each = (varying.xreplace(sums) / index.size).xreplace({absolute: placeholder})
    terms = separate(each, {parameter, placeholder}, problem.assumptions)
    if not set(terms) <= {S.One, parameter, placeholder}:
        raise NotApplicableError
    absolute_weight, linear_weight = (
        combine_fractions(-terms[placeholder]),
        combine_fractions(terms.get(parameter, S.Zero)),
    )
    if index.size in Tuple(absolute_weight, linear_weight).free_symbols:
        raise NotApplicableError
    return absolute_weight, linear_weight

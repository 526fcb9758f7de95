"""Linear and quadratic equations, in the parameter or in a monotone function of it."""

from dataclasses import dataclass, replace

from sympy import Add, Expr, Ge, Or, Piecewise, S, Symbol, Tuple, sqrt

from derive.algebra.monotone import IDENTITY, Monotone, find_monotone
from derive.algebra.rational import (
    combine_fractions,
    find_generators,
    get_coefficients,
    is_negative,
    multiply_factors,
)
from derive.display import Relation
from derive.estimation.analysis.bounds import (
    HIGH,
    LOW,
    Bounds,
    ExcludedBound,
    Side,
    has_pole,
    require_inside,
)
from derive.estimation.analysis.conditions import (
    NotApplicableError,
    SideConditions,
    build_inequality,
)
from derive.estimation.analysis.forms import build_ratio, center_sums
from derive.estimation.analysis.roots.equation import Equation, Root
from derive.ir.variables import contains_any


@dataclass(frozen=True)
class _Polynomial:
    """A polynomial in u = kernel(θ), signed so that it has the sign of the derivative in u."""

    terms: list[Expr]
    kernel: Monotone
    bounds: Bounds  # On u.
    limits: dict[int, Expr]  # For each side of u, the value of θ there.

    def evaluate(self, point: Expr) -> Expr:
        return combine_fractions(
            Add(*(term * point**power for power, term in enumerate(self.terms)))
        )


def find_polynomial_root(equation: Equation) -> Root | None:
    polynomial = _as_polynomial(equation)
    if polynomial is None or len(polynomial.terms) not in (2, 3):
        return None
    solve = _solve_linear if len(polynomial.terms) == 2 else _solve_quadratic
    root = solve(polynomial, equation)
    undo, assumptions = polynomial.kernel.inverse, equation.needs.assumptions
    value, shown = (polynomial.bounds.clip(v, assumptions) for v in (root.value, root.free))
    for side in polynomial.bounds.sides:
        if side.attainable is not None:
            require_inside(side, value, equation.needs, equation.parameter)
    textbook = None if value == shown else undo(shown)
    return Root(undo(value), undo(root.free), root.kind, textbook)


def _as_polynomial(equation: Equation) -> _Polynomial | None:
    core, parameter, assumptions = equation.core, equation.parameter, equation.needs.assumptions
    about = {parameter}
    atoms = find_generators(core, about)
    if set(atoms) == {parameter, sqrt(parameter)}:
        # Declared positive, so that SymPy reduces every half-integer power of its square.
        root = Symbol("<root>", positive=True)
        core = core.xreplace({parameter: root**2})
        kernel, terms = sqrt(parameter), get_coefficients(core, root, {root})
    elif len(atoms) == 1:
        kernel, terms = atoms[0], get_coefficients(core, atoms[0], about)
    else:
        return None
    step = next((k for k in range(len(terms) - 1, 1, -1) if _has_stride(terms, k)), 1)
    if step > 1 and assumptions.is_non_negative(kernel):
        kernel, terms = kernel**step, terms[::step]
    function = find_monotone(kernel, parameter, assumptions)
    if function is None:
        return None
    problem = equation.needs.problem
    terms = [center_sums(function.direction * term, problem) for term in terms]
    limits = {side.direction * function.direction: side.limit for side in equation.bounds.sides}
    return _Polynomial(terms, function, _map_bounds(equation.bounds, function), limits)


def _has_stride(terms: list[Expr], step: int) -> bool:
    return all(term == 0 for power, term in enumerate(terms) if power % step)


def _map_bounds(bounds: Bounds, function: Monotone) -> Bounds:
    if function is IDENTITY:
        return bounds
    sides = {}
    for side in bounds.sides:
        excluded_bounds = side.excluded or (
            [] if side.attainable is not None else [ExcludedBound(side.limit, closed=False)]
        )
        images = (
            replace(excluded, value=function.forward(excluded.value))
            for excluded in excluded_bounds
        )
        finite = tuple(
            excluded for excluded in images if excluded.value not in (S.Infinity, -S.Infinity)
        )
        stop = None if side.attainable is None else function.forward(side.attainable)
        direction = side.direction * function.direction
        sides[direction] = Side(direction, stop, finite)
    return replace(bounds, low=sides[LOW], high=sides[HIGH])


def _solve_linear(polynomial: _Polynomial, equation: Equation) -> Root:
    """A − B u changes from positive to negative if it is positive at the bottom and negative at
    the top. If that fails at an excluded bound, the supremum is there.
    """
    side_conditions, parameter = equation.needs, equation.parameter
    level, slope = polynomial.terms[0], -polynomial.terms[1]
    if side_conditions.assumptions.is_non_positive(slope):
        raise NotApplicableError
    open_sides = [side for side in polynomial.bounds.sides if side.attainable is None]
    for side in open_sides:
        for excluded in side.excluded:
            otherwise = side_conditions.describe_divergence(
                parameter, polynomial.limits[side.direction]
            )
            side_conditions.require_positive(
                -side.direction * polynomial.evaluate(excluded.value),
                "exists",
                otherwise,
                not excluded.closed,
            )
    # With no slope the core keeps the sign of its level, and the objective is monotone.
    endless = [side for side in open_sides if not side.excluded]
    ascending = [
        side for side in endless if _is_increasing_towards(polynomial, side, side_conditions)
    ]
    value = build_ratio(level, slope, side_conditions.problem, parameter)
    if ascending:
        side_conditions.require_positive(
            slope,
            "exists",
            side_conditions.describe_divergence(
                parameter, polynomial.limits[ascending[0].direction]
            ),
        )
    elif (bound := _find_bound_for_zero_slope(polynomial, side_conditions)) is not None:
        return Root(Piecewise((value, slope > 0), (bound, True)), value, "linear")
    else:
        side_conditions.require_positive(
            slope, "valid", side_conditions.describe_undetermined(parameter)
        )
    return Root(value, value, "linear")


def _find_bound_for_zero_slope(
    polynomial: _Polynomial, side_conditions: SideConditions
) -> Expr | None:
    """Return the closed bound that is the maximizer of a monotone objective, when B may be 0."""
    level, slope, assumptions = (
        polynomial.terms[0],
        -polynomial.terms[1],
        side_conditions.assumptions,
    )
    if (
        assumptions.is_positive(slope)
        or not assumptions.is_non_negative(slope)
        or contains_any(slope, side_conditions.others)
    ):
        return None
    sides = (
        side for side in polynomial.bounds.sides if assumptions.is_positive(side.direction * level)
    )
    return next((side.attainable for side in sides), None)


def _is_increasing_towards(
    polynomial: _Polynomial, side: Side, side_conditions: SideConditions
) -> bool:
    opposite = polynomial.bounds.low if side.direction == HIGH else polynomial.bounds.high
    start = opposite.excluded[0].value if opposite.excluded else S.Zero
    flat = side_conditions.assumptions.assume(Ge(polynomial.terms[1], 0, evaluate=False))
    return flat.is_positive(side.direction * polynomial.evaluate(start))


def _solve_quadratic(polynomial: _Polynomial, equation: Equation) -> Root:
    """A quadratic that is positive at one point and negative further on has one root between."""
    side_conditions = equation.needs
    if all(side.attainable is None and not side.excluded for side in polynomial.bounds.sides):
        # It has one sign at both infinities, so the objective increases towards one of them.
        raise NotApplicableError
    for side in polynomial.bounds.sides:
        _require_sign_at_bound(polynomial, side, equation)
    sizes = {axis.size for datum in side_conditions.problem.model.data for axis in datum.axes}
    shared = (n for n in sizes if not any((t / n).has(n) for t in polynomial.terms[1:]))
    scale = next((size for size in shared if size.is_Symbol), S.One)
    c, b, a = (combine_fractions(term / scale) for term in polynomial.terms)
    radical = sqrt((-b if is_negative(b) else b) ** 2 + combine_fractions(-4 * a * c))
    # Of the two equal forms of the root, each subtracts like quantities for one sign of b.
    turn = -1 if side_conditions.assumptions.is_positive(a) else 1
    usual = multiply_factors(turn * (b + radical), S.Half, 1 / combine_fractions(-turn * a))
    conjugate = 2 * c / (radical - b)
    if side_conditions.assumptions.is_non_negative(b) or side_conditions.assumptions.is_negative(b):
        stable = usual if side_conditions.assumptions.is_non_negative(b) else conjugate
    else:
        stable = Piecewise((conjugate, b < 0), (usual, True))
    return Root(stable, usual, "quadratic")


def _require_sign_at_bound(polynomial: _Polynomial, side: Side, equation: Equation) -> None:
    side_conditions, inward = equation.needs, -side.direction
    assumptions, (_, b, a) = side_conditions.assumptions, polynomial.terms
    if side.attainable is not None:
        beyond = [
            p
            for p in (S.Zero, S.One)
            if assumptions.is_non_negative(side.get_slack(side.attainable, p))
        ]
        signs = [inward * polynomial.evaluate(point) for point in (side.attainable, *beyond)]
        if not any(map(assumptions.is_non_negative, signs)) and not (
            side.direction == HIGH and assumptions.is_negative(a)
        ):
            raise NotApplicableError
        return
    if side.excluded[1:]:
        raise NotApplicableError
    otherwise = side_conditions.describe_divergence(
        equation.parameter, polynomial.limits[side.direction]
    )
    excluded = side.excluded[0] if side.excluded else ExcludedBound(side.limit, closed=False)
    if side.excluded:
        value, next_order = inward * polynomial.evaluate(excluded.value), b + 2 * a * excluded.value
    else:
        value, next_order = inward * a, -b
    if not assumptions.is_non_negative(value):
        # The core may then have no descending root, or two roots: say no more than is known.
        pole = side.excluded and has_pole(
            side_conditions.problem.objective, equation.parameter, polynomial.limits[side.direction]
        )
        if not pole:
            limit = Relation(equation.parameter, polynomial.limits[side.direction], "->")
            otherwise = (
                t"the formula does not locate the maximum, since the "
                t"{side_conditions.problem.noun} may also increase as {limit}"
            )
        side_conditions.require_positive(
            value, "exists" if pole else "valid", otherwise, strict=not excluded.closed
        )
    elif (
        not excluded.closed
        and not assumptions.is_positive(value)
        and not assumptions.is_positive(next_order)
    ):
        first, second = (
            build_inequality(value, assumptions),
            build_inequality(next_order, assumptions),
        )
        if assumptions.is_non_positive(next_order) or assumptions.assume(second).can_prove(first):
            side_conditions.require_positive(value, "exists", otherwise)
        elif contains_any(Tuple(value, next_order), side_conditions.others):
            raise NotApplicableError
        else:
            side_conditions.add(Or(first, second), "exists", otherwise)

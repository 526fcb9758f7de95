"""Equations that set a line against an exponential or a log."""

from collections.abc import Callable

from sympy import Expr, LambertW, Piecewise, S, exp, log

from derive.algebra.rational import combine_fractions, find_generators, get_coefficients, is_zero
from derive.estimation.analysis.bounds import require_inside
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.analysis.roots.equation import Equation, Root
from derive.ir.functions import WrightOmega
from derive.ir.variables import contains_any


def find_lambert_root(equation: Equation) -> Root | None:
    """The root of A − Bθ − C e^{cθ}, or of A − Bθ − C log θ, by Lambert's W."""
    parameter, side_conditions = equation.parameter, equation.needs
    about = {parameter}
    atoms = find_generators(equation.core, about)
    curves = [atom for atom in atoms if atom != parameter]
    if len(atoms) != 2 or len(curves) != 1 or not isinstance(curves[0], exp | log):
        return None
    (curve,) = curves
    rows = get_coefficients(equation.core, curve, about)
    table = [[*get_coefficients(row, parameter, about), S.Zero] for row in rows]
    if len(table) != 2 or any(len(row) > 3 for row in table):
        return None
    if isinstance(curve, exp) and not contains_any(rate := curve.args[0] / parameter, about):
        if table[1][1] != 0:
            table, rate = table[::-1], -rate
        solve: Callable[..., Root] = _solve_exponential
    elif curve == log(parameter):
        solve, rate = _solve_logarithmic, S.One
    else:
        return None
    if table[1][1] != 0 or not side_conditions.assumptions.is_positive(-table[0][1]):
        return None
    root = solve(table[0][0], -table[0][1], -table[1][0], rate, equation)
    value, shown = (
        equation.bounds.clip(v, side_conditions.assumptions) for v in (root.value, root.free)
    )
    return Root(value, root.free, root.kind, shown)


def _solve_exponential(a: Expr, b: Expr, c: Expr, rate: Expr, equation: Equation) -> Root:
    side_conditions, bounds = equation.needs, equation.bounds
    centre, scale = combine_fractions(a / b), combine_fractions(rate * c / b)
    if side_conditions.assumptions.is_positive(scale):
        omega = WrightOmega(log(scale) + rate * centre)
        # Where W is large it nearly cancels A/B, and the equation itself gives a better form.
        stable = Piecewise((log(omega / scale) / rate, omega > 1), (centre - omega / rate, True))
        for side in bounds.sides:
            require_inside(side, stable, side_conditions, equation.parameter)
        return Root(stable, centre - LambertW(scale * exp(rate * centre)) / rate, "Lambert")
    # Otherwise it is concave: if it vanishes at the lower bound, it has one more root if it rises.
    starts_at_zero = bounds.low.limit == 0 and bounds.low.attainable is None and is_zero(a - c)
    if not (
        starts_at_zero
        and side_conditions.assumptions.is_positive(c)
        and side_conditions.assumptions.is_negative(rate)
    ):
        raise NotApplicableError
    side_conditions.require_positive(
        -b - rate * c, "exists", side_conditions.describe_divergence(equation.parameter, S.Zero)
    )
    value = centre - LambertW(scale * exp(rate * centre)) / rate
    require_inside(bounds.high, value, side_conditions, equation.parameter)
    return Root(value, value, "Lambert")


def _solve_logarithmic(a: Expr, b: Expr, c: Expr, rate: Expr, equation: Equation) -> Root:
    side_conditions = equation.needs
    if not side_conditions.assumptions.is_positive(c):
        raise NotApplicableError
    scale, level = combine_fractions(b / c), combine_fractions(a / c)
    value = WrightOmega(level + log(scale)) / scale
    for side in equation.bounds.sides:
        require_inside(side, value, side_conditions, equation.parameter)
    return Root(value, LambertW(scale * exp(level)) / scale, "Lambert")

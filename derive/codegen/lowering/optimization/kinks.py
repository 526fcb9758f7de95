"""Smooths the non-differentiable points (kinks) of an objective, for Newton's method."""

from collections.abc import Collection, Sequence

from sympy import Abs, Basic, Expr, Function, Max, Min, Symbol, log

from derive.codegen.lowering.optimization.hints import split_linear
from derive.codegen.lowering.sharing import depends_on
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


class SoftAbs(Function):
    """`SoftAbs(z, w)` is √(z² + w²)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return SoftSign(*self.args)


class SoftSign(Function):
    """The derivative of `SoftAbs(z, w)` in z."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self.args[1] ** 2 / SoftAbs(*self.args) ** 3


def find_kink(
    parameter: Symbol, objective: Expr, parameters: Sequence[Symbol], samples: Collection[Axis]
) -> Expr | None:
    """Return the c of a term |θ − c|. Under a Laplace prior, the estimate may be exactly c."""
    for size in objective.atoms(Abs):
        entries = [each for each in size.atoms(Gather) if depends_on(each, [parameter])]
        if line := split_linear(entries[0] if entries else parameter, size.args[0]):
            kink = -line[1] / line[0]
            if not depends_on(kink, parameters) and get_free_axes(kink).isdisjoint(samples):
                return kink
    return None


def smooth_kinks(expr: Basic, parameters: Sequence[Symbol], width: Symbol) -> Basic:
    """Return `expr` with every kink in `parameters` smoothed over `width`."""
    if not expr.args or not depends_on(expr, parameters):
        return expr
    if isinstance(expr.args[0], Abs) and _is_kink_free(expr):
        return expr
    parts = [smooth_kinks(part, parameters, width) for part in expr.args]
    if isinstance(expr, Abs):
        return SoftAbs(parts[0], width)
    if isinstance(expr, Max | Min):
        result, side = parts[0], 1 if isinstance(expr, Max) else -1
        for part in parts[1:]:
            result = (result + part + side * SoftAbs(result - part, width)) / 2
        return result
    return expr if tuple(parts) == expr.args else expr.func(*parts)


def _is_kink_free(expr: Basic) -> bool:
    """Return whether this function of |z| is smooth or infinite at zero."""
    power = expr.exp if expr.is_Pow and expr.exp.is_Number else 1
    return isinstance(expr, log) or bool(power < 0 or power >= 2)

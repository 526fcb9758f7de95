"""Dimensional analysis: which inputs of a model may be given in any unit, and what then follows.

The squares of data near 1e-200 are zero in floating point. Generated code fits such data in another
unit, and converts the estimates back.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sympy import Abs, Add, Basic, Dummy, Expr, Max, Min, Mul, Piecewise, Pow, S, Symbol, linsolve
from sympy.core.relational import Relational

from derive.codegen.program import Units
from derive.ir.domains import Domain
from derive.ir.reductions import Determinant, Mahalanobis, ReduceMean, ReduceSum
from derive.ir.variables import get_name
from derive.models.model import Model


def infer_units(model: Model) -> Units | None:
    """Return the units of `model`, or None if it fixes them all, as `Normal(mu, 1)` does."""
    analysis = _Analysis(model)
    inputs = [analysis.unknowns[get_name(each)] for each in (*model.data, *model.constants)]
    solution = analysis.solve()
    # An input such as a known variance is of no kind, so it stays as it is given.
    while odd := [each for each in inputs if not solution[each].is_Atom]:
        analysis.equations += odd
        solution = analysis.solve()
    free = [each for each in inputs if solution[each] == each]
    kinds = tuple(tuple(each.name for each in inputs if solution[each] == unit) for unit in free)
    powers = {
        unknown.name: tuple(map(power.coeff, free))
        for unknown, power in solution.items()
        if power.has(*free)
    }
    in_likelihood = [S.Zero] * len(free)
    for factor in model.likelihood:
        power = analysis.infer_power(factor.density).xreplace(solution).expand()
        for k, each in enumerate(map(power.coeff, free)):
            in_likelihood[k] += each if factor.plate is None else ReduceSum(each, factor.plate)
    return Units(kinds, powers, tuple(in_likelihood)) if free else None


class _Analysis:
    """Linear equations in the power of a unit in each name. What no rule knows is a pure number."""

    def __init__(self, model: Model) -> None:
        symbols = (*model.parameters, *model.constants, *model.data[::-1])
        self.unknowns = {get_name(each): Dummy(get_name(each)) for each in symbols}
        self.equations: list[Expr] = []
        for symbol in symbols:
            self._unify_bounds(symbol, model.get_domain(symbol))
        for relation in model.requirements:
            self.infer_power(relation)
        for factor in model.factors:
            self._unify_bounds(factor.variable, factor.support)
            # A density may have a unit, but not one that changes with a parameter.
            power = self.infer_power(factor.density).expand()
            self.equations.append(power.as_independent(*model.parameters, as_Add=True)[1])

    def solve(self) -> dict[Symbol, Expr]:
        """Return each unknown in terms of the free ones, which are the last possible."""
        unknowns = list(self.unknowns.values())
        equations = [*_split_by_coefficient(whole, unknowns) for whole in self.equations]
        (values,) = linsolve(equations, unknowns) if equations else (unknowns,)
        return dict(zip(unknowns, values, strict=True))

    def infer_power(self, expr: Basic) -> Expr:
        if isinstance(expr, Symbol):
            return self.unknowns.get(get_name(expr), S.Zero)
        rule = next((_RULES[kind] for kind in type(expr).__mro__ if kind in _RULES), None)
        return rule(self, expr) if rule else self.require_dimensionless(expr.args)

    def require_dimensionless(self, exprs: Iterable[Basic]) -> Expr:
        self.equations += list(map(self.infer_power, exprs))
        return S.Zero

    def unify(self, exprs: Iterable[Basic]) -> Expr:
        """Equate the units of `exprs`, and return that power. Zero and infinity match any unit."""
        powers = [
            self.infer_power(each) for each in exprs if each not in (0, S.Infinity, -S.Infinity)
        ]
        self.equations += [each - powers[0] for each in powers[1:]]
        return powers[0] if powers else S.Zero

    def _unify_bounds(self, symbol: Symbol, bounds: Domain) -> None:
        self.unify([symbol, bounds.low, bounds.high, *[S.One] * bounds.discrete])


def _split_by_coefficient(equation: Expr, unknowns: list[Symbol]) -> Iterable[Expr]:
    """Split `equation` by its symbolic coefficients: k·a + b = 0 for all k needs a = b = 0."""
    parts: dict[Expr, Expr] = {}
    for term in Add.make_args(equation.expand()) if equation != 0 else ():
        number, rest = term.as_coeff_Mul()
        factor, unknown = rest.as_independent(*unknowns, as_Add=False)
        parts[factor] = parts.get(factor, S.Zero) + number * unknown
    return parts.values()


_RULES: Mapping[type, Callable[[_Analysis, Any], Expr]] = {
    **dict.fromkeys((Add, Max, Min, Abs), lambda a, e: a.unify(e.args)),
    **dict.fromkeys((ReduceSum, ReduceMean), lambda a, e: a.infer_power(e.body)),
    Relational: lambda a, e: 0 * a.unify(e.args),
    Mul: lambda a, e: Add(*map(a.infer_power, e.args)),
    Pow: lambda a, e: a.infer_power(e.base) * e.exp + a.require_dimensionless([e.exp]),
    Piecewise: lambda a, e: (
        a.unify(v for v, _ in e.args) + a.require_dimensionless(c for _, c in e.args)
    ),
    Determinant: lambda a, e: a.infer_power(e.body) * e.axis.size,
    Mahalanobis: lambda a, e: 2 * a.infer_power(e.body) - a.infer_power(e.args[3]),
}

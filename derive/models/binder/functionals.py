"""Probabilities, quantiles and moments of one observation, as functions of the parameters."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from statistics import NormalDist

from sympy import (
    Add,
    Basic,
    Dummy,
    Expr,
    Float,
    Integer,
    Max,
    Min,
    S,
    Symbol,
    binomial,
    ceiling,
    floor,
    sqrt,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import integrate_exactly, simplify_value
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import combine_fractions
from derive.errors import DeriveError
from derive.ir.functions import NormalCdf
from derive.ir.reductions import count_nodes
from derive.ir.variables import Gather, get_name
from derive.models.model import Factor, Model
from derive.syntax import tree

_MAX_TERMS = 100
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}
_NAMES = {
    "P": "P", "Pr": "P", "E": "mean", "mean": "mean", "Var": "var", "var": "var", "sd": "sd",
    "median": "median", "quantile": "quantile",
}  # fmt: skip


class FunctionalReader:
    """Reads `P(x > 0)`, `quantile(x, 0.9)`, `median(x)`, `E[x]`, `Var(x)` and `sd(x)`."""

    def __init__(self, model: Model, read: Callable[[tree.Node], Expr]) -> None:
        self._model, self._read = model, read
        self._taken = {get_name(each) for each in model.parameters + model.constants}
        ranges = {each: model.get_domain(each).interior for each in model.parameters}
        self._assumptions = Assumptions({**model.ranges, **ranges}, model.requirements)

    def read_functional(self, node: tree.Node) -> Expr | None:
        """Return the value of `node`, or None if it is not one of these forms."""
        match node:
            case tree.Call(tree.Symbol(name), arguments, ()):
                pass
            case tree.Multiply((tree.Symbol(name), tree.Group(body))):
                arguments = (body,)
            case _:
                return None
        if name not in _NAMES or name in self._taken:
            return None
        try:
            return self._evaluate(_NAMES[name], arguments)
        except DeriveError as error:
            raise DeriveError(
                error.message, span=error.span or node.span, hint=error.hint
            ) from None

    def _evaluate(self, name: str, arguments: tuple[tree.Node, ...]) -> Expr:
        if name == "P" and len(arguments) == 1 and isinstance(arguments[0], tree.Chain):
            return self._read_probability(arguments[0])
        factor = self._find_factor(arguments[0]) if arguments else None
        if name == "P" or factor is None or len(arguments) != 1 + (name == "quantile"):
            hint = "write P(x > 0), quantile(x, 0.9), median(x), E[x], Var(x) or sd(x)"
            raise DeriveError("this must be about one variable that the model draws", hint=hint)
        if name in ("quantile", "median"):
            return self._build_quantile(
                factor, self._read(arguments[1]) if arguments[1:] else S.Half
            )
        mean = self._compute_moment(factor, factor.distribution.mean, factor.variable, 1)
        if name == "mean":
            return mean
        deviation = (factor.variable - mean) ** 2
        variance = self._compute_moment(factor, factor.distribution.variance, deviation, 2)
        return variance if name == "var" else sqrt(variance)

    def _find_factor(self, node: tree.Node) -> Factor | None:
        if not isinstance(node, tree.Symbol) or node.name in self._taken or node.marks:
            return None
        name = node.name + "".join(f"_{i.text}" for i in node.indices if isinstance(i, tree.Number))
        for spelling in (name, name.swapcase(), node.name, node.name.swapcase()):
            factors = [f for f in self._model.likelihood if get_name(f.variable) == spelling]
            if not factors:
                continue
            factor = factors[0]
            others = Basic(factor.density, factor.support.low, factor.support.high).atoms(Gather)
            if factors[1:] or others - {factor.variable} or factor.distribution.event_axes:
                raise DeriveError(f"{spelling} is not a scalar with one distribution for all rows")
            return factor
        return None

    def _read_probability(self, event: tree.Chain) -> Expr:
        factors = [self._find_factor(member) for member in event.members]
        position = next((k for k, factor in enumerate(factors) if factor), 0)
        factor, signs = factors[position], set(event.signs)
        is_between = position == 1 and (signs <= {"<", "<="} or signs <= {">", ">="})
        if not (factor and signs <= set(_MIRRORED) and len(factors) <= 2 + is_between):
            raise DeriveError("an event such as x > 0 or 1 < x <= 2 is expected here")
        below, above = S.Zero, S.One
        for (left, right), sign in zip(pairwise(range(len(factors))), event.signs, strict=True):
            sign, other = (sign, right) if left == position else (_MIRRORED[sign], left)
            point = self._read(event.members[other])
            if sign in ("=", "!="):
                mass = self._compute_cdf(factor, point, False) - self._compute_cdf(
                    factor, point, True
                )
                return mass if sign == "=" else 1 - mass
            if sign in ("<", "<="):
                above = self._compute_cdf(factor, point, is_strict=sign == "<")
            else:
                below = self._compute_cdf(factor, point, is_strict=sign == ">=")
        if len(factors) == 3:
            first, last = map(self._read, event.members[::2])
            gap = last - first if signs <= {"<", "<="} else first - last
            if not self._assumptions.is_positive(gap):
                raise DeriveError("the lower end of this event must be below its upper end")
        return above - below

    def _compute_cdf(self, factor: Factor, point: Expr, is_strict: bool) -> Expr:
        """Return P(x < `point`) if `is_strict`, and else P(x ≤ `point`)."""
        support, assumptions = factor.support, self._assumptions
        if support.discrete:
            return self._sum_masses(factor, point, is_strict)
        if support.bounded_below and assumptions.is_non_positive(point - support.low):
            return S.Zero
        if support.bounded_above and assumptions.is_non_negative(point - support.high):
            return S.One
        if support.bounded_below and not assumptions.is_non_negative(point - support.low):
            point = Max(point, support.low)
        if support.bounded_above and not assumptions.is_non_positive(point - support.high):
            point = Min(point, support.high)
        variable, cdf = self._build_cdf(factor)
        return min(cdf, combine_fractions(cdf, None), key=count_nodes).xreplace({variable: point})

    def _sum_masses(self, factor: Factor, point: Expr, is_strict: bool) -> Expr:
        support = factor.support
        if not point.is_number:
            raise DeriveError("an event about a discrete variable needs numbers as its ends")
        if support.values:
            values = [v for v in support.values if (v < point if is_strict else v <= point)]
        else:
            first, last = support.integer_bounds
            end = ceiling(point) - 1 if is_strict else floor(point)
            if last.is_number and end >= last:
                return S.One
            is_capped = last.is_number or factor.density.has(binomial)
            if not (first.is_Integer and is_capped and end - first < _MAX_TERMS):
                message = (
                    f"only events within {_MAX_TERMS} values of a fixed first value are summed"
                )
                raise DeriveError(message)
            values = list(map(Integer, range(first, end + 1)))
        return Add(*(factor.density.xreplace({factor.variable: value}) for value in values))

    def _build_cdf(self, factor: Factor) -> tuple[Symbol, Expr]:
        """Return a variable in the support, and the distribution function at it."""
        variable = Dummy()
        if (cdf := factor.distribution.build_cdf(variable)) is not None:
            return variable, cdf
        assumptions = self._assumptions.assume(ranges={variable: factor.support.interior})
        below = replace(factor.support, high=variable)
        result = integrate_exactly(factor.density, factor.variable, below, assumptions)
        if result is None or result.conditions:
            raise DeriveError("the distribution function has no closed form")
        return variable, result.value

    def _build_quantile(self, factor: Factor, level: Expr) -> Expr:
        if not (level.is_number and 0 < level < 1):
            raise DeriveError("the level of a quantile must be a number between 0 and 1")
        if factor.support.discrete:
            raise DeriveError("a quantile of a discrete variable is not supported")
        variable, cdf = self._build_cdf(factor)
        for normal in cdf.atoms(NormalCdf):
            if cdf in (normal, 1 - normal):
                quantile = NormalDist().inv_cdf(float(level if cdf == normal else 1 - level))
                cdf, level = normal.args[0], Float(quantile) if quantile else S.Zero
        assumptions = self._assumptions.assume(ranges={variable: factor.support.interior})
        monotone = find_monotone(cdf, variable, assumptions)
        if monotone is None:
            raise DeriveError("the quantile has no closed form")
        return monotone.inverse(level)

    def _compute_moment(self, factor: Factor, known: Expr | None, term: Expr, order: int) -> Expr:
        bound = factor.distribution.moment_bound
        if known is not None and (bound is None or self._assumptions.is_positive(bound - order)):
            return known
        integrand = term * factor.density
        result = integrate_exactly(integrand, factor.variable, factor.support, self._assumptions)
        if result is None or result.conditions or result.value.is_infinite:
            raise DeriveError("this moment has no closed form that is finite for all parameters")
        return simplify_value(result.value, self._assumptions)

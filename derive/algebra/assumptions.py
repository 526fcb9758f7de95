"""Sign inference from domains and inequalities.

Every answer is a proof or "unknown". The main tool maps a symbol's range onto (0, ∞): a polynomial
in positive variables whose coefficients share a sign has that sign.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

from sympy import (
    Abs,
    Add,
    Basic,
    Eq,
    Expr,
    Max,
    Min,
    Mul,
    Ne,
    Piecewise,
    Pow,
    S,
    Symbol,
    besseli,
    binomial,
    cos,
    cosh,
    erfc,
    exp,
    factorial,
    gamma,
    log,
    polygamma,
    sin,
    tanh,
)
from sympy.core.relational import Relational

from derive.algebra.rational import factorize, find_generators
from derive.ir.axes import Axis, Count, Position
from derive.ir.domains import (
    COUNT,
    NATURAL,
    NON_NEGATIVE,
    OPEN_UNIT,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    find_domain,
    make_interval,
)
from derive.ir.functions import (
    BetaCdf,
    GammaCdf,
    Indicator,
    Mask,
    NormalCdf,
    Sigmoid,
    Softplus,
    WrightOmega,
)
from derive.ir.reductions import (
    Determinant,
    LowerQuantile,
    Mahalanobis,
    Reduce,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProduct,
    ReduceSum,
    UpperQuantile,
)
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Indexed, contains_any

Signs = frozenset[int]
PLUS, ZERO, MINUS = frozenset({1}), frozenset({0}), frozenset({-1})
ANY = PLUS | ZERO | MINUS

_MAX_DEPTH = 8
_ORDER_BOUNDED_REDUCTIONS = (ReduceMean, ReduceMax, ReduceMin, LowerQuantile, UpperQuantile)
_SINUSOID_RANGE = make_interval(S.NegativeOne, S.One)
_IMAGES: dict[type, Domain] = {
    **dict.fromkeys((Sigmoid, NormalCdf), OPEN_UNIT),
    **dict.fromkeys((Indicator, Mask, GammaCdf, BetaCdf), PROBABILITY),
    **dict.fromkeys((Softplus, WrightOmega, cosh, erfc, factorial, Determinant), POSITIVE),
    **dict.fromkeys((sin, cos), _SINUSOID_RANGE),
    tanh: Domain(S.NegativeOne, S.One),
    Mahalanobis: NON_NEGATIVE,
    binomial: NON_NEGATIVE,
}


def get_slack(relation: Relational) -> tuple[Expr, bool]:
    """An inequality as `(e, strict)`, which says that e > 0, or e ≥ 0 if it is not strict."""
    return relation.gts - relation.lts, relation.rel_op in "<>"


class Assumptions:
    """Ranges of symbols, and inequalities between them, from which signs are proved."""

    def __init__(self, ranges: Mapping[Any, Domain], relations: Iterable[Basic] = ()) -> None:
        self.ranges: dict[Any, Domain] = dict(ranges)
        self.relations = tuple(r for r in relations if isinstance(r, Relational))
        self._slacks = [get_slack(r) for r in self.relations if not isinstance(r, Eq | Ne)]
        self._signs: dict[Expr, Signs] = {}
        self._depth = 0

    def assume(self, *relations: Basic, ranges: Mapping[Any, Domain] | None = None) -> Assumptions:
        """Return these assumptions with `relations` added. `ranges` replace earlier domains."""
        return Assumptions({**self.ranges, **(ranges or {})}, self.relations + relations)

    def is_positive(self, expr: Expr) -> bool:
        return self.get_signs(expr) == PLUS

    def is_negative(self, expr: Expr) -> bool:
        return self.get_signs(expr) == MINUS

    def is_non_negative(self, expr: Expr) -> bool:
        return -1 not in self.get_signs(expr)

    def is_non_positive(self, expr: Expr) -> bool:
        return 1 not in self.get_signs(expr)

    def can_prove(self, relation: Basic) -> bool:
        if not isinstance(relation, Relational) or isinstance(relation, Eq):
            return relation is S.true
        if isinstance(relation, Ne):
            return 0 not in self.get_signs(relation.lhs - relation.rhs)
        slack, strict = get_slack(relation)
        return self.is_positive(slack) if strict else self.is_non_negative(slack)

    def get_signs(self, expr: Expr) -> Signs:
        """The signs that `expr` may have."""
        if expr not in self._signs:
            self._signs[expr] = ANY  # Blocks circular proofs.
            result = self.get_evident_signs(expr)
            if len(result) > 1 and self._depth < _MAX_DEPTH:
                self._depth += 1
                result = self._refine_signs(expr, result)
                self._depth -= 1
            self._signs[expr] = result
        return self._signs[expr]

    def get_evident_signs(self, expr: Expr) -> Signs:
        """The signs that follow from those of the parts of `expr`, with no rewriting."""
        if expr.is_Number:
            return ANY if expr is S.NaN else ZERO if expr == 0 else PLUS if expr > 0 else MINUS
        if (
            expr.is_number
            and (approximation := expr.evalf()).is_Float
            and abs(approximation) > 1e-9
        ):
            return self.get_evident_signs(approximation)
        rule = _RULES.get(type(expr))
        return rule(self, expr) if rule else self._get_domain_signs(self.get_domain(expr))

    def get_domain(self, atom: Expr) -> Domain:
        """Bounds on a symbol or on an opaque part, as far as they are known."""
        if atom in self.ranges:
            return self.ranges[atom]
        if isinstance(atom, Indexed):
            return find_domain(self.ranges, atom)
        if isinstance(atom, Count):  # The level of an observation has at least that row.
            is_arbitrary = any(isinstance(each.level, Axis | Position) for each in atom.selections)
            return COUNT if is_arbitrary else NATURAL
        if isinstance(atom, _ORDER_BOUNDED_REDUCTIONS):
            return self._bound_statistic(atom)
        if isinstance(atom, ReduceSum):
            return self._bound_sum(atom)
        if isinstance(atom, polygamma) and atom.args[0] == 1 and self.is_positive(atom.args[1]):
            return Domain(1 / atom.args[1] + 1 / (2 * atom.args[1] ** 2))
        if atom.is_Pow or isinstance(atom, exp):
            return self._bound_power(atom)
        if type(atom) in _RULES:
            return _get_domain_of_signs(self.get_signs(atom))
        return _IMAGES.get(type(atom), REAL)

    def _bound_statistic(self, statistic: Reduce) -> Domain:
        body = statistic.body
        inner = self._bound_by_enumeration(body) or (
            REAL if body.is_Add or body.is_Mul else self.get_domain(body)
        )
        limits = [inner.low, inner.high]
        if inner == REAL or (type(statistic) is not ReduceMean and any(map(get_free_axes, limits))):
            return _get_domain_of_signs(self.get_signs(body))
        low, high = (
            ReduceMean(bound, statistic.axis) if get_free_axes(bound) else bound for bound in limits
        )
        return Domain(low, high, inner.low_closed, inner.high_closed)

    def _bound_sum(self, total: ReduceSum) -> Domain:
        each, size = self._bound_statistic(ReduceMean(*total.args)), total.axis.size
        if not (each.bounded_below and each.bounded_above):
            return _get_domain_of_signs(self.get_signs(total))
        return replace(each, low=size * each.low, high=size * each.high)

    def _bound_by_enumeration(self, body: Expr) -> Domain | None:
        """The exact range of a function of one variable that has a short list of values."""
        symbols = body.free_symbols
        values = self.get_domain(next(iter(symbols))).members if len(symbols) == 1 else ()
        images = [body.xreplace(dict.fromkeys(symbols, value)) for value in values]
        if not images or not all(image.is_Rational for image in images):
            return None
        return make_interval(min(images), max(images))

    def _bound_power(self, power: Expr) -> Domain:
        base, exponent = power.as_base_exp()
        if exponent.is_Number or not self.is_positive(base):
            return _get_domain_of_signs(self.get_signs(power))
        side = _multiply_signs(self.get_signs(base - 1), self.get_signs(exponent))
        if -1 not in side:
            return Domain(S.One, low_closed=0 in side)
        return POSITIVE if 1 in side else replace(OPEN_UNIT, high_closed=0 in side)

    def _get_domain_signs(self, bounds: Domain) -> Signs:
        result = ANY
        for bound, closed, side in bounds.finite_bounds:
            bound_signs = self.get_signs(bound)
            if -side not in bound_signs:
                result &= {side, 0} if closed and 0 in bound_signs else {side}
        return result

    def _refine_signs(self, expr: Expr, result: Signs) -> Signs:
        for rule in (self._infer_from_relations, self._infer_from_factors):
            result &= rule(expr)
            if len(result) <= 1:
                break
        return result or ANY

    def _infer_from_relations(self, expr: Expr) -> Signs:
        """Subtract the multiple of a known inequality that cancels one of the terms."""
        result = ANY
        terms = expr.as_coefficients_dict()
        get_signs = (
            self.get_signs if self._depth == 1 else self.get_evident_signs
        )  # Limits the branching.
        for known, strict in self._slacks:
            shared = [(t, c) for t, c in known.as_coefficients_dict().items() if t in terms]
            for ratio in {terms[term] / c for term, c in shared if term is not S.One}:
                side = 1 if ratio > 0 else -1
                part = frozenset({side} if strict else {side, 0})
                result &= _add_signs(part, get_signs(expr - ratio * known))
        return result

    def _infer_from_factors(self, expr: Expr) -> Signs:
        if not expr.is_Add:
            return ANY
        factored = factorize(expr)
        result = self.get_evident_signs(factored.coefficient)
        for base, power in factored.powers.items():
            own = self.get_evident_signs(base)
            if base.is_Add and len(own) > 1 and power % 2:
                own &= self._infer_from_relations(base)
                own &= self._infer_by_substitution(base) if len(own) > 1 else own
            result = _multiply_signs(result, _raise_signs(own, power))
        return result

    def _infer_by_substitution(self, polynomial: Expr) -> Signs:
        """Substitute for one generator its offset from a bound of its domain, and recurse."""
        atoms = find_generators(polynomial, polynomial.free_symbols)
        bounds = {atom: self.get_domain(atom) for atom in atoms if not atom.is_Add}
        shiftable = [
            a for a, r in bounds.items() if any(bound != 0 for bound, _, _ in r.finite_bounds)
        ]
        if not shiftable:
            return ANY
        # Symbolic bounds go first, since they introduce further generators.
        atom = max(
            shiftable,
            key=lambda a: (bool(bounds[a].free_symbols), _count_terms_with(a, polynomial)),
        )
        slack = Symbol(f"<{self._depth}>")
        self.ranges[slack] = POSITIVE
        result = self.get_signs(
            _replace_generator(polynomial, atom, _parameterize_domain(bounds[atom], slack))
        )
        for bound, closed, _ in bounds[atom].finite_bounds:
            if closed and result != ANY:
                result |= self.get_signs(_replace_generator(polynomial, atom, bound))
        return result


def _replace_generator(polynomial: Expr, atom: Expr, value: Expr) -> Expr:
    """Replace the generator `atom` by `value`, except inside other generators."""
    if polynomial == atom:
        return value
    if polynomial.is_Add or polynomial.is_Mul or (polynomial.is_Pow and polynomial.exp.is_Integer):
        return polynomial.func(*(_replace_generator(part, atom, value) for part in polynomial.args))
    return polynomial


def _count_terms_with(atom: Expr, polynomial: Expr) -> int:
    """Count the terms that contain `atom`. The most frequent generator is likeliest to cancel."""
    return sum(contains_any(term, atom.free_symbols) for term in polynomial.args)


def _parameterize_domain(bounds: Domain, slack: Symbol) -> Expr:
    if bounds.bounded_below and bounds.bounded_above:
        return (bounds.low + bounds.high * slack) / (1 + slack)
    return bounds.low + slack if bounds.bounded_below else bounds.high - slack


def _get_domain_of_signs(signs: Signs) -> Domain:
    if -1 not in signs:
        return Domain(S.Zero, low_closed=0 in signs)
    return REAL if 1 in signs else Domain(high=S.Zero, high_closed=0 in signs)


def _multiply_signs(left: Signs, right: Signs) -> Signs:
    return frozenset(a * b for a, b in product(left, right))


def _add_signs(left: Signs, right: Signs) -> Signs:
    if -1 in _multiply_signs(left, right):
        return ANY
    return frozenset(a or b for a, b in product(left, right))


def _raise_signs(signs: Signs, power: int) -> Signs:
    result = signs if power % 2 else frozenset(map(abs, signs))
    return (result - ZERO or ANY) if power < 0 else result


def _infer_power_signs(assumptions: Assumptions, expr: Pow) -> Signs:
    base = assumptions.get_signs(expr.base)
    if expr.exp.is_Integer:
        return _raise_signs(base, int(expr.exp))
    if base == PLUS:
        return PLUS
    if expr.exp.is_Rational:  # A root is real only if its base is not negative.
        return PLUS if expr.exp < 0 or 0 not in base else PLUS | ZERO
    return ANY if -1 in base else PLUS | ZERO


def _make_extremum_rule(
    choose: Callable[[Iterable[int]], int],
) -> Callable[[Assumptions, Expr], Signs]:
    return lambda assumptions, expr: frozenset(
        map(choose, product(*map(assumptions.get_signs, expr.args)))
    )


def _make_positivity_rule(index: int) -> Callable[[Assumptions, Expr], Signs]:
    return lambda assumptions, expr: PLUS if assumptions.is_positive(expr.args[index]) else ANY


def _infer_reduction_signs(assumptions: Assumptions, expr: Reduce) -> Signs:
    signs = assumptions.get_signs(expr.body)
    return signs if -1 not in signs or (isinstance(expr, ReduceSum) and 1 not in signs) else ANY


def _infer_polygamma_signs(assumptions: Assumptions, expr: polygamma) -> Signs:
    order, point = expr.args
    return ANY if order == 0 or not assumptions.is_positive(point) else PLUS if order % 2 else MINUS


_RULES: dict[type, Callable[[Assumptions, Any], Signs]] = {
    Add: lambda assumptions, expr: reduce(_add_signs, map(assumptions.get_signs, expr.args)),
    Mul: lambda assumptions, expr: reduce(_multiply_signs, map(assumptions.get_signs, expr.args)),
    Pow: _infer_power_signs,
    exp: lambda assumptions, expr: PLUS,
    log: lambda assumptions, expr: assumptions.get_signs(expr.args[0] - 1),
    Abs: lambda assumptions, expr: _raise_signs(assumptions.get_signs(expr.args[0]), 2),
    Max: _make_extremum_rule(max),
    Min: _make_extremum_rule(min),
    Piecewise: lambda assumptions, expr: frozenset().union(
        *(assumptions.get_signs(v) for v, _ in expr.args)
    ),
    gamma: _make_positivity_rule(0),
    besseli: _make_positivity_rule(1),
    polygamma: _infer_polygamma_signs,
    ReduceSum: _infer_reduction_signs,
    ReduceProduct: _infer_reduction_signs,
}

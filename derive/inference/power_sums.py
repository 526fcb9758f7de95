"""Moments of a statistic that is a polynomial in sums over the sample.

The observations are independent, so the cumulants of their sums are the sums of their cumulants.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, count

from sympy import Add, Dummy, Expr, Mul, S, Symbol

from derive.algebra.rational import combine_fractions
from derive.algebra.sums import map_sums, separate
from derive.inference.expectation import Expectations, NoClosedFormError, get_known_moments
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.variables import Gather, contains_any

Monomial = tuple[Symbol, ...]
Polynomial = dict[Monomial, Expr]

_MAX_DEGREE = 6


class PowerSums:
    def __init__(self, expectations: Expectations) -> None:
        self.expectations, self.assumptions = expectations, expectations.assumptions
        self.drawn = {factor.variable for factor in expectations.model.likelihood}
        self.sums: dict[Symbol, ReduceSum] = {}
        # Measuring an observation from its mean lets the parameters cancel early.
        means = {
            factor.variable: get_known_moments(factor) for factor in expectations.model.likelihood
        }
        self.means = {x: moments[0] for x, moments in means.items() if moments}
        self.errors = {x: Gather(f"<{x.base}>", *x.subscripts) for x in self.means}
        self._known: dict[tuple[str, Monomial], Expr] = {}

    def iter_moments(self, statistic: Expr) -> Iterator[Expr]:
        """The moments about zero, from the first, until one cannot be found."""
        polynomial = self._build_polynomial(statistic)
        power: Polynomial = {(): S.One}
        for order in count(1):
            if order * max(map(len, polynomial), default=0) > _MAX_DEGREE:
                raise NoClosedFormError
            power = _multiply_polynomials(power, polynomial)
            value = Add(
                *(factor * self._compute_moment(monomial) for monomial, factor in power.items())
            )
            yield combine_fractions(value, None).xreplace(self.sums)

    def expand_statistic(self, statistic: Expr) -> tuple[Expr, dict[Expr, Expr]]:
        """Return `statistic` in sums of deviations from the means, and the expectation of each
        product of such sums in it. For a linear statistic, those in its square are included."""
        polynomial = self._build_polynomial(statistic)
        deviations = {error: x - self.means[x] for x, error in self.errors.items()}
        sums = {symbol: total.xreplace(deviations) for symbol, total in self.sums.items()}
        monomials = [*polynomial]
        if max(map(len, polynomial), default=0) == 1 and not self._has_squares(polynomial):
            monomials += _multiply_polynomials(polynomial, polynomial)
        moments = {
            Mul(*m): combine_fractions(self._compute_moment(m), None) for m in monomials if m
        }
        expansion = Add(*(factor * Mul(*monomial) for monomial, factor in polynomial.items()))
        sums = self.sums | sums
        return expansion.xreplace(sums), {
            m.xreplace(sums): v.xreplace(sums) for m, v in moments.items()
        }

    def find_weight(self, statistic: Expr) -> Expr | None:
        """Return w_i, if `statistic` is a constant plus Σ w_i x_i for the only drawn x."""
        polynomial = self._build_polynomial(statistic)
        if len(self.errors) != 1 or max(map(len, polynomial), default=0) != 1:
            return None
        (error,) = self.errors.values()
        weight = Add(*(c * self.sums[m[0]].body / error for m, c in polynomial.items() if m))
        return None if self._is_random(weight) else weight.xreplace(self.sums)

    def _has_squares(self, polynomial: Polynomial) -> bool:
        bodies = (self.sums[monomial[0]].body for monomial in polynomial if monomial)
        return any(body.is_Pow for body in bodies)

    def _build_polynomial(self, statistic: Expr) -> Polynomial:
        flat = map_sums(statistic, self._flatten_sum)
        if flat.has(Reduce):
            raise NoClosedFormError
        random = [s for s, total in self.sums.items() if self._is_random(total)]
        polynomial: Polynomial = {}
        for key, factor in separate(flat, random, self.assumptions).items():
            powers = {} if key is S.One else key.as_powers_dict()
            if not all(base in random and k.is_Integer and k > 0 for base, k in powers.items()):
                raise NoClosedFormError
            monomial = _sort_monomial(tuple(base for base, k in powers.items() for _ in range(k)))
            polynomial[monomial] = combine_fractions(factor, None)
        return {monomial: factor for monomial, factor in polynomial.items() if factor != 0}

    def _is_random(self, expr: Expr) -> bool:
        return contains_any(expr, self.drawn | set(self.errors.values()))

    def _flatten_sum(self, part: Reduce) -> Expr:
        body = part.body
        shifts = {x: self.means[x] + e for x, e in self.errors.items() if body.is_polynomial(x)}
        total = self._expand_sum(body.xreplace(shifts), part.axis)
        return total / part.axis.size if isinstance(part, ReduceMean) else total

    def _expand_sum(self, body: Expr, index: Axis) -> Expr:
        """A sum as a combination of symbols, each of which stands for the sum of one product."""
        if body.has(Reduce):
            raise NoClosedFormError
        terms = separate(body, body.atoms(Gather), self.assumptions, index)
        return Add(
            *(
                combine_fractions(factor, None) * self._get_sum_symbol(key, index)
                for key, factor in terms.items()
            )
        )

    def _get_sum_symbol(self, body: Expr, index: Axis) -> Expr:
        if body is S.One:
            return index.size
        total = ReduceSum(body, index)
        symbol = next((s for s, known in self.sums.items() if known == total), None) or Dummy()
        self.sums[symbol] = total
        return symbol

    def _compute_moment(self, sums: Monomial) -> Expr:
        """The expectation of a product of sums."""

        def compute_value() -> Expr:
            return Add(
                *(
                    self._compute_sum_cumulant(a) * self._compute_moment(b)
                    for a, b in _iter_splits(sums)
                )
            )

        return self._get_cached("moment", sums, compute_value) if sums else S.One

    def _compute_sum_cumulant(self, sums: Monomial) -> Expr:
        index, *others = {self.sums[symbol].axis for symbol in sums}
        if others:
            return S.Zero
        return self._get_cached(
            "summed", sums, lambda: self._expand_sum(self._compute_cumulant(sums), index)
        )

    def _compute_cumulant(self, sums: Monomial) -> Expr:
        """The joint cumulant of the summands, for one observation."""

        def compute_value() -> Expr:
            lower = (
                self._compute_cumulant(a) * self._compute_mean(b)
                for a, b in _iter_splits(sums)
                if b
            )
            return combine_fractions(self._compute_mean(sums) - Add(*lower), None)

        return self._get_cached("cumulant", sums, compute_value)

    def _compute_mean(self, sums: Monomial) -> Expr:
        product = Mul(*(self.sums[symbol].body for symbol in sums))
        product = product.xreplace({e: x - self.means[x] for x, e in self.errors.items()})
        return self._get_cached("mean", sums, lambda: self.expectations.compute(product))

    def _get_cached(self, kind: str, sums: Monomial, compute: Callable[[], Expr]) -> Expr:
        if (kind, sums) not in self._known:
            self._known[kind, sums] = compute()
        return self._known[kind, sums]


def _iter_splits(items: Monomial) -> Iterator[tuple[Monomial, Monomial]]:
    """Each way to take the first item with some of the others, and what that leaves."""
    positions = range(1, len(items))
    for taken in range(len(items)):
        for chosen in combinations(positions, taken):
            rest = tuple(items[k] for k in positions if k not in chosen)
            yield (items[0], *(items[k] for k in chosen)), rest


def _sort_monomial(monomial: Monomial) -> Monomial:
    return tuple(sorted(monomial, key=lambda symbol: symbol.dummy_index))


def _multiply_polynomials(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for first, a in left.items():
        for second, b in right.items():
            monomial = _sort_monomial(first + second)
            product[monomial] = product.get(monomial, S.Zero) + a * b
    return product

"""Logs of products of gamma functions, without the cancellation of their x·log x terms.

For large x, log Γ(x) − x·log m + m is a small difference of large terms. Stirling's series turns
it into x·(eᵘ − 1 − u) with u = log(m/x), which has no cancellation. Densities of Poisson and gamma
type contain one such term, and those of binomial and beta type contain two.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Protocol

from sympy import (
    Add,
    Expr,
    Float,
    Lt,
    Mul,
    Piecewise,
    S,
    binomial,
    exp,
    expand_mul,
    factorial,
    gamma,
    log,
    loggamma,
    pi,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.rewrites.identities import normalize_sum
from derive.algebra.rewrites.primitives import ExpRemainder, Log1p
from derive.algebra.rewrites.ranges import has_exponential_range
from derive.ir.reductions import Reduce, ReduceProduct, ReduceSum

# Below this argument the direct formula loses at most four digits. Above it, two terms of
# Stirling's series are exact to double precision.
_STIRLING_THRESHOLD = 1000
_EXACT_FACTORIAL_LIMIT = 100


class LogRewriter(Protocol):
    assumptions: Assumptions

    def expand_log(self, expr: Expr) -> Expr: ...
    def cancel_logs(self, expr: Expr) -> Expr: ...
    def is_zero(self, expr: Expr) -> bool: ...


@dataclass(frozen=True)
class _Gamma:
    """Γ(size + offset), where `offset` is 1 for a factorial and otherwise 0."""

    size: Expr
    offset: Expr

    @property
    def argument(self) -> Expr:
        return self.size + self.offset


class GammaProduct:
    """The factors of a product. Each rule removes those whose log it returns."""

    def __init__(self, factors: list[Expr], rewriter: LogRewriter) -> None:
        self.rewriter = rewriter
        self.numerator: list[_Gamma] = []
        self.denominator: list[_Gamma] = []
        self.other_factors: list[Expr] = []
        for factor in factors:
            base, power = factor.as_base_exp()
            gammas = list(_split_gammas(base)) if power.is_Integer and abs(power) < 4 else []
            if gammas and all(
                rewriter.assumptions.is_non_negative(g.argument) or g.offset for g, _ in gammas
            ):
                for each, sign in gammas:
                    side = self.numerator if sign * power > 0 else self.denominator
                    side += [each] * int(abs(power))
            else:
                self.other_factors.append(factor)

    def extract_log(self) -> Expr:
        """Return the log of the gamma functions and of the factors that cancel against them."""
        terms = []
        for total, pair in product(self.numerator[:], combinations(self.denominator[:], 2)):
            if total in self.numerator and all(each in self.denominator for each in pair):
                terms.append(self._extract_binomial_kernel(total, pair))
        terms += [self._extract_poisson_kernel(each) for each in self.denominator[:]]
        while pairs := list(self._find_ratios()):
            *_, top, bottom = min(pairs, key=lambda entry: entry[:2])
            self.numerator.remove(top)
            self.denominator.remove(bottom)
            terms.append(self._expand_ratio(top.argument, bottom.argument))
        terms += [self._expand_loggamma(each.argument) for each in self.numerator]
        return Add(*terms, *(-self._expand_loggamma(each.argument) for each in self.denominator))

    def find_powers(self, size: Expr) -> tuple[list[Expr], Expr, Expr]:
        """Return the factors bˢⁱᶻᵉ⁺ᶜ with c constant, the product of b, and the product of bᶜ."""
        factors, bases, remainders = [], [], []
        for factor, sign in product(self.other_factors, (1, -1)):
            if factor.is_Pow and not factor.exp.is_number:
                excess = expand_mul(factor.exp - sign * size)
                if excess.is_number:
                    factors.append(factor)
                    bases.append(factor.base**sign)
                    remainders.append(factor.base**excess)
        return factors, Mul(*bases), Mul(*remainders)

    def _extract_poisson_kernel(self, divisor: _Gamma) -> Expr:
        """mˣ·exp(−m) / Γ(x)."""
        powers, mean, remainder = self.find_powers(divisor.size)
        exponentials = [each for each in self.other_factors if isinstance(each, exp)]
        decay = next((e for e in exponentials if self.rewriter.is_zero(e.exp + mean)), None)
        if not powers or decay is None:
            return S.Zero
        direct = self._remove_factors([*powers, decay], [], [divisor])
        expand_log = self.rewriter.expand_log
        asymptotic = expand_log(remainder) - self._expand_deviance(divisor, expand_log(mean))
        return _select_by_size(divisor.size, direct, asymptotic)

    def _extract_binomial_kernel(self, total: _Gamma, pair: tuple[_Gamma, _Gamma]) -> Expr:
        """Γ(x + y)·pˣ·(1 − p)ʸ / (Γ(x)·Γ(y))."""
        is_zero, expand_log = self.rewriter.is_zero, self.rewriter.expand_log
        if not is_zero(total.size - pair[0].size - pair[1].size):
            return S.Zero
        powers, probabilities, remainders = zip(
            *(self.find_powers(each.size) for each in pair), strict=True
        )
        if not all(powers) or pair[0] == pair[1] or not is_zero(Add(*probabilities) - 1):
            return S.Zero
        direct = self._remove_factors([*powers[0], *powers[1]], [total], list(pair))
        log_total = expand_log(total.size)
        asymptotic = expand_log(Mul(*remainders)) + _expand_stirling(log_total, total.offset)
        for each, probability in zip(pair, probabilities, strict=True):
            asymptotic -= self.expand_poisson_term(each, total.size, probability)
        return _select_by_size(total.size, direct, asymptotic)

    def expand_poisson_term(self, divisor: _Gamma, total: Expr, probability: Expr) -> Expr:
        """log Γ(x + offset) − x·log m + m for any x, where m = `total`·`probability`."""
        rewriter = self.rewriter
        log_mean = rewriter.expand_log(total) + rewriter.expand_log(probability)
        simplified = rewriter.cancel_logs(log_mean)
        mean = total * (normalize_sum(probability) if probability.is_Add else probability)
        if has_exponential_range(mean):
            mean = exp(simplified)
        direct = self._expand_loggamma(divisor.argument) - divisor.size * simplified + mean
        return _select_by_size(divisor.size, direct, self._expand_deviance(divisor, log_mean))

    def _remove_factors(
        self, factors: list[Expr], numerator: list[_Gamma], denominator: list[_Gamma]
    ) -> Expr:
        """Remove the given factors, and return their log by the direct formula."""
        self.other_factors = [each for each in self.other_factors if each not in factors]
        terms = [self.rewriter.expand_log(factor) for factor in factors]
        for side, gammas, sign in (
            (self.numerator, numerator, 1),
            (self.denominator, denominator, -1),
        ):
            for each in gammas:
                side.remove(each)
                terms.append(sign * self._expand_loggamma(each.argument))
        return Add(*terms)

    def _expand_deviance(self, divisor: _Gamma, log_mean: Expr) -> Expr:
        """log Γ(x + offset) − x·log m + m for large x."""
        log_size = self.rewriter.expand_log(divisor.size)
        log_ratio = self.rewriter.cancel_logs(log_mean - log_size)
        # Where m ≫ x, the derivative of x·ExpRemainder(u) in x would cancel.
        deviance = Piecewise(
            (divisor.size * ExpRemainder(log_ratio), Lt(log_ratio, 1, evaluate=False)),
            (exp(log_mean) - divisor.size * (1 + log_ratio), True),
            evaluate=False,
        )
        return _expand_stirling(log_size, divisor.offset) + deviance

    def _find_ratios(self) -> Iterator[tuple[int, int, _Gamma, _Gamma]]:
        """Yield the pairs whose arguments share a term, each after its cost: the number of
        continuous symbols in the difference of the arguments, and of all symbols."""
        for top, bottom in product(self.numerator, self.denominator):
            symbols = expand_mul(top.argument - bottom.argument).free_symbols
            if (top.size.free_symbols & bottom.size.free_symbols) - symbols:
                ranges = map(self.rewriter.assumptions.get_domain, symbols)
                yield sum(not each.discrete for each in ranges), len(symbols), top, bottom

    def _expand_ratio(self, top: Expr, bottom: Expr) -> Expr:
        """log Γ(top) − log Γ(bottom)."""
        assumptions, expand_log = self.rewriter.assumptions, self.rewriter.expand_log
        step = expand_mul(top - bottom)
        if assumptions.is_negative(step) or (
            assumptions.is_non_positive(step) and not assumptions.is_non_negative(step)
        ):
            return -self._expand_ratio(bottom, top)
        direct = self._expand_loggamma(top) - self._expand_loggamma(bottom)
        is_increasing = assumptions.is_non_negative(step)
        log_ratio = expand_log(1 + step / bottom) if is_increasing else Log1p(step / bottom)
        log_bottom = expand_log(bottom)
        log_top = log_bottom + log_ratio
        series = _expand_stirling(log_top, S.Zero) - _expand_stirling(log_bottom, S.Zero)
        asymptotic = series + step * log_top + bottom * log_ratio - step
        if not is_increasing:
            asymptotic = _select_by_size(top, direct, asymptotic)
        return _select_by_size(bottom, direct, asymptotic)

    def _expand_loggamma(self, argument: Expr) -> Expr:
        """log Γ(x), as log Γ(x + 1) − log x if x may underflow."""
        if has_exponential_range(argument):
            return loggamma(argument + 1) - self.rewriter.expand_log(argument)
        return build_loggamma(argument)


def expand_multinomial_kernel(density: Expr, direct: Expr, rewriter: LogRewriter) -> Expr:
    """Return the log of Γ(Σ xₖ)·Π pₖˣᵏ / Π Γ(xₖ), given its `direct` formula. Return `direct`
    for a `density` of any other form."""
    outer, inner, indices = [], [], set()
    for factor in Mul.make_args(density):
        base, power = factor.as_base_exp()
        if isinstance(base, ReduceProduct):
            inner += Mul.make_args(base.body**power)
            indices.add(base.axis)
        else:
            outer.append(factor)
    whole, entry = GammaProduct(outer, rewriter), GammaProduct(inner, rewriter)
    if not (len(indices) == len(outer) == len(whole.numerator) == len(entry.denominator) == 1):
        return direct
    (index,), (total,), (divisor,) = indices, whole.numerator, entry.denominator
    powers, probability, remainder = entry.find_powers(divisor.size)
    if (
        entry.numerator
        or powers != entry.other_factors
        or total.size != ReduceSum(divisor.size, index)
    ):
        return direct
    terms = rewriter.expand_log(remainder)
    terms -= entry.expand_poisson_term(divisor, total.size, probability)
    # Probabilities that are given as numbers sum to 1 only within a tolerance.
    excess = S.Zero if probability.has(Reduce) else ReduceSum(probability, index) - 1
    asymptotic = _expand_stirling(log(total.size), total.offset) + total.size * excess
    asymptotic += ReduceSum(terms, index)
    return _select_by_size(total.size, direct, asymptotic)


def build_loggamma(argument: Expr) -> Expr:
    """Return log Γ(`argument`), without the exact factorial that SymPy computes for a number."""
    if argument.is_Rational and argument > _EXACT_FACTORIAL_LIMIT:
        return loggamma(Float(argument, 20))
    return loggamma(argument)


def _split_gammas(function: Expr) -> Iterator[tuple[_Gamma, int]]:
    """Yield the gamma functions of `function`, with exponent 1 or −1."""
    if isinstance(function, gamma):
        is_factorial = expand_mul(function.args[0]).as_coeff_Add()[0] == 1
        offset = S(int(is_factorial))
        yield _Gamma(function.args[0] - offset, offset), 1
    elif isinstance(function, factorial):
        yield _Gamma(function.args[0], S.One), 1
    elif isinstance(function, binomial):
        total, chosen = function.args
        yield _Gamma(total, S.One), 1
        yield _Gamma(chosen, S.One), -1
        yield _Gamma(total - chosen, S.One), -1


def _expand_stirling(log_size: Expr, offset: Expr) -> Expr:
    """log Γ(x + offset) − x·log x + x for large x = exp(`log_size`)."""
    series = exp(-log_size) / 12 - exp(-3 * log_size) / 360
    return log(2 * pi) / 2 + (offset - S.Half) * log_size + series


def _select_by_size(size: Expr, direct: Expr, asymptotic: Expr) -> Expr:
    if size.is_number:
        return direct if size < _STIRLING_THRESHOLD else asymptotic
    is_small = Lt(size, _STIRLING_THRESHOLD, evaluate=False)
    return Piecewise((direct, is_small), (asymptotic, True), evaluate=False)

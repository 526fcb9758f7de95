"""Quotients of polynomials with rational coefficients, in atoms that may be anything hashable."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction

Monomial = frozenset[tuple[Hashable, int]]  # Atoms with their powers, which may be negative.
Polynomial = frozenset[tuple[Monomial, Fraction]]

_MAX_PRODUCTS = 4_000
_HIGHEST_POWER = 200
_MAX_BITS = 10_000
_UNIT: Polynomial = frozenset([(frozenset(), Fraction(1))])


class NoProof(Exception):
    """The expression is too large for the normal form, or outside it."""


def _collect_terms(terms: Iterable[tuple[Monomial, Fraction]]) -> Polynomial:
    sums: dict[Monomial, Fraction] = defaultdict(Fraction)
    for monomial, coefficient in terms:
        if coefficient.numerator.bit_length() + coefficient.denominator.bit_length() > _MAX_BITS:
            raise NoProof
        sums[monomial] += coefficient
    return frozenset(term for term in sums.items() if term[1])


def _merge_monomials(first: Monomial, second: Monomial) -> Monomial:
    if not first or not second:
        return first or second
    powers = Counter(dict(first))
    powers.update(dict(second))
    return frozenset(pair for pair in powers.items() if pair[1])


def _multiply_polynomials(first: Polynomial, second: Polynomial) -> Polynomial:
    if _UNIT in (first, second):
        return second if first == _UNIT else first
    if len(first) * len(second) > _MAX_PRODUCTS:
        raise NoProof
    return _collect_terms((_merge_monomials(m, n), a * b) for m, a in first for n, b in second)


@dataclass(frozen=True)
class Quotient:
    """Nothing is cancelled, so two are the same if their difference `is_zero`."""

    top: Polynomial
    bottom: Polynomial = _UNIT

    @classmethod
    def from_number(cls, value: Fraction | int) -> Quotient:
        return cls(_collect_terms([(frozenset(), Fraction(value))]))

    @classmethod
    def monomial(cls, powers: Iterable[tuple[Hashable, int]]) -> Quotient:
        return cls(frozenset([(frozenset(powers), Fraction(1))]))

    @classmethod
    def atom(cls, atom: Hashable) -> Quotient:
        return cls.monomial([(atom, 1)])

    @property
    def is_zero(self) -> bool:
        return not self.top

    @property
    def constant(self) -> Fraction | None:
        if self.bottom != _UNIT or any(monomial for monomial, _ in self.top):
            return None
        return sum((coefficient for _, coefficient in self.top), Fraction())

    @property
    def atoms(self) -> set[Hashable]:
        return {atom for part in (self.top, self.bottom) for m, _ in part for atom, _ in m}

    def __add__(self, other: Quotient) -> Quotient:
        if self.bottom == other.bottom:
            return Quotient(_collect_terms([*self.top, *other.top]), self.bottom)
        crossed = [
            *_multiply_polynomials(self.top, other.bottom),
            *_multiply_polynomials(other.top, self.bottom),
        ]
        return Quotient(_collect_terms(crossed), _multiply_polynomials(self.bottom, other.bottom))

    def __neg__(self) -> Quotient:
        return Quotient(frozenset((m, -c) for m, c in self.top), self.bottom)

    def __sub__(self, other: Quotient) -> Quotient:
        return self + -other

    def __mul__(self, other: Quotient) -> Quotient:
        return Quotient(
            _multiply_polynomials(self.top, other.top),
            _multiply_polynomials(self.bottom, other.bottom),
        )

    def __pow__(self, exponent: int) -> Quotient:
        if abs(exponent) > _HIGHEST_POWER or (exponent <= 0 and self.is_zero):
            raise NoProof
        base, result = self if exponent >= 0 else self._inverse(), ONE
        for _ in range(abs(exponent)):
            result *= base
        return result

    def _inverse(self) -> Quotient:
        if len(self.top) > 1:
            return Quotient(self.bottom, self.top)
        ((monomial, coefficient),) = self.top
        flipped = frozenset((atom, -power) for atom, power in monomial)
        return Quotient(_multiply_polynomials(self.bottom, frozenset([(flipped, 1 / coefficient)])))

    def map_monomials(self, image: Callable[[Monomial], Quotient]) -> Quotient:
        """Map each monomial of the numerator, and keep the coefficients and the denominator."""
        terms = (Quotient.from_number(coefficient) * image(m) for m, coefficient in self.top)
        return sum(terms, ZERO) * Quotient(_UNIT, self.bottom)

    def derivative(self, differentiate_atom: Callable[[Hashable], Quotient]) -> Quotient:
        def map_monomial(monomial: Monomial) -> Quotient:
            rates = (
                Quotient.from_number(p) * Quotient.monomial([(a, -1)]) * differentiate_atom(a)
                for a, p in monomial
            )
            return Quotient.monomial(monomial) * sum(rates, ZERO)

        rise = self.map_monomials(map_monomial)
        fall = Quotient(self.bottom, self.bottom).map_monomials(map_monomial)
        return rise if fall.is_zero else rise - self * fall


ZERO, ONE = Quotient.from_number(0), Quotient.from_number(1)

"""Rational functions, kept as products of polynomials.

SymPy's `together`, `cancel` and `factor` expand everything first, inside sums too, and then pay to
factor it again. Here denominators are never multiplied out, and anything that is not a polynomial
(a sum over the sample, a log, a square that does not hold the unknown) is one opaque variable.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sympy import QQ, Add, Basic, Expr, Integer, Mul, Rational, S, Symbol, exp
from sympy.polys.rings import PolyElement, PolyRing

from derive.errors import DeriveError
from derive.ir.variables import contains_any

_MAX_EXPONENT = 12
_MAX_TERMS = 2_000

_Product = tuple[Rational, dict[PolyElement, int]]


@dataclass(frozen=True)
class Factored:
    """`coefficient` times each base in `powers` to its integer exponent."""

    coefficient: Rational
    powers: dict[Expr, int]

    @property
    def expr(self) -> Expr:
        return Mul(self.coefficient, *(base**power for base, power in self.powers.items()))


class ExpansionError(DeriveError):
    """An expression cannot be expanded to a polynomial within the term limit."""

    def __init__(self) -> None:
        super().__init__(f"an expression has no polynomial expansion within {_MAX_TERMS} terms")


def factorize(expr: Expr, about: Collection[Symbol] | None = (), fully: bool = False) -> Factored:
    """Return `expr` over one denominator, with evident common factors taken out and cancelled.

    Only the squares that hold a symbol in `about` are multiplied out, or all of them if it is
    None. `fully` also splits each polynomial into irreducible ones, which is slower.
    """
    ring = _Ring(expr, about)
    try:
        coefficient, powers = ring.factor(expr)
    except ExpansionError:
        return Factored(S.One, {expr: 1})
    if fully:
        coefficient, powers = _factor_irreducibly(coefficient, powers)
    factors = ((ring.to_expr(base), power) for base, power in powers.items() if power)
    merged = _merge_factors(coefficient, factors)
    return _orient_factors(merged.coefficient, merged.powers, ring.brackets)


def multiply_factors(*factors: Expr) -> Expr:
    """Return the product of `factors`, without distributing a number over a sum."""
    parts = [*Mul.make_args(factor) for factor in factors]
    number = Mul(*(part for part in parts if part.is_Number))
    rest = Mul(*(part for part in parts if not part.is_Number))
    if rest.is_Add and number not in (S.Zero, S.One):
        return Mul(number, rest, evaluate=False)
    return number * rest


def find_common_factors(terms: Iterable[Expr]) -> set[Expr]:
    return set.intersection(*(set(Mul.make_args(term)) for term in terms))


def rewrite_bottom_up(expr: Basic, rule: Callable[[Any], Expr]) -> Expr:
    """`expr` with `rule` applied to each compound part, the innermost first."""
    if not expr.args:
        return expr
    parts = tuple(rewrite_bottom_up(part, rule) for part in expr.args)
    return rule(
        expr if parts == expr.args else (multiply_factors if expr.is_Mul else expr.func)(*parts)
    )


def combine_fractions(expr: Expr, about: Collection[Symbol] | None = ()) -> Expr:
    return factorize(expr, about).expr


def is_negative(expr: Expr) -> bool:
    """Return whether `expr` is written with a minus sign on every term."""
    return all(term.as_coeff_Mul()[0].is_extended_negative for term in Add.make_args(expr))


def is_zero(expr: Expr) -> bool:
    """True only if `expr` cancels to zero as a rational function."""
    return expr is S.Zero or factorize(expr, None).coefficient == 0


def find_generators(expr: Expr, about: Collection[Symbol]) -> list[Expr]:
    """The opaque parts through which the rational function `expr` depends on `about`."""
    return [
        atom for atom in dict.fromkeys(_iter_generators(expr, about)) if contains_any(atom, about)
    ]


def get_coefficients(expr: Expr, variable: Expr, about: Collection[Symbol]) -> list[Expr]:
    """The coefficients of a polynomial in one of its `find_generators`, the constant term first."""
    ring = _Ring(Add(expr, variable, evaluate=False), about)
    index = ring.atoms.index(variable)
    polynomial = ring.expand(*ring.factor(expr))
    degree = max(polynomial.degree(index), 0)
    return [ring.to_expr(polynomial.coeff_wrt(index, k)) for k in range(degree + 1)]


def _merge_factors(coefficient: Rational, factors: Iterable[tuple[Expr, int]]) -> Factored:
    """Multiply `factors`, adding the exponents of bases that are equal up to a rational multiple.

    The ring treats √t and t as independent generators, so distinct polynomials can convert to the
    same expression or to a number: 4t − 3(√t)² is t, and t − (√t)² is 0.
    """
    powers: dict[Expr, int] = {}
    for factor, power in factors:
        if factor is S.Zero:  # In a denominator it stays a factor, so `coefficient` is finite.
            if power > 0:
                return Factored(S.Zero, {})
            content, base = S.One, factor
        else:
            content, base = factor.primitive() if factor.is_Add else factor.as_coeff_Mul(True)
        if base.is_Add and -base in powers:
            content, base = -content, -base
        coefficient *= content**power
        if base is not S.One:
            powers[base] = powers.get(base, 0) + power
    return Factored(coefficient, {base: power for base, power in powers.items() if power})


def _orient_factors(
    coefficient: Rational, powers: dict[Expr, int], brackets: set[Expr]
) -> Factored:
    """Restore the sign that each sum had in the input, as 1 − p. A new sum absorbs a minus."""
    negated = {b for b in powers if b.is_Add and b not in brackets and -b in brackets}
    coefficient *= (-1) ** sum(abs(powers[base]) for base in negated)
    for base, power in powers.items():
        is_new = base.is_Add and power == 1 and base not in brackets | negated
        if is_new and coefficient < 0 and any(map(is_negative, base.args)):
            coefficient, negated = -coefficient, negated | {base}
    return Factored(coefficient, {-b if b in negated else b: k for b, k in powers.items()})


def _split_power(expr: Expr, about: Collection[Symbol] | None) -> list[tuple[Expr, int]] | None:
    """A power as a product of integer powers, as s^(2k−1) is (s^k)² s⁻¹. None if it is opaque."""
    if not (expr.is_Pow or isinstance(expr, exp)):
        return None
    base, power = expr.as_base_exp() if isinstance(expr, exp) else expr.args
    if power.is_Integer:
        square = base.is_Add and power % 2 == 0 and power > 0
        kept = square and about is not None and not contains_any(base, about)
        return None if kept or abs(power) > _MAX_EXPONENT else [(base, int(power))]
    if base.is_Number or power.is_Float:
        return None
    integer_part, rest = power.as_coeff_Add(rational=True)
    if rest is S.Zero:
        integer_part, rest = Integer(integer_part // 1), integer_part % 1
    scale, unit = rest.as_coeff_Mul(rational=True)
    if max(abs(scale.p), abs(integer_part)) > _MAX_EXPONENT or not integer_part.is_Integer:
        return None
    if integer_part == 0 and scale.p == 1:
        return None
    return [(base ** (unit / scale.q), scale.p), (base, int(integer_part))]


def _iter_generators(expr: Expr, about: Collection[Symbol] | None) -> Iterator[Expr]:
    if expr.is_Add or expr.is_Mul:
        for part in expr.args:
            yield from _iter_generators(part, about)
    elif pieces := _split_power(expr, about):
        for base, power in pieces:
            yield from _iter_generators(base, about) if power else ()
    elif not expr.is_Rational:
        yield expr


class _Ring:
    """The polynomials in the opaque parts of one expression."""

    def __init__(self, expr: Expr, about: Collection[Symbol] | None) -> None:
        self.about = about
        self.brackets: set[Expr] = set()
        self.atoms = list(dict.fromkeys(_iter_generators(expr, about)))
        # A ring of a new size compiles its own arithmetic, so few sizes are used.
        size = 8 * (len(self.atoms) // 8 + 1)
        self.ring = PolyRing(tuple(Symbol(f"_{k}") for k in range(size)), QQ)
        self.generators = dict(zip(self.atoms, self.ring.gens, strict=False))

    def factor(self, expr: Expr) -> _Product:
        if expr.is_Rational:
            return expr, {}
        if expr.is_Add:
            self.brackets.add(expr)
            return self._sum([self.factor(term) for term in expr.args])
        pieces = (
            [(part, 1) for part in expr.args] if expr.is_Mul else _split_power(expr, self.about)
        )
        if pieces is None:
            return S.One, {self.generators[expr]: 1}
        coefficient, powers = S.One, dict[PolyElement, int]()
        for piece, power in pieces:
            number, bases = self.factor(piece) if power else (S.One, {})
            coefficient *= number**power
            for base, k in bases.items():
                powers[base] = powers.get(base, 0) + k * power
        return coefficient, powers

    def expand(self, coefficient: Rational, powers: dict[PolyElement, int]) -> PolyElement:
        polynomial = self.ring.ground_new(QQ(coefficient.p, coefficient.q))
        for base, power in powers.items():
            for _ in range(power):
                if len(polynomial) * len(base) > _MAX_TERMS:
                    raise ExpansionError
                polynomial *= base
        return polynomial

    def to_expr(self, polynomial: PolyElement) -> Expr:
        return Add(
            *(
                Mul(QQ.to_sympy(number), *(a**k for a, k in zip(self.atoms, ks, strict=False) if k))
                for ks, number in polynomial.items()
            )
        )

    def _sum(self, terms: list[_Product]) -> _Product:
        if not all(number.is_Rational for number, _ in terms):
            raise ExpansionError  # A division by zero: leave it as it is.
        bases = dict.fromkeys(*powers for _, powers in terms)
        common = {base: min(powers.get(base, 0) for _, powers in terms) for base in bases}
        numerator = self.ring.zero
        for number, powers in terms:
            numerator += self.expand(number, {b: powers.get(b, 0) - common[b] for b in bases})
        if not numerator:
            return S.Zero, {}
        for base in bases:
            while common[base] < 0 and len(base) > 1:
                quotient, remainder = numerator.div(base)
                if remainder:
                    break
                numerator, common[base] = quotient, common[base] + 1
        return self._split(numerator, common)

    def _split(self, polynomial: PolyElement, powers: dict[PolyElement, int]) -> _Product:
        """`powers` times `polynomial`, less the number and the monomial that divide its terms."""
        lowest = tuple(map(min, zip(*polynomial, strict=True)))
        content = polynomial.content() * (1 if polynomial.LC > 0 else -1)
        rest = polynomial.quo_term((lowest, content))
        for base, power in [*zip(self.ring.gens, lowest, strict=True), (rest, int(len(rest) > 1))]:
            if power:
                powers[base] = powers.get(base, 0) + power
        return QQ.to_sympy(content), powers


def _factor_irreducibly(coefficient: Rational, powers: dict[PolyElement, int]) -> _Product:
    split: dict[PolyElement, int] = {}
    for base, power in powers.items():
        number, factors = base.factor_list() if 1 < len(base) < 40 else (QQ.one, [(base, 1)])
        coefficient *= QQ.to_sympy(number) ** power
        for factor, k in factors:
            split[factor] = split.get(factor, 0) + k * power
    return coefficient, split

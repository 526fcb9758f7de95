"""Logs of products, split only where that is valid: log(μ²) is not 2 log μ."""

from sympy import (
    Abs,
    Add,
    And,
    Basic,
    Eq,
    Expr,
    Mul,
    Not,
    Piecewise,
    Pow,
    S,
    exp,
    gamma,
    log,
    loggamma,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import find_common_factors, multiply_factors
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceProduct, ReduceSum
from derive.ir.variables import Gather


def take_log(expr: Expr, assumptions: Assumptions) -> Expr:
    """The log of a positive expression, as a sum of the logs of its factors."""
    if isinstance(expr, exp):
        return expr.args[0]
    if isinstance(expr, ReduceProduct):
        return ReduceSum(take_log(expr.body, assumptions), expr.axis)
    if isinstance(expr, gamma) and assumptions.is_positive(expr.args[0]):
        return loggamma(expr.args[0])
    if isinstance(expr, Piecewise):
        return _log_by_cases(expr, assumptions)
    if expr.is_Rational and expr.p == 1:
        return -log(expr.q)
    if expr.is_Pow:
        return _log_of_power(expr, assumptions)
    if expr.is_Mul:
        return _log_of_product(expr, assumptions)
    if expr.is_Add and (common := _find_common_factor(expr)) is not S.One:
        rest = Add(*(term / common for term in expr.args))
        return _log_of_product(multiply_factors(common, rest), assumptions)
    return log(expr)


def expand_logs(expr: Expr, assumptions: Assumptions) -> Expr:
    """`expr` with every log in it split."""
    if not expr.args or not isinstance(expr, Expr):
        return expr
    parts = tuple(expand_logs(part, assumptions) for part in expr.args)
    if isinstance(expr, log):
        return take_log(parts[0], assumptions)
    split = [new for old, new in zip(expr.args, parts, strict=True) if isinstance(old, log)]
    if expr.is_Mul and len(split) == 1:
        return _scale_terms(Mul(*(part for part in parts if part is not split[0])), split[0])
    return expr if parts == expr.args else expr.func(*parts)


def gather_roots(product: Expr) -> tuple[Expr, Expr, Expr]:
    """A product as `(rest, above, below)`, meaning rest · √above / √below.

    This undoes SymPy, which stores 1/√(2πv) as √2 / (2 √π √v).
    """
    # Rebuilding a product evaluates its powers, and SymPy then leaves one product inside another.
    if product.is_Mul and any(factor.is_Mul for factor in product.args):
        product = multiply_factors(*product.args)
    number, factors = product.as_coeff_mul(rational=True)
    rest, above, below = [], [], []
    for factor in factors:
        if not (factor.is_Pow and abs(factor.exp) is S.Half):
            rest.append(factor)
        elif factor.base.is_Integer and number.q % factor.base == 0:
            number *= factor.base
            below.append(factor.base)
        else:
            top, bottom = _split_fraction(factor.base)[:: 1 if factor.exp > 0 else -1]
            above.append(top)
            below.append(bottom)
    return multiply_factors(number, *rest), Mul(*above), Mul(*below)


def _split_fraction(product: Expr) -> tuple[Expr, Expr]:
    inverses = [f for f in Mul.make_args(product) if f.is_Pow and f.exp.is_Integer and f.exp < 0]
    bottom = Mul(*(1 / factor for factor in inverses))
    return product * bottom, bottom


def _log_of_power(power: Pow, assumptions: Assumptions) -> Expr:
    base, exponent = power.args
    if base.is_Mul and base.is_number and assumptions.is_positive(base):
        return exponent * log(base)
    even = exponent.as_coeff_Mul(rational=True)[0].p % 2 == 0
    if not even or assumptions.is_non_negative(base):
        return _scale_terms(exponent, take_log(base, assumptions))
    return exponent * log(Abs(base, evaluate=False))


def _scale_terms(factor: Expr, terms: Expr) -> Expr:
    return Add(*(factor * term for term in Add.make_args(terms)))


def _log_of_product(product: Expr, assumptions: Assumptions) -> Expr:
    rest, above, below = gather_roots(product)
    if assumptions.is_non_negative(above) and assumptions.is_non_negative(below):
        terms = [
            _log_of_radicand(above, assumptions) / 2,
            -_log_of_radicand(below, assumptions) / 2,
        ]
    else:
        terms, rest = [], product
    numbers = [f for f in Mul.make_args(rest) if f.is_number and assumptions.is_positive(f)]
    if numbers[1:] and all(factor < 1 for factor in numbers):  # −log(2π), not −log 2 − log π.
        terms.append(-log(1 / Mul(*numbers)))
        rest = Mul(*(factor for factor in Mul.make_args(rest) if factor not in numbers))
    unsigned = []
    for factor in Mul.make_args(rest):
        if assumptions.is_non_negative(factor) or _needs_a_positive_base(factor, assumptions):
            terms.append(take_log(factor, assumptions))
        elif assumptions.is_non_positive(factor):
            opposite = _negate_base(factor)
            terms.append(log(opposite) if opposite.is_Mul else take_log(opposite, assumptions))
            unsigned.append(S.NegativeOne)
        else:
            unsigned.append(factor)
    # The product of the remaining factors is positive, because `product` is.
    left = Mul(*unsigned)
    return Add(*terms, log(left) if left.is_Mul else take_log(left, assumptions))


def _needs_a_positive_base(factor: Expr, assumptions: Assumptions) -> bool:
    """A power whose exponent varies continuously is real for no other."""
    symbols = factor.exp.free_symbols if factor.is_Pow else ()
    return any(not assumptions.get_domain(symbol).discrete for symbol in symbols)


def _negate_base(factor: Expr) -> Expr:
    return (-factor.base) ** factor.exp if factor.is_Pow else -factor


def _log_of_radicand(radicand: Expr, assumptions: Assumptions) -> Expr:
    """Keep log(2πσ²) as one term, as textbooks do, and split off data and functions."""
    factors = Mul.make_args(radicand)
    bases = [factor.as_base_exp()[0] for factor in factors]
    plain = [f for f, base in zip(factors, bases, strict=True) if _is_constant_or_scalar(base)]
    if not all(map(assumptions.is_positive, plain)):
        plain = []
    others = Mul(*(factor for factor in factors if factor not in plain))
    return log(Mul(*plain)) + take_log(others, assumptions)


def _is_constant_or_scalar(expr: Expr) -> bool:
    return expr.is_Atom and not isinstance(expr, Gather)


def _find_common_factor(terms: Add) -> Expr:
    return Mul(
        terms.primitive()[0],
        *(factor for factor in find_common_factors(terms.args) if not factor.is_Number),
    )


def _build_case_condition(where: Basic, earlier: list[Basic], assumptions: Assumptions) -> Basic:
    """Return when a case applies: x = 2 rather than x = 2 and x ≠ 0 and x ≠ 1."""
    listed = earlier if where is S.true else [*earlier, where]
    if earlier and all(isinstance(each, Eq) and each.rhs.is_Number for each in listed):
        (datum, *others), taken = {each.lhs for each in listed}, {each.rhs for each in earlier}
        members = assumptions.get_domain(datum).members if where is S.true else [where.rhs]
        remaining = [value for value in members if value not in taken]
        if not others and len(remaining) == 1:
            return Eq(datum, remaining[0], evaluate=False)
    return And(*map(Not, earlier), where)


def _log_by_cases(cases: Piecewise, assumptions: Assumptions) -> Expr:
    terms: list[Expr] = []
    earlier: list[Expr] = []
    for value, where in cases.args:
        here = _build_case_condition(where, earlier, assumptions)
        terms.append(
            _scale_terms(Indicator(here), take_log(value, assumptions.assume(*And.make_args(here))))
        )
        earlier.append(where)
    return Add(*terms)

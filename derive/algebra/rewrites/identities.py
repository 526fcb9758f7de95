"""Algebraic identities that remove a subtraction of nearly equal terms."""

from sympy import Add, Expr, Mul, cos, exp, expand_mul, factorial, ordered, sin

from derive.algebra.rewrites.cdfs import convert_to_cdf
from derive.algebra.rewrites.primitives import Expm1
from derive.algebra.rewrites.ranges import has_exponential_range
from derive.ir.functions import GammaCdf


def normalize_sum(expr: Add) -> Expr:
    """Return `expr` in a form with fewer subtractions, or unchanged."""
    for rule in (_convert_to_cdfs, _combine_fraction, _factor_complement, _convert_poisson_tail):
        if (result := rule(expr)) is not None:
            return result
    return expr


def _convert_to_cdfs(expr: Add) -> Expr | None:
    """Rewrite tanh, erf and atan as CDFs, if at most two terms remain."""
    terms = []
    for term in expr.args:
        coefficient, function = term.as_independent(*term.free_symbols, as_Add=False)
        terms += [coefficient * each for each in Add.make_args(convert_to_cdf(function))]
    converted = Add(*terms)
    return converted if converted != expr and len(Add.make_args(converted)) <= 2 else None


def _combine_fraction(expr: Add) -> Expr | None:
    """Rewrite 1 − a/(a + b) as b/(a + b)."""
    for constant, fraction in (expr.args, expr.args[::-1]) if len(expr.args) == 2 else ():
        for factor in Mul.make_args(fraction):
            if factor.is_Pow and factor.exp == -1 and factor.base.is_Add:
                numerator = Add(*(constant * each for each in factor.base.args), fraction / factor)
                if len(Add.make_args(numerator)) < len(factor.base.args):
                    return numerator * factor
    return None


def _factor_complement(expr: Add) -> Expr | None:
    """Rewrite c − c·f as c·(1 − f), where c has symbols and f has exponential range."""
    functions = {f for term in expr.args for f in Mul.make_args(term) if has_exponential_range(f)}
    for function in ordered(functions):
        terms = [term for term in expr.args if function in Mul.make_args(term)]
        scale = expr - Add(*terms)
        if not scale.is_number and expand_mul(scale + Add(*(t / function for t in terms))) == 0:
            return scale * (1 - function)
    return None


def extract_common_exponentials(factor: Expr) -> Expr:
    """Rewrite (a·eᶻ + b·eᶻ)ᵏ as eᵏᶻ·(a + b)ᵏ, so that eᵏᶻ can cancel other factors."""
    base, power = factor.as_base_exp()
    if not (base.is_Add and power.is_Integer):
        return factor
    shared = set.intersection(*(set(Mul.make_args(term)) for term in base.args))
    common = Mul(*(each for each in shared if isinstance(each, exp)))
    return common**power * Add(*(term / common for term in base.args)) ** power


def _convert_poisson_tail(expr: Add) -> Expr | None:
    """Rewrite 1 − exp(−m)·Σ_{j<k} mʲ/j! as P(k, m), for k > 1."""
    constant, rest = expr.as_coeff_Add()
    term_count = len(Add.make_args(rest))
    for decay in rest.atoms(exp) if constant != 0 and term_count > 1 else ():
        mean = -decay.exp
        head = Add(*(decay * mean**j / factorial(j) for j in range(term_count)))
        if expand_mul(rest + constant * head) == 0:
            return constant * GammaCdf(term_count, mean)
    return None


def convert_to_expm1(expr: Add) -> Expr | None:
    """Rewrite Σ cⱼ·exp(tⱼ) − Σ cⱼ as Σ cⱼ·expm1(tⱼ), for two or more exponentials."""
    constant, rest = expr.as_coeff_Add()
    terms = [term.as_coeff_Mul() for term in Add.make_args(rest)]
    if constant == 0 or len(terms) < 2 or not all(isinstance(f, exp) for _, f in terms):
        return None
    if constant + sum(coefficient for coefficient, _ in terms) != 0:
        return None
    return Add(*(coefficient * Expm1(function.exp) for coefficient, function in terms))


def cancel_cosines(expr: Expr) -> Expr:
    """Rewrite c·cos(x) − c as −2c·sin²(x/2)."""
    terms = Add.make_args(expr)
    for term in terms:
        for factor in Mul.make_args(term):
            if isinstance(factor, cos) and -(weight := term / factor) in terms:
                return expr - term + weight - 2 * weight * sin(factor.args[0] / 2) ** 2
    return expr


def divide_squares(expr: Mul) -> Expr:
    """Rewrite (a + b)²/b² as (a/b + 1)², whose derivative in b does not cancel."""
    for factor in expr.args:
        if factor.is_Pow and factor.exp == 2 and factor.base.is_Add:
            for term in factor.base.args:
                if not term.is_number and (divisor := term**-2) in expr.args:
                    quotient = Add(*(each / term for each in factor.base.args))
                    return expr / factor / divisor * quotient**2
    return expr

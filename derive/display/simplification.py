"""Simplification for display: of several equal forms, choose the one that is shortest to read."""

from collections.abc import Collection

from sympy import Add, Basic, Eq, Expr, Function, Mul, Ne, S, Symbol, log, sqrt

from derive.algebra.rational import factorize, is_negative, multiply_factors, rewrite_bottom_up
from derive.ir.functions import Indicator, NormalCdf
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.variables import Gather, contains_any

_MAX_FACTORIZED_SIZE = 150  # A larger sum is only collected, since factorizing it is slow.

NormalDensity = Function("NormalDensity")  # For display only: no evaluator knows it.


def measure_size(expr: Basic) -> int:
    """Return the approximate number of glyphs in the printed `expr`."""
    if expr.is_Rational:
        return len(str(expr))
    if not expr.args or (isinstance(expr, ReduceMean) and isinstance(expr.body, Gather)):
        return 1
    if isinstance(expr, Reduce):
        return 2 + measure_size(expr.body)
    if expr.is_Add:
        return sum(1 + measure_size(-t if t.as_coeff_Mul()[0] < 0 else t) for t in expr.args)
    if expr.is_Pow and expr.exp == -1:
        return 1 + measure_size(expr.base)
    operands = [part for part in expr.args if not (expr.is_Mul and part == -1)]
    overhead = len(expr.args) - len(operands) if expr.is_Mul or expr.is_Pow else 2
    return overhead + sum(map(measure_size, operands))


def choose_shortest(*forms: Expr) -> Expr:
    """Return the first of `forms` that has the least size."""
    return min(forms, key=measure_size)


def simplify_for_display(expr: Expr, parameters: Collection[Symbol] = ()) -> Expr:
    """Return `expr` with each sum of terms collected or factorized, where that is shorter."""

    def simplify(part: Expr) -> Expr:
        if part.is_Mul:
            return _absorb_sign(part)
        if not part.is_Add:
            return part
        forms = [part, collect_terms(part, parameters)]
        if measure_size(part) <= _MAX_FACTORIZED_SIZE:
            factored = factorize(part, None, fully=True)
            powers = (collect_terms(b, parameters) ** k for b, k in factored.powers.items())
            forms.append(_absorb_sign(multiply_factors(factored.coefficient, *powers)))
        return choose_shortest(*forms)

    return choose_shortest(rewrite_bottom_up(expr, simplify), expr)


def collect_terms(expr: Expr, parameters: Collection[Symbol]) -> Expr:
    """Return `expr` with one term for each function of `parameters`, as in (a + b) log θ."""
    groups: dict[Expr, list[Expr]] = {}
    for term in Add.make_args(expr):
        factors = Mul.make_args(term)
        varying = [each for each in factors if contains_any(each, parameters)]
        key = Mul(*(varying or (each for each in factors if isinstance(each, log))))
        groups.setdefault(key, []).append(term)
    return Add(*(_merge_terms(key, terms) for key, terms in groups.items()))


def _merge_terms(key: Expr, terms: list[Expr]) -> Expr:
    if len(terms) == 1 or key is S.One:
        return Add(*terms)
    content, coefficient = Add(*(term / key for term in terms)).primitive()
    sign = -1 if is_negative(coefficient) else 1
    return choose_shortest(Add(*terms), multiply_factors(sign * content, key, sign * coefficient))


def _absorb_sign(product: Expr) -> Expr:
    """Return −a (b − c) as a (c − b), and (b − c)(d − e) with as few minus signs as possible."""
    number, rest = product.as_coeff_Mul()
    factors = list(Mul.make_args(rest))
    differences = [
        index
        for index, (base, power) in enumerate(each.as_base_exp() for each in factors)
        if base.is_Add and power.is_odd and any(map(is_negative, base.args))
    ]
    if not (number < 0 and differences):
        return product

    def count_minus_signs(index: int) -> int:
        return sum(1 if is_negative(t) else -1 for t in factors[index].as_base_exp()[0].args)

    index = max(differences, key=lambda i: (factors[i].is_Add, count_minus_signs(i)))
    base, power = factors[index].as_base_exp()
    factors[index] = (-base) ** power
    return multiply_factors(-number, *factors)


def expand_complements(expr: Basic) -> Basic:
    """Return `expr` with Σ 1{x ≠ c} as n − Σ 1{x = c}, and Σ x 1{x ≠ 0} as Σ x."""
    changes = {}
    for total in expr.atoms(ReduceSum):
        for factor in Mul.make_args(total.body):
            if isinstance(factor, Indicator) and isinstance(factor.args[0], Ne):
                (datum, level), rest = factor.args[0].args, total.body / factor
                if rest is S.One:
                    equal = Indicator(Eq(datum, level, evaluate=False))
                    changes[total] = total.axis.size - ReduceSum(equal, total.axis)
                elif rest.xreplace({datum: level}) == 0:
                    changes[total] = ReduceSum(rest, total.axis)
    return expr.xreplace(changes)


def name_normal_density(expr: Expr) -> Expr:
    """Return `expr` with exp(−z²/2) as √(2π) φ(z), for each z in a Φ(z) that it contains."""
    for z in {call.args[0] for call in expr.atoms(NormalCdf)}:
        kernel = sqrt(2 * S.Pi) * NormalDensity(z)
        expr = expr.xreplace({S.Exp1 ** (-k * z**2 / 2): kernel**k for k in (1, 2)})
    return expr

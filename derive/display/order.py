"""The order in which people write terms and factors: x_i − μ, n + a − 1, 2πσ², nx̄ log p."""

from types import UnionType

from sympy import Abs, Add, Basic, Expr, Function, Mul, S, exp, factorial, log, loggamma

from derive.algebra.rational import is_negative
from derive.ir.axes import Count
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, ReduceProduct, ReduceSum
from derive.ir.variables import Entry, Gather, get_name
from derive.syntax.alphabet import GREEK

_SIZE = "n"


def put_data_first(difference: Expr) -> Expr:
    """x − μ rather than μ − x, for where the sign does not matter."""
    leading = min(Add.make_args(difference), key=_rank_term)
    return -difference if is_negative(leading) else difference


def sort_terms(expr: Add) -> list[Expr]:
    """Data first and numbers last, then sums, which would seem to reach over what follows."""
    terms = sorted(expr.args, key=lambda term: (_rank_term(term), _get_sort_key(term)))
    if len(terms) == 2 and terms[1] is S.One and _contains(terms[0], Add | Function):
        terms.reverse()
    plain = [term for term in terms if not (_contains(term, ReduceSum) or _is_long_root(term))]
    plain.sort(key=is_negative)
    sums = sorted((term for term in terms if term not in plain), key=is_negative)
    leads_with_minus = plain and sums and is_negative(plain[0]) and not is_negative(sums[0])
    if leads_with_minus and len(terms) == 2:
        return sums + plain
    return plain + sums


def _is_long_root(term: Expr) -> bool:
    return any(f.is_Pow and f.exp is S.Half and f.base.is_Add for f in Mul.make_args(term))


def sort_factors(factors: list[Expr]) -> list[Expr]:
    return sorted(
        factors, key=lambda f: (_rank_factor(f), -_get_indicator_lag(f), _get_sort_key(f))
    )


def _get_indicator_lag(factor: Expr) -> int:
    """Return the lag by which the indicator of an earlier state precedes that of a later one."""
    entries = factor.atoms(Gather) if isinstance(factor, Indicator) else ()
    return max((entry.lag for entry in entries), default=0)


def is_wide(factor: Expr) -> bool:
    """Whether a factor stands after a fraction rather than on top of it."""
    if factor.is_Add:
        return _contains(factor, ReduceSum)
    if factor.is_Pow and factor.base.is_Mul and factor.exp is not S.Half:
        return True
    return isinstance(factor, ReduceSum | ReduceProduct | exp | log | loggamma)


def _rank_term(term: Expr) -> int:
    if not term.free_symbols:
        return 6
    if isinstance(entry := term.as_coeff_Mul()[1], Gather):
        return 3 if entry.labels else 0
    if _contains(term, Reduce):
        return 1
    if any(map(_is_size, term.free_symbols)):
        return 2
    if _contains(term, Function):
        return 5
    return 4 if _contains(term, Gather) else 3


def _rank_factor(factor: Expr) -> int:
    base, power = factor.args if factor.is_Pow else (factor, None)
    if isinstance(base, ReduceSum | ReduceProduct):
        return 11
    if isinstance(base, log | loggamma):
        return 10
    if isinstance(base, exp):
        return 9
    if isinstance(base, Function | Indicator) and not isinstance(base, Abs | factorial):
        return 2 if base.func.__name__ in ("binomial", "sign") else 8
    if base.is_Add or base.is_Mul or isinstance(base, Abs):
        return 7 if _contains(base, Gather) or power is not None else 5
    if isinstance(base, Gather | Reduce | factorial):
        return 6
    if not factor.free_symbols:
        return 0
    return 1 if _is_size(base) else 3


def _is_size(expr: Basic) -> bool:
    return isinstance(expr, Count) or (expr.is_Symbol and expr.name == _SIZE)


def _contains(expr: Basic, kind: type | UnionType) -> bool:
    return isinstance(expr, kind) or any(_contains(part, kind) for part in expr.args)


def _get_sort_key(expr: Expr) -> tuple[object, ...]:
    """Higher powers and Greek letters first, then by name: θ² + θ, θ − m, a + b."""
    factors = Mul.make_args(expr)
    degree = max((f.exp for f in factors if f.is_Pow and f.exp.is_Integer), default=1)
    names = sorted(
        get_name(symbol) if isinstance(symbol, Entry) else symbol.name
        for symbol in expr.free_symbols
    )
    brackets = sum(_contains(factor, Add) for factor in factors)
    return -max(degree, 1), brackets, not any(name in GREEK for name in names), names

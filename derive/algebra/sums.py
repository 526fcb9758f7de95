"""The rules for sums over an axis.

A sum is expanded only as far as frees the symbol being solved for. That one rule gives both the
textbook form and the stable one: Σ(x − μ̂)² is never turned into Σx² − nμ̂².
"""

from collections.abc import Callable, Collection
from functools import reduce

from sympy import Abs, Add, Expr, Mul, S, Symbol, cos, exp, sin

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import is_negative, rewrite_bottom_up
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any

_MAX_EXPONENT = 4

# Σ key · coefficient, where only the keys hold the symbols being separated.
Terms = dict[Expr, Expr]


def make_sum(body: Expr, index: Axis) -> Expr:
    """The sum of `body` over `index`, with constant factors and terms moved out."""
    return _reduce_linearly(
        body, index, lambda part: index.size if part is S.One else ReduceSum(part, index)
    )


def make_mean(body: Expr, index: Axis) -> Expr:
    """The mean of `body` over `index`, with constant factors and terms moved out."""
    return _reduce_linearly(
        body, index, lambda part: S.One if part is S.One else ReduceMean(part, index)
    )


def reduce_sums(expr: Expr, samples: Collection[Axis]) -> Expr:
    """`expr` with constants moved out of its sums, and Σx over one of `samples` written n x̄."""

    def rewrite(part: Reduce) -> Expr:
        index = part.axis
        if isinstance(part, ReduceMean) and index.selections and _is_row(part.body, index):
            return part

        def build_statistic(body: Expr) -> Expr:
            if body is S.One:
                return index.size
            has_mean_symbol = (index in samples or index.parent in samples) and is_column(
                body, index
            )
            return (
                index.size * ReduceMean(body, index) if has_mean_symbol else ReduceSum(body, index)
            )

        total = _reduce_linearly(part.body, index, build_statistic)
        if isinstance(part, ReduceSum):
            return total
        return Add(*(term / index.size for term in Add.make_args(total)))

    return map_sums(expr, rewrite)


def is_column(body: Expr, index: Axis) -> bool:
    """Whether `body` is a plain column of data, whose statistics have short names such as x̄."""
    return isinstance(body, Gather) and body.subscripts == (index,) and not body.lag


def _is_row(body: Expr, index: Axis) -> bool:
    return isinstance(body, Gather) and body.subscripts[0] == index and not body.lag


def map_sums(expr: Expr, rewrite: Callable[[Reduce], Expr]) -> Expr:
    """`expr` with `rewrite` applied to each sum and mean in it, the innermost first."""
    return rewrite_bottom_up(
        expr, lambda part: rewrite(part) if isinstance(part, ReduceSum | ReduceMean) else part
    )


def make_extremum(
    kind: type[ReduceMax | ReduceMin], body: Expr, index: Axis, assumptions: Assumptions
) -> Expr:
    """The largest or smallest value of `body`, with shifts and scales of known sign moved out."""
    if index not in get_free_axes(body):
        return body
    if body.is_Add or body.is_Mul:
        fixed, varying = _split_off(body, index)
        if body.is_Add and fixed is not S.Zero:
            return fixed + make_extremum(kind, varying, index, assumptions)
        if body.is_Mul and fixed is not S.One and assumptions.is_positive(fixed):
            return fixed * make_extremum(kind, varying, index, assumptions)
        if body.is_Mul and assumptions.is_negative(fixed):
            opposite = ReduceMin if kind is ReduceMax else ReduceMax
            return fixed * make_extremum(opposite, varying, index, assumptions)
    return kind(body, index)


def hoist_from_sums(
    expr: Expr, symbols: Collection[Symbol], assumptions: Assumptions, expand: bool = True
) -> Expr:
    """`expr` with `symbols` moved out of every sum from which they factor out.

    Without `expand`, a difference such as x − μ is not expanded under a power or a cosine.
    """

    def hoist(part: Reduce) -> Expr:
        if not contains_any(part.body, symbols):
            return part
        terms = separate(part.body, symbols, assumptions, part.axis, expand)
        if any(part.axis in get_free_axes(key) for key in terms):
            return part
        reduction = make_sum if isinstance(part, ReduceSum) else make_mean
        return Add(*(key * reduction(factor, part.axis) for key, factor in terms.items()))

    return map_sums(expr, hoist)


def separate(
    expr: Expr,
    symbols: Collection[Symbol],
    assumptions: Assumptions,
    index: Axis | None = None,
    expand: bool = True,
) -> Terms:
    """`expr` as a sum of functions of `symbols` times coefficients that are free of them.

    With an `index`, sums that do not vary along it are not expanded.
    """

    def should_expand(bracket: Expr) -> bool:
        return bracket.is_Add and (index is None or index in get_free_axes(bracket))

    def separate_part(part: Expr) -> Terms:
        if not contains_any(part, symbols):
            return {S.One: part}
        if should_expand(part):
            return _add_terms(*map(separate_part, part.args))
        if part.is_Mul:
            return reduce(_multiply_terms, map(separate_part, part.args))
        if isinstance(part, exp):
            fixed = separate_part(part.args[0])
            shift = fixed.pop(S.One, S.Zero)
            return {exp(join_terms(fixed)) if shift != 0 else part: exp(shift)}
        if expand and isinstance(part, sin | cos) and should_expand(part.args[0]):
            return _expand_angle_sum(part, separate_part(part.args[0]))
        if part.is_Pow and should_expand(part.base) and part.exp in range(2, _MAX_EXPONENT + 1):
            repeated = [separate_part(part.base)] * int(part.exp)
            return reduce(_multiply_terms, repeated) if expand else {part: S.One}
        if (part.is_Pow or isinstance(part, Abs)) and part.args[0].is_Mul:
            return _separate_scaled(part, symbols, assumptions)
        return {part: S.One}

    return {key: factor for key, factor in separate_part(expr).items() if factor != 0}


def join_terms(terms: Terms) -> Expr:
    return Add(*(key * factor for key, factor in terms.items()))


def _reduce_linearly(body: Expr, index: Axis, reduction: Callable[[Expr], Expr]) -> Expr:
    if body.is_Add:
        return Add(*(_reduce_linearly(term, index, reduction) for term in body.args))
    if index not in get_free_axes(body):
        return body * reduction(S.One)
    fixed, varying = _split_off(body, index) if body.is_Mul else (S.One, body)
    if varying.is_Add:
        return fixed * _reduce_linearly(varying, index, reduction)
    sign, varying = _orient_deviations(varying, index)
    return Mul(sign, fixed, reduction(varying))


def is_level_mean(term: Expr) -> bool:
    """Return whether `term` is a numerical multiple of a mean within one level."""
    mean = term.as_coeff_Mul()[1]
    return isinstance(mean, ReduceMean) and bool(mean.axis.selections)


def _orient_deviations(product: Expr, index: Axis) -> tuple[int, Expr]:
    """Turn each x̄ − x into x − x̄, so that equal statistics are equal expressions."""
    sign, factors = 1, []
    for factor in Mul.make_args(product):
        base, power = factor.args if factor.is_Pow else (factor, S.One)
        if base.is_Add and power.is_Integer:
            centre, deviations = _split_off(base, index)
            level_means = Add(*filter(is_level_mean, Add.make_args(deviations)))
            centre, is_reversed = centre + level_means, is_negative(deviations - level_means)
            if is_reversed and centre.has(Reduce):
                sign, factor = sign * (-1) ** abs(int(power)), (-base) ** power
        factors.append(factor)
    return sign, Mul(*factors)


def _split_off(expr: Add | Mul, index: Axis) -> tuple[Expr, Expr]:
    """The terms or factors that do not vary along `index`, and those that do."""
    varying = [part for part in expr.args if index in get_free_axes(part)]
    return expr.func(*(part for part in expr.args if part not in varying)), expr.func(*varying)


def _add_terms(*summands: Terms) -> Terms:
    merged: Terms = {}
    for terms in summands:
        for key, factor in terms.items():
            merged[key] = merged[key] + factor if key in merged else factor
    return merged


def _multiply_terms(left: Terms, right: Terms) -> Terms:
    pairs = ((k * m, a * b) for k, a in left.items() for m, b in right.items())
    return _add_terms(*({key: factor} for key, factor in pairs))


def _expand_angle_sum(sinusoid: sin | cos, angle: Terms) -> Terms:
    fixed = angle.pop(S.One, S.Zero)
    dependent = join_terms(angle)
    sign = -1 if dependent.could_extract_minus_sign() else 1
    if isinstance(sinusoid, cos):
        return {cos(dependent): cos(fixed), sin(sign * dependent): -sign * sin(fixed)}
    return {cos(dependent): sin(fixed), sin(sign * dependent): sign * cos(fixed)}


def _separate_scaled(part: Expr, symbols: Collection[Symbol], assumptions: Assumptions) -> Terms:
    """(x/s)^k as x^k s^(−k), and |x/s| as |x|/s, where the factor that holds s is not negative."""
    dependent = [factor for factor in part.args[0].args if contains_any(factor, symbols)]
    fixed = Mul(*(factor for factor in part.args[0].args if factor not in dependent))
    if not all(map(assumptions.is_non_negative, dependent)):
        return {part: S.One}
    if isinstance(part, Abs):
        return {Mul(*dependent): Abs(fixed)}
    if contains_any(part.exp, symbols):
        return {part: S.One}
    powers = (factor.as_base_exp() for factor in dependent)
    return {Mul(*(base ** (power * part.exp) for base, power in powers)): fixed**part.exp}

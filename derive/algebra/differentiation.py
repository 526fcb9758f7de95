"""Derivatives, through sums and with respect to one entry of an array.

SymPy's `diff` treats every symbol as complex and asks many questions of each term. The rules here
assume real values and keep the shape of their input, which is what a reader expects to see.
"""

from collections.abc import Callable
from typing import Any

from sympy import (
    Abs,
    Add,
    Dummy,
    Eq,
    Expr,
    Function,
    Max,
    Min,
    Mul,
    Piecewise,
    Pow,
    S,
    Symbol,
    Tuple,
    binomial,
    ceiling,
    exp,
    factorial,
    floor,
    gamma,
    log,
    loggamma,
    polygamma,
    sign,
)

from derive.algebra.matrices import build_inverse
from derive.algebra.rational import multiply_factors, rewrite_bottom_up
from derive.algebra.rewrites.logistic import recognize_softmax
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.functions import Indicator, Mask
from derive.ir.reductions import (
    Determinant,
    LinearSolve,
    LogSumExp,
    Mahalanobis,
    Reduce,
    ReduceMean,
    ReduceProduct,
    ReduceSum,
    Softmax,
)
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex
from derive.ir.variables import Gather, contains_any


class _Delta(Indicator):
    """A Kronecker delta from the current differentiation, so the result is linear in it."""


def differentiate(expr: Expr, symbol: Symbol) -> Expr:
    """Return the derivative of `expr` wherever it has one: that of |u| is sign(u), of a step 0.

    With respect to an entry β_j, the axis j is free in the result: ∂β_m/∂β_j is 1{m = j}, and
    ∂μ[g_i]/∂μ_k is 1{g_i = k}. For a second derivative, differentiate again by β_l. The entries of
    a symmetric matrix are treated as independent.
    """
    result = _Derivative(symbol)(expr)
    if not get_free_axes(symbol):
        return result
    return result.xreplace({delta: Indicator(*delta.args) for delta in result.atoms(_Delta)})


class _Derivative:
    """The derivative with respect to `symbol`, as a function of an expression."""

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol
        self.axes = get_free_axes(symbol)

    def __call__(self, expr: Expr) -> Expr:
        if not expr.args:
            return _differentiate_atom(expr, self.symbol)
        if isinstance(expr, Reduce) and not contains_any(expr, {self.symbol}):
            return S.Zero
        return _RULES.get(type(expr), _apply_chain_rule)(expr, self)

    def contract(self, weight: Expr, body: Expr, *axes: Axis) -> Expr:
        """Return the sum over `axes` of `weight` times the derivative of `body`."""
        weight, body, *bound = self._rename_apart(Tuple(weight, body, *axes), axes)
        result = weight * self(body)
        for axis in reversed(bound):
            result = _sum_deltas(ReduceSum, result, axis)
        return result

    def reduce(self, expr: ReduceSum | ReduceMean) -> Expr:
        """Return the derivative of a sum or a mean."""
        body, axis = self._rename_apart(Tuple(*expr.args), expr.binds)
        return _sum_deltas(expr.func, self(body), axis)

    def _rename_apart(self, parts: Tuple, bound: tuple[Axis, ...]) -> Tuple:
        """Rename the `bound` axes that would capture an axis that the derivative leaves free."""
        for axis in (each for each in bound if each in self.axes):
            parts = reindex(parts, axis, make_fresh_axis(axis, parts, self.symbol))
        return parts


def compute_gradient(expr: Expr, symbol: Symbol) -> Expr:
    """Return the derivative of `expr`, with that of each log-sum-exp written as a softmax."""
    derivative = differentiate(expr, symbol)
    return recognize_softmax(derivative) if expr.has(LogSumExp) else derivative


def _differentiate_atom(atom: Expr, symbol: Symbol) -> Expr:
    if atom == symbol:
        return S.One
    are_entries = isinstance(atom, Gather) and isinstance(symbol, Gather)
    if are_entries and (atom.base, atom.lag) == (symbol.base, symbol.lag):
        pairs = zip(atom.subscripts, symbol.subscripts, strict=True)
        return Mul(*(_Delta(Eq(ours, theirs)) for ours, theirs in pairs))
    return S.Zero


def _sum_deltas(kind: type[Reduce], inner: Expr, axis: Axis) -> Expr:
    """Apply Σ_m 1{m = j} f_m = f_j, and leave each 1{g_i = k} as a factor of its own sum."""
    terms = []
    for delta in sorted(inner.atoms(_Delta), key=str):
        if axis not in get_free_axes(delta):
            continue
        placeholder = Dummy()
        inner = inner.xreplace({delta: placeholder})
        factor = differentiate(inner, placeholder)
        inner = rewrite_bottom_up(inner.xreplace({placeholder: S.Zero}), _drop_empty_sum)
        sides = delta.args[0].args
        if axis in sides:
            entry = reindex(factor, axis, sides[sides[0] == axis])
            terms.append(entry if kind is ReduceSum else entry / axis.size)
        else:
            terms.append(_reduce_linearly(kind, delta * factor, axis))
    return Add(*terms, _reduce_linearly(kind, inner, axis))


def _drop_empty_sum(part: Expr) -> Expr:
    return S.Zero if isinstance(part, ReduceSum | ReduceMean) and part.body is S.Zero else part


def _differentiate_product(expr: Mul, derivative: _Derivative) -> Expr:
    factors = expr.args
    derivatives = enumerate(map(derivative, factors))
    return Add(
        *(
            multiply_factors(*factors[:k], d, *factors[k + 1 :])
            for k, d in derivatives
            if d is not S.Zero
        )
    )


def _differentiate_power(expr: Pow, derivative: _Derivative) -> Expr:
    base, power = expr.args
    of_base, of_power = derivative(base), derivative(power)
    terms = []
    if of_base is not S.Zero:
        lowered = (base ** (power - 1),) if power.is_Number else (expr, *_invert_factors(base))
        terms.append(multiply_factors(power, of_base, *lowered))
    if of_power is not S.Zero:
        terms.append(Mul(expr, log(base), of_power))
    return Add(*terms)


def _invert_factors(product: Expr) -> list[Expr]:
    return [1 / factor for factor in Mul.make_args(product)]


def _differentiate_log(expr: log, derivative: _Derivative) -> Expr:
    (inside,) = expr.args
    if isinstance(inside, gamma | factorial | binomial):
        return derivative(_as_log_gammas(inside))
    if inside.is_Mul:
        return Add(
            *(_differentiate_log(log(factor, evaluate=False), derivative) for factor in inside.args)
        )
    if isinstance(inside, Abs):
        inside = inside.args[0]
    inner = derivative(inside)
    return S.Zero if inner is S.Zero else inner / inside


def _as_log_gammas(expr: gamma | factorial | binomial) -> Expr:
    if isinstance(expr, binomial):
        top, chosen = expr.args
        return loggamma(top + 1) - loggamma(chosen + 1) - loggamma(top - chosen + 1)
    return loggamma(expr.args[0] + int(isinstance(expr, factorial)))


def _reduce_linearly(kind: type[Reduce], body: Expr, axis: Axis) -> Expr:
    """Return the sum or mean of `body`, with the factors that are constant on `axis` outside."""
    if axis not in get_free_axes(body):
        return body * (axis.size if kind is ReduceSum else 1)
    varying = [factor for factor in Mul.make_args(body) if axis in get_free_axes(factor)]
    fixed = (factor for factor in Mul.make_args(body) if factor not in varying)
    return Mul(*fixed, kind(Mul(*varying), axis))


def _differentiate_log_sum_exp(expr: LogSumExp, derivative: _Derivative) -> Expr:
    """The weights exp(z − logsumexp(z)) cannot overflow, and `recognize_softmax` names them."""
    return derivative.contract(exp(expr.body - expr), expr.body, expr.axis)


def _differentiate_mahalanobis(expr: Mahalanobis, derivative: _Derivative) -> Expr:
    """2 uᵀ dr − uᵀ dS u, where u = S⁻¹r."""
    residual, row, column, matrix = expr.args
    solution = LinearSolve(*expr.args)
    outer_product = solution * reindex(solution, row, column)
    of_matrix = derivative.contract(outer_product, matrix, row, column)
    return 2 * derivative.contract(solution, residual, row) - of_matrix


def _differentiate_determinant(expr: Determinant, derivative: _Derivative) -> Expr:
    """det S · tr(S⁻¹ dS)."""
    return expr * derivative.contract(build_inverse(*expr.args), *expr.args)


def _differentiate_solution(expr: LinearSolve, derivative: _Derivative) -> Expr:
    """A⁻¹(db − dA u), where u = A⁻¹b."""
    right_side, row, column, matrix = expr.args
    inner = make_fresh_axis(row, expr, derivative.symbol)
    inverse = reindex(build_inverse(matrix, row, column), column, inner)
    weight = inverse * reindex(expr, row, column)
    of_matrix = derivative.contract(weight, reindex(matrix, row, inner), inner, column)
    return derivative.contract(inverse, reindex(right_side, row, inner), inner) - of_matrix


def _differentiate_extremum(expr: Max | Min, derivative: _Derivative) -> Expr:
    first, rest = expr.args[0], expr.func(*expr.args[1:], evaluate=False)
    # Compared with 0, because `Piecewise` can reverse a relation between two sums for ever.
    is_selected = first - rest >= 0 if isinstance(expr, Max) else first - rest <= 0
    return _differentiate_piecewise(Piecewise((first, is_selected), (rest, True)), derivative)


def _differentiate_piecewise(expr: Piecewise, derivative: _Derivative) -> Expr:
    return Piecewise(*((derivative(value), where) for value, where in expr.args))


def _apply_chain_rule(expr: Expr, derivative: _Derivative) -> Expr:
    inner = [(k, d) for k, d in enumerate(map(derivative, expr.args), 1) if d is not S.Zero]
    if inner and not isinstance(expr, Function):
        raise DeriveError(
            "cannot differentiate by a parameter inside an order statistic or a least-squares fit"
        )
    return Add(*(expr.fdiff(k) * d for k, d in inner))


_RULES: dict[type, Callable[[Any, _Derivative], Expr]] = {
    Add: lambda expr, derivative: Add(*map(derivative, expr.args)),
    Mul: _differentiate_product,
    Pow: _differentiate_power,
    log: _differentiate_log,
    Abs: lambda expr, derivative: derivative(expr.args[0]) * sign(expr.args[0], evaluate=False),
    factorial: lambda expr, derivative: (
        expr * polygamma(0, expr.args[0] + 1) * derivative(expr.args[0])
    ),
    ReduceSum: lambda expr, derivative: derivative.reduce(expr),
    ReduceMean: lambda expr, derivative: derivative.reduce(expr),
    ReduceProduct: lambda expr, derivative: expr * derivative(ReduceSum(log(expr.body), expr.axis)),
    LogSumExp: _differentiate_log_sum_exp,
    Softmax: lambda expr, derivative: expr * derivative(expr.body - LogSumExp(*expr.args)),
    Mahalanobis: _differentiate_mahalanobis,
    Determinant: _differentiate_determinant,
    LinearSolve: _differentiate_solution,
    Max: _differentiate_extremum,
    Min: _differentiate_extremum,
    Piecewise: _differentiate_piecewise,
    **dict.fromkeys((Indicator, Mask, _Delta, sign, floor, ceiling), lambda *_: S.Zero),
}

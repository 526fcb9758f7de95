"""First and second derivatives by entries of arrays, against finite differences."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sympy import Eq, Symbol, exp, log

from derive.algebra.differentiation import compute_gradient, differentiate
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import (
    Determinant,
    LinearSolve,
    LogSumExp,
    Mahalanobis,
    Reduce,
    ReduceMean,
    ReduceSum,
    Softmax,
)
from derive.ir.variables import Gather

i, j, k = Axis("i", 3), Axis("j", 2), Axis("k", 2)
column = j.rename("l")
g, h, y, X = Gather("g", i), Gather("h", i), Gather("y", i), Gather("X", i, j)
mu, W, S, v = Gather("mu", k), Gather("W", j, k), Gather("S", j, column), Gather("v", j)
mu_g, rho = Gather("mu", g), Symbol("rho")
generator = np.random.default_rng(0)
VALUES = {
    "g": np.array([0, 1, 1]),
    "h": np.array([1, 1, 0]),
    "y": generator.normal(size=3),
    "X": generator.normal(size=(3, 2)),
    "mu": generator.normal(size=2),
    "W": generator.normal(size=(2, 2)),
    "S": np.array([[2.0, 0.5], [0.5, 1.0]]),
    "v": np.array([1.5, 0.7]),
    "rho": np.array(0.3),
}
FUNCTIONS = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: np.prod(factors),
    "Pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "Indicator": float,
    "Equality": np.equal,
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "LogSumExp": logsumexp,
}


def evaluate(expr, values, positions):
    """Evaluate `expr` by loops, with each free axis at its entry in `positions`."""

    def tabulate(body, *axes):
        grid = product(*(range(axis.size) for axis in axes))
        entries = [
            evaluate(body, values, positions | dict(zip(axes, p, strict=True))) for p in grid
        ]
        return np.reshape(entries, [axis.size for axis in axes])

    if isinstance(expr, Axis):
        return positions[expr]
    if isinstance(expr, Gather):
        return values[expr.base][tuple(evaluate(s, values, positions) for s in expr.subscripts)]
    if expr.is_Atom:
        return float(values[expr.name] if expr.is_Symbol else expr)
    if isinstance(expr, Determinant):
        return np.linalg.det(tabulate(*expr.args))
    if isinstance(expr, Softmax):
        return softmax(tabulate(*expr.args))[positions[expr.axis]]
    if isinstance(expr, Mahalanobis | LinearSolve):
        vector = tabulate(*expr.args[:2])
        solution = np.linalg.solve(tabulate(expr.args[3], *expr.args[1:3]), vector)
        is_distance = isinstance(expr, Mahalanobis)
        return vector @ solution if is_distance else solution[positions[expr.axis]]
    function = FUNCTIONS[type(expr).__name__]
    if isinstance(expr, Reduce):
        return function(tabulate(*expr.args))
    return function(*(evaluate(part, values, positions) for part in expr.args))


def iter_positions(symbol):
    axes = getattr(symbol, "axes", ())
    for index in product(*(range(axis.size) for axis in axes)):
        yield index, dict(zip(axes, index, strict=True))


def assert_is_derivative(derivative, expr, symbol, fixed):
    name, step = getattr(symbol, "base", symbol.name), 1e-6
    for index, positions in iter_positions(symbol):
        direction = np.zeros(VALUES[name].shape)
        direction[index] = 1
        actual = evaluate(derivative, VALUES, fixed | positions)
        if name == "S":  # A symmetric matrix varies in both triangles.
            direction += direction.T
            mirrored = dict(zip(symbol.axes, index[::-1], strict=True))
            actual += evaluate(derivative, VALUES, fixed | mirrored)
        above, below = (
            evaluate(expr, VALUES | {name: VALUES[name] + sign * step * direction}, fixed)
            for sign in (1, -1)
        )
        assert actual == pytest.approx((above - below) / (2 * step), abs=1e-6)


def rename_axes(symbol):
    if not isinstance(symbol, Gather):
        return symbol
    return Gather(symbol.base, *(axis.rename(2 * axis.letter) for axis in symbol.axes))


logit = ReduceSum(X * W, j)
softmax_term = ReduceSum(Indicator(Eq(g, k)) * logit, k) - LogSumExp(logit, k)
identity = Indicator(Eq(j, column))
structured = identity * v + rho * (1 - identity)
by_class = ReduceSum(Mahalanobis(X - Gather("W", j, g), j, column, S), i)
CASES = {
    "label": (ReduceSum((y - mu_g) ** 2, i), mu, mu),
    "label and prior": (ReduceMean(exp(y * mu_g), i) + ReduceSum(mu**3, k) ** 2, mu, mu),
    "two labels": (ReduceSum(exp(mu_g - y * Gather("mu", h)), i), mu, mu),
    "row for each level": (ReduceSum(exp(ReduceSum(X * Gather("W", j, g), j)), i), W, W),
    "table": (ReduceSum(exp(y * Gather("W", h, g)), i), W, W),
    "softmax": (ReduceSum(softmax_term, i), W, W),
    "softmax by sums": (ReduceSum(log(ReduceSum(exp(logit + mu), k)), i), W, mu),
    "class means": (by_class, W, W),
    "class means and covariance": (by_class, W, S),
    "covariance": (by_class + log(Determinant(S, j, column)), S, W),
    "structured covariance": (
        ReduceSum(Mahalanobis(X, j, column, structured), i) + Determinant(structured, j, column),
        v,
        rho,
    ),
    "correlation": (log(Determinant(structured, j, column)), rho, v),
}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives_match_finite_differences(name):
    expr, first, second = CASES[name]
    gradient, second = compute_gradient(expr, first), rename_axes(second)
    assert_is_derivative(gradient, expr, first, {})
    hessian = differentiate(gradient, second)
    for _, positions in iter_positions(first):
        assert_is_derivative(hessian, gradient, second, positions)


def test_the_gradient_of_a_log_sum_exp_is_a_softmax():
    assert compute_gradient(LogSumExp(mu, k), mu) == Softmax(mu, k)

"""The stable rewrites keep an expression's value, and reach the forms that do not overflow."""

import pytest
from sympy import Rational, Symbol, exp, log

from derive.algebra.conversion import to_sympy
from derive.algebra.rewrites.logistic import (
    Expm1,
    Log1p,
    normalize_sigmoid_signs,
    stabilize_exponentials,
)
from derive.ir.axes import Axis
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.reductions import LogSumExp, ReduceSum
from derive.ir.variables import Gather

a, z = Symbol("a"), Symbol("z")
REWRITES = [
    (log(1 + exp(z)), Softplus(z)),
    (1 / (1 + exp(-z)), Sigmoid(z)),
    (exp(z) / (1 + exp(z)), Sigmoid(z)),
    (exp(z) / (1 + exp(z)) ** 2, Sigmoid(z) * Sigmoid(-z)),
    (log(Sigmoid(z)), -Softplus(-z)),
    (log(1 - 1 / (1 + exp(-z))), -Softplus(z)),
    (log(3 + exp(z)), log(3) + Softplus(z - log(3))),
    (log(a * exp(z)), z + log(a)),
    (log(1 + a * z), Log1p(a * z)),
    (2 - 2 * exp(z), -2 * Expm1(z)),
    (log(exp(z) - 1), z + log(-Expm1(-z))),
    (log(2 - Sigmoid(z)), log(2 - Sigmoid(z))),
]


def evaluate_at(expr):
    plain = expr.replace(Log1p, lambda u: log(1 + u)).replace(Expm1, lambda u: exp(u) - 1)
    return float(to_sympy(plain).subs({a: Rational(3, 7), z: Rational(5, 4)}))


@pytest.mark.parametrize(("given", "stable"), REWRITES, ids=str)
def test_a_rewrite_is_exact(given, stable):
    assert stabilize_exponentials(given) == stable
    assert evaluate_at(stable) == pytest.approx(evaluate_at(given), rel=1e-14)
    assert evaluate_at(normalize_sigmoid_signs(stable)) == pytest.approx(
        evaluate_at(given), rel=1e-14
    )


def test_the_log_of_a_sum_of_exponentials():
    k = Axis("k", "K")
    entry = Gather("z", k)
    assert stabilize_exponentials(log(ReduceSum(exp(entry / a), k))) == LogSumExp(entry / a, k)

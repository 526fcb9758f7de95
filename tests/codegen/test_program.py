"""The neutral program: its passes, its names, and its printed expressions."""

import numpy as np
import pytest
from sympy import Abs, Max, Piecewise, Rational, exp, sqrt, symbols

import derive
from derive.codegen.lowering.estimator import lower_derivation
from derive.codegen.names import Names
from derive.codegen.program import Pass
from derive.codegen.source.arrays import ArrayPrinter
from derive.codegen.source.bundling import load
from derive.ir.axes import Axis
from derive.ir.reductions import LogSumExp, ReduceSum
from derive.ir.variables import Gather

a, b, c = symbols("a b c")
i, j, k = Axis("i", "n"), Axis("j", "p"), Axis("k", "p")
X, w = Gather("X", i, j), Gather("w", i)


def computed(expr, **values):
    text = ArrayPrinter(Names(values), [i]).print_array(expr).text
    return load(f"def function({', '.join(values)}):\n    return {text}")["function"](**values)


@pytest.mark.parametrize(
    ("model", "passes"),
    [("x ~ Poisson(a)", 1), ("x ~ Gamma(a, b)", 1), ("x ~ Uniform(a, b)", 1), ("x ~ N(a, b)", 2)],
)
def test_the_data_are_read_no_more_often_than_needed(model, passes):
    steps = lower_derivation(derive.mle(model).derivation).steps
    assert sum(isinstance(step, Pass) for step in steps) == passes


def test_every_name_gets_an_identifier_of_its_own():
    expected = ["sigma^2", "sigma2", "lambda", "lambda_", "np", "θ", "x'", "2"]
    names = Names(expected, reserved={"np"})
    given = [names[name] for name in expected] + [names.make_unique("sigma2")]
    assert len(set(given) - {"np", "lambda"}) == len(given)
    assert all(name.isidentifier() and name.isascii() for name in given)
    assert names["sigma2"] == "sigma2"


@pytest.mark.parametrize(
    "expr",
    [
        a - (b - c) * a / (b * c),
        -(a**2) + (-a) ** 3 - a ** (-b) + (a**b) ** c + a ** (b**c),
        1 / (a + b) ** 2 - Rational(2, 3) * a / sqrt(b) + 10**30 / c**70,
        Piecewise((a, (a > b) & (b > c)), (Max(a, b, c), (a < b) | (b < c)), (Abs(c - a), True)),
    ],
)
def test_printed_arithmetic_keeps_its_value(expr):
    values = {"a": 1.3, "b": 2.1, "c": 2.7}
    expected = expr.xreplace(dict(zip((a, b, c), values.values(), strict=True)))
    assert computed(expr, **values) == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (ReduceSum(w * X, i), lambda X, w: w @ X),
        (
            ReduceSum(w * X * X.replace_axis(j, k) ** 2, i),
            lambda X, w: np.einsum("i,ij,ik->jk", w, X, X**2),
        ),
        (
            ReduceSum(exp(w * X), j) * j,
            lambda X, w: np.outer(np.exp(w * X.T).sum(axis=0), [0, 1, 2]),
        ),
        (
            X.replace_axis(j, 1) - LogSumExp(X, j),
            lambda X, w: X[:, 1] - np.log(np.exp(X).sum(axis=1)),
        ),
    ],
)
def test_printed_arrays_have_an_axis_for_each_free_index(expr, expected):
    random = np.random.default_rng(0)
    arrays = {"X": random.normal(size=(4, 3)), "w": random.normal(size=4)}
    assert computed(expr, **arrays, p=3) == pytest.approx(expected(**arrays))

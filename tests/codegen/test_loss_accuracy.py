"""Values and gradients of every export at extreme arguments, against mpmath."""

from functools import cache

import mpmath as mp
import pytest
from support.extreme_losses import CASES, build_evaluator, compute_references, find_errors

import derive

POINT_COUNT = 10
# Every model runs in NumPy. The tensor targets share its rewrites, and differ in their masks and
# helpers, so PyTorch runs every third model. JAX compiles slowly, and shares PyTorch's helpers.
JAX_MODELS = ("y ~ Bernoulli(Phi(z))",)
derive_loss = cache(derive.loss)


def generate_runs():
    for index, case in enumerate(CASES):
        targets = {"numpy": True, "torch": index % 3 == 0, "jax": case.model in JAX_MODELS}
        for target in filter(targets.get, targets):
            yield pytest.param(index, target, id=f"{target}: {case.model}")


@pytest.mark.parametrize(("case_index", "target"), list(generate_runs()))
def test_export_matches_mpmath(case_index, target):
    pytest.importorskip(target)
    case = CASES[case_index]
    evaluate = build_evaluator(case, derive_loss(case.model), target)
    assert find_errors(compute_references(case_index, POINT_COUNT), evaluate) == []


@pytest.mark.parametrize("size", [1, 2000, 10**15])
def test_dirichlet_and_multinomial_match_mpmath(size):
    probabilities, counts = [0.25, 0.25, 0.5], [size, size, 2 * size]
    with mp.workdps(50):
        kernel = sum(
            x * mp.log(p) - mp.loggamma(x) for x, p in zip(counts, probabilities, strict=True)
        )
        kernel += mp.loggamma(4 * size)
        dirichlet = -kernel + sum(map(mp.log, probabilities))
        multinomial = -kernel + sum(map(mp.log, counts)) - mp.log(4 * size)
    actual = derive_loss("y ~ Dirichlet(a)").value(y=[probabilities], a=counts)
    assert actual == pytest.approx(float(dirichlet), rel=1e-11)
    actual = derive_loss("y ~ Multinomial(p)").value(y=counts, p=probabilities)
    assert actual == pytest.approx(float(multinomial), rel=1e-11)


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        ("y ~ Poisson(m)", {"y": [0], "m": 0}, 1),
        ("y ~ Binomial(5000, m)", {"y": [0], "m": 0}, 5000),
        ("y ~ NegativeBinomial(r, mean=m)", {"y": [0], "r": 1e15, "m": 0}, 1),
    ],
)
def test_gradient_at_a_closed_bound_is_the_one_sided_derivative(model, values, expected):
    value, gradient = derive_loss(model).value_and_gradient(values)
    assert (value, gradient["m"]) == pytest.approx((0, expected), abs=1e-9)


def test_gumbel_gradient_at_the_mode_when_the_scale_underflows():
    value, gradient = derive_loss("y ~ Gumbel(m, exp(s))").value_and_gradient(y=[1], m=1, s=-1000)
    assert (value, gradient) == (-999, {"m": 0, "s": 1})


def test_jax_gradient_of_absolute_error_is_zero_at_zero():
    jax = pytest.importorskip("jax")
    namespace = {}
    exec(derive_loss("y ~ Laplace(z, 1)").export("jax"), namespace)
    gradient = jax.grad(lambda z: namespace["loss"](y=[1.0, 3.0], z=z))(jax.numpy.ones(2))
    assert gradient.tolist() == [0, -0.5]

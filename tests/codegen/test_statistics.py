"""Statistics keep their digits, in blocks and with weights."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import derive
from derive.runtime import special as functions
from derive.runtime.rows import BLOCK_VALUES, Rows
from derive.runtime.statistics import select_quantiles


@pytest.fixture(scope="module")
def normal():
    return derive.mle("x ~ Normal(mu, v)").lambdify()


def test_a_large_mean_costs_no_digits(normal):
    assert normal(1e9 + np.array([1, 2, 3, 4])) == {"mu": 1e9 + 2.5, "v": 1.25}
    # NumAcc4 of NIST's Statistical Reference Datasets has this mean, and a sample deviation of 0.1.
    found = normal([10000000.2] + [10000000.1, 10000000.3] * 500)
    assert found["mu"] == pytest.approx(10000000.2, rel=1e-15)
    assert np.sqrt(found["v"] * 1001 / 1000) == pytest.approx(0.1, rel=1e-7)


@pytest.mark.parametrize("size", [1, 3, 3 * BLOCK_VALUES + 7])
def test_equal_values_have_no_spread(normal, size):
    with pytest.raises(derive.NoMaximum):
        normal(np.full(size, 0.1))
    with pytest.raises(derive.NoMaximum):
        normal(np.full(size, 0.1), weights=np.full(size, 0.7))


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.float32])
def test_narrow_types_do_not_overflow(normal, kind):
    top = 2**62 if kind is np.int64 else 126
    assert normal(np.array([0, top] * 100, kind)) == {"mu": top / 2, "v": (top / 2) ** 2}


def test_many_blocks_need_the_memory_of_a_few(normal):
    x = np.random.default_rng(0).integers(0, 1000, 100 * BLOCK_VALUES, dtype=np.int32)
    tracemalloc.start()
    found = normal(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx({"mu": x.mean(), "v": x.var()}, rel=1e-13)
    assert peak < x.nbytes / 2


def test_the_first_bad_value_is_reported_from_any_block(normal):
    x = np.zeros(10 * BLOCK_VALUES)
    x[[3 * BLOCK_VALUES + 5, -1]] = np.inf
    with pytest.raises(derive.DeriveError) as caught:
        normal(x)
    assert (caught.value.array, caught.value.position) == ("x", 3 * BLOCK_VALUES + 5)


@pytest.mark.parametrize("level", [0.1, 0.3, 0.5, 0.77])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_the_values_that_minimise_the_check_loss(level, weighted):
    random = np.random.default_rng(0)
    for size in (1, 2, 10, 30, 31):
        x, weights = random.normal(size=size), random.integers(1, 4, size) if weighted else None
        gaps = x - x[:, None]
        loss = np.average(gaps * (level - (gaps < 0)), 1, weights)
        best = x[loss < loss.min() + 1e-13]
        (ends,) = Rows({"x": x}, weights).reduce(
            lambda block, x: [select_quantiles(block, x, level)]
        )
        assert ends == (best.min(), best.max())


def test_special_functions_agree_with_scipy():
    z = np.geomspace(1e-6, 1e9, 200)
    with np.errstate(all="ignore"):
        assert functions.polygamma(1, z) == pytest.approx(special.polygamma(1, z), rel=1e-14)
        assert functions.log_bessel(0, z) == pytest.approx(z + np.log(special.i0e(z)))
        assert functions.bessel_ratio(0, z) == pytest.approx(special.i1e(z) / special.i0e(z), 1e-13)
        assert functions.log_gamma_tail(2, np.log(z), 1, 0) == pytest.approx(np.log1p(z) - z)
        slope = (stats.gamma.logcdf(2, 3 + 1e-6) - stats.gamma.logcdf(2, 3 - 1e-6)) / 2e-6
        assert functions.log_gamma_tail(3.0, np.log(2), 0, 1) == pytest.approx(slope)

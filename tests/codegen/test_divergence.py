"""`NoMaximum` is raised when divergence is verified, and only then."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import derive
from derive.runtime.estimates import Estimates
from derive.runtime.optimize.search import maximize
from derive.runtime.optimize.space import Objective
from derive.runtime.optimize.transforms import Unknown

mle = cache(derive.mle)
CENSORED_WEIBULL = "t_i ~ Censored(Weibull(k, s), observed=d_i)"


def test_interval_censored_weibull_matches_scipy():
    edges, counts = np.array([1e-9, 150, 500, 900, 1400, 2000, 1e7]), [4, 11, 19, 22, 15, 60]
    model = "y_i ~ Bernoulli(exp(-(l_i/s)^k) - exp(-(r_i/s)^k)); s > 0; k > 0"
    fit = mle(model).fit(y=np.ones(6), l=edges[:-1], r=edges[1:], weights=counts)
    intervals = np.repeat(np.column_stack([edges[:-1], edges[1:]]), counts, axis=0)
    shape, _, scale = stats.weibull_min.fit(
        stats.CensoredData(interval=intervals), 1.5, floc=0, scale=2000
    )
    assert fit.params == pytest.approx({"k": shape, "s": scale}, rel=1e-4)


@pytest.mark.parametrize("model", [CENSORED_WEIBULL, "t_i ~ Censored(Gamma(k, b), observed=d_i)"])
def test_single_event_at_longest_time_has_no_maximum(model):
    with pytest.raises(derive.NoMaximum, match="k → ∞"):
        mle(model).fit(t=[3.2, 7.9, 11.4, 5.5], d=[0, 0, 1, 0])


def test_maximum_beyond_precision_is_not_denied():
    # Two distinct event times always have a maximum, here near k = 3.6e14.
    with pytest.raises(derive.DeriveError, match="cannot locate") as caught:
        mle(CENSORED_WEIBULL).fit(t=[1.5, 1.5 + 1e-14], d=[1, 1])
    assert not isinstance(caught.value, derive.NoMaximum)


def test_logistic_curve_on_step_data_has_no_maximum():
    y = [0, 0.1, -0.1, -0.05, 5.1, 5, 4.9, 5]
    with pytest.raises(derive.NoMaximum, match=r"as b → ∞$"):
        mle("y_i ~ Normal(a/(1 + exp(-b*(t_i - c))), v)").fit(y=y, t=np.arange(1.0, 9))


def test_saturation_curve_on_convex_data_has_no_maximum():
    t = np.arange(1.0, 9)
    with pytest.raises(derive.NoMaximum, match="a → ∞ and b → ∞"):
        mle("y_i ~ Normal(a*t_i/(b + t_i), v); a > 0; b > 0").fit(y=t + t**2 / 20, t=t)


def test_undefined_derivatives_fall_back_to_finite_differences():
    def compute_terms(rate):
        return [3 * np.log(rate), -rate / 2]

    objective = Objective(compute_terms, lambda rate: [compute_terms(rate), np.nan, np.nan], 1)
    with np.errstate(all="ignore"):
        (rate,) = maximize(objective, [Unknown("rate", low=0)], Estimates(), unimodal=False)
    assert rate == pytest.approx(6, rel=1e-7)


def test_jump_is_not_reported_as_pole():
    def compute_terms(location):
        return [np.where(location < 2, location, -50 - location)]

    def compute_derivatives(location):
        return [compute_terms(location), np.where(location < 2, 1.0, -1.0), 0.0]

    objective = Objective(compute_terms, compute_derivatives, 1)
    with np.errstate(all="ignore"), pytest.raises(derive.DeriveError) as caught:
        maximize(objective, [Unknown("location")], Estimates(), unimodal=False)
    assert not isinstance(caught.value, derive.NoMaximum)

import sys

import numpy as np
import pytest
from scipy import stats

import derive
from derive.rendering.plots import plot_why_logs

FLIPS = [1, 0, 1, 1, 0, 1, 0, 1, 1, 0]
TIMES = np.array([0.4, 1.1, 0.7, 2.5, 1.6, 3.2])


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label().startswith(label))
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def test_a_fit_shows_its_density_and_its_log_likelihood(tmp_path):
    data, curve, _ = derive.mle("x ~ Exponential(r)").fit(TIMES).plot(tmp_path / "a.png").axes
    x, density = line(data, "fitted")
    assert density == pytest.approx(stats.expon.pdf(x, scale=TIMES.mean()))
    rates, heights = curve.lines[0].get_data()
    assert heights[1:] == pytest.approx(6 * np.log(rates[1:]) - rates[1:] * TIMES.sum())
    assert line(curve, "MLE")[0] == pytest.approx(1 / TIMES.mean())
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_no_likelihood_is_drawn_where_the_data_are_impossible():
    thetas, heights = derive.mle("x ~ Uniform(0, t)").fit(TIMES).plot().axes[1].lines[0].get_data()
    assert thetas.min() < 3.2 and (np.isneginf(heights) == (thetas < 3.2)).all()


def test_a_map_lies_between_prior_and_likelihood_and_drifts_to_the_mle():
    fit = derive.map("x ~ Bernoulli(p); p ~ Beta(a, b)").fit(FLIPS, a=5, b=5)
    _, densities, drift = fit.plot().axes
    p, posterior = line(densities, "posterior")
    assert posterior == pytest.approx(stats.beta.pdf(p, 11, 9), abs=1e-3)
    assert line(densities, "MLE")[0] == pytest.approx(0.6)
    n, estimates = line(drift, "MAP")
    assert estimates == pytest.approx((0.6 * n + 4) / (n + 8)) and n[-1] == 10_000


def test_a_regression_shows_its_line_and_contours():
    t = np.arange(6.0)
    data, contours, *_ = derive.mle("y_i ~ Normal(a + b*t_i, 1)").fit(y=TIMES, t=t).plot().axes
    slope, intercept = np.polyfit(t, TIMES, 1)
    grid, means = line(data, "fitted")
    assert means == pytest.approx(intercept + slope * grid)
    assert np.ravel(line(contours, "MLE")) == pytest.approx([intercept, slope])


def test_censored_data_show_survival():
    seen = np.array([1, 0, 1, 1, 0, 1])
    fit = derive.mle("x_i ~ Censored(Exponential(r), observed=d_i)").fit(x=TIMES, d=seen)
    axes = fit.plot().axes[0]
    expected = stats.ecdf(stats.CensoredData.right_censored(TIMES, seen == 0)).sf.probabilities
    assert line(axes, "Kaplan")[1][1:] == pytest.approx(expected)
    x, survival = line(axes, "fitted")
    assert survival == pytest.approx(np.exp(-x * 4 / TIMES.sum()))


@pytest.mark.parametrize(
    ("model", "data", "shares"),
    [
        ("c ~ Multinomial([t/2, t/2, 1-t])", [1, 3, 6], [0.2, 0.2, 0.6]),
        ("y ~ Categorical(p)", [0, 2, 2, 1], [0.25, 0.25, 0.5]),
    ],
)
def test_categories_show_their_probabilities(model, data, shares):
    assert line(derive.mle(model).fit(data).plot().axes[0], "fitted")[1] == pytest.approx(shares)


def test_why_logs_finds_where_the_product_underflows():
    figure = plot_why_logs()
    assert 0.1**323 > 0 == 0.1**324 and "n = 324" in figure.axes[2].texts[0].get_text()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(derive.DeriveError, match=r'pip install "derive-estimators\[plot\]"'):
        plot_why_logs()


def test_labelled_fit_shows_data_and_estimates_by_level():
    fit = derive.mle("y_i ~ Normal(mu[g_i], v)").fit(y=[1, 2, 5, 7], g=["b", "b", "$a$", "$a$"])
    data, estimates, *_ = fit.plot().axes
    assert [ends[0, 1] for ends in data.collections[0].get_segments()] == [6, 1.5]
    assert line(estimates, "estimate")[0] == pytest.approx([6, 1.5])
    assert estimates.get_yticklabels()[0].get_text().endswith(r"\$a\$")


def test_each_class_gets_its_own_ellipse():
    rng = np.random.default_rng(0)
    labels = np.repeat(["a", "b"], 20)
    x = rng.normal(size=(40, 2)) + 9 * (labels == "b")[:, None]
    model = "y ~ Categorical(pi); x | y ~ MVNormal(mu_y, Sigma_y)"
    ellipse = derive.mle(model).fit(x=x, y=labels).plot().axes[0].lines[3].get_xydata()
    offsets, covariance = ellipse - x[20:].mean(0), np.cov(x[20:].T, bias=True)
    distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(1)
    assert distances == pytest.approx(stats.chi2.ppf(0.95, 2))

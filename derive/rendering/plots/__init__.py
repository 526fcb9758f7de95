"""Pictures. Each returns a matplotlib figure, and also writes it if it is given a path."""

import os

import numpy as np
lazy from matplotlib.figure import Figure

from derive.errors import DeriveError
from derive.rendering.plots.data import iter_data_panels
from derive.rendering.plots.figure import compose
from derive.rendering.plots.levels import iter_estimate_panels
from derive.rendering.plots.likelihood import build_likelihood_panels
from derive.rendering.plots.logs import LOG_PANELS
from derive.rendering.plots.mixtures import iter_mixture_panels
from derive.rendering.plots.objective import FitObjective, Fitted
from derive.rendering.plots.posterior import build_posterior_panels
from derive.rendering.plots.regression import iter_quantile_panels


@np.errstate(all="ignore")
def plot_fit(fit: Fitted, path: str | os.PathLike[str] | None = None) -> Figure:
    """The data under the fitted model, and what the estimate maximises."""
    if fit.derivation.fixed_point:
        return compose(list(iter_mixture_panels(fit)), path)
    objective = FitObjective(fit)
    build_panels = (
        build_posterior_panels if objective.model.method == "map" else build_likelihood_panels
    )
    by_level = list(iter_estimate_panels(objective)) if objective.model.labels else []
    panels = [*iter_data_panels(objective), *(by_level or build_panels(objective))]
    if objective.model.method == "mle":
        panels += iter_quantile_panels(objective)
    if not panels:
        raise DeriveError("this fit has no picture: its data and its parameters are all matrices")
    return compose(panels, path)


def plot_why_logs(path: str | os.PathLike[str] | None = None) -> Figure:
    """−p beside −log p, their gradients, and where a product of probabilities underflows."""
    return compose(LOG_PANELS, path)

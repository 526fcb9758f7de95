"""An independent judge of estimates: SciPy's optimisers on a log-likelihood written by hand."""

import numpy as np
from scipy import optimize


def find_global_maximum(objective, box):
    """The highest value that a global search and a local polish find within `box`."""

    def cost(point):
        with np.errstate(all="ignore"):
            value = objective(*point)
        return -value if np.isfinite(value) else 1e100

    rough = optimize.differential_evolution(cost, box, seed=0, popsize=8, maxiter=40, polish=False)
    options = {"xatol": 1e-10, "fatol": 1e-12}
    return -optimize.minimize(cost, rough.x, bounds=box, method="Nelder-Mead", options=options).fun

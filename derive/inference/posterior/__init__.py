"""The posterior beyond its mode.

`elimination` integrates the parameters out of the joint density, which gives the joint posterior
and the evidence. `predictive` does the same for a new observation. `evaluation` and `prediction`
turn these into SciPy distributions, `verification` checks those, and `report` shows the working.
`conditionals` has the posterior of each parameter given the others.
"""

from derive.inference.posterior.conditionals import Posterior, derive_posterior
from derive.inference.posterior.joint import JointPosterior, derive_joint_posterior

__all__ = ["JointPosterior", "Posterior", "derive_joint_posterior", "derive_posterior"]

"""From a model to its derivation.

`estimator` builds the `objective` and states it as a `problem`. `solving` hands that to the
`strategies`, which share the tools of `analysis` and the words of `narrative`. `inference` goes on
from a finished derivation, and `losses` stops at the objective.
"""

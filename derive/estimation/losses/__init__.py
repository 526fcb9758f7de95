"""From a likelihood to the loss that machine learning minimises."""

from derive.estimation.losses.derivation import LossDerivation, derive_loss
from derive.estimation.losses.terms import Term

__all__ = ["LossDerivation", "Term", "derive_loss"]

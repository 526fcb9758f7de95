"""The sampling properties of a derived estimator, and the posterior of its parameters.

Each function takes a `Derivation` and returns formulas, or the reason why there are none. The
steps that derive them are in `working`.
"""

from derive.inference.accuracy import Accuracy, derive_accuracy
from derive.inference.information import Information, derive_information
from derive.inference.invariance import Transformed, derive_transformed
from derive.inference.posterior import Posterior, derive_posterior
from derive.inference.precision import Precision, derive_precision
from derive.inference.report import build_part_steps
from derive.inference.sufficiency import Sufficiency, derive_sufficiency
from derive.inference.working.delta_method import explain_transformed
from derive.inference.working.numbers import StatedValues

__all__ = [
    "Accuracy",
    "Information",
    "Posterior",
    "Precision",
    "StatedValues",
    "Sufficiency",
    "Transformed",
    "build_part_steps",
    "derive_accuracy",
    "derive_information",
    "derive_posterior",
    "derive_precision",
    "derive_sufficiency",
    "derive_transformed",
    "explain_transformed",
]

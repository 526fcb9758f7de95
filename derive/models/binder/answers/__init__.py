"""Binding of a proposed estimator, such as `sum(x)/n`, to the names of a model.

`notation` normalizes the syntax, `names` resolves symbols, and `reader` builds expressions.
"""

from derive.models.binder.answers.equations import Equation, Interpretation, bind_answer

__all__ = ["Equation", "Interpretation", "bind_answer"]

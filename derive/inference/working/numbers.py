"""The values of formulas at the data that a model states, and at the estimates from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from sympy import Expr, Symbol

from derive.algebra.evaluation import evaluate_float
from derive.display import Math, Relation
from derive.estimation.observations.evaluation import Observations
from derive.estimation.observations.explanation import build_decimal_relation
from derive.models.model import Model


@dataclass(frozen=True)
class StatedValues:
    """`estimates` has the scalar parameters. It is empty if the model states no data."""

    model: Model
    estimates: Mapping[Symbol, float]

    @property
    def is_interior(self) -> bool:
        """Whether no estimate is on a bound of its range, where a standard error means nothing."""
        return not any(
            bound.is_number and math.isclose(value, float(bound))
            for parameter, value in self.estimates.items()
            for bound, _, _ in self.model.get_domain(parameter).finite_bounds
        )

    def build_line(self, name: Math, formula: Expr) -> Relation | None:
        """Return `name` = the value of `formula`, or None if that is not a known finite number."""
        if not self.estimates:
            return None
        observations = Observations(self.model)
        evaluated = observations.evaluate(formula)
        if observations.find_unknowns(evaluated) or evaluated.free_symbols - {*self.estimates}:
            return None
        value = evaluate_float(evaluated, self.estimates)
        return build_decimal_relation(name, value) if math.isfinite(value) else None

"""Tests whose null distribution is known for every sample size."""

from dataclasses import dataclass

from sympy import Expr

from derive.algebra.curvature import is_affine
from derive.algebra.integration import simplify_value
from derive.derivation import Derivation
from derive.estimation.objective import collect_assumptions
from derive.inference.components import find_components
from derive.inference.hypotheses.restriction import Restriction
from derive.inference.linear_models import LinearModel, find_linear_model
from derive.inference.pivots import Pivot, find_pivot
from derive.ir.variables import contains_any
from derive.models.hypothesis import NullHypothesis


@dataclass(frozen=True)
class PivotRatio:
    """Two independent χ² pivots. Their ratio `statistic` is F-distributed under the null."""

    numerator: Pivot
    denominator: Pivot
    statistic: Expr


type ExactTest = LinearModel | Pivot | PivotRatio


def find_exact_test(
    derivation: Derivation, null: NullHypothesis, restriction: Restriction
) -> ExactTest | None:
    model = derivation.model
    tested = null.find_parameters(model)
    linear = find_linear_model(derivation, tested)
    if linear and linear.scale not in tested:
        residuals = (equation.residual for equation in null.equations)
        is_linear = all(is_affine(each, (*tested, *null.entries)) for each in residuals)
        if is_linear or (
            restriction.values
            and all(is_affine(value, tested) for value in restriction.values.values())
        ):
            return linear
    if not (null.is_scalar and len(restriction.values) == 1 and len(tested) <= 2):
        return None
    pivots = [find_pivot(derivation, each) for each in tested]
    if len(pivots) == 1:
        return pivots[0]
    (first, second), components = pivots, find_components(derivation)
    if not (first and second and first.kind == second.kind == "chi2"):
        return None
    ratio = first.statistic / second.statistic * second.arguments[0] / first.arguments[0]
    statistic = simplify_value(ratio.xreplace(restriction.values), collect_assumptions(model))
    if components[tested[0]] is components[tested[1]] or contains_any(statistic, tested):
        return None
    return PivotRatio(first, second, statistic)

"""Recognition of the normal linear model, in which the t, F and χ² distributions are exact."""

from collections.abc import Collection
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, Symbol

from derive.algebra.curvature import is_affine
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import make_sum
from derive.derivation import Derivation
from derive.inference.components import find_components
from derive.ir.domains import POSITIVE, REAL
from derive.ir.variables import Gather, contains_any
from derive.models.model import Factor, Model


@dataclass(frozen=True)
class LinearModel:
    """Independent normal observations, with a mean that is affine in `coefficients`.

    Each variance is a known multiple of `variance`, which is 1 or a power of the parameter `scale`.
    """

    coefficients: tuple[Symbol, ...]
    scale: Symbol | None
    variance: Expr
    row_count: Expr
    rank: Expr  # The number of free entries of `coefficients`.
    residual_squares: Expr  # Weighted by the known part of each variance.

    @property
    def residual_df(self) -> Expr:
        return self.row_count - self.rank


def find_linear_model(derivation: Derivation, parameters: Collection[Symbol]) -> LinearModel | None:
    """Return the part of the model that is linked to `parameters`, if it is linear and normal."""
    model = derivation.model
    components = [find_components(derivation)[each] for each in parameters]
    factors = [f for f in model.likelihood if any(f in c.model.likelihood for c in components)]
    linked = [p for p in model.parameters if any(p in c.model.parameters for c in components)]
    if (
        not factors
        or any(component.is_conditional for component in components)
        or any(not each.is_gaussian or each.distribution.event_axes for each in factors)
        or any(contains_any(each, linked) for each in model.requirements)
    ):
        return None
    variances = {
        Mul(
            *(part for part in Mul.make_args(f.arguments["variance"]) if contains_any(part, linked))
        )
        for f in factors
    }
    variance = variances.pop()
    scale, power = (None, S.One) if variance == 1 else variance.as_base_exp()
    if variances or not power.is_number or isinstance(scale, Gather):
        return None
    if scale is not None and (scale not in linked or model.get_domain(scale).interior != POSITIVE):
        return None
    coefficients = tuple(each for each in linked if each != scale)
    means = [factor.arguments["mean"] for factor in factors]
    if any(model.get_domain(each) != REAL for each in coefficients) or any(
        not is_affine(mean, coefficients) or contains_any(mean, {scale}) for mean in means
    ):
        return None
    squares = (
        (f.variable - mean) ** 2 * variance / f.arguments["variance"]
        for f, mean in zip(factors, means, strict=True)
    )
    return LinearModel(
        coefficients,
        scale,
        variance,
        Add(*(sum_over_plates(S.One, factor) for factor in factors)),
        Add(*(count_free_entries(model, each) for each in coefficients)),
        Add(*map(sum_over_plates, squares, factors, strict=True)),
    )


def sum_over_plates(term: Expr, factor: Factor) -> Expr:
    for plate in factor.plates[::-1]:
        term = make_sum(term, plate)
    return term


def count_free_entries(model: Model, parameter: Symbol) -> Expr:
    """Return the number of entries of `parameter` that no reference level or constraint fixes."""
    if not isinstance(parameter, Gather):
        return S.One
    fixed = {each.axis for each in model.references if each.parameter == parameter}
    if parameter in model.simplexes:
        fixed.add(parameter.axes[-1])
    sizes = [axis.size - int(axis in fixed) for axis in parameter.axes]
    if parameter in model.covariances:
        sizes[-1] = combine_fractions((sizes[-1] + 1) / 2)
    return Mul(*sizes)

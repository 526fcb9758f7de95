"""The parameters in which the log joint density is a quadratic, and their Gaussian integral."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sympy import Add, Dummy, Expr, Mul, S, Symbol, log, pi

from derive.algebra.array_evaluation import get_indices
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import rewrite_bottom_up
from derive.algebra.sums import reduce_sums
from derive.estimation.objective import collect_constraints, get_plates
from derive.inference.information import Pair, has_kink, iter_pairs
from derive.inference.posterior.kernels import split_sums
from derive.ir.domains import REAL
from derive.ir.reductions import Determinant, LinearSolve, Mahalanobis, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes, substitute_variables
from derive.ir.variables import Gather, contains_any, select_terms
from derive.models.model import Model


@dataclass(frozen=True)
class NormalBlock:
    """The terms −Q / (2 `scale`) of a log density, where Q = θᵀΛθ − 2θᵀh + a constant.

    θ stacks `parameters`, and is normal with mean Λ⁻¹h and covariance `scale` Λ⁻¹. If `scale` is a
    covariance matrix, Λ is a number and Q is in the metric of that matrix.
    """

    parameters: tuple[Symbol, ...]
    quadratic: Expr  # Q.
    scale: Expr  # 1, a power of the one other parameter, or a covariance matrix.
    precision: Mapping[Pair, Expr] = field(hash=False)  # The upper triangle of Λ.
    shift: Mapping[Symbol, Expr] = field(hash=False)  # h.

    @property
    def has_matrix_scale(self) -> bool:
        return bool(get_indices(self.scale))

    @property
    def is_scalar(self) -> bool:
        """Whether Λ is a number."""
        first, *others = self.parameters
        return self.has_matrix_scale or not (others or get_indices(first))

    @property
    def weight(self) -> Expr:
        """Λ, if it is a number."""
        (entry,) = self.precision.values()
        return entry

    @property
    def size(self) -> Expr:
        """The number of entries of θ."""
        return Add(*(Mul(*(axis.size for axis in get_indices(p))) for p in self.parameters))

    def integrate(self, objective: Expr) -> Expr:
        """Return log ∫ exp(`objective`) dθ + ½ log det Λ, in which θ stands for its mean."""
        if self.has_matrix_scale:
            volume = log(Determinant(self.scale, *self.scale.axes))
        else:
            base, exponent = self.scale.as_base_exp()
            volume = self.size * exponent * log(base)
        return objective + self.size * log(2 * pi) / 2 + volume / 2


def find_normal_candidates(objective: Expr, model: Model) -> tuple[Symbol, ...]:
    """Return the parameters that are unconstrained, and in which `objective` is smooth."""
    constraints = collect_constraints(model)
    return tuple(
        parameter
        for parameter in model.parameters
        if model.get_domain(parameter) == REAL
        and parameter not in model.simplexes + model.covariances
        and not any(contains_any(each, {parameter}) for each in constraints)
        and not has_kink(objective, parameter)
    )


def match_normal_block(
    objective: Expr, parameters: tuple[Symbol, ...], model: Model
) -> NormalBlock | None:
    """Return the block of `parameters`, if one scale carries its dependence on all the others.

    The sums in `objective` must be split.
    """
    others = [each for each in model.parameters if each not in parameters]
    terms = Add.make_args(select_terms(objective, parameters))
    if others and others[0] in model.covariances:
        return _match_with_matrix_scale(terms, parameters, others[0], model)
    scales = {1 / Mul(*(f for f in Mul.make_args(t) if contains_any(f, others))) for t in terms}
    scale = scales.pop()
    base, exponent = scale.as_base_exp()
    if scales or not (scale is S.One or (base in others and exponent.is_Integer)):
        return None
    if get_indices(base):
        return None
    quadratic = Add(*(-2 * scale * term for term in terms))
    gradient = {each: differentiate(quadratic, each) / 2 for each in parameters}
    precision = {
        pair: _simplify(differentiate(gradient[pair[0]], pair[1]), model)
        for pair in iter_pairs(parameters, quadratic)
    }
    if any(contains_any(entry, model.parameters) for entry in precision.values()):
        return None
    origin = dict.fromkeys(parameters, S.Zero)
    shift = {p: _simplify(-substitute_variables(g, origin), model) for p, g in gradient.items()}
    return NormalBlock(parameters, quadratic, scale, precision, shift)


def _match_with_matrix_scale(
    terms: tuple[Expr, ...], parameters: tuple[Symbol, ...], matrix: Symbol, model: Model
) -> NormalBlock | None:
    """Match a mean vector that occurs only in Mahalanobis distances with the metric `matrix`."""
    vector, *others = parameters
    if others or get_indices(vector) != matrix.axes[:1] or len(matrix.axes) != 2:
        return None
    quadratic, entry = Add(*(-2 * term for term in terms)), Dummy()
    distances = [each for each in quadratic.atoms(Mahalanobis) if each.args[3] == matrix]
    if contains_any(quadratic.xreplace(dict.fromkeys(distances, entry)), model.parameters):
        return None
    scalar = quadratic.xreplace({d: d.body.xreplace({vector: entry}) ** 2 for d in distances})
    gradient = differentiate(scalar, entry) / 2
    weight = _simplify(differentiate(gradient, entry), model)
    if contains_any(gradient, model.parameters) or weight.has(entry) or get_free_axes(weight):
        return None
    shift = _simplify(-gradient.xreplace({entry: S.Zero}), model)
    return NormalBlock(parameters, quadratic, matrix, {(vector, vector): weight}, {vector: shift})


def _simplify(expr: Expr, model: Model) -> Expr:
    reduced = reduce_sums(split_sums(rewrite_bottom_up(expr, _factor_solution)), get_plates(model))
    return rewrite_bottom_up(reduced, _factor_solution)


def _factor_solution(part: Expr) -> Expr:
    """Write A⁻¹(−b) as −A⁻¹b, and Σ A⁻¹x_i as n A⁻¹x̄."""
    if isinstance(part, LinearSolve) and part.body.could_extract_minus_sign():
        return -LinearSolve(-part.body, *part.args[1:])
    if isinstance(part, ReduceSum) and isinstance(solution := part.body, LinearSolve):
        is_constant = part.axis not in get_free_axes(solution.matrix) | {solution.axis}
        if is_constant and isinstance(solution.body, Gather):
            mean = ReduceMean(solution.body, part.axis)
            return part.axis.size * LinearSolve(mean, *solution.args[1:])
    return part

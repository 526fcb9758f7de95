"""The moment equations of one sample, their solution, and the information that they carry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from sympy import Basic, Dummy, Expr, Gt, Matrix, Mul, Symbol, solve

from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import evaluate_float
from derive.algebra.integration import simplify_value
from derive.display import Call, Expectation, Math, Word
from derive.errors import DeriveError
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMean, ReduceSum
from derive.ir.variables import contains_any, get_name
from derive.models.model import Factor, Model

_MAX_ORDER = 4
_POINT_COUNT = 6
_MAX_DRAWS = 2000
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MomentEquation:
    order: int
    name: Math  # E[x], Var(x) or E[x^k].
    population: Expr
    sample: Expr


class MomentSystem:
    """The lowest moments of `factor` that determine its parameters."""

    def __init__(self, model: Model, factor: Factor) -> None:
        self._model, self.factor = model, factor
        self._expectations = Expectations(model)
        parts = Basic(factor.density, factor.support.low, factor.support.high)
        self.parameters = [each for each in model.parameters if contains_any(parts, {each})]
        self.equations: list[MomentEquation] = []
        self.conditions: list[Basic] = []  # Under which the moments are finite.
        for order in range(1, _MAX_ORDER + 1):
            if len(self.equations) < len(self.parameters):
                self._add_equation(order)
        if len(self.equations) < len(self.parameters):
            name = get_name(factor.variable)
            raise DeriveError(
                f"the first {_MAX_ORDER} moments of {name} do not determine its parameters"
            )

    def _compute_raw_moment(self, order: int) -> tuple[Expr, list[Basic]]:
        """Return E[x^`order`] and the conditions for it, or raise `NoClosedFormError`."""
        distribution, assumptions = self.factor.distribution, self._expectations.assumptions
        mean, variance, bound = distribution.mean, distribution.variance, distribution.moment_bound
        if bound is not None and assumptions.is_non_positive(bound - order):
            raise NoClosedFormError
        if mean is not None and (order == 1 or (order == 2 and variance is not None)):
            value = mean if order == 1 else variance + mean**2
            return value, [] if bound is None else [Gt(bound, order, evaluate=False)]
        expectations = Expectations(self._model)
        value = expectations.compute_under(self.factor, self.factor.variable**order)
        return value, expectations.conditions

    def _add_equation(self, order: int) -> None:
        x, plate, assumptions = (
            self.factor.variable,
            self.factor.plate,
            self._expectations.assumptions,
        )
        assert plate is not None
        try:
            value, conditions = self._compute_raw_moment(order)
        except NoClosedFormError:
            message = f"moment {order} of {get_name(x)} is infinite, or has no closed form"
            raise DeriveError(message) from None
        sample = ReduceMean(x, plate) if order == 1 else ReduceSum(x**order, plate) / plate.size
        equation = MomentEquation(order, Expectation(x**order), value, sample)
        if order == 2 and self.equations:
            first, variance = self.equations[0], self.factor.distribution.variance
            if variance is None:
                variance = simplify_value(value - first.population**2, assumptions)
            sample = ReduceSum((x - first.sample) ** 2, plate) / plate.size
            equation = MomentEquation(2, Call(Word("Var"), x), variance, sample)
        self.conditions += (each for each in conditions if not assumptions.can_prove(each))
        rows = [
            [differentiate(each.population, parameter) for parameter in self.parameters]
            for each in (*self.equations, equation)
        ]
        for point in self._iter_points():
            jacobian = np.array([[evaluate_float(entry, point) for entry in row] for row in rows])
            if np.isfinite(jacobian).all() and np.linalg.matrix_rank(jacobian, 1e-9) == len(rows):
                self.equations.append(equation)
                return

    def _iter_points(self) -> Iterator[dict[Symbol, float]]:
        """Yield random values of the parameters and constants, at which the moments are finite."""
        model, generator, count = self._model, np.random.default_rng(0), 0
        symbols = (*model.parameters, *model.constants)
        relations = [*model.requirements, *self.conditions]
        relations += (*model.get_domain(s).interior.build_relations(s) for s in symbols)
        support = self.factor.support
        if support.bounded_below and support.bounded_above:
            relations.append(Gt(support.high, support.low, evaluate=False))
        for _ in range(_MAX_DRAWS):
            point = {}
            for symbol in symbols:
                domain = model.get_domain(symbol)
                low, high = (evaluate_float(end, {}) for end in (domain.low, domain.high))
                start = low if np.isfinite(low) else high - 8 if np.isfinite(high) else -4
                value = generator.uniform(start, high if np.isfinite(high) else start + 8)
                point[symbol] = float(round(value) if domain.integer else value)
            if all(evaluate_float(each, point) == 1 for each in relations):
                yield point
                if (count := count + 1) == _POINT_COUNT:
                    return

    def solve_equations(self) -> dict[Symbol, Expr] | None:
        """Return the closed form that recovers the parameters from their moments, if one does."""
        moments, model = [Dummy(real=True) for _ in self.equations], self._model
        assumptions = self._expectations.assumptions
        signed = {
            each: Dummy(positive=True) if assumptions.is_positive(each) else Dummy(real=True)
            for each in (*self.parameters, *model.constants)
        }
        residuals = [
            equation.population.xreplace(signed) - moment
            for equation, moment in zip(self.equations, moments, strict=True)
        ]
        try:
            solutions = solve(
                residuals, [signed[p] for p in self.parameters], dict=True, check=False
            )
        except NotImplementedError:
            return None
        restored = {new: old for old, new in signed.items()}
        samples = {m: equation.sample for m, equation in zip(moments, self.equations, strict=True)}
        for solution in solutions:
            values = {restored[new]: value.xreplace(restored) for new, value in solution.items()}
            if self._is_inverse(values, moments):
                return {p: values[p].xreplace(samples) for p in self.parameters}
        if len(solutions) > 1:
            raise DeriveError("the moment equations have several solutions in the parameter space")
        return None

    def _is_inverse(self, values: Mapping[Symbol, Expr], moments: Sequence[Symbol]) -> bool:
        if len(values) < len(self.parameters):
            return False
        for point in self._iter_points():
            populations = (evaluate_float(each.population, point) for each in self.equations)
            known = {each: point[each] for each in self._model.constants}
            known |= dict(zip(moments, populations, strict=True))
            actual = [evaluate_float(value, known) for value in values.values()]
            if not np.allclose(actual, [point[each] for each in values], _TOLERANCE, _TOLERANCE):
                return False
        return True

    def derive_covariance(self) -> tuple[Matrix, Matrix, list[Basic]]:
        """Return the Jacobian of the raw moments, the covariance of the powers of one
        observation, and the conditions for it. Raises `NoClosedFormError`."""
        orders = [each.order for each in self.equations]
        needed = {*orders, *map(sum, combinations_with_replacement(orders, 2))}
        moments = {order: self._compute_raw_moment(order) for order in sorted(needed)}
        raw, assumptions = (
            {k: value for k, (value, _) in moments.items()},
            self._expectations.assumptions,
        )
        jacobian = Matrix([[differentiate(raw[k], p) for p in self.parameters] for k in orders])
        covariance = Matrix(
            [
                [simplify_value(raw[j + k] - raw[j] * raw[k], assumptions) for j in orders]
                for k in orders
            ]
        )
        conditions = (*each for _, each in moments.values())
        return (
            jacobian,
            covariance,
            [each for each in conditions if not assumptions.can_prove(each)],
        )

    def derive_information(self) -> dict[tuple[Symbol, Symbol], Expr]:
        """Return the inverse of the large-sample covariance of the estimates, which is zero where
        that is infinite. Raises `NoClosedFormError`."""
        jacobian, covariance, conditions = self.derive_covariance()
        assert self.factor.plate is not None
        matrix = jacobian.T * covariance.adjugate(method="laplace") * jacobian
        scale = self.factor.plate.size / covariance.det(method="laplace")
        is_finite = Mul(*map(Indicator, dict.fromkeys(conditions)))
        return {
            (row, column): is_finite
            * simplify_value(matrix[j, k] * scale, self._expectations.assumptions)
            for j, row in enumerate(self.parameters)
            for k, column in enumerate(self.parameters)
        }

"""The statistics and p-values of a hypothesis test on one data set."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sympy import Expr, Symbol, Tuple

from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import evaluate_float
from derive.errors import DeriveError, suggest_name
from derive.fitting.functions import Functions
from derive.fitting.indexing import count_free_entries
from derive.fitting.surface import Surface
from derive.fitting.tails import compute_tails, compute_two_sided_p_value
from derive.inference.hypotheses.derivation import HypothesisDerivation
from derive.inference.hypotheses.exact import PivotRatio
from derive.inference.hypotheses.restriction import BOUNDARY_REASON
from derive.inference.linear_models import LinearModel
from derive.inference.pivots import Pivot
from derive.ir.variables import Gather, get_name
from derive.printing.text import format_text
from derive.runtime.checks import Array

_LOGLIK_TOLERANCE = 1e-6
_RANK_TOLERANCE = 1e-10

type EntryIndices = Mapping[str, int]  # The flat index of each label, such as "mu[elm]".


class Statistic(NamedTuple):
    """`distribution` is "chi2", "z", "t", "F", "uniform", "binomial" or "poisson"."""

    value: float
    p_value: float
    distribution: str
    arguments: tuple[float, ...] = ()


@dataclass(frozen=True)
class Outcome:
    statistics: dict[str, Statistic]  # Keyed "lr", "wald", "score" and perhaps "exact".
    restriction_count: int
    null_params: dict[str, Any]
    notes: list[str]


class Tester:
    """Runs one test on any number of data sets."""

    def __init__(self, test: HypothesisDerivation) -> None:
        self.test = test

    @cached_property
    def restricted_functions(self) -> Functions | None:
        derivation = self.test.restriction.derivation
        return Functions(derivation.instance or derivation) if derivation else None

    def run(self, surface: Surface, entries: EntryIndices, constants: Mapping[str, Any]) -> Outcome:
        """`constants` has the value of each constant of the null."""
        return _TestRun(self, surface, entries, constants).compute_outcome()


class _TestRun:
    def __init__(
        self, tester: Tester, surface: Surface, entries: EntryIndices, constants: Mapping[str, Any]
    ) -> None:
        self._tester, self._surface, self._constants = tester, surface, dict(constants)
        self._test, self._null, self._model = tester.test, tester.test.null, surface.model
        scalars = (each for each in self._model.parameters if not isinstance(each, Gather))
        self._indices = {each: int(surface.get_indices(each)) for each in scalars}
        for symbol, (array, label) in self._null.entries.items():
            if label not in entries:
                own = [each for each in entries if each.startswith(f"{array.base}[")]
                hint = suggest_name(label, own) or f"the entries are {', '.join(own[:10])}"
                raise DeriveError(f"the fit has no entry {label}", hint=hint)
            self._indices[symbol] = entries[label]
        self._fixed = {a: self._evaluate_array(a, v) for a, v in self._null.fixed_arrays.items()}

    def compute_outcome(self) -> Outcome:
        surface, null = self._surface, self._null
        estimate, restricted = surface.estimate, self._fit_restricted()
        ratio = 2 * (surface.compute_loglik(estimate) - surface.compute_loglik(restricted))
        if not ratio > -_LOGLIK_TOLERANCE * max(1, abs(surface.compute_loglik(estimate))):
            raise DeriveError("the likelihood under the null is undefined, or above the maximum")
        ratio, count = max(ratio, 0.0), self._count_restrictions()
        if count == 0:
            raise DeriveError("the null holds for every value of the parameters")
        sign = float(np.sign(self._linearize(estimate)[0][0]))
        values, notes = {"lr": ratio, "wald": math.nan, "score": math.nan}, []
        irregularity = self._test.restriction.irregularity
        reason = irregularity and format_text(irregularity)
        if set(null.find_parameters(self._model)) <= set(surface.functions.smooth_parameters):
            values |= {"wald": self._compute_wald(), "score": self._compute_score(restricted)}
            notes += [
                f"no {name} statistic: the {which} estimate is on a boundary, or the information "
                "there is not positive definite"
                for name, which in (("Wald", "unrestricted"), ("score", "restricted"))
                if math.isnan(values[name.lower()])
            ]
            reason = reason or self._find_irregularity(restricted)
        elif not reason:
            notes.append("the Wald and score tests are not supported for a covariance matrix")
        if reason:
            notes.append(f"the chi-squared approximation does not hold: {reason}")
        statistics = {}
        for name, value in values.items():
            statistic = self._test_chi_squared(value, count, sign)
            statistics[name] = statistic._replace(p_value=math.nan) if reason else statistic
        if exact := self._test_exactly(restricted, ratio, count, sign):
            statistics["exact"] = exact
        return Outcome(statistics, count, surface.unflatten(restricted), notes)

    def _get_scalars(self, point: Array) -> dict[Symbol, float]:
        """Return the value of each scalar that an equation of the null may contain."""
        given = self._surface.inputs | self._constants
        constants = (*self._model.constants, *self._null.constants)
        values = {
            c: float(given[get_name(c)]) for c in constants if not np.ndim(given[get_name(c)])
        }
        for array in (each for each in self._model.parameters if isinstance(each, Gather)):
            sizes = zip(array.axes, self._surface.shapes[array.base], strict=True)
            values |= {axis.size: float(size) for axis, size in sizes if axis.size.is_Symbol}
        return values | {symbol: float(point[index]) for symbol, index in self._indices.items()}

    def _evaluate_array(self, array: Gather, value: Expr | Tuple) -> Array:
        scalars, shape = self._get_scalars(self._surface.estimate), self._surface.shapes[array.base]

        def evaluate(expr: Expr | Tuple) -> Any:
            if isinstance(expr, Tuple):
                return list(map(evaluate, expr))
            if expr in self._null.constants:
                return self._constants[expr.name]
            return evaluate_float(expr, scalars)

        result = np.asarray(evaluate(value), float)
        if result.ndim and result.shape != shape:
            message = f"{array.base} has the shape {shape}, but its value in the null has "
            raise DeriveError(f"{message}{result.shape}")
        result = np.broadcast_to(result, shape)
        if array in self._model.simplexes and not np.allclose(result.sum(axis=-1), 1, 0, 1e-9):
            raise DeriveError(f"the probabilities {array.base} in the null must sum to 1")
        return result

    def _linearize(self, point: Array) -> tuple[Array, Array]:
        """Return the residual of each scalar restriction at `point`, and their Jacobian."""
        residuals, rows = zip(*self._iter_restrictions(point), strict=True)
        jacobian = np.zeros((len(rows), point.size))
        for row, slopes in zip(jacobian, rows, strict=True):
            row[list(slopes)] = list(slopes.values())
        if not np.isfinite(residuals).all():
            raise DeriveError("the null hypothesis has no finite value for these constants")
        return np.array(residuals), jacobian

    def _iter_restrictions(self, point: Array) -> Iterator[tuple[float, dict[int, float]]]:
        scalars = self._get_scalars(point)
        for residual in (equation.residual for equation in self._null.equations):
            slopes = {
                index: evaluate_float(differentiate(residual, symbol), scalars)
                for symbol, index in self._indices.items()
            }
            yield evaluate_float(residual, scalars), slopes
        for indices in map(self._surface.get_indices, self._null.equal_arrays):
            if len(indices) < 2:
                raise DeriveError("a test of equal levels needs two levels or more")
            for left, right in zip(indices[:-1].flat, indices[1:].flat, strict=True):
                yield point[left] - point[right], {left: 1.0, right: -1.0}
        for array, values in self._fixed.items():
            for index, value in zip(
                self._surface.get_indices(array).flat, values.flat, strict=True
            ):
                yield point[index] - value, {index: 1.0}

    def _fit_restricted(self) -> Array:
        surface, restriction = self._surface, self._test.restriction
        if restriction.model is None:
            residuals, jacobian = self._linearize(surface.estimate)
            target = jacobian @ surface.estimate - residuals
            point = surface.maximize(jacobian, target, surface.estimate)
            if point is None or not np.allclose(
                jacobian @ point, target, 1e-8, 1e-8 * abs(residuals).max()
            ):
                raise DeriveError(
                    "no maximum under the null was found inside the parameter space",
                    hint="check that its equations are consistent and within each range",
                )
            return point
        params = surface.unflatten(surface.estimate)
        params |= (fixed := {array.base: values for array, values in self._fixed.items()})
        if functions := self._tester.restricted_functions:
            inputs = surface.inputs | self._constants | fixed
            program = functions.program
            names = [*map(get_name, program.inputs), *(g.keyword for g in program.label_groups)]
            params |= functions.estimates(surface.weights, **{name: inputs[name] for name in names})
        point = surface.flatten(params)
        scalars = self._get_scalars(point)
        for parameter in restriction.values.keys() & self._indices.keys():
            point[self._indices[parameter]] = evaluate_float(restriction.values[parameter], scalars)
        self._validate_domains(point)
        return point

    def _validate_domains(self, point: Array) -> None:
        scalars = self._get_scalars(point)
        for parameter in self._null.find_parameters(self._model):
            for relation in self._model.get_domain(parameter).build_relations(parameter):
                for value in point[self._surface.get_indices(parameter).ravel()]:
                    if evaluate_float(relation, scalars | {parameter: value}) != 1:
                        message = f"the null gives {get_name(parameter)} the value {value:g}"
                        raise DeriveError(format_text(t"{message}, but {relation}"))

    def _count_restrictions(self) -> int:
        surface, restricted = self._surface, self._test.restriction.model
        if restricted is None:
            return int(np.linalg.matrix_rank(self._linearize(surface.estimate)[1] @ surface.basis))
        count = len(self._test.restriction.values) - len(self._null.equal_arrays)
        for array in (*self._null.equal_arrays, *self._fixed):
            shape = surface.shapes[array.base]
            total = count_free_entries(self._model, array, shape)
            count += total if array in self._fixed else total - total // shape[0]
        return count

    def _find_irregularity(self, restricted: Array) -> str | None:
        if not self._surface.is_interior(restricted):
            return BOUNDARY_REASON.replace("null", "restricted estimate")
        if not self._surface.is_regular(restricted):
            return "the model is not regular at the restricted estimate"
        if self._surface.factor_covariance(restricted, is_definite=False) is None:
            return "the information is singular under the null"
        return None

    def _compute_wald(self) -> float:
        estimate = self._surface.estimate
        factor = self._surface.factor_covariance(estimate)
        if factor is None or not np.isfinite(self._linearize(estimate)[1]).all():
            return math.nan
        residuals, jacobian = self._linearize(estimate)
        norms = np.linalg.norm(rows := jacobian @ factor, axis=1)
        if not (is_free := norms > 0).any():
            return math.nan
        scaled = rows[is_free] / norms[is_free, None], residuals[is_free] / norms[is_free]
        return float(np.sum(np.linalg.lstsq(*scaled, _RANK_TOLERANCE)[0] ** 2))

    def _compute_score(self, restricted: Array) -> float:
        if (factor := self._surface.factor_covariance(restricted)) is None:
            return math.nan
        return float(np.sum((factor.T @ self._surface.compute_score(restricted)) ** 2))

    def _test_chi_squared(self, value: float, count: int, sign: float) -> Statistic:
        if self._null.side:
            return self._test_root(sign * math.sqrt(value), "z")
        return Statistic(value, float(stats.chi2.sf(value, count)), "chi2", (count,))

    def _test_root(self, value: float, name: str, *df: float) -> Statistic:
        distribution, side = stats.t(*df) if df else stats.norm, self._null.side
        p_value = distribution.sf(side * value) if side else 2 * distribution.sf(abs(value))
        return Statistic(value, float(p_value), name, df)

    def _test_exactly(
        self, restricted: Array, ratio: float, count: int, sign: float
    ) -> Statistic | None:
        exact, estimate = self._test.exact, self._surface.estimate
        if isinstance(exact, LinearModel):
            if self._surface.factor_covariance(estimate) is None:  # The design lacks full rank.
                return None
            if exact.scale is None and count == 1:
                return self._test_root(sign * math.sqrt(ratio), "z")
            if exact.scale is None:
                return self._test_chi_squared(ratio, count, sign)
            rows, df = self._surface.evaluate_scalars(
                [exact.row_count, exact.residual_df], estimate
            )
            value = math.expm1(ratio / rows) * df / count
            if count == 1:
                return self._test_root(sign * math.sqrt(value), "t", df)
            return Statistic(value, float(stats.f.sf(value, count, df)), "F", (count, df))
        if exact is None:
            return None
        pivots = [exact] if isinstance(exact, Pivot) else [exact.numerator, exact.denominator]
        point = estimate.copy()  # The nuisance parameters of a pivot stand for their estimates.
        for pivot in pivots:
            point[self._indices[pivot.parameter]] = restricted[self._indices[pivot.parameter]]
        value, *arguments = self._evaluate_pivot(pivots[0], point)
        if isinstance(exact, PivotRatio):
            divisor, divisor_df = self._evaluate_pivot(pivots[1], point)
            name, value = "F", value / arguments[0] / (divisor / divisor_df)
            arguments.append(divisor_df)
            lower, upper = stats.f.cdf(value, *arguments), stats.f.sf(value, *arguments)
            p_value = min(2 * min(lower, upper), 1)
        else:
            name, (lower, upper) = exact.kind, compute_tails(exact.kind, value, arguments)
            p_value = compute_two_sided_p_value(exact.kind, value, arguments)
        if self._null.side:
            slope = self._linearize(restricted)[1][0, self._indices[pivots[0].parameter]]
            p_value = lower if self._null.side * slope * pivots[0].direction > 0 else upper
        return Statistic(value, float(p_value), name, tuple(arguments))

    def _evaluate_pivot(self, pivot: Pivot, point: Array) -> list[float]:
        return self._surface.evaluate_scalars([pivot.statistic, *pivot.arguments], point)

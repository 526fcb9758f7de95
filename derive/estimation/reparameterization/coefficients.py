"""Many named coefficients, as one vector: a + b t_i + c u_i + … is a + X_iᵀβ.

One at a time, k coefficients would give k equations of k terms each, and no formula worth reading.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sympy import Add, Basic, Eq, Expr, Mul, S, Symbol, Tuple, preorder_traversal

from derive.algebra.rational import is_negative, multiply_factors
from derive.derivation import ClosedFormStage, OptimizationStage, Stage, Step
from derive.display import Bracketed, Items, Math, Relation, Transpose, WholeArray
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.preparation import build_problem
from derive.estimation.problem import Answer, Problem, add_hats
from derive.estimation.solver.identifiability import explain_unidentifiability
from derive.estimation.solver.stages import solve_in_stages
from derive.estimation.strategies.arrays.squares import is_unconstrained
from derive.estimation.strategies.linear_system import MAX_BLOCK_SIZE
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import Coefficient, LeastSquares, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import Factor, Model
from derive.models.variable import Role


@dataclass(frozen=True)
class _Bundle:
    columns: dict[Symbol, Expr]  # What each coefficient multiplies.
    matrix: Gather
    vector: Gather

    @property
    def axis(self) -> Axis:
        return self.vector.axes[0]

    @property
    def product(self) -> Expr:
        return ReduceSum(self.matrix * self.vector, self.axis)

    def bundle(self, expr: Expr) -> Expr:
        """`expr` with each multiple of the whole line as that multiple of X_iᵀβ."""
        lines = {}
        for predictor in expr.atoms(Add):
            terms = _find_terms(predictor, self.columns)
            shares = {terms.get(b, S.Zero) / (b * column) for b, column in self.columns.items()}
            if len(shares) == 1 and (share := shares.pop()) != 0:
                lines[predictor] = predictor - Add(*terms.values()) + share * self.product
        return expr.xreplace(lines)

    def expand(self, expr: Basic) -> Basic:
        entries = [{self.vector: b, self.matrix: column} for b, column in self.columns.items()]
        sums = (part for part in expr.atoms(ReduceSum) if part.axis == self.axis)
        expr = expr.xreplace({part: Add(*map(part.body.xreplace, entries)) for part in sums})
        # What is left to vary along the axis is worked out for each column, and set side by side.
        parts = [part for part in expr.atoms(ReduceSum) if self.axis in get_free_axes(part)]
        return expr.xreplace(
            {
                part: Add(
                    *(
                        part.xreplace(entry) * self._select_column(k)
                        for k, entry in enumerate(entries)
                    )
                )
                for part in (*parts, self.matrix)
            }
        )

    def iter_stages(self, stage: Stage) -> Iterator[Stage]:
        if not isinstance(stage, ClosedFormStage):
            assert isinstance(stage, OptimizationStage)
            ranges = {
                each: bounds
                for parameter, bounds in stage.ranges.items()
                for each in (self.columns if parameter == self.vector else (parameter,))
            }
            objective = self.expand(stage.objective)
            yield replace(stage, parameters=tuple(ranges), objective=objective, ranges=ranges)
        elif stage.parameter == self.vector:
            yield from self._iter_coefficients(stage.value)
        else:
            yield stage.map_expressions(self.expand)

    def _iter_coefficients(self, fit: LeastSquares) -> Iterator[ClosedFormStage]:
        target, rows, design, *rest = fit.args
        columns = Tuple(*(design.xreplace({self.matrix: c}) for c in self.columns.values()))
        value = self.expand(fit)
        for index, coefficient in enumerate(self.columns):
            shown = Coefficient(target, rows, columns, *rest, S(index + 1))
            yield ClosedFormStage(
                coefficient,
                ReduceSum(value * self._select_column(index), self.axis),
                textbook=shown,
            )

    def _select_column(self, index: int) -> Expr:
        return Indicator(Eq(self.axis, index, evaluate=False))


def solve_with_coefficient_vector(problem: Problem) -> Answer | None:
    bundle = _find_bundle(problem)
    model = bundle and _bundle_model(problem.model, bundle)
    if not (bundle and model):
        return None
    if finding := explain_unidentifiability(
        _drop_redundant_coefficients(problem, bundle)
    ) and explain_unidentifiability(problem):
        return Answer((finding,), finding.text)
    bundled_problem = build_problem(model)
    answer = solve_in_stages(bundled_problem)
    predictor = Relation(_build_column(bundle.columns), WholeArray(bundle.vector))
    return replace(
        answer,
        steps=(_explain_bundle(bundle), *answer.steps),
        stages=tuple(*bundle.iter_stages(stage) for stage in answer.stages),
        conditions=tuple(replace(c, holds=bundle.expand(c.holds)) for c in answer.conditions),
        results=(*answer.results, add_hats(predictor, problem.model, bundle.vector)),
    )


def _find_bundle(problem: Problem) -> _Bundle | None:
    model = problem.model
    free = [unknown for unknown in problem.unknowns if is_unconstrained(problem, unknown)]
    if len(free) <= MAX_BLOCK_SIZE or any(isinstance(p, Gather) for p in model.parameters):
        return None
    for factor in (factor for factor in model.likelihood if factor.plate):
        parts = preorder_traversal(Tuple(*factor.arguments.values(), factor.density))
        for predictor in (part for part in parts if part.is_Add):
            columns = _find_columns(predictor, free, factor, model)
            if len(columns) > MAX_BLOCK_SIZE:
                taken = {axis.letter for datum in model.data for axis in datum.axes}
                letter = make_fresh_symbol(
                    model, *(letter for letter in "jklmr" if letter not in taken)
                )
                axis = Axis(letter.name, len(columns))
                matrix = Gather(
                    make_fresh_symbol(model, "X", "T", "U").name, *get_free_axes(predictor), axis
                )
                return _Bundle(
                    columns, matrix, Gather(make_fresh_symbol(model, "beta", "eta").name, axis)
                )
    return None


def _find_terms(predictor: Expr, coefficients: Iterable[Symbol]) -> dict[Symbol, Expr]:
    """The term of `predictor` of which each coefficient is a factor."""
    terms = {factor: term for term in predictor.args for factor in Mul.make_args(term)}
    return {coefficient: terms[coefficient] for coefficient in coefficients if coefficient in terms}


def _find_columns(
    predictor: Expr, free: list[Symbol], factor: Factor, model: Model
) -> dict[Symbol, Expr]:
    terms = _find_terms(predictor, free)
    sign = -1 if all(map(is_negative, terms.values())) else 1
    columns = {
        coefficient: multiply_factors(
            S(sign), *(factor for factor in term.args if factor != coefficient)
        )
        for coefficient, term in terms.items()
    }
    unknown = {*model.parameters, factor.variable}
    return {
        coefficient: column
        for coefficient, column in columns.items()
        if get_free_axes(column) == get_free_axes(predictor) == {factor.plate}
        and not contains_any(column, unknown)
    }


def _bundle_model(model: Model, bundle: _Bundle) -> Model | None:
    """None unless the coefficients occur only in their predictor, and share any prior."""
    coefficients, vector = bundle.columns, bundle.vector
    likelihood = [
        replace(factor, density=bundle.bundle(factor.density)) for factor in model.likelihood
    ]
    priors = [factor for factor in model.priors if factor.variable not in coefficients]
    own = [factor for factor in model.priors if factor.variable in coefficients]
    densities = {factor.density.xreplace({factor.variable: vector}) for factor in own}
    if len(densities) > 1:
        return None
    priors += (
        replace(own[0], variable=vector, density=d, plates=(bundle.axis,)) for d in densities
    )
    if any(contains_any(factor.density, coefficients) for factor in likelihood + priors):
        return None
    parameters = dict.fromkeys(vector if p in coefficients else p for p in model.parameters)
    model = model.replace_variables(Role.PARAMETER, parameters)
    model = model.replace_variables(Role.OBSERVED, (*model.data, bundle.matrix))
    return replace(model, likelihood=tuple(likelihood), priors=tuple(priors))


def _drop_redundant_coefficients(problem: Problem, bundle: _Bundle) -> Problem:
    """Keep one of the coefficients with a column of their own: identifiability is the same."""
    model, columns = problem.model, bundle.columns
    uses = Counter(*column.free_symbols for column in columns.values())
    redundant = [coefficient for coefficient, column in columns.items() if uses[column] == 1][1:]
    zeros, dropped = (
        dict.fromkeys(redundant, S.Zero),
        {columns[coefficient] for coefficient in redundant},
    )
    factors = tuple(
        replace(factor, density=factor.density.xreplace(zeros)) for factor in model.likelihood
    )
    if any(contains_any(factor.density, dropped) for factor in factors):
        return problem
    parameters = tuple(p for p in model.parameters if p not in zeros)
    model = model.replace_variables(Role.PARAMETER, parameters)
    return replace(problem, model=replace(model, likelihood=factors))


def _explain_bundle(bundle: _Bundle) -> Step:
    vector = Relation(WholeArray(bundle.vector), _build_column(bundle.columns))
    text = (
        t"Gather the slopes into the vector {vector}, and let {WholeArray(bundle.matrix)} be the "
        t"matrix with the rows {Bracketed(Items(*bundle.columns.values()))}. The terms with the "
        t"slopes add up to {bundle.product}."
    )
    return Step("Slopes as a vector", text)


def _build_column(entries: Iterable[Expr]) -> Math:
    return Transpose(Bracketed(Items(*entries)))

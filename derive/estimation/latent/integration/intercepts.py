"""Maximize the likelihood of random intercepts by a search over one ratio of variances.

Given the ratio, the coefficients are a generalized least-squares fit and the residual variance has
a closed form. Both need only sums by level, so the search does not read the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

from sympy import Add, Eq, Expr, Gt, Mul, S, Symbol, log, pi

from derive.algebra.differentiation import differentiate
from derive.derivation import ClosedFormStage, Condition, OptimizationStage, Stage, Step
from derive.display import (
    ArgMax,
    Bracketed,
    Call,
    Fraction,
    Log,
    Math,
    Membership,
    Product,
    Relation,
    Subscripted,
    Sum,
    WholeArray,
    Word,
)
from derive.distributions import get_family
from derive.distributions.parametric import Parametric
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables, make_fresh_symbol
from derive.estimation.latent.integration.children import Child
from derive.estimation.latent.integration.elimination import Marginal
from derive.estimation.preparation import build_problem
from derive.estimation.problem import Answer, Problem, add_hats
from derive.estimation.reparameterization import solve
from derive.ir.axes import Axis
from derive.ir.domains import NON_NEGATIVE, POSITIVE, REAL, Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import LinearSolve, Mahalanobis, ReduceSum
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex, substitute_variables
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Model
from derive.models.variable import Role

_REASON = (
    "The profile may have several local maxima, so a fit searches it from many starting points. "
    "The guarantee is numerical, not a proof."
)


@dataclass(frozen=True)
class _Intercepts:
    """Rows whose `residual` is an intercept of variance `spread` plus noise of `variance`."""

    model: Model
    child: Child
    residual: Expr
    spread: Symbol
    variance: Symbol
    columns: dict[Symbol, Expr]  # What each coefficient multiplies.

    @property
    def plate(self) -> Axis:
        return self.child.factor.plates[0]

    @property
    def count(self) -> Expr:
        return self.child.sum_rows(S.One)

    @property
    def ratio(self) -> Symbol:
        return make_fresh_symbol(self.model, "rho", "kappa", "gamma")

    @property
    def log_determinant(self) -> Expr:
        return ReduceSum(log(1 + self.count * self.ratio), self.child.level)

    @property
    def squares(self) -> Expr:
        """The weighted sum of squares Q."""
        average = self.child.average_rows(self.residual)
        within = ReduceSum((self.residual - self.child.broadcast(average)) ** 2, self.plate)
        return within + self.sum_levels(average**2)

    def sum_levels(self, expr: Expr) -> Expr:
        return ReduceSum(self.count * expr / (1 + self.count * self.ratio), self.child.level)

    def make_array(self, name: str, *axes: Axis) -> Symbol:
        """Return a variable for an intermediate result."""
        symbol = make_fresh_symbol(self.model, name)
        return Gather(symbol.name, *axes) if axes else symbol


def solve_marginal(marginal: Marginal, problem: Problem) -> Answer:
    """Solve `problem`, which is that of the marginal model."""
    intercepts = _match_intercepts(marginal, problem.model)
    if intercepts is None:
        return solve(problem)
    pivots = {
        parameter: intercepts.make_array(f"pooled_{get_name(parameter)}", *_get_axes(parameter))
        for parameter in intercepts.columns
    }
    pooled = _solve_pooled(intercepts) if pivots else Answer((), "")
    if pivots and pooled.form != "closed":
        return solve(problem)
    stages: list[Stage] = [
        replace(stage, parameter=pivots[stage.parameter], textbook=None).map_expressions(
            lambda expr: substitute_variables(expr, pivots)
        )
        for stage in pooled.stages
        if isinstance(stage, ClosedFormStage)
    ]
    stages += _iter_stages(intercepts, pivots)
    conditions = [
        replace(each, holds=substitute_variables(each.holds, pivots)) for each in pooled.conditions
    ]
    if len(pivots) > 1:  # Their statements use the notation of steps that are not shown.
        statement = t"linearly independent covariates for {list_variables(pivots)}"
        conditions = [replace(each, statement=statement) for each in conditions]
    return Answer(
        steps=tuple(_iter_steps(intercepts, problem)),
        reason=_REASON,
        guarantee="numerical",
        stages=tuple(stages),
        conditions=(_require_replicates(intercepts), *conditions),
        results=tuple(_iter_results(intercepts)),
    )


def _get_axes(parameter: Symbol) -> tuple[Axis, ...]:
    return parameter.axes if isinstance(parameter, Gather) else ()


def _match_intercepts(marginal: Marginal, model: Model) -> _Intercepts | None:
    elimination = marginal.eliminations[-1]
    child, split = elimination.children[0], elimination.integral.split
    if split is None or child.label is None or len(model.likelihood) != len(elimination.factors):
        return None
    residual, spread, variance = split
    if model.priors or model.requirements or model.references or child.factor.lagged:
        return None
    domains = {parameter: model.get_domain(parameter) for parameter in model.parameters}
    if (domains.pop(spread, None), domains.pop(variance, None)) != (NON_NEGATIVE, POSITIVE):
        return None
    columns = {parameter: -differentiate(residual, parameter) for parameter in domains}
    is_linear = all(
        domains[each] == REAL
        and len(_get_axes(each)) <= 1
        and not (contains_any(column, model.parameters) or column.has(Indicator))
        and get_free_axes(column) <= {child.factor.plate, *_get_axes(each)}
        for each, column in columns.items()
    )
    if not is_linear or contains_any(residual, {spread, variance}):
        return None
    return _Intercepts(model, child, residual, spread, variance, columns)


def _solve_pooled(intercepts: _Intercepts) -> Answer:
    """Fit the coefficients by ordinary least squares. The generalized fit is computed as a
    correction to those, so that its sums of products do not cancel."""
    factor, model = intercepts.child.factor, intercepts.model
    normal = Parametric(get_family("Normal"), (S.Zero, S.One))
    density = normal.build_density(intercepts.residual)
    pooled = replace(model, likelihood=(replace(factor, distribution=normal, density=density),))
    return solve(build_problem(pooled.replace_variables(Role.PARAMETER, intercepts.columns)))


def _iter_stages(intercepts: _Intercepts, pivots: dict[Symbol, Symbol]) -> Iterator[Stage]:
    """Yield the sums by level, the search, and then the estimates."""
    child, ratio, size = intercepts.child, intercepts.ratio, intercepts.plate.size
    stages: list[Stage] = []

    def define(name: str, value: Expr, *axes: Axis) -> Symbol:
        array = intercepts.make_array(name, *(a for a in axes if a in get_free_axes(value)))
        stages.append(ClosedFormStage(array, value))
        return array

    residual = substitute_variables(intercepts.residual, pivots)
    mean = define("mean_residual", child.average_rows(residual), child.level)
    deviation = residual - child.broadcast(mean)
    least = define("within_squares", ReduceSum(deviation**2, intercepts.plate))
    least += intercepts.sum_levels(mean**2)
    if pivots:
        row, selectors = _stack_coefficients(intercepts)
        column = make_fresh_axis(row, intercepts.squares)

        def stack(transform: Callable[[Expr], Expr]) -> Expr:
            parts = (
                reduce(ReduceSum, _get_axes(parameter), transform(value) * selectors[parameter])
                for parameter, value in intercepts.columns.items()
            )
            return Add(*parts)

        means = define("mean_design", stack(child.average_rows), child.level, row)
        centered = stack(lambda value: value) - child.broadcast(means)
        products = ReduceSum(centered * reindex(centered, row, column), intercepts.plate)
        gram = define("within_gram", products, row, column)
        gram += intercepts.sum_levels(means * reindex(means, row, column))
        moments = define("within_moments", ReduceSum(centered * deviation, intercepts.plate), row)
        moments += intercepts.sum_levels(means * mean)
        least -= Mahalanobis(moments, row, column, gram)
    yield from stages

    # In the log of this coordinate, the profile of equal groups with equal covariates is concave.
    share = intercepts.make_array("noise_share")
    from_share = (1 / share - 1) * child.level.size / size
    profile = -size * log(least) / 2 - intercepts.log_determinant / 2
    ranges = {share: Domain(S.Zero, S.One, high_closed=True)}
    yield OptimizationStage((share,), profile.xreplace({ratio: from_share}), ranges, unimodal=False)
    yield ClosedFormStage(ratio, from_share)
    if pivots:
        correction = intercepts.make_array("correction", row)
        yield ClosedFormStage(correction, LinearSolve(moments, row, column, gram))
        for parameter, pivot in pivots.items():
            own = ReduceSum(correction * selectors[parameter], row)
            yield ClosedFormStage(parameter, pivot + own)
    yield ClosedFormStage(intercepts.variance, intercepts.squares / size)
    yield ClosedFormStage(intercepts.spread, ratio * intercepts.variance)


def _stack_coefficients(intercepts: _Intercepts) -> tuple[Axis, dict[Symbol, Expr]]:
    """Return one axis for all coefficients, and the indicator of each one's positions on it."""
    sizes = [Mul(*(axis.size for axis in _get_axes(each))) for each in intercepts.columns]
    stacked = make_fresh_axis(Axis("j", Add(*sizes)), intercepts.squares)
    offsets = accumulate(sizes, initial=S.Zero)
    return stacked, {
        parameter: Indicator(Eq(stacked, Add(offset, *_get_axes(parameter)), evaluate=False))
        for parameter, offset in zip(intercepts.columns, offsets, strict=False)
    }


def _require_replicates(intercepts: _Intercepts) -> Condition:
    relation = Gt(intercepts.plate.size, intercepts.child.level.size, evaluate=False)
    total = intercepts.spread + intercepts.variance
    reason = t"each group has one observation, which determines only {total}"
    return Condition(relation, "valid", t"{relation}", reason)


def _name_squares(intercepts: _Intercepts) -> Math:
    arguments = (*map(WholeArray, intercepts.columns), intercepts.ratio)
    return Call(make_fresh_symbol(intercepts.model, "Q", "S"), *arguments)


def _name_least_squares(intercepts: _Intercepts) -> Math:
    name = make_fresh_symbol(intercepts.model, "Q", "S")
    subscript = Word("min", "roman") if intercepts.columns else None
    return Call(Subscripted(name, subscript), intercepts.ratio)


def _build_profile(intercepts: _Intercepts) -> Math:
    """Return the log-likelihood at the best coefficients and variance, up to a constant."""
    fit = Product(-intercepts.plate.size / 2, Log(_name_least_squares(intercepts)))
    return Sum(fit, -intercepts.log_determinant / 2)


def _iter_normal_equations(intercepts: _Intercepts) -> Iterator[Math]:
    child, residual = intercepts.child, intercepts.residual
    average = child.average_rows(residual)
    for column in intercepts.columns.values():
        within = ReduceSum(column * (residual - child.broadcast(average)), intercepts.plate)
        between = intercepts.sum_levels(child.average_rows(column) * average)
        equation = Relation(between if child.is_constant(column) else within + between, 0)
        yield apply_matrix_notation(equation, intercepts.model)


def _iter_steps(intercepts: _Intercepts, problem: Problem) -> Iterator[Step]:
    ratio, variance, size = intercepts.ratio, intercepts.variance, intercepts.plate.size
    squares = _name_squares(intercepts)
    text = (
        t"Write {Relation(ratio, intercepts.spread / variance)}, and collect the squares within "
        t"and between the groups."
    )
    terms = -size * log(2 * pi * variance) / 2, -intercepts.log_determinant / 2
    loglik = Sum(*terms, Product(-1, Fraction(squares, 2 * variance)))
    lines = [apply_matrix_notation(Relation(squares, intercepts.squares), intercepts.model)]
    if intercepts.child.factor.is_gaussian:  # A transformed response adds a constant.
        lines.append(Relation(problem.name, loglik))
    yield Step("Variance ratio", text, tuple(lines))
    if intercepts.columns:
        text = (
            t"For a given {ratio}, {squares} is a convex quadratic in "
            t"{list_variables(intercepts.columns)}. At its minimum the derivatives vanish, "
            t"which gives the linear equations"
        )
        yield Step("Generalized least squares", text, tuple(_iter_normal_equations(intercepts)))
    text = (
        t"The best {variance} is the least sum of squares, {_name_least_squares(intercepts)}, "
        t"divided by {size}. What is left of the log-likelihood, apart from a constant, is"
    )
    name = Call(problem.build_subscripted_name(1), ratio)
    yield Step("Profile", text, (Relation(name, _build_profile(intercepts)),))
    yield Step("Maximum", _REASON)


def _iter_results(intercepts: _Intercepts) -> Iterator[Math]:
    model, ratio, variance = intercepts.model, intercepts.ratio, intercepts.variance
    best = ArgMax(Bracketed(_build_profile(intercepts), "[]"), Membership(ratio, NON_NEGATIVE))
    yield Relation(add_hats(ratio, model, ratio), best)
    lines = (
        *_iter_normal_equations(intercepts),
        Relation(variance, Fraction(_name_squares(intercepts), intercepts.plate.size)),
        Relation(intercepts.spread, ratio * variance),
    )
    yield from (add_hats(line, model, ratio) for line in lines)

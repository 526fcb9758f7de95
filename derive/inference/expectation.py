"""Expectations of functions of one observation, under the model."""

from sympy import Add, Basic, Dummy, Expr, Mul, S

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration import integrate_exactly, simplify_value
from derive.algebra.rational import combine_fractions
from derive.estimation.objective import collect_assumptions
from derive.inference.components import split_inner_plates
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, contains_any
from derive.models.model import PLACEHOLDER, Factor, Model


class NoClosedFormError(Exception):
    """No closed form exists, or none was found."""


class Expectations:
    """Computes expectations, and collects in `conditions` the conditions for their existence."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.assumptions: Assumptions = collect_assumptions(model)
        self.conditions: list[Basic] = []

    def compute(self, expr: Expr) -> Expr:
        """The expectation over every variable that is drawn, given the covariates."""
        for factor in self.model.likelihood[::-1]:
            expr = self.compute_under(factor, expr)
        if contains_any(expr, [factor.variable for factor in self.model.likelihood]):
            raise NoClosedFormError
        return expr

    def compute_under(self, factor: Factor, expr: Expr) -> Expr:
        """The expectation over the variable of one factor, given all else."""
        if factor.variable == PLACEHOLDER:  # A typed likelihood gives no distribution of data.
            raise NoClosedFormError
        if factor.is_coupled:
            raise NoClosedFormError
        if factor.plate is None and factor.distribution.event_axes:
            return simplify_value(_compute_count_expectation(factor, expr), self.assumptions)
        if factor.observed is not None:  # That needs the distribution of the censoring times.
            raise NoClosedFormError
        if not contains_any(expr, {factor.variable}):
            return expr
        if factor.distribution.event_axes or not factor.distribution.has_expectations:
            raise NoClosedFormError
        if not expr.has(factor.variable):  # It has the same array on another subset of the rows.
            return expr
        by_moments = _expand_in_moments(factor, expr)
        if by_moments is not None:
            return simplify_value(by_moments, self.assumptions)
        result = integrate_exactly(
            expr * split_inner_plates(factor)[0], factor.variable, factor.support, self.assumptions
        )
        if result is None or result.value.is_infinite:
            raise NoClosedFormError
        self.conditions += result.conditions
        return result.value


def get_known_moments(factor: Factor) -> tuple[Expr, Expr] | None:
    """Return the mean and the variance of a scalar, if they are finite for all arguments."""
    mean, variance = factor.distribution.mean, factor.distribution.variance
    if mean is None or variance is None or factor.distribution.moment_bound is not None:
        return None
    return None if factor.distribution.event_axes else (mean, variance)


def _expand_in_moments(factor: Factor, expr: Expr) -> Expr | None:
    """E g(x) = g(mean) + g″ · variance / 2, where g is a polynomial of degree two at most."""
    x, moments = Dummy("x"), get_known_moments(factor)
    if moments is None:
        return None
    expr = combine_fractions(expr.xreplace({factor.variable: x}), None)
    if not _is_polynomial(expr, x):
        return None
    curvature = differentiate(differentiate(expr, x), x)
    return (
        None
        if contains_any(curvature, {x})
        else expr.xreplace({x: moments[0]}) + curvature * moments[1] / 2
    )


def _is_polynomial(expr: Expr, x: Expr) -> bool:
    if expr == x or not contains_any(expr, {x}):
        return True
    is_power = expr.is_Pow and expr.exp.is_Integer and expr.exp > 0
    return (expr.is_Add or expr.is_Mul or is_power) and all(_is_polynomial(a, x) for a in expr.args)


def _compute_count_expectation(factor: Factor, expr: Expr) -> Expr:
    """Return E[`expr`] for multinomial counts. Substituting their means needs `expr` linear."""
    means = derive_expected_counts(factor)
    variables = {count: Dummy() for count in means}
    function = expr.xreplace(variables)
    if any(
        contains_any(differentiate(function, v), variables.values()) for v in variables.values()
    ):
        raise NoClosedFormError
    return expr.xreplace(means)


def derive_expected_counts(factor: Factor) -> dict[Expr, Expr]:
    """N·p for each of the multinomial counts that the density lists."""
    counts = (
        s for s in factor.density.atoms(Gather) if s.base == factor.variable.base and not s.axes
    )
    powers = [part.as_base_exp() for part in Mul.make_args(factor.density)]
    trials = ReduceSum(factor.variable, factor.variable.axes[0])
    expected = {
        count: trials * Mul(*(base ** differentiate(power, count) for base, power in powers))
        for count in counts
    }
    if (
        not expected
        or simplify_value(Add(*expected.values()) / trials, Assumptions({})) is not S.One
    ):
        raise NoClosedFormError
    return expected

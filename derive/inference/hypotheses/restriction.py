"""The model that a null hypothesis leaves, and whether Wilks' theorem applies to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sympy import Basic, Expr, S, Symbol
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import combine_fractions, is_zero
from derive.derivation import Derivation
from derive.display import Sentence, WholeArray
from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.estimation.objective import collect_assumptions
from derive.estimation.solver.separation import get_factor_parts
from derive.inference.information import find_irregular_parameters
from derive.ir.domains import POSITIVE, Domain
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, contains_any
from derive.models.hypothesis import NullHypothesis
from derive.models.model import Factor, Model
from derive.models.variable import Role
from derive.printing.text import format_text

BOUNDARY_REASON = "the null is on the boundary of the parameter space"


@dataclass(frozen=True)
class Restriction:
    """`values` gives each eliminated parameter in terms of those of `model`.

    `model` is None if the null restricts entries of an array, so that it cannot be substituted.
    """

    values: Mapping[Symbol, Expr]
    model: Model | None
    derivation: Derivation | None  # None also if `model` has no parameter.
    irregularity: Sentence | None  # Why the statistics are not asymptotically χ², as a clause.


def restrict_model(full: Model, null: NullHypothesis) -> Restriction:
    irregular = find_irregular_parameters(full)
    reasons = [irregular[each] for each in null.find_parameters(full) if each in irregular]
    is_tied = any(a in full.simplexes and len(a.axes) == 1 for a in null.equal_arrays)
    if any(a in full.covariances and len(a.axes) == 2 for a in null.equal_arrays):
        raise DeriveError("a covariance matrix has no levels that could be equal")
    if null.entries or is_tied or (full.references and not null.is_scalar):
        obstacles = [
            *irregular.values(),
            *["the model has a covariance matrix"] * len(full.covariances),
        ]
        if not all(is_affine(each.residual, full.parameters) for each in null.equations):
            obstacles.append("an equation of the null is not linear")
        if obstacles:
            message = t"entries of an array cannot be tested, since {obstacles[0]}"
            raise DeriveError(format_text(message))
        return Restriction({}, None, None, None)
    extended = _add_constants(full, null)
    values = _solve_equations(extended, null)
    model = _substitute_parameters(extended, values)
    assumptions = collect_assumptions(model, interior=False)
    requirements = []
    for relation, slack, is_strict in _iter_bounds(full, values):
        if (is_strict and is_zero(slack)) or assumptions.is_negative(slack):
            raise DeriveError(format_text(t"the null is impossible, since {relation}"))
        if is_zero(slack):
            reasons.append(BOUNDARY_REASON)
        elif not assumptions.can_prove(substituted := _substitute_relation(relation, values)):
            requirements.append(substituted)
    used = Basic(*map(get_factor_parts, model.likelihood))
    if absent := [each for each in model.parameters if not contains_any(used, {each})]:
        reasons.append(t"the likelihood does not depend on {WholeArray(absent[0])} under the null")
        model = model.replace_variables(
            Role.PARAMETER, [p for p in model.parameters if p not in absent]
        )
    model = replace(model, requirements=model.requirements + tuple(requirements))
    derivation = derive_estimator(model) if model.parameters else None
    if derivation and not derivation.stages:
        raise DeriveError(format_text(t"the null is unidentifiable: {derivation.reason}"))
    return Restriction(values, model, derivation, next(iter(reasons), None))


def _add_constants(model: Model, null: NullHypothesis) -> Model:
    """Return `model` with the constants of `null`. That of `theta = theta_0` has θ's domain.

    An array that `null` fixes becomes a constant under its own name.
    """
    residuals = Basic(*(equation.residual for equation in null.equations))
    scalars = [each for each in null.constants if contains_any(residuals, {each})]
    extended = model.replace_variables(
        Role.CONSTANT, (*model.constants, *scalars, *null.fixed_arrays)
    )
    domains: dict[Symbol, Domain] = {}
    for equation in null.equations:
        for parameter, constant in (equation, equation[::-1]):
            (parameter, left), (constant, right) = parameter.as_base_exp(), constant.as_base_exp()
            if parameter in model.parameters and constant in null.constants:
                domain = model.get_domain(parameter).interior
                is_shared = (left == right or domain == POSITIVE) and not domain.free_symbols
                domains |= {constant: domain} if is_shared else {}
    return extended.replace_domains(domains)


def _solve_equations(model: Model, null: NullHypothesis) -> dict[Symbol, Expr]:
    """Return the value of one parameter for each independent equation."""
    assumptions = collect_assumptions(model)
    values: dict[Symbol, Expr] = {}
    for equation in null.equations:
        residual = equation.residual.xreplace(values)
        if is_zero(residual):
            continue
        candidates = [p for p in model.parameters[::-1] if contains_any(residual, {p})]
        if not candidates:
            raise DeriveError("the equations of the null contradict each other")
        solutions = ((p, _solve_for(residual, p, assumptions)) for p in candidates)
        solved = next(({p: value} for p, value in solutions if value is not None), None)
        if solved is None:
            message = t"{equation.left} = {equation.right} has no unique solution for a parameter"
            raise DeriveError(format_text(message), hint='solve it for one, as in "a = 2*b"')
        values = {p: value.xreplace(solved) for p, value in values.items()} | solved
    for array in null.equal_arrays:
        rest = array.subscripts[1:]
        values[array] = Gather(array.base, *rest) if rest else Symbol(array.base)
    return values


def _solve_for(residual: Expr, parameter: Symbol, assumptions: Assumptions) -> Expr | None:
    if is_affine(residual, {parameter}):
        slope = differentiate(residual, parameter)
        if (
            assumptions.is_positive(slope)
            or assumptions.is_negative(slope)
            or (1 / slope).is_Symbol
        ):
            return combine_fractions(-residual.xreplace({parameter: S.Zero}) / slope)
    monotone = find_monotone(residual, parameter, assumptions)
    if monotone is None:
        return None
    value = monotone.inverse(S.Zero)
    remainder = residual.xreplace({parameter: value})
    is_wrong = remainder.is_number and not abs(complex(remainder)) < 1e-12
    return None if is_wrong or value.has(S.ImaginaryUnit) else value


def _substitute_parameters(model: Model, values: Mapping[Symbol, Expr]) -> Model:
    def substitute(expr: Expr) -> Expr:
        return substitute_variables(expr, values)

    def restrict(factor: Factor) -> Factor:
        distribution = factor.distribution.map_expressions(substitute)
        support = replace(
            factor.support, low=substitute(factor.support.low), high=substitute(factor.support.high)
        )
        density = substitute(factor.density)
        return replace(factor, distribution=distribution, density=density, support=support)

    variables = []
    for variable in model.variables:
        low, high = map(substitute, (variable.domain.low, variable.domain.high))
        variable = replace(variable, domain=replace(variable.domain, low=low, high=high))
        if variable.symbol not in values:
            variables.append(variable)
        elif isinstance(variable.symbol, Gather):
            variables.append(replace(variable, symbol=values[variable.symbol]))
    return replace(
        model,
        likelihood=tuple(map(restrict, model.likelihood)),
        variables=tuple(variables),
        requirements=tuple(r for r in model.requirements if not contains_any(r, values)),
        implied={},
        references=(),
        observed_data={},
        observed_statistics={} if model.observed_data else model.observed_statistics,
    )


def _iter_bounds(model: Model, values: Mapping[Symbol, Expr]) -> Iterator[tuple[Basic, Expr, bool]]:
    """Yield each inequality on an eliminated parameter, its slack, and whether it is strict."""
    relations = [r for r in model.requirements if contains_any(r, values)]
    for parameter, value in values.items():
        domain = model.get_domain(parameter)
        if (
            domain.discrete
            and value.is_number
            and not value.is_Integer
            and value not in domain.values
        ):
            raise DeriveError(format_text(t"{parameter} cannot take the value {value}"))
        relations += () if isinstance(parameter, Gather) else domain.build_relations(parameter)
    for relation in relations:
        if not isinstance(relation, Relational) or relation.rel_op in ("==", "!="):
            raise DeriveError(format_text(t"a parameter in {relation} cannot be tested"))
        slack, is_strict = get_slack(relation)
        yield relation, substitute_variables(slack, values), is_strict


def _substitute_relation(relation: Basic, values: Mapping[Symbol, Expr]) -> Basic:
    sides = (substitute_variables(side, values) for side in relation.args)
    return relation.func(*sides, evaluate=False)

"""The method-of-moments estimator as a `Derivation`, which is fitted and exported as any other."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, combinations_with_replacement

from sympy import Add, Basic, Expr, Float, Le, S, Symbol, log

from derive import limits
from derive.algebra.integration import simplify_value
from derive.derivation import (
    ClosedFormStage,
    Condition,
    Derivation,
    OptimizationStage,
    Page,
    Stage,
    Step,
)
from derive.display import Chain, Math, Relation, WithHats, list_phrases
from derive.display.simplification import choose_shortest, simplify_for_display
from derive.distributions.typed import Typed
from derive.errors import DeriveError
from derive.estimation.explanation.common import list_variables
from derive.estimation.explanation.model import explain_model
from derive.estimation.explanation.opening import build_notation
from derive.estimation.objective import build_log_density, collect_assumptions, collect_constraints
from derive.estimation.observations.evaluation import Observations
from derive.inference.expectation import NoClosedFormError
from derive.inference.moment_matching.equations import MomentSystem
from derive.inference.notation import round_for_display
from derive.ir.domains import REAL
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import PLACEHOLDER, Model
from derive.models.variable import Role
from derive.printing.text import format_text

TAG = "MM"
_TIMEOUT_SECONDS = 6.0
_MAX_SQUARED_RESIDUAL = Float(1e-10)
_NO_SOLUTION = "no parameter value has these moments"


@limits.limit_derivation_time
def derive_moment_estimator(model: Model) -> Derivation:
    _validate_model(model)
    model = replace(model, method="moments")
    systems = [MomentSystem(model, factor) for factor in model.likelihood]
    if any(set(a.parameters) & set(b.parameters) for a, b in combinations(systems, 2)):
        raise DeriveError("the samples share a parameter, so its moment estimate is ambiguous")
    systems = [each for each in systems if each.parameters]
    stages = tuple(*_iter_stages(model, system) for system in systems)
    results = tuple(*_iter_results(model, system, stages) for system in systems)
    is_closed = all(isinstance(stage, ClosedFormStage) for stage in stages)
    steps = (
        explain_model(model),
        *_explain_equations(model, systems),
        Step("Result", "Solving gives" if is_closed else "The estimates solve", results, True),
    )
    title = t"Method-of-moments estimation of {list_variables(model.parameters)}"
    derivation = Derivation(
        model=model,
        page=Page(title, steps, build_notation(model)),
        log_likelihood=_build_log_likelihood(model),
        log_prior=S.Zero,
        stages=stages,
        conditions=tuple(_iter_conditions(model, systems, stages)),
        form="closed" if is_closed else "implicit",
        guarantee="global" if is_closed else "numerical",
        reason="The estimates make the moments of the model equal those of the sample.",
        results=results,
        moment_information=_derive_information(model, systems),
    )
    if model.observed_statistics and not model.observed_data:
        return replace(derivation, instance=_insert_summaries(derivation), omits_constant=True)
    return derivation


def _validate_model(model: Model) -> None:
    drawn = {factor.variable for factor in model.likelihood}
    if (
        model.latents
        or not model.data
        or set(model.data) != drawn
        or any(isinstance(each, Gather) for each in model.parameters + model.constants)
        or any(
            len(f.plates) != 1 or f.density.atoms(Gather) - {f.variable} for f in model.likelihood
        )
        or any(factor.distribution.event_axes for factor in model.likelihood)
    ):
        raise DeriveError(
            "the method of moments needs independent scalars with one distribution in each sample",
            hint="for covariates, arrays or censoring, use maximum likelihood",
        )


def _iter_stages(model: Model, system: MomentSystem) -> Iterator[Stage]:
    """Yield the closed forms, or else a search for a zero of the standardized residuals."""
    if (solution := system.solve_equations()) is not None:
        assumptions = collect_assumptions(model)
        for parameter, value in solution.items():
            simplified = simplify_for_display(simplify_value(value, assumptions))
            yield ClosedFormStage(
                parameter, choose_shortest(simplify_for_display(value), simplified)
            )
        return
    x, (rows,) = system.factor.variable, system.factor.plates
    spread = ReduceSum((x - ReduceMean(x, rows)) ** 2, rows) / rows.size
    squares = Add(*((e.population - e.sample) ** 2 / spread**e.order for e in system.equations))
    ranges = {each: model.get_domain(each) for each in system.parameters}
    requirements = (*model.requirements, *system.conditions)
    relevant = tuple(each for each in requirements if contains_any(each, system.parameters))
    yield OptimizationStage(tuple(system.parameters), -squares, ranges, False, relevant)


def _iter_results(model: Model, system: MomentSystem, stages: Sequence[Stage]) -> Iterator[Math]:
    values = {each.parameter: each.value for each in stages if isinstance(each, ClosedFormStage)}
    for parameter, equation in zip(system.parameters, system.equations, strict=True):
        sides = equation.population, equation.sample
        sides = (parameter, values[parameter]) if parameter in values else sides
        yield WithHats(Relation(*sides), model.parameters, TAG)


def _build_log_likelihood(model: Model) -> Expr:
    """Return the log-likelihood. A moment estimate can put data outside a support that moves."""
    terms = [build_log_density(model.likelihood, collect_assumptions(model))]
    for relation in collect_constraints(model):
        terms += (ReduceSum(log(Indicator(relation)), axis) for axis in get_free_axes(relation))
    return Add(*terms)


def _iter_conditions(
    model: Model, systems: list[MomentSystem], stages: Sequence[Stage]
) -> Iterator[Condition]:
    relations = [*model.get_domain(each).build_relations(each) for each in model.parameters]
    relations += [each for each in model.requirements if contains_any(each, model.parameters)]
    for relation in dict.fromkeys([*relations, *[*each.conditions for each in systems]]):
        statement = t"{WithHats(relation, model.parameters, TAG)}"
        yield Condition(relation, "valid", statement, _NO_SOLUTION)
    for stage in (each for each in stages if isinstance(each, OptimizationStage)):
        is_solved = Le(-stage.objective, _MAX_SQUARED_RESIDUAL, evaluate=False)
        yield Condition(is_solved, "valid", "a solution of the moment equations", _NO_SOLUTION)


def _derive_information(
    model: Model, systems: list[MomentSystem]
) -> dict[tuple[Symbol, Symbol], Expr]:
    entries: dict[tuple[Symbol, Symbol], Expr] = {}
    with suppress(NoClosedFormError, limits.DeriveTimeoutError):
        for system in systems:
            entries |= limits.run_with_timeout(_TIMEOUT_SECONDS, system.derive_information)
        pairs = combinations_with_replacement(model.parameters, 2)
        return {pair: entries.get(pair, S.Zero) for pair in pairs}
    return {}


def _explain_equations(model: Model, systems: list[MomentSystem]) -> Iterator[Step]:
    equations = [*system.equations for system in systems]
    text = t"Take the lowest moments that depend on the parameters, one for each"
    if conditions := dict.fromkeys(*system.conditions for system in systems):
        text += t". They are finite for {list_phrases(conditions)}"
    lines = tuple(Chain(each.name, (each.population,)) for each in equations)
    yield Step("Moments of the model", t"{text}:", lines)
    matched = (Relation(WithHats(e.population, model.parameters, TAG), e.sample) for e in equations)
    yield Step("Moment equations", "Set each equal to the same moment of the sample:", (*matched,))


def _insert_summaries(general: Derivation) -> Derivation:
    """Return `general` with the stated summaries in it, so that it needs no data."""
    model, observations = general.model, Observations(general.model)

    def evaluate(expr: Expr) -> Expr:
        value = observations.evaluate(expr)
        if missing := sorted(observations.find_unknowns(value), key=str):
            raise DeriveError(format_text(t"the estimates also need {list_phrases(missing)}"))
        return value

    factor = replace(model.likelihood[0], variable=PLACEHOLDER, plates=())
    information = general.moment_information or {}
    if observations.find_unknowns(observations.evaluate(Basic(*information.values()))):
        information = {}
    return replace(
        general,
        model=replace(
            model.replace_variables(Role.OBSERVED, ()),
            likelihood=(factor.replace_distribution(Typed(PLACEHOLDER, S.One, REAL)),),
            observed_statistics={},
        ),
        log_likelihood=S.Zero,
        stages=tuple(
            each.map_expressions(evaluate)
            if isinstance(each, ClosedFormStage)
            else replace(each, objective=evaluate(each.objective))
            for each in general.stages
            if isinstance(each, ClosedFormStage | OptimizationStage)
        ),
        conditions=tuple(
            replace(c, holds=c.holds.func(*map(evaluate, c.holds.args), evaluate=False))
            for c in general.conditions
        ),
        moment_information={pair: evaluate(entry) for pair, entry in information.items()},
    )


def explain_numbers(model: Model, estimates: Mapping[str, float]) -> Step:
    phrases = (t"{round_for_display(estimates[p.name], 6)} for {p}" for p in model.parameters)
    return Step("On the data", t"That gives {list_phrases(phrases)}.")

"""The obligation of a stated MLE, MAP or argmax: it maximizes the objective."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    MAP_TAGS,
    MLE_TAGS,
    Density,
    contains,
    get_names,
    get_symbols,
    get_tag,
    get_variable,
    is_data_name,
    is_estimate,
    is_likelihood,
    is_literal,
    is_probability,
    strip_estimate_marks,
    strip_hats,
)
from derive.checker.binding.objectives import (
    find_log_prior,
    find_stated_posterior,
    iter_log_likelihoods,
)
from derive.checker.binding.preamble import EVERY_SECTION
from derive.checker.binding.statements import Statement
from derive.checker.binding.targets import get_estimate
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity import is_model_determined
from derive.checker.obligations.relation import Obligation, Relation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.maxima import Bounds, Maximum
from derive.checker.verification.probability.densities import ON_SUPPORT
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Negate,
    Node,
    Symbol,
    add,
    strip_groups,
)

_MAX_OBJECTIVES = 5
_MAX_MODEL_DISTANCE = 12  # Statements within which a model is surely the one that is meant.
_MAX_RESTRICTION_DISTANCE = 3  # Statements between a model and the bounds of its parameter.
_MEAN_SUFFICIENT_FAMILIES = ("Exponential", "Poisson", "Bernoulli", "Geometric")


def _find_method(relation: Relation, estimate: Symbol) -> str | None:
    """Return "likelihood" or "posterior" if the tag or the sentence says which is maximized."""
    tag, lead = get_tag(estimate), relation.statement.lead
    if tag:
        return "likelihood" if tag in MLE_TAGS else "posterior" if tag in MAP_TAGS else None
    patterns = {"likelihood": cues.MAXIMUM_LIKELIHOOD, "posterior": cues.MAXIMUM_POSTERIOR}
    methods = [name for name, cue in patterns.items() if cue.search(lead)]
    return methods[0] if len(methods) == 1 and not cues.OTHER_ESTIMATOR.search(lead) else None


def is_stated_optimum(relation: Relation) -> bool:
    estimate = get_estimate(relation.head.node)
    return bool(estimate and not relation.position and _find_method(relation, estimate))


def build_estimate_obligation(relation: Relation) -> Obligation | None:
    estimate, right = get_estimate(relation.head.node), relation.right.node
    if estimate is None:
        return build_argmax_obligation(relation)
    method = _find_method(relation, estimate)
    if relation.position and not isinstance(relation.left.node, BigOperator):
        return None
    if not method and (is_literal(right) or cues.NOT_A_MAXIMUM.search(relation.statement.lead)):
        return None
    predicates = list(islice(_iter_maxima(relation, estimate, method), _MAX_OBJECTIVES))
    is_claimed = method is not None or isinstance(relation.left.node, BigOperator)
    if not predicates and method is None:
        predicates = list(_iter_extrema(relation, estimate))
        is_claimed = bool(cues.OPTIMIZES.search(relation.statement.lead))
    return _build_obligation(relation, predicates, is_claimed) if predicates else None


def build_argmax_obligation(relation: Relation) -> Obligation | None:
    """Build the obligation of `argmax_θ f(θ) = …`."""
    optimum = strip_groups(relation.trusted.node)
    if not isinstance(optimum, BigOperator) or optimum.operator not in ("argmax", "argmin"):
        return None
    if not isinstance(variable := optimum.below, Symbol) or variable in get_symbols(
        relation.right.node
    ):
        return None
    if (name := get_variable(relation.right.node)) and is_estimate(name):
        return None  # It names the optimum.
    objective = optimum.body if optimum.operator == "argmax" else Negate(optimum.body)
    return _build_obligation(relation, [Maximum(objective, variable, "objective")], True)


def build_maximum_obligation(relation: Relation) -> Obligation | None:
    """Build the obligation of a stationary point that its sentence calls the maximum."""
    estimate = get_estimate(relation.head.node)
    if (
        estimate is None
        or relation.position
        or not cues.NAMES_A_MAXIMUM.search(relation.statement.lead)
    ):
        return None
    plain, parameter = strip_estimate_marks(estimate), strip_hats(relation.head.node)
    functions = [
        known[-1]
        for known in relation.context.functions.values()
        if known
        and _is_near(relation, known[-1].statement)
        and known[-1].call.arguments == (plain,)
    ]
    if len(functions) != 1:
        return None
    return _build_obligation(relation, [Maximum(functions[0].target, parameter, "objective")], True)


def _iter_maxima(relation: Relation, estimate: Symbol, method: str | None) -> Iterator[Maximum]:
    """Yield a property for each objective in the context that the estimate may maximize."""
    context, plain = relation.context, strip_estimate_marks(estimate)
    build = partial(
        Maximum, parameter=strip_hats(relation.head.node), bounds=_find_bounds(relation, plain)
    )
    if method != "likelihood" and (posterior := find_stated_posterior(context, plain)):
        yield build(posterior, name="posterior")
    stated = (
        p for p in context.objectives[::-1] if p.unknown and plain.name in get_names(p.unknown)
    )
    yield from (build(premise.left, name="objective") for premise in islice(stated, 1))
    definition = context.get_definition(plain)
    related = {plain.name} | get_names(definition.body if definition else plain)
    prior = find_log_prior(context, plain)
    objectives = iter_log_likelihoods(context, related)
    for objective in (
        _iter_observed_likelihoods(relation) if is_literal(relation.right.node) else objectives
    ):
        is_global = contains(objective, Density) and definition is None
        if method != "posterior":
            yield build(objective, name="likelihood", is_global=is_global)
        if prior and method != "likelihood":
            yield build(add(objective, prior), name="posterior", is_global=is_global)
    for head, known in context.functions.items() if method != "posterior" else ():
        if not (is_likelihood(head) and known) or context.is_out_of_scope(known[-1].statement):
            continue
        if plain.name in get_names(known[-1].body):
            yield build(known[-1].target, name="likelihood")
            if isinstance(known[-1].body, Add | Negate):  # It may be a negative log-likelihood.
                yield build(Negate(known[-1].target), name="likelihood")


def _iter_extrema(relation: Relation, estimate: Symbol) -> Iterator[Maximum]:
    """Yield a minimum and a maximum of the latest function of the parameter, such as a loss."""
    context, plain = relation.context, strip_estimate_marks(estimate)
    functions = [
        known[-1]
        for head, known in context.functions.items()
        if known and not is_probability(head) and _is_near(relation, known[-1].statement)
        if known[-1].call.arguments == (plain,) and not contains(known[-1].body, Call)
    ]
    for function in functions[-1:]:
        parameter = strip_hats(relation.head.node)
        yield Maximum(Negate(function.target), parameter, "negated objective")
        yield Maximum(function.target, parameter, "objective")


def _iter_observed_likelihoods(relation: Relation) -> Iterator[Node]:
    """Yield the log-likelihood of one stated observation, or of a stated x̄ that is sufficient."""
    context = relation.context
    for (name, model_factor), mean in product(
        context.model_factors.items(), context.numbers.values()
    ):
        is_observed = mean.target in [Symbol(n, marks=("bar",)) for n in (name, name.upper())]
        is_current = _is_near(relation, model_factor.statement) and _is_near(
            relation, mean.statement
        )
        is_sufficient = model_factor.density.family in _MEAN_SUFFICIENT_FAMILIES
        if mean.target == model_factor.variable and not model_factor.variable.indices:
            is_observed = is_sufficient = True
        has_prior = not get_names(model_factor.density).isdisjoint(context.model_factors)
        if is_observed and is_current and is_sufficient and not has_prior:
            yield Apply("log", (replace(model_factor.density, point=mean.body),))


def _find_bounds(relation: Relation, parameter: Symbol) -> Bounds:
    """Return the range of `parameter` if it is stated with the model, and not in a hypothesis."""
    context, key = relation.context, Symbol(parameter.name)
    if key not in context.ranges:
        return None, None
    stated = context.range_statements[key]
    models = [model_factor.statement for model_factor in context.model_factors.values()]
    models += [definition.statement for definition in context.list_densities()]
    is_restriction = any(
        0 <= stated.number - model.number <= _MAX_RESTRICTION_DISTANCE for model in models
    )
    is_hypothesis = stated.hypothetical or "H" in stated.formula.text
    return context.ranges[key] if is_restriction and not is_hypothesis else (None, None)


def _is_near(relation: Relation, statement: Statement) -> bool:
    distance = relation.statement.number - statement.number
    return statement.section == EVERY_SECTION or (
        not relation.context.is_out_of_scope(statement) and distance <= _MAX_MODEL_DISTANCE
    )


def _describe_objective(test_result: TestResult) -> str:
    assert isinstance(test_result.test_case.predicate, Maximum)
    return test_result.test_case.predicate.name


def _build_obligation(
    relation: Relation, predicates: Sequence[Maximum], is_claimed: bool
) -> Obligation:

    return Obligation(
        "estimate",
        predicates,
        [relation.head.node],
        relation.right.parses,
        confirmed=lambda test_result: f"maximises the {_describe_objective(test_result)}",
        refuted=lambda test_result: (
            f"this does not maximise the {_describe_objective(test_result)}"
        ),
        is_conclusive_with_small_fix=partial(_is_conclusive, relation),
        is_conclusive_otherwise=partial(_is_conclusive, relation),
        is_relevant=lambda failure: is_claimed and is_model_determined(failure),
        neighbours=[
            *model_factor.statement.operands[1:]
            for model_factor in list(relation.context.model_factors.values())[-2:]
        ],
        written_predicates=predicates,
        written_lefts=[relation.head.node],
        base=frozenset([choices.SAME_HATS, ON_SUPPORT]),
        barred=choices.OF_NOTATION | {choices.INSIDE, choices.POSITIVE, choices.WHOLE_NUMBERS},
        max_interpretations=10,
    )


def _is_conclusive(relation: Relation, failure: TestResult, fix: Fix | None) -> bool:
    """Return whether the objective is surely the one meant, and determines the estimate."""
    model, stated = failure.evaluation.left, failure.evaluation.right
    if not stated.names <= model.names or stated.ambiguous:
        return False
    if fix is not None and fix.edit.kind != "swapped symbols" and not stated.piecewise:
        return True
    parameters = {name.name for name in model.names} & relation.context.scope.random
    others = parameters - get_names(relation.head.node)
    if _describe_objective(failure) == "posterior" and not all(map(is_data_name, others)):
        return False  # The mode may be that of the joint posterior or of a marginal.
    sources = [
        model_factor.statement
        for model_factor in relation.context.model_factors.values()
        if model_factor.density.family in model.families
    ]
    sources += [definition.statement for definition in model.definitions]
    is_modified = cues.MODIFIES_THE_MODEL.search(
        " ".join(
            s.formula.before
            for s in relation.context.scope.statements
            if _is_near(relation, s) and s.number <= relation.statement.number
        )
    )
    return all(_is_near(relation, source) for source in sources) and not (
        is_modified
        or relation.statement.hypothetical
        or relation.context.scope.may_depend_on_prose(relation.statement)
    )

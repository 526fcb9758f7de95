"""Obligations for a quantity that its name defines, given the model: an information, a divergence,
the density of a transformed variable, an evidence, a moment estimator or a posterior parameter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, permutations
from typing import NamedTuple

from derive.checker.binding import cues
from derive.checker.binding.context import ModelFactor
from derive.checker.binding.nodes import (
    ONE,
    TWO,
    Density,
    Moment,
    contains,
    fold_case,
    format_symbol,
    get_arguments,
    get_names,
    get_symbols,
    get_tag,
    get_variable,
    is_data_name,
    is_literal,
    is_probability,
    strip_estimate_marks,
    strip_hats,
)
from derive.checker.binding.preamble import EVERY_SECTION
from derive.checker.binding.statements import Statement
from derive.checker.binding.targets import get_estimate, get_target
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity.failure import DETERMINED_FAMILIES
from derive.checker.obligations.distributions import iter_posterior_kernels
from derive.checker.obligations.relation import Obligation, Relation
from derive.checker.verification.evaluation import choices, mp, values
from derive.checker.verification.evaluation.arguments import (
    assign_value,
    get_argument_name,
    get_value_part,
)
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.roots import find_roots
from derive.checker.verification.evaluation.values import DomainError, UnsupportedError
from derive.checker.verification.maxima import Maximum
from derive.checker.verification.predicates import (
    Against,
    Equal,
    Evaluation,
    Predicate,
    UpToConstant,
)
from derive.checker.verification.probability import densities
from derive.checker.verification.solutions import build_partial_derivative
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Derivative,
    Given,
    Integral,
    Negate,
    Node,
    Power,
    Symbol,
    strip_groups,
    walk,
)

_MAX_MODEL_DISTANCE = 10  # Statements.


class _Reference(NamedTuple):
    name: str
    predicates: Sequence[Predicate]


def build_named_obligation(relation: Relation) -> Obligation | None:
    if relation.position or relation.sign not in ("=", "propto") or relation.statement.hypothetical:
        return None
    builders = (
        _build_transformed_density,
        _build_moment_estimator,
        _build_jeffreys_prior,
        _build_posterior_mean,
        _build_entropy,
        _build_evidence,
        _build_posterior_parameter,
    )
    reference = next(filter(None, (build(relation) for build in builders)), None)
    if reference is None:
        return None
    return Obligation(
        "named",
        reference.predicates,
        [relation.left.node],
        relation.right.parses,
        confirmed=lambda test_result: f"is {reference.name}",
        refuted=lambda test_result: f"this is not {reference.name}",
        is_conclusive_with_small_fix=partial(_is_conclusive, relation),
        is_conclusive_otherwise=partial(_is_conclusive, relation),
        base=frozenset([choices.DEFINITIONS]),
        barred=choices.OF_NOTATION
        | {choices.AT_ESTIMATE, choices.SAME_HATS, choices.WHOLE_NUMBERS},
        max_interpretations=6,
    )


def _is_conclusive(relation: Relation, failure: TestResult, fix: Fix | None) -> bool:
    model, stated = failure.evaluation.left, failure.evaluation.right
    known = (
        {name.name for name in model.names}
        | {*get_names(model_factor.density) for model_factor in _list_model_factors(relation)}
        | {fold_case(factor.variable.name) for factor in _list_model_factors(relation)}
    )
    return (
        not (
            model.out_of_scope
            or stated.ambiguous
            or relation.context.scope.may_depend_on_prose(relation.statement)
        )
        and model.families <= DETERMINED_FAMILIES
        and all(
            name.name in known and "()" not in name.marks for name in model.names | stated.names
        )
        and not (is_literal(relation.right.node) and model.names)
    )


def _list_model_factors(relation: Relation) -> list[ModelFactor]:
    """Return the distributions that were stated shortly before the claim, latest first."""
    return [
        model_factor
        for model_factor in reversed(relation.context.model_factors.values())
        if model_factor.statement.section == EVERY_SECTION
        or (
            not relation.context.is_out_of_scope(model_factor.statement)
            and relation.statement.number - model_factor.statement.number <= _MAX_MODEL_DISTANCE
        )
    ]


def _build_transformed_density(relation: Relation) -> _Reference | None:
    """f_Y(y), where Y = g(X) and X has a stated distribution."""
    left = relation.left.node
    if (
        not (isinstance(left, Call) and is_probability(left.head))
        or left.given
        or relation.sign != "="
    ):
        return None
    match left.head.indices, left.arguments:
        case (Symbol() as variable,), (Symbol() as point,):
            definition = relation.context.get_definition(variable)
        case _:
            return None
    if (
        definition is None
        or fold_case(variable.name) in relation.context.model_factors
        or contains(relation.right.node, Call)
    ):
        return None
    model_factors = [
        model_factor
        for model_factor in _list_model_factors(relation)
        if model_factor.variable in get_symbols(definition.body)
    ]
    if len(model_factors) != 1 or model_factors[0].variable.indices:
        return None
    name = f"the density of ${format_symbol(variable)}$ by the change of variables"
    return _Reference(name, [_TransformedDensity(model_factors[0], definition.body, point)])


@dataclass(frozen=True)
class _TransformedDensity:
    model_factor: ModelFactor
    transform: Node
    point: Symbol

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        source, target = get_atom(ev, self.model_factor.variable), get_atom(ev, self.point)
        support = densities.bind_distribution(ev, self.model_factor.density)
        sample, model = ev.measure(self.transform)
        start = ev.measure(self.model_factor.variable)[0]
        if support.discrete or not values.is_scalar(sample):
            raise UnsupportedError("the change of variables is not of one continuous variable")
        if not support.low < start < support.high:
            raise DomainError
        preimages = [start]
        for root in find_roots(
            lambda x: ev.measure(self.transform, {source: x})[0] - sample, mp.one
        ):
            is_root = values.is_close(ev.measure(self.transform, {source: root})[0], sample, 1e-12)
            is_new = not any(values.is_close(root, other, 1e-9) for other in preimages)
            if is_root and is_new and support.low < root < support.high:
                preimages.append(root)
        derivative = build_partial_derivative(ev, self.transform, source, {})
        expected = mp.fsum(support.density(x) / abs(derivative(x)) for x in preimages)
        actual, stated = ev.measure(right, {target: sample})
        template = f"at ${format_symbol(self.point)}$ = {{}} the density is {{}} and not {{}}"
        holds = values.is_close(expected, actual, 1e-12)
        used = Trace(
            names=model.names | {Symbol(fold_case(self.point.name))},
            families={self.model_factor.density.family},
        )
        return Evaluation(holds, used, stated, template, (sample, expected, actual))


def _build_moment_estimator(relation: Relation) -> _Reference | None:
    """Return the estimate of a single parameter at which the model's mean is the sample's."""
    estimate = get_estimate(relation.left.node)
    is_named = estimate and (
        get_tag(estimate) in ("mm", "mom", "mme")
        or cues.METHOD_OF_MOMENTS.search(relation.statement.lead)
    )
    if not (estimate and is_named) or relation.sign != "=":
        return None
    parameter = strip_estimate_marks(estimate)
    for model_factor in _list_model_factors(relation):
        if get_names(model_factor.density) == {parameter.name} and model_factor.variable.indices:
            if any(
                isinstance(n, Power) and contains(n.base, Symbol) for n in walk(relation.right.node)
            ):
                return None  # It may match a higher moment.
            predicate = _MatchesMean(model_factor, strip_hats(relation.left.node))
            return _Reference("the value at which the model's mean is the sample mean", [predicate])
    return None


@dataclass(frozen=True)
class _MatchesMean:
    model_factor: ModelFactor
    parameter: Node

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        estimate, stated = ev.measure(right)
        mean = ev.context.cache.setdefault(
            key := Moment("expectation", (self.model_factor.density,)), key
        )
        actual, model = ev.measure(mean, assign_value(ev, self.parameter, estimate))
        expected, sample = ev.measure(
            Symbol(fold_case(self.model_factor.variable.name), marks=("bar",))
        )
        if not actual:
            raise UnsupportedError("the mean does not depend on the parameter")
        template = "this gives {}, where the model's mean is {} and the sample's is {}"
        holds = values.is_close(actual, expected, 1e-7)
        return Evaluation(
            holds,
            Trace().merge(model).merge(sample),
            stated,
            template,
            (estimate, actual, expected),
        )


def _build_jeffreys_prior(relation: Relation) -> _Reference | None:
    left = relation.left.node
    if not (isinstance(left, Call) and is_probability(left.head) and len(left.arguments) == 1):
        return None
    variable = get_variable(left.arguments[0])
    if left.given or variable is None or not cues.JEFFREYS.search(relation.statement.lead):
        return None
    information = Call(Symbol("I", (ONE,)), left.arguments)
    model_factors = [
        model_factor
        for model_factor in _list_model_factors(relation)
        if get_names(model_factor.density) == {variable.name}
    ]
    if not model_factors or contains(relation.right.node, Call, Moment):
        return None
    predicate = Against(Apply("sqrt", (information,)), UpToConstant("factor", (variable,)))
    return _Reference("proportional to the root of the Fisher information", [predicate])


def _build_posterior_mean(relation: Relation) -> _Reference | None:
    """Return the posterior mean, for an estimate that its sentence calls so."""
    estimate, model = get_estimate(relation.left.node), _list_model_factors(relation)
    if estimate != relation.left.node or estimate is None or len(model) != 2:
        return None
    parameter = strip_estimate_marks(estimate)
    data = [factor.variable for factor in model if parameter in get_symbols(factor.density)]
    has_prior = any(factor.variable == parameter for factor in model)
    if not (data and has_prior and cues.POSTERIOR_MEAN.search(relation.statement.lead)):
        return None
    observed = Symbol(fold_case(data[0].name) if data[0].indices else data[0].name)
    return _Reference(
        "the posterior mean", [Against(Moment("expectation", (parameter,), (observed,)))]
    )


def _build_entropy(relation: Relation) -> _Reference | None:
    """Return H(X) for a variable with a stated distribution."""
    left = relation.left.node
    if not (isinstance(left, Call) and left.head == Symbol("H")) or contains(
        relation.right.node, Call, Moment, Integral, BigOperator
    ):
        return None
    for factor in _list_model_factors(relation):
        if get_arguments(left) == (factor.variable,):
            surprise = Negate(Apply("log", (replace(factor.density, point=factor.variable),)))
            has_base = any(
                isinstance(n, Apply) and len(n.arguments) > 1 for n in walk(relation.right.node)
            )
            return (
                None
                if has_base
                else _Reference("the entropy", [Against(Moment("expectation", (surprise,)))])
            )
    return None


def _build_evidence(relation: Relation) -> _Reference | None:
    """Return the marginal likelihood p(x), or the predictive probability p(x_{n+1} | x)."""
    left, model_factors = relation.left.node, _list_model_factors(relation)
    if not (isinstance(left, Call) and is_probability(left.head) and len(left.arguments) == 1):
        return None
    if (
        relation.sign != "="
        or len(model_factors) != 2
        or contains(relation.right.node, Integral, Moment)
    ):
        return None
    if any(
        isinstance(node, Call) and is_probability(node.head) for node in walk(relation.right.node)
    ):
        return None
    for data, prior in permutations(model_factors):
        name, variable = fold_case(data.variable.name), get_variable(left.arguments[0])
        if (
            not variable
            or fold_case(variable.name) != name
            or prior.variable not in get_symbols(data.density)
        ):
            continue
        if relation.context.scope.shapes.infer_shape(prior.variable) or not data.variable.indices:
            return None
        is_future = "tilde" in variable.marks or any(isinstance(i, Add) for i in variable.indices)
        if is_future and left.given and set(map(get_argument_name, left.given)) == {name}:
            density = replace(data.density, point=get_value_part(left.arguments[0]))
            over = (Given((prior.variable,), ()),)
            mean = Moment("expectation", (density,), (Symbol(name),), over)
            return _Reference("the posterior predictive probability", [Against(mean)])
        if not (left.given or variable.indices) and contains(relation.right.node, BigOperator):
            likelihood = BigOperator(
                "product", replace(data.density, point=Symbol(name, (Symbol("i"),))), Symbol("i")
            )
            mean = Moment("expectation", (likelihood,), over=(Given((prior.variable,), ()),))
            return _Reference("the likelihood averaged over the prior", [Against(mean)])
    return None


def _build_posterior_parameter(relation: Relation) -> _Reference | None:
    """Return the mean or the covariance that a normal posterior was just written with."""
    target, statement = get_target(relation.left.node), relation.statement
    if target is None or not isinstance(target.name, Symbol) or relation.sign != "=":
        return None
    for earlier in relation.context.scope.statements:
        posterior = (
            _parse_normal_posterior(earlier) if 0 < statement.number - earlier.number <= 4 else None
        )
        if posterior is None:
            continue
        variable, given, (mean, spread) = posterior
        kernels = islice(iter_posterior_kernels(relation.context, variable, given), 2)
        logs = [kernel.arguments[0] for kernel in kernels if isinstance(kernel, Apply)]
        if logs and target.name == mean == relation.left.node:
            return _Reference(
                "the posterior mean", [Maximum(log, variable, "posterior") for log in logs]
            )
        if logs and target.name == get_variable(spread) and get_names(relation.right.node):
            precisions = [Negate(Derivative(log, (variable, variable))) for log in logs]
            predicates = [
                _Defines(spread, target.name, target.solve, reference)
                for precision in precisions
                for reference in (Power(precision, Negate(ONE)), precision)
            ]
            return _Reference(
                "what the likelihood and the prior give for the posterior", predicates
            )
    return None


def _parse_normal_posterior(
    statement: Statement,
) -> tuple[Symbol, tuple[Node, ...], tuple[Node, ...]] | None:
    subject, model_factor = strip_groups(statement.operands[0].node), statement.operands[-1].node
    if not (
        isinstance(model_factor, Density)
        and "Normal" in model_factor.family
        and len(model_factor.arguments) == 2
    ):
        return None
    match subject:
        case Given((Symbol() as variable,), given) | Call(_, (Symbol() as variable,), given) if (
            given
        ):
            return (
                None if is_data_name(variable.name) else (variable, given, model_factor.arguments)
            )
    return None


@dataclass(frozen=True)
class _Defines:
    """`expression` equals `reference` once the right side has defined `name`."""

    expression: Node
    name: Symbol
    solve: Callable[[Node], Node]
    reference: Node

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        body = self.solve(right)
        actual = body if self.expression == self.name else Power(body, TWO)
        evaluation = Equal().evaluate(
            ev, self.reference, ev.context.cache.setdefault(actual, actual)
        )
        return replace(evaluation, template="the model gives {} and this gives {}")

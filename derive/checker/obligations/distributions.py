"""The obligations of `~` for a posterior, and for the distribution of a statistic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from derive.checker.binding import cues
from derive.checker.binding.context import Context
from derive.checker.binding.names import as_distribution
from derive.checker.binding.nodes import Density, Moment, get_names, get_variable, is_data_name
from derive.checker.binding.objectives import find_log_prior, iter_log_likelihoods
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity.failure import DETERMINED_FAMILIES
from derive.checker.obligations.relation import Obligation, Relation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import Evaluator
from derive.checker.verification.evaluation.values import UnsupportedError
from derive.checker.verification.predicates import Equal, Evaluation, UpToConstant
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Apply,
    Collection,
    Given,
    Multiply,
    Node,
    Symbol,
    add,
    strip_groups,
)

_PARENTS = {"ChiSquared": {"Normal"}, "Binomial": {"Bernoulli"}, "Gamma": {"Exponential"}}


def build_posterior_obligation(relation: Relation) -> Obligation | None:
    """`θ | x ~ Gamma(…)`, against likelihood times prior."""
    subject, model_factor = strip_groups(relation.left.node), relation.right.node
    if (
        not isinstance(subject, Given)
        or not isinstance(model_factor, Density)
        or len(subject.items) != 1
    ):
        return None
    variable = get_variable(subject.items[0])
    if variable and any(isinstance(index, Symbol) for index in variable.indices):
        return None  # The likelihood would hold every θ_i, and the prior only one.
    if variable is None or not (
        kernels := [*iter_posterior_kernels(relation.context, variable, subject.given)][:3]
    ):
        return None
    predicates = [_Posterior(kernel, subject.items[0], variable) for kernel in kernels]
    return Obligation(
        "posterior",
        predicates,
        [subject],
        [model_factor],
        confirmed=lambda test_result: "is proportional to the likelihood times the prior",
        refuted=lambda test_result: "this is not proportional to the likelihood times the prior",
        is_conclusive_with_small_fix=_is_posterior_refuted,
        is_conclusive_otherwise=_is_posterior_refuted,
    )


def iter_posterior_kernels(
    context: Context, variable: Symbol, given: Sequence[Node]
) -> Iterator[Node]:
    prior, observed = (
        find_log_prior(context, variable),
        list(filter(None, map(get_variable, given))),
    )
    has_data = any(map(is_data_name, get_names(Collection(tuple(given)))))
    if prior and has_data and not is_data_name(variable.name):
        logs = islice(iter_log_likelihoods(context, {variable.name}, observed), 2)
        yield from (Apply("exp", (add(log, prior),)) for log in logs)
    for known in () if has_data else context.list_densities():
        if prior and known.call.arguments == tuple(given) and variable in known.call.given:
            yield Multiply((known.call, Apply("exp", (prior,))))


def build_distribution_obligation(relation: Relation) -> Obligation | None:
    """`X̄ ~ N(μ, σ²/n)`, by its mean and variance, where the family is one that the model keeps."""
    if not isinstance(relation.right.node, Density):
        return None
    return Obligation(
        "distribution",
        [
            _SameMoments(
                Moment("expectation", (relation.left.node,)),
                Moment("variance", (relation.left.node,)),
            )
        ],
        [relation.left.node],
        [relation.right.node],
        confirmed=lambda test_result: "has this mean and variance under the model",
        refuted=lambda test_result: "this is not its mean and variance under the model",
        is_conclusive_with_small_fix=_is_posterior_refuted,
        is_conclusive_otherwise=partial(_is_exact_distribution, relation),
        base=frozenset([choices.DEFINITIONS]),
        barred=frozenset([choices.SAME_HATS, choices.AT_ESTIMATE, choices.BINARY]),
        max_interpretations=5,
    )


@dataclass(frozen=True)
class _Posterior:
    joint: Node
    point: Node
    variable: Symbol

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        model_factor = as_distribution(right)
        if not isinstance(model_factor, Density):
            raise UnsupportedError("it is not a distribution")
        return UpToConstant("factor", (self.variable,)).evaluate(
            ev, self.joint, replace(model_factor, point=self.point)
        )


@dataclass(frozen=True)
class _SameMoments:
    mean: Moment
    variance: Moment

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        model_factor = as_distribution(right)
        if not isinstance(model_factor, Density):
            raise UnsupportedError("it is not a distribution")
        for name, moment in (("mean", self.mean), ("variance", self.variance)):
            evaluation = Equal().evaluate(ev, moment, Moment(moment.kind, (model_factor,)))
            foreign = (
                evaluation.left.families
                - {model_factor.family}
                - _PARENTS.get(model_factor.family, set())
            )
            if evaluation.left.ambiguous or foreign:
                raise UnsupportedError(
                    "derive does not work out the distribution of this statistic"
                )
            if not evaluation.holds:
                return replace(evaluation, template=f"its {name} is {{}} and not {{}}")
        return replace(evaluation, vacuous=False)


def _is_exact_distribution(relation: Relation, failure: TestResult, fix: Fix | None) -> bool:
    """Return whether the model fixes the distribution, which the text does not call approximate."""
    model, stated, statement = failure.evaluation.left, failure.evaluation.right, relation.statement
    parameters = {
        *get_names(model_factor.density) for model_factor in relation.context.model_factors.values()
    }
    written = get_names(relation.left.node) | get_names(relation.right.node)
    assignments = (s for s in relation.context.scope.statements if s.signs == ["="])
    parameters -= {*get_names(s.operands[0].node) for s in assignments} - written  # As under H_0.
    return (
        not (model.ambiguous or model.out_of_scope or model.arrays or statement.hypothetical)
        and all(name.name in parameters for name in model.names | stated.names)
        and model.families | stated.families <= DETERMINED_FAMILIES
        and not cues.LEAVES_OUT.search(f"{statement.lead} {statement.trail}")
    )


def _is_posterior_refuted(failure: TestResult, fix: Fix | None) -> bool:
    model, stated = failure.evaluation.left, failure.evaluation.right
    is_plain = (
        not (model.ambiguous or model.out_of_scope or model.arrays)
        and model.families | stated.families <= DETERMINED_FAMILIES
    )
    return (
        is_plain
        and stated.names <= model.names
        and (fix is not None or stated.names == model.names)
    )

"""A relation as the first line of a derivation: the likelihood, its logarithm or its score."""

from dataclasses import replace
from functools import partial

from derive.checker.binding.context import get_head_key
from derive.checker.binding.nodes import (
    get_symbols,
    is_data_name,
    is_likelihood,
    is_probability,
    is_score,
)
from derive.checker.binding.objectives import iter_log_likelihoods
from derive.checker.binding.targets import get_target, list_variable_sets
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity import is_model_determined
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices
from derive.checker.verification.predicates import Against, Predicate, UpToConstant
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Apply,
    Call,
    Derivative,
    Divide,
    Negate,
    Node,
    Symbol,
    walk,
)


def build_likelihood_obligation(relation: Relation) -> Obligation | None:
    """The first line of a derivation has no row above it, but it has the model."""
    left, context = relation.left.node, relation.context
    target = get_target(left.body if isinstance(left, Derivative) else left)
    if (
        relation.position
        or target is None
        or not (is_likelihood(target.name) or is_score(target.name))
        or relation.sign not in ("=", ":=", "propto")
    ):
        return None
    if any(
        isinstance(node, Call) and (is_probability(node.head) or is_likelihood(node))
        for node in walk(relation.right.node)
    ):
        return None
    head = target.name.head if isinstance(target.name, Call) else target.name
    if any(
        not context.is_out_of_scope(old.statement)
        for old in context.functions.get(get_head_key(head), ())
    ):
        return None
    sets = list_variable_sets(relation.left.node, context)
    names = (
        {v.name for v in sets[0]}
        if sets
        else {s.name for s in get_symbols(relation.right.node) if not is_data_name(s.name)}
        - context.scope.sizes
    )
    size = Symbol(context.scope.sample)
    predicates: list[Predicate] = []
    stated = context.log_likelihood()
    logs = [stated[1]] if stated and not context.is_out_of_scope(stated[0].statement) else []
    for log in [*logs, *iter_log_likelihoods(context, names)][:3]:
        forms: tuple[Node, ...] = (
            log,
            Apply("exp", (log,)),
            Negate(log),
            Divide(log, size),
            Negate(Divide(log, size)),
        )
        if isinstance(target.name, Call) and is_score(target.name):
            forms = (Derivative(log, target.name.arguments[:1]),)
        elif isinstance(left, Derivative):
            forms = tuple(replace(left, body=form) for form in forms)
        predicates += map(Against, forms)
    if not predicates:
        return None
    return Obligation(
        "likelihood",
        predicates,
        [relation.left.node],
        relation.right.parses,
        confirmed=lambda test_result: "follows from the likelihood",
        refuted=lambda test_result: "this does not follow from the likelihood",
        is_conclusive_with_small_fix=partial(_is_conclusive, relation),
        is_conclusive_otherwise=is_never_conclusive,
        is_relevant=is_model_determined,
        barred=choices.OF_NOTATION,
        max_interpretations=6,
    )


def build_likelihood_kernel_obligation(relation: Relation) -> Obligation | None:
    obligation, sets = (
        build_likelihood_obligation(relation),
        list_variable_sets(relation.left.node, relation.context),
    )
    if obligation is None or not sets or isinstance(relation.left.node, Derivative):
        return None
    references = [predicate.reference for predicate in obligation.predicates]  # type: ignore[attr-defined]
    obligation.predicates = [
        Against(
            r,
            UpToConstant(
                "factor" if isinstance(r, Apply) and r.function == "exp" else "term", sets[0]
            ),
        )
        for r in references
    ]
    obligation.confirmed = lambda test_result: "follows from the likelihood, up to a constant"
    return obligation


def _is_conclusive(relation: Relation, failure: TestResult, fix: Fix | None) -> bool:
    if fix is None or fix.edit.whole or relation.sign == "propto":
        return False
    is_derivative = is_score(relation.left.node) or isinstance(
        relation.left.node, Derivative
    )  # Any multiple of one has the same roots.
    return fix.edit.kind == "sign" or not is_derivative

"""Dispatch a relation to the first rule that gives it a verdict."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from derive.checker.binding.nodes import (
    contains,
    get_names,
    get_variable,
    is_estimate,
    is_literal,
    is_probability,
    is_zero,
)
from derive.checker.binding.targets import EQUALITIES, get_target
from derive.checker.diagnostics import verdicts
from derive.checker.diagnostics.abbreviations import infer_abbreviation
from derive.checker.diagnostics.coincidences import detect_coincidence, locate_inconsistent_operand
from derive.checker.diagnostics.definitions import report_inconsistent_definition
from derive.checker.diagnostics.refutations import (
    refute_closed_identity,
    refute_universal,
    report_captured_variable,
    report_design_matrix_mismatch,
    report_missing_normalizer,
    report_misused_index,
)
from derive.checker.diagnostics.theorems import check_stated_estimate
from derive.checker.diagnostics.undecided import (
    build_given,
    build_unchecked,
    classify_condition,
    classify_definition,
    classify_unconfirmed_equation,
    explain_undecided,
    report_undecided,
)
from derive.checker.diagnostics.verdicts import Attempt
from derive.checker.obligations.assertions import (
    classify_non_assertion,
    is_divergence_bound,
    is_inequality_condition,
    is_plug_in,
    is_universal,
)
from derive.checker.obligations.definitions import find_restated_definition, is_fresh
from derive.checker.obligations.distributions import (
    build_distribution_obligation,
    build_posterior_obligation,
)
from derive.checker.obligations.equations import build_solution_obligation
from derive.checker.obligations.estimates import build_estimate_obligation, build_maximum_obligation
from derive.checker.obligations.identities import (
    build_constant_obligation,
    build_identity_obligation,
)
from derive.checker.obligations.likelihoods import (
    build_likelihood_kernel_obligation,
    build_likelihood_obligation,
)
from derive.checker.obligations.marginals import (
    build_marginal_obligation,
    build_normalization_obligation,
    is_named_density,
)
from derive.checker.obligations.multipliers import build_multiplier_obligation
from derive.checker.obligations.named import build_named_obligation
from derive.checker.obligations.named_formulas import (
    build_named_density_obligation,
    build_named_loss_obligation,
)
from derive.checker.obligations.numbers import build_substitution_obligation
from derive.checker.obligations.optima import (
    build_inequality_obligation,
    build_optimum_obligation,
    get_optimum,
    is_argmax,
)
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.obligations.textbook_rules import (
    build_bayes_obligation,
    build_chain_rule_obligation,
)
from derive.checker.verification.evaluation.values import COMPARISONS
from derive.syntax.tree import (
    BigOperator,
    Blank,
    Call,
    Chain,
    Collection,
    Derivative,
    Dots,
    Given,
    Matrix,
    Node,
    Symbol,
    Unreadable,
    get_children,
    get_items,
    strip_groups,
)

ObligationBuilder = Callable[[Relation], Obligation | None]
_BUILDERS: tuple[ObligationBuilder, ...] = (
    build_likelihood_obligation,
    build_solution_obligation,
    build_identity_obligation,
    build_estimate_obligation,
    build_marginal_obligation,
    build_multiplier_obligation,
    build_bayes_obligation,
    build_named_obligation,
    build_named_density_obligation,
    build_named_loss_obligation,
    build_chain_rule_obligation,
)
_CONSTANT_BUILDERS: tuple[ObligationBuilder, ...] = (
    build_constant_obligation,
    build_likelihood_kernel_obligation,
)


def check_relation(relation: Relation) -> CheckResult:
    return next(check_result for rule in _RULES if (check_result := rule(relation)))


def _check_readable(relation: Relation) -> CheckResult | None:
    if isinstance(relation.right.node, Unreadable):
        return build_unchecked(f"could not be read: {relation.right.node.reason}", "unread")
    if isinstance(relation.right.node, Blank) or isinstance(relation.trusted.node, Blank):
        return build_unchecked("one side is missing", "unread")
    if isinstance(relation.trusted.node, Unreadable):
        return build_unchecked(f"the left side could not be read: {relation.trusted.node.reason}")
    return None


def _is_name(node: Node) -> bool:
    node = strip_groups(node)
    names = node.items if isinstance(node, Given) else get_items(node)
    return all(map(get_variable, names)) or bool(get_target(node))


def _check_declaration(relation: Relation) -> CheckResult | None:
    left, right, sign = relation.left.node, relation.right.node, relation.sign
    is_range = not set(relation.statement.signs) & {"=", "propto", "approx"}
    if sign == "in":
        return build_given("a range or a shape", "range")
    if sign in ("to", "other"):
        return (
            build_given("a limit, an assignment or a property")
            if _is_name(left) or get_names(right) & {"R"}
            else build_unchecked("derive does not decide this kind of relation")
        )
    is_range |= (
        isinstance(left, Symbol)
        and isinstance(right, Symbol)
        and not relation.context.get_definition(left)
    )
    if sign in COMPARISONS and sign != "=" and is_range and not contains(left, Derivative):
        is_bound = (_is_name(left) and not isinstance(left, Call)) or (
            _is_name(right)
            and not isinstance(right, Call)
            and (is_literal(left) or relation.position > 0)
        )
        is_theorem = is_universal(relation) or is_divergence_bound(relation)
        if not is_theorem and (is_bound or (is_zero(right) and get_names(left))):
            return build_given("a range or a condition", "range")
    if (
        sign in EQUALITIES
        and _is_name(left)
        and isinstance(right, Collection)
        and not relation.position
        and (
            right.brackets in ("", "{}")
            or not is_fresh(relation, relation.left)
            or contains(right, BigOperator)
        )
    ):
        return build_given("a list of values")
    if sign in EQUALITIES and isinstance(left, Collection) and not left.brackets and _is_name(left):
        return build_given("a list of values")
    return None


def _is_point_mass(node: Node) -> bool:
    is_probability_call = isinstance(node, Call) and is_probability(node.head)
    return is_probability_call and isinstance(get_children(node)[-1], Chain)


def _check_common_value(relation: Relation) -> CheckResult | None:
    """`a = b = 1`."""
    *names, value = (operand.node for operand in relation.statement.operands)
    is_plain = all(
        (isinstance(name, Symbol) and not is_estimate(name)) or _is_point_mass(name)
        for name in names
    ) and (all(isinstance(name, Symbol) for name in names) or not relation.context.model_factors)
    if len(names) > 1 and is_plain and is_literal(value) and set(relation.statement.signs) == {"="}:
        return build_given("a value", "value")
    return None


def _check_distribution(relation: Relation) -> CheckResult | None:
    if relation.sign != "~":
        return None
    if obligation := build_posterior_obligation(relation):
        return _check_obligations(relation, [obligation]) or build_unchecked(
            "it could not be matched with the likelihood and the prior"
        )
    subject = strip_groups(relation.left.node)
    if isinstance(subject, Matrix) and all(
        isinstance(i, Symbol | Dots) for row in subject.rows for i in row.items
    ):
        return build_given("a model statement", "distribution")
    variable = get_variable(subject)
    definition = variable and relation.context.get_definition(variable)
    is_derived = variable and (
        "bar" in variable.marks
        or "hat" in variable.marks
        or (
            definition
            and not relation.context.is_out_of_scope(definition.statement)
            and not isinstance(definition.body, Matrix)
        )
    )
    if is_derived or not _is_name(subject):
        check_result = _check_obligations(relation, [build_distribution_obligation(relation)])
        return check_result or build_unchecked(
            "derive does not work out the distribution of this statistic", "distribution"
        )
    return build_given("a model statement", "distribution")


def _check_inequality(relation: Relation) -> CheckResult | None:
    if relation.sign not in COMPARISONS or relation.sign == "=":
        return None
    attempts: list[Attempt] = []
    obligation = build_inequality_obligation(relation)
    check_result = _check_obligations(relation, [obligation], attempts) or refute_universal(
        relation, obligation
    )
    is_contingent = (
        check_result.verdict == "conditional"
        if check_result
        else any(result.failures or result.inconclusive_reason for _, result in attempts)
    )
    if is_contingent and is_inequality_condition(relation):
        return build_given("a condition", "range")
    return check_result or build_unchecked(
        explain_undecided(relation, attempts)
        if not attempts[0][1].failures
        else "it does not hold for all values, so it may be a condition"
    )


def _check_optimum(relation: Relation) -> CheckResult | None:
    first, second = get_optimum(relation.trusted.node), get_optimum(relation.right.node)
    if not first and not second:
        return None
    notes: tuple[str, ...] = ()
    if second and not second.operator.startswith("arg") and is_argmax(relation):
        notes = (
            f"{second.operator} is read as arg {second.operator}: it is equated to a parameter",
        )
    attempts: list[Attempt] = []
    obligations = (
        [build_optimum_obligation(relation)] if second else [build_estimate_obligation(relation)]
    )
    check_result = _check_obligations(relation, obligations, attempts)
    if (
        check_result is None
        and not second
        and (name := get_variable(relation.right.node))
        and is_estimate(name)
    ):
        check_result = build_given("names an optimum", "objective")
    if check_result is None and not first and _is_name(relation.left.node):
        check_result = build_given("defines an optimum", "objective")
    check_result = check_result or build_unchecked(
        explain_undecided(relation, attempts)
        if attempts
        else "derive does not compute this optimum",
        "objective",
    )
    check_result.notes += notes
    return check_result


def _check_equality(relation: Relation) -> CheckResult:
    attempts: list[Attempt] = []
    if refuted := _refute_stated_maximum(relation):
        return refuted
    if check_result := _confirm_as_written(relation) or _confirm_any(
        relation, (meaning(relation) for meaning in _BUILDERS), attempts
    ):
        check_stated_estimate(relation, check_result)
        return report_missing_normalizer(relation, check_result) or check_result
    return (
        verdicts.detect_propagated_error(relation, attempts)
        or _confirm_any(
            relation, [build_substitution_obligation(relation)] if is_plug_in(relation) else [], []
        )
        or report_misused_index(relation)
        or report_captured_variable(relation)
        or classify_condition(relation, attempts)
        or infer_abbreviation(relation, attempts)
        or report_inconsistent_definition(relation, attempts)
        or verdicts.report_with_small_fix(relation, attempts)
        or _accept_dropped_constant(relation, verdicts.report_without_small_fix(relation, attempts))
        or refute_closed_identity(relation, attempts)
        or report_design_matrix_mismatch(relation)
        or _confirm_any(relation, [build_substitution_obligation(relation)], [])
        or _check_normalization(relation, classify_definition(relation, attempts))
        or classify_unconfirmed_equation(relation, attempts)
        or report_undecided(relation, attempts)
    )


def _refute_stated_maximum(relation: Relation) -> CheckResult | None:
    obligation = build_maximum_obligation(relation)
    if obligation is None or (result := verdicts.verify_obligation(relation, obligation)).success:
        return None
    attempts = [(obligation, result)]
    return verdicts.report_with_small_fix(relation, attempts) or verdicts.report_without_small_fix(
        relation, attempts
    )


def _check_normalization(
    relation: Relation, check_result: CheckResult | None
) -> CheckResult | None:
    obligation = (
        build_normalization_obligation(relation)
        if check_result and check_result.verdict == "given"
        else None
    )
    if obligation is None:
        return check_result
    result = verdicts.verify_obligation(relation, obligation)
    if result.success is None:
        return verdicts.report_with_small_fix(relation, [(obligation, result)]) or check_result
    if is_named_density(relation):
        return check_result  # Unit mass does not show that it is the density of that family.
    return verdicts.build_confirmation(relation, obligation, result.success)


def _accept_dropped_constant(
    relation: Relation, check_result: CheckResult | None
) -> CheckResult | None:
    """Confirm a likelihood that omits a whole constant term or factor."""
    if check_result and check_result.fix and not check_result.fix.edit.whole:
        return check_result
    return (
        _confirm_any(relation, (meaning(relation) for meaning in _CONSTANT_BUILDERS), [])
        or check_result
    )


def _confirm_as_written(relation: Relation) -> CheckResult | None:
    """Confirm an identity under the default interpretation, before costlier obligations."""
    obligation, restated = build_identity_obligation(relation), find_restated_definition(relation)
    is_derived = restated is not None and restated.confirmed and not relation.statement.implied
    return _confirm_any(
        relation,
        [obligation and replace(obligation, max_interpretations=3 if is_derived else 1)],
        [],
    )


def _confirm_any(
    relation: Relation, obligations: Iterable[Obligation | None], attempts: list[Attempt]
) -> CheckResult | None:
    for obligation in filter(None, obligations):
        result = verdicts.verify_obligation(relation, obligation)
        if result.success:
            locate_inconsistent_operand(relation, obligation, result)
            confirmed = verdicts.build_confirmation(relation, obligation, result.success)
            return detect_coincidence(relation, obligation, result) or confirmed
        attempts.append((obligation, result))
    return None


def _check_obligations(
    relation: Relation,
    obligations: Sequence[Obligation | None],
    attempts: list[Attempt] | None = None,
) -> CheckResult | None:
    attempts = [] if attempts is None else attempts
    return (
        _confirm_any(relation, obligations, attempts)
        or verdicts.detect_propagated_error(relation, attempts)
        or verdicts.report_with_small_fix(relation, attempts)
        or verdicts.report_without_small_fix(relation, attempts)
    )


_RULES: tuple[Callable[[Relation], CheckResult | None], ...] = (
    classify_non_assertion,
    _check_readable,
    _check_declaration,
    _check_common_value,
    _check_distribution,
    _check_inequality,
    _check_optimum,
    _check_equality,
)

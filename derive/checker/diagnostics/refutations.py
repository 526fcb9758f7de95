"""Refutations that need no fix, because the document determines every symbol in the claim."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from derive.checker.binding import cues
from derive.checker.binding.arrays import is_inverse
from derive.checker.binding.conventions import STRUCTURED_LETTERS
from derive.checker.binding.nodes import (
    Density,
    Moment,
    contains,
    count_nodes,
    fold_case,
    format_symbol,
    get_arguments,
    get_bound_indices,
    get_free_indices,
    get_names,
    get_symbols,
    get_variable,
    is_estimate,
    is_literal,
    is_posterior,
    is_probability,
    is_word,
)
from derive.checker.binding.targets import get_target
from derive.checker.diagnostics.hypotheses import find_sufficient_hypothesis
from derive.checker.diagnostics.verdicts import Attempt, build_error, iter_conclusive_failures
from derive.checker.fixes.edits import Edit
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity.failure import FailureContext, has_operand_equation
from derive.checker.obligations.assertions import (
    is_divergence_bound,
    is_equation_to_solve,
    is_universal,
)
from derive.checker.obligations.definitions import find_restated_definition
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.verification.counterexamples import describe_evaluation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError
from derive.checker.verification.generalization import Domain, find_counterexample
from derive.checker.verification.probability.information import is_named_divergence
from derive.checker.verification.probability.statistics import is_risk
from derive.checker.verification.tester import ONLY_AS_NUMBERS, TestCase, TestResult
from derive.errors import Span
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Chain,
    Collection,
    Derivative,
    Divide,
    Dots,
    Group,
    Integral,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    Unreadable,
    add,
    get_children,
    get_factors,
    strip_groups,
    walk,
)

_RELATION = re.compile("=")
_MIN_INTERPRETATIONS = 4  # That must have failed, if the step budget ends the search.
_ORDINARY_CHOICES = frozenset([choices.DEFINITIONS, choices.NUMBERS])


def refute_closed_identity(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """Report an asserted identity that fails although no unstated fact could make it true."""
    if (
        relation.context.errors
        or relation.sign not in ("=", "propto")
        or relation.statement.hypothetical
    ):
        return None
    identities = [
        (obligation, result) for obligation, result in attempts if obligation.role == "identity"
    ]
    for obligation, result in identities:
        if result.inconclusive_reason == ONLY_AS_NUMBERS and _has_declared_matrices(
            relation, result.failures[:1]
        ):
            result = replace(result, inconclusive_reason="")
        for _, failures in iter_conclusive_failures(relation, [(obligation, result)]):
            for failure in failures:
                is_searched = not result.is_partial or len(result.failures) >= _MIN_INTERPRETATIONS
                if is_searched and _is_closed(relation, failure):
                    return find_sufficient_hypothesis(relation, failure) or build_error(
                        relation, obligation, failure, None
                    )
    return None


def _is_closed(relation: Relation, failure: TestResult) -> bool:
    evidence = FailureContext(relation, find_restated_definition(relation), failure)
    both = evidence.both
    if both.out_of_scope or not failure.test_case.interpretation <= _ORDINARY_CHOICES:
        return False
    if relation.right.is_recovered or relation.trusted.is_recovered:
        return False
    if choices.NUMBERS not in failure.test_case.interpretation and not both.names.isdisjoint(
        relation.context.numbers
    ):
        return False
    if any(is_word(name.name) or name.font == "macro" for name in both.names):
        return False
    if _is_contradicted_by_next_line(evidence):
        return True
    return not relation.context.scope.may_depend_on_prose(relation.statement) and (
        _is_model_quantity(evidence) or _is_general_identity(evidence)
    )


def _is_model_quantity(e: FailureContext) -> bool:
    """Return whether the left side is a moment, a probability or a density that the model fixes."""
    context, quantity = e.relation.context, e.name or e.left
    is_density = isinstance(quantity, Call) and is_probability(quantity.head)
    is_quantity = (
        is_density
        or isinstance(quantity, Moment)
        or (isinstance(quantity, Call) and (is_risk(quantity) or quantity.head.name == "I"))
    )
    if isinstance(e.left, Call) and is_named_divergence(e.left):
        return not e.both.ambiguous and e.after.names <= e.before.names
    if (
        not is_quantity
        or e.both.ambiguous
        or e.restated
        or not e.before.families
        or e.relation.position
    ):
        return False
    model_factors = [
        model_factor
        for model_factor in context.model_factors.values()
        if model_factor.density.family in e.before.families
    ]
    parameters = {*get_names(model_factor.density) for model_factor in model_factors}
    if is_density:
        is_renamed = isinstance(e.right, Density) and not is_posterior(e.left)
        if is_renamed or not e.after.names <= e.before.names or e.relation.sign != "=":
            return False
        parameters |= {name.name for name in e.before.names if "()" not in name.marks}
    if isinstance(e.left, Moment) and e.left.given:  # A posterior moment depends on the data.
        parameters |= {fold_case(model_factor.variable.name) for model_factor in model_factors}
    is_current = all(
        e.relation.statement.number - model_factor.statement.number <= 8
        for model_factor in model_factors
    )
    is_condition = cues.STATES_A_CONDITION.search(e.relation.statement.lead.rpartition(" _ ")[2])
    return (
        is_current
        and not is_condition
        and not (is_literal(e.right) and e.before.names)
        and all(
            name.name in parameters and not name.marks
            for name in e.both.names
            if not (e.relation.sign == "=" and isinstance(e.right, Density) and "()" in name.marks)
        )
    )


def _is_contradicted_by_next_line(e: FailureContext) -> bool:
    """Return whether, in a = b = c, c equals a. Then b is at fault, with or without a fix."""
    relation, test_case = e.relation, e.failure.test_case
    operands, signs = (
        relation.statement.operands[relation.position + 2 :],
        relation.statement.signs[relation.position + 1 :],
    )
    if signs[:1] != ["="] or e.both.ambiguous or e.both.arrays or e.before.names != e.after.names:
        return False
    relation.tester.reset_budget()
    try:
        return relation.tester.is_satisfied(test_case._replace(right=operands[0].node))
    except BudgetExhaustedError:
        return False


def _is_general_identity(e: FailureContext) -> bool:
    """Return whether both sides are compound expressions in the same unconstrained symbols."""
    is_application = isinstance(e.name, Call) and not all(map(get_variable, get_arguments(e.name)))
    if (
        (e.name is not None and not is_application)
        or is_equation_to_solve(e.relation)
        or e.relation.sign != "="
    ):
        return False
    if e.relation.is_calculation and not _has_declared_matrices(e.relation, [e.failure]):
        return False
    if e.both.arrays and not _has_declared_matrices(e.relation, [e.failure]):
        return False
    is_compound = min(count_nodes(e.left), count_nodes(e.right)) > 2 and not e.is_copy
    variables = e.relation.state.reader.words.variables
    may_be_call = any(
        isinstance(head, Symbol) and isinstance(bracket, Group) and head.name not in variables
        for node in e.nodes
        for head, bracket in pairwise(get_factors(node))
    )
    return is_compound and _has_same_free_symbols(e) and not (e.both.piecewise or may_be_call)


def _has_same_free_symbols(e: FailureContext, *, allows_densities: bool = False) -> bool:
    if e.before.names != e.after.names and not allows_densities:
        return False
    before, after = (
        {n for n in trace.names if "()" not in n.marks} for trace in (e.before, e.after)
    )
    has_moments = all(contains(operand, Moment) for operand in (e.left, e.right))
    functions = {name for name in e.both.names if "()" in name.marks and name.name != "integral"}
    if functions and not (allows_densities and all(map(is_probability, functions))):
        return False
    return (
        before == after
        and (has_moments or allows_densities or not e.both.ambiguous)
        and not any(name.marks or is_estimate(name) for name in before)
        and not any(isinstance(index, Number | Add) for name in before for index in name.indices)
        and not has_operand_equation(e)
    )


def _has_declared_matrices(relation: Relation, failures: Sequence[TestResult]) -> bool:
    """Return whether the claim has matrices, each declared and with no special role."""
    scope = relation.context.scope
    arrays = {
        *failure.evaluation.left.arrays | failure.evaluation.right.arrays for failure in failures
    }
    return bool(arrays) and all(
        symbol.name == "I"
        or scope.declarations.get(symbol.name, "general")
        or (
            (scope.shapes.is_declared(symbol) or scope.declarations.get(symbol.name, "matrix"))
            and symbol.name not in STRUCTURED_LETTERS
        )
        for symbol in arrays
    )


def is_reversed_inequality(relation: Relation, failure: TestResult) -> bool:
    """Return whether an inequality that failed at every point is in free symbols only."""
    evidence = FailureContext(relation, None, failure)
    if is_divergence_bound(relation):
        return not evidence.both.definitions and not evidence.both.families
    is_asserted = not (relation.statement.hypothetical or relation.statement.implied)
    return (
        is_asserted
        and relation.right.formula.display
        and min(count_nodes(evidence.left), count_nodes(evidence.right)) > 2
        and not (evidence.both.arrays or evidence.both.definitions)
        and any(
            contains(operand, Moment, BigOperator, Integral)
            for operand in (evidence.left, evidence.right)
        )
        and _has_same_free_symbols(evidence, allows_densities=True)
    )


def refute_universal(relation: Relation, obligation: Obligation) -> CheckResult | None:
    """Report a claim about all real numbers that fails for some."""
    if not is_universal(relation):
        return None
    test_case = TestCase(
        obligation.predicates[0],
        obligation.lefts[0],
        obligation.rights[0],
        choices.DEFAULT_INTERPRETATION,
    )
    names = frozenset(map(fold_case, get_names(test_case.left) | get_names(test_case.right)))
    counterexample = find_counterexample(relation.tester, test_case, Domain(negative=names))
    if counterexample is None:
        return None
    example = describe_evaluation(counterexample.failure.evaluation)
    message = "this does not hold for all real values"
    return CheckResult("wrong", message, counterexample=example, role=obligation.role)


def report_missing_normalizer(relation: Relation, check_result: CheckResult) -> CheckResult | None:
    """Report `=` between a posterior and a kernel that has no normalizing factor."""
    left, right, statement = relation.trusted.node, relation.right.node, relation.statement
    if (
        not (check_result.is_confirmed and check_result.is_unnormalized and is_posterior(left))
        or relation.position
    ):
        return None
    assert isinstance(left, Call)
    variables = get_names(Collection(left.arguments))
    is_kernel = len(get_factors(right)) > 1 and all(
        variables & get_names(factor) and isinstance(factor, Call | Power | Apply | BigOperator)
        for factor in get_factors(right)
    )
    has_denominator = contains(right, Integral) or any(
        isinstance(factor, Power) and isinstance(factor.exponent, Negate) and contains(factor, Call)
        for factor in get_factors(right)
    )
    if relation.sign != "=" or not is_kernel or has_denominator or statement.is_denied:
        return None
    if relation.context.scope.may_depend_on_prose(statement) or cues.PROPORTIONAL.search(
        f"{statement.lead} {statement.trail}"
    ):
        return None
    message = "this is only proportional to the posterior: it lacks the normalizing constant"
    fix = None
    start = relation.left.span.end if relation.left.formula is relation.right.formula else 0
    if check_result.test_result and (
        sign := _RELATION.search(relation.right.formula.text, start, relation.right.span.start)
    ):
        edit = Edit("relation", Span(*sign.span()), r"\propto", right)
        fix = Fix(relation.right, edit, right, check_result.test_result)
    return CheckResult(
        "wrong", message, fix=fix, error="relation", role="identity", code="missing-normalizer"
    )


def report_misused_index(relation: Relation) -> CheckResult | None:
    """Report an index that is used outside its sum, or a sum over an index that its terms lack."""
    statement, right = relation.statement, relation.right.node
    if (
        statement.is_denied
        or relation.right.is_recovered
        or contains(right, Dots, Unreadable, Derivative)
    ):
        return None
    outer = {
        *get_free_indices(operand.node) | _list_function_indices(operand.node)
        for operand in statement.operands[: relation.position + 1]
    }
    stray = (get_free_indices(right) & relation.context.scope.running) - outer
    for operator in (n for n in walk(right) if isinstance(n, BigOperator)):
        if operator.operator not in ("sum", "product") or not isinstance(operator.below, Chain):
            continue
        bound, used = (
            get_bound_indices(operator),
            get_free_indices(operator.body) & relation.context.scope.running,
        )
        if (
            len(bound) > 1
            or not isinstance(operator.below.members[-1], Number)
            or operator.below.signs != ("=",)
            or any(s.font == "macro" for s in get_symbols(right))
        ):
            continue
        (letter,) = bound
        if (
            letter in stray
            and letter in used
            and not statement.conditions
            and get_target(relation.head.node)
        ):
            message = f"the index ${letter}$ is used outside the {operator.operator} that binds it"
            return CheckResult("wrong", message, role="definition", code="unbound-index")
        free = used & get_free_indices(right)
        if (
            letter not in get_names(operator.body)
            and free
            and (free <= stray or _is_denominator(operator, right))
        ):
            message = (
                f"this {operator.operator} runs over ${letter}$, but its terms are in "
                f"${min(free)}$ and do not depend on ${letter}$"
            )
            return CheckResult("wrong", message, role="definition", code="unused-index")
    return None


def report_design_matrix_mismatch(relation: Relation) -> CheckResult | None:
    """Report a product that exists only if the design matrix is square."""
    if relation.statement.is_denied or not relation.context.scope.shapes.has_design_matrix_mismatch(
        relation.right.node
    ):
        return None
    if not any(
        is_inverse(node) and isinstance(strip_groups(get_children(node)[0]), Multiply)
        for node in walk(relation.right.node)
    ):
        return None
    message = "shape mismatch: this product exists only if the design matrix is square"
    return CheckResult("wrong", message, error="shape", role="definition", code="shape-mismatch")


def report_captured_variable(relation: Relation) -> CheckResult | None:
    """Report a limit `n → n`, or a sum that binds the index of the derivative on the left."""
    for node in walk(
        relation.right.node if relation.position else add(relation.left.node, relation.right.node)
    ):
        match node:
            case BigOperator("limit", _, Chain((Symbol() as variable, target), ("to",))) if (
                variable == target
            ):
                message = f"the limit takes ${format_symbol(variable)}$ to itself"
                return CheckResult("wrong", message, code="undefined-value")
    left, right = strip_groups(relation.trusted.node), relation.right.node
    if (
        not isinstance(left, Derivative)
        or len(left.variables) != 1
        or not isinstance(right, BigOperator)
    ):
        return None
    captured = get_free_indices(left.variables[0]) & get_bound_indices(right)
    if right.operator != "sum" or not isinstance(right.below, Chain) or not captured:
        return None
    if not any(
        isinstance(node, Derivative) and node.variables == left.variables for node in walk(right)
    ):
        return None
    message = f"this sum binds ${min(captured)}$, which is the index of the variable on the left"
    return CheckResult("wrong", message, code="unbound-index")


def _list_function_indices(node: Node) -> set[str]:
    """Return the letters that are arguments on a left side, as k is in P(y = k)."""
    return {*get_names(part) for part in walk(node) if isinstance(part, Call)} - {
        *get_bound_indices(part) for part in walk(node) if isinstance(part, BigOperator)
    }


def _is_denominator(operator: BigOperator, root: Node) -> bool:
    return any(isinstance(node, Divide) and node.denominator is operator for node in walk(root))

"""A relation that is neither confirmed nor refuted is given, or unchecked for a reason."""

from collections.abc import Sequence

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Density,
    Moment,
    contains,
    count_nodes,
    fold_case,
    format_symbol,
    get_arguments,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_literal,
    is_posterior,
    is_probability,
    is_score,
    is_word,
    is_zero,
    strip_estimate_marks,
)
from derive.checker.binding.scope import STAR
from derive.checker.binding.targets import EQUALITIES, get_estimate, get_target
from derive.checker.diagnostics.factorizations import classify_factorization
from derive.checker.diagnostics.verdicts import Attempt
from derive.checker.obligations.assertions import is_variant_definition
from derive.checker.obligations.definitions import (
    find_implicit_definition,
    find_restated_definition,
    is_fresh,
)
from derive.checker.obligations.estimates import is_stated_optimum
from derive.checker.obligations.relation import CheckResult, Relation, Role
from derive.checker.verification.evaluation.arguments import get_argument_name
from derive.checker.verification.evaluation.evaluator import Trace
from derive.checker.verification.evaluation.values import get_max_magnitude
from derive.checker.verification.solutions import SameSolution
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Derivative,
    Integral,
    Node,
    Symbol,
    strip_groups,
    walk,
)

_MAX_RESTATEMENT_DISTANCE = 8  # Statements.
_UNCONFIRMED_MAXIMUM = "it is stated to be a maximum, but no model or equation confirms that"
_UNCONFIRMED_POSTERIOR = "this posterior could not be worked out from the model"
_ASSUMED = "it does not follow from the rules of probability, so it is taken as an assumption"
_FILLED_IN = "the values that are put in here are not all given in formulas"
_REDEFINED = "it differs from what this name meant before, so it is taken as a new definition"


def build_given(message: str, role: Role = "") -> CheckResult:
    return CheckResult("given", message, role=role)


def build_unchecked(message: str, role: Role = "") -> CheckResult:
    return CheckResult("unchecked", message, role=role)


def classify_condition(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """A derivative is set to zero, or something is supposed."""
    operands = [operand.node for operand in relation.statement.operands[: relation.position + 2]]
    is_set = is_zero(relation.right.node) or (is_zero(relation.left.node) and not relation.position)
    has_derivative = is_score(operands[0]) or any(contains(node, Derivative) for node in operands)
    is_step = any(
        obligation.role == "step" and any(map(obligation.is_relevant, result.failures))
        for obligation, result in attempts
    )
    if is_set and (has_derivative or (relation.sign == "!=!" and not is_step)):
        return build_given("set to zero", "condition")
    match relation.left.node:
        case BigOperator("sum", Symbol(_, (_, *_)) as entry) if not relation.is_calculation:
            is_total = relation.right.node in (ONE, ZERO) or get_names(relation.right.node) <= {
                "n",
                "N",
            }
            if (
                is_total
                and not relation.context.get_definition(entry)
                and not is_step
                and count_nodes(relation.right.node) == 1
            ):
                return build_given("a constraint", "equation")
    if relation.is_calculation or (is_step and not relation.statement.hypothetical):
        return None
    if _is_a_value_of_the_data(relation, attempts):
        return build_given("a value that the data have", "statistic")
    if relation.statement.hypothetical and not get_target(relation.left.node):
        return build_given("a supposition", "equation")
    return None


def _is_a_value_of_the_data(relation: Relation, attempts: Sequence[Attempt]) -> bool:
    """Σ x_i² = 400."""
    evaluations = (
        f.evaluation
        for obligation, r in attempts
        if obligation.role == "identity"
        for f in r.failures
    )
    plain = next(evaluations, None)
    is_statistic = isinstance(relation.left.node, BigOperator) or (plain and plain.left.arrays)
    if not (plain and is_statistic) or get_names(relation.right.node):
        return False
    entries = [name for name in plain.left.names if name.indices[-1:] == (STAR,)]
    is_free = not any(
        relation.context.get_definition(name) or "()" in name.marks for name in entries
    )
    return (
        bool(entries)
        and is_free
        and not is_zero(relation.right.node)
        and any(map(get_max_magnitude, plain.quoted[:1]))
    )


def classify_definition(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    target, right = get_target(relation.trusted.node), relation.right.node
    if is_stated_optimum(relation) and not is_literal(right):
        return build_unchecked(_UNCONFIRMED_MAXIMUM, "definition")
    is_asserted = not (relation.position or relation.statement.hypothetical)
    if target and is_asserted and _is_solution(relation, target.name, attempts):
        return build_unchecked(explain_undecided(relation, attempts), "definition")
    if relation.sign == "approx" and is_fresh(relation, relation.trusted):
        return build_given("an approximate value")
    may_define = (
        target
        and relation.sign in (*EQUALITIES, "propto")
        and not (relation.position and is_literal(right))
    )
    is_naming = relation.sign in ("=", ":=", "=:") and _is_naming(relation)
    check_result = _classify_definition(relation, attempts) if may_define else None
    if is_naming and not (check_result and check_result.verdict == "given"):
        is_last = (
            relation.right is relation.statement.operands[-1]
        )  # Otherwise the next operand defines it.
        return build_given("a definition", "naming" if is_last else "")
    if check_result:
        return check_result
    if _is_moment_assumption(relation):
        return build_given("an assumption about a moment", "equation")
    if relation.sign == ":=":
        return build_given("a definition")
    if not relation.is_calculation and is_literal(right) and _has_no_formula(relation, attempts):
        return build_given("a value", "value")
    if (implicit := find_implicit_definition(relation)) and isinstance(implicit.target, Symbol):
        message = f"it is taken to define ${format_symbol(implicit.target)}$"
        is_worked = any(
            contains(operand.node, Moment, Derivative) for operand in relation.statement.operands
        )
        return (build_unchecked if is_worked else build_given)(message, "implicit")
    return build_given("a condition", "condition") if relation.sign == "!=!" else None


def _classify_definition(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """A name that had a meaning is given a new one only where something says so."""
    failures = [
        *result.failures for obligation, result in attempts if obligation.role == "identity"
    ]
    old = failures[0].evaluation.left if failures else Trace()
    is_arbitrary = any("()" in name.marks for name in old.names) and (
        old.out_of_scope or not (old.families or old.definitions)
    )
    is_marginal = any(
        obligation.role == "marginal" and result.failures for obligation, result in attempts
    )
    if (
        is_arbitrary
        and relation.sign != ":="
        and (is_marginal or _is_probability_relation(relation.trusted.node, relation.right.node))
    ):
        return classify_factorization(relation) or build_unchecked(_ASSUMED, "definition")
    if (
        is_arbitrary
        and relation.context.model_factors
        and is_posterior(relation.trusted.node)
        and contains(relation.right.node, Density)
    ):
        return build_unchecked(_UNCONFIRMED_POSTERIOR, "definition")
    is_announced = (
        relation.sign == ":="
        or relation.statement.hypothetical
        or is_literal(relation.right.node)
        or cues.REDEFINES.search(relation.statement.lead)
    )
    is_new = not relation.position and (
        not failures or old.out_of_scope or is_announced or _is_of_another_model(relation, failures)
    )
    if is_fresh(relation, relation.trusted) or is_arbitrary or is_new:
        return build_given("a definition", "definition")
    if relation.position:
        return None
    match relation.right.node:
        case Add((first, *_)) if first == relation.left.node and not relation.statement.implied:
            return build_given("an update")
    if _is_second_definition(relation, failures):
        return CheckResult(
            "given", "a new definition of this name", role="definition", code="redefinition"
        )
    return build_unchecked(
        _REDEFINED if get_names(relation.right.node) else _FILLED_IN, "definition"
    )


def _is_second_definition(relation: Relation, failures: Sequence[TestResult]) -> bool:
    """Return whether a plain name gets a formula that does not restate its previous one.

    The formula is a variant of the previous one, or has a symbol that no expansion of that has.
    """
    name = strip_groups(relation.left.node)
    previous = find_restated_definition(relation)
    if previous is None or relation.statement.implied or get_estimate(name) or is_posterior(name):
        return False
    if not (
        isinstance(name, Symbol)
        or (isinstance(name, Call) and all(map(get_variable, get_arguments(name))))
    ):
        return False
    has_new_symbol = all(f.evaluation.right.names - f.evaluation.left.names for f in failures)
    is_distant = relation.statement.number - previous.statement.number > _MAX_RESTATEMENT_DISTANCE
    is_new = has_new_symbol or (is_distant and not relation.is_calculation)
    return (is_new and not previous.confirmed) or is_variant_definition(relation)


def _is_of_another_model(relation: Relation, failures: Sequence[TestResult]) -> bool:
    """p(x | λ) after p(x | π), or a name in the terms of a density that came after its meaning."""
    target, restated = get_target(relation.trusted.node), find_restated_definition(relation)
    old = {name.name for failure in failures for name in failure.evaluation.left.names}
    new = get_names(relation.right.node) - old - {"e", "pi"} - relation.context.scope.sizes
    used = failures[0].evaluation.left.definitions[:1]
    if used and target and isinstance(call := target.name, Call) and is_probability(call.head):
        parameters = {n for part in call.given for n in get_names(part) if not is_data_name(n)}
        is_own = parameters <= get_names(relation.right.node) - get_names(
            used[0].target
        ) - get_names(used[0].body)
        return bool(parameters) and is_own and not is_posterior(call)
    since = [
        density
        for density in relation.context.list_densities()
        if restated and density.statement.number > restated.statement.number
    ]
    return any(new & get_names(part) for density in since for part in density.call.given)


def _has_no_formula(relation: Relation, attempts: Sequence[Attempt]) -> bool:
    """Return whether the left side is the derivative of a symbol that nothing defines."""
    left = strip_groups(relation.left.node)
    if not (isinstance(left, Derivative) and isinstance(left.body, Symbol)):
        return False
    is_defined = relation.context.get_definition(left.body) or relation.context.functions.get(
        left.body
    )
    return not is_defined and not any(result.failures for _, result in attempts)


def _is_moment_assumption(relation: Relation) -> bool:
    """`E[X] = μ`, of an X about which nothing else is known."""
    left, context = relation.trusted.node, relation.context
    if not isinstance(left, Moment) or relation.is_calculation or left.given:
        return False
    variables = map(get_variable, left.arguments)
    modelled = {
        *context.model_factors,
        *(get_argument_name(known.call.arguments[0]) for known in context.list_densities()),
    }
    return all(
        v and not (v.marks or fold_case(v.name) in modelled or context.get_definition(v))
        for v in variables
    )


def _is_solution(relation: Relation, name: Node, attempts: Sequence[Attempt]) -> bool:
    """A result is not a definition, even where it could not be confirmed."""
    steps = (*obligation.predicates for obligation, _ in attempts if obligation.role == "step")
    premises = [
        q.premise
        for q in steps
        if isinstance(q, SameSolution)
        and isinstance(name, Symbol)
        and q.unknown == strip_estimate_marks(name)
    ]
    premises = [
        premise for premise in premises if not relation.context.is_out_of_scope(premise.statement)
    ]
    is_open = any(p.asserted and p.unknown is not None and not p.solved for p in premises)
    return is_open or (relation.statement.implied and bool(premises))


def _is_probability_relation(left: Node, right: Node) -> bool:
    def get_density_names(node: Node) -> set[str]:
        return {*get_names(c) for c in walk(node) if isinstance(c, Call) and is_probability(c.head)}

    return bool(get_density_names(right)) and get_density_names(left) == get_density_names(right)


def _is_naming(relation: Relation) -> bool:
    """`… =: S`, or `… = S` for an S that is new."""
    target = get_target(relation.right.node)
    if target is None or relation.sign == "=:":
        return target is not None
    name = target.name.head if isinstance(target.name, Call) else target.name
    is_new = (relation.context.is_new(name) or is_word(name.name)) and name not in walk(
        relation.left.node
    )
    return is_new and is_fresh(relation, relation.right)


def classify_unconfirmed_equation(
    relation: Relation, attempts: Sequence[Attempt]
) -> CheckResult | None:
    """Return `given` for a recurrence or a constraint that no earlier equation leads to."""
    left, right = strip_groups(relation.left.node), relation.right.node
    if relation.is_calculation or relation.sign != "=" or relation.statement.implied:
        return None
    if isinstance(left, Symbol) and any(isinstance(index, Add) for index in left.indices):
        return CheckResult("given", "an update", code="update")
    has_premise = any(obligation.role == "step" for obligation, _ in attempts)
    is_algebraic = not contains(left, Moment, Derivative, Integral, Call, BigOperator, Apply)
    is_constraint = right in (ZERO, ONE) and len(set(get_symbols(left))) > 1 and is_algebraic
    return build_given("a constraint", "equation") if is_constraint and not has_premise else None


def report_undecided(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult:
    evaluations = (
        f.evaluation
        for obligation, r in attempts
        if obligation.role == "identity"
        for f in r.failures
    )
    is_suspect = any(evaluation.left.names == evaluation.right.names for evaluation in evaluations)
    return CheckResult(
        "unchecked", explain_undecided(relation, attempts), role="equation", is_suspect=is_suspect
    )


def explain_undecided(relation: Relation, attempts: Sequence[Attempt]) -> str:
    statement = relation.statement
    for obligation, result in attempts:
        if result.inconclusive_reason and obligation.role != "step":
            return result.inconclusive_reason
    failures = [
        (obligation, failure) for obligation, result in attempts for failure in result.failures
    ]
    if not failures:
        reasons = (result.reason for _, result in attempts if result.reason)
        return next(reasons, "nothing is known of the left side")
    if statement.is_denied:
        return "it does not hold, but the text seems to say so"
    if not get_names(relation.right.node) and not is_zero(relation.right.node):
        return _FILLED_IN
    if relation.sign == "approx":
        return "derive does not assess how good an approximation is"
    if not (statement.implied or is_zero(relation.head.node)):
        failures = [pair for pair in failures if pair[0].role == "identity"] or failures
    obligation, failure = min(
        failures,
        key=lambda pair: len(pair[1].evaluation.left.names ^ pair[1].evaluation.right.names),
    )
    odd = sorted(
        {
            format_symbol(Symbol(n.name, (), n.marks))
            for n in failure.evaluation.left.names ^ failure.evaluation.right.names
        }
        - {"range", "integral"}
    )
    if obligation.role == "step":
        return "it does not follow from the equations before it alone, so it may be a new condition"
    if odd:
        get_density_names = ", ".join(f"${name}$" for name in odd[:3])
        return f"it depends on what is meant by {get_density_names}"
    return (
        "it does not hold for all values, so it may be a condition or rest on a fact given in words"
    )

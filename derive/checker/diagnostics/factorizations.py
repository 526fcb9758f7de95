"""A factorization of a density that holds only if some variables are independent."""

from collections import Counter
from collections.abc import Sequence

from derive.checker.binding import cues
from derive.checker.binding.nodes import is_probability
from derive.checker.diagnostics.assumptions import build_conditional
from derive.checker.obligations.relation import CheckResult, Relation
from derive.syntax.tree import Call, Node, get_factors


def classify_factorization(relation: Relation) -> CheckResult | None:
    """Classify p(a, b | c) = p(a | c) p(b | c), which the rules of probability do not give.

    It is a model statement if the text assumes it, wrong if the text denies the independence, and
    otherwise conditional.
    """
    left, statement = relation.trusted.node, relation.statement
    factors = get_factors(relation.right.node)
    if relation.sign != "=" or not isinstance(left, Call) or not _is_factorization(left, factors):
        return None
    declarations = relation.context.scope.declarations
    is_assumed = cues.ASSUMES_A_FACTORIZATION.search(f"{statement.lead} {statement.trail}")
    if (
        declarations.get("", "independent")
        or is_assumed
        or statement.hypothetical
        or left.head.name == "q"
    ):
        return CheckResult(
            "given", "an independence assumption", role="definition", code="model-statement"
        )
    if (denial := declarations.get("", "dependent")) and not statement.is_denied and not left.given:
        message = "this holds only for independent variables"
        return CheckResult("wrong", message, role="identity", assumptions=(denial,))
    hypothesis = "the variables that it separates are independent"
    return build_conditional(hypothesis, CheckResult("conditional", "", role="definition"), None)


def _is_factorization(joint: Call, factors: Sequence[Node]) -> bool:
    """Return whether `factors` are the chain rule of `joint` with some conditions omitted."""
    calls = [factor for factor in factors if isinstance(factor, Call)]
    if len(calls) < len(factors) or not all(is_probability(call.head) for call in (joint, *calls)):
        return False
    if Counter(part for call in calls for part in call.arguments) != Counter(joint.arguments):
        return False
    available = set(joint.given)
    while calls:
        ready = [call for call in calls if available.issuperset(call.given)]
        if not ready:
            return False
        available.update(part for call in ready for part in call.arguments)
        calls = [call for call in calls if call not in ready]
    return True

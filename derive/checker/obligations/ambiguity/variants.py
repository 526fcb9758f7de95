"""Relations that differ from a true identity by a small edit, and may be intended so."""

from derive.checker.binding import cues
from derive.checker.binding.arrays import is_capital
from derive.checker.binding.nodes import (
    contains,
    count_nodes,
    get_names,
    get_symbols,
    is_estimate,
    is_likelihood,
    is_literal,
    is_probability,
    is_zero,
)
from derive.checker.binding.shapes import is_array_notation
from derive.checker.obligations.ambiguity.failure import (
    OPERATIONS,
    AmbiguityTest,
    FailureContext,
    has_operand_equation,
)
from derive.checker.verification.evaluation.arguments import get_argument_name
from derive.checker.verification.probability.statistics import is_risk
from derive.syntax.tree import (
    Apply,
    Call,
    Cases,
    Derivative,
    Negate,
    Node,
    Power,
    Symbol,
    strip_groups,
    walk,
)

_SMALLEST_IDENTITY = 7  # Nodes.


def _has_unknown_macro(e: FailureContext) -> bool:
    """It may be a sum, or a half."""
    return e.edit != "sign" and any(name.font == "macro" for name in e.both.names)


def _is_equated_to_number(e: FailureContext) -> bool:
    if e.relation.position:
        return is_literal(e.right) and bool(e.before.names)
    is_value = is_literal(e.right) and not isinstance(e.left, OPERATIONS)
    return is_value or is_zero(e.right) or is_literal(e.left)


def _is_total_or_average(e: FailureContext) -> bool:
    return e.name is None and e.is_remote and e.rescales and e.edit == "factor"


def _may_count_placeholder_values(e: FailureContext) -> bool:
    """Return whether the factor may be the number of placeholder values in an unstated range."""
    unshared = e.before.names ^ e.after.names
    return e.edit == "factor" and any(name.name in ("range", "integral") for name in unshared)


def _is_equation(e: FailureContext) -> bool:
    if e.name is not None or e.relation.is_calculation:
        return False
    is_small = count_nodes(e.left) + count_nodes(e.right) < _SMALLEST_IDENTITY
    is_operation = isinstance(e.left, OPERATIONS) and not e.before.ambiguous
    is_guess = e.both.ambiguous and e.edit not in ("sign", "operator", "factor")
    return e.is_copy or is_guess or (is_small and not is_operation)


def _is_conventional_name_redefined(e: FailureContext) -> bool:
    """Return whether the author may be defining a name that has only a conventional meaning."""
    if e.name is None or e.restated:
        return False
    if isinstance(e.name, Call) and is_risk(e.name):  # A few books take the bias the other way.
        return e.name.head.name.lower() == "bias" and e.rescales and e.edit == "sign"
    head = e.name.head if isinstance(e.name, Call) else None
    is_reusable = (
        head is not None
        and not is_probability(head)
        and head.name not in ("Gamma", "MSE")
        and (head.name != "I" or (e.rescales and e.edit == "factor"))
    )
    return is_reusable or (e.is_by_bayes and e.is_copy) or bool(e.fix and e.fix.edit.each)


def _is_redefinition(e: FailureContext) -> bool:
    if e.name is None or e.restated is None or e.fix is None:
        return False
    name, lead = e.name, e.relation.statement.lead
    if e.relation.sign == ":=" or count_nodes(e.fix.operand.node) < _SMALLEST_IDENTITY - 1:
        return True
    if e.fix.operand is not e.relation.right:  # Only a theorem that came first is reported so.
        return (
            e.is_copy
            or e.restated.confirmed
            or not (e.relation.right.formula.display and _is_derived(e))
            or e.rescales
            or e.edit not in ("sign", "power", "inverse")
        )
    if cues.REDEFINES.search(lead) or (e.is_copy and not is_likelihood(name)):
        return True
    if contains(e.restated.operand.node, Cases) and not contains(e.right, Cases):
        return True
    if isinstance(name, Call):  # A loss is often rescaled under its old name.
        return (
            e.rescales
            and e.left is name
            and (not is_probability(name.head) or name.head.name == "f")
        )
    if is_estimate(name):
        return bool(cues.OTHER_ESTIMATOR.search(lead)) or e.restated.target != name
    return "bar" in name.marks or not e.relation.right.formula.display or bool(e.fix.edit.each)


def _is_derived(e: FailureContext) -> bool:
    """Return whether the claim is a result, which may contradict an earlier statement of it."""
    statement = e.relation.statement
    return (
        statement.implied
        or statement.stage == "proof"
        or len(statement.operands) > 2
        or (isinstance(e.name, Symbol) and is_estimate(e.name))
    )


def _is_reparameterized(e: FailureContext) -> bool:
    """I(σ) after I(θ) may be another function, and not the same one at σ."""
    if not (isinstance(e.name, Call) and e.restated and isinstance(e.restated.target, Call)):
        return False
    old, new = (list(map(get_argument_name, call.arguments)) for call in (e.restated.call, e.name))
    return old != new and all(new) and not is_probability(e.name.head)


def _has_structured_matrix(e: FailureContext) -> bool:
    """Another equation may have said that it is orthogonal or idempotent."""
    return (
        e.edit in ("inverse", "power")
        and any(map(is_array_notation, e.nodes))
        and has_operand_equation(e)
    )


def _has_unmodelled_labels(e: FailureContext) -> bool:
    """In an example they may never match, which no change of sign makes up for."""
    return e.before.indicators and e.before.ambiguous and e.edit != "sign"


def _is_rescaled_in_prose(e: FailureContext) -> bool:
    statement = e.relation.statement
    return e.edit == "factor" and bool(cues.RESCALES.search(f"{statement.lead} {statement.trail}"))


def _may_be_even_function(e: FailureContext) -> bool:
    if e.fix is None or e.edit != "sign":
        return False
    start, end = e.fix.edit.span
    calls = (node for node in walk(e.fix.operand.node) if node in e.get_undefined_calls(node))
    is_inside = any(call.span.start < start and end < call.span.end for call in calls)
    return is_inside and isinstance(e.fix.edit.node, Negate)


def _may_be_idempotent(e: FailureContext) -> bool:
    """H² = H is too well known to be said."""
    if e.fix is None or e.edit != "power" or not any(map(is_array_notation, e.nodes)):
        return False
    return get_names(e.fix.edit.node) - {"I", "n", "N"} in ({"H"}, {"P"}, {"M"})


def _may_be_orthogonal(e: FailureContext) -> bool:
    """So is UᵀU = I. A covariance of the same name would not be transposed."""
    if e.fix is None or e.edit not in ("power", "inverse"):
        return False
    turned = {n.arguments[0] for n in e.nodes if isinstance(n, Apply) and n.function == "transpose"}
    names = get_names(e.fix.edit.node)
    is_turned = any(
        names & get_names(n) and (isinstance(n, Symbol) or "U" in names) for n in turned
    )
    return names <= set("UVQROW") and is_turned


def _may_have_stated_sign(e: FailureContext) -> bool:
    """An absolute value or a root is opened, and our examples are mostly positive."""
    before, after = (sum(map(_is_sign_erasing, walk(member))) for member in (e.left, e.right))
    return e.edit == "sign" and before > after and not contains(e.left, Derivative)


def _is_sign_erasing(node: Node) -> bool:
    match node:
        case Apply("abs", (inside,)):
            return not any(map(is_capital, get_symbols(inside)))  # Not a determinant.
        case Apply("sqrt", (inside,)):
            return isinstance(strip_groups(inside), Power)
    return False


INTENDED_VARIANTS: tuple[AmbiguityTest, ...] = (
    _may_have_stated_sign,
    _may_be_orthogonal,
    _is_rescaled_in_prose,
    _may_be_even_function,
    _may_be_idempotent,
    _has_unmodelled_labels,
    _has_structured_matrix,
    _is_reparameterized,
    _has_unknown_macro,
    _is_equated_to_number,
    _is_total_or_average,
    _may_count_placeholder_values,
    _is_equation,
    _is_conventional_name_redefined,
    _is_redefinition,
)

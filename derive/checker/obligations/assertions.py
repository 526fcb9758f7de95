"""Whether a relation asserts anything, decided from its form before it is verified."""

import re

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    Moment,
    contains,
    get_names,
    get_symbols,
    get_variable,
    is_literal,
    is_probability,
    is_word,
    is_zero,
)
from derive.checker.binding.targets import get_estimate, get_target
from derive.checker.obligations.definitions import find_restated_definition
from derive.checker.obligations.relation import CheckResult, Relation
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Derivative,
    Integral,
    Node,
    Number,
    Power,
    Symbol,
    Unreadable,
    walk,
)

_ARROWS = re.compile(r"\\(?:gets|leftarrow|longleftarrow)\b|←")
_TABLE = re.compile(r"\\hline|\\begin\{(?:array|tabular)\}\s*\{[lcr ]*\|[lcr |]*\|")


def classify_non_assertion(relation: Relation) -> CheckResult | None:
    """Return `given` for a table, an update, a slogan or a value, none of which is an identity."""
    left, right, text = relation.left.node, relation.right.node, relation.right.formula.text
    if _TABLE.search(text):
        return CheckResult("given", "a table", code="table")
    if relation.sign == "in" and isinstance(right, Unreadable) and get_variable(left):
        return CheckResult("given", "a range", code="range")
    if relation.sign == "to" and _is_signature_or_goal(relation):
        return CheckResult("given", "a function's signature, or an objective", code="definition")
    if (
        relation.sign == "other"
        and _ARROWS.search(text)
        and (get_variable(left) or get_target(left))
    ):
        return CheckResult("given", "an update", code="update")
    if _is_repeated_definition(relation):
        return CheckResult("given", "it repeats a definition", code="definition")
    is_slogan = relation.sign in ("=", "propto") and _is_slogan(left) and _is_slogan(right)
    if is_slogan and not any(
        map(relation.context.get_definition, (*get_symbols(left), *get_symbols(right)))
    ):
        return CheckResult("given", "a relation between words", code="words")
    return None


def _is_repeated_definition(relation: Relation) -> bool:
    previous = find_restated_definition(relation) if relation.sign in ("=", ":=") else None
    if (
        previous is None
        or previous.confirmed
        or relation.is_calculation
        or get_estimate(relation.left.node)
    ):
        return False
    is_plain = len(previous.statement.operands) == 2 and previous.written is None
    is_same = previous.statement.operands[0].node == relation.left.node
    return (
        is_plain
        and is_same
        and previous.operand.node == relation.right.node
        and not relation.statement.implied
        and not relation.context.is_out_of_scope(previous.statement)
        and not _is_derived_since(relation, previous.statement.number)
    )


def _is_derived_since(relation: Relation, statement_number: int) -> bool:
    """Return whether a statement after `statement_number` confirmed a form of the left side."""
    check_results = relation.state.check_results
    return any(
        statement.operands[0].node == relation.left.node
        and (check_result := check_results.get(statement.operands[-1])) is not None
        and check_result.is_confirmed
        for statement in relation.context.scope.statements
        if statement.number > statement_number
    )


def _is_signature_or_goal(relation: Relation) -> bool:
    """Return whether the arrow is that of `X × Y → [0, 1]` or of `f(w) → min`."""
    symbols = get_symbols(relation.left.node)
    is_set = (
        bool(symbols)
        and symbols[0].font in ("cal", "bb")
        and not contains(relation.left.node, Call)
    )
    return is_set or bool(re.match(r"\\(?:min|max)(?![a-z])", relation.right.text))


def _is_slogan(node: Node) -> bool:
    """Return whether `node` has only words, as "posterior ∝ likelihood × prior" does."""
    symbols = get_symbols(node)
    is_plain = not contains(node, Number, Call, Apply, Power, Add, BigOperator)
    return (
        bool(symbols)
        and is_plain
        and all(
            (is_word(s.name) or s.name == "Gamma") and not s.name.isupper() and s.font != "macro"
            for s in symbols
        )
    )


def is_plug_in(relation: Relation) -> bool:
    """Return whether the right side is the left with numbers in place of its symbols."""
    left, right = relation.trusted.node, relation.right.node
    has_numbers_only = not get_names(right) - {"e", "pi"} and not is_literal(right)
    return has_numbers_only and bool(get_names(left) - {"e", "pi"}) and type(left) is type(right)


def is_variant_definition(relation: Relation) -> bool:
    """Return whether `name = …` repeats the name's definition with parts added or removed.

    A restatement rewrites its formula. A copy with an extra term is a second value for the name.
    """
    previous = find_restated_definition(relation)
    if previous is None or relation.is_calculation or relation.statement.implied:
        return False
    if not isinstance(previous.target, Symbol) or len(previous.statement.operands) > 2:
        return False
    old, new = (_list_leaves(operand.node) for operand in (previous.operand, relation.right))
    shorter, longer = sorted((old, new), key=len)
    remaining = iter(longer)
    is_extension = all(leaf in remaining for leaf in shorter) and len(shorter) < len(longer)
    return (
        is_extension
        and type(previous.operand.node) is type(relation.right.node)
        and not previous.confirmed
    )


def _list_leaves(node: Node) -> list[Node]:
    return [part for part in walk(node) if isinstance(part, Symbol | Number)]


def is_inequality_condition(relation: Relation) -> bool:
    """Return whether an inequality compares an expression with a threshold, as a rule does."""
    left, right = relation.left.node, relation.right.node
    if "=" in relation.statement.signs or relation.statement.implied or is_universal(relation):
        return False
    if any(contains(side, Moment, Derivative, Integral) for side in (left, right)):
        return False
    return any(is_literal(side) or isinstance(side, Symbol) for side in (left, right))


def is_divergence_bound(relation: Relation) -> bool:
    """Return whether the relation compares a divergence, or a like sum of densities, with zero."""
    left = relation.trusted.node
    if (
        not is_zero(relation.right.node)
        or relation.sign not in ("<=", ">=")
        or relation.statement.hypothetical
    ):
        return False
    calls = [node for node in walk(left) if isinstance(node, Call)]
    if len({call.head.name for call in calls if is_probability(call.head)}) < 2:
        return isinstance(left, Call) and "KL" in get_names(left.head)
    return contains(left, BigOperator, Integral, Moment) or "KL" in get_names(left)


def is_universal(relation: Relation) -> bool:
    """Return whether the text says that the relation is meant for all values of its symbols."""
    names = (get_names(relation.trusted.node) | get_names(relation.right.node)) - {"e", "pi"}
    facts = [relation.context.scope.declarations.get(name, "real") for name in names]
    is_quantified = bool(facts) and all(fact and fact.source == "prose" for fact in facts)
    return is_quantified and not (relation.statement.hypothetical or relation.statement.is_denied)


def is_equation_to_solve(relation: Relation) -> bool:
    """Return whether two sides alone may be a condition, since it continues or leads to one."""
    statement, context = relation.statement, relation.context
    if relation.is_calculation:
        return False
    if statement.implied or statement.hypothetical or not relation.right.formula.display:
        return True
    is_solving = any(
        premise.asserted
        and not premise.solved
        and 0 < statement.number - premise.statement.number < 6
        for premise in context.premises
    )
    following = [s for s in context.scope.statements if s.number > statement.number and s.signs][:1]
    is_solved = any(
        s.implied
        or (s.formula is statement.formula and not s.aside)
        or get_variable(s.operands[0].node)
        in (*get_symbols(relation.left.node), *get_symbols(relation.right.node))
        or get_estimate(s.operands[0].node)
        for s in following
    )
    return (
        is_solving
        or is_solved
        or bool(cues.STATES_A_CONDITION.search(f"{statement.lead} {statement.trail}"))
    )

"""What each relation adds to the context, once it has its verdict."""

import re
from dataclasses import replace

from derive.checker.binding.context import Definition, ModelFactor, Premise, get_fact_key
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Density,
    Moment,
    fold_case,
    get_bound_variables,
    get_names,
    get_variable,
    is_data_name,
)
from derive.checker.binding.preamble import EVERY_SECTION
from derive.checker.binding.targets import EQUALITIES
from derive.checker.diagnostics.verdicts import record_error
from derive.checker.obligations.optima import get_optimum, is_argmax
from derive.checker.obligations.relation import CheckResult, Relation
from derive.checker.recording.definitions import record_definitions, record_response
from derive.checker.recording.premises import record_premises
from derive.syntax.tree import (
    BigOperator,
    Call,
    Collection,
    Derivative,
    Divide,
    Given,
    Negate,
    Node,
    Number,
    Symbol,
    get_items,
    strip_groups,
)

_J = Symbol("j")


def update_context(relation: Relation, check_result: CheckResult) -> None:
    record_error(relation, relation.right, check_result)
    if relation.statement.is_denied and check_result.verdict == "unchecked":
        return
    if check_result.role == "range":
        _record_range(relation)
    elif check_result.role == "value" and isinstance(name := relation.left.node, Symbol):
        value = relation.statement.operands[-1]
        relation.context.numbers[relation.context.scope.key(name)] = Definition(
            name, value.node, relation.statement, value
        )
    elif check_result.role == "statistic":
        relation.context.define(
            Definition(relation.left.node, relation.right.node, relation.statement, relation.right)
        )
    elif relation.sign == "~":
        _record_distribution(relation, check_result)
    elif get_optimum(relation.right.node):
        _record_objective(relation, check_result)
    elif relation.sign in (*EQUALITIES, "=:", "propto"):
        _record_totals(relation)
        record_definitions(relation, check_result)
        _record_stated_value(relation, check_result)
        record_premises(relation, check_result)


def _parse_literal(node: Node) -> float | None:
    if isinstance(node, Negate):
        return None if (value := _parse_literal(node.body)) is None else -value
    top, bottom = (node.numerator, node.denominator) if isinstance(node, Divide) else (node, ONE)
    if isinstance(top, Number) and isinstance(bottom, Number) and top.value < 10**9 * bottom.value:
        return float(top.value / bottom.value)
    return None


def _record_range(relation: Relation) -> None:
    name, other, sign = relation.left.node, relation.right.node, relation.sign
    if _parse_literal(name) is not None:
        name, other, sign = other, name, sign.translate(str.maketrans("<>", "><"))
    ends = {"<": (None, _parse_literal(other)), ">": (_parse_literal(other), None)}.get(
        sign[0], (None, None)
    )
    if (
        sign == "in"
        and isinstance(other, Collection)
        and len(other.items) == 2
        and other.brackets != "{}"
    ):
        ends = _parse_literal(other.items[0]), _parse_literal(other.items[1])
    for item in get_items(name):
        if isinstance(item, Symbol) and not item.marks:
            key = Symbol(fold_case(item.name))
            relation.context.range_statements[key] = relation.statement
            old = relation.context.ranges.get(key, (None, None))
            low, high = (b if b is not None else a for a, b in zip(old, ends, strict=True))
            relation.context.ranges[key] = (
                (low, high) if low is None or high is None or low < high else ends
            )


def _record_distribution(relation: Relation, check_result: CheckResult) -> None:
    subject, density = strip_groups(relation.head.node), relation.right.node
    is_posterior = isinstance(subject, Given) and any(
        is_data_name(n) for g in subject.given for n in get_names(g)
    )
    point = subject.items[0] if isinstance(subject, Given) else subject
    if isinstance(density, Density) and relation.statement.section == EVERY_SECTION:
        relation.context.standard_arguments |= {
            (density.family, part) for part in density.arguments
        }
    for item in get_items(point):
        variable = get_variable(item)
        is_updated = is_posterior and variable and not is_data_name(variable.name)
        if variable is None or is_updated or check_result.role == "posterior":
            continue
        if isinstance(item, BigOperator):
            item = variable = replace(variable, indices=(Symbol("i"),))
        if not isinstance(density, Density):
            relation.context.model_factors.pop(fold_case(variable.name), None)
        elif label := _find_density_label(relation):
            written = Symbol(fold_case(variable.name))
            at_a_point = replace(density, point=written)
            relation.context.define(
                Definition(Call(label, (written,)), at_a_point, relation.statement, relation.right)
            )
        elif not variable.marks:
            relation.context.assume(ModelFactor(variable, density, item, relation.statement))
            _record_implied_totals(relation, variable, density)
            for definition in list(relation.context.symbols.values())[-4:]:
                record_response(relation.context, definition)


def _find_density_label(relation: Relation) -> Symbol | None:
    """`P: X ~ …` and `Q: X ~ …` are two densities, p and q, for one variable."""
    before = relation.left.formula.text[: relation.left.span.start]
    label = re.search(r"(?<![A-Za-z\\])([PQ])\s*:(?:\\[;, ]|\\quad|\s)*$", before)
    return Symbol(label.group(1).lower()) if label else None


def _record_implied_totals(relation: Relation, variable: Symbol, density: Density) -> None:
    """Chances sum to one, and counts to the number of trials."""
    *trials, chances = density.arguments
    sums: dict[str, list[tuple[Node, Node]]] = {
        "Multinomial": [(chances, ONE), *((variable, size) for size in trials)],
        "Categorical": [(chances, ONE)],
        "Dirichlet": [(variable, ONE)],
    }
    for whole, total in sums.get(density.family, []):
        if name := get_variable(whole):
            entry = Symbol(name.name, (_J,))
            relation.context.totals.setdefault(
                fold_case(name.name), (BigOperator("sum", entry, _J), total)
            )


def _record_objective(relation: Relation, check_result: CheckResult) -> None:
    big = get_optimum(relation.right.node)
    if big and is_argmax(relation) and not check_result.is_false:
        body = big.body if big.operator.endswith("max") else Negate(big.body)
        unknown = next(iter(get_bound_variables(big)), None) or get_variable(relation.head.node)
        relation.context.objectives.append(
            Premise(body, ZERO, unknown, relation.statement, relation.right)
        )


def _record_totals(relation: Relation) -> None:
    for one, other in (
        (relation.left.node, relation.right.node),
        (relation.right.node, relation.left.node),
    ):
        if isinstance(one, BigOperator) and one.operator == "sum" and isinstance(one.body, Symbol):
            is_size = isinstance(other, Symbol) and other.name in relation.context.scope.sizes
            if one.body.indices and (is_size or other in (ONE, ZERO)):
                relation.context.totals[fold_case(one.body.name)] = one, other


def _record_stated_value(relation: Relation, check_result: CheckResult) -> None:
    """A derivative or a moment that could not be worked out, or was worked out wrongly."""
    head, right = strip_groups(relation.head.node), relation.right
    if (
        not isinstance(head, Derivative | Moment)
        or check_result.role in ("condition", "unread")
        or relation.sign != "="
    ):
        return
    stated = relation.context.stated
    old = stated.get(get_fact_key(head))
    if check_result.is_false:
        stated[get_fact_key(head)] = Definition(
            head, head, relation.statement, right, written=right.node
        )
    elif (not check_result.is_confirmed and check_result.role != "redefinition") or (
        old and old.written is None and old.statement is relation.statement
    ):
        stated[get_fact_key(head)] = Definition(head, right.node, relation.statement, right)
    elif old and old.written is not None:
        del stated[get_fact_key(head)]

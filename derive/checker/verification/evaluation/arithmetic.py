"""Operators, fixed functions, conditions and arrays written out."""

from itertools import pairwise

from derive.checker.binding.nodes import (
    contains,
    get_free_indices,
    get_names,
    is_stacked_pair,
    is_zero,
)
from derive.checker.verification.evaluation import mp, series, values
from derive.checker.verification.evaluation.choices import (
    BASE_2,
    BASE_10,
    INSIDE,
    LABELS,
    POSITIVE,
    Choice,
)
from derive.checker.verification.evaluation.functions import (
    ELEMENTWISE,
    OF_ARRAYS,
    binomial,
    logarithm,
)
from derive.checker.verification.evaluation.values import (
    COMPARISONS,
    Array,
    Real,
    UnsupportedError,
    Value,
    require_scalar,
)
from derive.syntax import tree
from derive.syntax.tree import BigOperator, Blank, Chain, Collection, Node, Number, Symbol
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_BINOMIAL = Choice("two stacked numbers are a binomial coefficient", 1)
_BREAKPOINTS = ("sign", "max", "min", "floor", "ceiling")
_NOT_VALUES = {
    tree.Dots: "the rule behind the ellipsis is not plain",
    tree.Chain: "it has a condition where a value is needed",
    tree.Blank: "a part of it is missing",
}


def raise_unsupported(ev: Evaluator, node: Node) -> Value:
    if isinstance(node, tree.Unreadable):
        raise UnsupportedError(node.reason)
    raise UnsupportedError(_NOT_VALUES.get(type(node), "a part of it is not a value"))


def evaluate_number(ev: Evaluator, node: Number) -> Real:
    known = ev.context.cache
    if node.text not in known:
        known[node.text] = mp.mpf(node.text)
    return known[node.text]


def evaluate_add(ev: Evaluator, node: tree.Add) -> Value:
    return values.sum_values([ev.value(term) for term in node.terms], ev.noise)


def evaluate_negate(ev: Evaluator, node: tree.Negate) -> Value:
    return values.multiply_values(-mp.one, ev.value(node.body))


def evaluate_multiply(ev: Evaluator, node: tree.Multiply) -> Value:
    factors = [ev.value(factor) for factor in node.factors]
    ev.budget.steps -= sum(len(f.rows) * len(f.rows[0]) for f in factors if isinstance(f, Array))
    if (
        len(factors) == 2
        and all(isinstance(f, Array) and f.shape[1] == 1 for f in factors)
        and ev.context.statement.formula.text.count("\\cdot")
    ):  # w · x
        factors[0] = values.transpose(factors[0])
    return values.multiply_all(factors)


def evaluate_divide(ev: Evaluator, node: tree.Divide) -> Value:
    return values.multiply_values(
        ev.value(node.numerator), values.invert(ev.value(node.denominator))
    )


def evaluate_power(ev: Evaluator, node: tree.Power) -> Value:
    if node.base == Symbol("e") and not _is_residual(ev, node):
        return values.map_entries(ELEMENTWISE["exp"], ev.value(node.exponent))
    base = ev.value(node.base)
    if isinstance(base, Array):  # The same matrix is often inverted again and again.
        key = (base, ev.value(node.exponent))
        if key not in ev.scratch:
            ev.budget.steps -= len(base.rows) ** 3 * (1 if mp.isint(require_scalar(key[1])) else 50)
            ev.scratch[key] = values.power(*key)
        return ev.scratch[key]
    return values.power(base, ev.value(node.exponent))


def _is_residual(ev: Evaluator, node: tree.Power) -> bool:
    return isinstance(node.exponent, Number) and ev.context.get_definition(Symbol("e")) is not None


def evaluate_group(ev: Evaluator, node: tree.Group) -> Value:
    return (
        evaluate_indicator(ev, (node.body,))
        if isinstance(node.body, Chain)
        else ev.value(node.body)
    )


def evaluate_apply(ev: Evaluator, node: tree.Apply) -> Value:
    name = node.function
    ev.trace.piecewise |= name in _BREAKPOINTS
    if name == "indicator":
        return evaluate_indicator(ev, node.arguments)
    if name in ("max", "min"):
        return (max if name == "max" else min)(
            series.list_entries(ev, series.expand_sample(ev, node.arguments))
        )
    if name == "mean":
        return series.evaluate_mean(ev, node.arguments[0])
    if name == "binomial":
        top, bottom = node.arguments
        return binomial(
            require_scalar(ev.value(top)), series.list_entries(ev, tree.get_items(bottom))
        )
    first, *rest = map(ev.value, node.arguments)
    ev.trace.piecewise |= name == "abs" and values.is_scalar(first)
    if name == "log":
        base = rest[0] if rest else _select_log_base(ev)
        return values.map_entries(lambda x: logarithm(x, base), first)
    if name in OF_ARRAYS:
        return OF_ARRAYS[name](first, *rest[:1])
    if name not in ELEMENTWISE or rest:
        raise UnsupportedError("it is not clear what the prime or the function means here")
    return values.map_entries(ELEMENTWISE[name], first)


def _select_log_base(ev: Evaluator) -> int | None:
    """Return the base of a plain `log`. A base that numbers have fixed applies only to numbers."""
    has_symbols = bool(get_names(ev.context.statement.operands[-1].node))
    for choice, base in ((BASE_10, 10), (BASE_2, 2)):
        if not (has_symbols and choice.name in ev.context.commitments) and ev.query_choice(choice):
            return base
    return None


def evaluate_indicator(ev: Evaluator, events: tuple[Node, ...]) -> Real:
    if ev.valuation.data[0] < 0 and ev.query_choice(POSITIVE):
        raise values.DomainError
    ev.trace.piecewise = ev.trace.indicators = True
    return (
        mp.one
        if ev.query_choice(INSIDE) or all(evaluate_condition(ev, e) for e in events)
        else mp.zero
    )


def evaluate_condition(ev: Evaluator, event: Node) -> bool:
    if isinstance(event, Collection):
        return all(evaluate_condition(ev, item) for item in event.items)
    if not isinstance(event, Chain):
        raise UnsupportedError("a condition is not understood")
    pairs = zip(event.signs, pairwise(event.members), strict=True)
    return all(_compare(ev, sign, *operands) for sign, operands in pairs)


def _compare(ev: Evaluator, sign: str, left: Node, right: Node) -> bool:
    if (
        sign == "in"
        and isinstance(right, Collection)
        and len(right.items) == 2
        and right.brackets not in ("{}", "")
    ):
        low, high = (require_scalar(ev.value(item)) for item in right.items)
        return bool(low <= require_scalar(ev.value(left)) <= high)
    if sign not in COMPARISONS:
        raise UnsupportedError("a condition is not understood")
    first, second = require_scalar(ev.value(left)), require_scalar(ev.value(right))
    if sign in ("=", "!=") and not (mp.isint(first) and mp.isint(second)):
        if not ev.query_choice(LABELS):  # Random numbers are never equal.
            raise UnsupportedError("it compares labels whose values are not known")
        ev.trace.ambiguous = True
    return COMPARISONS[sign](first, second)


def evaluate_cases(ev: Evaluator, node: tree.Cases) -> Value:
    """A density that is zero elsewhere is taken on its support."""
    branches = [value for value in node.values if not is_zero(value)]
    is_density = len(branches) == 1 and not isinstance(branches[0], Number)
    if is_density and not any(map(_is_symbol_equality, node.conditions)):
        return ev.value(branches[0])
    ev.trace.piecewise = ev.trace.ambiguous = True
    for value, condition in zip(node.values, node.conditions, strict=True):
        if isinstance(condition, Blank) and value is not node.values[-1]:
            break
        if isinstance(condition, Blank) or evaluate_condition(ev, condition):
            return ev.value(value)
    raise UnsupportedError("its cases are not understood")


def _is_symbol_equality(condition: Node) -> bool:
    """Return whether `condition` is of the form `i = j`, which describes no support."""
    return (
        isinstance(condition, tree.Chain)
        and condition.signs == ("=",)
        and all(isinstance(member, tree.Symbol) for member in condition.members)
    )


def evaluate_matrix(ev: Evaluator, node: tree.Matrix) -> Value:
    """Entries may be blocks."""
    if is_stacked_pair(node) and ev.query_choice(_BINOMIAL):
        top, bottom = (require_scalar(ev.value(row.items[0])) for row in node.rows)
        return binomial(top, [bottom])
    rows: list[tuple[Real, ...]] = []
    for row in node.rows:
        blocks = [_get_rows(ev.value(item)) for item in row.items]
        if len({len(block) for block in blocks}) > 1:
            raise UnsupportedError("the blocks of a matrix do not fit")
        rows += [sum(parts, ()) for parts in zip(*blocks, strict=True)]
    if len({len(row) for row in rows}) > 1:
        raise UnsupportedError("the rows of a matrix differ in length")
    return values.build_array(len(rows), len(rows[0]), lambda i, j: rows[i][j])


def _get_rows(value: Value) -> tuple[tuple[Real, ...], ...]:
    return value.rows if isinstance(value, Array) else ((require_scalar(value),),)


def evaluate_collection(ev: Evaluator, node: Collection) -> Value:
    if node.brackets == "<>" and len(node.items) == 2:
        first, second = map(ev.value, node.items)
        return values.multiply_values(values.transpose(first), second)
    if node.brackets not in ("()", "[]") or not node.items:
        raise UnsupportedError("a list or a set is not a value")
    ev.trace.ambiguous |= not contains(node, BigOperator) and not get_free_indices(
        node
    )  # It may be an interval.
    return values.build_column(series.list_entries(ev, node.items))


def evaluate_subscript(ev: Evaluator, node: tree.Subscript) -> Value:
    return series.get_entry(
        ev.value(node.base), [series.evaluate_index(ev, index) for index in node.indices]
    )

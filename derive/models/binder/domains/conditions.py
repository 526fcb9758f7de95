"""Conditions on a symbol: inequalities and set memberships in textbook notation."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

from sympy import Abs, And, Basic, Expr, Ge, Gt, Ne, S, Symbol
from sympy.core.relational import Relational

from derive.algebra.assumptions import get_slack
from derive.errors import DeriveError, Span
from derive.ir.domains import (
    COUNT,
    INTEGER,
    NATURAL,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Domain,
    make_finite_domain,
)
from derive.ir.variables import contains_any
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.expressions import ExpressionReader
from derive.syntax import tree

OBSERVED_VALUES_HINT = "for observed values, write a list in brackets, as in x = [5, 6, 4]"

_ZERO = (tree.Number("0"),)
# By letter, whether it has a plus (which reaches here as a prime), and subscripts.
_SETS: dict[tuple[str, bool, tuple[tree.Node, ...]], Domain] = {
    ("R", False, ()): REAL,
    ("R", True, ()): POSITIVE,
    ("R", True, _ZERO): NON_NEGATIVE,
    ("Z", False, ()): INTEGER,
    ("Z", True, ()): NATURAL,
    ("N", True, ()): NATURAL,
    ("N", False, _ZERO): COUNT,
    ("N", False, ()): COUNT,
}


@dataclass(frozen=True)
class Membership:
    """That a value is in a discrete or a named set."""

    value: Expr
    bounds: Domain


type Condition = Basic | Membership


def read_bound(chain: tree.Chain, reader: ExpressionReader) -> Iterator[Condition]:
    """Yield the relations and memberships that `chain` asserts."""
    if chain.signs in (("in",), ("=",)) and (
        bounds := _read_set(chain.members[1], chain.signs[0], reader)
    ):
        yield from (Membership(reader.read(m), bounds) for m in tree.get_items(chain.members[0]))
        return
    last = len(chain.members) - (chain.signs[-1] == "in")
    lists = [*map(tree.get_items, chain.members[:last]), *zip(chain.members[last:], strict=True)]
    for members in product(*lists):
        yield from split_inequalities(
            reader.read_condition(tree.Chain(members, chain.signs, span=chain.span))
        )


def split_inequalities(condition: Basic) -> Iterator[Basic]:
    """Yield the operands of a conjunction, with |u| < c as −c < u < c."""
    for relation in And.make_args(condition):
        if isinstance(relation, Relational) and relation.rel_op[0] in "<>":
            size, strict = relation.lts, get_slack(relation)[1]
            if isinstance(size, Abs):
                gaps = (relation.gts + side * size.args[0] for side in (1, -1))
                yield from ((Gt if strict else Ge)(gap, 0, evaluate=False) for gap in gaps)
                continue
        yield relation


def _read_set(node: tree.Node, sign: str, reader: ExpressionReader) -> Domain | None:
    match node:
        case tree.Symbol(name, indices, marks) if sign == "in":
            is_positive = marks in (("prime",), ("plus",)) or (name, marks) == ("N", ("star",))
            if (name, is_positive, indices) not in _SETS or (marks and not is_positive):
                hint = "write an interval such as (0, 1], a list such as {0, 1, ...}, or R"
                raise DeriveError("this is not a set that derive knows", span=node.span, hint=hint)
            return _SETS[name, is_positive, indices]
        case tree.Collection(items, "" | "{}") if items:
            return _read_listed_set([*_split_at_dots(item) for item in items], node, reader)
        case tree.Multiply(factors) if tree.Dots() in factors:
            return _read_listed_set(list(factors), node, reader)
        case tree.Group(body, "{"):
            return _read_set(body, "=", reader) or _read_listed_set([body], node, reader)
    is_list_of_one = sign == "=" or isinstance(node, tree.Number)
    return _read_listed_set([node], node, reader) if is_list_of_one else None


def _split_at_dots(item: tree.Node) -> tuple[tree.Node, ...]:
    return tree.get_factors(item) if tree.Dots() in tree.get_factors(item) else (item,)


def _read_listed_set(items: list[tree.Node], node: tree.Node, reader: ExpressionReader) -> Domain:
    """Read a finite list of numbers, or consecutive integers with an ellipsis."""
    entries = [None if item == tree.Dots() else reader.read_bound(item) for item in items]
    values = [entry for entry in entries if entry is not None]
    steps = {b - a for a, b in pairwise(entries) if a is not None and b is not None}
    is_run = steps <= {1} and all(value.is_Integer for value in values if value.is_Rational)
    if len(values) == len(entries) and not (steps and is_run):
        if not all(value.is_number and value.is_finite for value in values):
            raise DeriveError("a list of values must hold numbers", span=node.span)
        if len(set(values)) < len(values):
            message = "a list of possible values cannot repeat a value"
            raise DeriveError(message, span=node.span, hint=OBSERVED_VALUES_HINT)
        return make_finite_domain(values)
    if not is_run or not values:
        raise DeriveError("a list with dots must go up through the integers", span=node.span)
    low = S.NegativeInfinity if entries[0] is None else entries[0]
    high = S.Infinity if entries[-1] is None else entries[-1]
    return Domain(low, high, not low.is_infinite, not high.is_infinite, integer=True)


def is_about(condition: Condition, symbol: Symbol) -> bool:
    return contains_any(
        condition.value if isinstance(condition, Membership) else condition, {symbol}
    )


def apply_condition(condition: Condition, solver: DomainSolver, span: Span) -> None:
    """Add a stated `condition` to the constraints of `solver`."""
    if isinstance(condition, Membership):
        solver.constrain(condition.value, condition.bounds, span)
    elif is_inequality(condition) or condition in (S.true, S.false):
        solver.require(condition, span)
    elif isinstance(condition, Ne):
        if condition.lhs == condition.rhs:
            raise DeriveError("this constraint is unsatisfiable", span=span)
        solver.others.append(condition)
    else:
        hint = "solve it for one name, as in b = 1 - a"
        raise DeriveError("an equation cannot be a range", span=span, hint=hint)


def is_inequality(condition: Condition) -> bool:
    return isinstance(condition, Relational) and condition.rel_op[0] in "<>"

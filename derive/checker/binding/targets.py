"""The name that an operand defines when it is the left side of a definition."""

from collections.abc import Callable
from typing import NamedTuple

from derive.checker.binding.context import Context, Definition, get_head_key
from derive.checker.binding.nodes import (
    ONE,
    TWO,
    Density,
    contains,
    get_arguments,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_estimate,
    is_likelihood,
    is_literal,
    is_optimum,
    is_probability,
    is_score,
    strip_estimate_marks,
)
from derive.checker.binding.scope import Scope
from derive.checker.binding.statements import Statement
from derive.syntax.tree import (
    Add,
    Apply,
    Blank,
    Call,
    Collection,
    Derivative,
    Divide,
    Dots,
    Group,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_children,
    strip_groups,
    walk,
)

EQUALITIES = ("=", ":=", "!=!")


class Target(NamedTuple):
    name: Symbol | Call
    solve: Callable[[Node], Node]  # From the operand's value to the name's: a root, for σ².


def get_target(node: Node) -> Target | None:
    match node := strip_groups(node):
        case Symbol(name) if name not in ("infinity", "1", "partial") and node.font != "prose":
            is_shifted = any(isinstance(index, Add) for index in node.indices)
            return None if is_shifted else Target(node, lambda body: body)
        case Call(Symbol("logit"), (Symbol() as chance,)):
            return _compose_target(chance, _build_logistic)
        case Call():
            return Target(node, lambda body: body)
        case Power(Symbol() | Call(Symbol("SE" | "se" | "SD" | "sd")) as base, Number("2")):
            return _compose_target(base, lambda body: Apply("sqrt", (body,)))
        case Power(Symbol() as base, Negate(Number("1" | "2") as power)):
            return get_target(Divide(ONE, base if power == ONE else Power(base, power)))
        case Divide(Number("1"), Symbol() | Power(Symbol(), Number()) as below):
            return _compose_target(below, _build_reciprocal)
        case Apply("log", (inner,)) if share := _get_odds_probability(strip_groups(inner)):
            return _compose_target(share, _build_logistic)
        case Apply("log", (inner,)) if (
            isinstance(strip_groups(inner), Call) or is_likelihood(inner) or _is_label(inner)
        ):
            return _compose_target(inner, lambda body: Apply("exp", (body,)))
        case Negate(Apply("log") as inner):
            return _compose_target(inner, Negate)
    return None


def _build_reciprocal(node: Node) -> Node:
    return Power(node, Negate(ONE))


def _build_logistic(node: Node) -> Node:
    return _build_reciprocal(Add((ONE, Apply("exp", (Negate(node),)))))


def _get_odds_probability(odds: Node) -> Symbol | Call | None:
    """Return the p of p / (1 − p)."""
    match odds:
        case Divide(Symbol() | Call() as chance, rest) if strip_groups(rest) == Add(
            (ONE, Negate(chance))
        ):
            return chance
    return None


def isolate_symbol(name: Symbol, operand: Node, value: Node) -> Node | None:
    """What a symbol that occurs once in `operand` must be, if that side is to have this value."""
    if operand is name:
        return value
    parts = get_children(operand)
    at = next(k for k, part in enumerate(parts) if any(node is name for node in walk(part)))
    before, after = parts[:at], parts[at + 1 :]
    match operand:
        case Group():
            pass
        case Negate():
            value = Negate(value)
        case Add():
            value = Add((value, *map(Negate, before + after)))
        case Multiply():  # In this order, since they may be matrices.
            undone = [[_build_reciprocal(f) for f in reversed(part)] for part in (before, after)]
            value = Multiply((*undone[0], value, *undone[1]))
        case Divide(top, bottom):
            value = Divide(top, value) if at else Multiply((value, bottom))
        case Power(_, exponent) if is_literal(exponent):
            value = Power(value, _build_reciprocal(exponent))
        case Apply("log" | "exp" as function, (_,)):
            value = Apply("exp" if function == "log" else "log", (value,))
        case _:
            return None
    return isolate_symbol(name, parts[at], value)


def _is_label(node: Node) -> bool:
    return isinstance(node, Symbol) and bool(node.marks or node.indices or node.name[0].isupper())


def _compose_target(inner: Node, undo: Callable[[Node], Node]) -> Target | None:
    target = get_target(inner)
    return target and Target(target.name, lambda body: target.solve(undo(body)))


def is_squared_array(node: Node, scope: Scope) -> bool:
    """P² = … is about P, but does not say which root it is."""
    return (
        isinstance(node, Power)
        and node.exponent == TWO
        and bool(scope.shapes.infer_shape(node.base))
    )


def bind_density_point(node: Node, head: Node) -> Node:
    """In `p(θ) = N(μ, σ²)`, the density is at θ."""
    match node, head:
        case Density(family, arguments, None), Call(name, (point,)) if is_probability(name):
            return Density(family, arguments, point, span=node.span)
    return node


def get_estimate(node: Node) -> Symbol | None:
    """Return the θ̂ of an operand that is θ̂ or θ̂²."""
    target = get_target(node)
    return (
        target.name
        if target and isinstance(target.name, Symbol) and is_estimate(target.name)
        else None
    )


def list_variable_sets(head: Node, context: Context) -> list[tuple[Symbol, ...]]:
    """The sets of variables in which a chain that starts so may be meant up to a constant."""
    target = get_target(head.body if isinstance(head, Derivative) else head)
    call = target and target.name
    if isinstance(call, Symbol) and (known := context.functions.get(get_head_key(call))):
        call = known[-1].call
    if not isinstance(call, Call):
        return []
    own, given = (
        tuple(filter(None, map(get_variable, part))) for part in (call.arguments, call.given)
    )
    if not all(is_data_name(variable.name) for variable in own):
        parameters = tuple(v for v in own if not is_data_name(v.name))
        if not is_probability(call.head):
            return [parameters]
        singles = [(variable,) for variable in parameters]
        return list(dict.fromkeys([own, parameters, *singles]))
    singles = [
        (variable,) for variable in given if len(given) > 1 and not is_data_name(variable.name)
    ]
    if not given and is_likelihood(
        call
    ):  # L(s) may be of the data, unless a distribution has s in it.
        in_model_factors = {
            *get_names(model_factor.density) for model_factor in context.model_factors.values()
        } - context.scope.indexed
        return [own] if own and all(variable.name in in_model_factors for variable in own) else []
    return [part for part in (given, own, *singles) if part]


def list_fallback_variable_sets(node: Node, context: Context) -> list[tuple[Symbol, ...]]:
    """Return the candidate variables of `node`: all parameters, then each symbol."""
    names = dict.fromkeys(
        Symbol(s.name, s.indices if not get_names(s) & context.scope.counters else (), s.marks)
        for s in get_symbols(node)
        if s.name not in context.scope.sizes | context.scope.counters | {"e", "pi"}
    )
    ordered = sorted(names, key=lambda symbol: is_data_name(symbol.name))
    parameters = tuple(symbol for symbol in ordered if not is_data_name(symbol.name))
    return [parameters] * (len(parameters) > 1) + [(symbol,) for symbol in ordered[:6]]


def find_unknown(statement: Statement) -> Node | None:
    for operand in statement.operands:
        for node in walk(operand.node):
            if isinstance(node, Derivative) and len(node.variables) == 1:
                if not isinstance(node.variables[0], Blank):
                    return node.variables[0]
                return next(
                    (c.arguments[0] for c in walk(node) if isinstance(c, Call) and c.arguments),
                    None,
                )
    head = statement.operands[0].node
    return head.arguments[0] if isinstance(head, Call) and is_score(head) else None


def parse_definition(statement: Statement) -> tuple[list[Symbol], Definition] | None:
    """Return the definition that `statement` may make, and the names that it defines."""
    if (
        not statement.signs
        or statement.signs[0] not in EQUALITIES
        or (statement.implied and not get_estimate(statement.operands[0].node))
    ):
        return None
    target, operand = get_target(statement.operands[0].node), statement.operands[1]
    if (
        target is None
        or is_optimum(operand.node)
        or isinstance(operand.node, Collection)
        or contains(operand.node, Dots)
    ):
        return None
    rest = [
        s.node
        for s, sign in zip(statement.operands[2:], statement.signs[1:], strict=True)
        if sign == "="
    ]
    others = tuple(map(target.solve, rest[-1:]))
    definition = Definition(target.name, target.solve(operand.node), statement, operand, others)
    name = target.name
    if isinstance(name, Call):
        return ([get_head_key(name.head)], definition) if get_arguments(name) else None
    plain = strip_estimate_marks(name)
    hatted = Symbol(plain.name, plain.indices, ("hat", *plain.marks), plain.font)
    return [name, hatted] if is_estimate(name) and name != hatted else [name], definition

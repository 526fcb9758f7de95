"""Functions that the model defines, as in `g(z) = 1/(1 + e^(-z))`, and basis functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from derive.errors import DeriveError
from derive.models.binder.syntax.shorthand import Rows
from derive.models.binder.syntax.spelling import get_index_letters
from derive.syntax import tree

type CallRewriter = Callable[[tree.Call], tree.Node | None]

_RESERVED_HEADS = frozenset(["pi", "L", "ell"])  # π(1 + x²) is a product beside a prior π(θ).


def inline_functions(rows: Rows, source: str) -> Rows:
    """Return `rows` with each function that another statement calls written out.

    A definition that nothing calls is a density, and is kept.
    """
    for index, row in enumerate(rows):
        match row:
            case (tree.Chain((tree.Call(head, formals, ()), body), ("=" | ":=",)),) if (
                head.name not in _RESERVED_HEADS
                and all(isinstance(formal, tree.Symbol) for formal in formals)
            ):
                others = rows[:index] + rows[index + 1 :]
                inline = partial(_inline_call, head, formals, body)
                inlined = [tuple(_rewrite_operands(c, inline, source) for c in r) for r in others]
                if inlined != others and not _is_operand(head, [*inlined, (body,)]):
                    return inline_functions(inlined, source)
    return rows


def name_basis_functions(rows: Rows, source: str) -> Rows:
    """Rewrite the φ(x_i) of `w^T φ(x_i)` and `φ(x_i)^T w` as the feature vector φ_i."""
    arguments: dict[tree.Symbol, tree.Node] = {}

    def name_features(call: tree.Call) -> tree.Node | None:
        match call:
            case tree.Call(tree.Symbol(_, ()) as head, (tree.Symbol() as argument,), ()) if (
                head.name not in _RESERVED_HEADS
                and (get_index_letters(argument) or not argument.indices)
            ):
                if arguments.setdefault(head, argument) != argument:
                    message = f"the basis function {head.name} has two different arguments"
                    raise DeriveError(message, span=call.span, hint="give each its own name")
                indices = argument.indices or (tree.Symbol("i", span=argument.span),)
                return replace(head, indices=indices, span=call.span)
        return None

    def rewrite(node: tree.Node) -> tree.Node:
        node = tree.rebuild(node, rewrite)
        if isinstance(node, tree.Multiply) and any(map(_is_transposed, node.factors)):
            return _rewrite_factors(node, name_features, source, _is_in_inner_product)
        return node

    return [tuple(map(rewrite, row)) for row in rows]


def _is_transposed(node: tree.Node) -> bool:
    match node:
        case tree.Apply("transpose") | tree.Power(_, tree.Symbol("T", ())):
            return True
    return isinstance(node, tree.Symbol) and "prime" in node.marks


def _is_in_inner_product(previous: list[tree.Node], bracket: tree.Node) -> bool:
    return any(map(_is_transposed, (*previous[-1:], bracket)))


def _inline_call(
    head: tree.Symbol, formals: tuple[tree.Node, ...], body: tree.Node, call: tree.Call
) -> tree.Node | None:
    if call.head != head:
        return None
    if len(call.arguments) != len(formals) or call.given:
        message = f"{head.name} takes {len(formals)} argument{'s' * (len(formals) > 1)}"
        raise DeriveError(message, span=call.span)
    actuals = dict(zip(formals, call.arguments, strict=True))

    def substitute(node: tree.Node) -> tree.Node:
        if not isinstance(node, tree.Symbol):
            return tree.rebuild(node, substitute)
        if isinstance(actual := actuals.get(node, node), tree.Symbol):
            return replace(actual, span=node.span)
        return tree.Group(actual, span=node.span)

    return tree.Group(substitute(body), span=call.span)


def _rewrite_operands(clause: tree.Node, rewrite: CallRewriter, source: str) -> tree.Node:
    """Apply `rewrite` to the calls in `clause`, except its own head and the name of a family."""

    def visit(node: tree.Node) -> tree.Node:
        node = tree.rebuild(node, visit)
        if isinstance(node, tree.Multiply):
            return _rewrite_factors(node, rewrite, source)
        return (rewrite(node) or node) if isinstance(node, tree.Call) else node

    if not isinstance(clause, tree.Chain):
        return clause
    members = (
        tree.rebuild(member, visit) if index == 0 or clause.signs[0] == "~" else visit(member)
        for index, member in enumerate(clause.members)
    )
    return replace(clause, members=tuple(members))


def _rewrite_factors(
    product: tree.Multiply,
    rewrite: CallRewriter,
    source: str,
    is_eligible: Callable[[list[tree.Node], tree.Node], bool] = lambda *_: True,
) -> tree.Node:
    """Apply `rewrite` to each name with a bracket after it, which parses as two factors."""
    factors = list(product.factors[:1])
    for factor in product.factors[1:]:
        head = factors[-1]
        bracket = factor
        if isinstance(factor, tree.Power) or _is_transposed(factor):
            bracket = next(iter(tree.get_children(factor)), factor)
        is_adjacent = not source[head.span.end : factor.span.start].strip(" \\,;!")
        value = None
        if isinstance(head, tree.Symbol) and isinstance(bracket, tree.Group) and is_adjacent:
            call = tree.Call(head, (bracket.body,), span=tree.join_spans(head, bracket))
            value = rewrite(call) if is_eligible(factors[:-1], factor) else None
        factors[-1:] = [tree.swap(factor, bracket, value)] if value else [head, factor]
    return replace(product, factors=tuple(factors)) if factors[1:] else factors[0]


def _is_operand(head: tree.Symbol, rows: Rows) -> bool:
    return any(head in tree.walk(clause) for row in rows for clause in row)

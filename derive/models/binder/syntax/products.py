"""Validation of products: the grammar also parses indexing, calls and transposes as products."""

import re
from collections.abc import Collection
from itertools import pairwise

from derive.errors import DeriveError, Span
from derive.models.binder.syntax.matrices import find_matrix_products
from derive.models.binder.syntax.source import MATRIX_PRODUCT
from derive.models.binder.syntax.spelling import find_lagged_symbols, iter_symbols
from derive.syntax import tree
from derive.syntax.alphabet import GREEK

# Names that conventionally denote a function, even when the bracket after them contains a sum.
_FUNCTION_NAMES = frozenset([*"fghFGHIE", "Phi", "Lambda", "sigma", "delta", "psi", "Psi", "zeta"])
_OPENING_BRACKET = re.compile(r"(?:\\(?:left|[bB]igg?l?)\s*)?[(\[]")
INDEXED_PARAMETER_HINT = "a subscript in brackets is an index or a label, as in mu[g_i]"
_MATRIX_HINT = "write X*beta and declare `matrix X`, or write w^T x_i with the sample index i"


def validate_products(root: tree.Node, source: str, declared: Collection[str]) -> None:
    """Raise if a product or a power in `root` may denote another operation.

    `declared` holds the names that the model declares, and which are therefore variables.
    """
    nodes = list(tree.walk(root))
    products = [node for node in nodes if isinstance(node, tree.Multiply)]
    pairs = [*pairwise(product.factors) for product in products]
    calls = [pair for pair in pairs if _is_call_syntax(*pair, source)]
    heads = {id(_get_base(head)) for head, _ in calls}
    values = {symbol for symbol in iter_symbols(root) if id(symbol) not in heads}
    for node in nodes:
        _validate_operator(node, source, declared)
    for left, right in pairs:
        _validate_scalar_product(left, right, source)
        if find_matrix_products(root):
            _validate_capital_factor(left, right, declared)
    for head, argument in calls:
        _validate_bracket(head, argument, source, is_value=_get_base(head) in values)


def _validate_capital_factor(left: tree.Node, right: tree.Node, declared: Collection[str]) -> None:
    """Raise for the Z*u of `X*beta + Z*u` if Z is not declared, and would be a scalar."""
    match left, right:
        case tree.Symbol(name, ()), tree.Symbol() if (
            len(name) == 1 and name.isupper() and name not in declared
        ):
            hint = f"add matrix {name}, or known {name} or estimate {name} for a scalar"
            raise DeriveError(f"{name} may be a matrix or a scalar", span=left.span, hint=hint)


def _get_base(node: tree.Node) -> tree.Node:
    return node.base if isinstance(node, tree.Power) else node


def _is_call_syntax(head: tree.Node, argument: tree.Node, source: str) -> bool:
    """Whether a name, or its constant power, precedes a typed bracket with no operator between."""
    if isinstance(head, tree.Power) and any(iter_symbols(head.exponent)):
        return False
    return (
        isinstance(_get_base(head), tree.Symbol)
        and isinstance(_get_base(argument), tree.Group)
        and _OPENING_BRACKET.match(source, argument.span.start) is not None
        and not source[head.span.end : argument.span.start].strip(" \t\\,;!")
    )


def _validate_operator(node: tree.Node, source: str, declared: Collection[str]) -> None:
    match node:
        case tree.Power(_, tree.Symbol(name, indices)) if (
            _is_transpose_mark(name) and name not in declared and (name != "T" or not indices)
        ):
            hint = f"{_MATRIX_HINT}; for a power, write `known {name}` or `estimate {name}`"
            raise DeriveError("this transpose is not supported", span=node.span, hint=hint)
        case tree.Power(tree.Symbol(name), tree.Group(tree.Symbol(_, (_, *_))) as exponent) if (
            name != "e" and source.startswith("^{(", exponent.span.start - 2)
        ):
            message = "this superscript may be an index or a power"
            hint = f"for a power, remove the parentheses; {INDEXED_PARAMETER_HINT}"
            raise DeriveError(message, span=node.span, hint=hint)
        case tree.Apply("transpose"):
            raise DeriveError("this transpose is not supported", span=node.span, hint=_MATRIX_HINT)
        case tree.Divide(tree.Number(), tree.Multiply((tree.Number(), factor, *_)), True) if (
            isinstance(_get_base(factor), tree.Group)
        ):
            message = "the end of this denominator is ambiguous"
            raise DeriveError(message, span=node.span, hint="write (1/2)*(…) or 1/(2*(…))")


def _is_transpose_mark(name: str) -> bool:
    """Whether `name` is T, or T run together with the next name, as in `w^Tx`."""
    return name[:1] == "T" and (len(name) <= 2 or name[1:] in GREEK)


def _validate_scalar_product(left: tree.Node, right: tree.Node, source: str) -> None:
    operator = source[left.span.end : right.span.start]
    symbols = [node for node in (left, right) if isinstance(node, tree.Symbol)]
    is_transposed = isinstance(left, tree.Symbol) and "prime" in left.marks
    is_bold = [symbol.font for symbol in symbols] == ["bold", "bold"]
    if is_transposed or is_bold or operator.strip() == MATRIX_PRODUCT:
        message = "this product of vectors or matrices is not supported"
        raise DeriveError(message, span=tree.join_spans(left, right), hint=_MATRIX_HINT)
    match left, right:
        case tree.Symbol(), tree.Symbol() if "{" in operator + source[right.span.start] and (
            not operator.strip("{") and "}" not in source[left.span.end - 1]
        ):
            hint = "write mu[g_i] or mu_{g_i} for a subscript, or * for a product"
            message = "braces directly after a name are ambiguous"
            raise DeriveError(message, span=tree.join_spans(left, right), hint=hint)
        case tree.Symbol(), tree.Number() if not operator:
            message = "a number directly after a name is ambiguous"
            hint = "write _ for a subscript, ^ for a power or * for a product"
            raise DeriveError(message, span=tree.join_spans(left, right), hint=hint)
        case _, tree.Group(tree.Symbol() | tree.Number(), "[") if not operator and not (
            isinstance(_get_base(left), tree.Symbol)
        ):
            message = "indexing an expression is not supported"
            raise DeriveError(
                message, span=tree.join_spans(left, right), hint=INDEXED_PARAMETER_HINT
            )


def _validate_bracket(head: tree.Node, argument: tree.Node, source: str, is_value: bool) -> None:
    """Accept `head(argument)` as a product only if a product would need those brackets.

    `is_value` is true if the name in `head` is also an operand elsewhere in the expression.
    """
    symbol, group = _get_base(head), _get_base(argument)
    assert isinstance(symbol, tree.Symbol) and isinstance(group, tree.Group)
    span, name = Span(head.span.start, group.span.end), source[slice(*head.span)]
    is_atom = isinstance(group.body, tree.Symbol | tree.Number)
    is_needed = isinstance(group.body, tree.Add | tree.Divide | tree.Negate) or (
        argument is not group and not is_atom
    )
    if group.bracket == "[":
        is_adjacent = source.startswith("[", head.span.end)
        if not is_needed or (is_adjacent and not _is_bracketed_factor(group.body)):
            hint = f"{INDEXED_PARAMETER_HINT}; a lag is x_{{i-1}}, and a product is {name}*(…)"
            raise DeriveError(f"this subscript of {name} is not supported", span=span, hint=hint)
    elif not is_value and (not is_needed or _is_function_name(head, group.body)):
        hint = f"write out its formula; for a product, write {name}*(…)"
        raise DeriveError(f"{name} is not a function that derive knows", span=span, hint=hint)


def _is_bracketed_factor(body: tree.Node) -> bool:
    """Whether `body` is too complex for an index, as `1 - p` and `x^2 + 1` are."""
    match body:
        case tree.Add((tree.Number("1"), tree.Negate(tree.Symbol(_, indices)))):
            return not indices  # In mu[1 - g_i], the difference may be a label.
        case tree.Add((tree.Number("1"), tree.Negate(), *_)):
            return True
    return any(isinstance(node, tree.Power | tree.Divide | tree.Apply) for node in tree.walk(body))


def _is_function_name(head: tree.Node, body: tree.Node) -> bool:
    match head:
        case tree.Symbol("phi"):  # An autoregressive coefficient, if `body` has a lag.
            return not any(find_lagged_symbols([body]))
        case tree.Symbol("m"):  # A slope, unless `body` is a whole linear predictor.
            return any(isinstance(term, tree.Multiply) for term in tree.get_terms(body))
        case tree.Symbol(name):
            return name in _FUNCTION_NAMES
        case tree.Power(tree.Symbol(name), tree.Negate(tree.Number("1"))):  # An inverse link.
            return name in _FUNCTION_NAMES - {"sigma"}
    return False

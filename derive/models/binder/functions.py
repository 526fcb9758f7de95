"""Binding of an expression in the names of an existing model."""

from collections.abc import Mapping

from sympy import Expr, sqrt

from derive.errors import DeriveError, suggest_name
from derive.ir.variables import Gather, get_name
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.functionals import FunctionalReader
from derive.models.binder.syntax.applications import rewrite_calls
from derive.models.binder.syntax.spelling import CONSTANTS, parse_spelling
from derive.models.model import Model
from derive.syntax import tree
from derive.syntax.parser import parse_expression


def get_named_values(model: Model) -> dict[str, Expr]:
    """Return the value of each name that a function of the parameters of `model` may use."""
    values: dict[str, Expr] = dict(CONSTANTS)
    for symbol in model.parameters + model.constants:
        name = get_name(symbol)
        values[name.removesuffix("^2")] = sqrt(symbol) if name.endswith("^2") else symbol
    return values | {symbol.name: value for symbol, value in model.implied.items()}


def bind_function(text: str, model: Model, entries: Mapping[int, Expr] | None = None) -> Expr:
    """Bind a function of scalar parameters and constants, such as "exp(-lambda)" or "sigma/mu".

    `entries` gives the value of the name that starts at each of some offsets in `text`.
    """
    values = get_named_values(model)

    def resolve_symbol(node: tree.Symbol) -> Expr:
        if entries and node.span.start in entries:
            return entries[node.span.start]
        name = parse_spelling(node, letters=()).name
        if name not in values:
            own = [each for each in values if each not in CONSTANTS]
            hint = suggest_name(name, own) or f"the model has {', '.join(own)}"
            message = f"{name} is not a parameter or a constant of the model"
            raise DeriveError(message, span=node.span, hint=hint)
        if isinstance(values[name], Gather):
            raise DeriveError(f"{name} is an array, and not one number", span=node.span)
        return values[name]

    reader = ExpressionReader(text, resolve_symbol)
    functionals = FunctionalReader(model, reader.read)

    def replace_functionals(node: tree.Node) -> tree.Node:
        if isinstance(node, tree.Multiply) and node.factors[2:]:  # E[x] parses as two factors.
            factors = list(node.factors)
            for index in reversed(range(len(factors) - 1)):
                pair = tree.Multiply(tuple(factors[index : index + 2]), span=node.span)
                if functionals.read_functional(pair) is not None:
                    factors[index : index + 2] = [pair]
            node = tree.Multiply(tuple(factors), span=node.span)
        if (value := functionals.read_functional(node)) is None:
            return tree.rebuild(node, replace_functionals)
        values[name := f"functional{len(values)}"] = value
        return tree.Symbol(name, span=node.span)

    try:
        return reader.read(replace_functionals(rewrite_calls(parse_expression(text), text)))
    except DeriveError as error:
        error.source = text
        raise

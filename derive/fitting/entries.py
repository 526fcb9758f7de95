"""Functions of entries of array parameters, such as `exp(beta[3])` or `mu[elm] - mu[oak]`."""

import re
from collections.abc import Iterable

import numpy as np
from sympy import Expr, Symbol

from derive.algebra.array_evaluation import ArrayEvaluator
from derive.algebra.differentiation import differentiate
from derive.errors import DeriveError, Span, suggest_name
from derive.fitting.covariance import propagate_covariance
from derive.fitting.evaluation import RowEvaluator, flatten
from derive.fitting.indexing import get_axes
from derive.ir.variables import get_name
from derive.models.binder import bind_function
from derive.models.binder.syntax.spelling import parse_spelling
from derive.models.model import Model
from derive.runtime.checks import Array
from derive.syntax import tree
from derive.syntax.parser import parse_expression

_ENTRY = re.compile(r"\\?(?P<name>[^\W\d]\w*)\[(?P<subscripts>[^\[\]]*)\]")


def has_entries(text: str, model: Model) -> bool:
    arrays = {get_name(each) for each in model.parameters if get_axes(each)}
    return any(_get_array_name(match) in arrays for match in _ENTRY.finditer(text))


def bind_entries(text: str, model: Model, labels: Iterable[str]) -> Expr:
    """Bind `text`, in which an entry is written as one of `labels` and becomes that symbol."""
    known = {_normalize_label(label): label for label in labels}
    entries: dict[int, Expr] = {}

    def replace_entry(match: re.Match[str]) -> str:
        label = f"{_get_array_name(match)}[{match['subscripts']}]"
        if _normalize_label(label) not in known:
            examples = ", ".join([each for each in known.values() if "[" in each][:4])
            hint = suggest_name(label, known.values()) or f"entries are written as in {examples}"
            message = f"{label} is not an entry of a parameter"
            raise DeriveError(message, source=text, span=Span(*match.span()), hint=hint)
        entries[match.start()] = Symbol(known[_normalize_label(label)])
        return "Q" * len(match[0])  # One name of the same length, so that spans are kept.

    masked = _ENTRY.sub(replace_entry, text)
    try:
        return bind_function(masked, model, entries)
    except DeriveError as error:
        error.source = text
        raise


def estimate_function(
    function: Expr, rows: RowEvaluator, labels: list[str], covariance: Array
) -> tuple[float, float]:
    """Return the value and the standard error of a `function` of the symbols called `labels`."""
    values = {**rows.values, **dict(zip(labels, flatten(rows.parameters), strict=True))}
    names = set(map(get_name, function.free_symbols))
    evaluator = ArrayEvaluator({name: np.array([float(values[name])]) for name in names}, {})
    gradient = np.zeros(len(labels))
    for symbol in (each for each in function.free_symbols if get_name(each) in labels):
        slope = evaluator.evaluate(differentiate(function, symbol))
        gradient[labels.index(get_name(symbol))] = slope.item()
    return evaluator.evaluate(function).item(), float(propagate_covariance(gradient, covariance))


def _get_array_name(match: re.Match[str]) -> str:
    node = parse_expression(match["name"])
    return parse_spelling(node, letters=()).name if isinstance(node, tree.Symbol) else match["name"]


def _normalize_label(label: str) -> str:
    """Drop the spaces and quotes around each subscript."""
    return re.sub(r"""[\s'"]*([\[\],])[\s'"]*""", r"\1", label)

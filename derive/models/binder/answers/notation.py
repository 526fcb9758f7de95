"""Normalization of the syntax of an answer: sums in words, ellipses, accents and slashes."""

import re
from dataclasses import replace

from derive.errors import DeriveError
from derive.models.binder.answers.choices import Choices
from derive.models.binder.syntax.applications import rewrite_calls
from derive.models.binder.syntax.source import iter_statement_spans, normalize_source
from derive.models.binder.syntax.subscripts import rewrite_brackets
from derive.syntax import tree
from derive.syntax.parser import parse_statement

# `sum(x)^2` is a call. In `sum(x - c)^2` and `sum(x - c)(y - d)` the brackets are the summand's.
_OPERATOR_WORD = re.compile(
    r"(?<![\\\w{])(sum|prod)(?![A-Za-z])(?:(?!\()|(?=\([^()]+[-+−][^()]+\)\s*(?:[\^²(]|\*[*(])))"
)
_ACCENT_SUFFIX = re.compile(r"(.+?)(bar|hat)")
_ESTIMATOR_TAGS = frozenset(["mle", "ml", "map"])
_ELLIPSIS_INDEX = tree.Symbol("i")


def parse_answer(text: str, has_sigma: bool) -> tuple[list[tree.Node], str]:
    """Return the clauses of `text`, and the source in which their spans count.

    Unless `has_sigma` is true, the letter Σ is the summation sign.
    """
    source = normalize_source(text if has_sigma else text.replace("Σ", "∑"))
    source = _OPERATOR_WORD.sub(lambda m: "∑∏"[m[1] == "prod"].rjust(len(m[1])), source)
    clauses = (*parse_statement(source, span) for span in iter_statement_spans(source))
    return [_normalize(rewrite_calls(rewrite_brackets(c, source), source)) for c in clauses], source


def _normalize(node: tree.Node) -> tree.Node:
    match node := tree.rebuild(node, _normalize):
        case tree.Symbol():
            return normalize_accents(node)
        case tree.Add(items) if tree.Dots() in items:
            return _fold_ellipsis("sum", items, node)
        case tree.Multiply(items) if tree.Dots() in items:
            return _fold_ellipsis("product", items, node)
        case tree.Apply(name, items) | tree.Call(tree.Symbol(name), items) if tree.Dots() in items:
            return _fold_ellipsis(name, items, node)
    return node


def normalize_accents(symbol: tree.Symbol) -> tree.Symbol:
    """Rewrite `xbar`, `x_bar`, `theta_hat` and `theta_MLE` with marks."""
    words = [getattr(index, "name", "") for index in symbol.indices]
    for start in range(len(words)):
        if all(words[start:]) and "".join(words[start:]).lower() in _ESTIMATOR_TAGS:
            symbol = replace(symbol, indices=symbol.indices[:start], marks=("hat",))
            break
    pairs = list(zip(symbol.indices, words, strict=False))
    marks = (*symbol.marks, *(word for _, word in pairs if word in ("bar", "hat")))
    indices = tuple(index for index, word in pairs if word not in ("bar", "hat"))
    if match := _ACCENT_SUFFIX.fullmatch(symbol.name):
        return replace(symbol, name=match[1], indices=indices, marks=(*marks, match[2]))
    return replace(symbol, indices=indices, marks=marks)


def _fold_ellipsis(operator: str, items: tuple[tree.Node, ...], node: tree.Node) -> tree.Node:
    """Rewrite `x_1 + … + x_n` as a sum whose upper limit is n."""
    *leading, dots, last = items if len(items) > 2 else (node, node, node)
    symbols = (part for part in tree.walk(last) if isinstance(part, tree.Symbol))
    for size in (symbol.indices[-1] for symbol in symbols if symbol.indices):
        expected = [
            _replace_index(last, size, tree.Number(str(k + 1))) for k in range(len(leading))
        ]
        if dots == tree.Dots() and leading == expected:
            body = _replace_index(last, size, _ELLIPSIS_INDEX)
            return tree.BigOperator(operator, body, _ELLIPSIS_INDEX, size, span=node.span)
    hint = "write (x_1 + ... + x_n), in brackets"
    raise DeriveError("these dots do not run over the sample", span=node.span, hint=hint)


def _replace_index(node: tree.Node, old: tree.Node, new: tree.Node) -> tree.Node:
    if isinstance(node, tree.Symbol):
        return replace(node, indices=tuple(new if each == old else each for each in node.indices))
    return tree.rebuild(node, lambda child: _replace_index(child, old, new))


def resolve_slashes(node: tree.Node, choices: Choices) -> tree.Node:
    """Select where the denominator of each `a/b c` ends. `1/n Σ…` is always (1/n) Σ…."""
    node = tree.rebuild(node, lambda child: resolve_slashes(child, choices))
    match node:
        case tree.Divide(numerator, tree.Multiply((first, *others)), True):
            is_average = numerator == tree.Number("1") and not isinstance(first, tree.Number)
            column = f"the denominator at column {first.span.start + 1}"
            if (is_average and _is_sum(others[0])) or not choices.choose(
                f"{column} is the whole product", f"{column} ends after its first factor"
            ):
                quotient = tree.Divide(numerator, first, span=tree.join_spans(numerator, first))
                return tree.multiply(quotient, *others)
    return node


def _is_sum(node: tree.Node) -> bool:
    return isinstance(node, tree.BigOperator) or getattr(node, "head", None) == tree.Symbol("sum")

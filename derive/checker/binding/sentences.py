"""Parse a model or a definition that is stated in a sentence.

"$X_1, …, X_n$ are Poisson$(λ)$" and "$X_i$ is normal with mean $μ$ and variance $σ^2$" are read
as statements with `~`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from derive.checker.binding import cues
from derive.checker.binding.names import as_distribution
from derive.checker.binding.nodes import Density, contains, get_variable, is_data_name
from derive.syntax.tree import (
    Call,
    Chain,
    Collection,
    Dots,
    Group,
    Node,
    Symbol,
    get_factors,
    get_items,
    walk,
)
lazy from derive.checker.binding.statements import Operand, Statement

_MAX_FORMULAS = 5
_MODEL_FACTOR = re.compile(r"(?:loi|legge|ley|distribu\w+|verteilung|i\.?i\.?d)\W*$", re.I)
_RECENT = 100  # Statements.
_BETWEEN = re.compile(r"\s*(?:by|as|with|(?:stands? |is short )?for|denotes?)\b[^.,;]{0,40}")
# Stems, which serve in several languages.
_FAMILIES = {
    "Normal": r"(?<!log-)\b(?:normal(?!i[sz])|gauss)",
    "Poisson": r"\bpoisson",
    "Bernoulli": r"\bbernoulli",
    "Exponential": r"\bexponen[tcz]i[ae]l(?! fam)",
    "Uniform": r"\buniform|gleichvert",
}
_ROLES = {
    "mean": r"mean|m[eé]dia|moyenne|erwartungswert|mittelwert",
    "var": r"vari[aâ]n[cz]\w*",
    "sd": r"deviation|[ée]cart-type",
    "rate": r"rate|taxa|tasa",
    "": r"par[aâá]m[eè]t\w+|probabilit\w+",
}
_KEYWORDS = {
    "Normal": (["mean", "var"], ["mean", "sd"]),
    "Poisson": (["mean"], ["rate"], [""]),
    "Bernoulli": ([""],),
    "Exponential": (["mean"], ["rate"], [""]),
}
_ALTERS = re.compile(
    r"truncat|censor|mixture|approxim|asymptot|multivar|\bnot\b|inflat|prior", re.I
)


def parse_sentence(result: Sequence[Statement]) -> tuple[str, Operand, Operand] | None:
    """The sign and the sides that the sentence which ends with the latest formula stands for."""
    if model_factor := _parse_distribution(result):
        return "~", *model_factor
    definition = _parse_definition(result)
    return (":=", *definition) if definition else None


def _parse_definition(result: Sequence[Statement]) -> tuple[Operand, Operand] | None:
    """ "Write $S$ for $Σ x_i$", or "replacing $V^{-1}$ by $P$", of a name that is new."""
    if len(result) < 2 or result[-2].signs:
        return None
    last = result[-1]
    if not _BETWEEN.fullmatch(last.formula.before) or not cues.NAMES.search(last.lead):
        return None
    if any(cues.get_last_word(statement.formula.before) == "of" for statement in result[-2:]):
        return None  # "The transpose of $B$" is not $B$.
    for name, body in permutations((result[-2].operands[0], last.operands[0])):
        if isinstance(name.node, Symbol) and not isinstance(body.node, Symbol | Collection):
            earlier = [operand.node for s in result[-_RECENT:-2] for operand in s.operands]
            if all(name.node not in walk(node) for node in (body.node, *earlier)):
                return name, body
    return None


def _parse_distribution(result: Sequence[Statement]) -> tuple[Operand, Operand] | None:
    last = result[-1]
    sentence = [
        s for s in result[-1 - min(_MAX_FORMULAS, last.lead.count(" _ ")) :] if not s.is_from_prose
    ]
    density = _parse_bracketed_arguments(last) or _parse_named_arguments(sentence)
    if density is None or _ALTERS.search(last.lead):
        return None
    for earlier in reversed(sentence[:-1]):
        items = get_items(earlier.operands[0].node)
        first = (
            get_factors(items[0])[0]
            if items and contains(items[0], Dots)
            else next(iter(items), None)
        )
        subject = get_variable(first) if first else None
        if (
            not earlier.signs
            and subject
            and subject.name.lower() in "xyzt"
            and is_data_name(subject.name)
            and not subject.marks
        ):
            return earlier.operands[0], replace(last.operands[0], node=density)
    return None


def _find_family_name(text: str) -> str | None:
    named = [name for name, stem in _FAMILIES.items() if re.search(stem, text, re.I)]
    return named[0] if len(named) == 1 else None


def _parse_bracketed_arguments(statement: Statement) -> Density | None:
    node, before = statement.operands[0].node, statement.formula.before
    if isinstance(node, Group | Collection):
        word = (
            "Uniform"
            if _find_family_name(before[-50:]) == "Uniform"
            else cues.get_last_word(before)
        )
        if len(word) > 2:
            node = as_distribution(
                Call(Symbol(word), get_items(node.body if isinstance(node, Group) else node))
            )
    elif _MODEL_FACTOR.search(before):
        node = as_distribution(node)
    return node if isinstance(node, Density) and node.point is None else None


def _parse_named_arguments(sentence: Sequence[Statement]) -> Density | None:
    family = _find_family_name(sentence[-1].lead)
    for keywords in _KEYWORDS.get(family or "", ()):
        parts = sentence[-len(keywords) :]
        words = [cues.get_last_word(part.formula.before) for part in parts]
        if len(parts) == len(keywords) and all(
            re.fullmatch(_ROLES[k], w, re.I) for k, w in zip(keywords, words, strict=True)
        ):
            values = (part.operands[0].node for part in parts)
            return Density(str(family), tuple(map(_build_argument, keywords, values, strict=True)))
    return None


def _build_argument(keyword: str, value: Node) -> Node:
    return Chain((Symbol(keyword), value), ("=",)) if keyword else value

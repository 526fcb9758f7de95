"""The user's own names, as LaTeX."""

import re
from collections.abc import Collection

from sympy import Integer, Symbol

from derive.ir.axes import Axis, Count, Position
from derive.ir.variables import Gather, Indexed, Subscript, get_name
from derive.syntax.alphabet import GREEK

_NAME = re.compile(r"(?P<stem>[^\W_]+?)(?:_(?P<label>[^^]+)|(?P<digits>\d+))?(?:\^(?P<power>\d+))?")


def format_symbol(symbol: Symbol, accent: str = "", tag: str = "", power: int = 1) -> str:
    """A symbol, under an `accent` such as "hat", with a `tag` as its last subscript."""
    if isinstance(symbol, Axis | Position):
        return format_subscript(symbol)
    if isinstance(symbol, Count):
        size = symbol.axis.size
        is_named = size.is_Symbol and not symbol.axis.outer
        symbol = Gather(size.name if is_named else "n", *get_levels(symbol.rows))
    name = get_name(symbol)
    if isinstance(symbol, Gather) and any(a.outer and a.outer.letter == name for a in symbol.axes):
        return name  # The label of a ragged axis is its outer index.
    parts = _NAME.fullmatch(name)
    if parts is None:
        return _format_word(name)
    stem = _format_word(parts["stem"])
    labels = [_format_word(label) for label in (parts["label"] or parts["digits"] or "").split("_")]
    if isinstance(symbol, Indexed):
        labels.append(_format_subscripts(symbol, accent == "bar"))
    subscript = ",".join(filter(None, [*labels, tag and rf"\mathrm{{{tag}}}"]))
    power *= int(parts["power"] or 1)
    return (
        (rf"\{accent}{{{stem}}}" if accent else stem)
        + (f"_{group(subscript)}" if subscript else "")
        + (f"^{group(str(power))}" if power != 1 else "")
    )


def drop_axes(entry: Symbol, axes: Collection[Axis] | None) -> Symbol:
    """Return the symbol that names `entry` without the subscripts `axes`; None is all its axes."""
    if not isinstance(entry, Gather):
        return entry
    dropped = entry.axes if axes is None else axes
    kept = [subscript for subscript in entry.subscripts if subscript not in dropped]
    return Gather(entry.base, *kept, lag=entry.lag) if kept else Symbol(entry.base)


def group(text: str) -> str:
    """Braces for a subscript or a superscript that needs them."""
    return text if len(text) == 1 else f"{{{text}}}"


def get_levels(axis: Axis) -> list[Subscript]:
    """Return the levels that select `axis`. A literal one is a value, and not a position."""
    return [Integer(level) if isinstance(level, int) else level for _, level, _ in axis.selections]


def format_subscript(subscript: Subscript) -> str:
    if isinstance(subscript, Position):
        return subscript.axis.letter
    if isinstance(subscript, Axis):
        return (subscript.outer.letter if subscript.outer else "") + subscript.letter
    if isinstance(subscript, Indexed):
        return format_symbol(subscript)
    return str(subscript + 1 if isinstance(subscript, int) else subscript)


def _format_subscripts(entry: Indexed, is_mean: bool) -> str:
    """The subscripts of an entry. A mean has only those of the level that it is taken over."""
    subscripts = get_levels(entry.axes[0]) if is_mean and entry.axes else entry.subscripts
    parts = list(map(format_subscript, subscripts))
    if entry.lag and not is_mean:
        parts[0] += f"-{entry.lag}"
    return ("" if all(len(part) == 1 for part in parts) else ",").join(parts)


def _format_word(word: str) -> str:
    if word in GREEK:
        return rf"\{word}"
    word = re.sub(r"[^\w ]|_", " ", word)
    return word if len(word) <= 1 or word.isdigit() else rf"\mathrm{{{word}}}"

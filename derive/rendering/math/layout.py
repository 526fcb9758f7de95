"""Where a line of LaTeX is aligned, and where it may be broken to fit a page."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from derive.rendering.math.widths import KINDS, SIZED, TOKEN, estimate_width
from derive.syntax import alphabet

_FACTORS = {r"\exp", r"\frac", r"\prod", r"\sum", r"\operatorname", r"\left(", r"\left["}
_FACTORS |= {r"\biggl(", r"\biggl["}
_INDENT = r"\qquad "

# The breakpoints, from best to worst. A bracket around one outweighs them all.
_RELATION, _TERM, _FACTOR, _BRACKET = range(4)


class Row(NamedTuple):
    """The rows of a display are aligned where `left` meets `right`."""

    left: str
    right: str


def split_row(line: str) -> Row:
    """Split at the line's own `&`, or else before its first relation."""
    tokens = list(_iter_outer_tokens(line))
    for token, _ in tokens:
        if token[0] == "&":
            return Row(line[: token.start()].strip(), line[token.end() :].strip())
    at = next((token.start() for token, depth in tokens if not depth and _is_relation(token[0])), 0)
    return Row(line[:at].strip(), line[at:].strip())


def fit_rows(lines: Iterable[str], ems: float) -> list[Row]:
    """Return the rows of one display, in which no line is wider than `ems`."""
    rows = [split_row(line) for line in lines]
    margin = max((estimate_width(row.left) for row in rows), default=0)
    if all(margin + estimate_width(row.right) <= ems for row in rows):
        return rows
    if margin > ems / 3:  # Aligning on so long a left side would leave no room.
        rows = [Row("", f"{row.left} {row.right}".strip()) for row in rows]
        margin = 0
    return [
        Row("" if index else row.left, part)
        for row in rows
        for index, part in enumerate(_break_row(row.right, ems - margin))
    ]


def split_formula(latex: str, ems: float) -> list[str]:
    """Return parts that can be typeset alone, cut at the best breakpoints to fit in `ems`."""
    return list(_split_recursively(_with_fixed_brackets(latex, ems), ems))


def _break_row(latex: str, ems: float) -> Iterator[str]:
    if estimate_width(latex) <= ems:
        yield latex
        return
    room = ems - estimate_width(_INDENT + r"\times")
    row, *rest = split_formula(_flatten_fractions(latex, room), room)
    for piece in rest:
        starts_member = _is_relation(TOKEN.findall(piece)[0])
        needs_own_row = starts_member and row.startswith(_INDENT) and piece != "= 0"
        if estimate_width(row) + estimate_width(piece) <= ems and not needs_own_row:
            row += f" {piece}"
        else:
            yield row
            row = piece if starts_member else _INDENT + _continue_row(row, piece)
    yield row


def _continue_row(row: str, piece: str) -> str:
    """A row that starts with a factor needs a sign to say so."""
    if KINDS.get(TOKEN.findall(piece)[0]) == "sign":
        return "{}" + piece
    return piece if row.endswith(",") else rf"{{}}\times {piece}"


def _split_recursively(latex: str, ems: float) -> Iterator[str]:
    breakpoints = list(_iter_breakpoints(latex)) if estimate_width(latex) > ems else []
    if not breakpoints:
        yield latex
        return
    best = min(rank for rank, _ in breakpoints)
    for start, end in pairwise([0, *(at for rank, at in breakpoints if rank == best), len(latex)]):
        yield from _split_recursively(latex[start:end].strip(), ems)


def _iter_breakpoints(latex: str) -> Iterator[tuple[int, int]]:
    """(rank, position) of each breakpoint that follows a finished operand."""
    previous, after_operand, in_limits = "", False, False
    for token, depth in _iter_outer_tokens(latex):
        text, at = token[0], token.start()
        rank = _rank_breakpoint(text, previous, after_space=latex[at - 1] == " ")
        # A row that starts with a relation would split a condition such as 1{a < b}.
        if after_operand and rank is not None and not (depth and rank == _RELATION):
            yield rank + _BRACKET * depth, at
        kind = KINDS.get(SIZED.sub("", text) if text.startswith(r"\big") else text)
        is_script = text in ("_", "^") or previous in ("_", "^")
        in_limits = kind == "operator" or (in_limits and is_script)
        is_call = (
            text[1:] in alphabet.FUNCTIONS or previous == r"\operatorname" or text in ("_", "^")
        )
        after_operand = not (in_limits or is_call or _is_relation(text) or kind in ("sign", "open"))
        previous = text


def _rank_breakpoint(token: str, previous: str, after_space: bool) -> int | None:
    if _is_relation(token):
        return _RELATION
    if token in ("+", "-") or previous == ",":
        return _TERM
    return _FACTOR if KINDS.get(token) == "sign" or (token in _FACTORS and after_space) else None


def _is_relation(token: str) -> bool:
    return token in (r"\overset", r"\stackrel") or (
        KINDS.get(token) == "relation" and token != r"\mid"
    )


def _iter_outer_tokens(latex: str) -> Iterator[tuple[re.Match[str], int]]:
    """Tokens outside any group, each with the number of plain brackets around it."""
    groups = brackets = 0
    for token in TOKEN.finditer(latex):
        text = token[0]
        if groups == 0 and not text.isspace():
            yield token, brackets
        step = _get_depth_change(text)
        groups += step
        if groups == step == 0:
            kind = KINDS.get(SIZED.sub("", text))
            brackets += (kind == "open") - (kind == "close")


def _get_depth_change(token: str) -> int:
    """1 if the token opens something that a row cannot end in, and −1 if it closes it."""
    name = token if SIZED.match(token) or token.endswith("}") else ""
    opens = token == "{" or name.startswith((r"\begin", r"\left"))
    return opens - (token == "}" or name.startswith((r"\end", r"\right")))


def _find_group_end(latex: str, at: int) -> int:
    depth = 0
    for token in TOKEN.finditer(latex, at):
        depth += _get_depth_change(token[0])
        if depth == 0:
            return token.end()
    return len(latex)


def _with_fixed_brackets(latex: str, ems: float) -> str:
    r"""A row cannot end between \left and \right, so a pair that is too wide gets a fixed size."""
    for token, _ in _iter_outer_tokens(latex):
        if token[0].startswith(r"\left") and _get_depth_change(token[0]):
            start, end = token.start(), _find_group_end(latex, token.start())
            inside, right, closer = latex[start + len(r"\left") : end].rpartition(r"\right")
            if right and estimate_width(latex[start:end]) > ems:
                fixed = rf"{latex[:start]}\biggl{inside}\biggr{closer}{latex[end:]}"
                return _with_fixed_brackets(fixed, ems)
    return latex


def _flatten_fractions(latex: str, ems: float) -> str:
    """Nor can it end inside a fraction or a root, so one that is too wide is written as a power."""
    latex = _with_fixed_brackets(latex, ems)
    for token, _ in _iter_outer_tokens(latex):
        if token[0] in (r"\frac", r"\sqrt") and latex.startswith("{", token.end()):
            middle = _find_group_end(latex, token.end())
            end = _find_group_end(latex, middle) if token[0] == r"\frac" else middle
            if estimate_width(latex[token.start() : end]) > ems:
                first, second = latex[token.end() + 1 : middle - 1], latex[middle + 1 : end - 1]
                power = rf"\left({first}\right) \left({second}\right)^{{-1}}"
                power = power if second else rf"\left[{first}\right]^{{1/2}}"
                return _flatten_fractions(latex[: token.start()] + power + latex[end:], ems)
    return latex

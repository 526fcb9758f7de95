"""Finds the header among a file's first rows, and the column that each name means."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from derive.data.numbers import is_missing, is_number

Row = Sequence[str]

HEAD_ROWS = 200  # How far down a header is looked for.
POSITION = re.compile(r"#([1-9]\d*)")  # #2 is the second column.

# A line that is commented out, or the fence around pasted text. #N/A and #12 are cells.
REMARK = r"^\s*(#+\s+\S|#\s*$|```)"

# A number, even a mistyped one, or what stands in for one. It is never taken for a heading.
_VALUE = re.compile(r"(?i)[-+−(]?[.,]?\d|\w+ \d+\.\d+$|([-+]?inf(inity)?|n/a|none|[-?.]+|#\S+)$")
_UNIT = re.compile(r"\s*(\([^()]*\)|\[[^][]*\])\s*$")


def _normalize_heading(heading: str) -> str:
    letters = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"[\s_\-'\"#*:\u200b\ufeff]+", "", letters)


# The ways to compare a name with a heading, from the strictest.
_COMPARISONS: tuple[Callable[[str], str], ...] = (
    str.strip,
    _normalize_heading,
    lambda heading: _normalize_heading(_UNIT.sub("", heading)),
)


def find_columns_named(name: str, headings: Row, others: Collection[str] = ()) -> list[int]:
    """The columns that match `name` best, of those that are not exactly one of the `others`."""
    free = {k: h for k, h in enumerate(headings) if h.strip() == name or h.strip() not in others}
    for form in _COMPARISONS:
        if found := [k for k, heading in free.items() if heading and form(heading) == form(name)]:
            return found
    return []


def resolve_heading(heading: str, headings: Row, others: Collection[str] = ()) -> list[int]:
    """The same, where a user may also give a column's position."""
    if heading not in headings and (position := POSITION.fullmatch(heading)):
        return [int(position[1]) - 1] * (int(position[1]) <= len(headings))
    return find_columns_named(heading, headings, others)


def find_named_header(rows: Sequence[Row], names: Collection[str]) -> int | None:
    """Return the index of the row that holds every name.

    Of several, it is the last before the numbers, since a title may hold the names too. If no
    number follows, it is the first, since labels may hold them too.
    """
    candidates: list[int] = []
    columns: list[int] = []
    for index, row in enumerate(rows if names else ()):
        if any(is_number(row[k]) for k in columns if k < len(row)):
            return candidates[-1]
        if all(found := [find_columns_named(name, row, names) for name in names]):
            candidates.append(index)
            columns = [each[0] for each in found]
    return candidates[0] if candidates else None


def find_first_values(rows: Sequence[Row]) -> int | None:
    """The first row with numbers in it that is no narrower than most such rows."""
    numeric = [k for k, row in enumerate(rows) if any(map(is_number, row)) and not is_remark(row)]
    widths = {k: sum(bool(cell.strip()) for cell in rows[k]) for k in numeric}
    usual = sorted(widths.values())[len(widths) // 2] if widths else 0
    first = next((k for k in numeric if widths[k] >= usual or is_all_values(rows[k])), None)
    while first and "".join(rows[first - 1]).strip() and is_all_values(rows[first - 1]):
        first -= 1
    return first


def find_unnamed_header(rows: Sequence[Row]) -> int | None:
    """Where no names are looked for, the row of words above the first numbers."""
    if rows and is_default_pandas_header(rows[0]):
        return 0
    for index in reversed(range(find_first_values(rows) or 0)):
        row = rows[index]
        if not (is_all_values(row) or is_remark(row) or any(map(is_number, row))):
            return index
    return None


def is_default_pandas_header(row: Row) -> bool:
    """Whether it is a blank above the index and then 0, 1, …, as for unnamed columns."""
    return len(row) > 1 and list(row) == ["", *map(str, range(len(row) - 1))]


def is_all_values(row: Row) -> bool:
    """Whether it holds nothing but numbers, even mistyped ones, and empty cells."""
    return all(is_missing(cell) or _VALUE.match(cell.strip()) for cell in row)


def is_remark(row: Row) -> bool:
    return bool(row and re.match(REMARK, row[0]))

"""Splits a table whose cells are separated by spaces, where an empty cell has no delimiter."""

import re
from collections.abc import Sequence

from derive.data.headings import HEAD_ROWS, REMARK
from derive.errors import DeriveError, Span

_TOKEN = re.compile(r'(?:"[^"]*"|[^ ])+')
_PHRASE = re.compile(r"[^\W\d] \S")  # A word and a following token, which may be one cell.
_COMMENT = re.compile(REMARK)


def convert_spaces_to_tabs(body: str, name: str, first_line_number: int, has_header: bool) -> str:
    """Return `body` as TSV. A row that lacks cells is split by position, or else rejected."""
    lines = body.expandtabs().split("\n")
    head = [
        line for line in lines[:HEAD_ROWS] if line.strip() and not _COMMENT.match(line)
    ] or lines
    token_counts = [len(_TOKEN.findall(line)) for line in head]
    columns = _find_columns(head, token_counts, has_header)
    width = len(columns) or token_counts[0]
    rows = []
    for line_number, line in enumerate(lines, first_line_number):
        tokens = _TOKEN.findall(line)
        is_complete = len(tokens) == width
        # "Site 2" before an empty cell has as many tokens as a complete row.
        may_hide_gap = is_complete and "  " in line.strip() and _PHRASE.search(line)
        if tokens and (may_hide_gap or not is_complete) and not _COMMENT.match(line):
            if cells := _split_by_position(line, columns):
                tokens = cells
            elif not is_complete:
                raise DeriveError(
                    f"{name}, row {line_number}: it has {len(tokens)} cells, but the table has "
                    f"{width} columns, and its alignment does not show which column each is in",
                    hint="write NA for a missing value, and put text with spaces in double quotes",
                )
        rows.append(line if _COMMENT.match(line) else "\t".join(tokens))
    return "\n".join(rows)


def _find_columns(
    lines: Sequence[str], token_counts: Sequence[int], has_header: bool
) -> list[Span]:
    """Return the character ranges between the positions that are blank in all `lines`.

    The result is empty unless they correspond to the columns of the table.
    """
    spans = sorted(Span(*token.span()) for line in lines for token in _TOKEN.finditer(line))
    columns: list[Span] = []
    for span in spans:
        if columns and span.start <= columns[-1].end:
            columns[-1] = Span(columns[-1].start, max(span.end, columns[-1].end))
        else:
            columns.append(span)
    if not has_header:
        return columns if len(columns) == max(token_counts) else []
    header, *rows = lines
    if token_counts[0] in token_counts[1:] and len(columns) < token_counts[0]:
        return []
    if token_counts[0] not in token_counts[1:]:  # A heading may have several words.
        for index in reversed(range(1, len(columns))):
            left, right = columns[index - 1 : index + 1]
            is_unused = any(all(not row[a:b].strip() for row in rows) for a, b in (left, right))
            if is_unused and re.fullmatch(r"\S \S", header[left.end - 1 : right.start + 1]):
                columns[index - 1 : index + 1] = [Span(left.start, right.end)]
    # Only the first column may lack a heading, as the index of a printed data frame does.
    is_headed = all(header[start:end].strip() for start, end in columns[1:])
    is_used = all(any(row[start:end].strip() for row in rows) for start, end in columns[:-1])
    return columns if is_headed and is_used else []


def _split_by_position(line: str, columns: Sequence[Span]) -> list[str] | None:
    """Return a cell for each of `columns`, or None unless each token overlaps exactly one."""
    cells: list[list[re.Match[str]]] = [[] for _ in columns]
    for token in _TOKEN.finditer(line):
        overlaps = [k for k, (a, b) in enumerate(columns) if token.start() < b and a < token.end()]
        if len(overlaps) != 1:
            return None
        cells[overlaps[0]].append(token)
    texts = [line[tokens[0].start() : tokens[-1].end()] if tokens else "" for tokens in cells]
    return None if any("  " in text for text in texts) else texts

"""A page as text for a terminal."""

from collections.abc import Iterator

from derive.rendering.math.layout import split_row
from derive.rendering.pages.page import RenderedPage, RenderedStep
from derive.rendering.terminal import Screen, count_columns, escape_control_characters
from derive.syntax.unicode import to_plain_text, to_unicode

MARGIN = " " * 4
_NARROWEST = 20  # With less room, the indent of a continued line would be all that fits.


def render_text(page: RenderedPage, screen: Screen) -> str:
    title = to_plain_text(page.title)
    lines = [
        screen.paint(title, "bold"),
        screen.paint("─" * min(count_columns(title), screen.columns), "dim"),
    ]
    return "\n".join([*lines, *render_steps(page.steps, screen)]) + "\n"


def render_steps(steps: tuple[RenderedStep, ...], screen: Screen) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        heading = screen.paint(f"{number:>2}. {to_plain_text(step.rule)}", "bold", "blue")
        yield from ("", heading, *render_body(step, screen))


def render_body(step: RenderedStep, screen: Screen) -> list[str]:
    return [*screen.wrap_paragraph(step.text, MARGIN), *_render_display(step, screen)]


def _render_display(step: RenderedStep, screen: Screen) -> list[str]:
    margin = MARGIN * 2
    rows = list(_align_rows(step.lines, screen.columns - len(margin) - 2 * step.boxed))
    if not step.boxed or not rows:
        return [""] * bool(rows and step.text) + [margin + row for row in rows]
    inner, edge = max(map(count_columns, rows)), screen.paint("│", "green")
    boxed = [
        screen.paint(f"╭{'─' * (inner + 2)}╮", "green"),
        *(
            f"{edge} {screen.paint(row, 'bold')}{' ' * (inner - count_columns(row))} {edge}"
            for row in rows
        ),
        screen.paint(f"╰{'─' * (inner + 2)}╯", "green"),
    ]
    return ["", *(margin[2:] + row for row in boxed)]


def _align_rows(lines: tuple[str, ...], columns: int) -> Iterator[str]:
    rows = [(to_unicode(left), to_unicode(right)) for left, right in map(split_row, lines)]
    widest = max((count_columns(left) for left, _ in rows), default=0)
    if widest > columns // 3:
        rows, widest = [("", f"{left or '   '} {right}") for left, right in rows], 0
    for left, right in rows:
        start = " " * (widest - count_columns(left)) + left + " " * bool(widest)
        for part in _wrap_math(
            escape_control_characters(right), max(columns - count_columns(start), _NARROWEST)
        ):
            yield (start + part).rstrip()
            start = " " * count_columns(start)


def _wrap_math(maths: str, columns: int) -> Iterator[str]:
    """Break before a relation, else before a sign, and within as few brackets as possible."""
    while count_columns(maths) > columns:
        depth, breaks = 0, []
        for at, character in enumerate(maths[:columns]):
            depth += (character in "([{") - (character in ")]}")
            if character == " " and at > columns // 5:
                following = maths[at + 1 : at + 2]
                rank = 0 if following in "=<>≤≥⇒≈" else 1 if following in "+−" else 4
                breaks.append((2 * depth + rank, -at))
        if not breaks:
            break
        rank, at = min(breaks)
        yield maths[:-at]
        maths = "    " * bool(rank) + maths[-at:].lstrip()
    yield maths

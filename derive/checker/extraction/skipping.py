"""Which formulas the author has asked the checker to leave alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from derive.checker.extraction.document import Source
from derive.checker.extraction.masks import DIRECTIVE
from derive.errors import Span


def find_skipped_formulas(source: Source, masked: str, formulas: Sequence[Span]) -> set[int]:
    """The places in `formulas` of those under a `derive: skip`, or between `off` and `on`.

    A skip comment covers the formulas on its own line, or else on the next line that has any.
    """
    firsts = [source.line_of(span.start) for span in formulas]
    lasts = [source.line_of(span.end - 1) for span in formulas]
    skipped: set[int] = set()
    off_since: int | None = None
    for comment in DIRECTIVE.finditer(masked):
        order, line = comment["order"].lower(), source.line_of(comment.start())
        following = bisect_left(lasts, line)
        if order == "skip" and following < len(formulas):
            skipped.update(range(following, bisect_right(firsts, max(line, firsts[following]))))
        elif order == "off" and off_since is None:
            off_since = bisect_left(formulas, comment.span())
        elif order == "on" and off_since is not None:
            skipped.update(range(off_since, bisect_left(formulas, comment.span())))
            off_since = None
    return skipped if off_since is None else skipped | set(range(off_since, len(formulas)))

"""A report as Markdown, which notebooks typeset: the errors in full, and a line for each doubt."""

from collections.abc import Iterator, Sequence

from derive.checker.claims import Claim
from derive.checker.extraction.discovery import REPORT_MARK
from derive.rendering.pages.markdown import escape_sentence, format_display
from derive.rendering.reports.summary import REPORTED, format_summary, list_remarks


def report_markdown(claims: Sequence[Claim]) -> str:
    blocks = [*_iter_blocks(claim) for claim in claims]
    return "\n\n".join([REPORT_MARK, f"**{format_summary(claims)}**", *blocks]) + "\n"


def _iter_blocks(claim: Claim) -> Iterator[str]:
    location = escape_sentence(claim.source.format_location(claim.line))
    if claim.verdict in REPORTED:
        yield (
            f"{location}: **{claim.verdict}**: {escape_sentence(claim.message)}"
            + f" (`{claim.code}`)" * bool(claim.code)
        )
    if claim.verdict == "wrong" and claim.latex:
        yield format_display(claim.latex)
        if claim.fixed_latex:
            yield from ("should be", format_display(claim.fixed_latex))
    for label, text in list_remarks(claim):
        yield f"{location}: *{label}*: {escape_sentence(text)}"

"""A report as one HTML file: every claim typeset with its verdict, each error beside its repair."""

from collections.abc import Sequence
from html import escape
from itertools import groupby

from derive.checker.claims import Claim
from derive.checker.extraction.discovery import REPORT_MARK
from derive.rendering.math.typeset import Typesetter
from derive.rendering.pages.html import build_document
from derive.rendering.reports.summary import (
    REPORTED,
    count_verdicts,
    describe_low_coverage,
    format_position,
    list_remarks,
)

_CONTEXT = 70


def report_html(claims: Sequence[Claim]) -> str:
    typesetter = Typesetter()
    blocks = [_render_counts(claims), _render_errors(claims, typesetter)]
    for name, group in groupby(enumerate(claims), lambda pair: pair[1].file):
        cards = "\n".join(_render_card(number, claim, typesetter) for number, claim in group)
        blocks.append(f"<section><h2>{escape(name)}</h2>\n{cards}\n</section>")
    wrong = count_verdicts(claims)["wrong"]
    title = f"{wrong or 'No'} error{'s' * (wrong != 1)} found in {len(claims)} claim"
    title += "s" * (len(claims) != 1)
    if warning := describe_low_coverage(claims):
        title = f"{title}, but {warning}"
    page = build_document(title, "\n".join(blocks), typesetter)
    return f"{REPORT_MARK}\n{page}"


def _render_counts(claims: Sequence[Claim]) -> str:
    """The count of each verdict, which is also a switch that hides those claims."""
    labels = "".join(
        f'<label class="{verdict}"><input type="checkbox" checked> {count} {verdict}</label>'
        for verdict, count in count_verdicts(claims).items()
    )
    return f'<nav class="counts" aria-label="Verdicts to show">{labels}</nav>'


def _render_errors(claims: Sequence[Claim], typesetter: Typesetter) -> str:
    several_files = len({claim.file for claim in claims}) > 1
    items = "".join(
        f'<li><a href="#claim-{number}">{escape(f"{claim.file}, " * several_files)}'
        f"{format_position(claim)}</a>: {typesetter.typeset_sentence(claim.message)}</li>"
        for number, claim in enumerate(claims)
        if claim.verdict == "wrong"
    )
    return f'<ul class="errors">{items}</ul>' if items else ""


def _render_card(number: int, claim: Claim, typesetter: Typesetter) -> str:
    formula = _render_formula(claim, claim.latex, typesetter)
    if claim.fixed_latex:
        formula = (
            f'<div class="repair"><figure><figcaption>as written</figcaption>{formula}</figure>'
            '<figure class="repaired"><figcaption>repaired</figcaption>'
            f"{_render_formula(claim, claim.fixed_latex, typesetter)}</figure></div>"
        )
    sentences = [
        claim.message,
        *(f"{label.title()}: {text}" for label, text in list_remarks(claim)),
    ]
    return (
        f'<article class="claim {claim.verdict}" id="claim-{number}">'
        f'<span class="tag">{claim.verdict}</span><span class="place">{format_position(claim)}'
        f"{f' · {claim.code}' * bool(claim.code and claim.verdict in REPORTED)}</span>"
        f"{formula}{_render_edit(claim)}"
        + "".join(
            f"<p>{typesetter.typeset_sentence(sentence)}</p>" for sentence in sentences if sentence
        )
        + "</article>"
    )


def _render_formula(claim: Claim, latex: str, typesetter: Typesetter) -> str:
    if not latex:
        return f"<pre>{escape(claim.source.text[slice(*claim.span)][: 10 * _CONTEXT])}</pre>"
    return f'<div class="display">{typesetter.typeset_math(latex)}</div>'


def _render_edit(claim: Claim) -> str:
    """The source, with the faulty part struck out and the repair after it."""
    if claim.fault is None or claim.fix is None:
        return ""
    text, (start, end) = claim.source.text, claim.fault
    before = text[max(0, start - _CONTEXT) : start].rpartition("\n")[2].lstrip()
    after = text[end : end + _CONTEXT].partition("\n")[0]
    before, after = "…" * (len(before) == _CONTEXT) + before, after + "…" * (len(after) == _CONTEXT)
    change = f"<del>{escape(text[start:end])}</del><ins>{escape(claim.fix)}</ins>"
    return f"<pre>{escape(before)}{change}{escape(after)}</pre>"

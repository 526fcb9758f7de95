"""Reports for programs: JSON, and annotations for GitHub Actions."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from derive.checker.claims import Claim
from derive.rendering.reports.summary import (
    count_verdicts,
    describe_fix,
    format_position,
    format_summary,
    list_remarks,
)
from derive.syntax.unicode import to_plain_text

_LEVELS = {"wrong": "error", "carried": "warning", "conditional": "warning"}
_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def report_json(claims: Sequence[Claim]) -> str:
    report = {
        "counts": count_verdicts(claims),
        "claims": [_build_record(claim) for claim in claims],
    }
    return json.dumps(report, indent=2, ensure_ascii=False) + "\n"


def report_github(claims: Sequence[Claim]) -> str:
    annotations = [*_iter_annotations(claim) for claim in claims]
    return "\n".join([*annotations, format_summary(claims)]) + "\n"


def _build_record(claim: Claim) -> dict[str, Any]:
    source, fault = claim.source, claim.fault
    return {
        "file": claim.file,
        "cell": claim.cell,
        "line": claim.line,
        "end_line": claim.end_line,
        "verdict": claim.verdict,
        "code": claim.code,
        "message": to_plain_text(claim.message),
        "latex": claim.latex,
        "slip": claim.slip,
        "fault": fault
        and {
            "line": source.line_of(fault.start),
            "column": source.column_of(fault.start),
            "text": source.text[fault.start : fault.end],
        },
        "fix": claim.fix,
        "counterexample": claim.counterexample and to_plain_text(claim.counterexample),
        "notes": [to_plain_text(note) for note in claim.notes],
        "assumptions": [
            {"text": to_plain_text(item.text), "source": item.source, "line": item.line}
            for item in claim.assumptions
        ],
    }


def _iter_annotations(claim: Claim) -> Iterator[str]:
    if claim.verdict not in _LEVELS:
        for note in claim.notes:
            yield _format_annotation("notice", claim, "note", to_plain_text(note))
        return
    lines = [to_plain_text(claim.message)]
    lines += [f"repair: {describe_fix(claim)}"] * (claim.fix is not None)
    lines += [f"{label}: {to_plain_text(sentence)}" for label, sentence in list_remarks(claim)]
    yield _format_annotation(_LEVELS[claim.verdict], claim, claim.verdict, "\n".join(lines))


def _format_annotation(level: str, claim: Claim, label: str, message: str) -> str:
    properties = {"file": claim.file}
    if claim.cell is None:
        properties |= {"line": str(claim.line), "endLine": str(claim.end_line)}
    else:  # A line of a cell is not a line of the notebook's JSON.
        message = f"{format_position(claim)}: {message}"
    properties["title"] = f"derive ({label})"
    listed = ",".join(f"{k}={v.translate(_PROPERTY_ESCAPES)}" for k, v in properties.items())
    return f"::{level} {listed}::{message.translate(_DATA_ESCAPES)}"

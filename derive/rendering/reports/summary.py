"""What every format of a report says in the same words."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from derive.checker.claims import Claim, Verdict

CONFIRMED = ("proved", "tested")
DECIDED = (*CONFIRMED, "wrong", "carried")
UNDECIDED = ("conditional", "unchecked")
REPORTED = ("wrong", "carried", *UNDECIDED)


def count_verdicts(claims: Sequence[Claim]) -> dict[str, int]:
    counts = Counter(claim.verdict for claim in claims)
    return {verdict: counts[verdict] for verdict in get_args(Verdict)}


def format_summary(claims: Sequence[Claim]) -> str:
    counts = count_verdicts(claims)
    listed = ", ".join(
        f"{count} {verdict}"
        for verdict, count in counts.items()
        if count or verdict != "conditional"
    )
    warning = describe_low_coverage(claims)
    return f"{len(claims)} claim{'s' * (len(claims) != 1)}: {listed}" + f"; {warning}" * bool(
        warning
    )


def describe_low_coverage(claims: Sequence[Claim]) -> str:
    """Return a warning if more claims are undecided than decided, and otherwise ""."""
    decided_count = sum(claim.verdict in DECIDED for claim in claims)
    undecided_count = sum(claim.verdict in UNDECIDED for claim in claims)
    if undecided_count <= decided_count:
        return ""
    return f"only {decided_count} of {decided_count + undecided_count} could be decided"


def list_unstated_assumptions(claim: Claim) -> list[str]:
    """Return the assumptions of a confirmed claim that the document does not state."""
    if claim.verdict not in CONFIRMED:
        return []
    return [assumption.text for assumption in claim.assumptions if not assumption.is_stated]


def format_position(claim: Claim) -> str:
    """Where a claim is within its file."""
    return f"line {claim.line}" if claim.cell is None else f"cell {claim.cell}, line {claim.line}"


def describe_fix(claim: Claim) -> str | None:
    """The repair in words, in the author's own LaTeX."""
    if claim.fix is None:
        return None
    old = " ".join(claim.source.text[slice(*claim.fault)].split()) if claim.fault else ""
    new = " ".join(claim.fix.split())
    if not old:
        return f"{'insert' if claim.fault else 'write'} `{new}`"
    return f"replace `{old}` with `{new}`" if new else f"delete `{old}`"


def list_remarks(claim: Claim) -> list[tuple[str, str]]:
    """The labelled sentences that follow a claim's message."""
    example = [("counterexample", claim.counterexample)] if claim.counterexample else []
    assumed = [("assumes", text) for text in list_unstated_assumptions(claim)]
    return example + assumed + [("note", note) for note in claim.notes]

"""The checker's output: one claim for each relation in a document."""

from dataclasses import dataclass, field
from typing import Literal

from derive.checker.extraction.document import Source
from derive.errors import Span

Verdict = Literal["proved", "tested", "wrong", "carried", "conditional", "given", "unchecked"]
AssumptionSource = Literal["declared", "distribution", "prose", "convention", "hypothesis"]


@dataclass(frozen=True)
class Assumption:
    """A fact that a verdict depends on. `line` is None if the document does not state it."""

    text: str
    source: AssumptionSource
    line: int | None = None

    @property
    def is_stated(self) -> bool:
        return self.source not in ("convention", "hypothesis")


@dataclass(frozen=True)
class Claim:
    """A verdict on one member of a chain, or on one statement. Spans are in `source.text`."""

    line: int
    end_line: int
    verdict: Verdict
    message: str
    source: Source = field(repr=False, compare=False)
    span: Span = field(repr=False)
    latex: str = field(default="", repr=False)  # What is asserted, fit to typeset alone.
    fault: Span | None = field(default=None, repr=False)  # The part that `fix` replaces.
    fix: str | None = None
    fixed_latex: str | None = field(default=None, repr=False)  # `latex` with the repair made.
    slip: str | None = None  # The kind: "sign", "factor", "power", "dropped term", …
    counterexample: str | None = None
    notes: tuple[str, ...] = ()  # Matters of notation, which are not errors.
    code: str = ""  # A stable identifier of the diagnostic, such as "wrong-derivative".
    assumptions: tuple[Assumption, ...] = ()

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def cell(self) -> int | None:
        return self.source.cell

"""A worked solution with its mathematics printed, from which every format is made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RenderedStep:
    """One named rule: a sentence, then the lines that it gives, aligned as one display."""

    rule: str
    text: str  # Plain text, which each format escapes, with LaTeX between dollar signs.
    lines: tuple[str, ...] = ()  # Rows of LaTeX for amsmath alone, each with at most one `&`.
    boxed: bool = False  # The lines are the answer.


@dataclass(frozen=True)
class RenderedPage:
    title: str
    steps: tuple[RenderedStep, ...]

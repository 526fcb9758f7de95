"""Sentences: template strings such as t"Solve for {parameter}."

An interpolation that is an expression or a display node is mathematics. One that is a string or
another template is prose.
"""

from collections.abc import Iterable, Iterator
from string.templatelib import Interpolation, Template

from derive.display.nodes import Math

type Sentence = Template | str


def iter_parts(sentence: Sentence | Math) -> Iterator[str | Math]:
    """Yield the prose and the mathematics of `sentence`, with nested templates flattened."""
    if not isinstance(sentence, Template):
        yield sentence
        return
    for part in sentence:
        yield from iter_parts(part.value if isinstance(part, Interpolation) else part)


def join_sentences(parts: Iterable[Sentence | Math], separator: str = " ") -> Template:
    """Return `parts` with `separator` between them. Empty strings are omitted."""
    present = (part for part in parts if not isinstance(part, str) or part)
    pieces = [*(separator, Interpolation(part)) for part in present]
    return Template(*pieces[1:])


def list_phrases(phrases: Iterable[Sentence | Math], conjunction: str = "and") -> Template:
    """Return "a, b and c"."""
    *leading, last = phrases
    return t"{join_sentences(leading, ', ')} {conjunction} {last}" if leading else t"{last}"

"""Sentences: prose with its maths between dollar signs."""

import re
from collections.abc import Iterable, Iterator

_MATHS = re.compile(r"\$((?:[^$\\]|\\.)++)\$", re.S)


def split_sentence(sentence: str) -> Iterator[tuple[str, bool]]:
    """The parts of a sentence, each with whether it is maths."""
    for position, part in enumerate(_MATHS.split(sentence)):
        if part:
            yield part, position % 2 == 1


def join_phrases(phrases: Iterable[str]) -> str:
    *most, last = phrases
    return f"{', '.join(most)} and {last}" if most else last

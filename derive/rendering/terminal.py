"""A terminal: its width, its colours, and text that is safe to send to it."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass

from derive.syntax.sentences import split_sentence
from derive.syntax.unicode import to_unicode

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TIE = "\u00a0"


@dataclass(frozen=True)
class Screen:
    columns: int = 100
    colour: bool = False

    def paint(self, text: str, *styles: str) -> str:
        if not self.colour or not text:
            return text
        return f"\x1b[{';'.join(str(_CODES[style]) for style in styles)}m{text}\x1b[0m"

    def wrap_paragraph(self, sentence: str, margin: str = "") -> list[str]:
        """A sentence, wrapped between words and, if it can be helped, not inside its maths."""
        parts = (
            _make_unbreakable(to_unicode(part), self.columns // 2) if maths else part
            for part, maths in split_sentence(sentence)
        )
        lines = textwrap.wrap(
            escape_control_characters("".join(parts)),
            max(self.columns - len(margin), 20),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [margin + line.replace(_TIE, " ") for line in lines]


def escape_control_characters(text: str) -> str:
    """Control characters in users' text must not reach the terminal."""
    return _CONTROL.sub("\ufffd", text).replace("\t", " ")


def count_columns(text: str) -> int:
    """The columns that `text` takes: none for an accent, two for a wide character."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _make_unbreakable(maths: str, longest: int) -> str:
    return maths.replace(" ", _TIE) if len(maths) <= longest else maths

"""Text that remembers, through every edit, where each of its characters came from."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from derive.errors import Span


@dataclass(frozen=True)
class Traced:
    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def verbatim(cls, text: str, start: int) -> Traced:
        """Text that stands in the source as it is, from `start` on."""
        end = start + len(text)
        return cls(text, range(start, end), range(start + 1, end + 1))

    @classmethod
    def standing_for(cls, text: str, origin: Span) -> Traced:
        """Text in which every character comes from the whole of `origin`."""
        return cls(text, [origin.start] * len(text), [origin.end] * len(text))

    @classmethod
    def join(cls, parts: Iterable[Traced]) -> Traced:
        texts: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        for part in parts:
            texts.append(part.text)
            starts += part.starts
            ends += part.ends
        return cls("".join(texts), starts, ends)

    def __getitem__(self, part: slice) -> Traced:
        return Traced(self.text[part], self.starts[part], self.ends[part])

    @property
    def origin(self) -> Span:
        return Span(self.starts[0], self.ends[-1])

    def strip(self) -> Traced:
        return self[len(self.text) - len(self.text.lstrip()) : len(self.text.rstrip())]

    def replace(self, pattern: re.Pattern[str], new: str | Callable[[str], str]) -> Traced:
        """Replace each match, none of them empty, by `new` or by `new(matched text)`."""
        parts, at = [], 0
        for match in pattern.finditer(self.text):
            text = new if isinstance(new, str) else new(match[0])
            if text != match[0]:
                origin = self[match.start() : match.end()].origin
                parts += [self[at : match.start()], Traced.standing_for(text, origin)]
                at = match.end()
        return Traced.join([*parts, self[at:]]) if parts else self

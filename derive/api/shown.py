"""Display of a result: as text at a prompt, and as Markdown in a notebook."""

from abc import ABC, abstractmethod


class Shown(ABC):
    @abstractmethod
    def render(self, format: str = "text") -> str: ...

    def __str__(self) -> str:
        return self.render("text").rstrip()

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return self.render("md")

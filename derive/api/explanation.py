"""A worked solution with a choice of parts and of detail."""

import os
from dataclasses import dataclass
from pathlib import Path

from derive.api.shown import Shown
from derive.rendering import pages
from derive.rendering.pages.page import RenderedPage, RenderedStep


@dataclass(frozen=True, repr=False)
class Explanation(Shown):
    page: RenderedPage

    @property
    def steps(self) -> tuple[RenderedStep, ...]:
        return self.page.steps

    def render(self, format: str = "text") -> str:
        """The page as "text", "latex", "tex", "md", "html" or "json"."""
        return pages.render_page(self.page, format)

    def latex(self) -> str:
        return self.render("latex")

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page by suffix: .tex .md .html .pdf .json .txt."""
        return pages.save_page(self.page, path)

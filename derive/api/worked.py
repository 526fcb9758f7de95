"""What estimators and losses share: they are printed, saved and shown as worked solutions."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Any

from derive import files
from derive.api.shown import Shown
from derive.rendering import pages
from derive.rendering.formats import get_suffix
from derive.rendering.pages.page import RenderedPage, RenderedStep

CODE_SUFFIXES = {".py": "numpy", ".R": "r", ".sql": "sql"}


class Derived(Shown):
    @abstractmethod
    def page(self, full: bool = False) -> RenderedPage:
        """The derivation as data. With `full`, also the parts that take longer to work out."""

    @abstractmethod
    def export(self, target: str = "numpy", **options: Any) -> str:
        """Standalone source code."""

    @property
    def steps(self) -> tuple[RenderedStep, ...]:
        return self.page().steps

    def latex(self, full: bool = False) -> str:
        """A LaTeX fragment that needs amsmath alone, and that `derive.check` can read."""
        return self.render("latex", full)

    def render(self, format: str = "text", full: bool = False) -> str:
        """The derivation as "text", "latex", "tex", "md", "html" or "json"."""
        return pages.render_page(self.page(full), format)

    def save(self, path: str | os.PathLike[str], full: bool = False) -> Path:
        """Write the derivation (.tex .md .html .pdf .json .txt) or its code (.py .R .sql)."""
        suffix = get_suffix(path, [*pages.SUFFIXES, *CODE_SUFFIXES])
        if suffix in CODE_SUFFIXES:
            return files.write_whole(path, self.export(CODE_SUFFIXES[suffix]))
        return pages.save_page(self.page(full), path)

"""The derivation of confidence intervals, as a result that can be shown."""

from derive.api.shown import Shown
from derive.rendering import pages
from derive.rendering.pages.page import RenderedPage


class IntervalDerivation(Shown):
    def __init__(self, page: RenderedPage) -> None:
        self.page, self.steps = page, page.steps

    def render(self, format: str = "text") -> str:
        return pages.render_page(self.page, format)

    def latex(self) -> str:
        return self.render("latex")

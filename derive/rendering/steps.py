"""Prints the steps of a derivation, and defines notation in the step that first uses it."""

from derive.derivation import Page, Step
from derive.display import list_phrases
from derive.display.notation import DETAILS, Detail
from derive.printing import Printer, format_lines, format_sentence
from derive.rendering.glossary import Glossary
from derive.rendering.pages.page import RenderedPage, RenderedStep


def render_steps(page: Page, detail: Detail = "steps") -> RenderedPage:
    glossary = Glossary()
    printer = Printer(printed=glossary.printed, notation=page.notation, detail=detail)
    shown = (s for s in page.steps if DETAILS.index(s.detail) <= DETAILS.index(detail))
    steps = tuple(_render_step(step, printer, glossary) for step in shown)
    return RenderedPage(format_sentence(page.title), steps)


def _render_step(step: Step, printer: Printer, glossary: Glossary) -> RenderedStep:
    text = format_sentence(step.text, printer)
    lines = format_lines(step.lines, step.boxed, printer)
    if definitions := glossary.define_new():
        note = format_sentence(t"Here {list_phrases(definitions)}.")
        # A text without a full stop leads into its lines, so the note goes before it.
        text = f"{text} {note}" if text.endswith(".") else f"{note} {text}"
    return RenderedStep(step.rule, text, lines, step.boxed)

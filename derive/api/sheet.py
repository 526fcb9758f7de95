"""`problem_sheet`: several models as one numbered document."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from derive import limits
from derive.api.estimator import Estimator
from derive.api.shown import Shown
from derive.display import join_sentences, list_phrases
from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.estimation.observations.explanation import iter_stated_values
from derive.models.binder import bind_model
from derive.models.binder.hypotheses import split_hypothesis
from derive.rendering.pages.page import RenderedStep
from derive.rendering.pages.sheet import RenderedProblem, RenderedSheet, render_sheet, save_sheet
from derive.rendering.steps import render_steps

_METHOD_NAMES = {"mle": "maximum-likelihood", "map": "maximum a posteriori"}


class _Source(NamedTuple):
    line_number: int
    introduction: str
    model: str


class ProblemSheet(Shown):
    def __init__(self, sheet: RenderedSheet) -> None:
        self.sheet = sheet

    def render(self, format: str = "text") -> str:
        """The sheet as "text", "latex", "tex", "md", "html" or "json"."""
        return render_sheet(self.sheet, format)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the sheet by suffix: .tex .md .html .pdf .json .txt."""
        return save_sheet(self.sheet, path)


def problem_sheet(
    text: str,
    *,
    solutions: bool = False,
    full: bool = False,
    detail: str = "steps",
    title: str = "Problems",
) -> ProblemSheet:
    """Number the models in `text`, which blank lines separate; without any, each line is one.

    `full` and `detail` apply to the solutions, as in `Estimator.explain`.
    """
    if not isinstance(text, str):
        raise DeriveError(f"a problem sheet is text, not {type(text).__name__}")
    if not solutions and (full or detail != "steps"):
        raise DeriveError("full and detail apply to the solutions, which were not requested")
    sources = list(_iter_sources(text))
    if not 0 < len(sources) <= limits.SHEET_PROBLEMS:
        message = f"a sheet must have 1 to {limits.SHEET_PROBLEMS} models, but has {len(sources)}"
        raise DeriveError(message)
    problems = []
    for number, source in enumerate(sources, 1):
        try:
            if split_hypothesis(source.model)[1]:
                message = "a null hypothesis is not supported in a sheet"
                raise DeriveError(message, hint="make its page with derive test")
            estimator = Estimator(derive_estimator(bind_model(source.model)))
            steps = estimator.explain(detail=detail, full=full).page.steps if solutions else ()
        except DeriveError as error:
            message = f"problem {number}, line {source.line_number}: {error.message}"
            raise DeriveError(
                message, source=error.source, span=error.span, hint=error.hint
            ) from None
        statement = _render_statement(estimator, f"Problem {number}")
        problems.append(RenderedProblem(source.introduction, statement, steps[1:]))
    return ProblemSheet(RenderedSheet(" ".join(title.split()), tuple(problems)))


def _render_statement(estimator: Estimator, heading: str) -> RenderedStep:
    """Return the first step, which states the model, with the observed values and the task."""
    model, page = estimator.derivation.model, estimator.derivation.page
    stated = list(iter_stated_values(model))
    noun = ("estimate" if estimator.has_stated_values else "estimator") + "s" * bool(
        model.parameters[1:]
    )
    sentences = (
        page.steps[0].text,
        t"We observe {list_phrases(stated)}." if stated else "",
        f"Find the {_METHOD_NAMES[model.method]} {noun}.",
    )
    step = replace(page.steps[0], rule=heading, text=join_sentences(sentences))
    return render_steps(replace(page, steps=(step,))).steps[0]


def _iter_sources(text: str) -> Iterator[_Source]:
    """Yield each model with the `>` lines before it."""
    lines = [
        (n, line.strip()) for n, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1)
    ]
    lines = [(number, line) for number, line in lines if not line.startswith("#")]
    kinds = "".join("t" if line.startswith(">") else "m" if line else " " for _, line in lines)
    model_pattern = "m+" if re.search("m +[mt]", kinds) else "m"
    if trailing := re.search("t[t ]*$", kinds):
        line_number = lines[trailing.start()][0]
        raise DeriveError(f"line {line_number}: no model follows this text")
    for match in re.finditer(f"([t ]*)({model_pattern})", kinds):
        introduction, model = (lines[slice(*match.span(group))] for group in (1, 2))
        words = (word for _, line in introduction for word in line.removeprefix(">").split())
        yield _Source(model[0][0], " ".join(words), "\n".join(line for _, line in model))

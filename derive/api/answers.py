"""The result of `Estimator.check_answer`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from sympy import Symbol, sqrt

from derive import limits
from derive.api.shown import Shown
from derive.derivation import Derivation, Page, Step
from derive.display import Math, Relation, Sentence, WholeArray, join_sentences, list_phrases
from derive.estimation.problem import add_hats
from derive.fitting.answers import AnswerVerdict, EquationResult, check_equations
from derive.ir.reductions import LowerQuantile, UpperQuantile
from derive.ir.variables import contains_any
from derive.models.binder.answers import bind_answer
from derive.models.model import Model
from derive.printing.text import format_text
from derive.rendering.pages import render_page
from derive.rendering.pages.page import RenderedPage
from derive.rendering.steps import render_steps

_FORMULA_LEAD = " The answer was read as"
_HEADINGS = {
    "tested": "Right",
    "conditional": "Right under a condition",
    "unchecked": "Not checked",
    "wrong": "Wrong",
}


@dataclass(frozen=True)
class Counterexample:
    """`data` holds the arguments of a fit, on which the answer is `actual` and not `expected`."""

    data: dict[str, Any]
    expected: Any
    actual: Any


@dataclass(frozen=True, repr=False)
class AnswerCheck(Shown):
    """The verdict on an answer. With several equations, it is that of the worst one."""

    verdict: AnswerVerdict
    message: str
    page: RenderedPage
    counterexample: Counterexample | None = None
    name: str | None = None  # What a wrong answer is instead, such as "the unbiased variance".

    def render(self, format: str = "text") -> str:
        return render_page(self.page, format)


@limits.limit_derivation_time
def check_answer(derivation: Derivation, text: str) -> AnswerCheck:
    model = derivation.model
    results = check_equations(derivation, bind_answer(text, model))
    steps = [_explain_result(result, model) for result in results]
    targets = [result.interpretation.target for result in results]
    if missing := [p for p in model.parameters if not any(contains_any(t, {p}) for t in targets)]:
        text_of_step = t"The answer has no estimate of {list_phrases(map(WholeArray, missing))}."
        steps.append(Step("Not answered", text_of_step))
    worst = max(results, key=lambda result: get_args(AnswerVerdict).index(result.verdict))
    counterexample = None
    if case := worst.counterexample:
        data = {name: _to_lists(value) for name, value in case.dataset.values.items()}
        counterexample = Counterexample(data, case.expected.tolist(), case.actual.tolist())
    message = format_text(steps[results.index(worst)].text).removesuffix(_FORMULA_LEAD)
    page = render_steps(Page("Check of an answer", tuple(steps)))
    return AnswerCheck(worst.verdict, message, page, counterexample, worst.name)


def _explain_result(result: EquationResult, model: Model) -> Step:
    claim = result.interpretation
    squares = (p for p in model.parameters if p.is_Symbol and p.name.endswith("^2"))
    roots = {sqrt(p): Symbol(p.name.removesuffix("^2")) for p in squares}
    left = claim.target.xreplace(roots)
    target = add_hats(left, model, *roots.values())
    operator: Any = ("=", ">=", "<=")[claim.side]
    lines: tuple[Math, ...] = ()
    if not claim.has_matrices and not claim.is_for_one_row:
        value = claim.value.replace(UpperQuantile, LowerQuantile)  # Both print as the median.
        lines = (add_hats(Relation(left, value, operator), model, *roots.values()),)
    sentences = join_sentences(_iter_sentences(result, target))
    text = t"{sentences}{_FORMULA_LEAD}" if lines else sentences
    return Step(_HEADINGS[result.verdict], text, lines)


def _iter_sentences(result: EquationResult, target: Math) -> Iterator[Sentence]:
    claim = result.interpretation
    subject = (target, t"the least {target}", t"the greatest {target}")[claim.side]
    if result.verdict == "unchecked":
        yield t"The answer for {subject} could not be checked: {result.reason}."
    elif case := result.counterexample:
        values = case.dataset.values.items()
        given = [t"{Symbol(name)} = {_format_values(value)}" for name, value in values]
        where = t"For {list_phrases(given)}, the" if given else "The"
        actual = _format_values(case.actual) if np.isfinite(case.actual).all() else "no value"
        expected = _format_values(case.expected)
        if case.estimates.is_unique or claim.side:
            yield t"{where} answer gives {actual}, but {subject} is {expected}."
        else:
            yield t"{where} answer gives {actual}, but the nearest maximum is at {expected}."
        if result.name:
            yield f"The answer is {result.name}."
    else:
        is_fixed = result.is_stated and result.case_count == 1
        where = "for the stated data" if is_fixed else f"on all {result.case_count} data sets tried"
        if result.assumptions:
            yield t"If {list_phrases(result.assumptions)}, the answer equals {subject} {where}."
        else:
            yield t"The answer equals {subject} {where}."
        if not result.is_unique and not claim.side:
            yield "Where the maximum is not unique, it is one of the maxima."


def _to_lists(value: Any) -> Any:
    if np.ndim(value):
        return list(map(_to_lists, value))
    return int(value) if float(value).is_integer() else float(value)


def _format_values(value: Any) -> str:
    if np.size(value) > 1:
        return f"({', '.join(map(_format_values, value))})"
    return f"{round(float(np.ravel(value)[0]), 12) + 0:.7g}".replace("-", "−")

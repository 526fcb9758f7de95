"""`mle`, `map`, and the estimator that they return."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, cast

from sympy import Expr, Symbol

from derive.api.explanation import Explanation
from derive.api.inference import Inferences
from derive.api.intervals import IntervalDerivation
from derive.api.priors import resolve_priors
from derive.api.worked import Derived
from derive.derivation import Derivation, Form, Guarantee, Page, Step
from derive.display.notation import DETAILS, Detail
from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.estimation.expressions import convert_estimates
from derive.estimation.objective import get_plates
from derive.estimation.observations.evaluation import Observations
from derive.estimation.observations.explanation import explain_estimates
from derive.ir.variables import Gather
from derive.models.binder import bind_model, read_with_row_values
from derive.models.model import Model
from derive.printing.text import format_text
from derive.rendering.formats import resolve_choice
from derive.rendering.pages.page import RenderedPage
from derive.rendering.steps import render_steps
lazy from derive import inference
lazy from derive.api import pickling
lazy from derive.api.answers import AnswerCheck, check_answer
lazy from derive.api.fit import Fit, Fitter, GroupedFit
lazy from derive.codegen.export import export
lazy from derive.fitting.arguments import find_row_values, reject_parameter_columns
lazy from derive.inference.intervals import explain_ends, explain_intervals

_RESULT_RULES = ("Model", "Conditions")  # What a page keeps beside its boxes, at the least detail.


def mle(model: str) -> Estimator:
    """Derive the maximum-likelihood estimator of every symbol that is neither data nor `known`."""
    return Estimator(derive_estimator(bind_model(model, "mle")), mle)


def map(model: str) -> Estimator:
    """Derive the maximum a posteriori estimator of the symbols that have a prior."""
    return Estimator(derive_estimator(resolve_priors(bind_model(model, "map"))), map)


@lru_cache(maxsize=32)
def load_estimator(version: int, constructor: Callable[[str], Estimator], text: str) -> Estimator:
    """Return the estimator that was pickled as the model `text`, by deriving it again."""
    pickling.validate_version(version)
    return constructor(text)


class Estimator(Inferences, Derived):
    """An estimator with its derivation. It can be printed, saved, fitted to data and exported."""

    def __init__(
        self, derivation: Derivation, constructor: Callable[[str], Estimator] | None = None
    ) -> None:
        """`constructor` is the function that derives this estimator from its model text."""
        self.derivation, self._constructor = derivation, constructor
        # By the binomial trial counts that have one value for each row.
        self._row_fitters: dict[tuple[str, ...], Fitter] = {}

    @property
    def form(self) -> Form:
        """Whether it is "closed", "implicit" or "unidentifiable"."""
        return self.derivation.form

    @property
    def guarantee(self) -> Guarantee:
        """That the estimate is the maximum: "global" or "local" if proved, else "numerical"."""
        return self.derivation.guarantee

    @property
    def reason(self) -> str:
        """Why the estimate is the maximum, or what an unidentifiable model does determine."""
        return format_text(self.derivation.reason)

    @property
    def conditions(self) -> list[str]:
        """What the data and constants must satisfy, beyond lying in their ranges."""
        return [format_text(condition.statement) for condition in self.derivation.conditions]

    @cached_property
    def expr(self) -> dict[str, Expr]:
        """Each estimate in SymPy; an implicit one is `argmax(objective, parameter)`."""
        return convert_estimates(self.derivation)

    def page(self, full: bool = False) -> RenderedPage:
        return self._full_page if full else self._page

    def explain(
        self,
        parts: str | Collection[str] = (),
        detail: str = "steps",
        of: str | None = None,
        full: bool = False,
    ) -> Explanation:
        """The derivation with `parts`, such as "information" or "bias"; with `full`, all of them.

        `detail` is "result", "steps" or "all". `of` adds a function of the parameters.
        """
        level = cast(Detail, resolve_choice(detail, DETAILS, "level of detail"))
        page = self._solution

        def is_result(step: Step) -> bool:
            return step.boxed or step.rule in _RESULT_RULES or not self.derivation.stages

        steps = [step if is_result(step) else replace(step, detail="steps") for step in page.steps]
        names = [parts] if isinstance(parts, str) else list(parts)
        if self.derivation.model.asks_for_predictive and self.derivation.model.priors:
            names.append("posterior")
        if names:
            chosen = inference.build_part_steps(self.derivation, self._stated_values, names)
            steps += () if full else chosen
        if full:
            steps += inference.build_part_steps(self.derivation, self._stated_values)
        if of is not None:
            function = self._explain_function(inference.derive_transformed(self.derivation, of), of)
            page, steps = replace(page, notation=function.notation), [*steps, *function.steps]
        return Explanation(render_steps(replace(page, steps=tuple(steps)), level))

    def fit(self, /, *data: Any, **values: Any) -> Fit | GroupedFit:
        """Estimate from arrays and constants, or from one table. Also takes `by`, `weights` and
        `start`."""
        fit = self._fit(data, values)
        fit.estimator = self
        return fit

    def load_fit(self, state: Mapping[str, Any]) -> Fit | GroupedFit:
        """Return the fit of this estimator that was pickled as `state`."""
        pickling.validate_version(state["version"])
        general, data = self.derivation, state["arguments"]["data"]
        if names := tuple(name for name in general.model.trial_counts if name in data):
            fitter = self._get_row_fitter(names)
        else:
            fitter = self._fitter if data else Fitter(general.instance or general, general)
        fit = fitter.load_fit(state)
        fit.estimator = self
        return fit

    def __reduce__(self) -> tuple[Any, ...]:
        if self._constructor is None:
            raise DeriveError("only an estimator that was derived from model text can be pickled")
        text = self.derivation.model.text
        return load_estimator, (pickling.FORMAT_VERSION, self._constructor, text)

    def _get_row_fitter(self, names: tuple[str, ...]) -> Fitter:
        if names not in self._row_fitters:
            model = read_with_row_values(self.derivation.model, names)
            self._row_fitters[names] = Fitter(self._derive_again(model))
        return self._row_fitters[names]

    def _fit(self, data: tuple[Any, ...], values: dict[str, Any]) -> Fit | GroupedFit:
        model = self.derivation.model
        if not data and not any(array.base in values for array in model.data):
            if model.observed_statistics and not model.observed_data:
                return self._fit_summaries(values)
            listed = model.observed_data.items()
            values = {name: _to_floats(rows) for name, rows in listed} | values
        reject_parameter_columns(self.derivation.model, data, values)
        trial_counts = self.derivation.model.trial_counts
        if trial_counts and (names := find_row_values(trial_counts, data, values)):
            return self._get_row_fitter(names).fit(*data, **values)
        return self._fitter.fit(*data, **values)

    def intervals(self, level: float = 0.95, method: str = "wald") -> IntervalDerivation:
        """The derivation of a confidence interval: "wald", "profile" or "exact"."""
        steps = explain_intervals(self.derivation, level, method)
        if self.has_stated_values:
            steps += (explain_ends(self.derivation.model, self.fit().intervals(level, method)),)
        page = replace(self.derivation.page, title="Confidence intervals", steps=steps)
        return IntervalDerivation(render_steps(page))

    @property
    def has_stated_values(self) -> bool:
        """Whether the model states all that `fit` needs."""
        model = self.derivation.model
        numeric = (self.derivation.instance or self.derivation).model
        return not model.constants and all(x.base in model.observed_data for x in numeric.data)

    def check_answer(self, answer: str) -> AnswerCheck:
        """Compare a formula or a number, in plain text or LaTeX, with this estimator."""
        return check_answer(self.derivation, answer)

    def lambdify(self) -> Callable[..., dict[str, Any]]:
        """A plain function from data and constants to the estimates."""
        return self._fitter.function

    def export(self, target: str = "numpy", **options: Any) -> str:
        """Standalone source for "numpy", "torch", "jax", "r" or "sql"."""
        return export(self.derivation, target, **options)

    def _derive_again(self, model: Model) -> Derivation:
        return derive_estimator(resolve_priors(model))

    def _fit_summaries(self, constants: dict[str, Any]) -> Fit | GroupedFit:
        general, model = self.derivation, self.derivation.model
        fit = Fitter(general.instance or general, general).fit(**constants)
        sizes = (Observations(model).values.get(axis.size) for axis in get_plates(model))
        fit.n = sum(math.nan if size is None else int(size) for size in sizes)
        if general.omits_constant:
            fit.loglik = math.nan
        return fit

    def _estimate_from_stated_data(self) -> dict[Symbol, float]:
        model, numeric = self.derivation.model, self.derivation.instance or self.derivation
        listed = all(array.base in model.observed_data for array in numeric.model.data)
        if not (listed and numeric.stages) or model.constants:
            return {}
        estimates = self.fit().params
        return {p: float(estimates[p.name]) for p in model.parameters if not isinstance(p, Gather)}

    @cached_property
    def _page(self) -> RenderedPage:
        if self.derivation.model.asks_for_predictive:
            return self.explain().page
        return render_steps(self._solution)

    @cached_property
    def _full_page(self) -> RenderedPage:
        return self.explain(full=True).page

    @cached_property
    def _solution(self) -> Page:
        """The derivation. Where stated data give no exact estimates, those of a fit follow it."""
        page, model = self.derivation.page, self.derivation.model
        numeric = self.derivation.instance or self.derivation
        is_exact = numeric.form == "closed" and not numeric.model.data
        if self.has_stated_values and numeric.stages and not is_exact:
            fit = self.fit()
            estimates = explain_estimates(model, fit.params, bool(fit.unique))
            page = replace(page, steps=(*page.steps, estimates))
        return page

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.derivation)


def _to_floats(values: Any) -> Any:
    return [_to_floats(each) for each in values] if isinstance(values, tuple) else float(values)

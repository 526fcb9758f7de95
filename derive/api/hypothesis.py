"""`hypothesis_test`, the test that it returns, and the result of that test on data."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.api.estimator import Estimator
from derive.api.worked import Derived
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.models.binder import bind_model
from derive.models.binder.hypotheses import split_hypothesis
from derive.rendering.figures import align_table, format_number
from derive.rendering.pages.page import RenderedPage
from derive.rendering.steps import render_steps
lazy from derive.api.fit import Fit
lazy from derive.fitting.hypotheses import Outcome, Tester
lazy from derive.inference.hypotheses.derivation import derive_test
lazy from derive.inference.hypotheses.explanation import explain_outcome, explain_test

_TITLES = {"lr": "likelihood ratio", "wald": "Wald", "score": "score", "exact": "exact"}
_DISTRIBUTIONS = {"z": "Normal(0, 1)", "uniform": "Uniform(0, 1)", "chi2": "chi-squared"}


def hypothesis_test(model: str, null: str | None = None) -> HypothesisTest:
    """Derive the tests of `null`, such as "a = b". The model may state it as `H0: a = b`."""
    text, null = extract_null(model, null)
    derivation = derive_estimator(bind_model(text, "mle"))
    derivation.reject_em("a hypothesis test")
    return HypothesisTest(Estimator(derivation), null)


def extract_null(model: str, null: str | None) -> tuple[str, str]:
    """Return the text of the model alone, and the null that it states or that is given."""
    if not isinstance(model, str) or not isinstance(null, str | None):
        raise DeriveError("the model and the null are text, such as 'x ~ Poisson(r)' and 'r = 1'")
    text, stated = split_hypothesis(model)
    if bool(stated) == bool(null):
        message = "the null hypothesis is given twice" if stated else "no null hypothesis is given"
        raise DeriveError(message, hint='give it once, as the null "a = b" or as H0: a = b')
    return text, null or stated


class HypothesisTest(Derived):
    """The likelihood-ratio, Wald and score tests of one null, with their derivation."""

    def __init__(self, estimator: Estimator, null: str) -> None:
        self.estimator, self.null = estimator, null
        self.derivation = derive_test(estimator.derivation, null)
        # By the text of the model, which changes if a number of trials is given for each row.
        self._testers: dict[str, Tester] = {}

    @property
    def constants(self) -> list[str]:
        """The names that only the null has, such as theta_0. `fit` needs their values."""
        return [each.name for each in self.derivation.null.constants]

    def page(self, full: bool = False) -> RenderedPage:
        return self._page

    def export(self, target: str = "numpy", **options: Any) -> str:
        raise DeriveError("a hypothesis test cannot be exported as code")

    def fit(self, /, *data: Any, **values: Any) -> HypothesisResult:
        """Test on data, which are given as to `Estimator.fit`."""
        constants = {name: values.pop(name) for name in self.constants if name in values}
        return self.apply(self.estimator.fit(*data, **values), constants)

    def apply(
        self, fit: Any, constants: dict[str, Any], column_names: dict[str, list[str]] | None = None
    ) -> HypothesisResult:
        """Test on a fit of `estimator`, with the values of the null's `constants`.

        `column_names` has the headings of matrices that were passed without them.
        """
        if not isinstance(fit, Fit):
            raise DeriveError("a test takes one data set, so it cannot go with by=")
        for name in self.constants:
            if name not in constants:
                raise DeriveError(f"{name}, in the null, has no value", hint=f"give {name}=…")
            try:
                constants[name] = np.asarray(constants[name], float)[()]
            except TypeError, ValueError:
                raise DeriveError(f"{name} must be a number, or an array of numbers") from None
        surface = fit.build_surface()
        entries = {
            label: int(np.ravel_multi_index(index, surface.shapes[name]))
            + surface.slices[name].start
            for label, name, index in (*fit.entries(), *fit.entries(column_names))
            if index
        }
        tester = self._get_tester(surface.functions.general)
        return HypothesisResult(self, fit, tester.run(surface, entries, constants))

    def _get_tester(self, full: Derivation) -> Tester:
        if full.model.text not in self._testers:
            test = self.derivation if full is self.derivation.full else derive_test(full, self.null)
            self._testers[full.model.text] = Tester(test)
        return self._testers[full.model.text]

    @cached_property
    def _page(self) -> RenderedPage:
        if self.estimator.has_stated_values and not self.constants:
            return self.fit().page()
        return render_steps(explain_test(self.derivation))


class HypothesisResult:
    """`statistics`, `p_values` and `df` are keyed "lr", "wald", "score" and, if known, "exact".

    A value that does not exist is NaN, and `notes` says why.
    """

    def __init__(self, test: HypothesisTest, fit: Fit, outcome: Outcome) -> None:
        self._test, self._outcome, self.fit = test, outcome, fit
        self.null_params, self.notes = outcome.null_params, outcome.notes
        self.statistics = {name: each.value for name, each in outcome.statistics.items()}
        self.p_values = {name: each.p_value for name, each in outcome.statistics.items()}
        self.df: dict[str, Any] = dict.fromkeys(("lr", "wald", "score"), outcome.restriction_count)
        exact = outcome.statistics.get("exact")
        if exact and exact.distribution in ("t", "F", "chi2"):
            df = tuple(int(each) if each % 1 == 0 else each for each in exact.arguments)
            self.df["exact"] = df if df[1:] else df[0]

    def page(self) -> RenderedPage:
        """The derivation of the test, followed by these numbers."""
        page = explain_test(self._test.derivation)
        numbers = {name: (self.statistics[name], self.p_values[name]) for name in self.statistics}
        step = explain_outcome(self._test.derivation, numbers)
        return render_steps(replace(page, steps=(*page.steps, step)))

    def __str__(self) -> str:
        table = [["test", "statistic", "distribution", "p-value"]]
        for name, (value, p_value, kind, arguments) in self._outcome.statistics.items():
            distribution = _DISTRIBUTIONS.get(kind, kind.capitalize() if kind[1:] else kind)
            distribution += f"({', '.join(map(format_number, arguments))})" * bool(arguments)
            figures = ["", ""] if math.isnan(p_value) else [distribution, f"{p_value:.4g}"]
            table.append([_TITLES[name], format_number(value), *figures])
        return "\n".join([*align_table(table), *[""] * bool(self.notes), *self.notes])

    __repr__ = __str__

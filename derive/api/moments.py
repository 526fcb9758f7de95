"""`moments`, and the estimator that it returns."""

from dataclasses import replace
from functools import cached_property

from sympy import Expr

from derive.api.estimator import Estimator, mle
from derive.derivation import Derivation, Page
from derive.errors import DeriveError
from derive.inference.accuracy import Accuracy
from derive.inference.moment_matching.comparison import derive_moment_accuracy, explain_comparison
from derive.inference.moment_matching.estimator import derive_moment_estimator, explain_numbers
from derive.models.binder import bind_model
from derive.models.model import Model


def moments(model: str) -> MomentEstimator:
    """Derive the method-of-moments estimator, with its comparison to the MLE."""
    return MomentEstimator(derive_moment_estimator(bind_model(model, "mle")), moments)


class MomentEstimator(Estimator):
    """An estimator whose standard errors come from the delta method on the sample moments."""

    @cached_property
    def mle(self) -> Estimator:
        """The maximum-likelihood estimator of the same model."""
        return mle(self.derivation.model.text)

    @cached_property
    def information(self) -> dict[tuple[str, str], Expr]:
        return self.mle.information

    @cached_property
    def cramer_rao(self) -> dict[str, Expr]:
        return self.mle.cramer_rao

    def _derive_again(self, model: Model) -> Derivation:
        return derive_moment_estimator(model)

    @cached_property
    def _accuracy(self) -> Accuracy:
        return derive_moment_accuracy(self.derivation)

    @cached_property
    def _solution(self) -> Page:
        try:
            likelihood = self.mle.derivation
        except DeriveError:
            likelihood = None
        model, page = self.derivation.model, self.derivation.page
        numbers = [explain_numbers(model, self.fit().params)] if self.has_stated_values else []
        comparison = explain_comparison(self.derivation, self._accuracy, likelihood)
        return replace(page, steps=(*page.steps, *numbers, *comparison))

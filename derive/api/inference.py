"""The inference results of an estimator, which are computed lazily."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sympy import Basic, Expr, Symbol

from derive.algebra.conversion import to_sympy
from derive.api.shown import Shown
from derive.derivation import Derivation, Page
from derive.estimation.explanation.opening import build_notation
from derive.estimation.objective import collect_assumptions
from derive.ir.variables import get_name
from derive.printing.text import format_text
from derive.rendering import pages
from derive.rendering.pages.page import RenderedPage
from derive.rendering.steps import render_steps
lazy from derive import inference  # A plain derivation does not pay to import it.
lazy from derive.inference import Accuracy, Posterior, Precision, StatedValues, Transformed


@dataclass(frozen=True)
class PosteriorDistribution:
    """One parameter's posterior; in a model with several, the one given the others."""

    family: str
    arguments: dict[str, Expr]
    mean: Expr


@dataclass(frozen=True, repr=False)
class Quantity(Shown):
    """The MLE of a function of the parameters. In `stderr` they stand for their estimates."""

    function: Expr
    expr: Expr | None  # None if the estimator has no closed form.
    stderr: Expr | None
    page: RenderedPage
    withheld: str | None = None  # Why `stderr` is withheld, if it is.

    def render(self, format: str = "text") -> str:
        return pages.render_page(self.page, format)

    def latex(self) -> str:
        return self.render("latex")


class Inferences(ABC):
    """Formulas are SymPy expressions, keyed like `fit.params`. A parameter that has none is left
    out, and `withheld` says why."""

    derivation: Derivation

    @cached_property
    def sufficient(self) -> list[Expr]:
        """Jointly sufficient statistics; empty if none shorter than the sample was found."""
        self.derivation.reject_em("a sufficient statistic")
        return [to_sympy(each) for each in inference.derive_sufficiency(self.derivation).statistics]

    @cached_property
    def information(self) -> dict[tuple[str, str], Expr]:
        """The expected Fisher information of the whole sample, for each pair of parameters."""
        entries = inference.derive_information(self.derivation).expected or {}
        upper = {(get_name(a), get_name(b)): to_sympy(entry) for (a, b), entry in entries.items()}
        return upper | {(b, a): entry for (a, b), entry in upper.items()}

    @cached_property
    def stderr(self) -> dict[str, Expr]:
        """Large-sample standard errors, in which the parameters stand for their estimates."""
        return _index_by_name(self._precision.stderr)

    @cached_property
    def cramer_rao(self) -> dict[str, Expr]:
        """The least variance that an unbiased estimator can have."""
        return _index_by_name(self._precision.bound)

    @cached_property
    def bias(self) -> dict[str, Expr]:
        return _index_by_name(self._accuracy.bias)

    @cached_property
    def variance(self) -> dict[str, Expr]:
        """The exact variance of each estimate over repeated samples."""
        return _index_by_name(self._accuracy.variance)

    @cached_property
    def mse(self) -> dict[str, Expr]:
        """The exact mean squared error: the variance plus the squared bias."""
        accuracy, assumptions = self._accuracy, collect_assumptions(self.derivation.model)
        return _index_by_name({p: accuracy.compute_mse(p, assumptions) for p in accuracy.variance})

    @cached_property
    def moment_conditions(self) -> dict[str, list[Basic]]:
        """The relations, such as n > 2, under which `bias` and `variance` hold."""
        conditions = self._accuracy.conditions.items()
        return {get_name(p): [to_sympy(each) for each in relations] for p, relations in conditions}

    @cached_property
    def posterior(self) -> dict[str, PosteriorDistribution]:
        return {
            get_name(parameter): PosteriorDistribution(
                each.distribution.family.name,
                {role: to_sympy(value) for role, value in each.distribution.arguments.items()},
                to_sympy(each.mean),
            )
            for parameter, each in self._posterior.conditionals.items()
        }

    @cached_property
    def withheld(self) -> dict[str, dict[str, str]]:
        """Under "information", "bias" or "posterior": why a parameter has no such formula."""
        parts = {
            "information": self._precision.withheld,
            "bias": self._accuracy.withheld,
            "posterior": self._posterior.withheld if self.derivation.model.priors else {},
        }
        return {
            part: {get_name(parameter): format_text(why) for parameter, why in reasons.items()}
            for part, reasons in parts.items()
            if reasons
        }

    def of(self, function: str) -> Quantity:
        """The MLE of an expression such as "exp(-lambda)", with its delta-method error."""
        found = inference.derive_transformed(self.derivation, function)
        estimate, stderr = (e if e is None else to_sympy(e) for e in (found.estimate, found.stderr))
        page = render_steps(self._explain_function(found, function))
        reason = found.withheld and format_text(found.withheld)
        return Quantity(to_sympy(found.function), estimate, stderr, page, reason)

    def _explain_function(self, found: Transformed, text: str) -> Page:
        notation = build_notation(self.derivation.model, text)
        steps = inference.explain_transformed(
            self.derivation, found, self._stated_values, notation.decimals
        )
        return Page("A function of the parameters", tuple(steps), notation)

    @cached_property
    def _stated_values(self) -> StatedValues:
        return inference.StatedValues(self.derivation.model, self._estimate_from_stated_data())

    @abstractmethod
    def _estimate_from_stated_data(self) -> dict[Symbol, float]: ...

    @cached_property
    def _precision(self) -> Precision:
        return inference.derive_precision(self.derivation)

    @cached_property
    def _accuracy(self) -> Accuracy:
        return inference.derive_accuracy(self.derivation)

    @cached_property
    def _posterior(self) -> Posterior:
        return inference.derive_posterior(self.derivation)


def _index_by_name(formulas: Mapping[Symbol, Expr]) -> dict[str, Expr]:
    return {get_name(parameter): to_sympy(formula) for parameter, formula in formulas.items()}

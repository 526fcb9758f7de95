"""`loss`, and the loss that it returns."""

import os
from collections.abc import Callable, Mapping
from typing import Any

lazy from matplotlib.figure import Figure

from derive.api.priors import resolve_priors
from derive.api.worked import Derived
from derive.errors import DeriveError
from derive.estimation.losses import LossDerivation, derive_loss
from derive.ir.variables import get_name
from derive.models.binder import bind_model, read_with_row_values
from derive.rendering.pages.page import RenderedPage
from derive.rendering.steps import render_steps
lazy from derive.codegen.losses import compile_loss, export_loss
lazy from derive.fitting.arguments import find_row_values
lazy from derive.rendering.plots import plot_why_logs


def loss(model: str) -> Loss:
    """Derive the average negative log-likelihood, with the penalty of any prior."""
    return Loss(derive_loss(resolve_priors(bind_model(model, None))))


class Loss(Derived):
    """A loss with its derivation. It can be printed, saved, evaluated and exported.

    Its methods take the data, parameters and constants by name, as one table or as keywords. A
    parameter is shared by all observations, or has one row for each.
    """

    def __init__(self, derivation: LossDerivation) -> None:
        self.derivation = derivation
        # By the binomial trial counts that have one value for each row.
        self._functions: dict[tuple[str, ...], tuple[Callable[..., Any], ...]] = {}

    @property
    def name(self) -> str:
        """Such as "cross-entropy"; "negative log-likelihood" if it has no name of its own."""
        return self.derivation.name

    def page(self, full: bool = False) -> RenderedPage:
        return render_steps(self.derivation.page)

    def value(self, values: Any = None, /, **named: Any) -> float:
        """The average over the observations, constants included."""
        return float(self._evaluate(0, self._arguments(values, named)))

    def gradient(self, values: Any = None, /, **named: Any) -> dict[str, Any]:
        """The derivative of `value` in each parameter, in that parameter's shape."""
        return self.value_and_gradient(values, **named)[1]

    def value_and_gradient(
        self, values: Any = None, /, **named: Any
    ) -> tuple[float, dict[str, Any]]:
        """Both, for little more than the cost of one."""
        value, gradient = self._evaluate(1, self._arguments(values, named))
        return value, gradient

    def export(self, target: str = "numpy", **options: Any) -> str:
        """Standalone source for "numpy", "torch" or "jax". It defines `loss`."""
        if options:
            raise DeriveError(f"a loss is exported without options, such as {next(iter(options))}")
        return export_loss(self.derivation, target)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Why the log is taken: −p beside −log p, and where the raw product underflows."""
        return plot_why_logs(path)

    def _evaluate(self, function_index: int, arguments: dict[str, Any]) -> Any:
        """Call the value (0) or the value and gradient (1) function that fits `arguments`."""
        derivation = self.derivation
        names = find_row_values(derivation.model.trial_counts, (), arguments)
        if names not in self._functions:
            if names:
                model = read_with_row_values(derivation.model, names)
                derivation = derive_loss(resolve_priors(model))
            self._functions[names] = compile_loss(derivation)
        return self._functions[names][function_index](**arguments)

    def _arguments(self, table: Any, named: Mapping[str, Any]) -> dict[str, Any]:
        """What the model names in the table, which may hold more, and every keyword."""
        model = self.derivation.model
        names = list(map(get_name, (*model.data, *model.parameters, *model.constants)))
        table = {} if table is None else table
        if not (isinstance(table, Mapping) or hasattr(table, "columns")):
            hint = f"write {{{', '.join(f'{name!r}: …' for name in names)}}}"
            raise DeriveError("a loss takes its values by name", hint=hint)
        given = {name: table[name] for name in names if name in table} | dict(named)
        # A tensor that is part of a graph does not give up its numbers otherwise.
        return {name: getattr(v, "detach", lambda v=v: v)() for name, v in given.items()}

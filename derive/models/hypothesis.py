"""A null hypothesis: restrictions on the parameters of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sympy import Basic, Expr, Symbol, Tuple

from derive.ir.variables import Gather, contains_any
from derive.models.model import Model


class Equation(NamedTuple):
    """An equation between scalars."""

    left: Expr
    right: Expr

    @property
    def residual(self) -> Expr:
        return self.left - self.right


class LabeledEntry(NamedTuple):
    """The entry of `array` that a fit prints as `label`, such as `mu[elm]`."""

    array: Gather
    label: str


@dataclass(frozen=True)
class NullHypothesis:
    equations: tuple[Equation, ...]
    entries: Mapping[Symbol, LabeledEntry]  # The symbols in `equations` that are array entries.
    equal_arrays: tuple[Gather, ...]  # Each is constant along its first axis.
    fixed_arrays: Mapping[Gather, Expr | Tuple]  # One value for all entries, or one for each.
    constants: tuple[Symbol, ...]  # The names that the model does not have, such as theta_0.
    # The sign of the residual of the only equation under a one-sided alternative, and else 0.
    side: int = 0
    is_inequality: bool = False  # The null includes the side opposite to `side`.

    @property
    def is_scalar(self) -> bool:
        return not (self.entries or self.equal_arrays or self.fixed_arrays)

    @property
    def only_equation(self) -> Equation | None:
        is_single = len(self.equations) == 1 and not (self.equal_arrays or self.fixed_arrays)
        return self.equations[0] if is_single else None

    def find_parameters(self, model: Model) -> list[Symbol]:
        """Return the parameters of `model` that this hypothesis restricts."""
        arrays = (entry.array for entry in self.entries.values())
        residuals = (equation.residual for equation in self.equations)
        mentioned = Basic(*residuals, *arrays, *self.equal_arrays, *self.fixed_arrays)
        return [each for each in model.parameters if contains_any(mentioned, {each})]

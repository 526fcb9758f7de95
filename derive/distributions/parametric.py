"""A member of a family: the family applied to arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import Add, Basic, Eq, Expr, Mul, S, Symbol, Tuple
lazy import numpy as np

from derive.algebra.sums import make_sum, map_sums
from derive.display import Call, Math, Relation, Sentence, Word, list_phrases
from derive.distributions.family import Family
from derive.distributions.protocol import Distribution, Transform
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather
lazy from derive.algebra.array_evaluation import Array, ArrayEvaluator, EvaluationError

_RANKS = {"scalar": 0, "vector": 1, "simplex": 1, "covariance": 2}


class StatedArgument(NamedTuple):
    """An argument as the model text gives it, such as a standard deviation or `softmax(z)`."""

    role: str
    notation: Math


@dataclass(frozen=True)
class Parametric(Distribution):
    """`family` at `values`, which are in the family's standard parameterization.

    `axes` correspond to `family.axes`. A vector argument is any expression along the first, such
    as `mu[g[i], j]`, or a `Tuple` of its entries. A covariance is an expression along both; it is
    diagonal if it does not vary along the second.
    """

    family: Family
    values: tuple[Expr | Tuple, ...]
    axes: tuple[Axis, ...] = ()
    stated: tuple[StatedArgument, ...] = ()

    @classmethod
    def create_generic(cls, family: Family) -> Parametric:
        """Return `family` at its own symbols."""
        return cls(family, family.symbols, family.axes)

    @property
    def support(self) -> Domain:
        return self.family.get_support(*self._entries, *self.axes)

    @property
    def event_axes(self) -> tuple[Axis, ...]:
        return self.axes[: _RANKS[self.family.shape]]

    @property
    def arguments(self) -> Mapping[str, Expr]:
        pairs = zip(self.family.arguments, self._entries, strict=True)
        return {argument.role: entry for argument, entry in pairs}

    @property
    def mean(self) -> Expr | None:
        return self._apply(self.family.mean)

    @property
    def variance(self) -> Expr | None:
        return self._apply(self.family.variance)

    @property
    def moment_bound(self) -> Expr | None:
        return self._apply(self.family.finite_moments)

    def build_survival(self, x: Expr) -> Expr | None:
        return self._apply(self.family.survival, x)

    @property
    def regularity(self) -> Basic:
        return self.family.regularity(*self._entries) if self.family.regularity else S.true

    @property
    def has_expectations(self) -> bool:
        return self.family.has_expectations

    def build_constraints(self, x: Expr) -> tuple[Basic, ...]:
        return self.family.constraints(x, *self._entries) if self.family.constraints else ()

    def build_density(self, x: Expr) -> Expr:
        # Listed probabilities get one factor each, so that their parameters are plain scalars.
        entries, lists = list(self._entries), {}
        for index, value in enumerate(self.values):
            if isinstance(value, Tuple) and self.family.arguments[index].shape == "simplex":
                entries[index] = Gather(f"argument {index}", self.axes[0])
                lists[entries[index]] = value
        density = self.family.density(x, *entries, *self.axes)
        if self.family.shape == "simplex":  # Σ_k of a constant concentration is K times it.
            density = map_sums(density, lambda part: make_sum(part.body, part.axis))
        return _unroll_reductions(density, lists) if lists else density

    def draw_samples(
        self,
        x: Symbol,
        valuation: ArrayEvaluator,
        sample_count: int,
        generator: np.random.Generator,
    ) -> Array:
        if not (self.event_axes or self.family.constraints):
            return super().draw_samples(x, valuation, sample_count, generator)
        if self.family.sample is None:
            raise EvaluationError(f"{self.family.name} has no sampler")
        rows = [axis for axis in x.axes if axis not in self.event_axes]

        def evaluate(expr: Expr, axes: tuple[Axis, ...]) -> Array:
            if axes[1:] and axes[1] not in get_free_axes(expr):
                expr *= Indicator(Eq(*axes, evaluate=False))
            return np.moveaxis(valuation.evaluate(expr, [*rows, *axes]), -1, len(rows))

        arguments = (
            evaluate(entry, self.axes[: _RANKS[argument.shape]])
            for argument, entry in zip(self.family.arguments, self._entries, strict=True)
        )
        current = evaluate(x, self.event_axes).repeat(sample_count, axis=len(rows))
        samples: Array = self.family.sample(generator, current, *arguments)
        return np.moveaxis(samples, len(rows), -1)

    def map_expressions(self, transform: Transform) -> Parametric:
        values = (
            Tuple(*map(transform, value)) if isinstance(value, Tuple) else transform(value)
            for value in self.values
        )
        return replace(self, values=tuple(values))

    def build_notation(self) -> Math:
        is_stated = self.stated and self.family.takes_arrays
        parts = (each.notation for each in self.stated) if is_stated else self._entries
        if self.stated and not (is_stated or self.family.gaussian):
            pairs = zip(self.stated, self.arguments.items(), strict=True)
            parts = (
                Relation(Word(given.role, "text"), given.notation) if given.role != role else entry
                for given, (role, entry) in pairs
            )
        return Call(self.family.display_name, *parts)

    def describe(self) -> Sentence:
        stated = self.stated or self.arguments.items()
        phrases = (t"{role} {formula}" for role, formula in stated)
        return t"{self.family.words} with {list_phrases(phrases)}"

    @property
    def _entries(self) -> tuple[Expr, ...]:
        return tuple(
            _select_entry(value, self.axes[0]) if isinstance(value, Tuple) else value
            for value in self.values
        )

    def _apply(self, formula: Callable[..., Expr] | None, *point: Expr) -> Expr | None:
        return formula(*point, *self._entries, *self.axes) if formula else None


def _select_entry(entries: Tuple, axis: Axis) -> Expr:
    """Return the entry of a list at `axis`, as one expression."""
    if len(set(entries)) == 1:
        return entries[0]
    return Add(*(value * Indicator(Eq(axis, k, evaluate=False)) for k, value in enumerate(entries)))


def _unroll_reductions(density: Expr, lists: Mapping[Gather, Tuple]) -> Expr:
    """Write out each sum or product that contains a key of `lists`, with that list's entries."""

    def is_listed(part: Basic) -> bool:
        return isinstance(part, ReduceSum | ReduceProduct) and part.has(*lists)

    def unroll(part: ReduceSum | ReduceProduct) -> Expr:
        terms = (
            reindex(part.body.xreplace(dict(zip(lists, entries, strict=True))), part.axis, k)
            for k, entries in enumerate(zip(*lists.values(), strict=True))
        )
        return (Add if isinstance(part, ReduceSum) else Mul)(*terms)

    return density.replace(is_listed, unroll)

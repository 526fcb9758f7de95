"""Runs generated code on each group of rows, vectorized across groups where possible."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.codegen.program import Pass, Program, Solve
from derive.errors import DeriveError
from derive.fitting.arguments import Arguments, count_observations
from derive.fitting.keys import build_grouping
from derive.ir.substitution import get_free_axes
from derive.runtime.checks import Array, build_value_error
from derive.runtime.inputs import Stack
from derive.runtime.rows import map_in_threads, require_one_length
from derive.runtime.stacks import apply_to_stack, split_into_stacks, stack_rows

Function = Callable[..., dict[str, Any]]  # Of the weights, then the other inputs by name.


@dataclass
class Outcome:
    """An array of values for each name, with NaN for the groups that failed."""

    unique: Array
    values: dict[str, Array] = field(default_factory=dict)
    failures: dict[int, DeriveError] = field(default_factory=dict)

    def record(self, groups: Array | int, found: Mapping[str, Any]) -> None:
        stacked = np.ndim(groups) > 0
        for name, value in found.items():
            if name not in self.values:
                shape = () if stacked else np.shape(value)
                self.values[name] = np.full((len(self.unique), *shape), np.nan)
            if not stacked and np.shape(value) != self.values[name].shape[1:]:
                raise DeriveError(f"{name} has another number of entries than in the first group")
            self.values[name][groups] = np.ravel(value) if stacked else value
        self.unique[groups] = np.squeeze(getattr(found, "unique", True))


class Groups:
    """The arguments of a fit, split by their keys."""

    def __init__(self, program: Program, arguments: Arguments) -> None:
        if not program.data:
            raise DeriveError("by needs rows to group, but the model has no data")
        self._program, self._column_names = program, arguments.column_names
        self._start = arguments.start
        columns = {**arguments.data, "weights": arguments.weights}
        lengths = {name: len(column) for name, column in columns.items() if column is not None}
        require_one_length(lengths)
        if not (length := max(lengths.values())):
            raise DeriveError(f"{next(iter(lengths))} is empty")
        self.grouping = build_grouping(arguments.by, length)
        # In the order of the groups, so that each is a slice.
        self.data = {name: self.grouping.sort_column(each) for name, each in arguments.data.items()}
        self.weights = (
            None if arguments.weights is None else self.grouping.sort_column(arguments.weights)
        )
        self.constants = dict(arguments.constants)
        self._stack_values = _choose_stack_size(program)

    def __len__(self) -> int:
        return len(self.grouping.keys)

    def get_arguments(self, group: int) -> Arguments:
        rows = self.grouping.get_rows(group)
        data = {name: column[rows] for name, column in self.data.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Arguments(
            data, self.constants, weights, column_names=self._column_names, start=self._start
        )

    def count_observations(self) -> Array:
        if self._stack_values and self.weights is None:  # One plain sample.
            return self.grouping.sizes.copy()
        return np.array(
            [count_observations(self._program, self.get_arguments(k)) for k in range(len(self))]
        )

    def apply(self, function: Function, given: Outcome | None = None) -> Outcome:
        """Call `function` for each group; with its values in `given`, unless it failed there."""
        outcome = Outcome(np.zeros(len(self), bool))
        extra = given.values if given else {}
        waiting = np.ones(len(self), bool)
        waiting[list(given.failures if given else ())] = False
        stacks = self._split_into_stacks(waiting) if self._stack_values else []
        for groups, found in map_in_threads(
            lambda each: self._apply_to_stack(function, each, extra), stacks
        ):
            if len(groups):
                outcome.record(groups, found)
                waiting[groups] = False
        for group in np.flatnonzero(waiting).tolist():
            own = self.get_arguments(group)
            values = {name: column[group] for name, column in extra.items()}
            try:
                outcome.record(group, function(own.weights, **own.data, **own.constants, **values))
            except DeriveError as error:
                outcome.failures[group] = self._locate_error(error, group)
        return outcome

    def _split_into_stacks(self, is_pending: Array) -> list[Array]:
        sizes, weights = self.grouping.sizes, self.weights
        if weights is not None:  # A stack does not validate its weights.
            is_invalid = ~((weights > 0) & (weights < np.inf))
            starts, counts = self.grouping.starts, np.append(0, np.cumsum(is_invalid))
            is_pending = is_pending & (counts[starts + sizes] == counts[starts])
        return split_into_stacks(sizes, is_pending, self._stack_values)

    def _apply_to_stack(
        self, function: Function, groups: Array, extra: Mapping[str, Array]
    ) -> tuple[Array, dict[str, Any]]:
        def call(groups: Array) -> dict[str, Any]:
            starts, sizes = self.grouping.starts[groups], self.grouping.sizes[groups]
            columns, weights = stack_rows(list(self.data.values()), self.weights, starts, sizes)
            data = dict(zip(self.data, map(Stack, columns), strict=True))
            values = {name: Stack(column[groups, None]) for name, column in extra.items()}
            return function(Stack(weights), **data, **self.constants, **values)

        return apply_to_stack(call, groups)

    def _locate_error(self, error: DeriveError, group: int) -> DeriveError:
        """Return an error about one value with its position in the ungrouped data."""
        details = vars(error)
        if details.get("array") in self.constants:
            raise error
        if details.get("position") is None:
            return error
        index = (self.grouping.get_original_row(group, details["position"]), *details["index"][1:])
        return build_value_error(details["array"], index, details["value"], details["problem"])


def _choose_stack_size(program: Program) -> int:
    """Return the number of values in a stack, or 0 if `program` cannot be vectorized by group."""
    searches = [step for step in program.steps if isinstance(step, Solve)]
    rows = {sample.axis for sample in program.samples if not sample.lagged}
    passes = (step for step in program.steps if isinstance(step, Pass))
    statistics = (let.symbol for step in passes for let in step.statistics)
    symbols = (*program.inputs, *statistics, *program.results.values())
    if program.label_groups or program.is_iterative:
        return 0
    if len(program.samples) != 1 or not all(get_free_axes(each) <= rows for each in symbols):
        return 0
    return min((search.max_stack_values for search in searches), default=262_144)

"""A computation, as frozen data that any target can write out.

Its expressions are SymPy's, over the model's own symbols and the symbols that earlier steps define.
A sum over a sample occurs only as a statistic of a `Pass`. Sums over other axes, such as the rows
of Xβ, stay inside the expressions. A value that varies along an axis is an `Gather`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sympy import Basic, Expr, Symbol

from derive.codegen.names import Names
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.variables import Gather


@dataclass(frozen=True)
class Sample:
    """The rows along one axis. In a series the first `lag` rows count only as earlier values."""

    axis: Axis
    columns: tuple[Gather, ...]
    lagged: tuple[Gather, ...] = ()  # The earlier values that are used, such as x_{i-1}.
    extended: tuple[Gather, ...] = ()  # The columns that may have infinite values.

    @property
    def lag(self) -> int:
        return max((element.lag for element in self.lagged), default=0)


class Segment(NamedTuple):
    """For each row, the `code` that is its position on `axis`."""

    code: Expr
    axis: Axis


@dataclass(frozen=True)
class LabelGroup:
    """The `arrays` of labels that index one `axis`, and so share their levels."""

    axis: Axis
    arrays: tuple[Gather, ...]
    is_encoded: bool  # Numbers are ranked like text. Otherwise they are their own codes.
    accepts_text: bool

    @property
    def keyword(self) -> str:
        """The name of the argument that gives the number of levels."""
        size = self.axis.size
        return str(size.name) if size.is_Symbol else f"{self.arrays[0].base}_levels"

    def has_axis(self, axis: Axis) -> bool:
        return axis == self.axis or (axis.size.is_Symbol and axis.size == self.axis.size)


@dataclass(frozen=True)
class Let:
    """`symbol = value`.

    A statistic with `segments` is reduced separately for each combination of their codes. Their
    axes come first among those of `symbol`.
    """

    symbol: Symbol
    value: Expr
    segments: tuple[Segment, ...] = ()


@dataclass(frozen=True)
class Check:
    """`holds` must be true, for every entry if it has free indices.

    If it is not, by `kind`: the input is refused ("valid"), there is no maximum ("exists"), or the
    estimate stands but is not unique ("unique"). The message is plain text. Where the check is
    about the values of one input, that is its `subject`: "x must be positive".
    """

    holds: Basic
    kind: Literal["valid", "exists", "unique"]
    message: str
    subject: Symbol | None = None


@dataclass(frozen=True)
class Pass:
    """One reading of a sample: checks on each row, values for each row, then their reductions.

    The value of each statistic is one `Aggregate` over `index`, with no other such sum inside it.
    """

    axis: Axis
    checks: tuple[Check, ...]
    shared: tuple[Let, ...]
    statistics: tuple[Let, ...]


@dataclass(frozen=True)
class Routine:
    """Steps, and the values that they lead to."""

    steps: tuple[Step, ...]
    outputs: tuple[Expr, ...]
    axes: tuple[tuple[Axis, ...], ...] = ()  # If given, the axes of each output, in order.


@dataclass(frozen=True)
class Unknown:
    """A parameter to search for, with what the objective's form says about where to look."""

    symbol: Symbol
    label: str  # What messages call it.
    bounds: Domain
    centers: tuple[Expr, ...] = ()  # Values at which a difference such as x_i − μ vanishes.
    units: tuple[Expr, ...] = ()  # Sizes at which a product such as b·t_i is one.
    is_shape: bool = False  # It is dimensionless: it stands in an exponent or a gamma function.
    kink: Expr | None = None  # Where it is not differentiable, as under a Laplace prior.
    center_labels: Gather | None = None  # For a vector: the entry that each of `centers` is for.
    reference: tuple[int, Expr] | None = None  # An axis, and the fixed value of its first entries.
    block: int | None = None  # The Hessian of vectors with one `block` is given as its diagonal.


@dataclass(frozen=True)
class SeparableResidual:
    """The residual of a regression: `terms[0]` plus each of `linear` times its further term."""

    axis: Axis
    linear: tuple[Symbol, ...]
    nonlinear: tuple[Symbol, ...]
    weight: Expr  # Of each squared residual.
    terms: tuple[Expr, ...]
    frequencies: Mapping[Symbol, tuple[int, Expr]]  # k and t_i for each phase θ^k·t_i.
    periods: Mapping[Symbol, Expr]  # Of each phase parameter.
    is_exact: bool  # Least squares has the same optimum as the objective.
    has_free_variance: bool  # So the objective is unbounded if the residuals can all be 0.


@dataclass(frozen=True)
class LevelSample:
    """The rows of one level, as a sample of their own.

    For all levels, each of `values` holds one column of `sample` and each of `codes` the position
    on one level axis. Both vary along `axes`: the rows of `source`, then the axes without labels.
    """

    sample: Sample
    source: Axis | None  # None if no rows are read, so that each level has one placeholder row.
    axes: tuple[Axis, ...]
    codes: tuple[Expr, ...]
    values: tuple[Expr, ...]
    condition: Basic | None = None  # Only the rows at which it holds belong to any level.


@dataclass(frozen=True)
class Levels:
    """Says that a search is that of one level, and is repeated for each position on `axes`."""

    axes: tuple[Axis, ...]
    samples: tuple[LevelSample, ...]
    inputs: Mapping[Gather | Symbol, Expr]  # For each value of one level, that of all levels.
    results: Mapping[Gather | Symbol, Gather]  # For each estimate of one level, its whole array.
    before: tuple[Step, ...]  # The steps of one level that precede the search.
    after: tuple[Step, ...]
    allows_empty: bool  # A level without rows has an objective: its prior.


@dataclass(frozen=True)
class Solve:
    """A numerical search, which defines the symbols of its `unknowns`.

    If there is a `smoothing`, the routines take it too: each kink is smoothed over that width and
    each constraint is a barrier of about that weight, so they are exact as it goes to zero.
    """

    unknowns: tuple[Unknown, ...]
    setup: tuple[Step, ...]  # Statistics that the routines need, if they read a sample.
    value: Routine  # Terms that sum to the objective.
    derivatives: Routine  # Those terms, the gradient, then the Hessian's upper triangle by rows.
    broadcasts: bool  # It has no axes but those of samples, so many points can be tried at once.
    unimodal: bool = False
    count_samples: tuple[Axis, ...] = ()  # Those that a table of frequencies can replace.
    smoothing: Symbol | None = None
    barriers: bool = False  # There are constraints beyond the ranges.
    is_constant: bool = False  # Without its barriers, so that every feasible point is a maximum.
    strict_constraints: tuple[str, ...] = ()  # Their text, for messages.
    margins: Routine | None = None  # The least slack of each strict constraint.
    # Like `value` and `derivatives`, for a penalty on each slack that is below `smoothing`.
    penalty: tuple[Routine, Routine] | None = None
    residual: SeparableResidual | None = None  # For the initial values of a nonlinear regression.
    symmetries: tuple[Mapping[Symbol, Expr], ...] = ()  # Proposed; the runtime verifies them.
    levels: Levels | None = None

    @property
    def targets(self) -> tuple[Symbol, ...]:
        """The symbols that it defines."""
        if self.levels:
            return tuple(self.levels.results.values())
        return tuple(unknown.symbol for unknown in self.unknowns)

    @property
    def max_stack_values(self) -> int:
        """How many rows of many groups to search at once, or 0 for one group at a time."""
        if self.smoothing or any(each.bounds.discrete for each in self.unknowns):
            return 0
        # A search over rows rereads its stack, which must stay in the cache.
        return 65_536 if any(isinstance(step, Pass) for step in self.value.steps) else 1_048_576


Step = Let | Check | Pass | Solve


@dataclass(frozen=True)
class Units:
    """The inputs of each of `kinds` share a unit. `powers` has, for each input or parameter that
    is not a pure number, the power of each of those units in its own."""

    kinds: tuple[tuple[str, ...], ...]
    powers: Mapping[str, tuple[Expr, ...]]
    in_likelihood: tuple[Expr, ...]  # The power of each unit in that of the likelihood.


@dataclass(frozen=True)
class Program:
    """A function of data and constants. Every input must be finite, and no sample empty."""

    heading: tuple[str, ...]  # Lines of plain text for a comment, which a target must escape.
    data: tuple[Gather, ...]
    constants: tuple[Symbol, ...]
    samples: tuple[Sample, ...]
    steps: tuple[Step, ...]
    results: Mapping[str, Expr]  # By the names that users know.
    names: Names
    # The ends of the interval of maxima, for each result that may have one.
    between: Mapping[str, tuple[Expr, Expr]] = field(default_factory=dict)
    whole: tuple[str, ...] = ()  # The results that are whole numbers.
    # Data that label categories from 0, by the symbol for how many categories there are.
    labels: Mapping[Symbol, Gather] = field(default_factory=dict)
    # Those of `labels` whose levels are their sorted distinct values, unless the size is given.
    encoded: Mapping[Symbol, tuple[Gather, ...]] = field(default_factory=dict)
    label_groups: tuple[LabelGroup, ...] = ()  # All the labels, including those of a fixed count.
    simplexes: tuple[Gather, ...] = ()  # Inputs whose entries must sum to one.
    covariances: tuple[Gather, ...] = ()  # Constants that must be symmetric and positive definite.
    counts_draws: bool = False  # With no sample, the one vector of data holds counts.
    units: Units | None = None  # How to fit data whose squares would leave floating point.
    is_iterative: bool = False  # EM computes the results, after the steps.
    has_warm_starts: bool = False  # It is an M step, whose searches continue those of the last.
    class_counts: frozenset[Symbol] = frozenset()  # Constants that are the size of an axis.

    @property
    def inputs(self) -> tuple[Symbol, ...]:
        return self.data + self.constants

    def get_label_names(self) -> set[str]:
        """Return the names of the data that may be text."""
        groups = (group for group in self.label_groups if group.accepts_text)
        return {array.base for group in groups for array in group.arrays}

    def find_label_group(self, axis: Axis) -> LabelGroup | None:
        return next((group for group in self.label_groups if group.has_axis(axis)), None)

    def find_ragged_columns(self, group: LabelGroup) -> list[Gather]:
        """Return the data that may be given as one sequence for each level of `group`."""
        label = group.arrays[0]
        outer = label.axes[0].outer
        if outer is None or outer.letter != label.base:
            return []
        return [each for each in self.data if each.axes == label.axes and each != label]

    @property
    def closed(self) -> bool:
        return not any(isinstance(step, Solve) for step in self.steps)

"""A relation with its operands, its obligations, and its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from derive.checker.binding.context import Context, Definition, Premise
from derive.checker.binding.nodes import Moment, contains
from derive.checker.binding.statements import Operand, Reader, Statement
from derive.checker.claims import Assumption, Verdict
from derive.checker.fixes.search import Fix
from derive.checker.verification.evaluation.choices import (
    DEFAULT_INTERPRETATION,
    Choice,
    Interpretation,
)
from derive.checker.verification.evaluation.valuation import (
    Valuation,
    create_small_valuations,
    create_valuations,
)
from derive.checker.verification.predicates import Predicate, UpToConstant
from derive.checker.verification.solutions import SameSolution
from derive.checker.verification.tester import RandomTester, TestCase, TestResult
from derive.syntax.tree import Node

# What a relation turned out to be, which decides what is learnt from it.
Role = Literal[
    "",
    "identity",
    "step",
    "estimate",
    "likelihood",
    "posterior",
    "optimum",
    "inequality",
    "definition",
    "redefinition",
    "naming",
    "implicit",
    "marginal",
    "density",
    "multiplier",
    "named",
    "statistic",
    "value",
    "filled in",
    "condition",
    "equation",
    "objective",
    "distribution",
    "range",
    "unread",
]


@dataclass
class CheckResult:
    verdict: Verdict
    message: str
    notes: tuple[str, ...] = ()
    fix: Fix | None = None
    counterexample: str | None = None
    error: str | None = None
    test_result: TestResult | None = None  # The trial that confirmed or refuted it.
    role: Role = ""
    is_suspect: bool = False  # It is unchecked, though it failed with all its names known.
    code: str = ""  # If empty, the verdict and the role determine it.
    assumptions: tuple[Assumption, ...] = ()

    @property
    def is_confirmed(self) -> bool:
        return self.verdict in ("proved", "tested")

    @property
    def test_case(self) -> TestCase | None:
        """The interpretation under which it was confirmed."""
        has_passed = self.is_confirmed or self.verdict == "conditional"
        return self.test_result.test_case if self.test_result and has_passed else None

    @property
    def is_special(self) -> bool:
        return self.test_case is not None and any(
            choice.special for choice in self.test_case.interpretation
        )

    @property
    def is_unnormalized(self) -> bool:
        predicate = self.test_case and self.test_case.predicate
        return isinstance(getattr(predicate, "predicate", predicate), UpToConstant)

    @property
    def premise(self) -> Premise | None:
        predicate = self.test_result and self.test_result.test_case.predicate
        return predicate.premise if isinstance(predicate, SameSolution) else None

    @property
    def is_false(self) -> bool:
        return self.verdict in ("wrong", "carried")


@dataclass
class CheckerState:
    """The state that persists across the claims of a document."""

    reader: Reader
    context: Context
    valuations: Sequence[Valuation] = field(default_factory=create_valuations)
    small_valuations: Sequence[Valuation] = field(default_factory=create_small_valuations)
    check_results: dict[Operand, CheckResult] = field(
        default_factory=dict
    )  # By the operand on the right.


@dataclass
class Relation:
    state: CheckerState
    statement: Statement
    position: int  # Of the sign.
    trusted: Operand  # The latest operand that is not known to be false.
    anchor: Operand  # The latest one that was shown to equal the one before it, or else the first.
    definition: Definition | None = None  # What this chain defines or restates.

    @property
    def context(self) -> Context:
        return self.state.context

    @property
    def head(self) -> Operand:
        return self.statement.operands[0]

    @property
    def left(self) -> Operand:
        return self.statement.operands[self.position]

    @property
    def right(self) -> Operand:
        return self.statement.operands[self.position + 1]

    @property
    def sign(self) -> str:
        return self.statement.signs[self.position]

    @property
    def is_calculation(self) -> bool:
        """A longer chain is working, where two operands alone may be an equation to solve."""
        return len(self.statement.operands) > 2

    @cached_property
    def tester(self) -> RandomTester:
        # The outcomes of an expectation multiply with the size of the sample.
        has_moments = self.sign == "~" or any(
            contains(s.node, Moment) for s in self.statement.operands
        )
        is_small = has_moments and not self.context.scope.shapes.get_sample_dimensions()
        return RandomTester(
            self.context, self.state.small_valuations if is_small else self.state.valuations
        )


# Whether a failure is conclusive, given the fix that was found for it (or None).
ConclusivenessTest = Callable[[TestResult, Fix | None], bool]


@dataclass
class Obligation:
    """One assertion that a relation may make, and how to verify it."""

    role: Role
    predicates: Sequence[Predicate]
    lefts: Sequence[Node]
    rights: Sequence[Node]
    confirmed: Callable[[TestResult], str]
    refuted: Callable[[TestResult], str]
    is_conclusive_with_small_fix: ConclusivenessTest
    is_conclusive_otherwise: ConclusivenessTest  # For a larger edit, or none.
    neighbours: Sequence[Operand] = ()  # Lines to borrow terms and symbols from.
    written_predicates: Sequence[Predicate] = ()  # What it would follow from, had errors been true.
    written_lefts: Sequence[Node] = ()
    base: Interpretation = DEFAULT_INTERPRETATION
    barred: frozenset[Choice] = DEFAULT_INTERPRETATION
    max_interpretations: int = 24
    fix_kinds: tuple[str, ...] = ()  # If not empty, the only kinds of edit to try.
    earlier: Operand | None = None  # An operand that may be the one at fault instead.
    is_relevant: Callable[[TestResult], bool] = lambda failure: True  # Others are ignored.
    prepare: Callable[[Node], Node] = lambda node: node  # What was done to `rights`, for fixes.


def is_never_conclusive(failure: TestResult, fix: Fix | None) -> bool:
    return False

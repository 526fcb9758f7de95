"""The value of a tree, in one valuation and under one interpretation.

An interpretation is a set of choices, such as "N(μ, s) gives the standard deviation". The evaluator
records each choice that it queries, so that only relevant interpretations are tested.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from derive.checker.binding.context import Context, Definition
from derive.checker.binding.nodes import Density, Moment
from derive.checker.claims import Assumption
from derive.checker.verification.evaluation import (
    arithmetic,
    calculus,
    calls,
    integrals,
    mp,
    series,
    symbols,
)
from derive.checker.verification.evaluation.choices import (
    WRITTEN,
    Choice,
    Interpretation,
    build_form_choice,
)
from derive.checker.verification.evaluation.valuation import Atom, Valuation
from derive.checker.verification.evaluation.values import (
    EXACT,
    DomainError,
    Real,
    UnsupportedError,
    Value,
)
from derive.checker.verification.probability import (
    densities,
    finite,
    moments,
    probabilities,
    sources,
)
from derive.syntax import tree
from derive.syntax.tree import Node, Symbol

_DEEPEST_DEFINITION = 12
_COSTLY = frozenset([tree.Derivative, tree.Integral, tree.BigOperator, Moment])


class BudgetExhaustedError(Exception):
    """The step budget of a claim is spent. Counting steps keeps reports repeatable."""


@dataclass
class Budget:
    """What the evaluations for one claim share."""

    steps: int = 0
    plans: dict[Any, Any] = field(default_factory=dict)  # Name resolutions, for every valuation.
    parts: dict[Node, Node] = field(default_factory=dict)
    # An operand's value for each valuation and point, with the choices that it depends on.
    measured: dict[Any, list[Measurement]] = field(default_factory=dict)


@dataclass
class Trace:
    """The symbols, definitions and assumptions that a value depends on."""

    names: set[Symbol] = field(default_factory=set)  # Free symbols and unknown functions.
    numbers: dict[Atom, Real] = field(default_factory=dict)
    labels: dict[Atom, Symbol] = field(default_factory=dict)  # The name behind each number.
    sizes: dict[str, int] = field(default_factory=dict)
    definitions: list[Definition] = field(default_factory=list)
    arrays: set[Symbol] = field(default_factory=set)
    families: set[str] = field(default_factory=set)
    assumptions: set[Assumption] = field(default_factory=set)
    square_matrices: set[str] = field(default_factory=set)
    tolerance: Real = EXACT
    ambiguous: bool = False  # Something was given a meaning that it may not have.
    out_of_scope: bool = False  # It uses what an earlier section said.
    piecewise: bool = False  # It has branches, so that two valuations may not see them all.
    indicators: bool = False
    has_independent_rows: bool = False  # A moment took the observations of a sample as independent.

    def merge(self, other: Trace) -> Trace:
        for name, theirs in vars(other).items():
            mine = getattr(self, name)
            if isinstance(theirs, list):
                setattr(self, name, mine + theirs)
            else:
                setattr(self, name, max(mine, theirs) if name == "tolerance" else mine | theirs)
        return self


class Measurement(NamedTuple):
    node: Node  # Kept alive, since its id is the key.
    result: tuple[Value, Trace] | Exception
    offered: dict[Choice, None]
    consulted: frozenset[Choice]
    made: frozenset[Choice]


class Evaluator:
    def __init__(
        self, context: Context, valuation: Valuation, interpretation: Interpretation, budget: Budget
    ) -> None:
        self.context = context
        self.scope = context.scope
        self.valuation = valuation
        self.interpretation = interpretation
        self.budget = budget
        self.met: dict[Choice, None] = {}
        self.trace = Trace()
        self.bound: dict[Atom, Value] = {}  # Indices, arguments, and variables being varied.
        self.drawn: dict[Atom, Value] = {}  # Random variables, within an expectation.
        self.averaged: set[str] = set()  # The names of those that it says it is over.
        self.resting: dict[Atom, Value] | None = None  # `bound`, outside any derivative.
        self.expanding: list[Definition] = []
        self.scratch: dict[Any, Any] = {}
        self._offered = self.met
        self._root: Node | None = None
        self._consulted: set[Choice] = set()

    def measure(self, node: Node, at: Mapping[Atom, Value] | None = None) -> tuple[Value, Trace]:
        """Return the value of a whole operand, and what it rests on."""
        result = self._lookup(node, at or {})
        self.met |= result.offered
        if isinstance(result.result, Exception):
            raise result.result
        return result.result

    def _lookup(self, node: Node, at: Mapping[Atom, Value]) -> Measurement:
        known = self.budget.measured.setdefault((self.valuation, id(node), *at.items()), [])
        result = next((m for m in known if m.consulted & self.interpretation == m.made), None)
        if result is None:
            known.append(result := self._measure_uncached(node, at))
        return result

    def _measure_uncached(self, node: Node, at: Mapping[Atom, Value]) -> Measurement:
        self._root = node
        self.trace, self.scratch, self._offered, self._consulted = Trace(), {}, {}, set()
        self.bound, self.drawn, self.resting, self.expanding = dict(at), {}, None, []
        result: tuple[Value, Trace] | Exception
        try:
            result = self.value(node), self.trace
        except (UnsupportedError, DomainError) as error:
            result = error.with_traceback(None)
        except mp.UNDEFINED:
            result = DomainError()
        except RecursionError:
            result = UnsupportedError("its definitions are nested too deeply")
        finally:
            self.bound, self.drawn, self.resting = {}, {}, None
        consulted = frozenset([*self._consulted, *self._offered])
        resolved = Measurement(
            node, result, self._offered, consulted, consulted & self.interpretation
        )
        self.trace, self._offered = Trace(), self.met
        return resolved

    def value(self, node: Node) -> Value:
        self.budget.steps -= 1
        if self.budget.steps < 0:
            raise BudgetExhaustedError
        if (
            type(node) in _COSTLY
            and node is not self._root
            and not (self.bound or self.drawn or self.expanding or self.averaged)
        ):
            return self._evaluate_shared(node)
        return _RULES.get(type(node), arithmetic.raise_unsupported)(self, node)

    def _evaluate_shared(self, node: Node) -> Value:
        """Evaluate a costly subtree once for all operands and fixes that contain it."""
        helper = Evaluator(self.context, self.valuation, self.interpretation, self.budget)
        result = helper._lookup(self.budget.parts.setdefault(node, node), {})
        self._offered.update(result.offered)
        self._consulted |= result.consulted
        if isinstance(result.result, Exception):
            raise result.result
        self.trace.merge(result.result[1])
        return result.result[0]

    # Sums and probabilities are mutually recursive. These three calls close that recursion.

    def rewrite_sum_as_integral(self, node: Node) -> Node | None:
        return finite.rewrite_sum_as_integral(self, node)

    def find_density_definition(self, call: tree.Call) -> Definition | None:
        return probabilities.find_density_definition(self, call)

    def find_source(
        self, atom: Atom, given: Sequence[Node] = (), under: Symbol | None = None
    ) -> sources.Source | None:
        return sources.find_source(self, atom, given, under)

    def query_choice(self, choice: Choice) -> bool:
        """Whether the interpretation makes this choice, which is worth trying if it does not."""
        if choice.is_persistent and choice.name in self.context.commitments:
            if is_required := self.context.commitments[choice.name]:
                self.trace.assumptions.add(
                    Assumption(choice.note.removeprefix("if "), "convention")
                )
            return is_required
        self._offered[choice] = None
        return choice in self.interpretation

    def is_under(self, choice: Choice) -> bool:
        self._consulted.add(choice)
        return choice in self.interpretation

    def widen_tolerance(self, tolerance: Real) -> None:
        self.trace.tolerance = max(self.trace.tolerance, tolerance)

    @property
    def noise(self) -> Real:
        """What a sum may take for rounding. A difference quotient needs every digit."""
        return self.trace.tolerance if self.resting is None else 0

    def at(self, node: Node, values: Mapping[Atom, Value]) -> Value:
        outer = self.bound
        self.bound = {**outer, **values}
        try:
            return self.value(node)
        finally:
            self.bound = outer

    @contextmanager
    def binding(self, values: Mapping[Atom, Value]) -> Iterator[None]:
        outer = self.bound
        self.bound = {**outer, **values}
        try:
            yield
        finally:
            self.bound = outer

    def expand(self, definition: Definition, values: Mapping[Atom, Value]) -> Value:
        if definition in self.expanding or len(self.expanding) > _DEEPEST_DEFINITION:
            raise UnsupportedError("its definitions are circular")
        self.trace.definitions.append(definition)
        self.trace.out_of_scope |= self.context.is_out_of_scope(definition.statement)
        body = definition.body
        for position, other in enumerate(definition.others):
            if self.query_choice(build_form_choice(definition.statement.number, position)):
                body = other
        if definition.written is not None and self.is_under(WRITTEN):
            body = definition.written
        self.expanding.append(definition)
        try:
            return self.at(body, values)
        finally:
            self.expanding.pop()


_RULES: dict[type, Callable[[Evaluator, Any], Value]] = {
    tree.Number: arithmetic.evaluate_number,
    tree.Add: arithmetic.evaluate_add,
    tree.Negate: arithmetic.evaluate_negate,
    tree.Multiply: arithmetic.evaluate_multiply,
    tree.Divide: arithmetic.evaluate_divide,
    tree.Power: arithmetic.evaluate_power,
    tree.Group: arithmetic.evaluate_group,
    tree.Apply: arithmetic.evaluate_apply,
    tree.Cases: arithmetic.evaluate_cases,
    tree.Matrix: arithmetic.evaluate_matrix,
    tree.Collection: arithmetic.evaluate_collection,
    tree.Subscript: arithmetic.evaluate_subscript,
    tree.Symbol: symbols.evaluate_symbol,
    tree.Call: calls.evaluate_call,
    tree.BigOperator: series.evaluate_big_operator,
    tree.Derivative: calculus.evaluate_derivative,
    tree.Integral: integrals.evaluate_integral,
    tree.Evaluated: calculus.evaluate_at_limits,
    Density: densities.evaluate_density,
    Moment: moments.evaluate_moment,
}

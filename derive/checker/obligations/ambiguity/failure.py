"""The inputs of an ambiguity test: the relation, its failure, and its fix if there is one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from derive.checker.binding import cues
from derive.checker.binding.context import Definition
from derive.checker.binding.nodes import ONE, Density, Moment, contains, get_names
from derive.checker.binding.targets import get_target
from derive.checker.fixes.search import Fix
from derive.checker.obligations.relation import Relation
from derive.checker.verification.evaluation.evaluator import Trace
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Call,
    Derivative,
    Integral,
    Negate,
    Node,
    Number,
    rebuild,
    strip_groups,
    walk,
)

# The families on whose arguments books agree, up to the conventions that are tried.
_DETERMINED = (
    "Normal MVNormal LogNormal Poisson Bernoulli Binomial Geometric Exponential Gamma Beta"
)
DETERMINED_FAMILIES = frozenset(
    f"{_DETERMINED} Uniform Laplace ChiSquared Dirichlet Multinomial MatrixNormal".split()
)
OPERATIONS = Derivative | Integral | Moment


@dataclass
class FailureContext:
    relation: Relation
    restated: Definition | None
    failure: TestResult
    fix: Fix | None = None

    def __post_init__(self) -> None:
        relation = self.relation
        self.left, self.right = (
            strip_groups(relation.trusted.node),
            strip_groups(relation.right.node),
        )
        self.before, self.after = self.failure.evaluation.left, self.failure.evaluation.right
        self.both = Trace().merge(self.before).merge(self.after)
        target = None if relation.position else get_target(self.left)
        self.name = target.name if target else None  # If the left side is only a name.
        self.edit = self.fix.edit.kind if self.fix else ""
        self.rescales = self.fix is not None and self.fix.edit.whole
        self.is_arithmetic = not self.both.names and not self.both.sizes
        self.is_by_bayes = not self.restated and any("()" in n.marks for n in self.before.names)

    @property
    def nodes(self) -> Iterator[Node]:
        yield from walk(self.left)
        yield from walk(self.right)

    def get_undefined_calls(self, member: Node) -> set[Call]:
        """Of the functions that nothing defines, which were given arbitrary values."""
        unknown = {name.name for name in self.both.names if "()" in name.marks}
        return {n for n in walk(member) if isinstance(n, Call) and n.head.name in unknown}

    @property
    def is_copy(self) -> bool:
        """The two sides differ only in signs and numbers, and nobody writes A = A."""
        other = self.restated.operand.node if self.restated else self.left
        is_of_right = self.fix is not None and self.fix.operand is self.relation.right
        repaired = self.fix.node if self.fix and is_of_right else self.right
        return _build_outline(other) in (_build_outline(self.right), _build_outline(repaired))

    @property
    def is_remote(self) -> bool:
        """The left side rests on something said a while ago, which words may have changed."""
        statement = self.relation.statement
        if not self.before.definitions:
            return bool(self.before.families) and not contains(self.left, Density)
        source = self.before.definitions[0].statement
        is_near = source.operands[-1].formula is self.relation.right.formula
        is_near |= statement.number - source.number < 2
        return not is_near or bool(cues.REDEFINES.search(statement.lead))


def _build_outline(node: Node) -> Node:
    node = strip_groups(node)
    if isinstance(node, Negate):
        return _build_outline(node.body)
    return ONE if isinstance(node, Number) else rebuild(node, _build_outline)


AmbiguityTest = Callable[[FailureContext], object]


def has_operand_equation(e: FailureContext) -> bool:
    names = {name.name for name in e.both.names}
    facts = (p for p in e.relation.context.premises if p.asserted and p.unknown is None)
    has_fact = any(names & (get_names(p.left) | get_names(p.right)) for p in facts)
    return has_fact or any(
        remark.signs[:1] in (["="], []) for remark in e.relation.statement.remarks
    )

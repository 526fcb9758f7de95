"""A relation that gives the Lagrange multiplier for entries which must have a certain sum."""

from dataclasses import dataclass

from derive.checker.binding.context import Premise
from derive.checker.binding.nodes import ONE, fold_case, get_free_indices, get_symbols
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.roots import find_roots
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import DomainError, Real
from derive.checker.verification.predicates import Evaluation
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import Add, BigOperator, Negate, Node, Symbol


def build_multiplier_obligation(relation: Relation) -> Obligation | None:
    head = relation.head.node
    multiplier = head.body if isinstance(head, Negate) else head
    if relation.position or not isinstance(multiplier, Symbol) or multiplier.name not in GREEK:
        return None
    for premise in reversed(relation.context.premises[-4:]):
        entry = premise.unknown
        is_used = any(
            multiplier in get_symbols(operand) for operand in (premise.left, premise.right)
        )
        if is_used and isinstance(entry, Symbol) and entry.indices and entry != multiplier:
            return Obligation(
                "multiplier",
                [_MeetsTheConstraint(premise, entry, multiplier)],
                [head],
                relation.right.parses[:2],
                confirmed=lambda test_result: "makes the solutions meet their constraint",
                refuted=lambda test_result: "with this the solutions do not meet their constraint",
                is_conclusive_with_small_fix=lambda failure, fix: bool(
                    fix and fix.edit.kind == "sign"
                ),
                is_conclusive_otherwise=is_never_conclusive,
                base=frozenset([choices.SAME_HATS]),
                barred=choices.OF_NOTATION | {choices.AT_ESTIMATE, choices.LATER},
                max_interpretations=5,
            )
    return None


@dataclass(frozen=True)
class _MeetsTheConstraint:
    premise: Premise
    entry: Symbol
    multiplier: Symbol

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        value, stated = ev.measure(right)
        letter = self.entry.indices[-1]
        usual = BigOperator("sum", self.entry, letter), ONE
        over, total = ev.context.totals.get(fold_case(self.entry.name), usual)
        positions = [*point.values() for point in series.iter_index_bindings(ev, over)]
        fixed = {get_atom(ev, self.multiplier): -value if isinstance(left, Negate) else value}
        result = mp.fsum(self._solve_entry(ev, fixed, letter, position) for position in positions)
        expected = ev.measure(total)[0]
        used = Trace().merge(ev.measure(self.premise.left)[1])
        template = "the solutions sum to {} and not to {}"
        return Evaluation(
            values.is_close(result, expected, 1e-12), used, stated, template, (result, expected)
        )

    def _solve_entry(
        self, ev: Evaluator, fixed: dict[Atom, Real], letter: Node, position: Real
    ) -> Real:
        at = fixed | {Atom(name): position for name in get_free_indices(Symbol("", (letter,)))}
        with ev.binding(at):
            atom = get_atom(ev, self.entry)
        gap = Add((self.premise.left, Negate(self.premise.right)))
        gap = ev.context.cache.setdefault(gap, gap)
        for root in find_roots(lambda x: ev.measure(gap, at | {atom: x})[0], mp.one):
            return root
        raise DomainError

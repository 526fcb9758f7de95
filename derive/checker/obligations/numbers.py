"""A relation that puts numbers into a formula, where only the words say which is which."""

from dataclasses import dataclass
from itertools import combinations, product

from derive.checker.binding.nodes import format_symbol, get_names, get_variable
from derive.checker.obligations.definitions import is_fresh
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices, mp, values
from derive.checker.verification.evaluation.evaluator import Evaluator
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import UnsupportedError
from derive.checker.verification.predicates import Evaluation, compute_rounding_error
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import Negate, Node, Number, Symbol, walk

_MAX_SYMBOLS, _MAX_NUMBERS = 4, 6
_UNMATCHED = "the numbers could not be matched with the symbols"


def build_substitution_obligation(relation: Relation) -> Obligation | None:
    right = relation.right.node
    if (
        get_names(right) - {"e", "pi"}
        or isinstance(right, Number | Negate)
        or is_fresh(relation, relation.trusted)
    ):
        return None
    return Obligation(
        "filled in",
        [_NumbersSubstituted()],
        [relation.trusted.node],
        relation.right.parses[:1],
        confirmed=_describe_success,
        refuted=_describe_success,
        is_conclusive_with_small_fix=is_never_conclusive,
        is_conclusive_otherwise=is_never_conclusive,
        barred=choices.OF_NOTATION | {choices.AT_ESTIMATE, choices.SAME_HATS},
        max_interpretations=6,
    )


def _describe_success(test_result: TestResult) -> str:
    labels = test_result.evaluation.left.labels
    pairs = (
        f"${format_symbol(labels.get(atom, Symbol(atom.name)))}$ = {float(number):g}"
        for atom, number in test_result.evaluation.at.items()
    )
    return f"equals the left side with {', '.join(pairs)}"


@dataclass(frozen=True)
class _NumbersSubstituted:
    """The symbols that have no value yet take numbers from those written, in the same order."""

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        (_, before), (result, after) = ev.measure(left), ev.measure(right)
        atoms = [*before.numbers, *map(Atom, before.sizes)]
        numbers = dict.fromkeys(mp.mpf(n.text) for n in walk(right) if isinstance(n, Number))
        is_small = 0 < len(atoms) <= _MAX_SYMBOLS and len(numbers) <= _MAX_NUMBERS
        is_formula = bool(before.definitions) or not get_variable(left)
        has_values = any(
            name in ev.context.numbers for name in (*before.names, *map(Symbol, before.sizes))
        )
        if has_values or before.ambiguous or not (is_small and is_formula):
            raise UnsupportedError(_UNMATCHED)
        allowed = (
            min(compute_rounding_error(ev, right), 1e-3 * values.get_max_magnitude(result))
            + values.EXACT
        )
        orders = (atoms, [*map(Atom, before.sizes), *before.numbers])
        for order, chosen in product(orders, combinations(numbers, len(atoms))):
            at = dict(zip(order, chosen, strict=True))
            try:
                if (
                    values.get_max_magnitude(values.subtract(ev.measure(left, at)[0], result))
                    <= allowed
                ):
                    return Evaluation(True, before, after, at=at)
            except (UnsupportedError, *mp.UNDEFINED):
                continue
        raise UnsupportedError(_UNMATCHED)

"""Obligations for a formula that only its sentence names: a family's density, or a loss."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import permutations

from derive.checker.binding import cues
from derive.checker.binding.arrays import is_capital
from derive.checker.binding.nodes import TWO, Density, contains, get_symbols, is_probability
from derive.checker.binding.targets import get_target
from derive.checker.fixes.search import Fix
from derive.checker.obligations.marginals import HasUnitMass, find_support
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices, mp, values
from derive.checker.verification.evaluation.arguments import get_value_part
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError, Evaluator
from derive.checker.verification.evaluation.values import UnsupportedError
from derive.checker.verification.predicates import Against, Evaluation
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import Apply, BigOperator, Call, Integral, Node, Power, Symbol, walk
lazy from derive.distributions import find_family

_DISCRETE_FAMILIES = ("Poisson", "Bernoulli", "Binomial")
_CONSTANT_NAMES = frozenset(["e", "pi", "Gamma", "B"])
_PROBES = ((0.2, 0.35), (0.7, 0.6), (0.4, 0.85))  # A label and a probability.


def build_named_density_obligation(relation: Relation) -> Obligation | None:
    """Compare "the normal density is f(x) = …" with the family, in any order of its arguments."""
    left, right = relation.left.node, relation.right.node
    lead = relation.statement.lead.rstrip().rpartition("\n\n")[2]  # Without a heading above it.
    families = [name for name, cue in cues.FAMILY_NAMES.items() if cue.search(lead)]
    if not (isinstance(left, Call) and is_probability(left.head) and len(left.arguments) == 1):
        return None
    is_named = cues.DENSITY.search(lead) or cues.NAMES_A_MASS.search(lead)
    if (
        relation.sign != "="
        or len(families) != 1
        or not is_named
        or cues.MODIFIES_A_FAMILY.search(lead)
    ):
        return None
    point = get_value_part(left.arguments[0])
    symbols = dict.fromkeys(s for s in get_symbols(right) if s.name not in _CONSTANT_NAMES)
    if (
        not isinstance(point, Symbol)
        or point not in symbols
        or contains(right, Density, BigOperator, Integral)
    ):
        return None
    parameters = [symbol for symbol in symbols if symbol != point]
    family = find_family(families[0])
    if family is None or len(parameters) != len(family.arguments):
        return None
    if any(
        is_capital(symbol) or relation.context.scope.shapes.infer_shape(symbol)
        for symbol in symbols
    ):
        return None
    name = f"the density of the {families[0]} family"
    support = find_support(relation, point)

    def is_conclusive_without_fix(failure: TestResult, fix: Fix | None) -> bool:
        """Another parameterization would still have unit mass."""
        if families[0] in _DISCRETE_FAMILIES:
            return False
        test_case = failure.test_case._replace(predicate=HasUnitMass(point, support))
        relation.tester.reset_budget()
        with suppress(UnsupportedError, BudgetExhaustedError):
            return relation.tester.run_test(test_case)[0] is False
        return False

    return Obligation(
        "named",
        [
            Against(Density(families[0], order, point))
            for order in _iter_arguments(families[0], parameters)
        ],
        [left],
        relation.right.parses,
        confirmed=lambda test_result: f"is {name}",
        refuted=lambda test_result: f"this is not {name}",
        is_conclusive_with_small_fix=lambda failure, fix: (
            fix is not None and not (fix.edit.whole and fix.edit.kind == "factor")
        ),
        is_conclusive_otherwise=is_conclusive_without_fix,
        barred=choices.OF_NOTATION | {choices.AT_ESTIMATE, choices.SAME_HATS},
        max_interpretations=6,
    )


def _iter_arguments(family: str, parameters: Sequence[Symbol]) -> Iterator[tuple[Node, ...]]:
    """Yield each order of `parameters`. The spread of a normal is tried as a deviation first."""
    for first, *rest in permutations(parameters):
        if family == "Normal":
            yield first, Power(rest[0], TWO)
        yield first, *rest


def build_named_loss_obligation(relation: Relation) -> Obligation | None:
    """Compare "the binary cross-entropy is L = …" with that loss, summed, averaged or not."""
    right = relation.right.node
    if (
        relation.position
        or relation.sign not in ("=", ":=")
        or get_target(relation.left.node) is None
    ):
        return None
    logs = [node for node in walk(right) if isinstance(node, Apply) and node.function == "log"]
    if (
        len(logs) != 2
        or contains(right, Call)
        or not cues.BINARY_CROSS_ENTROPY.search(relation.statement.lead)
    ):
        return None
    return Obligation(
        "named",
        [_IsCrossEntropy()],
        [relation.left.node],
        relation.right.parses,
        confirmed=lambda test_result: "is the binary cross-entropy, up to a positive factor",
        refuted=lambda test_result: "this is not the binary cross-entropy",
        is_conclusive_with_small_fix=lambda failure, fix: fix is not None and not fix.edit.whole,
        is_conclusive_otherwise=is_never_conclusive,
        barred=choices.OF_NOTATION | {choices.BINARY, choices.WHOLE_NUMBERS, choices.SAME_HATS},
        max_interpretations=1,
        fix_kinds=("sign",),
    )


class _IsCrossEntropy:
    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        trace = ev.measure(right)[1]
        names = sorted({atom[:2] for atom in trace.numbers})
        if len(names) != 2:
            raise UnsupportedError("the loss is not in one label and one probability")
        for label in names:
            ratios = []
            for y, p in (map(mp.mpf, probe) for probe in _PROBES):
                point = {atom: y if atom[:2] == label else p for atom in trace.numbers}
                expected = -y * mp.log(p) - (1 - y) * mp.log(1 - p)
                ratios.append(values.require_scalar(ev.measure(right, point)[0]) / expected)
            if all(values.is_close(ratio, ratios[0], 1e-30) for ratio in ratios):
                if ratios[0] < 0:
                    raise UnsupportedError("it is the log-likelihood, which is the negated loss")
                return Evaluation(True, trace, trace)
        template = "its ratio to the loss is {} at one point and {} at another"
        return Evaluation(False, trace, trace, template, tuple(ratios[:2]))

"""The hypotheses about data and weights under which a refuted claim is `conditional`."""

from collections.abc import Iterator
from dataclasses import replace

from derive.checker.binding.context import Context
from derive.checker.binding.conventions import DIAGONAL_LETTERS
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    fold_case,
    format_symbol,
    get_bound_indices,
    get_names,
    get_symbols,
)
from derive.checker.diagnostics.assumptions import build_conditional
from derive.checker.obligations.relation import CheckResult, Relation
from derive.checker.verification.counterexamples import describe_counterexample
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError
from derive.checker.verification.tester import RandomTester, TestCase, TestResult
from derive.syntax.tree import Add, BigOperator, Negate, Node, Symbol, rebuild, walk

_MAX_SUMS = 4
_STEPS = 16_000  # For all hypotheses together.
_OF_VALUES = (choices.ANY_BINARY, choices.ANY_SIGNS, choices.ANY_SYMMETRY, choices.ANY_DIAGONAL)


def find_sufficient_hypothesis(relation: Relation, failure: TestResult) -> CheckResult | None:
    arrays = {
        symbol.name for symbol in failure.evaluation.left.arrays | failure.evaluation.right.arrays
    }
    remaining_steps = _STEPS
    for context, test_case, fact in _iter_hypotheses(relation.context, failure.test_case):
        if fact == choices.ANY_DIAGONAL.name and not arrays <= DIAGONAL_LETTERS and arrays:
            continue
        tester = RandomTester(context, relation.tester.valuations)
        tester.budget.steps = remaining_steps
        try:
            if tester.is_satisfied(test_case):
                example = describe_counterexample(relation.tester, failure)
                return build_conditional(
                    fact, CheckResult("conditional", "", role="equation"), example
                )
        except BudgetExhaustedError:
            break
        remaining_steps = min(remaining_steps, tester.budget.steps)
    return None


def _iter_hypotheses(
    context: Context, test_case: TestCase
) -> Iterator[tuple[Context, TestCase, str]]:
    def add_choice(choice: choices.Choice) -> TestCase:
        return test_case._replace(interpretation=test_case.interpretation | {choice})

    for choice in _OF_VALUES:
        yield context, add_choice(choice), choice.name
    if not context.model_factors and (
        means := _find_centres(test_case.left)
    ):  # A model's parameter is no statistic.
        left, right = (_substitute(member, means) for member in (test_case.left, test_case.right))
        fact = " and ".join(
            f"${format_symbol(m)}$ is ${format_symbol(mean)}$" for m, mean in means.items()
        )
        yield context, test_case._replace(left=left, right=right), fact
    summed = {**_find_summed_symbols(test_case.left), **_find_summed_symbols(test_case.right)}
    for name, big in list(summed.items())[:_MAX_SUMS]:
        for total in (ONE, ZERO):
            assumed = replace(context, totals={**context.totals, fold_case(name): (big, total)})
            fact = f"the entries of ${format_symbol(Symbol(name))}$ sum to {total.text}"
            yield assumed, add_choice(choices.TOTALS), fact


def _find_centres(member: Node) -> dict[Symbol, Symbol]:
    """Return the m of each x_i − m, with x̄."""
    result = {}
    for node in walk(member):
        match node:
            case Add((Symbol(name, (_,)), Negate(Symbol("m" | "mu", _, ()) as centre))):
                result[centre] = Symbol(name, marks=("bar",))
    return result


def _substitute(node: Node, means: dict[Symbol, Symbol]) -> Node:
    if isinstance(node, Symbol):
        return means.get(node, node)
    return rebuild(node, lambda child: _substitute(child, means))


def _find_summed_symbols(node: Node) -> dict[str, BigOperator]:
    sums = (
        inner for inner in walk(node) if isinstance(inner, BigOperator) and inner.operator == "sum"
    )
    return {
        symbol.name: big
        for big in sums
        for symbol in get_symbols(big.body)
        if symbol.indices and get_names(symbol.indices[-1]) & get_bound_indices(big)
    }

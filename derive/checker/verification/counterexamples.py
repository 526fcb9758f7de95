"""A failure, told in small numbers."""

from collections import defaultdict

from derive.checker.binding.nodes import format_symbol
from derive.checker.binding.scope import STAR
from derive.checker.verification.evaluation import mp
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError
from derive.checker.verification.evaluation.valuation import create_round_valuations
from derive.checker.verification.evaluation.values import Array, Eye, UnsupportedError, Value
from derive.checker.verification.predicates import Evaluation
from derive.checker.verification.tester import RandomTester, TestResult
from derive.syntax.tree import Symbol

_DIGITS = (4, 8, 20, 50)


def describe_counterexample(tester: RandomTester, failure: TestResult) -> str:
    tester.reset_budget()
    try:
        evaluations = tester.iter_evaluations(failure.test_case, create_round_valuations())
        evaluation = next(
            (a for a in evaluations if not a.holds and all(map(_is_printable, a.quoted))),
            failure.evaluation,
        )
    except UnsupportedError, BudgetExhaustedError:
        evaluation = failure.evaluation
    return describe_evaluation(evaluation)


def describe_evaluation(evaluation: Evaluation) -> str:
    """Return the values of the symbols and of both sides, as a sentence."""
    digits = next(
        (
            d
            for d in _DIGITS
            if len({_format_value(v, d) for v in evaluation.quoted}) == len(evaluation.quoted)
        ),
        _DIGITS[0],
    )
    template = evaluation.template
    for value in evaluation.quoted:
        template = template.replace("{}", _format_value(value, digits), 1)
    setting = _format_valuation(evaluation)
    return f"with {setting}, {template}" if setting else template


def _is_printable(value: Value) -> bool:
    return isinstance(value, Array | Eye) or not value or 1e-6 < abs(value) < 1e6


def _format_valuation(evaluation: Evaluation) -> str:
    parts = [
        f"${name}$ = {size}"
        for name, size in (evaluation.left.sizes | evaluation.right.sizes).items()
    ]
    labels = evaluation.left.labels | evaluation.right.labels
    groups: dict[Symbol, dict[tuple[str, ...], Value]] = defaultdict(dict)
    for atom, number in (evaluation.left.numbers | evaluation.right.numbers).items():
        if atom not in evaluation.at and not any(
            atom[:2] == other[:2] and not other.indices for other in evaluation.at
        ):
            groups[labels[atom]][tuple(map(str, atom.indices))] = number
    for label, numbers in groups.items():
        name = format_symbol(
            Symbol(label.name, tuple(i for i in label.indices if i != STAR), label.marks)
        )
        listed = ", ".join(_format_value(numbers[key], _DIGITS[0]) for key in sorted(numbers))
        parts.append(f"${name}$ = ({listed})" if len(numbers) > 1 else f"${name}$ = {listed}")
    unknown = sorted(
        {n.name for n in evaluation.left.names | evaluation.right.names if "()" in n.marks}
    )
    parts += [f"an arbitrary function ${format_symbol(Symbol(name))}$" for name in unknown]
    return ", ".join(parts)


def _format_value(value: Value, digits: int) -> str:
    if isinstance(value, Eye):
        return f"{_format_value(value.scale, digits)} $I$"
    if isinstance(value, Array):
        separator = ", " if value.shape[1] == 1 else "; "
        rows = (", ".join(_format_value(entry, digits) for entry in row) for row in value.rows)
        return f"({separator.join(rows)})"
    return mp.format_number(value, digits).removesuffix(".0").replace("-", "−")

"""Find the smallest edit that makes a claim true."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee

from derive.checker.binding.operator_scopes import list_parses
from derive.checker.binding.statements import Operand, Reader
from derive.checker.fixes.edits import Edit
from derive.checker.verification.evaluation.choices import DEFINITIONS
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError
from derive.checker.verification.tester import RandomTester, TestResult
from derive.errors import Span
from derive.syntax.tree import Node

_MAX_PARSES = 3


@dataclass(frozen=True)
class Fix:
    operand: Operand
    edit: Edit
    node: Node  # The operand, fixed.
    failure: TestResult  # The interpretation under which the edit makes all the difference.

    @property
    def change(self) -> tuple[Node, str]:
        """What a repeat of the error would have in common with it."""
        return self.edit.node, self.edit.each or self.edit.text

    @property
    def text(self) -> str:
        return _apply_edit(self.operand, self.edit)


def _apply_edit(operand: Operand, edit: Edit) -> str:
    text = operand.formula.text
    return (
        text[operand.span.start : edit.span.start]
        + edit.text
        + text[edit.span.end : operand.span.end]
    )


def find_fix(
    tester: RandomTester,
    reader: Reader,
    operand: Operand,
    edits: Iterable[Edit],
    failures: Sequence[TestResult],
    *,
    on_left: bool = False,
    prepare: Callable[[Node], Node] = lambda node: node,
) -> Fix | None:
    """Each candidate is parsed from its text, so what is shown is what was tested."""
    tester.budget.steps = tester.fix_steps
    position = "left" if on_left else "right"
    try:
        rounds = tee(_iter_candidates(tester, reader, operand, edits), len(failures))
        for failure, candidates in zip(failures, rounds, strict=True):
            for edit, node in candidates:
                test_case = failure.test_case._replace(**{position: prepare(node)})  # type: ignore[arg-type]
                if edit.kind == "subscript":  # The symbol that it brings in may have a definition.
                    test_case = test_case._replace(
                        interpretation=test_case.interpretation | {DEFINITIONS}
                    )
                if not tester.is_satisfied(test_case):
                    continue
                # If the failure is another operand's, an edit with no effect passes.
                if on_left and tester.is_satisfied(test_case._replace(left=prepare(operand.node))):
                    break
                return Fix(operand, edit, prepare(node), failure)
    except BudgetExhaustedError:
        pass
    finally:
        tester.fix_steps = min(tester.fix_steps, tester.budget.steps)
    return None


def _iter_candidates(
    tester: RandomTester, reader: Reader, operand: Operand, edits: Iterable[Edit]
) -> Iterator[tuple[Edit, Node]]:
    """Every edit as it would be read at first sight, and then in its other interpretations."""
    parsed: dict[Node, Edit] = {}
    for edit in _with_repeats(operand, edits):
        tester.budget.steps -= len(operand.text)  # Parsing is work too.
        node = reader.parse_operand(_apply_edit(operand, edit))
        if node is not None and node != operand.node and node not in parsed:
            parsed[node] = edit
            yield edit, node
    if len(operand.parses) > 1:
        for node, edit in parsed.items():
            yield from ((edit, other) for other in list_parses(node)[1:_MAX_PARSES])


def _with_repeats(operand: Operand, edits: Iterable[Edit]) -> Iterator[Edit]:
    """Yield `edits`, and then each one applied to every occurrence of its node."""
    unify_forms: dict[tuple[Node, str], list[Edit]] = defaultdict(list)
    for edit in edits:
        unify_forms[edit.node, edit.text].append(edit)
        yield edit
    for group in unify_forms.values():
        first, *rest = sorted(group, key=lambda edit: edit.span)
        text, at = first.text, first.span.end
        for edit in rest:
            if edit.span.start >= at:
                text, at = (
                    text + operand.formula.text[at : edit.span.start] + edit.text,
                    edit.span.end,
                )
                yield first._replace(span=Span(first.span.start, at), text=text, each=first.text)

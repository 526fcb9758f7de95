"""An operand that has no value at all: its arrays do not fit, or it is nowhere real."""

from derive.checker.binding.nodes import Density, Moment, contains, get_symbols
from derive.checker.fixes import structural_edits
from derive.checker.fixes.edits import Editor, describe_error
from derive.checker.fixes.search import find_fix
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.verification.counterexamples import describe_counterexample
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.predicates import Equal, Evaluation
from derive.checker.verification.tester import UNDEFINED_MESSAGE, SearchResult, TestCase, TestResult
from derive.syntax.tree import Apply, Matrix, Node, walk


def report_shape_mismatch(
    relation: Relation, obligation: Obligation, result: SearchResult
) -> CheckResult | None:
    """Arrays that do not fit are an error, if the document gave every one its shape."""
    shapes = relation.context.scope.shapes
    arrays = [
        s
        for operand in (relation.trusted, relation.right)
        for s in get_symbols(operand.node)
        if shapes.infer_shape(s)
    ]

    declared = [symbol for symbol in get_symbols(relation.right.node) if shapes.infer_shape(symbol)]
    if (
        not result.mismatch
        or not declared
        or not all(shapes.is_declared(s) or s.name == "I" for s in arrays)
    ):
        return None
    nodes = list(walk(relation.right.node))
    if not any(isinstance(n, Apply) and n.function == "transpose" for n in nodes) or any(
        isinstance(n, Matrix) for n in nodes
    ):
        return None
    if any(
        choices.SCALARS not in f.test_case.interpretation
        and choices.SAME_SIZES not in f.test_case.interpretation
        for f in result.failures
    ):
        return None
    # A sum may broadcast, and one exercise may take a square case of the declared shape.
    if relation.statement.is_denied or "added" in result.mismatch or "square" in result.mismatch:
        return None
    editor = Editor(relation.right, obligation.neighbours, relation.context.scope.sample)
    failures = [
        TestResult(f.test_case._replace(interpretation=obligation.base), f.evaluation)
        for f in result.failures[:1]
    ]
    fix = find_fix(
        relation.tester,
        relation.state.reader,
        relation.right,
        structural_edits.iter_structural_edits(editor),
        failures,
        prepare=obligation.prepare,
    )
    sizes = relation.tester.describe_sizes(shapes.sizes)
    return CheckResult(
        "wrong",
        "shape mismatch: the arrays do not fit together",
        fix=fix,
        counterexample=f"with {sizes}, {result.mismatch}",
        error="shape",
        code="shape-mismatch",
        role=obligation.role,
    )


def report_undefined_value(
    relation: Relation, obligation: Obligation, result: SearchResult
) -> CheckResult | None:
    """A row that has no real value anywhere, and is one small edit from the row above."""
    if (
        obligation.role != "identity"
        or result.reason != UNDEFINED_MESSAGE
        or not relation.position
        or relation.statement.is_denied
    ):
        return None
    if any(not failure.test_case.interpretation for failure in result.failures):
        return None
    test_case = TestCase(Equal(), obligation.lefts[0], obligation.rights[0], obligation.base)
    failure = TestResult(test_case, Evaluation(False, Trace(), Trace()))
    editor = Editor(relation.right, (), relation.context.scope.sample)
    fix = find_fix(
        relation.tester, relation.state.reader, relation.right, editor.iter_small_edits(), [failure]
    )
    if fix is None or contains(relation.right.node, Moment, Density):
        return None
    example = describe_counterexample(
        relation.tester, TestResult(test_case._replace(predicate=_Defined()), failure.evaluation)
    )
    kind = fix.edit.kind
    return CheckResult(
        "wrong",
        describe_error(kind, "this has no real value"),
        (),
        fix,
        example,
        kind,
        role=obligation.role,
        code="undefined-value",
    )


class _Defined:
    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        value, trace = ev.measure(left)
        return Evaluation(
            False, trace, Trace(), "the left side is {} and the right side is not defined", (value,)
        )

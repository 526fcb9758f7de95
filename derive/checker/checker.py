"""The entry point: a document's formulas to its claims."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from derive.checker.binding.context import Context, Definition
from derive.checker.binding.preamble import EVERY_SECTION, build_model_formulas
from derive.checker.binding.scope import Scope, build_scopes
from derive.checker.binding.statements import Operand, Reader, Statement
from derive.checker.binding.targets import is_squared_array, parse_definition
from derive.checker.chains import check_statement, check_theorem
from derive.checker.claims import Claim
from derive.checker.diagnostics.codes import get_code
from derive.checker.extraction.detection import has_unbracketed_equality
from derive.checker.extraction.document import Formula
from derive.checker.obligations.relation import CheckerState, CheckResult
from derive.checker.verification.evaluation import mp
from derive.errors import Span
from derive.syntax.tree import Symbol

_SIGNS = {"<=": r"\le", ">=": r"\ge", "!=": r"\ne", "~": r"\sim", "!=!": "=", "=?": "="}
_SIGNS |= {name: f"\\{name}" for name in ("in", "propto", "approx", "to")}
_ROW_MARKS = re.compile(r"\\\\(?:\[[^]]*\])?|(?<!\\)&|\\(?:label|tag)\{[^{}]*\}|\\no(?:number|tag)")


def check_formulas(formulas: Sequence[Formula], model: str | None = None) -> list[Claim]:
    """Return a verdict on every claim. `model` counts as stated before the first formula."""
    preamble = build_model_formulas(model) if model else []
    reader = Reader([*preamble, *formulas])
    statements = reader.build_statements()
    unparsed = [*_report_unparsed_formulas(formulas, statements)]
    if not statements:
        return unparsed
    with mp.create_context():
        state = _check_statements(reader, statements)
    shown = (s for s in statements if not s.is_from_prose and s.section != EVERY_SECTION)
    return [*_iter_claims(statement, state) for statement in shown] + unparsed


def _report_unparsed_formulas(
    formulas: Sequence[Formula], statements: Sequence[Statement]
) -> Iterator[Claim]:
    """Yield an `unchecked` claim for each equation that the parser turned into no relation."""
    parsed = {id(operand.formula) for item in statements if item.signs for operand in item.operands}
    for formula in formulas:
        if (
            id(formula) not in parsed
            and not formula.skipped
            and has_unbracketed_equality(formula.text)
        ):
            source, span = formula.source, formula.origin(Span(0, len(formula.text)))
            line, end_line = source.line_of(span.start), source.line_of(span.end - 1)
            message = "the equation is nested in a group or a command that is not analysed"
            yield Claim(
                line, end_line, "unchecked", message, source, span, formula.text, code="unreadable"
            )


def _check_statements(reader: Reader, statements: Sequence[Statement]) -> CheckerState:
    sections = build_scopes(statements)
    state = CheckerState(reader, Context(sections[0], statements[0]))
    proofs = _pair_theorems_with_proofs(statements)
    for scope in sections:
        state.context.statement = scope.statements[0]
        state.context.enter(scope, _collect_later_definitions(scope))
        for statement in scope.statements:
            state.context.statement = statement
            check_statement(state, statement)
            check_theorem(state, proofs.get(statement, ()))
    return state


def _pair_theorems_with_proofs(statements: Sequence[Statement]) -> dict[Statement, list[Statement]]:
    """Return the statements of each theorem and its proof, keyed by the last one."""
    runs = [list(run) for _, run in groupby(statements, key=lambda s: (s.stage, s.section))]
    return {
        proof[-1]: theorem + proof
        for theorem, proof in pairwise(runs)
        if (theorem[0].stage, proof[0].stage) == ("theorem", "proof")
    }


def _collect_later_definitions(scope: Scope) -> dict[Symbol, list[Definition]]:
    later: dict[Symbol, list[Definition]] = defaultdict(list)
    statements = (s for s in scope.statements if not is_squared_array(s.operands[0].node, scope))
    for names, definition in filter(None, map(parse_definition, statements)):
        for name in names:
            later[scope.key(name)].append(definition)
    return later


def _iter_claims(statement: Statement, state: CheckerState) -> Iterator[Claim]:
    for position, sign in enumerate(statement.signs):
        left, right = statement.operands[position : position + 2]
        if not right.formula.skipped:  # What it defines still counts.
            yield _build_claim(left, sign, right, state.check_results[right])


def _build_claim(left: Operand, sign: str, right: Operand, check_result: CheckResult) -> Claim:
    source, span = right.formula.source, right.formula.origin(right.span)
    fix = check_result.fix
    texts = [
        fix.text if fix and fix.operand is operand else operand.text for operand in (left, right)
    ]
    if sign == "other":  # The parser keeps no name for this relation, so it is quoted.
        sign_start = left.span.end if left.formula is right.formula else 0
        sign = _ROW_MARKS.sub(" ", right.formula.text[sign_start : right.span.start])
    fixed_sign = sign
    if fix and fix.edit.kind == "relation":
        texts, fixed_sign = [left.text, right.text], "propto"
    is_located = fix is not None and fix.operand.formula.source is source
    return Claim(
        line=source.line_of(span.start),
        end_line=source.line_of(max(span.start, span.end - 1)),
        verdict=check_result.verdict,
        message=check_result.message,
        source=source,
        span=span,
        latex=_typeset(left.text, sign, right.text),
        fault=fix.operand.formula.origin(fix.edit.span) if fix and is_located else None,
        fix=fix.edit.text if fix and is_located else None,
        fixed_latex=_typeset(texts[0], fixed_sign, texts[1]) if fix else None,
        slip=check_result.error,
        counterexample=check_result.counterexample,
        notes=(*check_result.notes, *_iter_notes(right)),
        code=get_code(check_result),
        assumptions=check_result.assumptions,
    )


def _typeset(left: str, sign: str, right: str) -> str:
    operands = (text if "\\begin" in text else _ROW_MARKS.sub(" ", text) for text in (left, right))
    return " ".join(f" {_SIGNS.get(sign, sign)} ".join(operands).split())


def _iter_notes(operand: Operand) -> Iterator[str]:
    if operand.is_recovered:
        yield "a bracket has no partner; it is read as closing at the next sign"
    if re.search(r"\\sqrt\s*(?:\\left)?\(", operand.text):
        yield "\\sqrt(…) is read as the root of the whole bracket; write \\sqrt{…}"

"""A document's formulas as statements: chains of operands with their source spans."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from derive.checker.binding import cues
from derive.checker.binding.names import NameUsage, as_distribution
from derive.checker.binding.nodes import Density, contains, get_names, is_posterior
from derive.checker.binding.operator_scopes import list_parses, resolve_exclusions, resolve_scopes
from derive.checker.binding.sentences import parse_sentence
from derive.checker.extraction.document import Formula
from derive.errors import Span
from derive.syntax.layout import Clause, Member, read_formula
from derive.syntax.tree import Add, Blank, Given, Multiply, Negate, Node, Symbol

_MAX_CONNECTIVE_CHARACTERS = 15  # As in "Simplifying:".
_QUIZ_DISTANCE = _NEXT_WORDS = 120  # Characters.


@dataclass(frozen=True, eq=False)
class Operand:
    """One operand of a chain."""

    node: Node
    formula: Formula
    span: Span
    is_recovered: bool = False

    @cached_property
    def parses(self) -> list[Node]:
        return list_parses(self.node)

    @property
    def text(self) -> str:
        return self.formula.text[self.span.start : self.span.end]

    @property
    def line(self) -> int:
        return self.formula.source.line_of(self.formula.origin(self.span).start)


@dataclass(eq=False)
class Statement:
    operands: list[Operand]
    signs: list[str]
    section: int
    implied: bool = False
    aside: bool = False
    lead: str = ""  # The sentence that leads up to it.
    trail: str = ""  # The words that follow it.
    is_from_prose: bool = False  # It was put together from prose, so it gets no verdict.
    hypothetical: bool = False  # It follows "if" or the like, so it is not asserted.
    stage: str = "other"  # Or "theorem", or "proof".
    number: int = 0
    remarks: list[Statement] = field(default_factory=list)  # The asides in its rows.
    conditions: list[Statement] = field(default_factory=list)  # Its asides, and an inline sequel.

    @property
    def formula(self) -> Formula:
        return self.operands[0].formula

    @property
    def is_denied(self) -> bool:
        """Whether it seems to be quoted in order to be refuted."""
        return any(map(cues.REFUTES.search, (self.lead, self.trail)))

    def is_in_the_sentence_of(self, earlier: Statement) -> bool:
        formulas = self.lead.count(" _ ")  # Those before it in its sentence.
        is_near = formulas > 0 and self.number - earlier.number <= 2 * formulas + 1
        return is_near or self.formula is earlier.operands[-1].formula

    def is_concluded_from(self, earlier: Statement) -> bool:
        """As in "solving A gives B", within one sentence."""
        is_next = self.number == earlier.number + 1 and self.is_in_the_sentence_of(earlier)
        is_inline_premise = self.formula.display and not earlier.formula.display
        return (
            is_next
            and (earlier.hypothetical or is_inline_premise)
            and bool(cues.CONCLUDES.search(self.formula.before))
        )


class Reader:
    """Reads formulas in the light of how the whole document uses its names."""

    def __init__(self, formulas: Sequence[Formula]) -> None:
        self.parsed = [(f, read_formula(f.text)) for f in formulas]
        clauses = [*result for _, result in self.parsed]
        self.words = NameUsage.from_operands(
            [
                member.node
                for clause in clauses
                for member in clause.members
                if clause.signs or not isinstance(member.node, Symbol)
            ],
            [clause.members[0].node for clause in clauses if clause.signs[:1] in (("=",), (":=",))],
        )

    def build_statements(self) -> list[Statement]:
        result: list[Statement] = []
        text = recent = ""
        stage = "other"
        for formula, clauses in self.parsed:
            lead = text = cues.get_last_sentence(text + formula.before)
            if cues.QUIZ.search(recent := (recent + formula.before)[-_QUIZ_DISTANCE:]):
                lead += " which of"
            stage, count = cues.get_stage_after(formula.before, stage), len(result)
            for clause in clauses:
                self._add(result, clause, formula, lead)
            for statement in result[count:]:
                statement.stage = stage
            text = "" if _is_sentence_end(formula) else text + " _ "
        for number, statement in enumerate(result):
            statement.number = number
        for statement, following in pairwise(result):
            is_sequel = len(following.formula.before) < 12 and not following.formula.display
            statement.conditions = [*statement.remarks, *([following] if is_sequel else [])]
        if result:
            result[-1].conditions = result[-1].remarks
        return result

    def parse_operand(self, text: str) -> Node | None:
        """Parse and bind `text` as one operand, or return None."""
        clauses = read_formula(f"0 = {text}")  # Rows wrap only within a chain.
        if len(clauses) != 1 or len(clauses[0].members) != 2:
            return None
        return resolve_scopes(resolve_exclusions(self.words.read(clauses[0].members[1].node)))

    def _add(self, result: list[Statement], clause: Clause, formula: Formula, lead: str) -> None:
        operands = [
            self._build_operand(member, sign, formula)
            for member, sign in zip(clause.members, ("", *clause.signs), strict=True)
        ]
        if isinstance(operands[0].node, Given) and clause.signs[-2:] == ("=", "~"):  # x | z = k ~ …
            operands, clause = [operands[0], operands[-1]], replace(clause, signs=("~",))
        if all(isinstance(operand.node, Blank) for operand in operands):
            return  # A sign that is only being talked about.
        if isinstance(operands[0].node, Blank) and (
            earlier := _find_continued_chain(result, formula, clause)
        ):
            earlier.operands += operands[1:]
            earlier.signs += clause.signs
            return
        if clause.signs and _is_next_calculation(result, operands, formula):
            result[-1].operands += operands[1:]
            result[-1].signs += clause.signs
            return
        if not clause.signs and (kernel := _find_named_kernel(result, operands[0])):
            kernel.operands += operands
            kernel.signs.append("propto")
            return
        statement = Statement(
            operands,
            list(clause.signs),
            formula.section,
            clause.implied,
            clause.aside,
            f"{lead} {clause.words}",
            cues.get_first_sentence(formula.after),
            hypothetical=_is_hypothetical(result, formula, clause),
        )
        if clause.aside and (main := next((s for s in reversed(result) if not s.aside), None)):
            main.remarks.append(statement)
        result.append(statement)
        if (
            statement.signs in ([], [">"])
            and not formula.display
            and (said := parse_sentence(result))
        ):
            sign, *operands = said
            result.append(
                replace(statement, operands=operands, signs=[sign], is_from_prose=True, remarks=[])
            )

    def _build_operand(self, member: Member, sign: str, formula: Formula) -> Operand:
        node = resolve_scopes(resolve_exclusions(self.words.read(member.node)))
        node = as_distribution(node) if sign == "~" else node
        return Operand(node, formula, member.span, member.mended)


def _is_next_calculation(
    previous: list[Statement], operands: list[Operand], formula: Formula
) -> bool:
    """Return whether a display repeats the last one's left side, to simplify its numbers."""
    if (
        not previous
        or not formula.display
        or len(formula.before.strip()) > _MAX_CONNECTIVE_CHARACTERS
    ):
        return False
    first, last = previous[-1].operands[0], previous[-1].operands[-1]
    is_unfinished = not get_names(last.node) and isinstance(
        last.node.body if isinstance(last.node, Negate) else last.node, Multiply | Add
    )
    is_adjacent = (
        last.formula.display
        and last.formula is not formula
        and last.formula.section == formula.section
    )
    is_same = first.node == operands[0].node and first is not last
    return is_adjacent and is_same and is_unfinished and not get_names(operands[1].node)


def _is_sentence_end(formula: Formula) -> bool:
    has_stop = formula.text.rstrip("\\ \n").endswith(".")
    return formula.display and (has_stop or formula.after.lstrip()[:1].isupper())


def _is_hypothetical(result: list[Statement], formula: Formula, clause: Clause) -> bool:
    is_first = not result or result[-1].operands[-1].formula is not formula
    words = formula.before if is_first else clause.words
    is_joined = not is_first or len(words.split()) < 2  # By a comma or an "and".
    if (
        result
        and result[-1].hypothetical
        and is_joined
        and not formula.display
        and not clause.implied
    ):
        return not cues.CONCLUDES.search(words) and not cues.ASSERTS.search(words)
    return bool(cues.SUPPOSES.search(words))


def _find_named_kernel(result: list[Statement], operand: Operand) -> Statement | None:
    """Return the posterior of "…, which is a $Beta(a, b)$"."""
    if not (result and isinstance(operand.node, Density) and operand.node.point is None):
        return None
    kernel = result[-1]
    is_next = (
        kernel.section == operand.formula.section and len(operand.formula.before) < _NEXT_WORDS
    )
    is_open = "propto" in kernel.signs and not contains(kernel.operands[-1].node, Density)
    is_named = is_next and is_open and not cues.ANOTHER_MODEL_FACTOR.search(operand.formula.before)
    return kernel if is_named and is_posterior(kernel.operands[0].node) else None


def _find_continued_chain(
    result: list[Statement], formula: Formula, clause: Clause
) -> Statement | None:
    """Return the chain that a formula which starts with its sign goes on from."""
    if clause.aside and result and result[-1].aside and result[-1].formula is formula:
        return result[-1]  # The second of two columns.
    has_own_subject = not formula.display and cues.get_last_word(formula.before)  # "Bias $= …$"
    for statement in reversed(result[-8:]):
        last = statement.operands[-1].formula
        if (
            not statement.aside
            and last.section == formula.section
            and (last.display or not formula.display or not formula.before.strip())
            and not (statement.signs and has_own_subject)
        ):
            return statement
    return None

"""Facts that a scope states about its symbols, each with its source and its line."""

import re
from collections.abc import Sequence
from itertools import product

from derive.checker.binding import cues
from derive.checker.binding.arrays import is_capital
from derive.checker.binding.nodes import (
    Density,
    fold_case,
    format_symbol,
    get_symbols,
    get_variable,
    is_data_name,
)
from derive.checker.binding.statements import Statement
from derive.checker.claims import Assumption, AssumptionSource
from derive.syntax.tree import Apply, Collection, Given, Number, Symbol, get_items, walk

type _Key = tuple[str, str]  # A symbol's name and a property. The name "" stands for the scope.

_INHERITED_PROPERTIES = ("symmetric", "positive", "independent")
REAL_FAMILIES = ("Normal", "Laplace", "Cauchy", "StudentT", "Logistic")
_MAX_PHRASE_CHARACTERS = 80
_MAX_SUPPORT_DISTANCE = 2  # Statements between a distribution and the list of its values.
_DESCRIPTIONS = {
    "matrix": "{} is a matrix",
    "general": "{} is an arbitrary matrix",
    "symmetric": "{} is symmetric",
    "positive": "{} is positive",
    "real": "{} is any real number",
    "known": "{} is known",
    "sd": "{} is the standard deviation",
    "independent": "the variables are independent",
    "dependent": "the variables may be dependent",
    "counts failures": "the geometric distribution starts at 0",
    "counts trials": "the geometric distribution starts at 1",
}


class Declarations:
    """The properties that formulas, distributions and noun phrases give to symbols."""

    def __init__(self, statements: Sequence[Statement], previous: Declarations | None) -> None:
        inherited = previous._facts.items() if previous else ()
        self._facts: dict[_Key, Assumption] = {
            key: fact for key, fact in inherited if key[1] in _INHERITED_PROPERTIES
        }
        self.matrices: list[Symbol] = []  # Those that only the prose declares.
        written = [statement for statement in statements if not statement.is_from_prose]
        for index, statement in enumerate(written):
            self._read_scope_properties(statement)
            self._read_noun_phrase(written, index)
            self._read_support(written, index)
        for statement in statements:
            self._read_relation(statement)

    def get(self, name: str, property_name: str) -> Assumption | None:
        """Return the statement that `name` has the property, or None if there is none."""
        return self._facts.get((name, property_name))

    def _declare(
        self, name: str, property_name: str, source: AssumptionSource, statement: Statement
    ) -> None:
        template = _DESCRIPTIONS.get(property_name, f"{{}} is the {property_name}")
        text = template.format(f"${format_symbol(Symbol(name))}$")
        self._facts[name, property_name] = Assumption(text, source, statement.operands[0].line)
        if property_name == "general":  # An earlier scope may have used the name otherwise.
            self._facts.pop((name, "symmetric"), None)

    def _read_scope_properties(self, statement: Statement) -> None:
        words = f"{statement.formula.before} . {statement.trail}"
        for property_name, cue in cues.SCOPE_PROPERTIES.items():
            if cue.search(words):
                self._declare("", property_name, "prose", statement)
        if "iid" in statement.formula.text.replace(".", ""):
            self._declare("", "independent", "declared", statement)

    def _read_noun_phrase(self, statements: Sequence[Statement], index: int) -> None:
        statement = statements[index]
        subjects = _get_subjects(statement)
        if not subjects or statement.formula.display:
            return
        phrase = f"{_get_modifiers(statements, index)} {_get_predicate(statements, index)}"
        properties = [name for name, cue in cues.SYMBOL_PROPERTIES.items() if cue.search(phrase)]
        value = statement.operands[-1].node
        for subject, property_name in product(subjects, properties):
            is_of_matrix = property_name in ("matrix", "general", "symmetric")
            if (is_of_matrix and not is_capital(subject)) or (
                property_name == "general" and "symmetric" in properties
            ):
                continue
            self._declare(subject.name, property_name, "prose", statement)
            if property_name == "matrix" and not subject.indices:
                self.matrices.append(subject)
            if statement.signs == ["="] and isinstance(value, Number):  # As in "rate $r = 3$".
                self._declare(value.text, property_name, "prose", statement)

    def _read_support(self, statements: Sequence[Statement], index: int) -> None:
        """Read the first value of a geometric count from a list such as `1, 2, …`."""
        model_factor = statements[index].operands[-1].node
        if not (isinstance(model_factor, Density) and model_factor.family == "Geometric"):
            return
        for statement in statements[index + 1 : index + 1 + _MAX_SUPPORT_DISTANCE]:
            match statement.operands[-1].node:
                case Collection((Number("0" | "1" as first), Number(), *_)):
                    property_name = "counts trials" if first == "1" else "counts failures"
                    self._declare("", property_name, "declared", statement)

    def _read_relation(self, statement: Statement) -> None:
        left, right = statement.operands[0].node, statement.operands[-1].node
        match statement.signs, left, right:
            case ["in"], _, Symbol("R", indices, marks):
                for subject in _get_subjects(statement):
                    property_name = "positive" if indices or marks else "real"
                    self._declare(subject.name, property_name, "declared", statement)
            case (["="], Symbol() as matrix, Apply("transpose", (other,))) | (
                ["="],
                Apply("transpose", (other,)),
                Symbol() as matrix,
            ) if matrix == other:
                self._declare(matrix.name, "symmetric", "declared", statement)
            case ["other"], Symbol(name), Number("0") if "succ" in statement.formula.text:
                self._declare(name, "symmetric", "declared", statement)
            case ["~"], _, Density(family) if family in REAL_FAMILIES:
                drawn = left.items[0] if isinstance(left, Given) else left
                if (variable := get_variable(drawn)) and is_data_name(variable.name):
                    self._declare(fold_case(variable.name), "real", "distribution", statement)
        for node in (node for operand in statement.operands for node in walk(operand.node)):
            if isinstance(node, Density) and len(node.arguments) > 1:
                self._read_covariance(node, statement)

    def _read_covariance(self, density: Density, statement: Statement) -> None:
        if "Normal" not in density.family:
            return
        for argument in density.arguments[1:]:
            matrices = {symbol.name for symbol in get_symbols(argument) if is_capital(symbol)}
            if len(matrices) == 1 and not any(
                isinstance(node, Apply) and node.function == "transpose" for node in walk(argument)
            ):
                self._declare(matrices.pop(), "symmetric", "distribution", statement)


def _get_subjects(statement: Statement) -> list[Symbol]:
    """Return the symbols that `statement` mentions, bounds or assigns, if it does nothing else."""
    items = get_items(statement.operands[0].node)
    if len(statement.signs) > 1 or statement.signs == ["~"] or _is_shape(statement):
        return []
    return [item for item in map(get_variable, items) if item]


def _is_shape(statement: Statement) -> bool:
    return not statement.signs and bool(re.search(r"×|\\times", statement.operands[0].text))


def _get_modifiers(statements: Sequence[Statement], index: int) -> str:
    """Return the words before a symbol that describe it, shared over "A, B and C"."""
    words = statements[index].formula.before
    if index and len(words) < 8 and cues.COORDINATOR.fullmatch(words):
        previous = statements[index - 1]
        if _get_subjects(previous) and not previous.formula.display:
            first = next(
                (
                    k
                    for k in range(index - 1, max(0, index - 6), -1)
                    if not _is_joined(statements, k)
                ),
                max(0, index - 6),
            )
            words = statements[first].formula.before
    return cues.PHRASE_BOUNDARY.split(words[-_MAX_PHRASE_CHARACTERS:])[-1]


def _is_joined(statements: Sequence[Statement], index: int) -> bool:
    words = statements[index].formula.before
    return len(words) < 8 and bool(cues.COORDINATOR.fullmatch(words))


def _get_predicate(statements: Sequence[Statement], index: int) -> str:
    """Return the words after "is" or "be" that describe a symbol, skipping a shape."""
    while index + 1 < len(statements) and _is_joined(statements, index + 1):
        if not _get_subjects(statements[index + 1]) or statements[index + 1].formula.display:
            break
        index += 1
    words = statements[index].formula.after[:_MAX_PHRASE_CHARACTERS]
    if index + 1 < len(statements) and _is_shape(statements[index + 1]):
        words += statements[index + 1].formula.after[:_MAX_PHRASE_CHARACTERS]
    copula = cues.COPULA.match(words)
    return cues.PHRASE_BOUNDARY.split(words[copula.end() :])[0] if copula else ""

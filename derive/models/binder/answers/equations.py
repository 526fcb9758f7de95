"""The equations of an answer: what is estimated on the left, and a statistic on the right."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from sympy import Expr, Symbol

from derive import limits
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes, substitute
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.answers.choices import Choices, iter_interpretations
from derive.models.binder.answers.names import Names
from derive.models.binder.answers.notation import parse_answer, resolve_slashes
from derive.models.binder.answers.reader import AnswerReader, is_matrix_notation
from derive.models.binder.syntax.spelling import iter_symbols
from derive.models.model import Model
from derive.syntax import tree


@dataclass(frozen=True)
class Interpretation:
    """The claim that the estimate of `target`, a function of the parameters, equals `value`."""

    target: Expr
    value: Expr
    axes: tuple[Axis, ...]  # Those of `target`, in order.
    side: int = 0  # 1 if `value` is the lower bound of an interval of maxima, −1 if the upper.
    has_matrices: bool = False
    is_for_one_row: bool = False  # The data are written without an index, as in X/n.
    decimals: tuple[str, ...] = ()  # The literals that may have been rounded.
    ambiguities: tuple[str, ...] = ()  # What distinguishes it from the other interpretations.
    assumptions: tuple[str, ...] = ()


type Equation = tuple[Interpretation, ...]


class _Sides(NamedTuple):
    left: tree.Node | Symbol
    right: tree.Node
    side: int = 0


def bind_answer(text: str, model: Model) -> list[Equation]:
    """Return each equation in `text`, with every interpretation of its notation."""
    if not isinstance(text, str):
        raise DeriveError(f"an answer is text, such as '2*xbar', not {type(text).__name__}")
    if len(text) > limits.MODEL_CHARACTERS:
        raise DeriveError(f"the answer is longer than {limits.MODEL_CHARACTERS:,} characters")
    try:
        work = partial(_bind_equations, text, model)
        return limits.run_with_timeout(limits.READING_SECONDS, work, "reading the answer")
    except DeriveError as error:
        error.source = text
        raise


def _bind_equations(text: str, model: Model) -> list[Equation]:
    clauses, source = parse_answer(text, "Sigma" in map(get_name, model.symbols))
    if not clauses:
        raise DeriveError("the answer is empty")
    equations = []
    for sides in (*_split_clause(clause, model) for clause in clauses):
        results = iter_interpretations(partial(_bind_sides, sides, model, source))
        equations.append(tuple(replace(each, ambiguities=made) for each, made in results))
    return equations


def _split_clause(clause: tree.Node, model: Model) -> Iterator[_Sides]:
    match clause:
        case tree.Chain((low, left, high), ("<=", "<=")) | tree.Chain(
            (left, tree.Collection((low, high), "[]")), ("in",)
        ):
            yield from (_Sides(left, low, 1), _Sides(left, high, -1))
        case tree.Chain((left, *members), signs) if set(signs) <= {"=", ":=", "approx"}:
            for member in members:
                if len(tree.get_items(left)) != len(tree.get_items(member)):
                    message = "the two sides have different numbers of entries"
                    raise DeriveError(message, span=clause.span)
                yield from map(_Sides, tree.get_items(left), tree.get_items(member), strict=True)
        case tree.Chain():
            raise DeriveError("an answer is an expression or an equation", span=clause.span)
        case tree.Collection((low, high), "[]") if len(model.parameters) == 1:
            yield from (_Sides(*model.parameters, low, 1), _Sides(*model.parameters, high, -1))
        case _ if len(tree.get_items(clause)) == len(model.parameters):
            yield from map(_Sides, model.parameters, tree.get_items(clause), strict=True)
        case _:
            names = [get_name(parameter) for parameter in model.parameters]
            message = f"the answer must say what it estimates: the model has {', '.join(names)}"
            raise DeriveError(message, span=clause.span, hint=f"write {names[0]} = …")


def _bind_sides(sides: _Sides, model: Model, source: str, choices: Choices) -> Interpretation:
    names = Names(model, choices, sides.right)
    target, axes = _bind_target(sides.left, names, source)
    names.unmarked_parameters.clear()
    node = resolve_slashes(sides.right, choices)
    operand = AnswerReader(names, source, is_matrix_notation(node)).read(node)
    value, trailing = operand.entry, axes[len(axes) - len(operand.axes) :]
    if [axis.size for axis in operand.axes] != [axis.size for axis in trailing]:
        raise DeriveError("this has a different shape than the estimate", span=node.span)
    value = substitute(value, dict(zip(operand.axes, trailing, strict=True)))
    if contains_any(value, [each for each in model.parameters if contains_any(target, {each})]):
        message = "an estimator cannot contain the parameter that it estimates"
        raise DeriveError(message, span=node.span, hint="solve the equation for the parameter")
    stray = get_free_axes(value).difference(axes)
    indices = {index for symbol in iter_symbols(node) for index in symbol.indices}
    if any(axis not in names.rows or tree.Symbol(axis.letter) in indices for axis in stray) or (
        stray and any(part.axis in stray for part in value.atoms(Reduce))
    ):
        hint = r"put the whole summand in brackets, as in \sum (x_i - 1)"
        message = f"the index {min(axis.letter for axis in stray)} is not summed over"
        raise DeriveError(message, span=node.span, hint=hint)
    assumptions = [
        f"{get_name(each)} stands for its estimate" for each in names.unmarked_parameters
    ]
    if stray and not model.has_single_observation:
        assumptions.append("the sample is one observation")
    numbers = (part.text for part in tree.walk(node) if isinstance(part, tree.Number))
    return Interpretation(
        target,
        substitute(value, dict.fromkeys(stray, 0)),
        axes,
        sides.side,
        is_matrix_notation(node),
        bool(stray),
        tuple(text for text in numbers if "." in text),
        assumptions=tuple(assumptions),
    )


def _bind_target(
    left: tree.Node | Symbol, names: Names, source: str
) -> tuple[Expr, tuple[Axis, ...]]:
    """Return the left side and its axes, and bind their letters in `names`."""
    if not isinstance(left, tree.Node):
        axes = left.axes if isinstance(left, Gather) else ()
        names.target_axes = {axis.letter: axis for axis in axes}
        return left, axes
    for symbol in iter_symbols(left):
        variable, indices = names.find_variable(symbol) or (None, ())
        for position, axis in enumerate(variable.axes if isinstance(variable, Gather) else ()):
            index = indices[position] if position < len(indices) else tree.Symbol(axis.letter)
            if not isinstance(index, tree.Symbol):
                hint = f"give every entry at once, with the index {axis.letter}"
                raise DeriveError("one entry cannot be checked", span=symbol.span, hint=hint)
            names.target_axes[index.name] = axis
    target = AnswerReader(names, source, has_matrices=False).read(left).entry
    if contains_any(target, names.model.data) or not contains_any(target, names.model.parameters):
        message = "the left side must be a parameter, or a function of the parameters"
        raise DeriveError(message, span=left.span)
    return target, tuple(dict.fromkeys(names.target_axes.values()))

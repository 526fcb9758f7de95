"""Binding of a null hypothesis in the names of an existing model."""

import re
from dataclasses import replace
from itertools import pairwise

from sympy import Expr, Symbol, Tuple

from derive import limits
from derive.algebra.curvature import is_affine
from derive.algebra.rational import is_zero
from derive.errors import DeriveError, suggest_name
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.functions import get_named_values
from derive.models.binder.syntax.applications import rewrite_calls
from derive.models.binder.syntax.source import iter_statement_spans
from derive.models.binder.syntax.spelling import parse_spelling
from derive.models.hypothesis import Equation, LabeledEntry, NullHypothesis
from derive.models.model import Model
from derive.syntax import tree
from derive.syntax.parser import parse_statement

_NULL_PREFIX = re.compile(r"\$?(?:H_?\{?[0₀]\}?\s*:|(?:test|null):?\s+(?![~=<>]|\\sim\b))", re.I)
_ALTERNATIVE = re.compile(
    r"(?:[;,\n]|\b(?:vs\b\.?|versus\b|against\b))\s*H_?\{?[1₁aA]\}?\s*:|\b(?:vs\b\.?|versus\b|against\b)"
)
_ALTERNATIVE_PREFIX = re.compile(r"\$?H_?\{?[1₁aA]\}?\s*:")
_ALL_EQUAL = re.compile(
    r"\b(?:all\s+)?(\w+)\s+(?:(?:are|is|all)\s+)*equal\s*(?=$|[,;])|\bequal\s+(\w+)"
)
_DOTS = r"(?:\.\.\.|…|⋯|\\[lc]?dots)"
_SIDES = {"=": 0, "<=": 1, ">=": -1}
_ALTERNATIVE_SIDES = {"!=": 0, ">": 1, "<": -1}
_FORMS_HINT = 'write equations such as "theta = 0" or "a = b, c = 1", or "theta <= 0"'


def split_hypothesis(text: str) -> tuple[str, str]:
    """Return `text` with its `H0: …` and `H1: …` statements blanked, and those statements."""
    model, statements = text, []
    for start, end in ((span.start, span.end) for span in iter_statement_spans(text)):
        if _NULL_PREFIX.match(text, start) or _ALTERNATIVE_PREFIX.match(text, start):
            statements.append(text[start:end])
            model = model[:start] + " " * (end - start) + model[end:]
    return model.rstrip("; \n") if statements else text, "; ".join(statements)


def bind_null(text: str, model: Model) -> NullHypothesis:
    """Bind a null hypothesis, which an alternative may follow: "theta = 0 vs theta > 0"."""
    if len(text) > limits.MODEL_CHARACTERS:
        raise DeriveError(f"the null is longer than {limits.MODEL_CHARACTERS:,} characters")
    null_text, *alternatives = _ALTERNATIVE.split(text.replace("$", ""), maxsplit=1)
    binder = _NullBinder(model)
    null = binder.bind(_NULL_PREFIX.sub("", null_text).strip())
    return binder.apply_alternative(null, alternatives[0]) if alternatives else null


class _NullBinder:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._arrays = {each.base: each for each in model.parameters if isinstance(each, Gather)}
        sizes = (axis.size for array in self._arrays.values() for axis in array.axes)
        self._values = get_named_values(model) | {s.name: s for s in sizes if s.is_Symbol}
        self._entries: dict[Symbol, LabeledEntry] = {}
        self._constants: list[Symbol] = []

    def bind(self, text: str) -> NullHypothesis:
        equations: list[Equation] = []
        equal: list[Gather] = []
        fixed: dict[Gather, Expr | Tuple] = {}
        relations = self._read_relations(text)
        for left, sign, right in relations:
            if sign not in _SIDES:
                raise DeriveError(f"a null hypothesis cannot have {sign}", hint=_FORMS_HINT)
            if sign != "=" and (len(relations) > 1 or Tuple(left, right).has(Gather)):
                raise DeriveError("a one-sided null must be one inequality between scalars")
            if isinstance(right, Gather):
                left, right = right, left
            if left not in self._arrays.values():
                equations.append(self._make_equation(left, right))
            elif left == right:
                equal.append(left)
            elif self._has_parameter(right) or fixed.setdefault(left, right) != right:
                hint = f'write "{left.base} = 0", "{left.base} equal" or name its entries'
                raise DeriveError(f"the array {left.base} must equal one known value", hint=hint)
        if not relations:
            raise DeriveError("the null hypothesis is empty", hint=_FORMS_HINT)
        side = _SIDES[relations[0][1]]
        return NullHypothesis(
            tuple(equations),
            dict(self._entries),
            tuple(array for array in dict.fromkeys(equal) if array not in fixed),
            fixed,
            tuple(self._constants),
            side,
            is_inequality=side != 0,
        )

    def apply_alternative(self, null: NullHypothesis, text: str) -> NullHypothesis:
        """Return `null` with the side that the alternative `text` gives it."""
        relations, equation = self._read_relations(text), null.only_equation
        if equation and len(relations) == 1 and relations[0][1] in _ALTERNATIVE_SIDES:
            left, sign, right = relations[0]
            for direction in (1, -1) if not isinstance(right, Tuple) else ():
                side = direction * _ALTERNATIVE_SIDES[sign]
                if is_zero(left - right - direction * equation.residual) and null.side in (0, side):
                    return replace(null, side=side)
        hint = 'write "theta = 0 vs theta > 0", with one of >, < and !=, or omit the alternative'
        raise DeriveError(f"{text.strip()} is not a supported alternative to this null", hint=hint)

    def _make_equation(self, left: Expr, right: Expr) -> Equation:
        if any(isinstance(side, Tuple) or side.has(Gather) for side in (left, right)):
            hint = "name its entries as a fit prints them, as in beta[1] = 0"
            raise DeriveError("an array can only be compared as a whole", hint=hint)
        equation = Equation(left, right)
        if not self._has_parameter(equation.residual):
            names = [get_name(each).removesuffix("^2") for each in self._model.parameters]
            hints = (suggest_name(each.name, names) for each in self._constants)
            hint = next(filter(None, hints), f"the parameters are {', '.join(names)}")
            raise DeriveError("an equation of the null restricts no parameter", hint=hint)
        unknowns = (*self._entries, *self._model.parameters)
        if contains_any(equation.residual, self._entries) and not is_affine(
            equation.residual, unknowns
        ):
            raise DeriveError("an equation in the entries of an array must be linear")
        return equation

    def _has_parameter(self, expr: Expr) -> bool:
        return contains_any(expr, (*self._model.parameters, *self._entries))

    def _read_relations(self, text: str) -> list[tuple[Expr, str, Expr]]:
        source = self._rewrite_arrays(text)
        source = re.sub(r"\band\b|[;\n]", ",", source).replace("==", "=").replace("!=", "≠")
        reader, relations = ExpressionReader(source, self._resolve_symbol), []

        def read_member(node: tree.Node) -> Expr:
            if isinstance(node, tree.Collection):
                return Tuple(*map(reader.read, node.items))
            return reader.read(node)

        try:
            for node in parse_statement(source) if source.strip() else ():
                chain = rewrite_calls(node, source)
                if not isinstance(chain, tree.Chain):
                    raise DeriveError("an equation is expected", span=node.span, hint=_FORMS_HINT)
                pairs = pairwise(map(read_member, chain.members))
                relations += [(a, s, b) for (a, b), s in zip(pairs, chain.signs, strict=True)]
        except DeriveError as error:
            error.source = source
            raise
        return relations

    def _rewrite_arrays(self, text: str) -> str:
        """Write "all equal" as `mu = mu`, and each entry as a name that the grammar can parse."""
        text = _ALL_EQUAL.sub(lambda match: " = ".join([match[1] or match[2]] * 2), text)
        for name, array in self._arrays.items():
            head = rf"\\?\b{re.escape(name)}"
            if array.axes[0] in self._model.labels.values() or array in self._model.simplexes:
                member = rf"{head}(?:_\{{?|\[)%s[}}\]]?\s*"
                first, second, last = (member % each for each in ("1", "2", "[A-Za-z]"))
                every = rf"{first}=\s*(?:{second}=\s*)?{_DOTS}\s*=\s*{last}"
                text = re.sub(every, f"{name} = {name} ", text)
        return re.sub(r"\\?\b(\w+)\[([^]]*)\]", self._rewrite_entry, text)

    def _rewrite_entry(self, match: re.Match[str]) -> str:
        if (array := self._arrays.get(match[1])) is None:
            return match[0]
        labels = [each.strip() for each in match[2].split(",")]
        if all(_is_index(label, array) for label in labels):
            return array.base
        placeholder = f"entry_{len(self._values)}"
        self._values[placeholder] = self._add_entry(array, [each.strip("'\"") for each in labels])
        return f" {placeholder} "

    def _add_entry(self, array: Gather, labels: list[str]) -> Symbol:
        entry = LabeledEntry(array, f"{array.base}[{', '.join(labels)}]")
        symbol = Symbol("_".join([array.base, *labels]))
        if self._entries.setdefault(symbol, entry) != entry or symbol in self._model.symbols:
            raise DeriveError(f"{entry.label} has the same name as another quantity, {symbol}")
        return symbol

    def _resolve_symbol(self, node: tree.Symbol) -> Expr:
        name = parse_spelling(node, letters=()).name
        if name in self._values:
            return self._values[name]
        if name.partition("_")[0] in map(get_name, self._model.data):
            raise DeriveError(f"{name} is data, and not a parameter", span=node.span)
        array, label = self._arrays.get(node.name), name.partition("_")[2]
        if array is not None and _is_index(label, array):
            return array
        if array is not None and label != "0" and array.axes[0] in self._model.labels.values():
            return self._add_entry(array, [label])
        if array is not None and label != "0":
            hint = f"write {array.base}[0] for the first entry, as a fit prints it"
            raise DeriveError(f"{name} could count from 0 or from 1", span=node.span, hint=hint)
        self._values[name] = Symbol(name)
        self._constants.append(self._values[name])
        return self._values[name]


def _is_index(label: str, array: Gather) -> bool:
    return label in ("i", "j", "k", "l", *(axis.letter for axis in array.axes))

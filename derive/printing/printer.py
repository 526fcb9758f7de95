"""Prints display nodes, the expressions in them, and sentences, as LaTeX."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sympy import Add, Basic, Integer, S, Symbol
from sympy.core.relational import Relational

from derive.algebra.rational import rewrite_bottom_up
from derive.display import nodes
from derive.display.matrices import find_matrix_forms
from derive.display.nodes import Math, Node
from derive.display.notation import Detail, Notation
from derive.display.sentences import Sentence, iter_parts
from derive.display.simplification import expand_complements, simplify_for_display
from derive.ir.axes import Axis, Position
from derive.ir.domains import REAL, Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import Determinant, Reduce, ReduceMean, ReduceSum
from derive.ir.variables import Gather, get_name
from derive.printing.counts import is_name_free, match_count
from derive.printing.expressions import ExpressionPrinter, bracket, format_operator, format_rows
from derive.printing.shadowing import find_free_letters, rename_shadowing_axes
from derive.printing.symbols import drop_axes, format_symbol, group

_GLYPHS = {"ell": r"\ell", "dots": r"\dots", "ones": r"\mathbf{1}"}
_FONTS = {"operator": "operatorname", "text": "text", "roman": "mathrm", "script": "mathcal"}
_OPERATORS = {
    "!=": r"\ne",
    "<=": r"\le",
    ">=": r"\ge",
    "~": r"\sim",
    "->": r"\to",
    "in": r"\in",
    "iff": r"\iff",
    "propto": r"\propto",
    "approx": r"\approx",
}
_DELIMITERS = {
    "{}": (r"\{", r"\}"),
    "norm": (r"\lVert ", r" \rVert"),
    "floor": (r"\lfloor ", r" \rfloor"),
    "ceiling": (r"\lceil ", r" \rceil"),
}


def latex(math: Math) -> str:
    """Return an expression or a display node as one row of LaTeX."""
    return Printer().enter(math).format(math)


def format_sentence(sentence: Sentence, printer: Printer | None = None) -> str:
    """Return `sentence` as plain text with LaTeX between dollar signs."""
    printer = printer or Printer()
    return "".join(
        part if isinstance(part, str) else f"${printer.enter(part).format(part)}$"
        for part in iter_parts(sentence)
    )


def format_lines(
    lines: Iterable[Math], is_aligned: bool = False, printer: Printer | None = None
) -> tuple[str, ...]:
    """Return the rows of one display. If there are several, or `is_aligned`, each has one `&`."""
    printer = printer or Printer()
    rows = [*dict.fromkeys(tuple(printer.enter(line).iter_rows(line)) for line in lines)]
    pairs = [*pair for pair in rows]
    separator = " &" if is_aligned or pairs[1:] else " "
    return tuple(f"{left}{separator}{right}".strip() for left, right in pairs)


@dataclass(frozen=True)
class Printer:
    """The scopes that enclose a node.

    On a page, which defines its notation, each expression that is printed is appended to `printed`,
    and a count is printed by its name.
    """

    names: Mapping[Basic, Math] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)  # By the name of each estimate.
    vector_axes: frozenset[Axis] = frozenset()
    letters: frozenset[str] = frozenset()  # The indices that a sum must not bind again.
    printed: list[Basic] | None = None
    notation: Notation = field(default_factory=Notation)
    detail: Detail = "steps"

    def enter(self, math: Math) -> Printer:
        """Return the printer for a line or a formula that consists of `math`."""
        return replace(self, letters=find_free_letters(math))

    def iter_rows(self, line: Math) -> Iterator[tuple[str, str]]:
        """Yield the rows of `line`, each split before its first relation operator."""
        match line:
            case nodes.Scope():
                yield from self._enter_scope(line).iter_rows(line.body)
            case nodes.Intermediate(operand):
                yield from self.iter_rows(operand) if self.detail == "all" else ()
            case nodes.Relation(left, right, operator):
                yield self.format(left), self._format_relation(operator, right)
            case nodes.Chain(left, members, operator, ending, is_inline):
                members = self._select_members(members)
                rows = [*dict.fromkeys(self._format_relation(operator, m) for m in members)]
                rows = [" ".join(rows)] if is_inline else rows
                if ending:
                    rows[-1] += f" {self._format_relation(*ending)}"
                yield self.format(left), rows[0]
                yield from (("", row) for row in rows[1:])
            case nodes.Qualified(statement, condition):
                *leading, (start, end) = self.iter_rows(statement)
                yield from (*leading, (start, rf"{end}, \quad {self.format(condition)}"))
            case _:
                yield "", self.format(line)

    def format(self, math: Math) -> str:
        if not isinstance(math, Node):
            return self._format_expression(Integer(math) if isinstance(math, int) else math)
        return self._format_name(math) or self._format_operation(math) or self._format_other(math)

    def _select_members(self, members: tuple[Math, ...]) -> tuple[Math, ...]:
        if self.detail == "all":
            return members
        usual = tuple(each for each in members if not isinstance(each, nodes.Intermediate))
        return usual[-1:] if self.detail == "result" else usual

    def _format_expression(self, expr: Basic) -> str:
        expr = self._apply_notation(rename_shadowing_axes(expr, self.letters, self.names))
        forms: dict[Basic, Math] = {
            symbol: nodes.Estimate(symbol, self.tags[get_name(symbol)])
            for symbol in (expr.atoms(Symbol) if self.tags else ())
            if get_name(symbol) in self.tags
        }
        forms |= {
            part: nodes.Det(nodes.WholeArray(part.body, part.binds))
            for part in expr.atoms(Determinant)
        }
        forms |= find_matrix_forms(expr, self.vector_axes, self.names)
        texts = {part: self.format(form) for part, form in forms.items()}
        plain = replace(self, names={}, tags={})
        texts |= {part: plain.format(name) for part, name in self.names.items()}
        printer = ExpressionPrinter(texts, self.printed, self.notation.decimals)
        return printer.format(printer.expand_means(expr))

    def _apply_notation(self, expr: Basic) -> Basic:
        for axis in self.notation.singleton_axes:
            expr = _collapse_axis(expr, axis, self.names)
        return self._name_counts(expr.xreplace(self.notation.names))

    def _name_counts(self, expr: Basic) -> Basic:
        if not self.printed or not expr.has(Indicator):
            return expr
        counts: dict[Basic, Basic] = {}
        original, expr = expr, expand_complements(expr)
        has_complement = expr != original
        for part in sorted(expr.atoms(ReduceSum), key=str):
            count = None if part in self.names else match_count(part)
            if count is not None and is_name_free(count, [*self.printed, *counts.values()]):
                counts[part] = count
        named = expr.xreplace(counts)
        return simplify_for_display(named) if has_complement else named

    def _format_name(self, node: Node) -> str | None:
        match node:
            case nodes.Glyph(name):
                return _GLYPHS[name]
            case nodes.Word(text, font):
                return rf"\{_FONTS[font]}{{{text}}}"
            case nodes.Estimate(symbol, tag):
                return format_symbol(_resolve_symbol(symbol), "hat", tag)
            case nodes.Accented(symbol, accent):
                if accent == "bar" and isinstance(symbol, Gather) and self.printed is not None:
                    self.printed.append(ReduceMean(symbol, symbol.axes[0]))
                return format_symbol(_resolve_symbol(symbol), accent)
            case nodes.WholeArray():
                return self.format(_resolve_symbol(node))
            case nodes.Subscripted((base, *subscripts)):
                parts = [self.format(subscript) for subscript in subscripts]
                separator = "" if all(isinstance(s, Axis | Position) for s in subscripts) else ","
                return self.format(base) + f"_{group(separator.join(parts))}" * bool(parts)
        return None

    def _format_operation(self, node: Node) -> str | None:
        match node:
            case nodes.Sum(terms):
                texts = [text for text in map(self.format, terms) if text != "0"] or ["0"]
                signed = (f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in texts[1:])
                return texts[0] + "".join(signed)
            case nodes.Product(factors):
                return self._format_product(factors)
            case nodes.DottedProduct(factors):
                return r" \cdot ".join(map(self._format_factor, factors))
            case nodes.Fraction(numerator, denominator):
                return rf"\frac{{{self.format(numerator)}}}{{{self.format(denominator)}}}"
            case nodes.Power(base, exponent):
                return f"{self._format_base(base)}^{group(self.format(exponent))}"
            case nodes.Transpose(operand):
                return rf"{self._format_base(operand)}^{{\top}}"
            case nodes.Inverse(operand):
                return f"{self._format_base(operand)}^{{-1}}"
            case nodes.Trace(operand):
                return self.format(nodes.Call(nodes.Word("tr"), operand))
            case nodes.Det(operand):
                return rf"\det{self._format_argument(operand)}"
            case nodes.Log(operand):
                return rf"\log{self._format_argument(operand)}"
            case nodes.SquareRoot(operand):
                return rf"\sqrt{{{self.format(operand)}}}"
            case nodes.Bracketed(body, pair) if pair in _DELIMITERS:
                return self.format(body).join(_DELIMITERS[pair])
            case nodes.Bracketed(body, pair):
                return bracket(self.format(body), pair)
            case nodes.Call((function, *arguments)):
                return self.format(function) + bracket(self.format(nodes.Items(*arguments)))
            case nodes.Expectation(body, under):
                symbol = nodes.Subscripted(nodes.Word("E"), under)
                return self.format(symbol) + bracket(self.format(body), "[]")
            case nodes.Derivative():
                return self._format_derivative(node)
            case nodes.Gradient(function, variable, order):
                operator = r"\nabla" + "^2" * (order == 2)
                return f"{operator}_{{{self.format(variable)}}} {self.format(function)}"
            case nodes.ArgMax(objective, over, is_minimum):
                operator = rf"\operatorname*{{arg\,{'min' if is_minimum else 'max'}}}"
                return f"{operator}_{{{self.format(over)}}} {self.format(objective)}"
            case nodes.IntegralOver(body, variable, domain):
                ends = map(self.format, (domain.low, domain.high)) if domain else None
                bounds = "_{{{}}}^{{{}}}".format(*ends) if ends else ""
                return rf"\int{bounds} {self._format_factor(body)} \, d{self.format(variable)}"
            case nodes.Intermediate(operand):
                return self.format(operand)
            case nodes.SumOver(body, axis):
                inner = replace(self, letters=self.letters | {axis.letter})
                return f"{format_operator(r'\sum', axis)} {inner._format_factor(body)}"
        return None

    def _format_other(self, node: Node) -> str:
        match node:
            case nodes.Scope(body):
                return self._enter_scope(node).format(body)
            case nodes.Items(items):
                return ", ".join(map(self.format, items))
            case nodes.Given(left, right, is_divergence):
                bar = r"\parallel" if is_divergence else r"\mid"
                return f"{self.format(left)} {bar} {self.format(right)}"
            case nodes.Relation() | nodes.Chain() | nodes.Qualified():
                return " ".join(filter(None, (*row for row in self.iter_rows(node))))
            case nodes.Membership(element, domain):
                return self._format_membership(element, domain)
            case nodes.Interval(domain) if members := _list_members(domain):
                return self.format(nodes.Bracketed(nodes.Items(*members), "{}"))
            case nodes.Interval(domain):
                pair = ("[" if domain.low_closed else "(") + ("]" if domain.high_closed else ")")
                return bracket(self.format(nodes.Items(domain.low, domain.high)), pair)
            case nodes.RealSpace(axes):
                sizes = r" \times ".join(self.format(axis.size) for axis in axes)
                return rf"\mathbf{{R}}^{{{sizes}}}"
            case nodes.Rows(axis):
                return format_rows(axis)
        raise TypeError(f"cannot print the node {node!r}")

    def _enter_scope(self, scope: nodes.Scope) -> Printer:
        match scope:
            case nodes.WithNames(_, names):
                return replace(self, names={**self.names, **names})
            case nodes.WithHats(_, parameters, tag):
                tags = dict.fromkeys(map(get_name, parameters), tag)
                return replace(self, tags={**self.tags, **tags})
            case nodes.WithVectors(_, axes):
                return replace(self, vector_axes=self.vector_axes | axes)
        return self

    def _format_relation(self, operator: str, right: Math) -> str:
        if isinstance(right, nodes.Relation) and right.operator == "=" and _is_number(right.left):
            equal = dict.fromkeys(map(self.format, (right.left, right.right)))
            return f"{_OPERATORS.get(operator, operator)} {' = '.join(equal)}"
        return f"{_OPERATORS.get(operator, operator)} {self.format(right)}"

    def _format_product(self, factors: tuple[Math, ...]) -> str:
        factors = tuple(factor for factor in factors if factor != 1) or (1,)
        if len(factors) == 1:
            return self.format(factors[0])
        first, *others = map(self._format_factor, factors)
        others = [bracket(text) if text.startswith("-") else text for text in others]
        if first == "-1":
            return f"-{' '.join(others)}"
        return " ".join([first, *(rf"\cdot {t}" if t[0].isdigit() else t for t in others)])

    def _format_factor(self, factor: Math) -> str:
        shown = self._apply_notation(factor) if isinstance(factor, Basic) else factor
        text = self.format(factor)
        return bracket(text) if _is_sum(shown) else text

    def _format_argument(self, operand: Math) -> str:
        """Return what follows an operator such as log."""
        text = self.format(operand)
        if _is_compound(operand):
            return bracket(text)
        return text if isinstance(operand, nodes.Bracketed) else f" {text}"

    def _format_base(self, base: Math) -> str:
        text = self.format(base)
        is_raised = "^" in text and not isinstance(base, nodes.Bracketed | nodes.Call)
        is_signed_or_fraction = text.startswith(("-", r"\frac"))
        return bracket(text) if _is_compound(base) or is_raised or is_signed_or_fraction else text

    def _format_derivative(self, node: nodes.Derivative) -> str:
        d = r"\partial " if node.is_partial else "d"
        function, variable = self.format(node.function), self.format(node.variable)
        if node.second is not None:
            both = rf"{d}{variable} \, {d}{self.format(node.second)}"
            return rf"\frac{{{d.strip()}^2 {function}}}{{{both}}}"
        if node.order == 1:
            return rf"\frac{{{d}{function}}}{{{d}{variable}}}"
        variable = f"({variable})" if "^" in variable else variable
        return rf"\frac{{{d.strip()}^{node.order} {function}}}{{{d}{variable}^{node.order}}}"

    def _format_membership(self, element: Math, domain: Domain) -> str:
        name, low, high = map(self.format, (element, domain.low, domain.high))
        if _list_members(domain):
            return rf"{name} \in {self.format(nodes.Interval(domain))}"
        upper = rf"\le {high}" if domain.high_closed else f"< {high}"
        if domain.integer:
            return rf"{name} \in \mathbf{{Z}}" + (rf",\ {name} {upper}" * domain.bounded_above)
        if domain == REAL:
            return rf"-\infty < {name} < \infty"
        if not domain.bounded_below:
            return f"{name} {upper}"
        if not domain.bounded_above:
            return rf"{name} \ge {low}" if domain.low_closed else f"{name} > {low}"
        return rf"{low} \le {name} {upper}" if domain.low_closed else f"{low} < {name} {upper}"


def _collapse_axis(expr: Basic, axis: Axis, named: Container[Basic]) -> Basic:
    """Return `expr` for one observation along `axis`: Σ x_i, x̄ and x_i are x, and n is 1."""
    collapsed = rewrite_bottom_up(
        expr, lambda part: part.body if isinstance(part, Reduce) and part.axis == axis else part
    )
    entries = {
        each: drop_axes(each, (axis,)) for each in collapsed.atoms(Gather) if axis in each.axes
    }
    changes = {axis.size: S.One} | {old: new for old, new in entries.items() if old not in named}
    if isinstance(collapsed, Relational):
        sides = (side.xreplace(changes) for side in collapsed.args)
        return collapsed.func(*sides, evaluate=False)
    collapsed = collapsed.xreplace(changes)
    return expr if collapsed.has(S.NaN, S.ComplexInfinity) else collapsed


def _is_number(math: Math) -> bool:
    return isinstance(math, Basic) and bool(math.is_Number)


def _list_members(domain: Domain) -> tuple[Math, ...]:
    """Return the items of a discrete `domain` in set notation, or () if it has no first member."""
    if members := domain.values or (domain.members if len(domain.members) <= 3 else ()):
        return members
    if not (domain.integer and domain.bounded_below):
        return ()
    first, last = domain.integer_bounds
    return (first, first + 1, nodes.DOTS, *[last] * domain.bounded_above)


def _resolve_symbol(symbol: Symbol | nodes.WholeArray) -> Symbol:
    return drop_axes(symbol.entry, symbol.axes) if isinstance(symbol, nodes.WholeArray) else symbol


def _unwrap(math: Math) -> Math:
    """Return what `math` prints as, without the nodes that add no notation."""
    if isinstance(math, nodes.Scope):
        return _unwrap(math.body)
    if isinstance(math, nodes.Sum | nodes.Product):
        neutral = int(isinstance(math, nodes.Product))
        operands = [operand for operand in math.operands if operand != neutral]
        return _unwrap(operands[0]) if len(operands) == 1 else math
    return math


def _is_sum(math: Math) -> bool:
    return isinstance(_unwrap(math), nodes.Sum | Add)


def _is_compound(math: Math) -> bool:
    math = _unwrap(math)
    if isinstance(math, Basic):
        return bool(math.args or (math.is_Number and math < 0))
    return isinstance(math, nodes.Sum | nodes.Product | nodes.SumOver | nodes.Fraction)

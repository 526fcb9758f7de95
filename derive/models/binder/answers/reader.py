"""The expressions of an answer, with their reductions and matrix products."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from sympy import Add, Eq, Expr, LambertW, S, sqrt

from derive.algebra.matrices import build_identity, build_inverse
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import (
    LowerQuantile,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProduct,
    ReduceSum,
    UpperQuantile,
)
from derive.ir.substitution import get_free_axes, reindex, substitute
from derive.ir.variables import Gather
from derive.models.binder.answers.names import Names
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.plates import get_group_label, resolve_groups
from derive.syntax import tree


class Operand(NamedTuple):
    """One entry of a matrix. A column vector has no `column`, and a scalar has neither axis."""

    entry: Expr
    row: Axis | None = None
    column: Axis | None = None
    is_identity: bool = False  # It is `entry` times an identity matrix of unknown size.

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in (self.row, self.column) if axis is not None)


def _build_median(body: Expr, axis: Axis) -> Expr:
    return (LowerQuantile(body, axis, S.Half) + UpperQuantile(body, axis, S.Half)) / 2


def is_matrix_notation(node: tree.Node) -> bool:
    parts = tree.walk(node)
    return any(_strip_transpose(part) or getattr(part, "function", "") == "norm" for part in parts)


class AnswerReader:
    """With `has_matrices`, a product of arrays is a matrix product; otherwise it is by entry."""

    def __init__(self, names: Names, source: str, has_matrices: bool) -> None:
        self.names, self.has_matrices = names, has_matrices
        self._values: dict[tree.Symbol, Expr] = {}
        self._axis_count = 0
        functions = {"LambertW": (LambertW, range(1, 2))}
        self._scalars = ExpressionReader(source, self._resolve_symbol, functions)
        self._reductions: dict[str, Callable[[Expr, Axis], Expr]] = {
            **dict.fromkeys(("product", "prod"), ReduceProduct),
            **dict.fromkeys(("sd", "std"), lambda *part: sqrt(names.build_variance(*part))),
            "sum": ReduceSum,
            "mean": ReduceMean,
            "max": ReduceMax,
            "min": ReduceMin,
            "median": _build_median,
            "var": names.build_variance,
        }

    def read(self, node: tree.Node) -> Operand:
        match node:
            case (
                tree.BigOperator(name, body)
                | tree.Apply(name, (body,))
                | tree.Call(tree.Symbol(name), (body,))
            ) if name in self._reductions:
                return self._read_reduction(name, body, node)
        if self.has_matrices and (operand := self._read_matrix(node)):
            return operand
        return Operand(self._scalars.read(self._replace_operands(node)))

    def _resolve_symbol(self, node: tree.Symbol) -> Expr:
        return self._values[node] if node in self._values else self.names.resolve(node)

    def _replace_operands(self, node: tree.Node) -> tree.Node:
        """Return `node` with a placeholder symbol for each operand, which must be a scalar."""

        def replace_operand(child: tree.Node) -> tree.Node:
            if isinstance(child, tree.Chain | tree.Collection | tree.Blank):
                return tree.rebuild(child, replace_operand)
            if isinstance(node, tree.Call) and child is node.head:
                return child
            operand = self.read(child)
            if operand.axes or operand.is_identity:
                raise DeriveError("a scalar is expected here, not an array", span=child.span)
            placeholder = tree.Symbol(f"<{len(self._values)}>", span=child.span)
            self._values[placeholder] = operand.entry
            return placeholder

        return node if isinstance(node, tree.Symbol) else tree.rebuild(node, replace_operand)

    def _read_reduction(self, name: str, body: tree.Node, node: tree.Node) -> Operand:
        operand = self.read(body)
        value, below, above = (
            operand.entry,
            getattr(node, "below", None),
            getattr(node, "above", None),
        )
        if isinstance(below, tree.Given) and name == "sum":
            condition = self._replace_operands(tree.Collection(below.given))
            value *= Indicator(self._scalars.read_condition(condition))
            below = tree.Collection(below.items)
        for limit in reversed(tree.get_items(below)) if below else (None,):
            axis = self._find_reduced_axis(operand._replace(entry=value), limit, above, node)
            if axis.outer and (limit or axis.outer in self.names.target_axes.values()):
                if name != "sum":
                    raise DeriveError("within a group, only a sum is supported", span=node.span)
                value *= Indicator(Eq(get_group_label(axis), axis.outer, evaluate=False))
            else:
                value = resolve_groups(value, axis)
            value = self._reductions[name](value, axis)
            row, column = (None if each == axis else each for each in operand[1:3])
            operand = Operand(value, row, column)
        return operand if operand.row or not operand.column else Operand(value, operand.column)

    def _find_reduced_axis(
        self, operand: Operand, below: tree.Node | None, above: tree.Node | None, node: tree.Node
    ) -> Axis:
        names, start = self.names, None
        if isinstance(below, tree.Chain) and below.signs == ("=",):
            below, start = below.members
        elif isinstance(below, tree.Number):
            below, start = None, below
        free = get_free_axes(operand.entry)
        axes = [axis for axis in free if below == tree.Symbol(axis.letter)]
        if not axes and (below is None or isinstance(below, tree.Symbol)):
            others = free.difference(names.target_axes.values(), operand.axes)
            axes = [axis for axis in free if axis.parent in names.rows] or [*others]
            axes = axes or [*free] or (names.rows if below else [])
        if len(axes) != 1:
            hint = r"write the index and put the summand in brackets, as in \sum_i (x_i - 1)"
            raise DeriveError("this must run over exactly one index", span=node.span, hint=hint)
        (axis,) = axes
        starts = (None, tree.Number("1"), tree.Number(str(1 + names.lag)))
        if start not in starts or (above and not self._is_size(above, axis)):
            hint = f"write the limits {axis.letter} = {1 + names.lag} and {axis.size}, or none"
            raise DeriveError("this must run over the whole sample", span=node.span, hint=hint)
        return axis

    def _is_size(self, node: tree.Node, axis: Axis) -> bool:
        model = self.names.model
        if isinstance(node, tree.Symbol):
            is_group_size = axis.outer is not None and bool(node.indices)
            return is_group_size or self.names.find_size(node.name) == axis.size
        listed = (a for a in model.data if a.base in model.observed_data)
        sizes: list[Any] = [
            len(model.observed_data[a.base]) for a in listed if a.axes[0] == axis.parent
        ]
        sizes += [axis.size, model.observed_statistics.get(axis.size)]
        return isinstance(node, tree.Number) and self._scalars.read(node) in sizes

    def _read_matrix(self, node: tree.Node) -> Operand | None:
        if inside := _strip_transpose(node):
            entry, row, column, is_identity = self.read(inside)
            return Operand(entry, column, row, is_identity)
        match node:
            case tree.Symbol("I") if "I" not in self.names.variables:
                return Operand(S.One, is_identity=True)
            case tree.Symbol():
                return self._read_array(node)
            case tree.Group(body) if not isinstance(body, tree.Chain):
                return self.read(body)
            case tree.Negate(body):
                return _multiply(Operand(S.NegativeOne), self.read(body), node)
            case tree.Add(terms):
                return _add([self.read(term) for term in terms], node)
            case tree.Multiply(factors):
                return reduce(lambda a, b: _multiply(a, b, node), map(self.read, factors))
            case tree.Divide(numerator, denominator):
                inverse = tree.Divide(tree.Number("1"), denominator, span=node.span)
                scale = self._scalars.read(self._replace_operands(inverse))
                return _multiply(self.read(numerator), Operand(scale), node)
            case tree.Power(base, exponent) if tree.strip_groups(exponent) == tree.Negate(
                tree.Number("1")
            ):
                return _invert(self.read(base), node)
            case tree.Call(tree.Symbol("inv"), (base,)):
                return _invert(self.read(base), node)
            case tree.Apply("norm", (body,) | (body, tree.Number("2"))):
                if len((vector := self.read(body)).axes) == 1:
                    return Operand(sqrt(ReduceSum(vector.entry**2, *vector.axes)))
        return None

    def _read_array(self, node: tree.Symbol) -> Operand:
        """Give each axis that has no subscript a letter of its own."""
        value = self.names.resolve(node)
        variable, indices = self.names.find_variable(node) or (None, ())
        if not isinstance(variable, Gather):
            return Operand(value)
        skipped = len(indices) + ("bar" in node.marks and not indices)
        axes = {axis: self._create_axis(axis) for axis in variable.axes[skipped:]}
        if len(axes) > 2:
            raise DeriveError(f"{node.name} has more than two axes", span=node.span)
        return Operand(substitute(value, axes), *axes.values())

    def _create_axis(self, like: Axis) -> Axis:
        self._axis_count += 1
        return like.rename(f"m{self._axis_count}")


def _strip_transpose(node: tree.Node) -> tree.Node | None:
    match node:
        case tree.Apply("transpose" | "prime", (inside,)) | tree.Power(
            inside, tree.Symbol("T", ())
        ):
            return inside
        case tree.Symbol(_, _, (*marks, "prime")):
            return replace(node, marks=tuple(marks))
    return None


def _have_equal_sizes(*axes: Axis | None) -> bool:
    return len({axis and axis.size for axis in axes}) == 1


def _multiply(left: Operand, right: Operand, node: tree.Node) -> Operand:
    if not left.axes or not right.axes:
        shaped = left if left.axes else right
        is_identity = not shaped.axes and (left.is_identity or right.is_identity)
        return Operand(left.entry * right.entry, shaped.row, shaped.column, is_identity)
    if not _have_equal_sizes(left.column, right.row):
        raise DeriveError("the shapes in this product do not match", span=node.span)
    if left.column is None or right.row is None:
        return Operand(left.entry * right.entry, left.row, right.column)
    product = left.entry * reindex(right.entry, right.row, left.column)
    return Operand(ReduceSum(product, left.column), left.row, right.column)


def _add(terms: list[Operand], node: tree.Node) -> Operand:
    first = next((term for term in terms if not term.is_identity), terms[0])
    entries = []
    for term in terms:
        if term.is_identity and first.row and _have_equal_sizes(first.row, first.column):
            entries.append(term.entry * build_identity(*first.axes))
        elif term.is_identity == first.is_identity and all(
            map(_have_equal_sizes, term[1:3], first[1:3], strict=True)
        ):
            entries.append(substitute(term.entry, dict(zip(term.axes, first.axes, strict=True))))
        else:
            raise DeriveError("the shapes of these terms do not match", span=node.span)
    return first._replace(entry=Add(*entries))


def _invert(operand: Operand, node: tree.Node) -> Operand:
    if not _have_equal_sizes(operand.row, operand.column):
        raise DeriveError("only a square matrix has an inverse", span=node.span)
    inverse = build_inverse(operand.entry, *operand.axes) if operand.axes else 1 / operand.entry
    return operand._replace(entry=inverse)

"""Observed values in the model text, as arrays of numbers and as statistics of the data."""

from collections.abc import Collection
from typing import Any

from sympy import Expr, Symbol

from derive.errors import DeriveError, suggest_name
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.symbol_table import SymbolTable
from derive.syntax import tree

_REDUCTIONS: dict[str, type[Reduce]] = {
    "sum": ReduceSum,
    "mean": ReduceMean,
    "product": ReduceProduct,
    "prod": ReduceProduct,
    "max": ReduceMax,
    "min": ReduceMin,
}
_SAMPLE_SPREADS = frozenset(["s", "S", "s2", "S2", "sd", "var", "std", "variance"])
_LIST_HINT = "write a list such as x = [5, 6, 4]"


class Observations:
    """The observed values of a model. `arrays` are the data that it uses."""

    def __init__(self, table: SymbolTable, arrays: Collection[Gather]) -> None:
        self.table, self.scope = table, table.scope
        self.arrays = {array.base: array for array in arrays}
        self.rows = list(dict.fromkeys(array.axes[0] for array in arrays))
        self.data: dict[str, tuple[Any, ...]] = {}
        self.statistics: dict[Expr, Expr] = {}
        self._reader = ExpressionReader(table.source, self._read_symbol)
        self._values: dict[tree.Symbol, Expr] = {}  # The reductions that have been read.
        entries: dict[str, dict[int, tuple[tree.Node, Any]]] = {}
        for letter, size in table.statements.numeric_sizes.items():
            for axis in (a for a in self.rows if a.letter == letter and a.size.is_Symbol):
                self._add_statistic(axis.size, size, size)
        for left, value in table.statements.observations:
            name, number = self._find_array(left)
            if name is None:
                self._add_statistic(self._read_statistic(left), value, left)
            elif number is None:
                self._add_array(name, self._read_array(value), left)
            elif entries.setdefault(name, {}).setdefault(number, (left, value))[0] is not left:
                raise DeriveError("this value is given twice", span=left.span)
        for name, cells in entries.items():
            self._add_entries(name, cells)

    def _find_array(self, node: tree.Node) -> tuple[str | None, int | None]:
        """Return the data array that `node` names, and the number of the entry if it is one."""
        if not isinstance(node, tree.Symbol) or any(
            isinstance(i, tree.Group) for i in node.indices
        ):
            return None, None
        name = self.scope.get_name(node)
        base, _, suffix = name.rpartition("_")
        if not suffix.isdigit() or not base:
            base = name.rstrip("0123456789")
            suffix = name[len(base) :]
        if exact := self._match_name(name):
            return exact, None
        return (self._match_name(base), int(suffix)) if suffix.isdigit() else (None, None)

    def _match_name(self, name: str) -> str | None:
        """Match a data name. The x and X of P(X = x) are one variable."""
        if name in self.table.symbols:
            return name if name in self.arrays else None
        return name.swapcase() if name.swapcase() in self.arrays and name not in "nN" else None

    def _read_array(self, node: tree.Node) -> Any:
        if isinstance(node, tree.Collection):
            return tuple(map(self._read_array, node.items))
        if isinstance(node, tree.Group) and node.bracket == "[":
            return (self._read_array(node.body),)
        return self._reader.read(node)

    def _add_entries(self, name: str, cells: dict[int, tuple[tree.Node, tree.Node]]) -> None:
        numbers = sorted(cells)
        last = cells[numbers[-1]][0]
        if numbers != list(range(min(numbers[0], 1), numbers[-1] + 1)):
            message = f"some entries of {name} before this one have no value"
            raise DeriveError(message, span=last.span, hint=_LIST_HINT)
        self._add_array(name, tuple(self._read_array(cells[n][1]) for n in numbers), last)

    def _add_array(self, name: str, value: Any, node: tree.Node) -> None:
        if name in self.data:
            raise DeriveError(f"the values of {name} are given twice", span=node.span)
        axes = self.arrays[name].axes
        rank = len(axes) + bool(axes[0].outer)
        shape = _get_shape(value, is_ragged=bool(axes[0].outer))
        if shape is not None and len(shape) == rank - 1 and not axes[0].size.is_Integer:
            value, shape = (value,), (1, *shape)  # One observation.
        if shape is None or len(shape) != rank:
            expected = "a list of numbers" if rank == 1 else "a list of rows of equal length"
            raise DeriveError(f"the values of {name} must be {expected}", span=node.span)
        for axis, length in zip(() if axes[0].outer else axes, shape, strict=False):
            self._validate_length(axis, length, name, node)
        self.data[name] = value

    def _validate_length(self, axis: Axis, length: int, name: str, node: tree.Node) -> None:
        lengths = [axis.size] if axis.size.is_Integer else []
        lengths += [self.statistics[axis.size]] if axis.size in self.statistics else []
        lengths += [len(v) for other, v in self.data.items() if self.arrays[other].axes[0] == axis]
        if expected := next((each for each in lengths if each != length), None):
            message = f"{name} has length {length}, but the model needs {expected} values"
            raise DeriveError(message, span=node.span)

    def _add_statistic(self, key: Expr, node: tree.Node, left: tree.Node) -> None:
        if isinstance(tree.strip_groups(node), tree.Collection):
            raise DeriveError("a statistic is one number, not a list", span=node.span)
        value = self._reader.read(node)
        if self.statistics.setdefault(key, value) != value:
            raise DeriveError("this is given two different values", span=left.span)
        for axis in (axis for axis in self.rows if axis.size == key):
            if not (value.is_Integer and value > 0):
                raise DeriveError("a sample size must be a positive integer", span=node.span)
            for name, values in self.data.items():
                if self.arrays[name].axes[0] == axis and not axis.outer:
                    self._validate_length(axis, len(values), name, left)

    def _read_statistic(self, node: tree.Node) -> Expr:
        value = self._read_expression(node)
        if contains_any(value, self.table.parameters):
            message = "this is not a statistic of the data, since it contains a parameter"
            hint = "an equation in the entries of a parameter is not supported"
            raise DeriveError(message, span=node.span, hint=hint)
        if get_free_axes(value):
            message = "this is not a statistic: it must be one number computed from the data"
            raise DeriveError(message, span=node.span, hint=_LIST_HINT)
        return value

    def _read_expression(self, node: tree.Node) -> Expr:
        return self._reader.read(self._replace_reductions(node))

    def _replace_reductions(self, node: tree.Node) -> tree.Node:
        """Return `node` with a placeholder symbol for each reduction over the rows."""
        match node:
            case tree.BigOperator(name, body) | tree.Apply(name, (body,)) if name in _REDUCTIONS:
                pass
            case tree.Call(tree.Symbol(name), (body,)) if name in _REDUCTIONS:
                pass
            case tree.Multiply((tree.Symbol("sum" as name, ()), *factors)):
                body = tree.multiply(*factors)
            case tree.Symbol():
                return node
            case _:
                return tree.rebuild(node, self._replace_reductions)
        value = self._read_expression(body)
        axes = get_free_axes(value)
        if len(axes) != 1:
            raise DeriveError("a statistic must run over exactly one index", span=node.span)
        (axis,) = axes
        if isinstance(node, tree.BigOperator):
            self._bind_limits(node, axis)
        placeholder = tree.Symbol(f"<{len(self._values)}>", span=node.span)
        self._values[placeholder] = _REDUCTIONS[name](value, axis)
        return placeholder

    def _bind_limits(self, node: tree.BigOperator, axis: Axis) -> None:
        letter, one = tree.Symbol(axis.letter), tree.Number("1")
        is_whole = node.below in (None, letter, one, tree.Chain((letter, one), ("=",)))
        if is_whole and isinstance(node.above, tree.Number):
            self._add_statistic(axis.size, node.above, node.above)
        elif not is_whole or (node.above and self._reader.read(node.above) != axis.size):
            message = "a statistic must run over the whole sample"
            hint = f"write the limits {axis.letter} = 1 and {axis.size}, or none"
            raise DeriveError(message, span=node.span, hint=hint)

    def _read_symbol(self, node: tree.Symbol) -> Expr:
        if node in self._values:
            return self._values[node]
        if statistic := self._read_order_statistic(node):
            return statistic
        name = self.scope.get_name(node)
        if match := self._match_name(name):
            return self.arrays[match] if match != name else self.table.reader.read(node)
        if name in self.table.roles.priors:
            raise DeriveError(f"{name} has a prior, so it cannot be observed", span=node.span)
        if name in self.table.symbols or name in self.scope.reserved:
            return self.table.reader.read(node)
        if (size := self._find_size(name)) is not None:
            return size
        mean = self._match_name(name.removesuffix("bar").rstrip("_")) if "bar" in name else None
        if mean and len(self.arrays[mean].axes) == 1:
            return ReduceMean(self.arrays[mean], self.arrays[mean].axes[0])
        if name.partition("_")[0] in _SAMPLE_SPREADS:
            message = f"{name} is ambiguous: a sample variance may be divided by n or by n - 1"
            hint = r"give the sum of squares, as in \sum (x_i - xbar)^2 = 12.5"
            raise DeriveError(message, span=node.span, hint=hint)
        sizes = [str(axis.size) for axis in self.rows if axis.size.is_Symbol]
        hint = suggest_name(name, [*self.arrays, *sizes]) or (
            f"the model's data are {', '.join(self.arrays)}, with size {' and '.join(sizes)}"
            if sizes
            else "remove it, or use it in a distribution"
        )
        raise DeriveError("this name is defined but never used", span=node.span, hint=hint)

    def _find_size(self, name: str) -> Expr | None:
        """Resolve a size by its name, as `n_x` for the size of x, or as N for the only size n."""
        if any(axis.size == Symbol(name) for axis in self.rows):
            return Symbol(name)
        base, _, suffix = name.partition("_")
        axes = (
            self.arrays[suffix].axes[:1] if suffix in self.arrays else () if suffix else self.rows
        )
        is_size = base in ("n", "N") and len(axes) == 1 and axes[0].size.is_Symbol
        return axes[0].size if is_size and not axes[0].outer else None

    def _read_order_statistic(self, node: tree.Symbol) -> Expr | None:
        match node.indices, self._match_name(node.name):
            case (tree.Group(rank, "("),), str(name) if len(self.arrays[name].axes) == 1:
                array = self.arrays[name]
                if rank == tree.Number("1"):
                    return ReduceMin(array, array.axes[0])
                if rank == tree.Symbol(str(array.axes[0].size)):
                    return ReduceMax(array, array.axes[0])
        return None


def _get_shape(value: Any, is_ragged: bool = False) -> tuple[int, ...] | None:
    """Return the shape of nested tuples, or None if their lengths or depths differ."""
    if not isinstance(value, tuple):
        return ()
    shapes = {_get_shape(item) for item in value}
    if is_ragged:
        shapes = {shape and (0, *shape[1:]) for shape in shapes}
    inner = shapes.pop() if len(shapes) == 1 else None
    return None if inner is None else (len(value), *inner)

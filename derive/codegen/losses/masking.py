"""Piecewise expressions in a form that automatic differentiation can handle.

Backpropagation multiplies the derivative of a branch that is not selected by zero, which gives NaN
where that derivative is infinite. Each branch therefore reads its inputs through a mask, which
discards the derivative in the rows where the branch is not selected.
"""

from collections.abc import Iterable

from sympy import Basic, Expr, Piecewise, S, Symbol

from derive.algebra.rewrites.logarithms import replace_arguments
from derive.codegen.backends.tensors.printers import Where
from derive.codegen.lowering.sharing import make_temporary
from derive.codegen.names import Names
from derive.codegen.program import Let
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name

# The conditions of the enclosing branches, each with the value that selects the branch.
type _Path = tuple[tuple[Symbol, bool], ...]


class BranchMasks:
    """Collects in `lets` the conditions and masked inputs that the results of `apply` read."""

    def __init__(self, names: Names, constants: Iterable[Symbol]) -> None:
        self.names = names
        self.constant_names = set(map(get_name, constants))
        self.lets: list[Let] = []
        self._symbols: dict[Basic, Symbol] = {}

    def apply(self, expr: Basic, path: _Path = ()) -> Basic:
        """Return `expr` with each `Piecewise` replaced by `Where` over masked inputs."""
        if isinstance(expr, Piecewise):
            return self._convert_branches(expr.args, path)
        if expr.is_Symbol or (isinstance(expr, Reduce) and not expr.has(Piecewise)):
            return self._mask_input(expr, path)
        return replace_arguments(expr, tuple(self.apply(part, path) for part in expr.args))

    def _convert_branches(self, branches: tuple[Basic, ...], path: _Path) -> Basic:
        if not branches:
            return S.NaN
        value, condition = branches[0].args
        if condition is S.true:
            return self.apply(value, path)
        selected = self._define("condition", self.apply(condition))
        first = self.apply(value, (*path, (selected, True)))
        rest = self._convert_branches(branches[1:], (*path, (selected, False)))
        return Where(selected, first, rest)

    def _mask_input(self, source: Expr, path: _Path) -> Expr:
        symbols = (each for each in source.free_symbols if not isinstance(each, Axis))
        if not path or self.constant_names.issuperset(map(get_name, symbols)):
            return source
        masked = source if source.is_Symbol else self._define("reduced", source)
        for condition, is_selected in path:
            choices = (masked, S.One) if is_selected else (S.One, masked)
            masked = self._define("masked", Where(condition, *choices))
        return masked

    def _define(self, prefix: str, value: Basic) -> Symbol:
        if value not in self._symbols:
            self._symbols[value] = make_temporary(
                self.names.make_unique(prefix), get_free_axes(value)
            )
            self.lets.append(Let(self._symbols[value], value))
        return self._symbols[value]

"""The symbol table: one role, one shape and one IR symbol for each name of a model."""

from sympy import Expr, Symbol, sqrt

from derive.errors import DeriveError, suggest_name
from derive.ir.axes import Axis
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, Subscript, get_name
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.roles import Roles
from derive.models.binder.scope import Scope, iter_spellings
from derive.models.binder.shapes import Shapes
from derive.models.binder.syntax.matrices import DOT, MATVEC
from derive.models.binder.syntax.spelling import CONSTANTS, Spelling
from derive.models.binder.syntax.statements import Statements
from derive.models.model import Method
from derive.syntax import tree


class SymbolTable:
    """Runs name resolution, role assignment and shape inference, in that order."""

    def __init__(self, statements: Statements, method: Method | None, source: str) -> None:
        self.statements, self.source = statements, source
        self.scope = Scope(statements)
        self.roles = Roles(self.scope, method)
        self.shapes = Shapes(self.roles)
        self.symbols = {name: self._declare(name) for name in self.scope.order}
        self.parameters = tuple(self.symbols[name] for name in self.roles.parameters)
        self.only_squared = self.roles.only_squared
        products = {DOT: (_contract_first, range(2, 3)), MATVEC: (_contract_last, range(2, 3))}
        self.reader = ExpressionReader(source, self._read_symbol, products)

    def get_symbol(self, node: tree.Node) -> Symbol:
        """Return the variable that `node` names, at its declared axes."""
        name = self.scope.get_name(node)
        if name not in self.symbols:
            order = self.scope.order
            hint = suggest_name(name, order) or f"its names are {', '.join(order)}"
            raise DeriveError(f"{name} is not in the model", span=node.span, hint=hint)
        return self.symbols[name]

    def get_declarations(self) -> dict[Symbol, Symbol]:
        """Map each reference that differs from its declaration, such as mu[g_i], to that."""
        spellings = (*iter_spellings(self.scope.get_spelling(n)) for n in self.scope.mentions)
        pairs = ((self._resolve(s), self.symbols[s.name]) for s in spellings)
        return {reference: declared for reference, declared in pairs if reference != declared}

    def _declare(self, name: str) -> Symbol:
        is_squared = name in self.roles.parameters and name in self.roles.only_squared
        full_name = f"{name}^2" if is_squared else name
        axes = self.shapes.get_axes(name)
        return Gather(full_name, *axes) if axes else Symbol(full_name)

    def _read_symbol(self, node: tree.Symbol) -> Expr:
        spelling = self.scope.get_spelling(node)
        if spelling.name in self.scope.reserved:
            return CONSTANTS[spelling.name]
        self.get_symbol(node)
        for label in spelling.labels:
            if label.name not in self.shapes.levels:
                raise DeriveError(f"{label.name} is not a label of the model", span=node.span)
        reference = self._resolve(spelling)
        return sqrt(reference) if get_name(reference).endswith("^2") else reference

    def _resolve(self, spelling: Spelling) -> Symbol:
        """Return the entry that `spelling` denotes. Each index is the declared axis."""
        declared = self.symbols[spelling.name]
        if not isinstance(declared, Gather):
            return declared
        subscripts: list[Subscript] = list(declared.subscripts)
        for position, subscript in enumerate(spelling.subscripts[: len(subscripts)]):
            if isinstance(subscript, Spelling):
                subscripts[position] = self._resolve(subscript)
        if spelling.lag and declared.axes[0].outer:
            raise DeriveError(f"a lag of the grouped data {spelling.name} is not supported")
        return Gather(declared.base, *subscripts, lag=spelling.lag)


def _contract_first(rows: Gather, coefficients: Gather) -> Expr:
    return ReduceSum(rows * coefficients, rows.axes[-1])


def _contract_last(rows: Gather, coefficients: Gather) -> Expr:
    columns: Axis = coefficients.axes[-1]
    return ReduceSum(rows.replace_axis(rows.axes[-1], columns) * coefficients, columns)

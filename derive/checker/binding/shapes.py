"""The rows and columns of each array, by unifying the dimensions that the formulas equate."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

from derive.checker.binding.arrays import OF_VECTORS, Arrays, is_capital
from derive.checker.binding.conventions import DESIGN_MATRIX_LETTERS, DIMENSION_LETTERS
from derive.checker.binding.nodes import (
    Density,
    Moment,
    fold_case,
    get_names,
    is_stacked_pair,
    strip_estimate_marks,
)
from derive.checker.binding.statements import Statement
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Collection,
    Derivative,
    Divide,
    Group,
    Matrix,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_children,
    get_factors,
    get_items,
    strip_groups,
    walk,
)
lazy from derive.checker.binding.scope import Scope

# A dimension is a count, the name of a size, or a token that stands for an unknown one.
Dimension = Hashable
Shape = tuple[Dimension, Dimension]
Sized = tuple[int | str, int | str]
LONG, SHORT = "long", "short"
_PARTS = re.compile(r"[,.;(]|\b(?:and|where|with|while|so|then)\b")
_COPULA = re.compile(r"\s*(?:is|be)(?: an?| the)?\s*")


def is_array_notation(node: Node) -> bool:
    match node:
        case Symbol(font="bold") | Apply("transpose" | "det" | "trace" | "norm"):
            return True
        case Matrix():
            return not is_stacked_pair(node)
        case Power(Symbol("R", font="bb")) | Power(Symbol("Sigma"), Negate()):
            return True
        case Density(family, arguments):
            return family in OF_VECTORS or bool(get_names(arguments[-1]) & {"Sigma", "I", "V"})
    return False


class Shapes:
    def __init__(self, statements: Sequence[Statement], scope: Scope) -> None:
        self.scope = scope
        self.sizes: set[str] = set()
        self.declared: set[Symbol] = set()
        self._declared_sizes: dict[Symbol, tuple[Node, ...]] = {}
        self._found: dict[Node, Sized | None] = {}
        self._parents: dict[Dimension, Dimension] = {}
        self._rectangular: list[Shape] = []
        self._has_conflict = False
        self._arrays = Arrays(self._get_key, scope.sizes)
        members = [operand.node for statement in statements for operand in statement.operands]
        equations: list[tuple[Node, ...]] = []
        model_factors = []
        for earlier, statement in pairwise([None, *statements]):
            assert statement is not None
            self._is_own = statement.section == statements[-1].section
            self._read_declaration(statement, earlier)
            for sign, (left, right) in zip(
                statement.signs, pairwise(statement.operands), strict=True
            ):
                if sign in ("=", ":=", "!=!"):
                    equations.append((left.node, right.node))
                elif sign == "~" and isinstance(right.node, Density):
                    model_factors.append((_get_single_draw(left.node), right.node))
        self._arrays.sizes = scope.sizes | self.sizes
        for matrix in scope.declarations.matrices:
            self._arrays.known.add(self._get_key(matrix))

        self._arrays.infer(members, equations, model_factors)
        self._rectangular = self._find_design_matrices(members)
        for operands in equations:
            self._unify_shapes(
                *map(self._infer_shape, operands), loosely=isinstance(operands[0], Derivative)
            )
        for variable, density in model_factors:
            self._infer_shape(replace(density, point=variable))
        for member in members:
            self._infer_shape(member)
            self._record_sizes(member)
        self._unify_sample_sizes()
        self._long = self._find_sample_dimensions()

    def infer_shape(self, node: Node) -> Sized | None:
        """Rows and columns: each a count, the name of a size, `LONG` or `SHORT`."""
        if not self._arrays.known:
            return None
        if node not in self._found:
            self._found[node] = self._resolve_dimensions(node)
        return self._found[node]

    def _resolve_dimensions(self, node: Node) -> Sized | None:
        if (shape := self._get_symbol_shape(node)) is None:
            return None
        rows, columns = (
            result if isinstance(result, int | str) else LONG if result in self._long else SHORT
            for result in map(self._find, shape)
        )
        return rows, columns

    def _find_design_matrices(self, members: Sequence[Node]) -> list[Shape]:
        """Return the shapes of X and Φ, which are not square unless they are used as such alone."""
        square: set[Node] = set()
        for node in (node for member in members for node in walk(member)):
            match node:
                case Power(base) | Apply("det" | "trace" | "abs", (base, *_)):
                    square.add(base)
                case Derivative(_, variables):
                    square.update(variables)
        return [
            self._get_shape_variables(name)
            for name in self._arrays.known - square - self.declared
            if name.name in DESIGN_MATRIX_LETTERS and not name.indices and not name.marks
            if any(
                Multiply((Apply("transpose", (name,)), factor)) == Multiply(pair)
                for member in members
                for node in walk(member)
                for pair in pairwise(get_factors(node))
                for factor in pair[1:]
                if isinstance(factor, Symbol) and not is_capital(factor)
            )
        ]

    def has_design_matrix_mismatch(self, node: Node) -> bool:
        """Return whether `node` multiplies (XXᵀ)⁻¹ by Xᵀ or the like, for a design matrix X."""
        self._has_conflict = False
        self._infer_shape(node)
        return self._has_conflict

    def is_declared(self, symbol: Symbol) -> bool:
        return self._get_key(symbol) in self.declared

    def get_sample_dimensions(self) -> set[Dimension]:
        return self._long

    def _get_key(self, symbol: Symbol) -> Symbol:
        plain = strip_estimate_marks(symbol)
        if "bar" in plain.marks:  # A mean has the shape of what it is a mean of.
            plain = Symbol(plain.name, (Symbol("i"),), (), plain.font)
        return self.scope.key(plain)

    def _get_symbol_shape(self, node: Node) -> Shape | None:
        name = self._arrays.name_of(node)
        if name not in self._arrays.known or name is None:
            return None
        return (name, "rows"), (name, "columns") if is_capital(name) else 1

    def _read_declaration(self, statement: Statement, earlier: Statement | None) -> None:
        """`X ∈ R^{n×p}`, "the $n × p$ matrix $X$", and "$X$ is $n × p$"."""
        first, last = statement.operands[0].node, statement.operands[-1].node
        if statement.signs == ["in"] and isinstance(last, Power) and get_names(last.base) == {"R"}:
            for item in get_items(first):
                self._declare(item, get_factors(last.exponent), firmly=True)
        elif earlier and not earlier.signs and len(between := statement.formula.before) < 40:
            if _is_a_size(earlier) and not _PARTS.search(between):
                self._declare(first, get_factors(earlier.operands[0].node), firmly=False)
            elif _is_a_size(statement) and _COPULA.fullmatch(between):
                self._declare(earlier.operands[0].node, get_factors(first), firmly=False)

    def _declare(self, node: Node, sizes: tuple[Node, ...], *, firmly: bool) -> None:
        if (
            not isinstance(node, Symbol)
            or len(sizes) > 2
            or (len(sizes) > 1 and not is_capital(node) and sizes[1] != Number("1"))
        ):
            return
        self._arrays.known.add(self._get_key(node))
        shape = self._get_symbol_shape(node)
        assert shape is not None
        for dimension, size in zip(shape, (*sizes, Number("1")), strict=False):
            if isinstance(size, Number) and size.text in "1234":
                self._unify(dimension, int(size.text))
            elif isinstance(size, Symbol) and not size.indices:
                self.sizes.add(size.name)
                self._unify(dimension, size.name)
            else:
                firmly = False
        if self._declared_sizes.setdefault(self._get_key(node), sizes) != sizes:
            self._declared_sizes[self._get_key(node)] = ()  # Several examples share the name.
            self.declared.discard(self._get_key(node))
        elif firmly and self._is_own:
            self.declared.add(self._get_key(node))

    def _record_sizes(self, member: Node) -> None:
        """In (2π)^d, d/2 log 2π and n − d, d is a dimension."""
        for node in walk(member):
            match node:
                case Power(base, exponent) if get_names(base) == {"pi"}:
                    self.sizes |= get_names(exponent)
                case Add((Symbol("n" | "N"), Negate(Symbol("p" | "k" | "d" as name, ())), *_)):
                    if any(map(is_capital, self._arrays.known)):
                        self.sizes.add(name)
                case Add(terms) if any(
                    isinstance(term, Apply) and term.function == "trace" for term in terms
                ):
                    subtracted = (term.body for term in terms if isinstance(term, Negate))
                    names = {part.name for part in subtracted if isinstance(part, Symbol)}
                    self.sizes |= names & DIMENSION_LETTERS
                case Multiply((*front, Apply("log", (inside,)))) if get_names(inside) == {"pi"}:
                    self.sizes |= {*get_names(factor) for factor in front}

    def _unify_sample_sizes(self) -> None:
        """A vector y is as long as the sums over y_i."""
        for name in sorted(self._arrays.known, key=repr):
            size = self.scope.size_of_data.get(fold_case(name.name))
            if size and not name.indices and not name.marks:
                entry = self.scope.key(Symbol(name.name, (Symbol("i"),)))
                if is_capital(name) or entry not in self._arrays.known:
                    self._unify((name, "rows"), size)

    def _find_sample_dimensions(self) -> set[Dimension]:
        """The rows of a matrix that is not square count observations, unless they match columns."""
        names = (name for name in self._arrays.known if name.name != "I")
        shapes = [tuple(map(self._find, self._get_shape_variables(name))) for name in names]
        oblong = [(rows, columns) for rows, columns in shapes if columns not in (1, rows)]
        return {rows for rows, _ in oblong} - {columns for _, columns in oblong}

    def _get_shape_variables(self, name: Symbol) -> Shape:
        return (name, "rows"), (name, "columns") if is_capital(name) else 1

    def _find(self, dimension: Dimension) -> Dimension:
        while dimension in self._parents:
            dimension = self._parents[dimension]
        return dimension

    def _unify(self, first: Dimension, second: Dimension) -> None:
        """Two dimensions that both have names stay apart: that is a mismatch, to be reported."""
        first, second = self._find(first), self._find(second)
        if isinstance(first, int | str):
            first, second = second, first
        if any({first, second} == set(map(self._find, shape)) for shape in self._rectangular):
            self._has_conflict = True
            return
        is_rows = isinstance(first, tuple) and first[-1] == "rows"
        if first != second and not isinstance(first, int | str) and not (is_rows and second == 1):
            self._parents[first] = second

    def _unify_shapes(self, *shapes: Shape | None, loosely: bool = False) -> Shape | None:
        arrays = [shape for shape in shapes if shape]
        for first, second in pairwise(arrays):
            if (self._find(first[0]) == 1) != (self._find(second[0]) == 1):
                if not loosely:
                    continue
                second = second[::-1]  # A gradient may be a row.
            self._unify(first[0], second[0])
            self._unify(first[1], second[1])
        return arrays[0] if arrays else None

    def _require_square(self, shape: Shape | None) -> Shape | None:
        if shape and 1 not in map(self._find, shape):
            self._unify(*shape)
        return shape

    def _infer_shape(self, node: Node) -> Shape | None:
        if isinstance(node, Symbol) and node.name in ("I", "1") and self._get_symbol_shape(node):
            size = node.indices[0] if node.indices else None
            if isinstance(size, Symbol):
                self.sizes.add(size.name)
                self._unify((self._get_key(node), "rows"), size.name)
            if node.name == "I":
                return None if not isinstance(size, Symbol) else (size.name, size.name)
        if shape := self._get_symbol_shape(node):
            return None if tuple(map(self._find, shape)) == (1, 1) else shape
        shapes = [self._infer_shape(child) for child in get_children(node)]
        if not shapes:
            return None
        match node:
            case Multiply():
                return self._infer_product_shape([shape for shape in shapes if shape])
            case Add():
                return self._unify_shapes(*shapes)
            case Apply("transpose"):
                return shapes[0] and shapes[0][::-1]
            case Apply("det" | "trace" | "abs"):
                self._require_square(shapes[0])
            case Power():
                return self._require_square(shapes[0])
            case Derivative(_, (_,)):
                return None if shapes[0] else shapes[1]
            case Group() | Negate() | Divide() | BigOperator("sum") | Moment("expectation"):
                return shapes[0]
            case Density(point=Node()):
                self._infer_density_shape(node, shapes)
        return None

    def _infer_product_shape(self, shapes: list[Shape]) -> Shape | None:
        whole: Shape | None = None
        for shape in shapes:
            if whole:
                self._unify(whole[1], shape[0])
            whole = (whole[0], shape[1]) if whole else shape
            if tuple(map(self._find, whole)) == (1, 1):
                whole = None
        return whole

    def _infer_density_shape(self, density: Density, shapes: list[Shape | None]) -> None:
        point, *arguments = shapes
        centre = arguments[-1] if density.family == "Multinomial" else arguments[0]
        if (shape := self._unify_shapes(point, centre)) is None:
            return
        if density.family == "Wishart":
            self._require_square(shape)
        elif "Normal" in density.family:
            for dimension, spread in zip(shape, arguments[1:], strict=False):
                self._unify_shapes(spread, (dimension, dimension))
            if density.family != "MatrixNormal":
                self._unify(shape[1], 1)


def _is_a_size(statement: Statement) -> bool:
    text = statement.operands[0].text
    return not statement.signs and ("×" in text or "\\times" in text)


def _get_single_draw(node: Node) -> Node:
    """One draw, of `x_1, …, x_n ~ …`."""
    node = strip_groups(node)
    if isinstance(node, Collection) and node.items:
        node = node.items[0]
    return node.body if isinstance(node, BigOperator) else node

"""The factor of a family that takes or draws a vector."""

import math
from dataclasses import dataclass, field, replace
from itertools import product

from sympy import (
    Add,
    Eq,
    Expr,
    Matrix,
    Mul,
    Rational,
    Symbol,
    Tuple,
    cos,
    exp,
    factorial,
    pi,
    sin,
    sqrt,
)

from derive.algebra.evaluation import evaluate_float
from derive.algebra.rational import combine_fractions, factorize, is_zero
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs
from derive.display import (
    Bracketed,
    Call,
    Items,
    Math,
    Product,
    Relation,
    WholeArray,
    WithNames,
    Word,
    build_vector,
)
from derive.distributions.parametric import Parametric, StatedArgument
from derive.distributions.typed import Typed
from derive.errors import DeriveError, Span
from derive.ir.axes import Axis
from derive.ir.domains import COUNT, NON_NEGATIVE, POSITIVE
from derive.ir.functions import Indicator, NormalCdf
from derive.ir.reductions import ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes, make_fresh_axis
from derive.ir.variables import Gather, contains_any
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.factors.scalars import require_real, validate_shape_size
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.calls import (
    BoundArgument,
    FamilyCall,
    get_entries,
    get_identity_scale,
    get_logits,
    split_matrix,
)
from derive.models.model import Factor
from derive.models.variable import Structure
from derive.printing.text import format_unicode
from derive.syntax import tree

_SUM_TOLERANCE = 1e-9
_MAX_LITERAL_SIZE = 4


@dataclass(frozen=True)
class _Vector:
    """An argument: the formula of its entries along an axis, or a list of them."""

    entries: Expr | Tuple
    notation: Math
    matrix: Matrix | None = None  # A covariance that is written as a list of rows.


@dataclass
class VectorFactorBuilder:
    table: SymbolTable
    solver: DomainSolver
    structures: dict[str, Structure] = field(default_factory=dict)  # By the name of the array.

    def build_factor(self, variable: Symbol, call: FamilyCall, span: Span) -> Factor:
        family = call.family
        if not isinstance(variable, Gather):
            raise DeriveError(f"{family.name} cannot be the distribution of this", span=span)
        if family.is_count_vector and variable.base in self.table.shapes.tables:
            return self._build_table(variable, call, span)
        arguments = [self._read_argument(passed, variable) for passed in call.arguments]
        covariance = arguments[-1].matrix
        if covariance is not None and family.shape == "covariance":
            message = f"the scale of {family.name} must be a name, a multiple of one, or c*I"
            raise DeriveError(message, span=call.span)
        if covariance is not None:
            entries = _select_matrix_entry(covariance, variable)
            arguments[-1] = replace(arguments[-1], entries=entries)
        values = tuple(argument.entries for argument in arguments)
        pairs = zip(family.arguments, arguments, strict=True)
        stated = tuple(StatedArgument(slot.role, argument.notation) for slot, argument in pairs)
        distribution = Parametric(family, values, _find_axes(call, variable, values), stated)
        if family.shape == "simplex":
            self.structures[variable.base] = Structure.SIMPLEX
        if family.shape == "covariance":
            self.structures[variable.base] = Structure.COVARIANCE
        if family.requirement:
            relation = family.requirement(*values, *distribution.axes)
            reason = f"{family.name} needs {format_unicode(relation)}"
            self.solver.constrain(relation.gts - relation.lts, POSITIVE, span, reason)
        density = distribution.build_density(variable)
        if covariance is not None and (
            variable.axes[-1] not in get_free_axes(values[0])
            or contains_any(Tuple(*covariance), self.solver.parameters)
        ):
            density = _build_expanded_normal(variable, values[0], covariance)
        rows = [axis for axis in variable.axes if axis not in distribution.event_axes]
        shown = WholeArray(variable, distribution.event_axes)
        return Factor(
            variable,
            distribution,
            density,
            distribution.support,
            tuple(rows),
            Relation(shown, distribution.build_notation(), "~"),
            distribution.describe(),
            span,
        )

    def _build_table(self, counts: Gather, call: FamilyCall, span: Span) -> Factor:
        """Return the factor of a contingency table whose classifications are independent."""
        node = call.arguments[0].node
        assert node is not None
        probability = self.table.reader.read(node)
        margins = Mul.make_args(probability)
        axes = [getattr(margin, "subscripts", ()) for margin in margins]
        if len(axes) != len(counts.axes) or set(axes) != {(axis,) for axis in counts.axes}:
            message = "the probabilities of a table must be a product of one vector for each index"
            hint = "write p_i*q_j; for free cell probabilities, give one vector of all the counts"
            raise DeriveError(message, span=node.span, hint=hint)
        for margin in margins:
            self.solver.constrain(margin, call.arguments[0].convention.range, node.span)
            self.structures[margin.base] = Structure.SIMPLEX
        total, cells, factorials = counts, probability**counts, factorial(counts)
        for axis in reversed(counts.axes):
            total = ReduceSum(total, axis)
            cells, factorials = ReduceProduct(cells, axis), ReduceProduct(factorials, axis)
        density = factorial(total) / factorials * cells
        notation = Call(call.family.display_name, probability)
        return Factor(
            counts,
            Typed(counts, density, COUNT),
            density,
            COUNT,
            (),
            Relation(WholeArray(counts), notation, "~"),
            t"one table of multinomial counts with the cell probabilities {probability}",
            span,
        )

    def _read_argument(self, passed: BoundArgument, variable: Gather) -> _Vector:
        assert passed.node is not None
        read, shape = self.table.reader.read, passed.slot.shape
        softmax = shape == "simplex" and get_logits(passed.node) is not None
        if shape == "covariance":
            return self._read_covariance(passed, variable)
        if shape == "scalar":
            value = read(passed.node)
            require_real(value, self.solver, passed.node.span)
            self.solver.constrain(value, passed.convention.range, passed.node.span)
            return _Vector(value, value)
        if nodes := get_entries(passed):
            vector = self._read_list(passed, tuple(map(read, nodes)), softmax)
        else:
            vector = self._read_vector(passed, variable, softmax)
        notation = Call(Word("softmax"), vector.notation)
        return replace(vector, notation=notation) if softmax else vector

    def _read_vector(self, passed: BoundArgument, variable: Gather, softmax: bool) -> _Vector:
        assert passed.node is not None
        span, role, shape = passed.node.span, passed.slot.role, passed.slot.shape
        value = self.table.reader.read((softmax and get_logits(passed.node)) or passed.node)
        require_real(value, self.solver, span)
        validate_shape_size(value, role, span)
        axes = get_free_axes(value) - variable.free_axes or set(variable.axes[-1:])
        is_array = isinstance(value, Gather) and value.base not in self.table.roles.observed
        if shape == "simplex" and (len(axes) > 1 or not (softmax or is_array)):
            hint = "write a name, a list such as [p, 1 - p], or softmax(z)"
            raise DeriveError(f"this cannot be the {role} here", span=span, hint=hint)
        (axis, *_) = axes
        shown = _build_array(value, axis)
        if softmax:
            return _Vector(exp(value) / ReduceSum(exp(value), axis), shown)
        self.solver.constrain(value, passed.convention.range, span)
        if shape == "simplex":
            self.structures[value.base] = Structure.SIMPLEX
        elif isinstance(value, Gather) and variable.axes[-1] not in value.axes:
            # The rows of a square matrix run along its second axis.
            value = value.replace_axis(value.axes[-1], variable.axes[-1])
            shown = _build_array(value, variable.axes[-1])
        return _Vector(value, shown)

    def _read_covariance(self, passed: BoundArgument, variable: Gather) -> _Vector:
        assert passed.node is not None
        read, span = self.table.reader.read, passed.node.span
        if scale := get_identity_scale(passed.node):
            self.solver.constrain(read(scale), POSITIVE, span, "the variance must be positive")
            return _Vector(read(scale), Product(read(scale), Symbol("I")))
        node, multiplier_node = split_matrix(passed.node)
        node, multiplier = tree.strip_groups(node), read(multiplier_node)
        self.solver.constrain(multiplier, POSITIVE, span, "the multiplier must be positive")
        if isinstance(node, tree.Collection):
            matrix = multiplier * self._read_literal_matrix(node, variable)
            rows = (Bracketed(Items(*row), "[]") for row in matrix.tolist())
            return _Vector(multiplier, Bracketed(Items(*rows), "[]"), matrix)
        array = read(node) if isinstance(node, tree.Symbol) else None
        if not isinstance(array, Gather) or array.base in self.table.roles.observed:
            hint = "write a name, a multiple of one, v*I, or a list of rows"
            raise DeriveError("this cannot be the covariance here", span=span, hint=hint)
        self.structures[array.base] = Structure.COVARIANCE
        return _Vector(multiplier * array, _build_array(multiplier * array, *array.axes[-2:]))

    def _read_literal_matrix(self, node: tree.Collection, variable: Gather) -> Matrix:
        """Read a covariance, and require that it is positive definite."""
        rows = [tree.get_items(tree.strip_groups(row)) for row in node.items]
        if any(len(row) != len(rows) for row in rows):
            hint = "write a list of rows, as in [[1, rho], [rho, 1]]"
            raise DeriveError("a covariance must be a square matrix", span=node.span, hint=hint)
        if len(rows) > _MAX_LITERAL_SIZE:
            message = f"a covariance that is written out may have {_MAX_LITERAL_SIZE} rows at most"
            raise DeriveError(message, span=node.span, hint="give it a name")
        matrix = Matrix([[self.table.reader.read(entry) for entry in row] for row in rows])
        if not all(map(is_zero, matrix - matrix.T)):
            raise DeriveError("a covariance must be symmetric", span=node.span)
        if variable.axes[-1] in get_free_axes(Tuple(*matrix)):
            raise DeriveError("each entry of a covariance must be a scalar", span=node.span)
        reason = "the covariance must be positive definite"
        minors = (matrix[:size, :size].det("berkowitz") for size in range(2, len(rows) + 1))
        for value in (*matrix.diagonal(), *minors):
            require_real(value, self.solver, node.span)
            self.solver.constrain(value, POSITIVE, node.span, reason)
        return matrix

    def _read_list(
        self, passed: BoundArgument, entries: tuple[Expr, ...], softmax: bool
    ) -> _Vector:
        assert passed.node is not None
        span, shown = passed.node.span, Bracketed(Items(*entries), "[]")
        if softmax:
            return _Vector(Tuple(*(exp(z) / Add(*map(exp, entries)) for z in entries)), shown)
        is_simplex = passed.slot.shape == "simplex"
        if is_simplex:
            _validate_unit_sum(Add(*entries), span)
        bounds = NON_NEGATIVE if is_simplex else passed.convention.range
        for entry in entries:
            validate_shape_size(entry, passed.slot.role, span)
            require_real(entry, self.solver, span)
            self.solver.constrain(entry, bounds, span, f"the {passed.slot.role} cannot be negative")
        return _Vector(Tuple(*entries), shown)


def _build_array(value: Expr, *axes: Axis) -> Math:
    """Return `value` without its subscripts along `axes`, and with products such as X β."""
    forms = {part: build_vector(part, axes[0]) or part for part in value.atoms(ReduceSum)}
    forms |= {array: WholeArray(array, axes) for array in value.atoms(Gather)}
    placeholders = {part: Symbol(f"<{index}>") for index, part in enumerate(forms)}
    return WithNames(value.xreplace(placeholders), {placeholders[p]: f for p, f in forms.items()})


def _select_matrix_entry(matrix: Matrix, variable: Gather) -> Expr:
    row = variable.axes[-1]
    column = make_fresh_axis(row, variable, *matrix)
    return Add(
        *(
            matrix[j, k]
            * Indicator(Eq(row, j, evaluate=False))
            * Indicator(Eq(column, k, evaluate=False))
            for j, k in product(range(matrix.rows), repeat=2)
        )
    )


def _select_component(vector: Expr, axis: Axis, index: int) -> Expr:
    """Return one entry of `vector` as an inner product, in which a parameter stays one array."""
    if axis not in get_free_axes(vector):
        return vector
    return ReduceSum(vector * Indicator(Eq(axis, index, evaluate=False)), axis)


def _build_expanded_normal(variable: Gather, mean: Expr | Tuple, covariance: Matrix) -> Expr:
    """Return the normal density in scalar algebra, with one symbol for each component."""
    axis, size = variable.axes[-1], covariance.rows
    means = (
        mean if isinstance(mean, Tuple) else [_select_component(mean, axis, k) for k in range(size)]
    )
    residual = Matrix([variable.replace_axis(axis, k) - means[k] for k in range(size)])
    determinant = factorize(covariance.det("berkowitz")).expr
    adjugate, pairs = covariance.adjugate("berkowitz"), product(range(size), repeat=2)
    exponent = -Add(*(adjugate[j, k] * residual[j] * residual[k] for j, k in pairs)) / (
        2 * determinant
    )
    return (2 * pi) ** -Rational(size, 2) * exp(exponent) / sqrt(determinant)


def _find_axes(
    call: FamilyCall, variable: Gather, values: tuple[Expr | Tuple, ...]
) -> tuple[Axis, ...]:
    """Return the axes that correspond to `call.family.axes`."""
    if call.family.shape == "covariance":
        return variable.axes[-2:]
    free = get_free_axes(Tuple(*values)) - variable.free_axes
    if call.family.shape != "scalar":
        first = variable.axes[-1]
    elif isinstance(values[0], Tuple):
        first = Axis(call.family.axes[0].letter, len(values[0]))
    else:
        first = min(free, key=str)
    if len(call.family.axes) == 1:
        return (first,)
    return first, next((axis for axis in free if axis.size == first.size), None) or make_fresh_axis(
        first, variable, *values
    )


def _validate_unit_sum(total_probability: Expr, span: Span) -> None:
    """Raise unless `total_probability` is identically 1, and say whether it was shown to differ."""
    canonical = normalize_sigmoid_signs(total_probability).replace(
        lambda part: isinstance(part, NormalCdf) and part.args[0].could_extract_minus_sign(),
        lambda part: 1 - NormalCdf(-part.args[0]),
    )
    canonical = canonical.replace(
        lambda part: part.is_Pow and isinstance(part.base, sin) and part.exp == 2,
        lambda part: 1 - cos(part.base.args[0]) ** 2,
    )
    if is_zero(canonical - 1):
        return
    symbols = sorted(canonical.free_symbols, key=str)
    point = {symbol: 1 / (index + math.e) for index, symbol in enumerate(symbols)}
    shown = format_unicode(combine_fractions(canonical, None))
    if abs(evaluate_float(canonical, point) - 1) > _SUM_TOLERANCE or canonical.is_Rational:
        message = f"these probabilities add up to {shown}, not to 1"
    else:
        message = f"could not decide whether the sum of these probabilities, {shown}, is 1"
    hint = "write the last as 1 minus the others, or use one name for the whole vector"
    raise DeriveError(message, span=span, hint=hint)

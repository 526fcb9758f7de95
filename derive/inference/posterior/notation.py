"""Display forms of a kernel and of a precision matrix."""

from sympy import Add, Expr, Mul, S, Symbol, log

from derive.algebra.array_evaluation import get_indices
from derive.algebra.matrices import build_identity
from derive.algebra.sums import Terms, join_terms
from derive.display import (
    Bracketed,
    Call,
    Det,
    Fraction,
    Inverse,
    Math,
    Power,
    Product,
    Sum,
    Trace,
    Transpose,
    WholeArray,
    Word,
)
from derive.distributions.parametric import Parametric
from derive.ir.axes import Axis
from derive.ir.reductions import LinearSolve, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


def build_power_product(terms: Terms, parameter: Symbol) -> Math:
    """Return exp(`terms`) without its constant factor, as θᵃ exp(−bθ)."""
    powers = [key.args[0] ** power for key, power in terms.items() if isinstance(key, log)]
    if axes := get_indices(parameter):
        return ReduceProduct(Mul(*powers), *axes)
    rest = {key: c for key, c in terms.items() if key is not S.One and not isinstance(key, log)}
    powers.sort(key=lambda power: power.as_base_exp()[0] != parameter)
    return Product(*powers, Call(Word("exp"), join_terms(rest)) if rest else None)


def build_wishart_kernel(distribution: Parametric, matrix: Math) -> Math:
    """Return the kernel of an inverse Wishart `distribution` of `matrix`."""
    df, scale = distribution.values
    exponent = Product(-1, Fraction(df + distribution.axes[0].size + 1, 2))
    trace = Product(-S.Half, Trace(Product(WholeArray(scale), Inverse(matrix))))
    return Product(Power(Bracketed(Det(matrix)), exponent), Call(Word("exp"), trace))


def build_matrix(entry: Expr, row: Axis, column: Axis) -> Math | None:
    """Return the matrix with this `entry`, if it is a combination of I, S⁻¹, XᵀX and XᵀV⁻¹X."""
    terms = []
    for term in Add.make_args(entry):
        varying = Mul(*(f for f in Mul.make_args(term) if get_free_axes(f)))
        if not (matrix := _build_single_matrix(varying, row, column)):
            return None
        terms.append((isinstance(varying, ReduceSum), Product(term / varying, matrix)))
    return Sum(*(term for _, term in sorted(terms, key=lambda pair: pair[0])))


def _build_single_matrix(entry: Expr, row: Axis, column: Axis) -> Math | None:
    identities = build_identity(row, column), build_identity(column, row)
    if entry in identities:
        return Symbol("I")
    if isinstance(entry, LinearSolve) and entry.body in identities:
        return Inverse(WholeArray(entry.matrix)) if isinstance(entry.matrix, Gather) else None
    if not isinstance(entry, ReduceSum) or entry.axis.selections:
        return None
    for design in Mul.make_args(entry.body):
        if isinstance(design, Gather) and design.subscripts in (
            (entry.axis, row),
            (entry.axis, column),
        ):
            other, matrix = entry.body / design, WholeArray(design)
            second = design.replace_axis(
                design.axes[1], row if design.axes[1] == column else column
            )
            if other == second:
                return Product(Transpose(matrix), matrix)
            if (
                isinstance(other, LinearSolve)
                and other.body == second
                and isinstance(other.matrix, Gather)
            ):
                return Product(Transpose(matrix), Inverse(WholeArray(other.matrix)), matrix)
    return None

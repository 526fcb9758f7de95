"""Forms in which the steps for arrays show their expressions."""

from sympy import Expr

from derive.algebra.rational import combine_fractions
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs
from derive.display import (
    Math,
    WithVectors,
)
from derive.ir.reductions import count_nodes
from derive.models.model import Model


def shorten_derivative(expr: Expr) -> Expr:
    """Return the shortest form of a derivative, in which y (1 − s) − (1 − y) s has become y − s."""
    return min(
        combine_fractions(normalize_sigmoid_signs(expr), None),
        normalize_sigmoid_signs(expr),
        expr,
        key=count_nodes,
    )


def apply_matrix_notation(math: Math, model: Model) -> Math:
    """Return `math` with each sum over a vector of coefficients as a norm or an inner product."""
    axes = {array.axes[1] for array in model.data if len(array.axes) == 2}
    return WithVectors(math, frozenset(axes - {factor.plate for factor in model.likelihood}))

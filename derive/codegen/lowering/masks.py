"""Lowers a product with a `Mask` to a selection, so that masked rows cannot contribute a NaN."""

from sympy import And, Expr, Mul, S

from derive.algebra.rewrites.logarithms import select
from derive.ir.functions import Indicator, Mask
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


def apply_masks(product: Expr) -> Expr:
    """Return `product` with its masks as a condition on the factors along their axes."""
    factors = Mul.make_args(product)
    masks = [factor for factor in factors if isinstance(factor, Mask)]
    if not masks:
        return product
    condition = And(*(mask.args[0] for mask in masks))
    axes = get_free_axes(condition)
    others = [factor for factor in factors if factor not in masks]
    # An entry of a matrix is finite, and stays outside so that its sum is a matrix product.
    masked = [
        factor
        for factor in others
        if (own := get_free_axes(factor)) & axes and (own == axes or not _is_entry(factor))
    ]
    if not masked:
        return product
    rest = (factor for factor in others if factor not in masked)
    return Mul(*rest, select((Mul(*masked), condition), (S.Zero, True)))


def _is_entry(factor: Expr) -> bool:
    return isinstance(factor, Gather | Indicator)

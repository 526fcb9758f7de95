"""Finds the vectors of parameters in which an objective has a diagonal Hessian."""

from collections.abc import Collection, Sequence

from sympy import Expr, Symbol

from derive.codegen.lowering.sharing import depends_on
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


def find_diagonal_blocks(objective: Expr, parameters: Sequence[Symbol]) -> dict[Symbol, int]:
    """Number the sets of vectors on one axis of which each term holds only one position."""
    by_size: dict[Expr, list[Symbol]] = {}
    for parameter in parameters:
        if isinstance(parameter, Gather) and len(parameter.axes) == 1:
            by_size.setdefault(parameter.axes[0].size, []).append(parameter)
    blocks = (vectors for vectors in by_size.values() if _is_separable(objective, vectors))
    return {vector: number for number, vectors in enumerate(blocks) for vector in vectors}


def _is_separable(expr: Expr, vectors: Collection[Symbol]) -> bool:
    if not depends_on(expr, vectors):
        return True
    operands = [operand for operand in expr.args if depends_on(operand, vectors)]
    if expr.is_Add or (expr.is_Mul and len(operands) == 1):
        return all(_is_separable(operand, vectors) for operand in operands)
    if not isinstance(expr, ReduceSum | ReduceMean):
        return False
    subscripts = {each.subscripts[0] for each in expr.atoms(Gather) if depends_on(each, vectors)}
    inner = (each for each in expr.body.atoms(Reduce) if depends_on(each, vectors))
    bound_axes = {axis for reduction in inner for axis in reduction.binds}
    if len(subscripts) == 1 and not isinstance(subscript := subscripts.pop(), int):
        axes = get_free_axes(subscript)
        if expr.axis in axes and axes.isdisjoint(bound_axes):
            return True
    return _is_separable(expr.body, vectors)

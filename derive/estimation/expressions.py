"""The estimates of a derivation as self-contained SymPy expressions."""

from sympy import Expr, Function, Symbol

from derive.algebra.conversion import to_sympy
from derive.derivation import ClosedFormStage, Derivation, OptimizationStage
from derive.ir.substitution import substitute_variables
from derive.ir.variables import get_name


def inline_estimates(derivation: Derivation) -> dict[Symbol, Expr]:
    """Each estimate with the earlier ones written out, so that it holds no parameter."""
    values: dict[Symbol, Expr] = {}
    for stage in derivation.stages:
        if isinstance(stage, ClosedFormStage):
            values[stage.parameter] = substitute_variables(stage.shown, values)
        elif isinstance(stage, OptimizationStage):
            objective = substitute_variables(stage.objective, values)
            values |= {p: Function("argmax")(objective, p) for p in stage.parameters}
    return values


def convert_estimates(derivation: Derivation) -> dict[str, Expr]:
    """For EM they are those of the M step, in terms of the responsibilities."""
    values = inline_estimates(stage.update if (stage := derivation.fixed_point) else derivation)
    return {get_name(p): to_sympy(values[p]) for p in derivation.model.parameters if p in values}

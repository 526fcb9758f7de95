"""Gathers the large terms of a log-likelihood that cancel as a shape parameter grows.

Gamma data that agree to six digits have a shape near 1e12. Terms such as k·log(k) are then 1e13
times the size of their sum, and their rounding would hide the maximum.
"""

from collections.abc import Sequence

from sympy import Add, Expr, Function, S, Symbol, expand_mul, log, loggamma

from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.variables import contains_any


class Stirling(Function):
    """`Stirling(order, z)` is that derivative of log Γ(z) − z·log(z) + z."""

    def fdiff(self, argindex: int = 2) -> Expr:
        return Stirling(self.args[0] + 1, self.args[1])


class LogGap(Reduce):
    """The log of the mean less the mean of the logs."""


def cancel_stirling_terms(objective: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Return `objective` up to a constant, with the terms that Stirling's formula cancels
    removed."""
    rewritten = _apply_stirling(objective)
    if rewritten == objective:
        return objective
    for inside in (each.args[0] for each in objective.atoms(log)):
        if isinstance(inside, ReduceSum | ReduceMean) and not contains_any(inside, parameters):
            rewritten = rewritten.xreplace(_rewrite_with_log_gap(inside))
    before, after = (
        [term for term in Add.make_args(expand_mul(each)) if contains_any(term, parameters)]
        for each in (objective, rewritten)
    )
    return Add(*after) if len(after) < len(before) else objective


def _apply_stirling(expr: Expr) -> Expr:
    shapes = (each.args[0] for each in expr.atoms(loggamma) if each.args[0].is_Symbol)
    return expr.xreplace({loggamma(z): Stirling(0, z) + z * log(z) - z for z in shapes})


def _rewrite_with_log_gap(total: Reduce) -> dict[Expr, Expr]:
    """Return substitutions that express log Σ and Σ log through the log of the mean."""
    body, index = total.args
    base, power = body.as_base_exp()
    log_mean = log(ReduceMean(body, index))
    return {
        log(total): log_mean + (log(index.size) if isinstance(total, ReduceSum) else S.Zero),
        ReduceSum(log(base), index): index.size * (log_mean - LogGap(body, index)) / power,
    }

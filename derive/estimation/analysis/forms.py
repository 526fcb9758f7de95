"""Putting a formula into the form that is both shortest to read and most accurate to compute."""

from collections.abc import Collection

from sympy import Add, Expr, Mul, S, Symbol, log

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import combine_fractions, is_negative
from derive.algebra.sums import is_level_mean, map_sums, separate
from derive.estimation.problem import Problem
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum, count_nodes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any


def build_ratio(top: Expr, bottom: Expr, problem: Problem, parameter: Symbol) -> Expr:
    """`top / bottom`, tidily. Where other unknowns enter linearly, each gets its own term."""
    others = select_scalars(problem.get_other_unknowns(parameter))
    top, bottom = (
        center_sums(_hoist_linear_unknowns(part, problem, others), problem)
        for part in (top, bottom)
    )
    if contains_any(top, others) and not contains_any(bottom, others):
        terms = separate(top, others, problem.assumptions)
        if len(terms) > 1 and all(key is S.One or key in others for key in terms):
            return Add(*(key * _divide(factor, bottom) for key, factor in terms.items()))
    return _divide(top, bottom)


def select_scalars(symbols: Collection[Symbol]) -> tuple[Symbol, ...]:
    """Those that may leave a sum: an entry of a vector is bound by it."""
    return tuple(symbol for symbol in symbols if not isinstance(symbol, Gather))


def center_sums(expr: Expr, problem: Problem) -> Expr:
    """Put an estimate back into the sum that it is subtracted from: Σ(x − â), not Σx − n â."""
    terms = Add.make_args(expr)
    statistics = [
        s for term in terms for s in Mul.make_args(term) if isinstance(s, ReduceSum | ReduceMean)
    ]
    plain = [term for term in terms if not term.has(Reduce)]
    if len({s.axis for s in statistics}) != 1 or not contains_any(Add(*plain), problem.solved):
        return expr
    index = statistics[0].axis
    each = {s: s.body * (index.size if isinstance(s, ReduceSum) else 1) for s in statistics}
    for kind, scale in ((ReduceMean, S.One), (ReduceSum, index.size)):
        body = Add(*(term.xreplace(each) / scale for term in terms))
        if index.size not in body.free_symbols:
            varying = [term for term in Add.make_args(body) if index in get_free_axes(term)]
            sign = -1 if all(map(is_negative, varying)) else 1
            return sign * kind(_combine_logs(sign * body), index)
    return expr


def collect_unknowns(expr: Expr, unknowns: Collection[Symbol], assumptions: Assumptions) -> Expr:
    """Gather each bracket by the unknowns in it: y − ȳ − b t + b t̄ is y − ȳ − b (t − t̄)."""
    if not contains_any(expr, unknowns) or not expr.args or not isinstance(expr, Expr):
        return expr
    if expr.is_Add and get_free_axes(expr):
        terms = separate(expr, unknowns, assumptions, expand=False)
        if all(key is S.One or key in unknowns for key in terms):
            return Add(*(_multiply_signed(key, factor) for key, factor in terms.items()))
    return expr.func(*(collect_unknowns(part, unknowns, assumptions) for part in expr.args))


def _multiply_signed(key: Expr, factor: Expr) -> Expr:
    varying = [t for t in Add.make_args(factor) if get_free_axes(t) and not is_level_mean(t)]
    if key is not S.One and varying and all(map(is_negative, varying)):
        return Mul(-1, key, -factor)
    return key * factor


def _divide(top: Expr, bottom: Expr) -> Expr:
    whole = combine_fractions(top / bottom)
    if whole.has(ReduceSum) and whole.has(ReduceMean):  # Σwy / Σw rather than Σwy / (n w̄).
        in_sums = whole.xreplace(
            {m: ReduceSum(*m.args) / m.axis.size for m in _find_outer_means(whole)}
        )
        whole = min(whole, combine_fractions(in_sums), key=count_nodes)
    if bottom.is_Add or not top.is_Add:
        return whole
    return min(whole, Add(*(term / bottom for term in top.args)), key=count_nodes)


def _find_outer_means(expr: Expr) -> set[ReduceMean]:
    return set(expr.atoms(ReduceMean)).difference(
        *(part.atoms(ReduceMean) for part in expr.atoms(ReduceSum))
    )


def _hoist_linear_unknowns(expr: Expr, problem: Problem, others: tuple[Symbol, ...]) -> Expr:
    """Move the other unknowns out of the sums in which they are linear."""

    def hoist(part: Reduce) -> Expr:
        terms = separate(part.body, others, problem.assumptions, expand=False)
        if not all(key is S.One or key in others for key in terms):
            return part
        return Add(*(key * part.func(factor, part.axis) for key, factor in terms.items()))

    return problem.reduce_sums(map_sums(expr, hoist)) if contains_any(expr, others) else expr


def _combine_logs(body: Expr) -> Expr:
    """log x − log m as log(x/m), which is exact where the two are close."""
    parts = [term.as_coeff_Mul() for term in Add.make_args(body)]
    if len(parts) == 2 and all(isinstance(f, log) and abs(number) == 1 for number, f in parts):
        return log(Mul(*(f.args[0] ** number for number, f in parts)))
    return body

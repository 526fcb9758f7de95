"""The gradient and Hessian of an objective, arranged as few and simple sums."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sympy import Add, Basic, Expr, Mul, Pow, S, Symbol, exp, log

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.matrices import build_inverse
from derive.algebra.rewrites.formulas import Shift
from derive.algebra.sums import make_mean, make_sum, map_sums
from derive.codegen.lowering.sharing import depends_on, group_by_axes, make_temporary
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import Mahalanobis, Reduce, ReduceMax, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex
from derive.ir.variables import Gather, get_name


class Derivatives(NamedTuple):
    terms: list[Expr]  # They sum to the objective, and their sizes bound its rounding error.
    gradient: list[Expr]
    hessian: list[Expr]  # The upper triangle, by rows.
    axes: list[tuple[Axis, ...]]  # Those of each entry of `gradient`, then of `hessian`.


def compute_derivatives(
    objective: Expr,
    parameters: Sequence[Symbol],
    assumptions: Assumptions,
    blocks: Mapping[Symbol, int] | None = None,
) -> Derivatives:
    """Differentiate twice. Between vectors in one of `blocks`, only the diagonal is computed."""
    # The value does not change with a shift, so a shift is a constant to differentiation.
    shifts = list(objective.atoms(Shift))
    frozen = {
        each: make_temporary(f"<shift {k}>", get_free_axes(each)) for k, each in enumerate(shifts)
    }
    thawed = {symbol: ReduceMax(*shift.args) for shift, symbol in frozen.items()}
    terms = Add.make_args(
        _distribute_products(
            _arrange_sums(_expand_quadratic_forms(objective.xreplace(frozen), parameters)),
            parameters,
        )
    )
    value = Add(*terms)
    gradient = [_arrange_sums(differentiate(value, parameter)) for parameter in parameters]
    hessian, axes = [], list(map(_get_axes, parameters))
    for k, (first, derivative) in enumerate(zip(parameters, gradient, strict=True)):
        for second in parameters[k:]:
            if blocks and first in blocks and blocks[first] == blocks.get(second):
                entry = Gather(get_name(second), *_get_axes(first))
                axes.append(_get_axes(first))
            else:
                entry = make_second_entry(second, derivative, first)
                axes.append(_get_axes(first) + _get_axes(entry))
            hessian.append(_arrange_sums(_merge_indicators(differentiate(derivative, entry))))

    def finalize(exprs: Sequence[Expr]) -> list[Expr]:
        merged = (_merge_products(expr).xreplace(thawed) for expr in exprs)
        return [_share_logs(expr, parameters, assumptions) for expr in merged]

    return Derivatives(finalize(terms), finalize(gradient), finalize(hessian), axes)


def _get_axes(parameter: Symbol) -> tuple[Axis, ...]:
    return parameter.axes if isinstance(parameter, Gather) else ()


def _merge_indicators(expr: Expr) -> Expr:
    squares = (each for each in expr.atoms(Pow) if isinstance(each.base, Indicator))
    return expr.xreplace({each: each.base for each in squares if each.exp.is_positive})


def _expand_quadratic_forms(expr: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Rewrite rᵀS⁻¹r as Σ_j r_j Σ_l P_jl r_l, where S is known and P solves S P = I."""

    def expand_distance(distance: Mahalanobis) -> Expr:
        gap, row, column, matrix = distance.args
        if depends_on(matrix, parameters):
            return distance
        precision = build_inverse(matrix, row, column)
        return ReduceSum(gap * ReduceSum(precision * reindex(gap, row, column), column), row)

    return expr.replace(lambda part: isinstance(part, Mahalanobis), expand_distance)


def _distribute_products(expr: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Expand the outer products of `expr` within which terms in the parameters may cancel."""
    if expr.is_Add:
        return Add(*(_distribute_products(term, parameters) for term in expr.args))
    for factor in expr.args if expr.is_Mul else ():
        varying = [term for term in Add.make_args(factor) if depends_on(term, parameters)]
        # A sum may cancel against a constant too, as in Σ exp(b·x) − n.
        if factor.is_Add and (varying[1:] or any(isinstance(t, ReduceSum) for t in varying)):
            others = [other for other in expr.args if other is not factor]
            return _distribute_products(
                Add(*(Mul(term, *others) for term in factor.args)), parameters
            )
    return expr


def make_second_entry(parameter: Symbol, derivative: Expr, first: Symbol) -> Symbol:
    """Return the entry to differentiate by next, on new axes that sort after those of `first`."""
    if not (isinstance(parameter, Gather) and isinstance(first, Gather)):
        return parameter
    prefix = max(axis.letter for axis in first.axes)
    fresh: list[Axis] = []
    for axis in parameter.axes:
        fresh.append(make_fresh_axis(axis, derivative, *fresh))
    return Gather(parameter.base, *(axis.rename(prefix + axis.letter) for axis in fresh))


def _arrange_sums(expr: Expr) -> Expr:
    def arrange(part: Reduce) -> Expr:
        body = Add(*_iter_terms(part.body, part.axis))
        return (make_mean if isinstance(part, ReduceMean) else make_sum)(body, part.axis)

    return map_sums(expr, arrange)


def _iter_terms(body: Expr, index: Axis) -> Iterator[Expr]:
    """Yield the terms of a summand, with numeric content extracted so that equal factors match, and
    with X_ij·a + X_ij·b expanded so that each term is a matrix product."""
    for term in Add.make_args(body):
        factors = list(Mul.make_args(term))
        wide = next((each for each in factors if _is_wide_sum(each, index)), None)
        if wide is None:
            yield Mul(*(*_split_content(factor) for factor in factors))
        else:
            factors.remove(wide)
            yield from _iter_terms(Add(*(Mul(part, *factors) for part in wide.args)), index)


def _is_wide_sum(factor: Expr, index: Axis) -> bool:
    along = factor.is_Add and all(index in get_free_axes(term) for term in factor.args)
    return along and len(get_free_axes(factor)) > 1


def _split_content(factor: Expr) -> tuple[Expr, Expr]:
    base, power = factor.as_base_exp()
    if not (base.is_Add and power.is_Integer):
        return S.One, factor
    content, rest = base.primitive()
    if rest.could_extract_minus_sign():
        content, rest = -content, -rest
    return content**power, rest**power


def _merge_products(expr: Expr) -> Expr:
    """Rewrite Σ a_i X_ij + Σ b_i X_ij as Σ (a_i + b_i) X_ij, which is one matrix product."""
    others = []
    alike: dict[ReduceSum, list[Expr]] = {}
    for term in Add.make_args(expr):
        number, rest = term.as_coeff_Mul()
        if isinstance(rest, ReduceSum) and get_free_axes(rest):
            weight = group_by_axes(rest.body).get(frozenset(rest.binds), S.One)
            alike.setdefault(ReduceSum(rest.body / weight, rest.axis), []).append(number * weight)
        else:
            others.append(term)
    sums = (ReduceSum(key.body * Add(*weights), key.axis) for key, weights in alike.items())
    return Add(*others, *sums)


def _share_logs(expr: Expr, parameters: Sequence[Symbol], assumptions: Assumptions) -> Expr:
    """Rewrite x^k as exp(k log x), since the derivatives need that logarithm as well."""

    def is_raised(part: Basic) -> bool:
        raised = isinstance(part, Pow) and depends_on(part.exp, parameters)
        return raised and bool(get_free_axes(part.base)) and assumptions.is_positive(part.base)

    return expr.replace(is_raised, lambda part: exp(part.exp * log(part.base), evaluate=False))

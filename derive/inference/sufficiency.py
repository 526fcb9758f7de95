"""Sufficient statistics, by the factorisation theorem."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import methodcaller

from sympy import Abs, Add, Basic, Eq, Expr, Mul, S, Symbol, expand_mul

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.rational import is_zero
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs, rewrite_in_logits
from derive.algebra.sums import make_extremum, separate
from derive.derivation import Derivation
from derive.distributions.protocol import map_bounds
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions
from derive.estimation.preparation import prepare_log_density
from derive.estimation.solver.separation import get_factor_parts
from derive.inference.expectation import NoClosedFormError
from derive.ir.axes import Axis, Position, Selection
from derive.ir.domains import BINARY
from derive.ir.functions import Indicator
from derive.ir.reductions import Mahalanobis, ReduceMax, ReduceMin, ReduceSum
from derive.ir.substitution import find_subscripts, get_free_axes, reindex
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import Factor, Model
from derive.models.variable import Role

# A function of the parameters, the function of one row that it multiplies, and if that is drawn.
type _Summand = tuple[Basic, Expr, bool]


@dataclass(frozen=True)
class Sufficiency:
    """Jointly sufficient statistics; empty if none shorter than the sample was found."""

    statistics: tuple[Expr, ...]


def derive_sufficiency(derivation: Derivation) -> Sufficiency:
    model, assumptions = derivation.model, collect_assumptions(derivation.model)
    if not model.data:
        return Sufficiency(())
    try:
        found = (*_iter_statistics(factor, model, assumptions) for factor in model.likelihood)
        return Sufficiency(tuple(dict.fromkeys(found)))
    except NoClosedFormError, DeriveError:
        return Sufficiency(())


def _iter_statistics(factor: Factor, model: Model, assumptions: Assumptions) -> Iterator[Expr]:
    index = factor.plate
    if factor.is_coupled:
        raise NoClosedFormError
    if index is None:
        yield factor.variable
        return
    factor, model, labels = _fix_labels(factor, index, model)
    drawn = {get_name(each.variable) for each in model.likelihood}

    def select_rows(coefficient: Basic) -> Axis:
        """Return the rows on which `coefficient` has the value that it has at the fixed levels."""
        used = find_subscripts(coefficient)
        return index.select(*(each for position, each in labels.items() if position in used))

    for kind, body, bound in _iter_extrema(factor, index, model, assumptions):
        rows = select_rows(bound)
        extremum = make_extremum(kind, reindex(body, index, rows), rows, assumptions)
        yield _strip_known_terms(extremum, {factor.variable})
    if factor.density.has(Mahalanobis):
        candidates = _iter_normal_summands(factor, index, model)
    else:
        has_random_rows = any(s.label.base in drawn for s in (*index.selections, *labels.values()))
        candidates = _iter_summands(factor, index, model, assumptions, has_random_rows)
    summands: list[tuple[Expr, Axis]] = []
    for key, term, is_random in candidates:
        rows = select_rows(key)
        is_needed = is_random or any(each.label.base in drawn for each in rows.selections)
        if is_needed and contains_any(term, model.parameters):
            raise NoClosedFormError
        if is_needed and not any(rows == axis and is_zero(term - t) for t, axis in summands):
            summands.append((term, rows))
    for term, rows in sorted(summands, key=lambda summand: len(str(summand[0]))):
        yield (
            _count_rows(rows, model)
            if term is S.One
            else ReduceSum(reindex(term, index, rows), rows)
        )


def _fix_labels(
    factor: Factor, plate: Axis, model: Model
) -> tuple[Factor, Model, dict[Position, Selection]]:
    """Replace mu[g_i] by the entry at a fixed level, and return the rows that have each level."""
    declared = {get_name(parameter): parameter for parameter in model.parameters}
    entries: dict[Symbol, Symbol] = {}
    labels: dict[Position, Selection] = {}
    for entry in sorted(iter_references(get_factor_parts(factor)), key=str):
        if entry.labels and entry.base in declared:
            subscripts = list(entry.subscripts)
            for number, axis in enumerate(declared[entry.base].subscripts):
                if isinstance(label := subscripts[number], Gather):
                    selection = Selection(reindex(label, plate, plate.parent), axis, axis)
                    is_new = labels.setdefault(Position(axis), selection) == selection
                    if not is_new or label.free_axes != {plate}:
                        raise NoClosedFormError
                    subscripts[number] = Position(axis)
            entries[entry] = Gather(entry.base, *subscripts)
    replace_entries = methodcaller("xreplace", entries)
    fixed = replace(
        factor,
        distribution=factor.distribution.map_expressions(replace_entries),
        density=replace_entries(factor.density),
        support=map_bounds(factor.support, replace_entries),
    )
    return (
        fixed,
        model.replace_variables(Role.PARAMETER, (*model.parameters, *entries.values())),
        labels,
    )


def _count_rows(rows: Axis, model: Model) -> Expr:
    """Return the size of `rows`, in the form in which the label's own factor has it."""
    (label, level, _), *others = rows.selections
    if others or label.lag:
        return rows.size
    is_binary = model.get_domain(label) == BINARY
    return ReduceSum(
        label if is_binary else Indicator(Eq(label, level, evaluate=False)), rows.parent
    )


def _iter_normal_summands(factor: Factor, index: Axis, model: Model) -> Iterator[_Summand]:
    x, both = factor.variable, Basic(*factor.arguments.values())
    mean, covariance = factor.arguments["mean"], factor.arguments["covariance"]
    if index in get_free_axes(both):
        raise NoClosedFormError
    yield both, S.One, False
    if mean != 0:
        yield both, x, True
    if contains_any(covariance, model.parameters):
        yield covariance, x * x.replace_axis(*factor.density.atoms(Mahalanobis).pop().binds), True


def _iter_extrema(
    factor: Factor, index: Axis, model: Model, assumptions: Assumptions
) -> Iterator[tuple[type[ReduceMax | ReduceMin], Expr, Expr]]:
    """Yield the kind, the body and the bound of each extremum that the support must contain."""
    low, high = factor.support.low, factor.support.high
    if low == -high and contains_any(high, model.parameters) and not get_free_axes(high):
        yield ReduceMax, Abs(factor.variable), high
        return
    for end, kind in ((low, ReduceMin), (high, ReduceMax)):
        if contains_any(end, model.parameters):
            terms = separate(end, model.parameters, assumptions)
            gap = factor.variable - terms.pop(S.One, S.Zero)
            scale = Mul(
                *(coefficient for coefficient in terms.values() if get_free_axes(coefficient))
            )
            if any(map(get_free_axes, terms)) or (
                scale != 1 and (len(terms) > 1 or not assumptions.is_positive(scale))
            ):
                raise NoClosedFormError
            yield kind, gap / scale, end


def _iter_summands(
    factor: Factor, index: Axis, model: Model, assumptions: Assumptions, has_random_rows: bool
) -> Iterator[_Summand]:
    drawn = {get_name(each.variable) for each in model.likelihood}
    if factor.observed is not None:
        drawn |= set(map(get_name, factor.observed.free_symbols))
    random = {s for s in factor.density.atoms(Gather) if s.base in drawn}
    log_density = prepare_log_density(
        ReduceSum(
            normalize_sigmoid_signs(rewrite_in_logits(take_log(factor.density, assumptions))), index
        ),
        model.parameters,
        assumptions,
    )
    terms = _separate_log_density(expand_logs(log_density, assumptions), index, model, assumptions)
    if has_random_rows:  # The 1 in 1 − x_i then adds up to a count, which is a statistic too.
        terms = (*((key, part) for part in Add.make_args(expand_mul(c))) for key, c in terms)
    for key, coefficient in terms:
        if contains_any(key, random):
            raise NoClosedFormError
        if key is S.One:
            continue
        varying = Mul(*(part for part in Mul.make_args(key) if index in get_free_axes(part)))
        if contains_any(coefficient, random):
            term = _strip_known_terms(coefficient, random) * _get_design_row(varying, model)
            yield key, term, True
        elif varying is S.One:
            parts = Mul.make_args(coefficient)
            yield key, Mul(*(part for part in parts if index in get_free_axes(part))), False
        else:
            yield key, varying, False


def _separate_log_density(
    log_density: Expr, index: Axis, model: Model, assumptions: Assumptions
) -> Iterator[tuple[Expr, Expr]]:
    """Yield each function of the parameters in one row's log density, with its coefficient."""
    sums = {total: total.body for total in log_density.atoms(ReduceSum) if total.axis == index}
    body = log_density.xreplace(sums)
    for term in Add.make_args(body):
        if isinstance(term, ReduceSum) and term.axis != index:  # Over categories or dimensions.
            body += term.body - term
    yield from separate(body, model.parameters, assumptions, index).items()


def _get_design_row(varying: Expr, model: Model) -> Expr:
    """Σ y_i (Σ X_ij β_j) is a function of β and of Σ X_ij y_i."""
    if varying is S.One:
        return varying
    row = (
        varying.body.as_independent(*model.parameters)[0]
        if isinstance(varying, ReduceSum)
        else None
    )
    if not isinstance(row, Gather):
        raise NoClosedFormError
    return row


def _strip_known_terms(expr: Expr, random: set[Symbol]) -> Expr:
    """Return `expr` without the terms and constant factors that are free of `random`."""
    if expr.is_Add:
        terms = [term for term in expr.args if contains_any(term, random)]
        if len(terms) == 1:
            return _strip_known_terms(terms[0], random)
        total = Add(*terms).as_content_primitive()[1]
        return -total if total.could_extract_minus_sign() else total
    if expr.is_Mul:
        kept = [f for f in expr.args if contains_any(f, random) or get_free_axes(f)]
        return _strip_known_terms(kept[0], random) if len(kept) == 1 else Mul(*kept)
    return expr

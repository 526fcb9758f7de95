"""Centers the covariates of a linear predictor, so that a search is invariant to their origin."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sympy import Add, Expr, S, Symbol, default_sort_key

from derive.codegen.lowering.optimization.hints import is_column
from derive.codegen.lowering.scheduling import Schedule
from derive.codegen.lowering.sharing import depends_on, make_temporary
from derive.ir.domains import REAL, Domain
from derive.ir.reductions import ReduceMean
from derive.ir.substitution import get_free_axes, substitute_variables
from derive.ir.variables import Gather


class CenteredPredictor(NamedTuple):
    """a + b·t_i, written about the mean of t as level + b·(t_i − t̄), where level = a + offset."""

    written: Expr
    centered: Expr
    intercept: Symbol
    level: Symbol
    offset: Expr


def iter_centered_predictors(
    objective: Expr,
    ranges: Mapping[Symbol, Domain],
    schedule: Schedule,
    fixed_names: Collection[str],
) -> Iterator[CenteredPredictor]:
    """Yield the predictors with a free intercept, whose Hessian is ill-conditioned far from t =
    0."""
    scalars = {each for each in ranges if not isinstance(each, Gather)}
    # An intercept is a scalar, or a vector that labels index, as in a[g_i].
    vectors = {
        each.base: each for each in ranges if isinstance(each, Gather) and len(each.axes) == 1
    }
    declared: dict[Symbol, Symbol] = {each: each for each in scalars}
    for entry in objective.atoms(Gather):
        if entry.labels and entry.base in vectors and entry.base not in fixed_names:
            declared[entry] = vectors[entry.base]
    free = {each for each in declared.values() if ranges[each] == REAL}
    for written in sorted(objective.atoms(Add), key=default_sort_key):
        terms = [(term, *term.as_independent(*declared, as_Add=False)) for term in written.args]
        intercepts = [
            (own, by) for _, by, own in terms if declared.get(own) in free and by.is_Number
        ]
        # A scalar intercept is preferred, since the labelled ones are then relative to it.
        intercepts = [pair for pair in intercepts if pair[0] in scalars] or intercepts
        coefficients = [
            (term, own, by)
            for term, by, own in terms
            if own in scalars and not depends_on(by, ranges) and is_column(by, schedule.samples)
        ]
        if len(intercepts) != 1 or not coefficients:
            continue
        ((entry, sign),) = intercepts
        intercept = declared[entry]
        if any(own == intercept for _, own, _ in coefficients):
            continue  # In a + a·t_i, the offset would depend on the parameter that it replaces.
        free -= {intercept, *(own for _, own, _ in coefficients)}
        level = make_temporary(schedule.names.make_unique("level"), get_free_axes(intercept))
        centered = written + sign * (substitute_variables(entry, {intercept: level}) - entry)
        offset = S.Zero
        for term, coefficient, by in coefficients:
            mean = schedule.lower(ReduceMean(by / sign, *get_free_axes(by)))
            centered += coefficient * (by - sign * mean) - term
            offset += coefficient * mean
        yield CenteredPredictor(written, centered, intercept, level, offset)

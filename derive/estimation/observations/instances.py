"""The likelihood at the stated data, as a model that has no data left in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sympy import Add, Basic, Expr, Ge, Gt, S, exp

from derive.algebra.assumptions import get_slack
from derive.algebra.sums import hoist_from_sums, make_extremum
from derive.display import list_phrases
from derive.distributions.typed import Typed
from derive.errors import DeriveError
from derive.estimation.observations.evaluation import Observations
from derive.estimation.preparation import reduce_to_statistics
from derive.estimation.problem import Problem
from derive.ir.domains import REAL
from derive.ir.reductions import Reduce, ReduceMin
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import PLACEHOLDER, Model
from derive.models.variable import Role
from derive.printing.text import format_text

_MAX_LOG_CONSTANT = 14  # A constant factor beyond 10⁶ is left out of the page.


@dataclass(frozen=True)
class Instance:
    """If not `is_complete`, `log_likelihood` lacks a constant that is unknown or too long."""

    model: Model
    log_likelihood: Expr
    is_complete: bool


def build_instance(
    problem: Problem, log_likelihood: Expr, observations: Observations
) -> Instance | None:
    """Return `log_likelihood` at the stated data, or None if listed data leave it a sum over rows.

    Raises `DeriveError` if the summaries are not sufficient statistics.
    """
    model, is_summary = problem.model, not problem.model.observed_data
    statistics = reduce_to_statistics(log_likelihood, model, problem.assumptions)
    if not is_summary and not model.has_single_observation and _has_rows(statistics, model):
        return None  # Σ(x − μ)² is solved in letters, and the numbers go in at the end.
    hoisted = problem.reduce_sums(
        hoist_from_sums(statistics, model.parameters, problem.assumptions)
    )
    has_arrays = any(isinstance(each, Gather) for each in model.parameters + model.constants)
    if has_arrays or _has_rows(hoisted, model):
        if is_summary:
            message = "this likelihood depends on the data through more than these summaries"
            raise DeriveError(message, hint="list the observations, as in x = [5, 6, 4]")
        return None
    terms = Add.make_args(observations.evaluate(hoisted))
    requirements = tuple(_evaluate_constraints(problem, observations))
    essential = Basic(*requirements, *(t for t in terms if contains_any(t, model.parameters)))
    if missing := sorted(observations.find_unknowns(essential), key=str):
        if is_summary:
            raise DeriveError(format_text(t"the likelihood also needs {list_phrases(missing)}"))
        return None
    known = [term for term in terms if not observations.find_unknowns(term)]
    if Add(*known).has(S.NaN, S.ComplexInfinity, S.NegativeInfinity):
        return None
    constant = Add(*(term for term in known if term.is_number))
    if not is_summary and abs(constant) > _MAX_LOG_CONSTANT:
        known = [term for term in known if not term.is_number]
    factor = replace(model.likelihood[0], variable=PLACEHOLDER, plates=())
    instance = replace(
        model.replace_variables(Role.OBSERVED, ()),
        likelihood=(factor.replace_distribution(Typed(PLACEHOLDER, exp(Add(*known)), REAL)),),
        requirements=requirements,
        observed_data={},
        observed_statistics={},
    )
    return Instance(instance, Add(*known), len(known) == len(terms))


def _has_rows(expr: Expr, model: Model) -> bool:
    """Return whether a reduction over the data in `expr` holds a parameter."""
    return any(contains_any(part, model.parameters) for part in expr.atoms(Reduce))


def _evaluate_constraints(problem: Problem, observations: Observations) -> Iterator[Basic]:
    """Yield each constraint at the observation for which it is tightest."""
    for relation in problem.constraints:
        if not get_free_axes(relation):
            yield observations.evaluate(relation)
            continue
        slack, is_strict = get_slack(relation)
        for axis in get_free_axes(slack):
            slack = make_extremum(ReduceMin, slack, axis, problem.assumptions)
        yield (Gt if is_strict else Ge)(observations.evaluate(slack), 0, evaluate=False)

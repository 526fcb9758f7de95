"""Arrays with no closed form, as in logistic regression: a numerical search."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Add, Expr, Symbol

from derive.algebra.curvature import is_affine
from derive.algebra.logs import take_log
from derive.algebra.rewrites.logistic import rewrite_in_logits
from derive.derivation import Guarantee, OptimizationStage, Step
from derive.display import Sentence, WholeArray, list_phrases
from derive.errors import DeriveError
from derive.estimation.analysis.scaling import find_scaled_part
from derive.estimation.analysis.unimodality import prove_unimodal
from derive.estimation.objective import has_moving_support
from derive.estimation.problem import Problem, Solution
from derive.estimation.strategies.arrays.gradients import SearchExplanation
from derive.estimation.strategies.arrays.predictor import (
    Predictor,
    find_predictor,
    is_evidently_concave,
    is_matrix_product,
)
from derive.estimation.strategies.arrays.softmax import find_softmax_regression
from derive.estimation.strategies.arrays.squares import is_unconstrained
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, select_terms


def search_arrays(problem: Problem, vector: Gather) -> Solution:
    _require_searchable(problem)
    problem, objective = _drop_scale_parameters(problem, vector)
    unknowns, predictor = problem.unknowns, find_predictor(problem, vector)
    softmax = find_softmax_regression(problem)
    explanation = SearchExplanation(problem, predictor, softmax)
    proof = _prove_concavity(problem, predictor, softmax is not None)
    if proof is None and unknowns[1:] and (scalar_problem := _as_scalars(problem)):
        proof = prove_unimodal(scalar_problem)
    reason = (
        t"{proof}, so any local maximum is the global one."
        if proof is not None
        else "The objective is not known to be concave, so it may have several local maxima. "
        "The estimate is the highest of them, which is found by comparing them numerically."
    )
    stage = OptimizationStage(
        unknowns,
        select_terms(objective, unknowns),
        {unknown: problem.model.get_domain(unknown) for unknown in unknowns},
        proof is not None,
        tuple(relation for relation in problem.constraints if contains_any(relation, unknowns)),
    )

    def explain() -> Iterator[Step]:
        yield from explanation.iter_steps()
        yield Step("Maximum", reason)

    guarantee: Guarantee = "global" if proof else "numerical"
    return Solution(
        (stage,), explain, reason, guarantee=guarantee, results=explanation.build_results()
    )


def _require_searchable(problem: Problem) -> None:
    model = problem.model
    for array in (unknown for unknown in problem.unknowns if isinstance(unknown, Gather)):
        if array in model.covariances:
            raise DeriveError(
                f"cannot estimate the covariance matrix {array.base} here, because no closed "
                "form was found for the other parameters",
                hint=f"give it as a constant: known {array.base}",
            )
        own = model.get_domain(array)
        if array in model.simplexes and (
            own.low != 0 or own.high != 1 or problem.is_constrained(array)
        ):
            raise DeriveError(
                f"cannot maximise over probabilities {array.base} with further bounds"
            )


def _as_scalars(problem: Problem) -> Problem | None:
    """Return `problem` with each array as one scalar coefficient, if each is unconstrained and
    enters only as Xβ or as a[g]. Those are linear maps, so whatever is concave in the scalar, or in
    its ratio to a scale, is concave in the array or in its ratio."""
    objective, unknowns = problem.objective, list(problem.unknowns)
    for index, array in enumerate(problem.unknowns):
        if isinstance(array, Gather):
            coefficient = Symbol(array.base)
            uses = [part for part in objective.atoms(ReduceSum) if is_matrix_product(part, array)]
            uses += [
                entry
                for entry in objective.atoms(Gather)
                if entry.base == array.base and entry.labels and not entry.axes
            ]
            columns = {
                use: coefficient * Gather(f"<{array.base}{number}>", *get_free_axes(use))
                for number, use in enumerate(uses)
            }
            objective, unknowns[index] = objective.xreplace(columns), coefficient
            if contains_any(objective, {array}) or not is_unconstrained(problem, array):
                return None
    return replace(problem, objective=objective, unknowns=tuple(unknowns), unprofiled=None)


def _drop_scale_parameters(problem: Problem, vector: Gather) -> tuple[Problem, Expr]:
    """The problem without the unknowns that only scale it, as a variance does, and their factor."""
    sums = [part for part in problem.objective.atoms(ReduceSum) if contains_any(part, {vector})]
    rest = tuple(u for u in problem.unknowns if not any(contains_any(part, {u}) for part in sums))
    if (part := find_scaled_part(problem, rest)) is None:
        return problem, problem.objective
    return replace(problem, unknowns=problem.get_other_unknowns(*rest), unprofiled=None), part


def _prove_concavity(
    problem: Problem, predictor: Predictor | None, is_softmax: bool
) -> Sentence | None:
    unknowns = problem.unknowns
    if not all(r.is_Relational and is_affine(r.lhs - r.rhs, unknowns) for r in problem.constraints):
        return None
    if any(problem.model.get_domain(unknown).discrete for unknown in unknowns):
        return None
    claim = t"concave in {list_phrases(map(WholeArray, unknowns))}"
    prior = ", and the log prior is concave" * bool(problem.model.priors)
    if predictor and predictor.is_concave(problem):
        return (
            t"Each observation adds a concave function of its linear predictor{prior}. "
            t"The objective is therefore {claim}"
        )
    if is_evidently_concave(rewrite_in_logits(problem.objective), problem):
        if is_softmax:
            return (
                t"The logits are linear and a log-sum-exp is convex{prior}. "
                t"The objective is therefore {claim}"
            )
        return t"The objective is {claim}"
    if _has_natural_parameters(problem):
        return t"The log-likelihood of an exponential family is {claim}, its natural parameter"
    return None


def _has_natural_parameters(problem: Problem) -> bool:
    """Whether the unknowns meet the data only linearly: the rest is a log-partition function."""
    model = problem.model
    if problem.unprofiled or model.priors or has_moving_support(model):
        return False
    if any(factor.observed is not None for factor in model.likelihood):
        return False
    return all(
        is_affine(term, problem.unknowns) or not contains_any(term, {factor.variable})
        for factor in model.likelihood
        for term in Add.make_args(take_log(factor.density, problem.assumptions))
    )

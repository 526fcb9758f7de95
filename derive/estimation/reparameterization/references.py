"""Redundancies that are only a choice of reference level, as in a[g_i] + b[h_i] or a softmax.

If a shift of every entry of an array changes no probability, perhaps once another parameter takes
up the opposite shift, its first entry may be set to 0. Under a rescaling it may be set to 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sympy import Basic, Dummy, Expr, S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.labels import simplify_label_sums
from derive.algebra.logs import take_log
from derive.algebra.rational import is_zero
from derive.algebra.sums import reduce_sums
from derive.derivation import ClosedFormStage, Step
from derive.display import Math, Relation, WholeArray
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.preparation import build_problem
from derive.estimation.problem import Answer, Problem, add_hats
from derive.ir.domains import POSITIVE, REAL
from derive.ir.reductions import Mahalanobis
from derive.ir.substitution import get_free_axes, reindex, substitute_variables
from derive.ir.variables import Gather, contains_any, iter_references
from derive.models.model import Model, Reference
from derive.models.variable import Role


def find_references(model: Model, assumptions: Assumptions) -> tuple[Reference, ...]:
    """Return a reference for each array whose entries the likelihood determines only relatively."""
    if not any(isinstance(parameter, Gather) for parameter in model.parameters):
        return ()
    fixed = Basic(*model.requirements, *(prior.variable for prior in model.priors))
    fixed = Basic(fixed, *(*(f.support.low, f.support.high) for f in model.likelihood))
    free = [
        parameter
        for parameter in model.parameters
        if not contains_any(fixed, {parameter})
        and parameter not in model.simplexes + model.covariances
    ]
    logs = [take_log(factor.density, assumptions) for factor in model.likelihood]
    found: dict[Symbol, Reference] = {}
    for array in (each for each in reversed(free) if isinstance(each, Gather)):
        partners = sorted(
            (each for each in free if each != array and each not in found),
            key=lambda each: isinstance(each, Gather),
        )
        if reference := next(_iter_references_for(array, partners, logs, model), None):
            found[array] = reference
    return tuple(reversed(found.values()))


def _iter_references_for(
    array: Gather, partners: list[Symbol], logs: list[Expr], model: Model
) -> Iterator[Reference]:
    domain = model.get_domain(array).interior
    if domain not in (REAL, POSITIVE):
        return
    is_labelled = any(r.labels and r.base == array.base for r in iter_references(Basic(*logs)))
    is_on_plate = any(set(array.axes) & set(factor.plates) for factor in model.likelihood)
    for partner in (None, *partners) if is_labelled or is_on_plate else (None,):
        axes = [axis for axis in array.axes if not (partner and axis in get_free_axes(partner))]
        if not axes or (partner and model.get_domain(partner).interior != domain):
            continue
        reference = Reference(array, axes[-1], S.Zero if domain == REAL else S.One, partner)
        if all(_is_invariant(log_density, reference) for log_density in logs):
            yield reference


def _is_invariant(log_density: Expr, reference: Reference) -> bool:
    """Return whether a change that is constant along the reference's axis leaves `log_density`."""
    array, amount = reference.parameter, Dummy()
    if any(
        contains_any(part, {array, reference.partner}) for part in log_density.atoms(Mahalanobis)
    ):
        return False
    others = [axis for axis in array.axes if axis != reference.axis]
    # The change may differ along the other axes, except those that the partner cannot follow.
    if reference.partner is not None:
        others = [axis for axis in others if axis in get_free_axes(reference.partner)]
    change = amount * Gather("<direction>", *others) if others else amount
    values = {array: array + change * (array if reference.value else 1)}
    if (partner := reference.partner) is not None:
        values[partner] = partner - change * (partner if reference.value else 1)
    derivative = differentiate(substitute_variables(log_density, values), amount)
    derivative = reduce_sums(derivative.xreplace({amount: S.Zero}), ())
    return is_zero(simplify_label_sums(derivative))


def solve_with_references(problem: Problem, solve: Callable[[Problem], Answer]) -> Answer:
    """Solve `problem`, whose model has references. An intercept is first merged into its array."""
    model = problem.model
    steps = tuple(_explain_reference(reference) for reference in model.references)
    merged = next(filter(_has_scalar_partner, model.references), None)
    answer = solve(problem) if merged is None else _solve_merged(problem, merged, solve)
    fixed = (
        problem.add_hats(_build_constraint(reference))
        for reference in model.references
        if reference.partner is not None and reference != merged
    )
    return replace(answer, steps=steps + answer.steps, results=(*answer.results, *fixed))


def _build_constraint(reference: Reference) -> Math:
    return Relation(reindex(reference.parameter, reference.axis, 0), reference.value)


def _has_scalar_partner(reference: Reference) -> bool:
    is_scalar = reference.partner is not None and not isinstance(reference.partner, Gather)
    return is_scalar and len(reference.parameter.axes) == 1


def _solve_merged(
    problem: Problem, reference: Reference, solve: Callable[[Problem], Answer]
) -> Answer:
    """Solve for c_k = a + b_k, of which a is the first entry; for a product, c_k = a b_k."""
    model, array, intercept = problem.model, reference.parameter, reference.partner
    merged = Gather(make_fresh_symbol(model, "mu", "eta", "c").name, reference.axis)
    values = {array: merged, intercept: reference.value}
    likelihood = tuple(
        replace(factor, density=substitute_variables(factor.density, values))
        for factor in model.likelihood
    )
    parameters = (merged if p == array else p for p in model.parameters if p != intercept)
    domains = {merged: model.get_domain(array)}
    inner = replace(
        model.replace_variables(Role.PARAMETER, parameters).replace_domains(domains),
        likelihood=likelihood,
        references=tuple(each for each in model.references if each != reference),
    )
    inner_problem = build_problem(inner)
    answer = solve(inner_problem)
    first = reindex(merged, reference.axis, 0)
    stages = (
        ClosedFormStage(intercept, first),
        ClosedFormStage(array, merged / first if reference.value else merged - first),
    )
    results = (add_hats(Relation(s.parameter, s.value), model, merged) for s in stages)
    combination = intercept * array if reference.value else intercept + array
    text = (
        t"Estimate {Relation(merged, combination)} for each {reference.axis}, "
        t"and then solve for {intercept} and {array}."
    )
    line = Relation(inner_problem.name, inner_problem.objective)
    return replace(
        answer,
        steps=(Step("Substitute", text, (line,)), *answer.steps),
        stages=answer.stages and (*answer.stages, *stages),
        results=(*answer.results, *results),
    )


def _explain_reference(reference: Reference) -> Step:
    array = reference.parameter
    entries = t"{array} for every {reference.axis}"
    if reference.value:
        text = t"Multiplying {entries} by one number"
    else:
        text = t"Adding one number to {entries}"
    if reference.partner is not None:
        partner = WholeArray(reference.partner)
        opposite = (
            t"dividing {partner} by it" if reference.value else t"subtracting it from {partner}"
        )
        text += t", and {opposite},"
    fixed = _build_constraint(reference)
    text += t" changes no probability. Take the first level as the reference, and set {fixed}."
    return Step("Reference level", text)

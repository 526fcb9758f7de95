"""Derives EM for a latent variable with finitely many classes: a mixture or a hidden chain."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from sympy import Add, Expr, Mul, Ne, Or, Piecewise, S

from derive.algebra.sums import make_sum
from derive.derivation import ChainPosterior, Derivation, FixedPointStage, Page
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.opening import build_title
from derive.estimation.latent.classes import (
    Branch,
    LatentClasses,
    join_log_densities,
    weight_factor,
)
from derive.estimation.latent.em_page import EmPage
from derive.estimation.latent.m_step import derive_m_step
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.estimation.preparation import prepare_log_density
from derive.estimation.reparameterization.references import find_references
from derive.ir.axes import Axis
from derive.ir.domains import NATURAL, POSITIVE
from derive.ir.reductions import LogSumExp, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import Model
from derive.models.variable import Role, Variable

_REASON = (
    "No iteration of EM lowers the objective, but its limit may be a local maximum. We start "
    "from several points, and keep the highest maximum at which no component has collapsed."
)


def derive_em(model: Model) -> Derivation:
    complete = LatentClasses(model).complete_model
    assumptions = collect_assumptions(complete)
    model = replace(model, references=find_references(complete, assumptions))
    classes = LatentClasses(model)
    rows, axis = classes.rows, classes.axis
    name = make_fresh_symbol(complete, "r", "gamma", "rho", "w").name
    responsibility = Gather(name, rows, axis)
    expectations = [Variable(responsibility, Role.OBSERVED, POSITIVE)]
    objective = _sum_rows(classes, responsibility)
    chain = None
    if classes.previous:
        counts_name = make_fresh_symbol(complete, "C", "M", "D").name
        chain = ChainPosterior(
            first=Gather(f"{name}_1", axis),
            counts=Gather(counts_name, axis, classes.next_axis),
            log_initial=join_log_densities(classes.initial_branches, axis),
            log_transition=join_log_densities(classes.transition_branches, axis, classes.next_axis),
        )
        expectations += (Variable(e, Role.CONSTANT, POSITIVE) for e in (chain.first, chain.counts))
        objective += _sum_classes(classes.initial_branches, chain.first)
        objective += _sum_classes(classes.transition_branches, chain.counts)
    weighted = tuple(weight_factor(classes, factor, responsibility) for factor in classes.observed)
    update = derive_m_step(replace(model, likelihood=weighted), objective, expectations)
    if not update.stages:
        return replace(update, model=model, page=Page(build_title(model), update.page.steps))

    log_joint = join_log_densities(classes.row_branches, axis)
    for position, is_inside in classes.narrow_supports.items():
        is_possible = Or(Ne(axis, position, evaluate=False), is_inside)
        log_joint += Piecewise((S.Zero, is_possible), (S.NegativeInfinity, True))
    stage = FixedPointStage(model.parameters, update, responsibility, log_joint, chain)
    page = EmPage(classes, stage)
    if axis.size.is_Symbol:
        size = Variable(axis.size, Role.CONSTANT, NATURAL)
        model = replace(model, variables=(size, *model.variables))
    return Derivation(
        model=model,
        page=page.build_page(_REASON),
        log_likelihood=S.NaN if chain else ReduceSum(LogSumExp(log_joint, axis), rows),
        log_prior=build_log_density(model.priors, assumptions),
        stages=(stage,),
        conditions=(),
        form="implicit",
        guarantee="numerical",
        reason=_REASON,
        results=page.results,
    )


def _sum_rows(classes: LatentClasses, responsibility: Gather) -> Expr:
    """Return Σ_i Σ_k r_ik log p(x_i, k), in which a term common to all classes has no weight."""
    complete, axis = classes.complete_model, classes.axis
    assumptions, terms = collect_assumptions(complete), []
    for (position,), _, log_density in classes.row_branches:
        prepared = prepare_log_density(log_density, complete.parameters, assumptions)
        for term in Add.make_args(prepared):
            if position == axis and axis not in get_free_axes(term):
                terms.append(ReduceSum(term, classes.rows))
                continue
            weight = responsibility.replace_axis(axis, position)
            total = _sum_weighted(term, weight, classes.rows, complete)
            terms.append(make_sum(total, axis) if position == axis else total)
    return Add(*terms)


def _sum_weighted(term: Expr, weight: Gather, rows: Axis, model: Model) -> Expr:
    """Return Σ_i weight·term, with the sum over `rows` innermost and data factors expanded."""
    if isinstance(term, ReduceSum):
        parts = (_sum_weighted(each, weight, rows, model) for each in Add.make_args(term.body))
        return make_sum(Add(*parts), term.axis)
    choices = (
        Add.make_args(factor)
        if rows in get_free_axes(factor) and not contains_any(factor, model.parameters)
        else (factor,)
        for factor in Mul.make_args(term)
    )
    return Add(*(make_sum(Mul(weight, *factors), rows) for factors in product(*choices)))


def _sum_classes(branches: Iterable[Branch], weight: Gather) -> Expr:
    """Return the sum over the classes of `weight` times the log density."""
    terms = []
    for positions, _, log_density in branches:
        term = Gather(weight.base, *positions) * log_density
        for position in reversed(positions):
            term = ReduceSum(term, position) if isinstance(position, Axis) else term
        terms.append(term)
    return Add(*terms)

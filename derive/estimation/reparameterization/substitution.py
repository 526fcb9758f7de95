"""A parameter that enters through one combination, which is then estimated in its place.

The likelihood does not care what its parameters are called, so the estimates translate back. This
turns Poisson(a + b) into Poisson(c), and μ + φ(x − μ) into the line c + φx.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from sympy import Expr, Ge, Gt, Ne, S, Symbol

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.differentiation import differentiate
from derive.algebra.monotone import Monotone, find_monotone
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import join_terms, separate
from derive.derivation import ClosedFormStage, Stage, Step
from derive.display import Relation, join_sentences
from derive.errors import DeriveError, Span
from derive.estimation.analysis.conditions import SideConditions
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.preparation import build_problem
from derive.estimation.problem import Answer, Problem, add_hats
from derive.estimation.solver.stages import solve_in_stages
from derive.ir.domains import REAL, Domain
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.binder.domains.solver import DomainSolver
from derive.models.model import Factor, Model
from derive.models.variable import Role

_MAX_ATTEMPTS = 3
_NO_SPAN = Span(0, 0)


@dataclass(frozen=True)
class _Substitution:
    """`new` = `combination`, which is a one-to-one `function` of `old`."""

    old: Symbol
    new: Symbol
    combination: Expr
    function: Monotone
    bounds: Domain  # What its family allows the combination to be.
    expand: bool  # Whether the combination appears only once powers are multiplied out.

    @property
    def inverse(self) -> Expr:
        return self.function.inverse(self.new)


def solve_by_substitution(problem: Problem, searched: Collection[Symbol]) -> Answer | None:
    """Return a closed form for a model in which the `searched` parameters had none."""
    model = problem.model
    if model.priors or any(isinstance(parameter, Gather) for parameter in model.parameters):
        return None
    for path in _iter_paths(problem, searched) if searched else ():
        with suppress(DeriveError):
            answer = solve_in_stages(path[-1].after)
            if answer.form == "closed" and not any(map(_may_tie, answer.stages)):
                for link in reversed(path):
                    answer = _translate_answer(answer, link.change, link.before, link.after)
                return answer
    return None


class _Link(NamedTuple):
    """One substitution, with the problems that it connects."""

    change: _Substitution
    before: Problem
    after: Problem


def _iter_paths(problem: Problem, searched: Collection[Symbol]) -> Iterator[list[_Link]]:
    """Yield single substitutions, and then the sequence that leaves each coefficient of the
    expanded arguments a parameter of its own: a + b(x − c)² becomes η₀ + η₁x + bx²."""
    yield from ([link] for link in islice(_iter_links(problem, searched, False), _MAX_ATTEMPTS))
    path: list[_Link] = []
    remaining = list(problem.unknowns)
    while link := next(_iter_links(path[-1].after if path else problem, remaining, True), None):
        path.append(link)
        remaining.remove(link.change.old)
    if path[1:]:
        yield path


def _iter_links(problem: Problem, unknowns: Collection[Symbol], expand: bool) -> Iterator[_Link]:
    for change in _iter_substitutions(problem, unknowns, expand):
        with suppress(DeriveError):
            if reparameterize := _reparameterize_model(problem.model, change, problem.assumptions):
                yield _Link(change, problem, build_problem(reparameterize))


def _may_tie(stage: Stage) -> bool:
    return isinstance(stage, ClosedFormStage) and stage.between is not None


def _iter_substitutions(
    problem: Problem, searched: Collection[Symbol], expand: bool
) -> Iterator[_Substitution]:
    model = problem.model
    unknowns = [unknown for unknown in searched if not model.get_domain(unknown).discrete]
    for factor in model.likelihood if unknowns else ():
        for declared in (
            factor.entry.arguments if factor.entry and not factor.entry.takes_arrays else ()
        ):
            argument = factor.arguments[declared.role]
            for combination in _get_coefficients(argument, problem.assumptions, expand).values():
                bounds = declared.range if combination == argument else REAL
                for old in unknowns[::-1] if combination.args else ():
                    if function := _as_function(combination, old, problem):
                        new = make_fresh_symbol(model, "c", "eta", "gamma")
                        yield _Substitution(old, new, combination, function, bounds, expand)


def _get_coefficients(argument: Expr, assumptions: Assumptions, expand: bool) -> dict[Expr, Expr]:
    """An argument as a sum of functions of the data, each with its coefficient."""
    return separate(argument, argument.atoms(Gather), assumptions, expand=expand)


def _as_function(combination: Expr, old: Symbol, problem: Problem) -> Monotone | None:
    if function := find_monotone(combination, old, problem.assumptions):
        return function
    # An affine function of unknown direction is invertible, if there is no bound to map.
    rate, start = (
        combine_fractions(differentiate(combination, old)),
        combination.xreplace({old: S.Zero}),
    )
    if rate == 0 or contains_any(rate, {old}) or problem.model.get_domain(old) != REAL:
        return None
    return Monotone(lambda value: start + rate * value, lambda value: (value - start) / rate, 0)


def _reparameterize_model(
    model: Model, change: _Substitution, assumptions: Assumptions
) -> Model | None:
    factors = tuple(
        _reparameterize_factor(factor, change, assumptions) for factor in model.likelihood
    )
    if any(
        change.old in factor.density.free_symbols | factor.support.free_symbols
        for factor in factors
    ):
        return None
    parameters = tuple(change.new if p == change.old else p for p in model.parameters)
    narrowing = DomainSolver(parameters)
    narrowing.ranges.update({s: r for s, r in model.ranges.items() if s != change.old})
    narrowing.constrain(change.new, change.bounds, _NO_SPAN)
    for side in (1, -1) if change.function.direction else ():
        end, closed = model.get_domain(change.old).get_bound(side)
        if not (image := change.function.forward(end)).is_infinite:
            slack = side * change.function.direction * (change.new - image)
            narrowing.require((Ge if closed else Gt)(slack, 0, evaluate=False), _NO_SPAN)
    for relation in model.requirements:
        if isinstance(relation, Ne) or get_free_axes(relation):
            return None
        gap, strict = get_slack(relation)
        gap = combine_fractions(gap.xreplace({change.old: change.inverse}))
        narrowing.require((Gt if strict else Ge)(gap, 0, evaluate=False), _NO_SPAN)
    narrowing.solve()
    return replace(
        model.replace_variables(Role.PARAMETER, parameters).replace_domains(narrowing.ranges),
        likelihood=factors,
        requirements=narrowing.requirements,
    )


def _reparameterize_factor(
    factor: Factor, change: _Substitution, assumptions: Assumptions
) -> Factor:
    def reparameterize(argument: Expr) -> Expr:
        terms = _get_coefficients(argument, assumptions, change.expand)
        return join_terms(
            {k: change.new if c == change.combination else c for k, c in terms.items()}
        )

    if factor.entry is None or factor.entry.takes_arrays:
        return factor
    return factor.replace_distribution(factor.distribution.map_expressions(reparameterize))


def _translate_answer(
    answer: Answer, change: _Substitution, problem: Problem, inner: Problem
) -> Answer:
    """The answer with the new parameter written out, since users have not asked for it."""
    stages = [stage for stage in answer.stages if isinstance(stage, ClosedFormStage)]
    (solved,) = (stage for stage in stages if stage.parameter == change.new)
    stages.remove(solved)
    stages.append(replace(solved, parameter=change.old).map_expressions(change.function.inverse))
    side_conditions, value = SideConditions(problem), {change.new: solved.value}
    divisor = change.inverse.as_numer_denom()[1]
    if contains_any(divisor, problem.unknowns):
        side_conditions.add(
            Ne(divisor, 0, evaluate=False),
            "valid",
            side_conditions.describe_undetermined(change.old),
        )
    conditions = (replace(c, holds=c.holds.xreplace(value)) for c in answer.conditions)
    result = add_hats(Relation(change.old, change.inverse), inner.model, change.old)
    return replace(
        answer,
        steps=(_explain_substitution(change, inner), *answer.steps),
        stages=tuple(stage.map_expressions(lambda part: part.xreplace(value)) for stage in stages),
        conditions=(*conditions, *side_conditions.conditions),
        results=(*answer.results, result),
    )


def _explain_substitution(change: _Substitution, inner: Problem) -> Step:
    old, new = change.old, change.new
    text = (
        t"The parameter {old} enters only through {Relation(new, change.combination)}. "
        t"Estimate {new} in its place, and then solve for {old}: the maximum is the same."
    )
    text = join_sentences([text, *(t"This needs {relation}." for relation in inner.constraints)])
    return Step("Substitute", text, (Relation(inner.name, inner.objective),))

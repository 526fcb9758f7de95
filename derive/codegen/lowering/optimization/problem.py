"""Collects what the lowering of a search needs from its stage and from the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sympy import And, Basic, Expr, S, Symbol
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions
from derive.codegen.lowering.sharing import depends_on
from derive.codegen.lowering.wording import format_expression
from derive.derivation import OptimizationStage
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name
from derive.models.model import Factor, Model


@dataclass(frozen=True)
class SearchProblem:
    """An objective to maximize over the keys of `ranges`."""

    objective: Expr
    ranges: Mapping[Symbol, Domain]  # No bound depends on an unknown.
    constraints: Mapping[Relational, str]  # Each with its text for messages.
    labels: Mapping[Symbol, str]  # What messages call each unknown.
    assumptions: Assumptions
    unimodal: bool
    simplexes: tuple[Gather, ...]
    references: Mapping[str, tuple[int, Expr]]  # By name, as in `Unknown.reference`.
    count_samples: frozenset[Axis]  # Samples of one column of integers, so with many equal rows.
    # The rest serves only to propose initial values and symmetries.
    likelihood: tuple[Factor, ...]
    parameters: tuple[Symbol, ...]  # The unknowns, and those that are profiled out.
    constants: tuple[Symbol, ...]
    has_priors: bool


def build_search_problem(
    stage: OptimizationStage, model: Model, assumptions: Assumptions
) -> SearchProblem:
    """Return the problem of `stage`. If that has a partition, it is the problem of one level."""
    if not set(stage.parameters).isdisjoint(model.covariances):
        raise DeriveError("cannot search numerically for a covariance matrix")

    def specialize(expr: Basic) -> Basic:
        return stage.partition.specialize(expr) if stage.partition else expr

    domains = {}
    for parameter in stage.parameters:
        domain, entry = model.get_domain(parameter), specialize(parameter)
        default = replace(domain, low=specialize(domain.low), high=specialize(domain.high))
        domains[entry] = stage.ranges.get(entry, default)
    ranges, constraints = _split_constraints(domains, stage.requirements)
    plates = (factor.plate for factor in model.likelihood if factor.plate)
    return SearchProblem(
        objective=stage.objective,
        ranges=ranges,
        constraints={each: format_expression(each) for each in constraints},
        labels={each: get_name(each) for each in ranges},
        assumptions=assumptions,
        unimodal=stage.unimodal,
        simplexes=tuple(specialize(each) for each in model.simplexes if each in stage.parameters),
        references={
            each.parameter.base: (each.parameter.axes.index(each.axis), each.value)
            for each in model.references
        },
        count_samples=frozenset(plate for plate in plates if _has_only_counts(model, plate)),
        likelihood=model.likelihood,
        parameters=tuple(map(specialize, model.parameters)),
        constants=model.constants,
        has_priors=bool(model.priors),
    )


def _split_constraints(
    domains: Mapping[Symbol, Domain], requirements: Sequence[Basic]
) -> tuple[dict[Symbol, Domain], tuple[Relational, ...]]:
    """Return ranges with fixed bounds, scalars first, and all other bounds as constraints."""
    ranges = {}
    constraints = [*And.make_args(each) for each in requirements]
    for parameter in sorted(domains, key=lambda symbol: isinstance(symbol, Gather)):
        bounds = domains[parameter]
        if depends_on(bounds.low, domains):
            constraints += replace(bounds, high=S.Infinity).build_relations(parameter)
            bounds = replace(bounds, low=S.NegativeInfinity)
        if depends_on(bounds.high, domains):
            constraints += replace(bounds, low=S.NegativeInfinity).build_relations(parameter)
            bounds = replace(bounds, high=S.Infinity)
        ranges[parameter] = bounds
    for each in constraints:
        if not isinstance(each, Relational) or each.rel_op == "==":
            raise DeriveError(
                f"cannot search numerically under the condition {format_expression(each)}"
            )
    return ranges, tuple(each for each in dict.fromkeys(constraints) if each.rel_op != "!=")


def _has_only_counts(model: Model, axis: Axis) -> bool:
    if any(factor.lagged for factor in model.likelihood):
        return False
    columns = [each for each in (*model.data, *model.parameters) if axis in get_free_axes(each)]
    return len(columns) == 1 and len(columns[0].axes) == 1 and model.get_domain(columns[0]).integer

"""The plates of a factor: inner products, ragged groups, and the rows that a case selects."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from sympy import Basic, Symbol

from derive.display import Given, Relation, Rows
from derive.distributions.protocol import map_bounds
from derive.errors import DeriveError
from derive.ir.axes import Axis, Selection
from derive.ir.domains import Domain
from derive.ir.reductions import ReduceProduct
from derive.ir.substitution import reindex
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.domains.supports import drop_estimated_bounds
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.statements import FactorStatement
from derive.models.model import Factor


def get_group_label(axis: Axis) -> Gather:
    """Return the label array that gives the group of each row of a ragged axis."""
    assert axis.outer is not None
    label: Gather = Gather(axis.outer.letter, axis)
    return label


def resolve_groups(expr: Basic, axis: Axis | None) -> Basic:
    """Replace the outer index of a ragged `axis` by the group of each row."""
    return reindex(expr, axis.outer, get_group_label(axis)) if axis and axis.outer else expr


def apply_plates(factor: Factor, statement: FactorStatement, table: SymbolTable) -> Factor:
    """Return `factor` with its density reduced over inner plates, on the rows that it covers."""
    if (plate := factor.plate) is None:
        return factor
    factor = _map_factor(factor, lambda expr: resolve_groups(expr, plate))
    for axis in reversed(factor.plates[1:]):
        factor = replace(factor, density=ReduceProduct(factor.density, axis))
    if not statement.cases:
        return factor
    selections = []
    for node, value in statement.cases:
        label = table.reader.read(node)
        if label.lag or label.axes != (plate,):
            hint = "index a parameter by it, as in p[x_{t-1}]"
            message = "a case needs a label with the index of its variable"
            raise DeriveError(message, span=node.span, hint=hint)
        selections.append(Selection(label, value, table.shapes.get_level_axis(label.base)))
    subset = plate.select(*selections)
    line = factor.statement
    if isinstance(line, Relation):
        line = replace(line, left=Given(line.left, Rows(subset)))
    return replace(
        _map_factor(factor, lambda expr: reindex(expr, plate, subset)),
        plates=(subset, *factor.plates[1:]),
        statement=line,
        reading=t"{factor.reading} where {Rows(subset)}",
    )


def bind_initial_state(factor: Factor, table: SymbolTable) -> Factor:
    """Return the factor of z_1 as that of the first entry of the series z, with no plate."""
    if not (series := table.roles.initial_states.get(get_name(factor.variable))):
        return factor
    if not isinstance(factor.statement, Relation) or contains_any(
        factor.density.xreplace({factor.variable: Symbol("")}),
        [table.symbols[name] for name in table.roles.observed],
    ):
        message = f"the first value of {series} needs a named family that depends on no data"
        raise DeriveError(message, span=factor.span)
    first, variable = Gather(series, 0), factor.variable
    factor = _map_factor(factor, lambda expr: expr.xreplace({variable: first}))
    assert isinstance(factor.statement, Relation)
    return replace(factor, plates=(), statement=replace(factor.statement, left=first))


def validate_cases(factors: list[tuple[FactorStatement, Factor]], table: SymbolTable) -> None:
    """Raise unless the cases of each variable select by the same labels, once each."""
    first: dict[Basic, tuple[Factor, list[str]]] = {}
    seen: set[tuple[Basic, tuple[int, ...]]] = set()
    for statement, factor in (pair for pair in factors if pair[0].cases):
        labels = [table.scope.get_name(case.label) for case in statement.cases]
        earlier, expected = first.setdefault(factor.variable, (factor, labels))
        key = factor.variable, tuple(case.value for case in statement.cases)
        if labels != expected or len(labels) > 1:
            message = "all cases of a variable must select by one and the same label"
            raise DeriveError(message, span=statement.span)
        if key in seen:
            raise DeriveError("this case is given two distributions", span=statement.span)
        supports = (
            drop_estimated_bounds(each.support, table.parameters) for each in (earlier, factor)
        )
        if len(set(supports)) > 1 and labels[0] not in table.roles.latent:
            hint = "give each case's data its own name and index"
            message = "all cases of a variable must have the same support"
            raise DeriveError(message, span=statement.span, hint=hint)
        seen.add(key)
    for variable, (factor, (label,)) in first.items():
        case_count = sum(key[0] == variable for key in seen)
        if case_count == 1 or case_count != table.shapes.get_level_axis(label).size:
            message = f"{variable.base} needs a distribution for each value of {label}"
            raise DeriveError(message, span=factor.span)


def join_case_supports(factors: list[Factor], table: SymbolTable) -> dict[Symbol, Domain]:
    """Return the domain of each variable whose cases, by a latent label, differ in support."""
    domains = {}
    for name, group in groupby(sorted(factors, key=_get_base), _get_base):
        cases = list(group)
        supports = [drop_estimated_bounds(each.support, table.parameters) for each in cases]
        if len(set(supports)) == 1:
            continue
        widest = [each for each in supports if all(_covers(each, other) for other in supports)]
        if not widest:
            message = f"one component of {name} must have a support that contains the others"
            hint = "the components must also be all discrete or all continuous"
            raise DeriveError(message, span=cases[0].span, hint=hint)
        # A bound that one density excludes may be a pole of it.
        domains[table.symbols[name]] = min(widest, key=lambda d: d.low_closed + d.high_closed)
    return domains


def _get_base(factor: Factor) -> str:
    return get_name(factor.variable)


def _covers(outer: Domain, inner: Domain) -> bool:
    """Whether `outer` contains `inner`, except perhaps for the bounds of a continuous interval."""
    if outer.discrete != inner.discrete or outer.values or inner.values:
        return False
    ends = [d.integer_bounds if d.discrete else (d.low, d.high) for d in (outer, inner)]
    (low, high), (inner_low, inner_high) = ends
    return bool(not outer.bounded_below or (inner_low - low).is_extended_nonnegative) and bool(
        not outer.bounded_above or (high - inner_high).is_extended_nonnegative
    )


def _map_factor(factor: Factor, transform: Callable[[Basic], Basic]) -> Factor:
    return replace(
        factor,
        variable=transform(factor.variable),
        distribution=factor.distribution.map_expressions(transform),
        density=transform(factor.density),
        support=map_bounds(factor.support, transform),
    )

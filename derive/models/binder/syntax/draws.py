"""Statements with `~`: the drawn variables and their conditions."""

from collections.abc import Iterable
from dataclasses import replace

from derive.errors import DeriveError, Span
from derive.models.binder.syntax.calls import (
    get_family_call,
    read_call,
)
from derive.models.binder.syntax.samples import (
    read_components,
    read_sample,
)
from derive.models.binder.syntax.spelling import (
    get_index_letters,
    get_symbol,
    iter_symbols,
)
from derive.models.binder.syntax.statements import Case, Draw, FactorStatement, Statements
from derive.syntax import tree


def read_draws(
    left: tree.Node, right: tree.Node, span: Span, statements: Statements, source: str
) -> list[Draw]:
    left, right = _rewrite_symbolic_case(tree.strip_groups(left), right)
    distribution = read_call(right, source, {matrix.name for matrix in statements.matrices})
    family, cases = get_family_call(distribution).family, []
    if isinstance(left, tree.Given):
        cases = [_read_case(node) for node in left.given if isinstance(node, tree.Chain)]
        left = replace(left, given=tuple(n for n in left.given if not isinstance(n, tree.Chain)))
    items = left.items if isinstance(left, tree.Given | tree.Collection) else (left,)
    items = tree.get_items(items[0]) if len(items) == 1 else items
    is_sample = tree.Dots() in tree.walk(left)
    if (items[1:] or is_sample) and (
        family.is_count_vector or (family.shape != "scalar" and not is_sample)
    ):
        vector, length = read_components(items, left.span)
        statements.lengths.update({vector.name: length} if length else {})
        left = replace(left, items=(vector,)) if isinstance(left, tree.Given) else vector
    variables, given = read_drawn_variables(left, statements, source)
    return [Draw(each, distribution, span, given, tuple(cases)) for each in variables]


def add_row_index(factor: FactorStatement, factors: list[FactorStatement]) -> FactorStatement:
    """Read `x_j | y ~ …`, where y is drawn without an index, as feature j of each row: x_ij."""
    drawn = [each.variable for each in factors if not get_index_letters(each.variable)]
    conditions = (*factor.given, *(case.label for case in factor.cases))
    match factor:
        case Draw(tree.Symbol(_, (tree.Symbol("j"),) as indices) as variable) if any(
            node in drawn and getattr(node, "name", "") in ("y", "Y") for node in conditions
        ):
            return replace(factor, variable=replace(variable, indices=(tree.Symbol("i"), *indices)))
    return factor


def _rewrite_symbolic_case(left: tree.Node, right: tree.Node) -> tuple[tree.Node, tree.Node]:
    """Rewrite `x | y=k ~ N(mu_k, v)` as `x | y ~ N(mu[y], v)`."""
    match left:
        case tree.Given(_, (*given, tree.Chain((tree.Symbol() as label, level), ("=",)))) if (
            isinstance(level, tree.Symbol) and level not in iter_symbols(right)
        ):
            subscript = tree.Group(label, "[", span=label.span)

            def substitute(node: tree.Node) -> tree.Node:
                if not isinstance(node, tree.Symbol):
                    return tree.rebuild(node, substitute)
                indices = (subscript if tree.strip_groups(i) == level else i for i in node.indices)
                return replace(node, indices=tuple(indices))

            return replace(left, given=(*given, label)), substitute(right)
    return left, right


def _read_case(node: tree.Chain) -> Case:
    match node:
        case tree.Chain((tree.Symbol() as label, tree.Number(text)), ("=",)) if text.isdigit():
            return Case(label, int(text))
    raise build_condition_error(node.span)


def read_drawn_variables(
    left: tree.Node, statements: Statements, source: str
) -> tuple[tuple[tree.Node, ...], tuple[tree.Node, ...]]:
    """Return the variables and the conditions in `x`, `x | theta`, `a, b` or `x_1, …, x_n`."""
    left = tree.strip_groups(left)
    given = read_conditions(left.given, source) if isinstance(left, tree.Given) else ()
    items = left.items if isinstance(left, tree.Given | tree.Collection) else (left,)
    items = items or (left,)
    if any(isinstance(part, tree.Dots) for item in items for part in tree.walk(item)):
        return (read_sample(items, left.span, statements.index_sizes),), given
    for item in items:
        if not get_symbol(item):
            hint = "transform the data first, and give the result a name"
            raise DeriveError("only a name can stand before ~", span=item.span, hint=hint)
    return items, given


def read_conditions(nodes: Iterable[tree.Node], source: str) -> tuple[tree.Node, ...]:
    """Return the names in `nodes`, which follow a conditioning bar or a density's variable."""
    names = []
    for node in (*tree.get_items(each) for each in nodes):
        is_defined = isinstance(node, tree.Group) and "(" not in source[slice(*node.span)]
        if isinstance(node, tree.Power) and isinstance(node.base, tree.Group):
            continue  # The square of a defined name.
        if is_defined or tree.Dots() in tree.get_factors(node):
            continue
        if isinstance(node, tree.Chain):
            raise build_condition_error(node.span)
        if not get_symbol(node):
            raise DeriveError("a name is expected here", span=node.span)
        names.append(node)
    return tuple(names)


def build_condition_error(span: Span) -> DeriveError:
    hint = "write one label and an integer, as in x | y=0 ~ …; for a range, write Truncated(…)"
    return DeriveError("conditioning on this event is not supported", span=span, hint=hint)

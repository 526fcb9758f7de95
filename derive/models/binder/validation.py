"""Semantic validation of statements and of the bound model."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from sympy import Symbol, Tuple

from derive import limits
from derive.errors import DeriveError, suggest_name
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name, iter_references
from derive.models.binder.scope import iter_spellings
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.calls import get_family_call
from derive.models.binder.syntax.spelling import iter_symbols
from derive.models.binder.syntax.statements import Draw, FactorStatement
from derive.models.model import Factor, Model
from derive.syntax.sentences import join_phrases


def collect_names(factors: Sequence[Factor]) -> set[str]:
    formulas = Tuple(
        *(Tuple(f.density, f.support.low, f.support.high, f.variable) for f in factors)
    )
    labels = (s.label for factor in factors if factor.plate for s in factor.plate.selections)
    symbols = (*formulas.free_symbols, *iter_references(formulas), *labels)
    return {get_name(symbol) for symbol in symbols if not isinstance(symbol, Axis)}


def validate_statements(table: SymbolTable) -> None:
    statements = table.statements
    if len(table.parameters) > limits.PARAMETERS:
        raise DeriveError(f"a model may have {limits.PARAMETERS} parameters at most")
    draws = [factor for factor in statements.factors if isinstance(factor, Draw)]
    totals = [*get_family_call(draw.distribution).totals for draw in draws]
    drawn = [table.get_symbol(factor.variable) for factor in statements.factors]
    for node in statements.known:
        is_size = node in totals or table.scope.get_name(node) in statements.sizes.values()
        if not is_size and table.get_symbol(node) in drawn:
            raise DeriveError(
                f"{table.scope.get_name(node)} is the data, not a constant", span=node.span
            )
    for node in statements.matrices:
        if len(get_free_axes(table.get_symbol(node))) < 2:
            hint = f"a matrix multiplies the vector after it, as in {node.name}*beta"
            raise DeriveError(f"{node.name} is not used as a matrix", span=node.span, hint=hint)
    for draw in draws:
        name = table.scope.get_name(draw.variable)
        for use in (*table.scope.get_uses(draw), *(case.label for case in draw.cases)):
            spellings = iter_spellings(table.scope.get_spelling(use))
            if any(spelling.name == name and not spelling.lag for spelling in spellings):
                hint = f"for a series, write {name}_{{i-1}}"
                raise DeriveError(f"{name} cannot depend on itself", span=use.span, hint=hint)
    _validate_acyclic(table)
    _validate_declared_roles(table)


def _validate_declared_roles(table: SymbolTable) -> None:
    """Refuse an `estimate` or `data` declaration that the other statements contradict."""
    statements = table.statements
    known = set(map(table.scope.get_name, statements.known))
    for node in statements.estimated:
        name = table.scope.get_name(node)
        if name in known:
            raise DeriveError(f"{name} is declared both known and estimated", span=node.span)
        if table.get_symbol(node) not in table.parameters:
            hint = "a parameter cannot be the observed variable, a label or a design matrix"
            raise DeriveError(f"{name} is data and cannot be estimated", span=node.span, hint=hint)
    for node in statements.data:
        if get_name(table.get_symbol(node)) not in table.roles.observed:
            name = table.scope.get_name(node)
            message = f"{name} cannot be data: it does not have one value for each observation"
            raise DeriveError(message, span=node.span, hint=f"for a constant, write known {name}")


def _find_dependencies(factor: FactorStatement, table: SymbolTable) -> set[str]:
    nodes = (*table.scope.get_uses(factor), *(case.label for case in factor.cases))
    spellings = (*iter_spellings(table.scope.get_spelling(node)) for node in nodes)
    return {spelling.name for spelling in spellings if not spelling.lag}


def _validate_acyclic(table: SymbolTable) -> None:
    """Raise for a dependency cycle, whose conditional densities multiply to no joint density."""
    factors = {table.scope.get_name(factor.variable): factor for factor in table.statements.factors}
    dependencies = {
        name: _find_dependencies(factor, table) - {name}
        for name, factor in factors.items()
        if isinstance(factor, Draw)
        or not table.roles.is_prior(factor)  # A typed prior may be any function.
    }
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
        message = f"the distributions of {join_phrases(cycle)} form a dependency cycle"
        hint = "give one of them without the others"
        raise DeriveError(message, span=factors[cycle[-1]].span, hint=hint) from None


def validate_free_axes(factor: Factor) -> None:
    """Raise if a factor varies along an axis that its variable does not have."""
    axes = get_free_axes(Tuple(factor.density, factor.support.low, factor.support.high))
    own = get_free_axes(factor.variable)
    if stray := axes - own - {axis.outer for axis in own}:
        letter = min(index.letter for index in stray)
        message = f"the distribution of {get_name(factor.variable)} cannot vary with {letter}"
        hint = "give each array the same subscripts in every use, and the variable each index"
        raise DeriveError(message, span=factor.span, hint=hint)


def validate_model(model: Model, table: SymbolTable) -> None:
    for part in (*iter_symbols(bound) for bound in table.statements.bounds):
        if table.scope.get_spelling(part).lag:
            message = "a range cannot hold an earlier value of a series"
            raise DeriveError(message, span=part.span)
    for symbol in table.parameters:
        if symbol not in model.parameters + model.latents and symbol != Symbol("I"):
            name = get_name(symbol).removesuffix("^2")
            span = next(
                node.span for node in table.scope.mentions if table.scope.get_name(node) == name
            )
            raise DeriveError(f"{name} cancels out, so it cannot be estimated", span=span)
    if not model.parameters:
        message = "there is nothing to estimate: every name in the model is data or known"
        hint = "leave a name unknown, as mu is in x ~ Normal(mu, 1)"
        raise DeriveError(message, span=model.likelihood[0].span, hint=hint)
    for factor in () if model.latents else model.likelihood:
        name, others = (
            get_name(factor.variable),
            [each for each in model.likelihood if each is not factor],
        )
        if name not in collect_names(others) and collect_names([factor]).isdisjoint(
            map(get_name, model.parameters)
        ):
            near = suggest_name(name, set(table.scope.order) - {name})
            message = f"{name} is not a parameter, and its distribution has none to estimate"
            raise DeriveError(message, span=factor.span, hint=near)

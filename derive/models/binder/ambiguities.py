"""Validation of name bindings: a name must not be bound as a scalar when it denotes more."""

from derive.errors import DeriveError
from derive.models.binder.scope import iter_spellings
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.spelling import get_symbol, iter_symbols
from derive.models.binder.syntax.statements import Density, Draw
from derive.syntax import tree

_PARAMETER_VECTORS = ("theta", "Theta")  # In f(x | theta), these may stand for all the parameters.


def validate_name_uses(table: SymbolTable) -> None:
    for factor in table.statements.factors:
        _validate_conditions(factor, table)
        if isinstance(factor, Density):
            _validate_support_constants(factor, table)
        _validate_gamma_calls(factor, table)
    _validate_label_uses(table)
    _validate_sample_names(table)
    _validate_initial_values(table)


def _validate_label_uses(table: SymbolTable) -> None:
    """Raise if a label array is also an operand, where only its code would be available."""
    statements = table.statements
    uses = [*table.scope.get_uses(factor) for factor in statements.factors]
    for node in uses + table.scope.find_uses(statements.bounds):
        name = table.scope.get_name(node)
        if name in table.shapes.levels and table.shapes.is_encoded(name):
            hint = "pass the same column under a second name for its numeric values"
            hint = hint if node in uses else "remove this range: the levels come from the data"
            message = f"{name} is a label, so it cannot also be used as a number"
            raise DeriveError(message, span=node.span, hint=hint)


def _validate_conditions(factor: Draw | Density, table: SymbolTable) -> None:
    variable = get_symbol(factor.variable)
    observed = {table.scope.get_name(each.variable) for each in table.statements.factors} - set(
        table.roles.priors
    )
    used = set(map(table.scope.get_name, table.scope.get_uses(factor)))
    for node in factor.given:
        name, symbol = table.scope.get_name(node), get_symbol(node)
        is_history = symbol is not None and variable is not None and symbol.name == variable.name
        if table.roles.is_prior(factor) and name in observed:
            message = f"a prior cannot be conditional on the observed variable {name}"
            raise DeriveError(message, span=node.span, hint="state the prior, not the posterior")
        if name not in {*table.scope.order, *_PARAMETER_VECTORS, *used} and not is_history:
            message = (
                f"the distribution of {table.scope.get_name(factor.variable)} does not use {name}"
            )
            raise DeriveError(message, span=node.span, hint=f"use {name} in it, or remove {name}")


def _validate_gamma_calls(factor: Draw | Density, table: SymbolTable) -> None:
    """Raise for `gamma(x_i - c)` if gamma may be a coefficient and not the function Γ."""
    for node in (*tree.walk(expression) for expression in factor.expressions):
        if isinstance(node, tree.Call) and node.head.name == "gamma":
            is_letter = not table.source.startswith("gamma", node.span.start)
            has_data = any(
                table.scope.get_spelling(symbol).subscripts for symbol in iter_symbols(node)
            )
            if is_letter or "gamma" in table.scope.order or (has_data and isinstance(factor, Draw)):
                message = "gamma may be a coefficient or the gamma function here"
                hint = "write gamma*(…) for a product, or Gamma(…) for the function"
                raise DeriveError(message, span=node.span, hint=hint)


def _validate_support_constants(factor: Density, table: SymbolTable) -> None:
    """Raise for `1 < x < e` if e would be a parameter that the formula does not use."""
    statements, euler = table.statements, tree.Symbol("e")
    in_support = [
        symbol for chain in factor.where for symbol in iter_symbols(chain) if symbol == euler
    ]
    others = (factor.variable, factor.body, *factor.given, *statements.known, *statements.estimated)
    if (
        in_support
        and "e" in table.scope.order
        and euler not in (*iter_symbols(node) for node in others)
    ):
        message = "e is Euler's number only as the base of a power"
        raise DeriveError(message, span=in_support[0].span, hint="write exp(1), or add estimate e")


def _validate_sample_names(table: SymbolTable) -> None:
    """Raise if a sample's index, size or mean would be bound as an unrelated scalar."""
    statements = table.statements
    declared = set(
        map(table.scope.get_name, statements.known + statements.estimated + statements.data)
    )
    letters = {*table.scope.get_spelling(node).letters for node in table.scope.mentions}
    means = {f"{name}{suffix}" for name in table.roles.observed for suffix in ("bar", "_bar")}
    for node in table.scope.mentions:
        name = table.scope.get_name(node)
        if name in declared or name in table.roles.observed or name in table.roles.priors:
            continue
        if name in letters:
            message = f"the index {name} cannot be used as a value"
            raise DeriveError(message, span=node.span, hint=f"to pass its values, add data {name}")
        if name in table.roles.parameters and name in means.union(statements.sizes.values()):
            kind = "mean" if name in means else "size"
            message = f"{name} names the {kind} of a sample, which cannot be estimated"
            raise DeriveError(message, span=node.span, hint=f"add known {name}, and pass its value")


def _validate_initial_values(table: SymbolTable) -> None:
    """Raise for `x_1 ~ …` beside the series x_t, where x_1 would be a second sample."""
    spellings = (*iter_spellings(table.scope.get_spelling(n)) for n in table.scope.mentions)
    series = {spelling.name for spelling in spellings if spelling.lag}
    for factor in table.statements.factors:
        base, _, label = table.scope.get_name(factor.variable).rpartition("_")
        is_initial = table.scope.get_name(factor.variable) in table.roles.initial_states
        if base in series and label.isdigit() and not is_initial:
            message = f"a distribution for one value of the series {base} is not supported"
            hint = "remove it: the likelihood is conditional on the first value"
            raise DeriveError(message, span=factor.variable.span, hint=hint)

"""Requests for the posterior predictive: `predict x`, or a draw of `x_new` like that of `x`."""

from derive.errors import DeriveError
from derive.models.binder.syntax.calls import FamilyCall
from derive.models.binder.syntax.spelling import get_symbol, iter_symbols
from derive.models.binder.syntax.statements import Draw, FactorStatement, Statements
from derive.syntax import tree


def extract_predictions(statements: Statements) -> None:
    """Move each draw of a new observation from `statements.factors` to `statements.predicted`."""
    factors = statements.factors
    used = {s.name for factor in factors for node in factor.expressions for s in iter_symbols(node)}
    drawn = {symbol.name for factor in factors if (symbol := get_symbol(factor.variable))}
    for symbol in statements.predicted:
        if symbol.name not in drawn - used:
            raise DeriveError(f"{symbol.name} is not an observed response", span=symbol.span)
        if not drawn & used:
            message = "a predictive distribution needs a prior"
            raise DeriveError(message, span=symbol.span, hint="or use fit.distribution()")
    if drawn & used:
        new = [factor for factor in factors if any(_is_replicate(factor, f) for f in factors)]
        statements.factors = [factor for factor in factors if factor not in new]
        statements.predicted += filter(None, (get_symbol(factor.variable) for factor in new))


def _is_replicate(new: FactorStatement, sample: FactorStatement) -> bool:
    match new, sample:
        case (
            Draw(tree.Symbol(name, (tree.Symbol("new"),)), FamilyCall() as first),
            Draw(tree.Symbol(other, () | (tree.Symbol("i"),)), FamilyCall() as second),
        ):
            conventions = ([each.convention for each in call.arguments] for call in (first, second))
            is_same = first.family is second.family and next(conventions) == next(conventions)
            return name == other and is_same and new.expressions == sample.expressions
    return False

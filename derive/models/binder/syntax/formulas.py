"""Statements that give a density, a distribution function or a likelihood by formula."""

from collections.abc import Iterator
from dataclasses import replace

from derive.errors import DeriveError, Span
from derive.models.binder.syntax.calls import split_wrappers
from derive.models.binder.syntax.draws import read_conditions, read_drawn_variables
from derive.models.binder.syntax.spelling import (
    get_index_letters,
    get_symbol,
    iter_symbols,
    parse_spelling,
)
from derive.models.binder.syntax.statements import Density, Draw, Statements
from derive.models.model import PLACEHOLDER
from derive.syntax import tree


def get_defined_function(clause: tree.Node) -> tree.Symbol | None:
    match clause:
        case tree.Chain((tree.Call(head), *_), ("=" | ":=" | "propto", *_)):
            return head
    return None


def is_density_reference(clause: tree.Chain, functions: set[str], source: str) -> bool:
    """Whether `clause` is `x ~ f` or `x ~ Censored(f, …)`, for a density f of the model."""
    match clause.signs == ("~",) and split_wrappers(clause.members[1], source)[0]:
        case tree.Symbol(name) | tree.Call(tree.Symbol(name)):
            return name in functions
    return False


def apply_density_reference(clause: tree.Chain, statements: Statements, source: str) -> None:
    """Add any combinators of `x ~ f` to `f(x) = …`, whose variable and names it must repeat."""
    left, (right, wrappers) = clause.members[0], split_wrappers(clause.members[1], source)
    head = right.head if isinstance(right, tree.Call) else right
    assert isinstance(head, tree.Symbol)
    factors = [
        factor
        for factor in statements.factors
        if isinstance(factor, Density) and factor.head.name == head.name
    ]
    variables = {s.name.lower() for factor in factors for s in iter_symbols(factor.variable)}
    names = {
        s.name
        for factor in factors
        for n in (*factor.expressions, *factor.given)
        for s in iter_symbols(n)
    }
    drawn, _ = read_drawn_variables(left, statements, source)
    arguments = (*right.arguments, *right.given) if isinstance(right, tree.Call) else ()
    for node in (*drawn, *arguments):
        symbol = get_symbol(node)
        is_name = symbol is not None and node in arguments and symbol.name in names
        if not is_name and (symbol is None or symbol.name.lower() not in variables):
            message = "substituting into a typed density is not supported"
            hint = "write the density with the names that it should have"
            raise DeriveError(message, span=node.span, hint=hint)
    for factor in factors if wrappers else ():
        if factor.wrappers:
            raise DeriveError(f"{head.name} is wrapped twice", span=clause.span)
        statements.factors[statements.factors.index(factor)] = replace(factor, wrappers=wrappers)


def read_likelihood(call: tree.Call, body: tree.Node, span: Span) -> Density:
    for node in call.arguments:
        if not get_symbol(node):
            raise DeriveError("the name of a parameter is expected here", span=node.span)
    if not call.arguments:
        raise DeriveError("a likelihood needs its parameter, as in L(theta)", span=call.span)
    variable = tree.Symbol(PLACEHOLDER.name, span=call.head.span)
    return Density(variable, call.head, body, True, span, given=call.arguments, is_likelihood=True)


def read_density(
    call: tree.Call, body: tree.Node, proportional: bool, span: Span, source: str
) -> Density:
    if "prime" in call.head.marks:
        hint = "give the density f(x) or the distribution function F(x) of one observation"
        raise DeriveError("a typed derivative is not supported", span=call.span, hint=hint)
    if call.head.name == "S":  # A survival function.
        complement = tree.Add((tree.Number("1"), tree.Negate(body, span=body.span)), span=body.span)
        call, body = replace(call, head=replace(call.head, name="F")), complement
    if not call.arguments:
        raise DeriveError("a density needs its variable, as in f(x)", span=call.span)
    variable, *others = call.arguments
    where: tuple[tree.Chain, ...] = ()
    subject = variable.members[0] if isinstance(variable, tree.Chain) else None
    match variable:
        case tree.Chain((tree.Symbol(), tree.Symbol() as value), ("<=",)) if call.head.name in (
            "P",
            "Pr",
        ):
            variable, call = value, replace(call, head=tree.Symbol("F", span=call.head.span))
        case tree.Chain((_, tree.Symbol() as value), ("=",)):
            variable = value
        case tree.Chain((tree.Symbol() as name, _), ("=",)) as case:
            variable, where = name, (case,)
        case tree.Number() | tree.Negate(tree.Number()):
            name = tree.Symbol("x", span=variable.span)
            variable, where = name, (tree.Chain((name, variable), ("=",), span=variable.span),)
    if not get_symbol(variable):
        raise DeriveError("the name of a variable is expected here", span=variable.span)
    joint = read_conditions(others, source)
    given = (*joint, *read_conditions(call.given, source))
    subject = subject or variable
    return Density(variable, call.head, body, proportional, span, where, joint, given, subject)


def contains_variable(node: tree.Node, variable: tree.Node) -> bool:
    letters = {"i", *get_index_letters(variable)}
    name = parse_spelling(variable, letters).name
    return any(parse_spelling(symbol, letters).name == name for symbol in iter_symbols(node))


def join_pieces(factors: list[Draw | Density]) -> Iterator[Draw | Density]:
    """Make one density of the pieces `P(X=0) = …; P(X=x) = …, x = 1, 2, …`."""
    piecewise = [factor for factor in factors if isinstance(factor, Density) and factor.where]
    for factor in factors:
        pieces = [piece for piece in piecewise if _is_same_function(piece, factor)]
        if len(pieces) < 2 or factor not in pieces:
            yield factor
        elif factor is pieces[0]:
            span = Span(factor.span.start, pieces[-1].span.end)
            variables = [piece.variable for piece in pieces]
            # X in P(X=0) is the variable that another piece's formula calls x.
            variable = next(
                (p.variable for p in pieces if contains_variable(p.body, p.variable)), None
            )
            variable = variable or factor.variable
            conditions = tuple(
                tree.Collection(
                    tuple(_rename_subject(chain, variables, variable) for chain in piece.where),
                    span=piece.span,
                )
                for piece in pieces
            )
            cases = tree.Cases(tuple(piece.body for piece in pieces), conditions, span=span)
            yield replace(pieces[0], variable=variable, body=cases, where=(), span=span)


def _is_same_function(piece: Density, factor: Draw | Density) -> bool:
    if not isinstance(factor, Density) or piece.head != factor.head:
        return False
    is_unnamed = factor.variable in (piece.subject, factor.subject)  # P(0) beside P(X = x).
    return piece.subject == factor.subject or (piece.variable == factor.variable and is_unnamed)


def _rename_subject(chain: tree.Chain, old: list[tree.Node], new: tree.Node) -> tree.Chain:
    return replace(chain, members=tuple(new if m in old else m for m in chain.members))

"""Parsing of model text into `Statements`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from derive.errors import DeriveError, Span, suggest_name
from derive.models.binder.syntax.applications import rewrite_calls
from derive.models.binder.syntax.draws import add_row_index, build_condition_error, read_draws
from derive.models.binder.syntax.formulas import (
    apply_density_reference,
    contains_variable,
    get_defined_function,
    is_density_reference,
    join_pieces,
    read_density,
    read_likelihood,
)
from derive.models.binder.syntax.matrices import MatrixRewriter
from derive.models.binder.syntax.mixtures import expand_mixtures
from derive.models.binder.syntax.observations import extract_observations, find_listed_covariates
from derive.models.binder.syntax.predictions import extract_predictions
from derive.models.binder.syntax.products import validate_products
from derive.models.binder.syntax.samples import (
    read_index_range,
)
from derive.models.binder.syntax.shorthand import (
    Definitions,
    find_drawn_symbols,
    merge_error_terms,
    solve_equations,
)
from derive.models.binder.syntax.source import iter_statement_spans
from derive.models.binder.syntax.spelling import (
    find_lagged_symbols,
    get_index_letters,
    get_symbol,
)
from derive.models.binder.syntax.statements import Density, Statements
from derive.models.binder.syntax.subscripts import rewrite_brackets
from derive.models.binder.syntax.user_functions import inline_functions, name_basis_functions
from derive.syntax import tree
from derive.syntax.parser import parse_statement

_DECLARATION = re.compile(
    r"(?:\b(?:with|where|and|(?:is|are)(?:\s+an?)?)\s+)?\b(?:(?P<known>known|fixed)"
    r"|(?P<estimated>unknown)|(?P<matrices>matrix|matrices)|(?P<integers>integers?))\b(?![_}(])(?:\s*:)?",
    re.I,
)
# A name must follow, so that `data ~ Normal(mu, v)` can still use the keyword as a variable.
_ROLE_DECLARATION = re.compile(
    r"\b(?:(?P<estimated>estimate)|(?P<data>data)|(?P<latent>latent)|(?P<predicted>predict))"
    r"(?:\s*:\s*|\s+)"
    r"(?!(?:in|is|known|integer)\b|\\(?:sim|in|[lg]eq?|mid)\b)(?=[^\W\d]|\\[A-Za-z])",
    re.I,
)
_JEFFREYS = re.compile(r"(?:\\[a-z]+\s*\{)?Jeffreys\}?(?:\s*\(\s*\))?", re.I)
_RANGE_SIGNS = frozenset(["<", "<=", ">", ">=", "in", "!=", "="])
_STATEMENT_HINT = (
    "a statement is x ~ Family(…), f(x) = …, a range such as theta > 0, or known theta"
)


def read_statements(source: str) -> Statements:
    statements = Statements()
    rows = [_parse_clauses(source, span, statements) for span in iter_statement_spans(source)]
    rows = [tuple(_normalize_clause(clause, source) for clause in row) for row in rows]
    rows = name_basis_functions(
        inline_functions([*map(_split_named_density, rows)], source), source
    )
    rows = merge_error_terms(expand_mixtures(rows, statements))
    statements.data += find_listed_covariates(rows)
    arrays = [symbol.name for symbol in statements.data + statements.matrices]
    rows, statements.observations = extract_observations(rows, arrays)
    rows, solved = solve_equations(rows, statements.known + statements.estimated + statements.data)
    definitions = Definitions(rows)
    statements.implied = {name: rewrite_calls(definitions.expand(name), source) for name in solved}
    statements.known = [name for name in statements.known if not definitions.is_defined(name)]
    matrices = {matrix.name for matrix in statements.matrices}
    declared = {symbol.name for symbol in statements.known + statements.estimated + statements.data}
    functions = {head.name for row in rows for c in row if (head := get_defined_function(c))}
    chains = (clause for row in rows for clause in row if isinstance(clause, tree.Chain))
    letters = {"i"}.union(*(get_index_letters(s) for c in chains for s in find_drawn_symbols(c)))
    rewriter = MatrixRewriter(matrices, declared, letters)
    references: list[tree.Chain] = []
    for row in rows:
        clauses = (definitions.expand(c) for c in row if not definitions.contains_clause(c))
        earlier = len(statements.factors)
        for clause in clauses:
            clause = rewriter.rewrite(rewrite_calls(clause, source))
            if isinstance(clause, tree.Chain) and is_density_reference(clause, functions, source):
                references.append(clause)
            else:
                _classify_clause(clause, statements, source, earlier)
    statements.factors = [
        add_row_index(factor, statements.factors) for factor in join_pieces(statements.factors)
    ]
    extract_predictions(statements)
    for reference in references:
        apply_density_reference(reference, statements, source)
    for node in (*statements.bounds, *(*factor.expressions for factor in statements.factors)):
        validate_products(node, source, declared)
    return statements


def _normalize_clause(clause: tree.Node, source: str) -> tree.Node:
    """Give one form to subscripts in brackets, to matrices, to `x | y=0 ~` and to `log L(…) =`."""
    match clause := _rewrite_matrices(rewrite_brackets(clause, source)):
        case tree.Chain((tree.Given(_, (*given, label)) as left, value, right), ("=", "~")):
            case = tree.Chain((label, value), ("=",), span=tree.join_spans(label, value))
            return tree.Chain(
                (replace(left, given=(*given, case)), right), ("~",), span=clause.span
            )
        case tree.Chain((tree.Apply("log", (call,)) as left, *rest), ("=", *_)):
            match tree.strip_groups(call):
                case tree.Multiply((tree.Symbol("L"), tree.Group(parameter))):
                    call = tree.Call(tree.Symbol("ell"), (parameter,), span=left.span)
                    return replace(clause, members=(call, *rest))
                case tree.Call(tree.Symbol("L")) as call:
                    return replace(clause, members=(replace(call, head=tree.Symbol("ell")), *rest))
    return clause


def _split_named_density(row: tuple[tree.Node, ...]) -> tuple[tree.Node, ...]:
    """Split `x ~ f(x) = …` into `x ~ f(x)` and `f(x) = …`."""
    match row:
        case (tree.Chain((left, tree.Call() as call, body), ("~", "=")), *others):
            draw = tree.Chain((left, call), ("~",), span=tree.join_spans(left, call))
            return draw, tree.Chain((call, body), ("=",), span=tree.join_spans(call, body)), *others
    return row


def _rewrite_matrices(node: tree.Node) -> tree.Node:
    """Write a LaTeX matrix as a list of rows, and a column or a row as a list."""
    node = tree.rebuild(node, _rewrite_matrices)
    if not isinstance(node, tree.Matrix):
        return node
    rows = tuple(replace(row, brackets="[]", span=node.span) for row in node.rows)
    is_vector = len(rows) == 1 or all(len(row.items) == 1 for row in rows)
    items = tuple(item for row in rows for item in row.items) if is_vector else rows
    return tree.Collection(items, "[]", span=node.span)


def _parse_clauses(source: str, span: Span, statements: Statements) -> tuple[tree.Node, ...]:
    """Parse the relations in `span`, and record declarations such as `known` in `statements`."""
    matches = (*pattern.finditer(source, *span) for pattern in (_DECLARATION, _ROLE_DECLARATION))
    words = sorted(matches, key=re.Match.start)
    word = next((w for w in words if _is_outside_brackets(source[span.start : w.start()])), None)
    if word is None or word.lastgroup is None:
        return parse_statement(source, span)
    before, after = Span(span.start, word.start()), Span(word.end(), span.end)
    earlier, later = (
        _parse_clauses(source, part, statements) if source[slice(*part)].strip(" ,.\\") else ()
        for part in (before, after)
    )
    leads = bool(later) and not source[slice(*after)].lstrip().startswith(",")
    declared = later if leads else earlier[-1:]
    if not declared:
        raise DeriveError(f"{word[word.lastgroup]} needs a name", span=Span(*word.span()))
    for clause in declared:
        getattr(statements, word.lastgroup).extend(_iter_declared_names(clause))
    return tuple(c for c in earlier + later if isinstance(c, tree.Chain) or c not in declared)


def _is_outside_brackets(before: str) -> bool:
    return sum(map(before.count, "([")) <= sum(map(before.count, ")]"))


def _iter_declared_names(clause: tree.Node) -> Iterator[tree.Symbol]:
    if isinstance(clause, tree.Chain):
        clause = clause.members[len(clause.members) > 2]
    for item in tree.get_items(clause):
        for factor in tree.get_factors(item):
            if not (symbol := get_symbol(factor)):
                raise DeriveError("a name is expected here", span=factor.span)
            yield symbol


def _classify_clause(clause: tree.Node, statements: Statements, source: str, earlier: int) -> None:
    last = statements.factors[-1] if len(statements.factors) > earlier else None
    match clause:
        case tree.Chain((left, right), ("~",)) if _JEFFREYS.fullmatch(source, *right.span):
            statements.factors.append(_read_jeffreys(left, clause.span))
        case tree.Chain((left, right), ("~",)):
            statements.factors += read_draws(left, right, clause.span, statements, source)
        case tree.Chain((tree.Given(_, given), *_, value, _), (*_, "~")):
            raise build_condition_error(tree.join_spans(given[-1], value))
        case tree.Chain((tree.Call() as call, *_, body), signs) if get_defined_function(clause):
            if not {"=", ":=", "propto"}.issuperset(signs):
                hint = "put a comma between the formula and its support"
                raise DeriveError("a density cannot be an inequality", span=clause.span, hint=hint)
            if call.head.name in ("L", "ell") and not call.head.marks:
                statements.factors.append(read_likelihood(call, body, clause.span))
            else:
                statements.factors.append(
                    read_density(call, body, signs[-1] == "propto", clause.span, source)
                )
        case tree.Chain() if _is_index_range(clause, statements):
            pass
        case tree.Chain() if isinstance(last, Density) and contains_variable(clause, last.variable):
            statements.factors[-1] = replace(last, where=(*last.where, clause))
        case tree.Chain(_, signs) if _RANGE_SIGNS.issuperset(signs):
            statements.bounds.append(clause)
        case _:
            first = source[slice(*clause.span)].split()[:1]
            if first == ["missing"]:
                hint = "give the incomplete rows a sample of their own, as in x_i ~ …; u_j ~ …"
                raise DeriveError("missing values are not supported", span=clause.span, hint=hint)
            hint = (
                suggest_name("".join(first), ("known", "matrix", "estimate", "data", "latent"))
                or _STATEMENT_HINT
            )
            raise DeriveError("this is not a statement of a model", span=clause.span, hint=hint)


def _read_jeffreys(left: tree.Node, span: Span) -> Density:
    left = tree.strip_groups(left)
    first, *others = left.items if isinstance(left, tree.Collection) else (left,)
    if not all(map(get_symbol, (first, *others))):
        raise DeriveError("a Jeffreys prior needs the names of parameters", span=left.span)
    head, body = tree.Symbol("p", span=span), tree.Number("1", span=span)
    return Density(first, head, body, True, span, others=tuple(others), is_jeffreys=True)


def _is_index_range(clause: tree.Chain, statements: Statements) -> bool:
    subscripts = (*getattr(factor.variable, "indices", ()) for factor in statements.factors)
    letters = {"i", *(index.name for index in subscripts if isinstance(index, tree.Symbol))}
    has_lag = any(find_lagged_symbols(*factor.expressions for factor in statements.factors))
    return read_index_range(clause, letters, has_lag, statements.index_sizes)

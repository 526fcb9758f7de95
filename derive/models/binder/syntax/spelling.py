"""The parts of a written name: its base, its index subscripts and its label subscripts."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from sympy import S

from derive import limits
from derive.errors import DeriveError
from derive.syntax import tree

CONSTANTS = {"pi": S.Pi, "e": S.Exp1, "infinity": S.Infinity}

_INDEX_LETTERS = frozenset("ijklmnst")
_SETS = frozenset("RNZ")


class Index(NamedTuple):
    """The subscript `i - 2` is ("i", 2)."""

    letter: str
    lag: int = 0


class Spelling(NamedTuple):
    """`x_{1,i}` is ("x_1", (Index("i"),)). A subscript that is a `Spelling` is a label array."""

    name: str
    subscripts: tuple[Index | Spelling, ...] = ()

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(each for each in self.subscripts if isinstance(each, Index))

    @property
    def labels(self) -> tuple[Spelling, ...]:
        return tuple(each for each in self.subscripts if isinstance(each, Spelling))

    @property
    def letters(self) -> tuple[str, ...]:
        return tuple(index.letter for index in self.indices)

    @property
    def lag(self) -> int:
        return max((index.lag for index in self.indices), default=0)


def parse_spelling(
    node: tree.Node, letters: Collection[str], selectors: Collection[tuple[str, str]] = ()
) -> Spelling:
    """Return the spelling of a name or of its square.

    `letters` are the index letters. `selectors` holds ("mu", "g") if the g of `mu_g` is a label
    array. Any other plain subscript is part of the name.
    """
    symbol = get_symbol(node)
    if symbol is None:
        raise DeriveError("a name is expected here", span=node.span)
    name, end = symbol.name, None
    subscripts: list[Index | Spelling] = []
    for subscript in symbol.indices:
        is_bracketed = isinstance(subscript, tree.Group) and subscript.bracket == "["
        body = tree.strip_groups(subscript) if is_bracketed else subscript
        if index := _parse_index(body, letters):
            subscripts.append(index)
            continue
        if isinstance(body, tree.Symbol):
            label = parse_spelling(body, letters, selectors)
            if is_bracketed or label.subscripts or (symbol.name, label.name) in selectors:
                subscripts.append(label)
                continue
            if _has_fused_index(body.name, letters):
                hint = f"separate the subscripts, as in {symbol.name}_{{1,i}}"
                raise DeriveError("this subscript is ambiguous", span=symbol.span, hint=hint)
        name += ("" if subscript.span.start == end else "_") + _format_suffix(subscript)
        end = subscript.span.end
    has_j = tree.Symbol("j") in map(tree.strip_groups, symbol.indices)
    if has_j and len(symbol.indices) > 1 and subscripts and "j" not in letters:
        hint = "give the variable both indices; for a table of covariates, write w^T x_i"
        raise DeriveError("no variable has the index j", span=symbol.span, hint=hint)
    return Spelling("_".join((name, *symbol.marks)), tuple(subscripts))


def _has_fused_index(label: str, letters: Collection[str]) -> bool:
    """Whether `label` is an index run together with a number (`i1`) or a group variable (`gi`)."""
    if label in ("it", "nt", "nk", "nj"):  # Two indices, which need a comma or a space.
        return True
    return label.rstrip("0123456789") in letters or (label[0] in "gcyz" and label[1:] in letters)


def _parse_index(node: tree.Node, letters: Collection[str]) -> Index | None:
    match node:
        case tree.Symbol(letter, ()) if letter in letters:
            return Index(letter)
        case tree.Add((tree.Symbol(letter, ()), tree.Negate(tree.Number(lag)))) if (
            letter in letters and lag.isdigit() and int(lag) <= limits.PARAMETERS
        ):
            return Index(letter, int(lag))
    return None


def _format_suffix(node: tree.Node) -> str:
    if isinstance(node, tree.Number) and node.text.isdigit():
        return node.text
    if isinstance(node, tree.Symbol) and node.name.isalnum():
        return parse_spelling(node, letters=()).name
    hint = "write a suffix (mu_1), an index (x_i), a lag (x_{i-1}) or a label (mu[g_i])"
    raise DeriveError("this subscript is not supported", span=node.span, hint=hint)


def get_symbol(node: tree.Node) -> tree.Symbol | None:
    """Return the symbol in a name or in its square."""
    match tree.strip_groups(node):
        case tree.Symbol() as symbol:
            return symbol
        case tree.Power(base, tree.Number("2")) if isinstance(tree.strip_groups(base), tree.Symbol):
            return get_symbol(base)
    return None


def get_index_letters(node: tree.Node) -> set[str]:
    """Return the subscripts of a drawn variable that can only be indices."""
    subscripts = map(tree.strip_groups, getattr(get_symbol(node), "indices", ()))
    return {
        s.name for s in subscripts if isinstance(s, tree.Symbol) and not s.indices
    } & _INDEX_LETTERS


def find_lagged_symbols(nodes: Iterable[tree.Node]) -> Iterator[tree.Symbol]:
    """Yield the symbols in `nodes` that have an offset in a subscript, such as `x_{i-1}`."""
    for part in (*tree.walk(symbol) for node in nodes for symbol in iter_symbols(node)):
        if isinstance(part, tree.Symbol) and any(isinstance(i, tree.Add) for i in part.indices):
            yield part


def iter_symbols(node: tree.Node) -> Iterator[tree.Symbol]:
    """Yield the symbols in an expression, except subscripts and the names of functions or sets."""
    match node:
        case tree.Symbol():
            yield node
            return
        case tree.Call(_, arguments, given):
            parts = [*arguments, *given]
        case tree.Chain((member, tree.Symbol(name)), ("in",)) if name in _SETS:
            parts = [member]
        case _:
            parts = tree.get_children(node)
    for part in parts:
        yield from iter_symbols(part)

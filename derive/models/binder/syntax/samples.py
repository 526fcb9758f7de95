"""Sample notation: `x_1, …, x_n` and `i = 1, …, n`. Both only name the size of a sample."""

from collections.abc import Collection, Sequence

from derive.errors import DeriveError, Span
from derive.syntax import tree

# The size of each index letter: its name, or a number.
type Sizes = dict[str, str | tree.Number]


def read_sample(items: Sequence[tree.Node], span: Span, sizes: Sizes) -> tree.Symbol:
    """Return `x_i` for `x_1, …, x_n`, and record the size of its index in `sizes`."""
    members = [_split_subscript(factor) for item in items for factor in tree.get_factors(item)]
    symbols = [member for member in members if isinstance(member, tree.Symbol)]
    last = members[-1]
    if not isinstance(last, tree.Symbol) or any(
        symbol.name != last.name or len(symbol.indices) != 1 for symbol in symbols
    ):
        raise DeriveError("this is not a sample", span=span, hint="write x_1, ..., x_n")
    size = _get_size_name(last.indices[0], span)
    _validate_first_index(symbols[0].indices[0], span, has_lag=False)
    letter = next((letter for letter in "ijkl" if sizes.get(letter, size) == size), None)
    if letter is None:
        raise DeriveError("a model may have samples of 4 different sizes at most", span=span)
    sizes[letter] = size
    return tree.Symbol(last.name, (tree.Symbol(letter),), span=span)


def read_index_range(
    clause: tree.Chain, letters: Collection[str], has_lag: bool, sizes: Sizes
) -> bool:
    """Record `i = 1, …, n` or `1 <= i <= n` in `sizes`. Return whether `clause` has that form."""
    match clause:
        case tree.Chain((tree.Symbol(letter, ()), members), ("=" | "in",)):
            parts = [*tree.get_factors(item) for item in tree.get_items(members)]
        case tree.Chain((tree.Number("1") as first, tree.Symbol(letter, ()), last), ("<=", "<=")):
            parts = [first, tree.Dots(), last]
        case _:
            return False
    is_listed = parts[1:] and parts == [tree.Number(str(k + 1)) for k in range(len(parts))]
    if not (is_listed or tree.Dots() in parts) or letter not in letters:
        return False
    _validate_first_index(parts[0], clause.span, has_lag)
    if parts[-1] != tree.Dots():
        size = _get_size_name(parts[-1], clause.span)
        if sizes.setdefault(letter, size) != size:
            message = f"the index {letter} has two sizes"
            hint = "give each sample its own index, as in x_i and y_j"
            raise DeriveError(message, span=clause.span, hint=hint)
    return True


def _split_subscript(node: tree.Node) -> tree.Node:
    """Read `X1` and `Xn` as `X_1` and `X_n`."""
    if not isinstance(node, tree.Symbol) or node.indices or len(node.name) < 2:
        return node
    base = node.name.rstrip("0123456789")
    if base != node.name:
        return tree.Symbol(base, (tree.Number(node.name[len(base) :], span=node.span),))
    return tree.Symbol(base[:-1], (tree.Symbol(base[-1]),))


def _get_size_name(node: tree.Node, span: Span) -> str | tree.Number:
    if isinstance(node, tree.Number):
        return node
    if not isinstance(node, tree.Symbol):
        hint = "write a number, or a letter such as n: the fit takes it from the data"
        raise DeriveError("an expression cannot be the size of a sample", span=span, hint=hint)
    labels = (getattr(index, "text", None) or getattr(index, "name", "") for index in node.indices)
    return "_".join((node.name, *labels))


def _validate_first_index(node: tree.Node, span: Span, has_lag: bool) -> None:
    if not isinstance(node, tree.Number) or not (has_lag or node.value <= 1):
        message = "a range over part of a sample is not supported"
        raise DeriveError(message, span=span, hint="start the index at 1, and pass only those rows")


def read_components(items: Sequence[tree.Node], span: Span) -> tuple[tree.Symbol, int | None]:
    """Return `X` and the length of the vector `(X_1, X_2, X_3)`. That of `X_1, …, X_k` is None."""
    if any(tree.Dots() in tree.get_factors(item) for item in items):
        sizes: Sizes = {}
        name = read_sample(items, span, sizes).name
        size = sizes["i"]
        return tree.Symbol(name, span=span), int(size.value) if isinstance(
            size, tree.Number
        ) else None
    members = [_split_subscript(item) for item in items]
    name = getattr(members[0], "name", "")
    for start in (0, 1):
        numbers = (tree.Number(str(number)) for number in range(start, start + len(items)))
        if all(
            isinstance(member, tree.Symbol) and (member.name, member.indices) == (name, (number,))
            for member, number in zip(members, numbers, strict=True)
        ):
            return tree.Symbol(name, span=span), len(items)
    hint = "number the components in order, as in (X_1, X_2, X_3), or give the vector one name"
    raise DeriveError("these are not the components of one vector", span=span, hint=hint)

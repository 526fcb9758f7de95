"""The nodes that binding adds to the syntax tree, and queries on symbols."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps

from derive.syntax.alphabet import ACCENTS, GREEK
from derive.syntax.tree import (
    BigOperator,
    Call,
    Chain,
    Collection,
    Divide,
    Given,
    Group,
    Matrix,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_children,
    get_factors,
    rebuild,
    strip_groups,
    walk,
)

ZERO, ONE, TWO = Number("0"), Number("1"), Number("2")
INDEX_LETTERS = ("i", "j", "k", "l", "t", "n", "m")
MLE_TAGS = frozenset(["mle", "ml", "emv", "mv", "mlh", "mls", "ols", "ls"])
MAP_TAGS = frozenset(["map"])
_DATA_LETTERS = frozenset("xyztdks")
_LIKELIHOODS = frozenset(["ell", "l", "L", "LL", "NLL", "nll", "lik", "loglik", "Lik"])
_PROBABILITY_HEADS = frozenset(["p", "P", "Prob", "pi", "q", "f", "xi"])


@dataclass(frozen=True)
class Moment(Node):
    """An "expectation", "variance" or "covariance". `over` names what is random, if it is said."""

    kind: str
    arguments: tuple[Node, ...]
    given: tuple[Node, ...] = ()
    over: tuple[Node, ...] = field(default=(), compare=False)
    branches = ("arguments", "given")


@dataclass(frozen=True)
class Density(Node):
    """A named family, at a point if one is written."""

    family: str
    arguments: tuple[Node, ...]
    point: Node | None = None
    branches = ("point", "arguments")


def cache_on_node[T](function: Callable[[Node], T]) -> Callable[[Node], T]:
    """Store the result of `function` on the node itself, which is immutable."""
    key = f"_{function.__name__}"

    @wraps(function)
    def get_cached(node: Node) -> T:
        try:
            result: T = node.__dict__[key]
        except KeyError:
            result = node.__dict__[key] = function(node)
        return result

    return get_cached


@cache_on_node
def get_symbols(node: Node) -> tuple[Symbol, ...]:
    return tuple(inner for inner in walk(node) if isinstance(inner, Symbol))


@cache_on_node
def get_names(node: Node) -> frozenset[str]:
    return frozenset(symbol.name for symbol in get_symbols(node))


def contains(node: Node, *kinds: type) -> bool:
    return any(isinstance(inner, kinds) for inner in walk(node))


def count_nodes(node: Node) -> int:
    return sum(1 for _ in walk(node))


def is_word(name: str) -> bool:
    return len(name) > 1 and name not in GREEK and name not in ("ell", "infinity")


def is_zero(node: Node) -> bool:
    return isinstance(node, Number) and not node.value


def is_literal(node: Node) -> bool:
    """A number, perhaps negative, or a fraction of two."""
    node = node.body if isinstance(node, Negate) else node
    parts = get_children(node) if isinstance(node, Divide) else [node]
    return all(isinstance(part, Number) for part in parts)


def is_stacked_pair(matrix: Matrix) -> bool:
    return len(matrix.rows) == 2 and all(len(row.items) == 1 for row in matrix.rows)


def is_data_name(name: str) -> bool:
    return name.lower() in _DATA_LETTERS or name.lower() == "data"


def is_probability(head: Symbol) -> bool:
    return head.name in _PROBABILITY_HEADS


def is_likelihood(node: Node) -> bool:
    node = strip_groups(node)
    head = node.head if isinstance(node, Call) else node
    return isinstance(head, Symbol) and head.name in _LIKELIHOODS and not head.marks


def is_score(name: Node) -> bool:
    if not isinstance(name, Call) or name.head.name not in ("S", "U", "s") or name.head.marks:
        return False
    return bool(name.arguments) and all(
        n in GREEK or n == "p" for n in get_names(name.arguments[0])
    )


def is_posterior(node: Node) -> bool:
    """A probability of parameters given data."""
    if not isinstance(node, Call) or not is_probability(node.head):
        return False
    own, given = (get_names(Collection(part)) for part in (node.arguments, node.given))
    return any(map(is_data_name, given)) and not any(map(is_data_name, own - {"S", "T"}))


def with_parameter_given(call: Call) -> Call:
    """p_θ(x) is p(x | θ)."""
    match call.head.indices:
        case (Symbol(name) as index,) if name in GREEK and is_probability(call.head):
            plain = replace(call.head, indices=())
            return (
                call
                if index in call.given
                else replace(call, head=plain, given=(*call.given, index))
            )
    return call


def get_tag(symbol: Symbol) -> str:
    """Return the word in a subscript, in lower case: "mle" for θ_MLE."""
    words = (i.name for i in symbol.indices if isinstance(i, Symbol) and is_word(i.name))
    return next(words, "").lower()


def is_estimate(symbol: Symbol) -> bool:
    if symbol.name in ("y", "Y"):
        return False  # A fitted value, which is never the same as its observation.
    if "hat" in symbol.marks or "star" in symbol.marks or get_tag(symbol) == "new":
        return True
    return bool(symbol.indices) and get_tag(symbol) in MLE_TAGS | MAP_TAGS


def strip_estimate_marks(symbol: Symbol) -> Symbol:
    """Return the parameter that an estimate is of. Any other symbol is itself."""
    if not is_estimate(symbol):
        return symbol
    marks = tuple(mark for mark in symbol.marks if mark not in ("hat", "star"))
    indices = tuple(
        index
        for index in symbol.indices
        if not (isinstance(index, Symbol) and (is_word(index.name) or index.name in ("n", "N")))
    )
    return replace(symbol, marks=marks, indices=indices)


@cache_on_node
def get_variable(node: Node) -> Symbol | None:
    """Return the symbol that an argument is about: σ for σ², X for X = x, x_i for x_1, …, x_n."""
    match strip_groups(node):
        case Symbol() as symbol:
            return symbol
        case Power(base, Number()) | BigOperator("list", base) | Chain((base, _), ("=",)):
            return get_variable(base)
        case Collection((only,)):
            return get_variable(only)
    return None


def get_arguments(call: Call) -> tuple[Node, ...]:
    return call.arguments + call.given


def get_bound_variables(big: BigOperator) -> list[Symbol]:
    """Return the variables written under an operator."""
    match big.below:
        case Chain((Number(), Symbol() as middle, _)):
            return [middle]
        case Chain((first, *_)) | Given((first, *_)):
            written = first
        case None:
            return []
        case _:
            written = big.below
    items = written.items if isinstance(written, Collection) else (written,)
    factors = get_factors(written)
    if all(isinstance(factor, Symbol) and factor.name in INDEX_LETTERS for factor in factors):
        items = tuple(factors)  # As in `\sum_{ij}`.
    # Only the first factor, because `\epsilon` is typed for `\in`.
    return [symbol for item in items if (symbol := get_variable(get_factors(item)[0]))]


@cache_on_node
def get_free_indices(node: Node) -> frozenset[str]:
    """Return the letters in subscripts that no operator within the node binds."""
    if isinstance(node, Symbol):
        if "bar" in node.marks and node.indices == (Symbol("n"),):
            return frozenset()
        return frozenset(*get_names(index) for index in node.indices)
    free = frozenset[str]().union(*map(get_free_indices, get_children(node)))
    if isinstance(node, BigOperator):
        return free - (get_bound_indices(node) or set())
    return free


def get_bound_indices(big: BigOperator) -> set[str]:
    """The indices that an operator runs over. With none written, it is the first likely letter."""
    if big.below is not None and not isinstance(big.below, Number):
        return {symbol.name for symbol in get_bound_variables(big)}
    free = get_free_indices(big.body)
    return {next((letter for letter in INDEX_LETTERS if letter in free), "i")}


def is_optimum(node: Node) -> bool:
    """A maximum or argmax over a parameter, as opposed to the largest of a sample."""
    if not isinstance(node, BigOperator) or node.operator not in ("max", "min", "argmax", "argmin"):
        return False
    return node.operator.startswith("arg") or not get_bound_indices(node) & get_free_indices(
        node.body
    )


def fold_case(name: str) -> str:
    """Return the name that X_i and x_i share."""
    return name.lower() if name in ("X", "Y", "Z") else name


def format_symbol(symbol: Symbol) -> str:
    """Return `symbol` as LaTeX, for a message."""
    name = symbol.name
    text = f"\\{name}" if name in GREEK or name == "ell" else name
    for mark in symbol.marks:
        suffix = {"prime": "'", "star": "^*"}.get(mark)
        text = (
            text + suffix if suffix else f"\\{mark}{{{text}}}" if mark in ACCENTS.values() else text
        )
    labels = [
        i.text if isinstance(i, Number) else format_symbol(i)
        for i in symbol.indices
        if isinstance(i, Number | Symbol)
    ]
    return f"{text}_{{{' '.join(labels)}}}" if labels else text


def strip_brackets(node: Node) -> Node:
    return strip_brackets(node.body) if isinstance(node, Group) else rebuild(node, strip_brackets)


def strip_hats(node: Node) -> Node:
    return strip_estimate_marks(node) if isinstance(node, Symbol) else rebuild(node, strip_hats)

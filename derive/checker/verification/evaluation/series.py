"""Sums, products and lists over an index, and the sizes that they run to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, product

from derive.checker.binding.context import get_fact_key
from derive.checker.binding.nodes import (
    fold_case,
    get_bound_indices,
    get_bound_variables,
    get_free_indices,
    get_names,
    get_symbols,
    is_optimum,
)
from derive.checker.binding.shapes import LONG, SHORT
from derive.checker.verification.evaluation import mp, values
from derive.checker.verification.evaluation.choices import (
    K_APART,
    NUMBERS,
    SAME_INDICES,
    SAME_SIZES,
)
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import (
    COMPARISONS,
    Array,
    DomainError,
    Real,
    UnsupportedError,
    Value,
)
from derive.syntax.tree import (
    BigOperator,
    Chain,
    Collection,
    Group,
    Multiply,
    Node,
    Number,
    Symbol,
    rebuild,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_MAX_TERMS = 1000
_NEGLIGIBLE, _TRUNCATED = mp.mpf("1e-17"), mp.mpf("1e-12")
_FAR, _LIMIT = mp.mpf("1e24"), mp.mpf("1e-9")
INFINITY: Symbol = Symbol("infinity")
DISCRETE_VALUES = (0, 1)  # What a sum over the values of a variable runs through.


def get_size(ev: Evaluator, name: int | str) -> int:
    if isinstance(name, int):
        return name
    if (bound := ev.bound.get(Atom(name))) is not None:
        return values.require_integer(bound)
    result = _get_named_size(ev, name)
    if name not in (LONG, SHORT):
        ev.trace.sizes[name] = result
    return result


def _get_named_size(ev: Evaluator, name: str) -> int:
    """The sample is long, so that a design matrix has full rank, and other dimensions are short."""
    scope, valuation = ev.scope, ev.valuation
    tall = scope.shapes.get_sample_dimensions()
    if name == LONG or name in ({row for row in tall if isinstance(row, str)} or {scope.sample}):
        return valuation.long
    is_unused = name in ("n", "N") and name not in scope.shapes.sizes
    # A square design matrix would fit exactly, and hide every error in a residual.
    if (is_unused or not tall) and ev.query_choice(SAME_SIZES):
        return valuation.long
    if is_unused:
        return valuation.long + (2 if name == "N" else 1)
    return (
        valuation.short
        if name == SHORT or scope.shapes.sizes or tall
        else _get_secondary_size(ev, name)
    )


def _get_secondary_size(ev: Evaluator, name: str) -> int:
    others = sorted(ev.scope.sizes - {ev.scope.sample, "n", "N"})
    position = others.index(name) if name in others else len(others)
    return (ev.valuation.short, ev.valuation.long + 1, ev.valuation.long + 2)[position % 3]


def get_sample_size(ev: Evaluator, name: str) -> int:
    return get_size(ev, ev.scope.size_of_data.get(fold_case(name), ev.scope.sample))


def evaluate_index(ev: Evaluator, index: Node) -> int | str:
    """A number, or a label such as the x of σ_x."""
    if isinstance(index, Number) and index.text.isdigit():
        return int(index.text)
    if isinstance(index, Symbol):
        name = index.name
        bound = ev.bound.get(Atom(name))
        if bound is not None and values.is_scalar(bound) and mp.isint(bound) and not index.indices:
            return int(bound)
        if name in ev.scope.sizes and not index.indices:
            return get_size(ev, name)
        if name in ev.scope.running and not index.indices:
            return _sample_free_index(ev, name)
        if index.indices and not index.marks and get_names(index.indices[0]) <= ev.scope.counters:
            return _evaluate_label(ev, index)
        return repr(index)
    names = get_names(index)
    if not names <= ev.scope.counters | ev.scope.sizes or isinstance(index, Chain | Collection):
        return repr(index)
    letters = {Atom(name): mp.mpf(evaluate_index(ev, Symbol(name))) for name in names}
    return values.require_integer(ev.at(index.body if isinstance(index, Group) else index, letters))


def _evaluate_label(ev: Evaluator, label: Symbol) -> int:
    """Return the level that a label such as the y_i of μ_{y_i} selects."""
    atom = Atom(fold_case(label.name), indices=tuple(evaluate_index(ev, i) for i in label.indices))
    value = ev.bound.get(atom, ev.drawn.get(atom))
    if value is not None and values.is_scalar(value) and mp.isint(value):
        return int(value)
    return compute_label(ev, atom) + (not ev.scope.binary)


def _sample_free_index(ev: Evaluator, letter: str) -> int:
    """i differs from j, and k from l, unless the interpretation says otherwise."""
    is_second = letter in ("j", "l", "s")
    if letter != "i" and ev.query_choice(SAME_INDICES):
        is_second = False
    elif letter == "k" and ev.query_choice(K_APART):
        is_second = True
    return (letter not in ev.scope.from_zero) + (is_second + ev.valuation.seed) % 2


def get_entry(array: Value, indices: Sequence[int | str]) -> Value:
    """One entry, or for a matrix and one index, that row as a vector."""
    if not isinstance(array, Array):
        raise UnsupportedError("a subscript is not understood")
    rows = array.rows if array.shape[0] > 1 else values.transpose(array).rows
    positions = [index - 1 for index in indices if isinstance(index, int)]
    limits = (len(rows), len(rows[0]))
    if len(positions) != len(indices) or len(positions) > 2:
        raise UnsupportedError("a subscript is not understood")
    if not all(0 <= position < limit for position, limit in zip(positions, limits, strict=False)):
        raise UnsupportedError("an index runs past the end of its array")
    return (
        rows[positions[0]][positions[1]]
        if len(positions) == 2
        else values.build_column(rows[positions[0]])
    )


def evaluate_big_operator(ev: Evaluator, node: BigOperator) -> Value:
    if node.operator == "limit":
        return _evaluate_limit(ev, node)
    if is_optimum(node) or node.operator in ("list", "arg"):
        raise UnsupportedError("a maximum over a parameter has no value that derive can compute")
    if (
        ev.context.stated
        and (stated := ev.context.stated.get(get_fact_key(node)))
        and ev.query_choice(NUMBERS)
    ):
        return ev.expand(stated, {})
    if (key := ("integral", node)) not in ev.budget.plans:
        ev.budget.plans[key] = ev.rewrite_sum_as_integral(node)
    if (integral := ev.budget.plans[key]) and not ev.context.list_densities():
        return ev.value(integral)
    if node.above == INFINITY:
        return _sum_infinite_series(ev, node)
    terms = [ev.at(node.body, point) for point in iter_index_bindings(ev, node)]
    if node.operator == "sum":
        return values.sum_values(terms, ev.noise)
    if node.operator == "product":
        return values.multiply_all(terms)
    ev.trace.piecewise = True
    if not terms:
        raise DomainError
    return (max if node.operator == "max" else min)(map(values.require_scalar, terms))


def iter_index_bindings(ev: Evaluator, node: BigOperator) -> Iterator[dict[Atom, Real]]:
    plans = ev.budget.plans
    if (plan := plans.get(id(node))) is None:
        letters = sorted(get_bound_indices(node))
        plan = plans[id(node)] = node, letters, bool(get_free_indices(node.body) & set(letters))
    _, letters, is_index = plan
    ranges = [_get_range(ev, node, letter, is_index) for letter in letters]
    marks = (
        {symbol.name: symbol.marks for symbol in get_bound_variables(node)} if not is_index else {}
    )
    atoms = [Atom(letter, marks.get(letter, ())) for letter in letters]
    for point in product(*ranges):
        yield dict(zip(atoms, map(mp.mpf, point), strict=True))


def _get_range(ev: Evaluator, node: BigOperator, letter: str, is_index: bool) -> Sequence[int]:
    low, high = None, node.above
    match node.below:
        case Chain((Symbol() | Collection(), start), ("=",)) if not isinstance(start, Collection):
            low = start
        case Chain((start, Symbol(), end), ("<=", "<=")):
            low, high = start, end
        case Number():
            low = node.below
        case Chain((Symbol(), Symbol(other, ())), ("!=" | "<" | ">" as sign,)) if (
            is_index and other in ev.scope.running
        ):
            last = (
                _get_default_end(ev, node, letter)
                if high is None
                else values.require_integer(ev.value(high))
            )
            pivot = evaluate_index(ev, Symbol(other))
            return [k for k in range(1, last + 1) if COMPARISONS[sign](k, pivot)]
        case None | Symbol() | Collection() if is_index or letter in ev.scope.running:
            pass
        case Multiply() if len(get_bound_variables(node)) > 1:
            pass
        case _:  # Over a set, or over values: any fixed few obey the same algebra.
            if len(get_bound_variables(node)) != 1:
                raise UnsupportedError("the range of a sum is not understood")
            ev.trace.ambiguous = True
            ev.trace.names.add(Symbol("range", (node.below or Symbol(letter),)))
            return (1, 3) if is_index else DISCRETE_VALUES
    first = 1 if low is None else values.require_integer(ev.value(low))
    last = (
        _get_default_end(ev, node, letter)
        if high is None
        else values.require_integer(ev.value(high))
    )
    if last - first > _MAX_TERMS:
        raise UnsupportedError("a sum has too many terms")
    return range(first, last + 1)


def _get_default_end(ev: Evaluator, node: BigOperator, letter: str) -> int:
    if letter in ev.scope.size_of_index and node.below is not None:
        return get_size(ev, ev.scope.size_of_index[letter])
    for symbol in get_symbols(node.body):
        if symbol.indices == (Symbol(letter),) and fold_case(symbol.name) in ev.scope.size_of_data:
            return get_sample_size(ev, symbol.name)
    if letter in ev.scope.size_of_index:
        return get_size(ev, ev.scope.size_of_index[letter])
    for symbol in get_symbols(node.body):
        whole = Symbol(symbol.name, (), symbol.marks)
        is_entry = symbol.indices == (Symbol(letter),) and not ev.scope.shapes.infer_shape(symbol)
        if is_entry and (
            shape := ev.scope.shapes.infer_shape(whole)
            or ev.scope.shapes.infer_shape(replace(whole, font="bold"))
        ):
            return get_size(ev, shape[0])
    is_sample = letter in ("i", "n", "t") or not ev.scope.shapes.sizes
    return get_size(ev, ev.scope.sample if is_sample else SHORT)


def _sum_infinite_series(ev: Evaluator, node: BigOperator) -> Real:
    if node.operator != "sum" or not isinstance(node.below, Chain) or node.below.signs != ("=",):
        raise UnsupportedError("an infinite range is not understood")
    letter, terms, running = Atom(min(get_bound_indices(node))), [], mp.zero
    ev.widen_tolerance(_TRUNCATED)
    for k in count(values.require_integer(ev.value(node.below.members[1]))):
        terms.append(values.require_scalar(ev.at(node.body, {letter: mp.mpf(k)})))
        running += terms[-1]
        if len(terms) > 8 and max(map(abs, terms[-3:])) <= _NEGLIGIBLE * abs(running):
            break
        if len(terms) > _MAX_TERMS / 2 or (
            len(terms) > 60 and abs(terms[-1]) > abs(terms[-2]) * 0.95
        ):
            raise DomainError
    return values.sum_values(terms, ev.noise)


def _evaluate_limit(ev: Evaluator, node: BigOperator) -> Real:
    match node.below:
        case Chain((Symbol(name, ()), target), ("to",)):
            end = values.require_scalar(ev.value(target))
        case _:
            raise UnsupportedError("the limit is not understood")
    ev.trace.ambiguous = True
    points = [mp.sign(end) * far if mp.isinf(end) else end + 1 / far for far in (_FAR, _FAR / 1000)]
    near, nearly = (
        values.require_scalar(ev.at(node.body, {Atom(name): point})) for point in points
    )
    ev.widen_tolerance(_LIMIT)
    if abs(near) < min(_LIMIT, abs(nearly) / 2):
        return mp.zero
    if not values.is_close(near, nearly, _LIMIT):
        raise UnsupportedError("the limit could not be found")
    return near


def build_sample_operator(body: Node, operator: str) -> BigOperator:
    return BigOperator(operator, body, span=body.span)


def expand_sample(ev: Evaluator, items: Sequence[Node]) -> Sequence[Node]:
    """A lone `x_i` stands for all of them, as in max(x_i)."""
    if len(items) == 1 and not isinstance(only := items[0], BigOperator):
        if any(
            Atom(letter) not in ev.bound for letter in get_free_indices(only) & ev.scope.running
        ):
            return [build_sample_operator(only, "list")]
        if (
            isinstance(only, Symbol)
            and fold_case(only.name) in ev.scope.indexed
            and not only.indices
        ):
            return (
                items
                if ev.scope.shapes.infer_shape(only)
                else [build_sample_operator(Symbol(only.name, (Symbol("i"),)), "list")]
            )
    return items


def list_entries(ev: Evaluator, items: Sequence[Node]) -> list[Real]:
    result: list[Real] = []
    for item in items:
        for value in list_members(ev, item):
            result += values.get_entries(value)
    if not result:
        raise UnsupportedError("a list is empty")
    return result


def list_members(ev: Evaluator, item: Node) -> list[Value]:
    if isinstance(item, BigOperator) and item.operator == "list":
        return [ev.at(item.body, point) for point in iter_index_bindings(ev, item)]
    return [ev.value(item)]


def evaluate_mean(ev: Evaluator, body: Node) -> Value:
    """A bar over x, over x², or over xy."""
    if not get_free_indices(body) & ev.scope.counters:
        body = _add_sample_index(ev, body)
    terms = list_members(ev, build_sample_operator(body, "list"))
    return values.multiply_values(values.sum_values(terms, ev.noise), mp.one / len(terms))


def _add_sample_index(ev: Evaluator, node: Node) -> Node:
    if not isinstance(node, Symbol):
        return rebuild(node, lambda child: _add_sample_index(ev, child))
    if fold_case(node.name) not in ev.scope.indexed | {"x", "y"}:
        return node
    return Symbol(node.name, (*node.indices, Symbol("i")), node.marks, node.font)


def compute_label(ev: Evaluator, atom: Atom) -> int:
    """Return 0 or 1. It alternates along a sample, and differs between names and valuations."""
    offset = ev.valuation.seed >> (1 + ord(atom.name[0]) % 2)
    return (offset + sum(index for index in atom.indices if isinstance(index, int))) % 2

"""Tell calls from products, and find the expectations, densities and transposes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from derive.checker.binding.ellipses import fold_ellipses
from derive.checker.binding.families import parse_density
from derive.checker.binding.letter_runs import find_letter_runs, join_letter_runs
from derive.checker.binding.nodes import (
    MLE_TAGS,
    TWO,
    ZERO,
    Density,
    Moment,
    contains,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_estimate,
    is_likelihood,
    is_probability,
    is_word,
    with_parameter_given,
)
from derive.errors import Span
from derive.syntax.alphabet import GREEK
from derive.syntax.grammar import as_call
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Blank,
    Call,
    Chain,
    Collection,
    Derivative,
    Dots,
    Evaluated,
    Given,
    Group,
    Matrix,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Subscript,
    Symbol,
    add,
    get_factors,
    join_spans,
    multiply,
    rebuild,
    swap,
    walk,
)

_USUAL_FUNCTIONS = frozenset(["f", "g", "F", "ell", "Gamma", "psi", "Psi"])
_MOMENTS = {"E": "expectation", "V": "variance", "Var": "variance", "Cov": "covariance"}
_INVERTED = frozenset(["f", "g", "F", "chi"])
_RANDOM = frozenset("XYZSTMQUWNK")
_PLACEHOLDER = Symbol("·")


@dataclass
class NameUsage:
    """How a document uses its names, gathered before any of them is interpreted."""

    called: set[str] = field(default_factory=set)
    defined: dict[str, Node] = field(default_factory=dict)  # The f and x of `f(x) = …`.
    variables: set[str] = field(default_factory=set)
    limits: set[str] = field(default_factory=lambda: {"n", "N"})
    primes_transpose: bool = False
    runs: set[str] = field(default_factory=set)  # Letters that are one name, such as LR.
    products: set[str] = field(default_factory=set)  # Capitals that are a product, such as ABC.

    @classmethod
    def from_operands(cls, members: Sequence[Node], left_operands: Sequence[Node]) -> NameUsage:
        words = cls()
        words.runs = find_letter_runs(members, left_operands)
        for member in map(words._with_runs, members):
            words._record_usage(member)
        for operand in map(words._with_runs, left_operands):
            match operand:
                case Multiply((Symbol(name), Group(inside))) if get_variable(inside):
                    words.defined[name] = inside
        defined = {
            symbol.name
            for operand in left_operands
            for symbol in get_factors(operand)[:1]
            if isinstance(symbol, Symbol)
        }
        words.products = {
            name
            for name in words.variables - defined
            if len(name) > 2
            and name.isupper()
            and set(name) <= words.variables
            and not name.endswith(("SE", "SS"))
        }
        return words

    def _record_usage(self, member: Node) -> None:
        heads: set[int] = set()
        for node in walk(member):
            if isinstance(node, Call):
                self.called.add(node.head.name)
                heads.add(id(node.head))
            elif isinstance(node, Multiply):
                for first, second in pairwise(node.factors):
                    self.primes_transpose |= _is_transposed_pair(first, second)
                    if isinstance(first, Symbol) and (bracket := _get_leading_bracket(second)):
                        heads.add(id(first))
                        if isinstance(bracket.body, Symbol):
                            self.called.add(first.name)
            elif isinstance(node, BigOperator) and node.above is not None:
                self.limits |= get_names(node.above)
            elif isinstance(node, Symbol) and id(node) not in heads:
                self.variables.add(node.name)

    def _is_prime_transpose(self, name: str) -> bool:
        """Even beside X'X, the prime on a function that the document defines is its derivative."""
        is_function = name in _USUAL_FUNCTIONS or name not in self.variables
        return self.primes_transpose and not (is_function and name in self.defined)

    def is_call(self, head: Symbol, bracket: Group) -> bool:
        name, inside = head.name, bracket.body
        if head == Symbol("V") and "V" in self.variables:
            return False  # A matrix, and not a variance.
        if _get_moment_kind(head, bracket) or _is_indicator(head, inside):
            return True
        if bracket.bracket != "(" and not (is_word(name) or name in _USUAL_FUNCTIONS):
            return False
        if is_word(name) or head.font == "cal" or (head == Symbol("O") and get_variable(inside)):
            return True
        if "prime" in head.marks:
            return not self._is_prime_transpose(name)
        if isinstance(inside, Power) and name in self.variables - self.defined.keys():
            return is_probability(head) or is_likelihood(head) or name in _USUAL_FUNCTIONS
        if get_variable(inside) or (isinstance(inside, BigOperator) and inside.operator == "list"):
            return name in self.defined or name not in self.limits
        if name in get_names(inside) and name not in _USUAL_FUNCTIONS:
            return False
        if name in self.variables:
            is_chance = is_probability(head) and name != "f"
            return name in self.defined.keys() | _USUAL_FUNCTIONS and not is_chance
        return name in self.called | _USUAL_FUNCTIONS | {"Phi", "P", "W", "sigma"}

    def _with_runs(self, node: Node) -> Node:
        return join_letter_runs(node, self.runs) if self.runs else node

    def read(self, node: Node) -> Node:
        return self._read(self._with_runs(node))

    def _read(self, node: Node) -> Node:
        node = rebuild(node, self._read)

        match node:
            case Symbol():
                return self._read_symbol(node)
            case Multiply():
                factors = fold_ellipses(
                    _join_compound_names(self._bind_calls(node.factors)), "product"
                )
                return factors[0] if len(factors) == 1 else replace(node, factors=factors)
            case Add():
                terms = fold_ellipses(tuple(*_with_dots_apart(term) for term in node.terms), "sum")
                return node if terms == node.terms else add(*terms)
            case Call(_, (Given(items, given),), ()):  # As in `f(x : θ)`.
                return self._read(replace(node, arguments=items, given=given))
            case Call():
                arguments, given = (
                    fold_ellipses(part, "list") for part in (node.arguments, node.given)
                )
                return _interpret_call(replace(node, arguments=arguments, given=given), None)
            case Matrix(rows) if all(len(row.items) == 1 for row in rows) and contains(node, Dots):
                entries = fold_ellipses(tuple(row.items[0] for row in rows), "list")
                return Collection(entries, "()", span=node.span)
            case Collection() | Given():
                return replace(node, items=fold_ellipses(node.items, "list"))
            case Group(body, "<") if not isinstance(body, Given):
                return Moment("expectation", (body,), span=node.span)
            case Subscript(Moment(over=()) as average, over):
                return replace(average, over=over, span=node.span)
            case Apply("max" | "min"):
                return replace(node, arguments=fold_ellipses(node.arguments, "list"))
            case Apply("prime", (body,)) if self.primes_transpose:
                return replace(node, function="transpose")
            case Apply("transpose", (body,)) if "T" in self.limits and _is_scalar_like(body):
                return Power(body, Symbol("T"), span=node.span)
            case Power(Symbol() as base, Group(Add() as count)) if is_estimate(base):
                return replace(base, indices=(count, *base.indices), span=node.span)
            case Derivative(Symbol(name), variables) if (
                Blank() in variables and name in self.defined
            ):
                return replace(node, variables=(self.defined[name],) * len(variables))
            case Subscript(Apply("prime", (body,)), (Symbol() as variable,)):
                return Derivative(body, (variable,), span=node.span)
            case Subscript(Number("0")):
                return replace(ZERO, span=node.span)
            case Subscript(Number("1"), indices):
                return self._read_symbol(Symbol("1", indices, font="bold", span=node.span))
        return node

    def _read_symbol(self, symbol: Symbol) -> Node:
        if symbol.name in self.products and not (symbol.indices or symbol.marks):
            start = symbol.span.start
            letters = (
                Symbol(letter, font=symbol.font, span=Span(start + k, start + k + 1))
                for k, letter in enumerate(symbol.name)
            )
            return multiply(*letters)
        if symbol.name == "0":
            return replace(ZERO, span=symbol.span)
        match symbol.indices:
            case (Chain() as event,) | (Group(Chain() as event),) if symbol.name in ("1", "I"):
                return Apply("indicator", (event,), span=symbol.span)
        word = "".join(index.name for index in symbol.indices[-2:] if isinstance(index, Symbol))
        if len(word) == 2 and word.lower() in MLE_TAGS | {"mm"}:
            symbol = replace(symbol, indices=(*symbol.indices[:-2], Symbol(word)))
        if symbol.marks[-1:] == ("prime",) and self._is_prime_transpose(symbol.name):
            plain = replace(symbol, marks=symbol.marks[:-1])
            return Apply("transpose", (plain,), span=symbol.span)
        return symbol

    def _bind_calls(self, factors: tuple[Node, ...]) -> tuple[Node, ...]:
        """Join each head to its bracket, from the right, so that `E f(x)` sees the call."""
        done: list[Node] = []
        for factor in reversed(factors):
            bracket = _get_leading_bracket(done[0]) if done else None
            if bracket and (call := self._call(factor, bracket)):
                done[0] = _wrap_call(done[0], call)
            elif done and factor == Symbol("logit") and isinstance(done[0], Symbol):
                done[0] = Call(Symbol("logit"), (done[0],), span=join_spans(factor, done[0]))
            elif (
                done
                and isinstance(factor, Symbol)
                and (kind := _get_bare_moment_kind(factor, done[0]))
            ):
                end = next(
                    (k for k, f in enumerate(done) if k and isinstance(f, Moment)), len(done)
                )
                span = join_spans(factor, done[end - 1])
                done[:end] = [
                    Moment(kind, (multiply(*done[:end]),), over=factor.indices, span=span)
                ]
            else:
                done.insert(0, factor)
        return tuple(done)

    def _call(self, head: Node, bracket: Group) -> Node | None:
        match head:
            case Number("1") if isinstance(bracket.body, Chain):
                return Apply("indicator", (bracket.body,), span=join_spans(head, bracket))
            case Symbol() if self.is_call(head, bracket):
                return _interpret_call(as_call(head, bracket), bracket)
            case Power(Symbol() as base, Number("2") | Negate(Number("1")) as exponent):
                is_plain = (
                    exponent == TWO and isinstance(bracket.body, Symbol) and not bracket.body.marks
                )
                if is_plain or base.name in self.called - self.variables | _INVERTED:
                    mark = "squared" if exponent == TWO else "inverse"
                    named = replace(base, marks=(*base.marks, mark), span=head.span)
                    return as_call(named, bracket)
        return None


def _join_compound_names(factors: tuple[Node, ...]) -> tuple[Node, ...]:
    """Δx is one name, and 0.7… one number."""
    done: list[Node] = []
    for factor in factors:
        match done[-1:], factor:
            case [Symbol("Delta", (), ())], Symbol():
                done[-1] = replace(
                    factor, marks=("Delta", *factor.marks), span=join_spans(done[-1], factor)
                )
            case [Number(text)], Dots() if "." in text and factor is factors[-1]:
                pass
            case _:
                done.append(factor)
    return tuple(done)


def _with_dots_apart(term: Node) -> tuple[Node, ...]:
    """`a - … - b`, and `a … - b`."""
    body = term.body if isinstance(term, Negate) else term
    *front, last = get_factors(body)
    if not isinstance(last, Dots):
        return (term,)
    return (swap(term, body, multiply(*front)), last) if front else (last,)


def _get_leading_bracket(node: Node) -> Group | None:
    """Return the bracket that a factor starts with, under any power or transpose."""
    while isinstance(node, Power) or (isinstance(node, Apply) and node.function == "transpose"):
        node = node.base if isinstance(node, Power) else node.arguments[0]
    return node if isinstance(node, Group) else None


def _wrap_call(factor: Node, call: Node) -> Node:
    if isinstance(factor, Power):
        return replace(factor, base=_wrap_call(factor.base, call), span=join_spans(call, factor))
    if isinstance(factor, Apply):
        inner = _wrap_call(factor.arguments[0], call)
        return replace(factor, arguments=(inner,), span=join_spans(call, factor))
    return call


def _is_transposed_pair(first: Node, second: Node) -> bool:
    """`X'X`, `X'y` or `(…)'(…)`."""
    if isinstance(first, Apply):
        return first.function == "prime"
    if not (isinstance(first, Symbol) and first.marks[-1:] == ("prime",)):
        return False
    return isinstance(second, Symbol) and (second.name == first.name or first.name == "X")


def _is_scalar_like(node: Node) -> bool:
    """Return whether `node^T` is a power, in a document where T is also a count."""
    return isinstance(node, Group) and "pi" in get_names(node)


def _get_moment_kind(head: Symbol, bracket: Node | None) -> str | None:
    kind = _MOMENTS.get(head.name.title() if is_word(head.name) else head.name)
    if not kind or head.marks:
        return None
    if head.font == "bb" or is_word(head.name) or not isinstance(bracket, Group):
        return kind if head.name != "V" or head.font == "bb" else None
    inside = bracket.body
    if isinstance(inside, Symbol) and not inside.marks and bracket.bracket == "(":
        is_parameter = inside.name in GREEK or inside.name == "w" or inside.font == "bold"
        return None if is_parameter and inside.name != "epsilon" else kind
    if head.name == "V":
        return kind if any(s.marks or s.name in "XYZ" for s in get_symbols(inside)) else None
    return kind


def _get_bare_moment_kind(head: Symbol, first: Node) -> str | None:
    """`Var X` and `E X`, with no brackets."""
    if head == Symbol("E"):
        start = first.base if isinstance(first, Power) else first
        if isinstance(start, Apply) and start.function == "abs":
            return "expectation"
        is_random = isinstance(start, Symbol) and (start.name in _RANDOM or bool(start.marks))
        return "expectation" if is_random or isinstance(start, BigOperator) else None
    kind = _get_moment_kind(head, None)
    return "variance" if kind == "covariance" else kind


def _is_indicator(head: Symbol, inside: Node) -> bool:
    return head.name in ("1", "I", "chi", "Ind") and (
        isinstance(inside, Chain) or any(isinstance(i, Collection) for i in head.indices)
    )


def _interpret_call(call: Call, bracket: Group | None) -> Node:
    head = call.head
    if kind := _get_moment_kind(head, bracket):
        if len(call.arguments) == 1 + (kind == "covariance"):
            return Moment(kind, call.arguments, call.given, head.indices, span=call.span)
        if kind == "covariance" and len(call.arguments) == 1:
            return Moment("variance", call.arguments, call.given, head.indices, span=call.span)
    if call.arguments and _is_indicator(head, call.arguments[0]):
        events = call.arguments
        if not isinstance(events[0], Chain):
            events = (Chain((events[0], head.indices[0]), ("in",)),)
        return Apply("indicator", events, span=call.span)
    if "prime" in head.marks and call.arguments:
        return _parse_prime_derivative(call)
    return parse_density(call) or with_parameter_given(call)


def _parse_prime_derivative(call: Call) -> Node:
    """ℓ′(θ), and f′(x | θ), which is in θ."""
    order = call.head.marks.count("prime")
    marks = tuple(mark for mark in call.head.marks if mark != "prime")
    plain = replace(call, head=replace(call.head, marks=marks))
    first = get_variable(call.arguments[0])
    point = (
        call.given[0] if call.given and first and is_data_name(first.name) else call.arguments[0]
    )
    if get_variable(point) and not isinstance(point, BigOperator):
        return Derivative(plain, (point,) * order, span=call.span)
    plain = replace(plain, arguments=(_PLACEHOLDER, *call.arguments[1:]))
    where = Chain((_PLACEHOLDER, call.arguments[0]), ("=",))
    return Evaluated(Derivative(plain, (_PLACEHOLDER,) * order), where, span=call.span)


def as_distribution(node: Node) -> Node:
    """What follows `~`, as a `Density` if it names a family."""
    match get_factors(node):
        case (Symbol() as head, Group() as bracket):
            node = as_call(head, bracket)
        case (Power(Symbol("chi", (freedom,)) as head),):
            node = Call(head, (freedom,), span=node.span)
        case (Apply("log", (Density("Normal", arguments, None),)),):
            return Density("LogNormal", arguments, span=node.span)
    return (parse_density(node, expected=True) or node) if isinstance(node, Call) else node

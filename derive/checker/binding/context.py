"""The symbol table: the definitions, distributions and premises that precede a claim."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from derive.checker.binding.nodes import (
    MAP_TAGS,
    MLE_TAGS,
    Density,
    Moment,
    fold_case,
    format_symbol,
    get_arguments,
    get_names,
    get_symbols,
    get_tag,
    is_estimate,
    is_likelihood,
    is_literal,
    is_probability,
    strip_brackets,
    strip_estimate_marks,
    strip_hats,
)
from derive.checker.binding.preamble import EVERY_SECTION
from derive.checker.binding.scope import STAR, Scope
from derive.checker.binding.statements import Operand, Statement
from derive.checker.claims import Assumption
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Derivative,
    Negate,
    Node,
    Number,
    Symbol,
    rebuild,
    walk,
)


@dataclass(eq=False)
class Definition:
    """`target` is a symbol, a call, or a derivative or moment whose value was stated."""

    target: Node
    body: Node
    statement: Statement
    operand: Operand  # Where the body was written.
    others: tuple[Node, ...] = ()  # Other operands of its chain, and other interpretations.
    written: Node | None = None  # The body as written, where that was found to be wrong.
    confirmed: bool = False  # It was derived, and not only stated.
    noisy: bool = False  # It is a model, such as y = Xβ + ε, and so is seldom substituted.
    unnormalized: bool = False  # It holds only up to a factor.

    def is_for_other_labels(self, call: Call) -> bool:
        """Return whether the definition is for another label, as f(m_0) is for f(m_1)."""
        theirs = {part.name: part for part in get_arguments(call) if isinstance(part, Symbol)}
        return any(
            isinstance(label, Symbol)
            and isinstance(next(iter(label.indices), None), Number)
            and theirs.get(label.name, label) != label
            and label not in walk(self.body)
            for label in get_arguments(self.call)
        )

    @property
    def call(self) -> Call:
        """The target, of a function's definition."""
        assert isinstance(self.target, Call)
        return self.target


@dataclass(frozen=True)
class ModelFactor:
    variable: Symbol
    density: Density
    point: Node  # What has that density: the variable, or its square.
    statement: Statement


@dataclass(eq=False)
class Premise:
    """An equation that later lines may rearrange or solve."""

    left: Node
    right: Node
    unknown: Node | None
    statement: Statement
    operand: Operand
    asserted: bool = True  # Otherwise it is a derivative that the author may yet set to zero.
    propagated: bool = False  # It rests on an error.
    solved: bool = False


@dataclass(frozen=True)
class RecordedError:
    operand: Operand
    section: int
    edit: tuple[Node, str] | None  # What the fix changed, and how.


@dataclass
class Context:
    scope: Scope
    statement: Statement
    symbols: dict[Symbol, Definition] = field(default_factory=dict)
    estimates: dict[Symbol, Definition] = field(default_factory=dict)  # By parameter.
    numbers: dict[Symbol, Definition] = field(default_factory=dict)  # As in "with n = 10".
    functions: dict[Symbol, list[Definition]] = field(default_factory=lambda: defaultdict(list))
    stated: dict[Node, Definition] = field(default_factory=dict)
    later: dict[Symbol, list[Definition]] = field(default_factory=dict)  # In this section.
    model_factors: dict[str, ModelFactor] = field(default_factory=dict)
    ranges: dict[Symbol, tuple[float | None, float | None]] = field(default_factory=dict)
    range_statements: dict[Symbol, Statement] = field(default_factory=dict)
    totals: dict[str, tuple[BigOperator, Node]] = field(
        default_factory=dict
    )  # A sum, and its value.
    premises: list[Premise] = field(default_factory=list)
    objectives: list[Premise] = field(default_factory=list)  # `left` is greatest at the estimate.
    errors: list[RecordedError] = field(default_factory=list)
    # The persistent choices, by name, that confirmed claims have required or ruled out.
    commitments: dict[str, bool] = field(default_factory=dict)
    standard_arguments: set[tuple[str, Node]] = field(default_factory=set)  # Those of `model=`.
    cache: dict[Any, Any] = field(default_factory=dict)  # What the evaluator has prepared.

    def is_out_of_scope(self, statement: Statement) -> bool:
        return statement.section not in (self.statement.section, EVERY_SECTION)

    def describe_range(self, name: str) -> Assumption:
        """Return the stated range of `name` as an assumption."""
        low, high = self.ranges[Symbol(name)]
        bounds = (
            f"{low:g} < " if low is not None else "",
            f" < {high:g}" if high is not None else "",
        )
        text = f"${bounds[0]}{format_symbol(Symbol(name))}{bounds[1]}$"
        return Assumption(text, "declared", self.range_statements[Symbol(name)].operands[0].line)

    def is_new(self, symbol: Symbol) -> bool:
        """Whether this statement is the first of its section to use the symbol in a claim."""
        return self.scope.uses.get(self.scope.key(symbol), [-1])[0] == self.statement.number

    def get_definition(self, symbol: Symbol) -> Definition | None:
        for key in self._iter_keys(symbol):
            if result := self.symbols.get(key):
                return result
        result = (
            self.estimates.get(self.scope.key(strip_estimate_marks(symbol)))
            if is_estimate(symbol)
            else None
        )
        if result and isinstance(
            result.target, Symbol
        ):  # θ̂ is the latest θ̂_MLE, and the other way.
            tags = get_tag(symbol), get_tag(result.target)
            return (
                result
                if not tags[0] or (tags[0] in MLE_TAGS | MAP_TAGS and tags[1] in ("", tags[0]))
                else None
            )
        return None

    def list_densities(self) -> list[Definition]:
        """Return the definitions of p, f and the like, latest last."""
        known = (*ds for head, ds in self.functions.items() if is_probability(head))
        return sorted((d for d in known if d.call.arguments), key=lambda d: d.statement.number)

    def log_likelihood(self) -> tuple[Definition, Node] | None:
        """Return the latest definition of L or ℓ, and the log-likelihood that it gives."""
        known = (ds[-1] for head, ds in self.functions.items() if is_likelihood(head) and ds)
        latest = max(known, key=lambda definition: definition.statement.number, default=None)
        if latest is None:
            return None
        is_log = isinstance(latest.body, Add | Negate) or any(
            isinstance(node, Apply) and node.function == "log" for node in walk(latest.body)
        )
        return latest, latest.target if is_log else Apply("log", (latest.target,))

    def iter_later_definitions(self, name: Symbol, kind: type) -> Iterator[Definition]:
        """Return the definitions still to come in this section, as in a "where" clause."""
        for key in self._iter_keys(name):
            known = self.later.get(key, ())
            first = bisect_right(known, self.statement.number, key=lambda d: d.statement.number)
            for result in known[first : first + _MAX_OVERLOADS]:
                # "With V = I", further down, is a special case and does not reach back.
                value = (
                    result.statement.operands[-1].node
                    if isinstance(result.body, Symbol)
                    else result.body
                )
                is_special = result.statement.hypothetical or is_literal(value)
                is_near = result.statement.is_in_the_sentence_of(self.statement)
                if isinstance(result.target, kind) and (is_near or not is_special):
                    yield result

    def _iter_keys(self, symbol: Symbol) -> Iterator[Symbol]:
        yield self.scope.key(symbol)
        if symbol.indices and all(isinstance(i, Number) and i.value for i in symbol.indices):
            yield replace(symbol, indices=(STAR,) * len(symbol.indices))
        if (
            len(symbol.indices) == 1
            and symbol.indices[0] in (Symbol("n"), Symbol("N"))
            and symbol.marks
        ):
            yield replace(symbol, indices=())

    def define(self, definition: Definition) -> None:
        target = definition.target
        if isinstance(target, Symbol):
            key = self.scope.key(target)
            if self.depends_on(definition.body, key):
                return
            self.symbols[key] = definition
            if is_estimate(target):
                self.estimates[self.scope.key(strip_estimate_marks(target))] = definition
        elif isinstance(target, Call):
            known = self.functions[get_head_key(target.head)]
            known[:] = [old for old in known[-_MAX_OVERLOADS:] if old.target != target]
            known.append(definition)
        else:
            self.stated[get_fact_key(target)] = definition

    def remove_definition(self, target: Node) -> None:
        if isinstance(target, Symbol):
            self.symbols.pop(self.scope.key(target), None)
        elif isinstance(target, Call):
            known = self.functions[get_head_key(target.head)]
            known[:] = [old for old in known if old.target != target]

    def depends_on(self, body: Node, key: Symbol) -> bool:
        """Return whether expanding the definitions in `body` would lead back to `key`."""
        waiting, seen = [body], set()
        while waiting:
            for name in map(self.scope.key, get_symbols(waiting.pop())):
                if name == key:
                    return True
                if name not in seen and name in self.symbols:
                    seen.add(name)
                    waiting.append(self.symbols[name].body)
        return False

    def assume(self, model_factor: ModelFactor) -> None:
        """Record `model_factor`, and remove the definitions of densities that it supersedes."""
        name = fold_case(model_factor.variable.name)
        old_model_factor = self.model_factors.pop(name, None)
        self.model_factors[name] = model_factor
        for head, known in self.functions.items():
            if old_model_factor and old_model_factor.density.family != model_factor.density.family:
                known[:] = [old for old in known if not _is_concrete_in(old, name)]
            if is_probability(head):
                known[:] = [old for old in known if not self._is_about(old, name)]

    def _is_about(self, definition: Definition, name: str) -> bool:
        names = {fold_case(n) for part in get_arguments(definition.call) for n in get_names(part)}
        first = {fold_case(n) for n in get_names(definition.call.arguments[0])}
        is_concrete = not any(map(is_probability, get_symbols(definition.body)))
        return (
            name in (names if self.is_out_of_scope(definition.statement) else first) and is_concrete
        )

    def enter(self, scope: Scope, later: dict[Symbol, list[Definition]]) -> None:
        """Start a scope. Unsolved equations of the previous scope stay visible."""
        self.scope, self.later = scope, later
        section = self.statement.section
        unsolved = (p for p in self.premises if p.unknown and not (p.solved or p.propagated))
        self.premises = [p for p in unsolved if p.statement.section == section - 1]
        self.objectives = [p for p in self.objectives if p.statement.section == section]
        self.errors = [error for error in self.errors if error.section == section]
        self.stated = {k: d for k, d in self.stated.items() if d.statement.section == section}
        self.ranges, self.commitments = {}, {}


_MAX_OVERLOADS = 24


def _is_concrete_in(definition: Definition, name: str) -> bool:
    is_general = any(isinstance(node, Call) for node in walk(definition.body))
    return not is_general and name in map(fold_case, get_names(definition.body))


def get_head_key(head: Symbol) -> Symbol:
    """Return the key of a function's name, which is equal for p, P and Pr."""
    if head.name in ("p", "P", "Prob") and not head.marks and not head.indices:
        return Symbol("p")
    return head


def get_fact_key(node: Node) -> Node:
    """Return a key that is equal for ∂ℓ/∂θ, dℓ(θ)/dθ and ℓ′(θ̂)."""
    if isinstance(node, BigOperator):
        return BigOperator(node.operator, strip_brackets(node.body))
    if isinstance(node, Moment):
        return rebuild(node, strip_brackets)
    if isinstance(node, Derivative):
        node = rebuild(node, lambda child: strip_hats(strip_brackets(child)))
        assert isinstance(node, Derivative)
        if isinstance(node.body, Call) and not is_probability(node.body.head):
            return replace(node, body=node.body.head)
    return node

"""The sizes, indices, shapes and declarations of one section."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from derive.checker.binding import cues
from derive.checker.binding.declarations import Declarations
from derive.checker.binding.nodes import (
    Density,
    Moment,
    fold_case,
    get_bound_indices,
    get_free_indices,
    get_names,
    get_symbols,
    get_variable,
    is_probability,
)
from derive.checker.binding.shapes import Shapes, is_array_notation
from derive.checker.binding.statements import Statement
from derive.syntax.tree import (
    Apply,
    BigOperator,
    Call,
    Chain,
    Collection,
    Derivative,
    Divide,
    Given,
    Node,
    Number,
    Symbol,
    get_factors,
    get_terms,
    walk,
)

_SECTIONS_SHARING_SHAPES = 3
_ZERO_OR_ONE = Collection((Number("0"), Number("1")), "{}")


class Scope:
    def __init__(self, statements: Sequence[Statement], earlier: Scope | None) -> None:
        self.statements = statements
        self.declarations: Declarations = Declarations(
            statements, earlier.declarations if earlier else None
        )
        self.sizes = {"n", "N"}
        self.group_sizes: set[Symbol] = set()  # Such as n_1, where a sum runs to it.
        self.running = {"i", "j", "k", "l", "t"}  # Letters that are an index in a subscript.
        self.from_zero: set[str] = set()  # Those of them that run over 0 and 1 alone.
        self.size_of_index: dict[str, str] = {}
        self.size_of_data: dict[str, str] = {}
        self.sums: dict[Node, BigOperator] = {}  # The first from one to a limit, for each letter.
        self.cells: dict[str, Symbol] = {}  # The first such as y_ij, for each name.
        self.indexed: set[str] = set()  # Names that occur with an index.
        self.density_names: set[str] = set()  # Functions in the subscript of an expectation.
        self.random: set[str] = set()  # Names that have a distribution.
        self.binary = any(cues.BINARY.search(s.lead) for s in statements)
        self._first_operand_fact = next(
            (s.number for s in statements if cues.OPERAND_FACT.search(s.formula.before)), None
        )
        self._iter_keys: dict[Symbol, Symbol] = {}
        self._sample_sizes: Counter[str] = Counter()
        if earlier:
            self.random |= earlier.random
            self.indexed |= earlier.indexed
            self.size_of_data |= earlier.size_of_data
        nodes = [node for s in statements for operand in s.operands for node in walk(operand.node)]
        self.constant_letters = _find_constant_letters(statements)
        self.has_moments = any(isinstance(node, Moment) for node in nodes)
        self.has_log_bases = any(
            isinstance(n, Apply) and n.function == "log" and len(n.arguments) > 1 for n in nodes
        )
        for node in nodes:
            self._record_node(node)
        for statement in statements:
            self._record_chain(statement)
        for node in nodes:
            if isinstance(node, Symbol) and any(get_names(i) & self.counters for i in node.indices):
                self.indexed.add(fold_case(node.name))
                letters = set(node.indices) & set(map(Symbol, self.running))
                if len(letters) == len(node.indices) > 1 and not node.marks:
                    self.cells.setdefault(fold_case(node.name), node)
        self.uses: dict[Symbol, list[int]] = defaultdict(list)  # The statements that have a name.
        for statement in statements:
            for operand in statement.operands if statement.signs else ():
                for symbol in get_symbols(operand.node):
                    self.uses[self.key(symbol)].append(statement.number)
        self.in_both_fonts = {
            key.name
            for key in self.uses
            if key.font == "bold" and Symbol(key.name, key.indices, key.marks) in self.uses
        }
        fallback = earlier.sample if earlier else "n"
        self.sample: str = next(iter(self._sample_sizes.most_common(1)), (fallback,))[0]
        self.sizes.add(self.sample)
        self.with_arrays: list[Sequence[Statement]] = list(earlier.with_arrays) if earlier else []
        own = any(map(is_array_notation, nodes)) or bool(self.declarations.matrices)
        if own:
            self.with_arrays = [*self.with_arrays, statements][-_SECTIONS_SHARING_SHAPES:]
        self.shapes = Shapes([*part for part in self.with_arrays] if own else [], self)
        self.sizes |= self.shapes.sizes

    @property
    def counters(self) -> set[str]:
        return self.running | {"…"}

    def may_depend_on_prose(self, statement: Statement) -> bool:
        """Whether the prose has stated a fact that holds from there on, or one for this step."""
        is_after = (
            self._first_operand_fact is not None and self._first_operand_fact <= statement.number
        )
        words = f"{statement.formula.before} {statement.lead} {statement.trail}"
        return is_after or bool(
            cues.LEAVES_OUT.search(words)
            or cues.RESCALES.search(words)
            or cues.GIVES_A_REASON.match(statement.trail)
        )

    def key(self, symbol: Symbol) -> Symbol:
        """Return `symbol` with a star for each running index, so that `x_i` and `x_j` are equal."""
        if not symbol.indices:
            return symbol
        if (key := self._iter_keys.get(symbol)) is None:
            indices = tuple(STAR if get_names(i) & self.counters else i for i in symbol.indices)
            key = self._iter_keys[symbol] = Symbol(symbol.name, indices, symbol.marks, symbol.font)
        return key

    def _record_node(self, node: Node) -> None:
        if isinstance(node, BigOperator) and node.operator in ("sum", "product", "list"):
            self._record_range(node)
        elif isinstance(node, Call) and is_probability(node.head):
            self.random |= {fold_case(v.name) for a in node.arguments if (v := get_variable(a))}
        elif isinstance(node, Moment):
            self.density_names |= {
                part.head.name
                for part in node.over
                if isinstance(part, Call) and not is_probability(part.head)
            }
            self.random |= {
                fold_case(v.name) for a in node.over if (v := get_variable(a)) and v.marks
            }
        elif isinstance(node, Derivative):
            if Symbol("pi") in node.variables:
                self.random.add("pi")  # Then it is not the constant.
            self.running |= {"r", "s"} & set().union(*map(get_free_indices, node.variables))
        elif isinstance(node, Density) and node.family == "Binomial":
            self.sizes |= {"m", "k", "M"} & get_names(node.arguments[0]) - self.random
        elif node == _ZERO_OR_ONE or (isinstance(node, Density) and node.family == "Bernoulli"):
            self.binary = True

    def _record_range(self, big: BigOperator) -> None:
        letters = get_bound_indices(big)
        inner = [
            s for s in get_symbols(big.body) if s.indices and get_names(s.indices[-1]) & letters
        ]
        if inner and big.below is not None:
            self.running |= letters - {"…"}
        if big.above is None:
            return
        match big.below:
            case Chain((Symbol() as letter, Number("1"))):
                self.sums.setdefault(letter, big)
        if big.above == Number("1"):
            self.from_zero |= letters
        self.sizes |= {s.name for s in get_symbols(big.above) if s.name != "infinity"}
        self.group_sizes |= {symbol for symbol in get_symbols(big.above) if symbol.indices}
        if isinstance(big.above, Symbol) and big.above.name != "infinity" and not big.above.indices:
            size = big.above.name
            self.size_of_index |= dict.fromkeys(letters, size)
            for symbol in inner:
                if len(symbol.indices) == 1:
                    self.size_of_data[fold_case(symbol.name)] = size
            if letters & {"i", "n", "t"} or (letters == {"…"} and size in "nN"):
                self._sample_sizes[size] += 1

    def _record_chain(self, statement: Statement) -> None:
        first = statement.operands[0].node
        drawn = first.items[0] if isinstance(first, Given) else first
        if statement.signs[:1] == ["~"] and (variable := get_variable(drawn)):
            self.random.add(fold_case(variable.name))
        match statement.signs, first, statement.operands[-1].node:
            case ["="], Symbol(letter, ()), Collection(
                (BigOperator("list", _, Chain(), Symbol(size)),)
            ):
                if letter in self.running:  # i = 1, …, n
                    self.size_of_index.setdefault(letter, size)
                    self.sizes.add(size)


def _find_constant_letters(statements: Sequence[Statement]) -> set[str]:
    """Names that are only ever added last or put in front, as constants are."""
    uses: Counter[str] = Counter()
    for member in (operand.node for s in statements if s.signs for operand in s.operands):
        uses.update(symbol.name for symbol in get_symbols(member))
        first = get_factors(get_terms(member)[0])[0]
        edges = {get_terms(member)[-1], first.denominator if isinstance(first, Divide) else first}
        uses.subtract(edge.name for edge in edges if isinstance(edge, Symbol))
    return {name for name, count in uses.items() if not count}


STAR = Symbol("*")


def build_scopes(statements: Sequence[Statement]) -> list[Scope]:
    result: list[Scope] = []
    for _, section in groupby(statements, key=lambda statement: statement.section):
        result.append(Scope(list(section), result[-1] if result else None))
    return result

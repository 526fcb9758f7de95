"""What the NumPy, PyTorch, JAX and R targets write alike: the reading of a program's inputs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from sympy import Expr, Symbol

from derive.codegen.names import Names
from derive.codegen.program import LabelGroup, Program
from derive.codegen.source.arrays import ArrayPrinter
from derive.codegen.source.layout import quote
from derive.codegen.source.standalone import find_identifiers
from derive.ir.variables import Gather, get_name


class ProgramWriter(ArrayPrinter):
    """Beside an `ArrayPrinter`'s functions it needs "length", of an array along an axis."""

    def __init__(self, program: Program) -> None:
        lagged = (*sample.lagged for sample in program.samples)
        super().__init__(program.names, [sample.axis for sample in program.samples], lagged)
        self.program = program

    @abstractmethod
    def as_array(self, symbol: Symbol, dimensions: int) -> str:
        """The call that turns an input into an array."""

    def format_argument(self, symbol: Symbol) -> str:
        """What holds an input as it was passed."""
        return self.names[symbol]

    def write_conversions(
        self, unmeasured: Sequence[Expr] = (), encoded: Sequence[LabelGroup] = ()
    ) -> Iterator[str]:
        """Each input as an array. The first with an axis sets its size, and the others must match.

        The sizes in `unmeasured` are left to the caller, which has read the labels in `encoded`.
        """
        known: set[Expr] = {group.axis.size for group in encoded}
        for symbol in self.program.inputs:
            sizes = [axis.size for axis in symbol.axes] if isinstance(symbol, Gather) else []
            known.update(size for size in sizes if size.is_number)
            yield from self._write_input(symbol, sizes, known, unmeasured)
            known.update(self.program.class_counts & {symbol})
        yield from (self._write_count(size) for size in self.program.labels if size not in known)

    def drop_unused_sizes(self, opening: Iterable[str], work: Iterable[str]) -> list[str]:
        arrays = (each for each in self.program.inputs if isinstance(each, Gather))
        sizes = {self(axis.size) for array in arrays for axis in array.axes}
        used, kept = find_identifiers("\n".join(work)), []
        for line in reversed(list(opening)):
            name, _, value = line.partition(f" {self.assigns} ")
            if name not in sizes or name in used:
                kept.append(line)
                used |= find_identifiers(value or line)
        return kept[::-1]

    def _write_input(
        self, symbol: Symbol, sizes: Sequence[Expr], known: set[Expr], unmeasured: Sequence[Expr]
    ) -> Iterator[str]:
        quoted, array, given = (
            quote(get_name(symbol)),
            self.names[symbol],
            self.format_argument(symbol),
        )
        if len(sizes) == 1 and symbol not in self.program.data:
            if sizes[0] in self.program.labels.keys() - known:
                known.add(sizes[0])
                yield self._write_count(sizes[0], given)
            if sizes[0] in known:
                yield self.assign(array, f"as_vector({quoted}, {given}, {self(sizes[0])})")
                return
        yield self.assign(array, self.as_array(symbol, len(sizes)))
        for index, size in enumerate(sizes):
            length = self.call("length", array, str(index)).text
            if size in known:
                yield f"require_size({quoted}, {length}, {self(size)})"
            elif size not in unmeasured:
                known.add(size)
                yield self.assign(self(size), length)

    def _write_count(self, size: Symbol, *vector: str) -> str:
        labels = self.program.labels[size]
        arguments = [quote(labels.base), self.names[labels], self.format_argument(size), *vector]
        return self.assign(self(size), f"count_categories({', '.join(arguments)})")


def write_aliases(names: Names, inputs: Iterable[Symbol]) -> Iterator[str]:
    """Python that also takes each input by its own name, where that is no identifier."""
    for name in map(get_name, inputs):
        if names[name] != name:
            yield f"{names[name]} = named.pop({quote(name)}, {names[name]})"


def write_named_arguments(program: Program) -> Iterator[str]:
    """The same, and a refusal of any other name."""
    yield from write_aliases(program.names, program.inputs)
    yield "if named:"
    expected = quote(", ".join(map(get_name, program.inputs)))
    yield f"    raise build_unknown_argument_error(named, {expected})"

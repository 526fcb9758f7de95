"""Axis variables, which shape inference unifies and then resolves to axes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import chain, count

from derive.errors import DeriveError, Span
from derive.ir.axes import Axis


class Kind(Enum):
    """What an axis counts, with its conventional letters and sizes. Earlier kinds win a merge."""

    ROWS = ("ijt", "n m N M")
    LEVELS = ("klc", "K C J L")
    COLUMNS = ("jlr", "p q d r")
    COMPONENTS = ("jlrs", "d D q r")


@dataclass(eq=False)
class Dimension:
    """A node of a union-find structure. Its fields are valid at the root."""

    kind: Kind
    letter: str | None = None
    size: int | str | None = None
    is_numeric: bool = False  # Its labels are the numbers 0…K−1, and need no encoding.
    outer: Dimension | None = None  # For the j of a ragged y_ij, the i.
    parent: Dimension | None = None

    @property
    def root(self) -> Dimension:
        return self if self.parent is None else self.parent.root

    def unify(self, other: Dimension, name: str, span: Span) -> None:
        """Merge two dimensions of the array `name`, or raise at `span` if they differ."""
        kept, merged = sorted((self.root, other.root), key=_get_priority)
        if kept is merged:
            return
        if kept.letter and merged.letter and kept.letter != merged.letter:
            message = f"one axis of {name} has two indices, {kept.letter} and {merged.letter}"
            raise DeriveError(message, span=span, hint="write the same index in each use")
        if isinstance(kept.size, int) and isinstance(merged.size, int) and kept.size != merged.size:
            message = f"one axis of {name} has two lengths, {kept.size} and {merged.size}"
            raise DeriveError(message, span=span)
        kept.letter = kept.letter or merged.letter
        kept.size = merged.size if isinstance(merged.size, int) else kept.size or merged.size
        kept.is_numeric |= merged.is_numeric
        kept.outer = kept.outer or merged.outer
        merged.parent = kept


def _get_priority(dimension: Dimension) -> int:
    return list(Kind).index(dimension.kind)


class AxisAllocator:
    """Gives each root dimension one axis, under a letter and a size that no name uses."""

    def __init__(self, reserved: Collection[str], dimensions: Iterable[Dimension]) -> None:
        self.reserved = reserved
        roots = list(dict.fromkeys(dimension.root for dimension in dimensions))
        self.taken = {*reserved, "i", *(root.letter for root in roots if root.letter)}
        declared = {root.size for root in roots if isinstance(root.size, str)}
        self.declared_sizes = declared - self.taken
        self.axes: dict[tuple[Dimension, int], Axis] = {}
        for root in sorted(roots, key=lambda root: root.kind is not Kind.ROWS):
            self.get_axis(root)

    def get_axis(self, dimension: Dimension, repeat: int = 0) -> Axis:
        """Return the axis of `dimension`. Each `repeat` within one array has its own letter."""
        root = dimension.root
        if (root, repeat) not in self.axes:
            if repeat:
                axis = self.get_axis(root).rename(self._allocate_letter(root))
            else:
                outer = self.get_axis(root.outer) if root.outer else None
                axis = Axis(
                    root.letter or self._allocate_letter(root), self._allocate_size(root), outer
                )
            self.axes[root, repeat] = axis
        return self.axes[root, repeat]

    def _allocate_letter(self, root: Dimension) -> str:
        letters = chain(root.kind.value[0], "uvwhgfabcq", (f"j{number}" for number in count(1)))
        return self._allocate(letters)

    def _allocate_size(self, root: Dimension) -> str | int:
        if isinstance(root.size, int) or root.size in self.declared_sizes:
            assert root.size is not None
            return root.size
        sizes = root.kind.value[1].split()
        if root.kind is Kind.ROWS and ("n" in self.reserved or root.letter == "n" or root.outer):
            sizes = ["N", "m", "M"]
        return self._allocate(chain(sizes, (f"{sizes[0]}_{number}" for number in count(1))))

    def _allocate(self, candidates: Iterable[str]) -> str:
        name = next(each for each in candidates if each not in self.taken | self.declared_sizes)
        self.taken.add(name)
        return name

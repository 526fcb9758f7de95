"""The average of a loss over its rows, with its gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, require_each
from derive.runtime.inputs import as_numbers
from derive.runtime.labels import encode_labels
from derive.runtime.rows import BLOCK_VALUES, map_in_threads
from derive.runtime.shapes import Shapes


def count_dimensions(given: Any) -> int:
    return int(given.ndim if hasattr(given, "ndim") else np.array(given, dtype=object).ndim)


def read_finite(name: str, given: Any) -> Array:
    """Return an array of any shape, in double precision."""
    values = np.asarray(as_numbers(name, given, count_dimensions(given)), np.float64)
    flat = values.ravel(order="K")
    blocks = [flat[start : start + BLOCK_VALUES] for start in range(0, flat.size, BLOCK_VALUES)]
    if not all(map_in_threads(lambda block: np.isfinite(block).all(), blocks)):
        require_each(np.isfinite(values), name, values, "must be finite")
    return values


def encode_text_labels(labels: Mapping[str, Any], shapes: Shapes, axis: str | int) -> list[Array]:
    """Return the codes of `labels`. Numbers are their own codes.

    Text is ranked, which is unambiguous only if every level occurs, so it sets the size of `axis`.
    """
    arrays = {name: (given, count_dimensions(given)) for name, given in labels.items()}
    try:
        return [as_numbers(name, *value) for name, value in arrays.items()]
    except DeriveError:
        *codes, count = encode_labels(arrays, axis if isinstance(axis, int) else None)
    shapes.sizes[axis] = count
    return codes


def take_at_labels(values: Array, labels: Array) -> Array:
    """Return the entry of each row of `values` at that row's label."""
    rows = values.reshape(-1, values.shape[-1])
    return rows[np.arange(len(rows)), labels.astype(np.intp)]


def take_largest(values: Array, axis: int) -> Array:
    """Return the maximum. Along short rows, `argmax` is several times faster than `np.max`."""
    indices = values.argmax(axis=axis, keepdims=True)
    return np.take_along_axis(values, indices, axis).squeeze(axis)


def select_lazily(
    condition: Array, if_true: Callable[[], Array], if_false: Callable[[], Array]
) -> Array:
    """`np.where` that evaluates only one branch if `condition` selects it in every row."""
    if np.all(condition):
        return np.where(condition, if_true(), 0.0)
    return np.where(condition, if_true() if np.any(condition) else 0.0, if_false())


def subtract_onehot(values: Array, labels: Array) -> Array:
    """Subtract 1 at each row's label. `values` is a temporary, and is overwritten."""
    rows = values if len(values) == len(labels) else np.repeat(values, len(labels), axis=0)
    rows[np.arange(len(labels)), labels.astype(np.intp)] -= 1
    return rows


class Target(NamedTuple):
    """Derivatives of `shape`, which `pull_back` converts to the gradient of the parameter `name`.

    If the first axis has length 1, the derivatives of all rows are summed.
    """

    name: str
    shape: tuple[int, ...]
    pull_back: Callable[[Array], Array] = np.asarray


def make_gather_target(name: str, shape: tuple[int, ...], indices: Sequence[Array]) -> Target:
    """Return the target for the entries at `indices` of a parameter of `shape`."""
    positions = np.asarray(np.ravel_multi_index(tuple(indices), shape))

    def scatter_add(derivatives: Array) -> Array:
        return np.bincount(positions.ravel(), derivatives.ravel(), math.prod(shape))

    return Target(name, positions.shape, scatter_add)


def make_product_target(name: str, shape: tuple[int, ...], design: Array, axis: int) -> Target:
    """Return the target for the product of `design` and a matrix of `shape`, along its `axis`."""

    def multiply(derivatives: Array) -> Array:
        return np.moveaxis(design.T @ derivatives, 0, axis)

    return Target(name, (len(design), shape[1 - axis]), multiply)


class Average:
    """A sum of terms, each summed over its rows, divided by `count`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.value = 0.0
        self.gradients: dict[str, Array] = {}  # Flattened.

    def add(
        self,
        term: Callable[..., list[Array]],
        arrays: list[Array],
        targets: Sequence[Target] = (),
        row_count: int = 1,
    ) -> None:
        """Add `term(*arrays)`, which returns each row's loss and its derivative for each target.

        An array with one row is shared by all rows.
        """
        row_count = max([row_count, *map(len, arrays)])
        buffers = [np.empty(target.shape) for target in targets]
        row_size = max([1, *(array[0].size for array in (*arrays, *buffers))])
        length = max(BLOCK_VALUES // row_size, 1)

        def sum_block(start: int) -> list[Array]:
            block = slice(start, min(start + length, row_count))
            outputs = term(*(array[block] if len(array) > 1 else array for array in arrays))
            sums = []
            for values, buffer in zip(outputs, [np.empty(1), *buffers], strict=True):
                values = np.broadcast_to(values, (block.stop - start, *buffer.shape[1:]))
                if len(buffer) > 1:
                    values = np.multiply(values, 1 / self.count, out=buffer[block])
                sums.append(values.sum(axis=0 if len(buffer) == 1 else None))
                if np.isnan(sums[-1]).any() and np.isnan(values).any():
                    row = start + np.argwhere(np.isnan(values))[0, 0]
                    output = "gradient" if sums[1:] else "loss"
                    raise DeriveError(f"the {output} has no value in floating point at row {row}")
            return sums

        blocks = map_in_threads(sum_block, list(range(0, row_count, length)))
        value, *sums = (np.sum(each, axis=0) / self.count for each in zip(*blocks, strict=True))
        self.value += float(value)
        for (name, _, pull_back), buffer, total in zip(targets, buffers, sums, strict=True):
            gradient = pull_back(buffer if len(buffer) > 1 else total[None]).ravel()
            if name in self.gradients:
                gradient = gradient + self.gradients[name]
            self.gradients[name] = gradient

    def get_gradient(self, shapes: Shapes, *names: str) -> dict[str, Array]:
        """Return the derivative for each of `names`, in the shape in which it was given."""
        result = {}
        for name in names:
            shape = shapes.given[name]
            flat = self.gradients[name] if name in self.gradients else np.zeros(shape)
            result[name] = flat.reshape(shape) if shape else flat.item()
        return result

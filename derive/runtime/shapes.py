"""The shapes of a loss's arguments, for NumPy, PyTorch and JAX alike."""

from __future__ import annotations

from typing import Any

from derive.errors import DeriveError
from derive.runtime.checks import Array
from derive.runtime.inputs import build_unknown_argument_error


class Shapes:
    """Infers the size of each axis from the first array that has it, and checks the others."""

    def __init__(self, others: dict[str, Any], known: str) -> None:
        if others:
            raise build_unknown_argument_error(others, known)
        self.sizes: dict[str | int, int] = {}
        self.given: dict[str, tuple[int, ...]] = {}

    def get_size(self, axis: str) -> int:
        if axis not in self.sizes:
            raise DeriveError(f"no array says how large {axis} is")
        return self.sizes[axis]

    def bind(self, name: str, array: Array, *axes: str | int) -> Array:
        """Return `array` with `axes`. A column is accepted as a vector, and vice versa."""
        shape = self.given[name] = tuple(array.shape)
        if len(axes) == 1 and shape[1:] == (1,):
            array = array[:, 0]
        if len(axes) == 2 and len(shape) == 1:
            array = array[:, None]
        if not self.unify(name, tuple(array.shape), axes):
            expected = f"have the shape {self.format_shape(axes)}" if axes else "be a single number"
            raise DeriveError(f"{name} must {expected}, but it has the shape {shape}")
        return array

    def bind_draws(self, name: str, array: Array, *axes: str | int) -> Array:
        """Return one vector of data, or a matrix of several, as a matrix."""
        return self.bind(name, array[None] if array.ndim == len(axes) - 1 else array, *axes)

    def bind_batch(self, name: str, array: Array, rows: int, *axes: str | int) -> Array:
        """Return a parameter with a first axis of length `rows`, or 1 if it is shared."""
        shape = self.given[name] = tuple(array.shape)
        if not axes and shape[1:] == (1,):
            array = array[:, 0]
        if array.ndim == len(axes):
            array = array[None]
        if not (array.ndim and len(array) in (1, rows) and self.unify(name, array.shape[1:], axes)):
            shared = f"have the shape {self.format_shape(axes)}" if axes else "be a single number"
            each = f", or have a row for each observation, as in {self.format_shape((rows, *axes))}"
            raise DeriveError(
                f"{name} must {shared}{each * (rows > 1)}, but it has the shape {shape}"
            )
        return array

    def unify(self, name: str, shape: tuple[int, ...], axes: tuple[str | int, ...]) -> bool:
        if 0 in shape:
            raise DeriveError(f"{name} is empty")
        return len(shape) == len(axes) and all(
            length == (axis if isinstance(axis, int) else self.sizes.setdefault(axis, length))
            for length, axis in zip(shape, axes, strict=True)
        )

    def format_shape(self, axes: tuple[str | int, ...]) -> str:
        sizes = ", ".join(str(self.sizes.get(axis, axis)) for axis in axes)
        return f"({sizes}{',' * (len(axes) == 1)})"

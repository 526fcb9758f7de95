"""Numbers, small matrices of them, and the ways in which a value can fail to exist."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from derive.checker.verification.evaluation import mp

Real = Any
EXACT, _ROUNDING = mp.mpf("1e-45"), mp.mpf("1e-60")
COMPARISONS: dict[str, Callable[[Real, Real], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
_LARGEST_EXPONENT = 1e30
_LARGEST_MAGNITUDE = 7e8  # As a logarithm. MPFR ends a little beyond it.
_LARGEST_INDEX = 1e12


class UnsupportedError(Exception):
    """The checker cannot evaluate the expression in any valuation."""


class ShapeError(UnsupportedError):
    """The shapes of two arrays do not fit."""


class DomainError(ArithmeticError):
    """The expression has no value in this valuation, as log(1 − p) has none for p = 2."""


@dataclass(frozen=True)
class Array:
    """A matrix. A vector has one column."""

    rows: tuple[tuple[Real, ...], ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def entries(self) -> list[Real]:
        return [*row for row in self.rows]

    def map(self, function: Callable[[Real], Real]) -> Array:
        return Array(tuple(tuple(map(function, row)) for row in self.rows))


@dataclass(frozen=True)
class Eye:
    """A multiple of the identity, of whatever size it meets."""

    scale: Real

    def to_array(self, size: int) -> Value:
        return build_array(size, size, lambda i, j: self.scale if i == j else mp.zero)


_ARRAYS = (Array, Eye)
Value = Any  # A Real, an Array or an Eye.


def build_array(height: int, width: int, entry: Callable[[int, int], Real]) -> Value:
    if not (height and width):
        raise UnsupportedError("an array has no entries")
    if height == width == 1:
        return entry(0, 0)
    return Array(tuple(tuple(entry(i, j) for j in range(width)) for i in range(height)))


def build_column(entries: Sequence[Real]) -> Value:
    return build_array(len(entries), 1, lambda i, j: entries[i])


def get_entries(value: Value) -> list[Real]:
    return value.entries if isinstance(value, Array) else [require_scalar(value)]


def reshape_like(like: Value, new: Sequence[Real]) -> Value:
    if not isinstance(like, Array):
        return new[0]
    height, width = like.shape
    return build_array(height, width, lambda i, j: new[i * width + j])


def is_scalar(value: Value) -> bool:
    return type(value) not in _ARRAYS


def require_scalar(value: Value) -> Real:
    if not is_scalar(value):
        raise UnsupportedError("an array stands where a number is needed")
    return value


def require_integer(value: Value) -> int:
    if not mp.isint(require_scalar(value)) or abs(value) > _LARGEST_INDEX:
        raise UnsupportedError("an index or a limit is not a whole number")
    return int(value)


def map_entries(function: Callable[[Real], Real], value: Value) -> Value:
    return value.map(function) if isinstance(value, Array) else function(require_scalar(value))


def sum_with_cancellation(terms: Sequence[Real], noise: Real) -> Real:
    """A sum, in which what is left after cancellation is zero if it is only rounding."""
    result = mp.fsum(terms)
    if noise and abs(result) < noise * max(map(abs, terms), default=0):
        return mp.zero
    return result


def sum_values(terms: Sequence[Value], noise: Real = EXACT) -> Value:
    if all(map(is_scalar, terms)):
        return sum_with_cancellation(terms, noise)
    shapes = {term.shape for term in terms if isinstance(term, Array)}
    if not shapes:
        return Eye(sum_with_cancellation([getattr(term, "scale", term) for term in terms], noise))
    if len(shapes) > 1:
        first, second, *_ = sorted(shapes)
        raise ShapeError(
            f"a {_format_shape(first)} array is added to a {_format_shape(second)} one"
        )
    ((height, width),) = shapes
    arrays = [_broadcast(term, height, width) for term in terms]
    return build_array(
        height, width, lambda i, j: sum_with_cancellation([a.rows[i][j] for a in arrays], noise)
    )


def _broadcast(value: Value, height: int, width: int) -> Value:
    if isinstance(value, Array):
        return value
    if height == width:
        return (value if isinstance(value, Eye) else Eye(value)).to_array(height)
    if isinstance(value, Eye):
        raise ShapeError(f"the identity is added to a {height}×{width} array")
    return build_array(height, width, lambda i, j: value)


def _format_shape(shape: tuple[int, int]) -> str:
    return f"{shape[0]}×{shape[1]}"


def multiply_values(left: Value, right: Value) -> Value:
    if is_scalar(left) and is_scalar(right):
        return left * right
    if not (isinstance(left, Array) and isinstance(right, Array)):
        array, other = (left, right) if isinstance(left, Array) else (right, left)
        factor = other.scale if isinstance(other, Eye) else other
        if isinstance(array, Array):
            return array.map(lambda entry: entry * factor)
        return Eye((array.scale if isinstance(array, Eye) else array) * factor)
    if left.shape[1] != right.shape[0]:
        first, second = _format_shape(left.shape), _format_shape(right.shape)
        raise ShapeError(f"a {first} array is multiplied by a {second} one")
    columns = list(zip(*right.rows, strict=True))
    return build_array(len(left.rows), len(columns), lambda i, j: _dot(left.rows[i], columns[j]))


def _dot(first: Sequence[Real], second: Sequence[Real]) -> Real:
    return sum_with_cancellation([a * b for a, b in zip(first, second, strict=True)], _ROUNDING)


def multiply_all(factors: Iterable[Value]) -> Value:
    result = mp.one
    for factor in factors:
        result = factor if result is mp.one else multiply_values(result, factor)
    return result


def subtract(left: Value, right: Value, noise: Real = EXACT) -> Value:
    return sum_values([left, multiply_values(-mp.one, right)], noise)


def transpose(value: Value) -> Value:
    return Array(tuple(zip(*value.rows, strict=True))) if isinstance(value, Array) else value


def _eliminate(array: Value) -> tuple[Real, list[list[Real]]]:
    """Return the determinant and the inverse, by Gauss and Jordan."""
    if not isinstance(array, Array):
        raise UnsupportedError("the size of the identity is not known")
    size = len(array.rows)
    if array.shape != (size, size):
        raise ShapeError(f"a {_format_shape(array.shape)} array is not square")
    rows = [
        [*row, *unit] for row, unit in zip(array.rows, Eye(mp.one).to_array(size).rows, strict=True)
    ]
    determinant, noise = mp.one, max(map(abs, array.entries)) * EXACT
    for k in range(size):
        best = max(range(k, size), key=lambda i: abs(rows[i][k]))
        pivot = rows[best][k]
        if abs(pivot) <= noise:
            return mp.zero, []
        rows[best], rows[k] = rows[k], [entry / pivot for entry in rows[best]]
        determinant *= pivot if best == k else -pivot
        for i in range(size):
            if i != k and (factor := rows[i][k]):
                rows[i] = [a - factor * b for a, b in zip(rows[i], rows[k], strict=True)]
    return determinant, [row[size:] for row in rows]


def determinant(value: Value) -> Real:
    return value if is_scalar(value) else _eliminate(value)[0]


def trace(value: Value) -> Real:
    if is_scalar(value):
        return value
    if isinstance(value, Eye) or value.shape[0] != value.shape[1]:
        raise UnsupportedError("the trace of something that is not a square matrix of known size")
    return mp.fsum(row[k] for k, row in enumerate(value.rows))


def invert(value: Value) -> Value:
    if isinstance(value, Eye):
        return Eye(invert(value.scale))
    if isinstance(value, Array) and (rows := _eliminate(value)[1]):
        return Array(tuple(map(tuple, rows)))
    if isinstance(value, Array) or not value:
        raise DomainError
    return 1 / value


def power(base: Value, exponent: Value) -> Value:
    if isinstance(base, Eye):
        return Eye(power(base.scale, exponent))
    if not is_scalar(exponent):
        raise UnsupportedError("an array stands in an exponent")
    if isinstance(base, Array):
        return _raise_array(base, exponent)
    if not base:
        if exponent < 0:
            raise DomainError
        return mp.zero if exponent else mp.one
    if abs(exponent) > 4 and (
        abs(exponent) > _LARGEST_EXPONENT or abs(exponent * mp.log(abs(base))) > _LARGEST_MAGNITUDE
    ):
        if mp.isinf(base) or exponent * mp.log(abs(base)) > 0 or abs(base) == 1:
            raise DomainError
        return mp.zero
    if base < 0 and not mp.isint(exponent):
        raise DomainError
    return base**exponent


def _raise_array(base: Array, exponent: Real) -> Value:
    if 1 in base.shape:
        return base.map(lambda entry: power(entry, exponent))
    if mp.isint(exponent) and 0 < abs(exponent) <= 4:
        return multiply_all([base if exponent > 0 else invert(base)] * abs(int(exponent)))
    if not is_close(base, transpose(base), EXACT):
        raise UnsupportedError("a power of a matrix that is not symmetric")
    roots, vectors = mp.compute_eigensystem(base.rows)
    scaled = [
        [x * power(root, exponent) for x, root in zip(row, roots, strict=True)] for row in vectors
    ]
    return build_array(*base.shape, lambda i, j: mp.fdot(scaled[i], vectors[j]))


def is_close(left: Value, right: Value, tolerance: Real) -> bool:
    """Equal relative to their own size, since likelihoods are tiny."""
    if is_scalar(left) and is_scalar(right):
        return bool(left == right or abs(left - right) <= tolerance * min(abs(left), abs(right)))
    if isinstance(left, Array) and isinstance(right, Array):
        if left.shape != right.shape and 1 in left.shape:
            right = transpose(right)  # A gradient may be a row or a column.
        if left.shape != right.shape:
            first, second = _format_shape(left.shape), _format_shape(right.shape[::-1])
            raise ShapeError(f"one side is {first} and the other {second}")
    elif (is_scalar(left) and left) or (is_scalar(right) and right):
        raise ShapeError("one side is a number and the other an array")
    scale = max(get_max_magnitude(left), get_max_magnitude(right))
    return bool(get_max_magnitude(subtract(left, right)) <= tolerance * scale)


def get_max_magnitude(value: Value) -> Real:
    return abs(value.scale) if isinstance(value, Eye) else max(map(abs, get_entries(value)))

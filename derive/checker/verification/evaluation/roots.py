"""Where the two sides of an equation meet."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from derive.checker.verification.evaluation import mp, values
from derive.checker.verification.evaluation.values import Array, DomainError, Real, Value

_GRID = (0.003, 0.11, 0.41, 0.77, 0.997, 1.7, 4.3, 13, 170, 1e5)
_DETERMINED = mp.mpf("1e-18")
_MAX_STEPS = 60

Residual = Callable[[Value], Value]


def find_roots(residual: Residual, like: Value) -> Iterator[Value]:
    """Where the residual changes sign or vanishes. One may be a pole, so the caller tests them."""
    if isinstance(like, Array):
        yield from _solve_by_newton(residual, like)
        return
    for sign in (1, -1):
        grid = [mp.mpf(sign * x) for x in (-_GRID[0], *_GRID)]
        scanned = ((x, _try_residual(residual, x)) for x in grid)
        for (a, at_a), (b, at_b) in pairwise(scanned):
            if at_a is not None and at_b is not None and at_a and at_a * at_b <= 0:
                try:
                    yield _refine_root(residual, a, at_a, b, at_b)
                except mp.UNDEFINED:
                    continue


def _try_residual(residual: Residual, x: Real) -> Real | None:
    try:
        return values.require_scalar(residual(x))
    except mp.UNDEFINED:
        return None


def _refine_root(residual: Residual, a: Real, at_a: Real, b: Real, at_b: Real) -> Real:
    """Secant steps, kept inside the bracket by bisection."""
    bound = max(abs(at_a), abs(at_b))
    (last, at_last), (x, at_x) = (a, at_a), (b, at_b)
    for step in range(_MAX_STEPS):
        if not at_x or abs(x - last) <= _DETERMINED * abs(x):
            return x
        guess = x - at_x * (x - last) / (at_x - at_last) if at_x != at_last else a
        if not min(a, b) < guess < max(a, b) or (step % 3 == 2 and abs(at_x) > abs(at_last) / 4):
            guess = (a + b) / 2
        last, at_last, x, at_x = x, at_x, guess, residual(guess)
        if abs(at_x) > 1000 * bound:
            break  # A pole.
        if at_x * at_a > 0:
            a, at_a = x, at_x
        else:
            b = x
    raise DomainError


def _solve_by_newton(residual: Residual, start: Array) -> Iterator[Value]:
    """Enough for the linear equations of least squares, and for mild others."""
    point, step = start.entries, mp.mpf("1e-8")

    def at(entries: list[Real]) -> list[Real]:
        return values.get_entries(residual(values.reshape_like(start, entries)))

    for _ in range(3):
        here = at(point)
        if len(here) != len(point):
            return
        moved = (at([*point[:k], point[k] + step, *point[k + 1 :]]) for k in range(len(point)))
        derivatives = Array(
            tuple(tuple((b - a) / step for a, b in zip(here, m, strict=True)) for m in moved)
        )
        change = values.multiply_values(
            values.invert(values.transpose(derivatives)), values.build_column(here)
        ).entries
        point = [a - b for a, b in zip(point, change, strict=True)]
        if max(map(abs, change)) <= _DETERMINED * 1000 * max(map(abs, point)):
            yield values.reshape_like(start, point)
            return

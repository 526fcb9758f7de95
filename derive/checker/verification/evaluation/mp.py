"""Real numbers in 70 digits. MPFR does the arithmetic, and mpmath the few functions it lacks."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, cast

import gmpy2
lazy import mpmath

Real = Any
_BITS = 236
# Where a result is not a finite real number, an operation raises one of these.
UNDEFINED = (ArithmeticError, ValueError)


def create_context() -> Any:
    """A context for `with`, which holds in this thread alone."""
    return gmpy2.context(precision=_BITS, trap_invalid=True, trap_divzero=True, trap_overflow=True)


def mpf(value: Real | str) -> Real:
    return gmpy2.mpfr(value, _BITS)


zero, one, inf = mpf(0), mpf(1), mpf("inf")
pi, e = create_context().const_pi(), create_context().exp(1)

exp, log, log1p, sqrt, sin = gmpy2.exp, gmpy2.log, gmpy2.log1p, gmpy2.sqrt, gmpy2.sin
gamma, digamma, erf = gmpy2.gamma, gmpy2.digamma, gmpy2.erf
isinf, nint = gmpy2.is_infinite, gmpy2.rint


def get_function(function: str) -> Callable[[Real], Real]:
    return cast("Callable[[Real], Real]", getattr(gmpy2, function))


def isint(x: Real) -> bool:
    return isinstance(x, int) or gmpy2.is_integer(x)


def sign(x: Real) -> Real:
    return mpf(gmpy2.sign(x))


def fsum(terms: Iterable[Real]) -> Real:
    return gmpy2.fsum(list(terms))  # It would turn an error in a generator into a TypeError.


def fprod(factors: Iterable[Real]) -> Real:
    return math.prod(factors, start=one)


def fdot(first: Iterable[Real], second: Iterable[Real]) -> Real:
    return fsum([a * b for a, b in zip(first, second, strict=True)])


def ncdf(x: Real) -> Real:
    return gmpy2.erfc(-x / sqrt(mpf(2))) / 2


def call_mpmath(function: str, *arguments: Real) -> Real:
    return _from_mpmath(getattr(_get_mpmath_context(), function)(*map(_to_mpmath, arguments)))


def compute_eigensystem(rows: Sequence[Sequence[Real]]) -> tuple[list[Real], list[list[Real]]]:
    """The eigenvalues of a symmetric matrix, and a matrix with an eigenvector in each column."""
    roots, vectors = _get_mpmath_context().eigsy(
        _get_mpmath_context().matrix([list(map(_to_mpmath, row)) for row in rows])
    )
    return list(map(_from_mpmath, roots)), [
        list(map(_from_mpmath, row)) for row in vectors.tolist()
    ]


def format_number(x: Real, digits: int) -> str:
    return str(_get_mpmath_context().nstr(_to_mpmath(x), digits))


@cache
def _get_mpmath_context() -> Any:
    """A copy of our own, so that the caller's precision is neither used nor changed."""
    own = mpmath.mp.clone()
    own.prec = _BITS
    return own


def _to_mpmath(x: Real) -> Any:
    return _get_mpmath_context().mpf(str(mpf(x)))


def _from_mpmath(x: Any) -> Real:
    return mpf(str(x))  # A complex result is no number, and raises ValueError.

"""Integrals over a vector, for the two kernels that conjugate analysis meets."""

from collections.abc import Callable, Sequence

from derive.checker.verification.evaluation import functions, mp, values
from derive.checker.verification.evaluation.values import DomainError, Real

LogHeight = Callable[[Sequence[Real]], Real]
_AGREEMENT = mp.mpf("1e-30")


def integrate_kernel(log_height: LogHeight, size: int) -> Real | None:
    """None if the integrand is of neither kind."""
    for kind in (_integrate_dirichlet, _integrate_gaussian):
        try:
            if (result := kind(log_height, size)) is not None:
                return result
        except mp.UNDEFINED:
            continue
    return None


def _get_probe(size: int) -> list[Real]:
    return [mp.mpf(k + 3) / 7 + mp.mpf("0.01") for k in range(size)]


def _integrate_dirichlet(log_height: LogHeight, size: int) -> Real | None:
    """A product of powers."""
    level = log_height([mp.one] * size)
    powers = [
        log_height([mp.e if j == k else mp.one for j in range(size)]) - level for k in range(size)
    ]
    expected = level + mp.fdot(powers, map(mp.log, _get_probe(size)))
    if not values.is_close(log_height(_get_probe(size)), expected, _AGREEMENT):
        return None
    if min(powers) <= -1:
        raise DomainError
    return mp.exp(level) * functions.beta(*(power + 1 for power in powers))


def _integrate_gaussian(log_height: LogHeight, size: int) -> Real | None:
    """Return the exponential of a quadratic, whose coefficients differences give exactly."""

    def at(*axes: int) -> Real:
        return log_height([mp.mpf(axes.count(k)) for k in range(size)])

    level, ones = at(), [at(k) for k in range(size)]
    twos = {(j, k): at(j, k) for k in range(size) for j in range(k + 1)}
    bend = values.build_array(
        size, size, lambda j, k: ones[j] + ones[k] - level - twos[min(j, k), max(j, k)]
    )
    derivative = values.build_column([ones[k] - level + bend.rows[k][k] / 2 for k in range(size)])
    x = values.build_column(_get_probe(size))
    rise = values.multiply_values(
        values.transpose(x),
        values.subtract(derivative, values.multiply_all([bend, x, mp.mpf(0.5)])),
    )
    if not values.is_close(log_height(_get_probe(size)), level + rise, _AGREEMENT):
        return None
    top = (
        level
        + values.multiply_all([values.transpose(derivative), values.invert(bend), derivative]) / 2
    )
    return functions.exponential(top) * values.power(
        (2 * mp.pi) ** size / values.determinant(bend), mp.mpf(0.5)
    )

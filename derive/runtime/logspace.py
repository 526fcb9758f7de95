"""Special functions in log space.

The PyTorch and JAX exports copy these functions too, so they use only what the three libraries
share. Each branch masks its argument, so that automatic differentiation meets no NaN or infinity
in a branch that is not selected.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from derive.runtime.checks import Array


def scaled_exp(coefficient: Array, exponent: Array) -> Array:
    """coefficient·exp(exponent), finite where the product is."""
    limit = math.log(np.finfo(np.zeros_like(exponent).dtype).max) - 1
    exponent = np.where((coefficient == 0) & (exponent > limit), limit, exponent)
    half = np.exp(np.clip(exponent, None, 2 * limit) / 2)
    return coefficient * half * half


def saturating_exp(z: Array) -> Array:
    """exp(z), with a derivative of 0 where it overflows."""
    overflows = z > math.log(np.finfo(z.dtype).max)
    return np.where(overflows, math.inf, np.exp(np.where(overflows, 0.0, z)))


def exp_remainder(z: Array) -> Array:
    """exp(z) − 1 − z."""
    is_small = np.abs(z) < 0.01
    u = np.where(is_small, z, 0.0)
    series = 1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720 + u / 5040))))
    return np.where(is_small, u * u * series, np.expm1(z) - z)


def log_add_exp(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b))."""
    larger, smaller = np.where(a > b, a, b), np.where(a > b, b, a)
    return larger + np.log1p(np.exp(smaller - np.where(np.isinf(larger), 0.0, larger)))


def log1mexp(t: Array) -> Array:
    """log(1 − exp(−t)) for t ≥ 0."""
    is_large = t > 1
    tail = np.log1p(-np.exp(-np.where(is_large, t, 1.0)))
    return np.where(is_large, tail, np.log(-np.expm1(-np.where(is_large, 1.0, t))))


def inverse_cloglog_log(z: Array) -> Array:
    """log(1 − exp(−exp(z)))."""
    return np.where(z < -37, z, log1mexp(np.exp(np.clip(z, -38, 7))))


def log_softplus(z: Array) -> Array:
    """log(log(1 + exp(z)))."""
    return np.where(z < -37, z, np.log(log_add_exp(np.zeros_like(z), np.clip(z, -38, None))))


def log_softplus_derivative(z: Array) -> Array:
    z = np.clip(z, -38, None)
    return 1 / ((1 + np.exp(-z)) * log_add_exp(np.zeros_like(z), z))


def mills_remainder(x: Array) -> Array:
    """φ(x) / Φ(−x) − x for x ≥ 10, by its continued fraction."""
    fraction = x
    for level in range(14, 1, -1):
        fraction = x + level / fraction
    return 1 / fraction


def log_scaled_normal_cdf(z: Array) -> Array:
    """log Φ(z) + z²/2 for z ≤ −10."""
    return -np.log(mills_remainder(-z) - z) - math.log(2 * math.pi) / 2


def log_normal_cdf(z: Array) -> Array:
    """log Φ(z). The built-in derivatives of PyTorch and JAX cancel in the left tail."""
    is_tail = z < -10
    x = np.where(is_tail, -z, 10.0)
    tail = log_scaled_normal_cdf(-x) - x * (x / 2)
    central = np.clip(z, -11, 40)
    mass = special.erfc(np.where(z > 0, central, -central) / math.sqrt(2)) / 2
    body = np.where(z > 0, np.log1p(-mass), np.log(np.where(z > 0, 1.0, mass)))
    return np.where(is_tail, tail, body)


def log_cauchy_cdf(z: Array) -> Array:
    """log(1/2 + atan(z)/π)."""
    is_tail = np.abs(z) > 1
    mass = np.arctan(1 / np.abs(np.where(is_tail, z, 1.0))) / math.pi
    tail = np.where(z > 0, np.log1p(-mass), np.log(np.where(z > 0, 1.0, mass)))
    return np.where(is_tail, tail, np.log(0.5 + np.arctan(np.where(is_tail, 0.0, z)) / math.pi))


def log_cauchy_cdf_derivative(z: Array) -> Array:
    return np.exp(-2 * np.log(np.hypot(1, z)) - log_cauchy_cdf(z)) / math.pi


def log_scaled_bessel(log_z: Array) -> Array:
    """log I₀(z) − z."""
    is_large = log_z > 8
    r = np.exp(-np.where(is_large, log_z, 8.0))
    series = r * (1 / 8 + r * (1 / 16 + r * (25 / 384 + r * 13 / 128)))
    direct = np.log(special.i0e(np.exp(np.where(is_large, 0.0, log_z))))
    return np.where(is_large, series - (log_z + math.log(2 * math.pi)) / 2, direct)


def log_scaled_bessel_derivative(log_z: Array) -> Array:
    z = np.exp(log_z)
    series = -1 / 2 - (1 / 8 + (1 / 8 + (25 / 128 + 13 / 32 / z) / z) / z) / z
    return np.where(log_z > 8, series, z * (special.i1e(z) / special.i0e(z) - 1))


def log_gamma_kernel(shape: Array, log_z: Array) -> Array:
    """log(zᵏ·exp(−z) / Γ(k)) for k = `shape`."""
    is_large = shape > 1000
    k = np.where(is_large, shape, 1000.0)
    deviance = k * exp_remainder(np.where(is_large, log_z, 0.0) - np.log(k))
    asymptotic = np.log(k / (2 * math.pi)) / 2 - (1 - 1 / (30 * k * k)) / (12 * k) - deviance
    return np.where(is_large, asymptotic, shape * log_z - np.exp(log_z) - special.gammaln(shape))


def log_lower_gamma_series(shape: Array, log_z: Array) -> Array:
    """log P(`shape`, z) for z ≤ 2, with full relative precision as `shape` tends to 0."""
    z, term, series = np.exp(log_z), 1.0, 0.0
    for index in range(1, 25):
        term = -term * z / index
        series = series + term / (shape + index)
    k = np.where(shape < 1e-4, shape, 0.0)
    taylor = k * (-0.5772156649015329 + k * (math.pi**2 / 12 - k * 0.4006856343865314))
    log_factorial = np.where(shape < 1e-4, taylor, special.gammaln(shape + 1))
    return shape * log_z - log_factorial + np.log1p(shape * series)


def log_gamma_tail_integral(shape: Array, z: Array) -> Array:
    """The log of the tail beyond z ≥ 2 that excludes `shape`, divided by the gamma kernel at z.

    This is ∫ exp(−|z − k|·v − z·(exp(±v) − 1 ∓ v)) dv over v > 0, by double-exponential quadrature.
    """
    sign = np.where(z >= shape, np.ones_like(z), -1.0)
    rate = sign * (z - shape)
    scale = 1 / (rate + 2 * np.sqrt(z))
    ones = np.broadcast_to(np.ones_like(scale)[..., None], (*scale.shape, 80))
    t = np.cumsum(ones, -1) / 10 - 3.7
    nodes = np.exp(t - np.exp(-t))
    v = scale[..., None] * nodes
    integrand = np.exp(-rate[..., None] * v - z[..., None] * exp_remainder(sign[..., None] * v))
    return np.log(scale) + np.log(np.sum(integrand * nodes * (1 + np.exp(-t)), -1) / 10)


def compute_gamma_tail(shape: Array, log_z: Array, upper: int) -> tuple[Array, Array]:
    """Return the log of the gamma distribution's mass below z, or above it if `upper`, and the
    log of the magnitude of its derivative in `log_z`."""
    shape, log_z = shape + np.zeros_like(log_z), log_z + np.zeros_like(shape)
    overflows = log_z > 709
    log_z = np.clip(log_z, None, 709)
    is_small = log_z < math.log(2)
    series = log_lower_gamma_series(shape, np.where(is_small, log_z, 0.0))
    z = np.exp(np.where(is_small, 1.0, log_z))
    integral, kernel = log_gamma_tail_integral(shape, z), log_gamma_kernel(shape, log_z)
    computed = np.where(is_small, series, np.where(overflows, -math.inf, kernel + integral))
    is_direct = (~is_small & (z >= shape)) == bool(upper)
    tail = np.where(is_direct, computed, log1mexp(-np.where(is_direct, -1.0, computed)))
    return tail, np.where(is_direct & ~is_small, -integral, kernel - tail)

"""Special functions, in forms that neither overflow nor cancel."""

from __future__ import annotations

import numpy as np
from scipy import special

from derive.runtime.checks import Array
from derive.runtime.logspace import compute_gamma_tail, log_gamma_kernel


def polygamma(order: int, z: Array) -> Array:
    if order == 0:
        return special.psi(z)
    if order > 1 or np.size(z) < 64:
        return (-1) ** (order + 1) * special.gamma(order + 1) * special.zeta(order + 1, z)
    # For many values the asymptotic series, ten places on, is several times faster than zeta.
    r = 1 / (z + 10)
    series = np.polyval([7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], r * r)
    return sum(1 / (z + k) ** 2 for k in range(10)) + r * (1 + r * (0.5 + r * series))


def log_bessel(order: Array, z: Array) -> Array:
    """log I(z), of the modified Bessel function."""
    far = -np.log(2 * np.pi * z) / 2 - (4 * order**2 - 1) / (8 * z)
    return np.abs(z) + np.where(z > 1e8, far, np.log(special.ive(order, z)))


def bessel_ratio(order: Array, z: Array) -> Array:
    """I(z) of the next order, over I(z) of this one."""
    far = 1 - (2 * order + 1) / (2 * z)
    return np.where(z > 1e8, far, special.ive(order + 1, z) / special.ive(order, z))


def bessel_slope(order: Array, z: Array) -> Array:
    """The derivative of that ratio. For large z the terms of its formula cancel."""
    ratio, odd = bessel_ratio(order, z), 2 * order + 1
    far = odd / (2 * z * z) * (1 - (odd - 2) / (2 * z) * (1 + 1.5 / z))
    return np.where(z > 1000 * odd**2, far, 1 - ratio**2 - odd * ratio / z)


def inverse_mills_ratio(z: Array) -> Array:
    """φ(z) / Φ(z)."""
    return np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))


def evaluate_gamma_tail(shape: Array, log_z: Array, upper: int) -> tuple[Array, Array]:
    """`compute_gamma_tail`, through SciPy's faster functions where those are accurate."""
    dimensions = np.broadcast(shape, log_z).shape
    shape, log_z = (np.broadcast_to(each, dimensions).ravel() for each in (shape, log_z))
    mass_of, complement_of = (special.gammainc, special.gammaincc)[:: -1 if upper else 1]
    z = np.exp(log_z)
    mass = mass_of(shape, z)
    tail, is_near_one = np.log(mass), mass > 0.999
    tail[is_near_one] = np.log1p(-complement_of(shape[is_near_one], z[is_near_one]))
    hazard = log_gamma_kernel(shape, log_z) - tail
    if (is_extreme := (mass < 1e-280) | (shape > 1e4) | (log_z < -600)).any():
        extreme = compute_gamma_tail(shape[is_extreme], log_z[is_extreme], upper)
        tail[is_extreme], hazard[is_extreme] = extreme
    return tail.reshape(dimensions), hazard.reshape(dimensions)


def log_gamma_tail(shape: Array, log_z: Array, upper: int, order: int) -> Array:
    """The log of the gamma distribution's mass below z, or above it if `upper`, differentiated
    `order` times in `shape`. Those derivatives are central differences."""
    if not order:
        return evaluate_gamma_tail(shape, log_z, upper)[0]
    # The tail varies on the scale of the standard deviation near the mean, and slower beyond it.
    h = 1e-3 * np.minimum(shape, np.sqrt(shape) + np.abs(np.exp(log_z) - shape) / 100)
    a, b, c, d = (log_gamma_tail(shape + k * h, log_z, upper, order - 1) for k in (-2, -1, 1, 2))
    return (a - d + 8 * (c - b)) / (12 * h)


def differentiate_beta_cdf(a: Array, b: Array, z: Array, a_order: int, b_order: int) -> Array:
    """The beta distribution function, differentiated in its shapes by central differences."""
    if not a_order and not b_order:
        return special.betainc(a, b, z)
    shape = a if a_order else b
    h = 2e-3 * np.minimum(shape, np.sqrt(shape))
    far_left, left, right, far_right = (
        differentiate_beta_cdf(a + k * h, b, z, a_order - 1, b_order)
        if a_order
        else differentiate_beta_cdf(a, b + k * h, z, 0, b_order - 1)
        for k in (-2, -1, 1, 2)
    )
    return (far_left - far_right + 8 * (right - left)) / (12 * h)


def stirling(order: int, z: Array) -> Array:
    """log Γ(z) − z·log(z) + z, differentiated `order` times. For large z those terms cancel."""
    if order == 0:
        near = special.gammaln(z) - z * np.log(z) + z
    else:
        near = special.psi(z) - np.log(z) if order == 1 else polygamma(1, z) - 1 / z
    if not np.any(z > 100):
        return near
    r, s = 1 / z, 1 / (z * z)
    far = (
        np.log(2 * np.pi * r) / 2 + r * (1 / 12 - s * (1 / 360 - s / 1260)),
        -r / 2 - s * (1 / 12 - s * (1 / 120 - s / 252)),
        s * (1 / 2 + r * (1 / 6 - s * (1 / 30 - s / 42))),
    )
    return np.where(z > 100, far[order], near)

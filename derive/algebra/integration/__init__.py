"""One-dimensional integrals and sums: exactly by their kernel, or quickly in floating point."""

from derive.algebra.integration.exact import integrate_exactly
from derive.algebra.integration.quadrature import integrate_numerically
from derive.algebra.integration.values import Integral, simplify_value

__all__ = ["Integral", "integrate_exactly", "integrate_numerically", "simplify_value"]

"""Where the core of a score passes from positive to negative, and what makes sure that it does.

Each rule returns the one descending root of an equation of its kind, and None for any other.
"""

from derive.estimation.analysis.roots.equation import Equation, Root
from derive.estimation.analysis.roots.lambert import find_lambert_root
from derive.estimation.analysis.roots.polynomial import find_polynomial_root

ROOT_RULES = (find_polynomial_root, find_lambert_root)

__all__ = ["ROOT_RULES", "Equation", "Root"]

"""Standard errors of indexed models, from the block structure of their information.

`structure` finds the axes along which the information is block-diagonal, `curvature` derives its
product with a vector, `inversion` inverts it by blocks, and `errors` puts these together.
"""

from derive.fitting.blocks.errors import BlockStandardErrors, is_indexed

__all__ = ["BlockStandardErrors", "is_indexed"]

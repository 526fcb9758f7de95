"""A loss as source code for NumPy, PyTorch or JAX. The NumPy source is also what `Loss` runs."""

from derive.codegen.losses.export import compile_loss, export_loss

__all__ = ["compile_loss", "export_loss"]

"""What the PyTorch and JAX targets share: printers, helpers and the shape of the file."""

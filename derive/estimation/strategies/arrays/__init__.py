"""Strategies for parameters that are vectors or matrices, with symbolic dimensions."""

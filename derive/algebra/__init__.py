"""Symbolic building blocks: sums over a sample, logs, derivatives, ranges and signs."""

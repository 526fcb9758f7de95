"""Timings against peers. Run `python -m benchmarks [topic…]` on a quiet machine."""

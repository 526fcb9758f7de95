"""Exact rewrites that keep an expression and its derivatives accurate in floating point."""

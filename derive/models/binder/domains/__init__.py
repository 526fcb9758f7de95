"""Constraints from statements and distributions, solved for the domain of each symbol."""

"""Lowers the search for estimates that have no closed form. `runtime.optimize` runs it."""

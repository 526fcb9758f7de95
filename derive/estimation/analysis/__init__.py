"""Analyses of a problem that strategies share: bounds, roots, conditions and unimodality."""

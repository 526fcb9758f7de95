"""Hypothesis tests: the restricted model, its exact test if there is one, and the page."""

"""Numerical checks of derived formulas.

A check reads only the model's densities and the estimator's formulas. It uses quadrature, finite
differences and seeded simulation, and none of the symbolic rewriting that produced the formula.
"""

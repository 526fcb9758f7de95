"""The helpers that generated NumPy code calls.

An exported file holds a copy of each one that it uses, so these modules import nothing but NumPy,
SciPy, the standard library, the errors and each other, and no two of them define the same name.
"""

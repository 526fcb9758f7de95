"""Formulas to statements, and what each name means in its scope: kind, shape and domain."""

"""The typed representation: axes, variables, domains and reductions. SymPy does the algebra."""

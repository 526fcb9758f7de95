"""What letters mean by convention. A fact that the document states overrides each entry."""

POSITIVE_LETTERS = frozenset(
    ["sigma", "tau", "lambda", "nu", "kappa", "eta", "s", "n", "N", "pi", "e", "p", "q"]
)
SYMMETRIC_LETTERS = frozenset(
    ["Sigma", "Lambda", "Omega", "Psi", "S", "V", "C", "K", "P", "H", "Q", "D"]
)
DIAGONAL_LETTERS = frozenset(["Sigma", "Lambda", "Psi", "D", "W"])
DESIGN_MATRIX_LETTERS = frozenset(["X", "Phi"])
DIMENSION_LETTERS = frozenset(["d", "D", "k", "K", "p"])


# Matrices that are often orthogonal, idempotent or diagonal without a formula that says so.
STRUCTURED_LETTERS = frozenset(
    ["U", "V", "Q", "R", "O", "H", "P", "M", "D", "Lambda", "Sigma", "J"]
)

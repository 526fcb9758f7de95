"""Text to syntax trees with source spans. This layer knows no SymPy."""

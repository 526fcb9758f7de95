"""The words and lines of a derivation that do not belong to one strategy."""

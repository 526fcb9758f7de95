"""The errors of an exported file, which cannot import those of derive."""


class DeriveError(ValueError):
    """The input is invalid."""


class NoMaximum(DeriveError):
    """The objective has no maximum for these data."""

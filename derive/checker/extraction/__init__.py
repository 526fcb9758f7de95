"""From a file to its formulas, each with its exact origin.

`formats` masks code and comments, `scanner` finds the maths, `macros` expands it, and `reader`
runs all three over a document and its includes. Nothing in a document is ever executed.

Maths is left out silently only if its author marked it as a comment or as code. Any other maths
that does not become a `Formula` becomes an `Omission`; `detection` finds it.
"""

import os

from derive.checker.extraction.discovery import (
    find_documents,
    find_unsupported_documents,
    open_file,
)
from derive.checker.extraction.document import Document, Formula, Omission, Source
from derive.checker.extraction.reader import open_text

__all__ = [
    "Document",
    "Formula",
    "Omission",
    "Source",
    "find_documents",
    "find_unsupported_documents",
    "open_file",
    "open_text",
    "read_file",
    "read_text",
]


def read_file(path: str | os.PathLike[str]) -> list[Formula]:
    return open_file(path).formulas


def read_text(text: str, name: str = "<text>") -> list[Formula]:
    return open_text(text, name).formulas

"""The cells of a Jupyter notebook that hold prose."""

import json
import re

from derive.checker.extraction.document import Source
from derive.checker.extraction.formats import HTML, MARKDOWN, TEXT, Format
from derive.errors import DeriveError

_MAGIC = re.compile(r"\s*%%(?P<name>latex|markdown|html)\b", re.I)
_MAGIC_FORMATS = {"latex": TEXT, "markdown": MARKDOWN, "html": HTML}


def is_notebook(text: str) -> bool:
    return text.lstrip().startswith("{") and '"nbformat"' in text and '"cell_type"' in text


def list_prose_cells(text: str, name: str) -> list[tuple[Source, Format]]:
    """Cells are numbered from 1, code cells included. Outputs are not the author's claims."""
    try:
        notebook = json.loads(text)
        sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
        texts = [
            (cell["cell_type"], "".join(cell.get("source", cell.get("input", ""))))
            for sheet in sheets
            for cell in sheet["cells"]
        ]
    except json.JSONDecodeError as error:
        raise DeriveError(f"{name}:{error.lineno}: not a valid notebook: {error.msg}") from None
    except LookupError, TypeError, AttributeError, ValueError, RecursionError:
        raise DeriveError(f"{name} is not a Jupyter notebook: it has no list of cells") from None
    return [
        (Source(name, source.replace("\r\n", "\n"), number), cell_format)
        for number, (cell_type, source) in enumerate(texts, 1)
        if (cell_format := _select_format(cell_type, source))
    ]


def _select_format(cell_type: str, source: str) -> Format | None:
    if cell_type == "code":
        magic = _MAGIC.match(source)
        return _MAGIC_FORMATS[magic["name"].lower()] if magic else None
    return TEXT if cell_type == "raw" else MARKDOWN

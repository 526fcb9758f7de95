"""Copies of the helpers that a file calls, where those are read as text and never imported."""

import re
from importlib.resources import files

_DEFINED = re.compile(r"^(?:def |class )?(\w+)(?:\(|:$| <- )", re.MULTILINE)
_PROSE = re.compile(r'""".*?"""|"(?:\\.|[^"\\])*"|#[^\n]*', re.DOTALL)


def read_helpers(package: str, *names: str) -> dict[str, str]:
    """The source of each definition in some files of helpers, where blank lines part them."""
    texts = (files(package).joinpath(name).read_text("utf-8") for name in names)
    blocks = (*re.split(r"\n\n+(?=\S)", text.strip()) for text in texts)
    return {found[1]: block for block in blocks if (found := _DEFINED.search(block))}


def find_identifiers(code: str) -> set[str]:
    """The names that Python or R code uses, outside its strings and comments."""
    return set(re.findall(r"(?<![\w.])\w+", _PROSE.sub("", code)))


def select_helpers(code: str, helpers: dict[str, str]) -> list[str]:
    """The helpers that `code` calls, and those that they call."""
    used = list(find_identifiers(code).intersection(helpers))
    for name in used:
        used += find_identifiers(helpers[name]).intersection(helpers).difference(used)
    return [text for name, text in helpers.items() if name in used]

"""From paths to documents: the files in a directory, and the main file of a chapter."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from derive import limits
from derive.checker.extraction.document import Document, Omission, Source
from derive.checker.extraction.formats import (
    SUFFIXES,
    UNSUPPORTED_FORMATS,
    describe_unsupported_format,
)
from derive.checker.extraction.includes import find_project_directory
from derive.checker.extraction.reader import extract_document
from derive.errors import DeriveError, Span

REPORT_MARK = "<!-- A report by derive check. -->"

_GENERATED_DIRECTORIES = frozenset(
    ("node_modules", "site-packages", "__pycache__", "_build", "_site", "_book", "renv")
)
# Usually build products or data, so a directory scan does not report them.
_GENERATED_SUFFIXES = (".pdf", ".ps", ".dvi", ".epub", ".xml", ".rd")
_LATEX_SUFFIXES = (".tex", ".ltx", ".latex", ".rnw")
_MARKDOWN_SUFFIXES = (".qmd", ".rmd", ".md")
_MAX_PARENT_LEVELS = 3  # Searched for a main file when no project directory bounds the search.
_DECLARED_MAIN = re.compile(
    rb"^%\s*!\s*(?:TeX|Rnw)\s+root\s*=\s*([^\r\n]*\S)|\\documentclass\[([^\]]+)\]\{subfiles\}",
    re.I | re.M,
)
_PREAMBLE = re.compile(rb"^[^%\n]*\\(?:documentclass|begin\{document\})", re.M)
_INCLUDE_KEYWORD = re.compile(rb"input|include|import|subfile|child|8<|\{!|!\[\[", re.I)


def open_file(
    path: str | os.PathLike[str], include_cache: dict[Path, list[Path]] | None = None
) -> Document:
    """Extract the formulas of a file, with the macros of its main file if it is a chapter.

    `include_cache` maps a main file to all of its includes. Calls that share it skip the main
    files that are already known not to include `path`.
    """
    path = Path(path)
    include_cache = {} if include_cache is None else include_cache
    for main_path in _list_main_candidates(path):
        if main_path in include_cache and path.resolve() not in include_cache[main_path]:
            continue
        with suppress(DeriveError):  # An invalid main file is reported when it is checked itself.
            document = extract_document(main_path, path)
            if path.resolve() in document.included:
                return document
            include_cache[main_path] = document.included
    return extract_document(path)


def find_documents(paths: Iterable[Path]) -> list[Path]:
    """List each file once, except those that another listed file includes."""
    documents = {
        file.resolve(): file
        for path in paths
        for file in (_list_files(path, SUFFIXES) if path.is_dir() else [path])
    }
    included: set[Path] = set()
    for file in documents.values():
        if len(documents) > 1 and _INCLUDE_KEYWORD.search(_read_bytes(file)):
            with suppress(DeriveError):  # Reported when the file is opened to be checked.
                included.update(extract_document(file).included)
    return [file for resolved, file in documents.items() if resolved not in included]


def find_unsupported_documents(paths: Iterable[Path]) -> list[Document]:
    """Return a document with one omission for each unsupported file in the directories."""
    suffixes = UNSUPPORTED_FORMATS.keys() - _GENERATED_SUFFIXES
    return [
        Document([], [Omission(Source(str(file), ""), Span(0, 0), reason)], [])
        for path in paths
        for file in _list_files(path, frozenset(suffixes))
        if (reason := describe_unsupported_format(file.name))
    ]


def _list_files(directory: Path, suffixes: frozenset[str]) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(
            name for name in subdirectories if name[0] != "." and name not in _GENERATED_DIRECTORIES
        )
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if path.suffix.lower() in suffixes and path.is_file() and not _is_report(path):
                yield path


def _is_report(path: Path) -> bool:
    """Return whether `derive check` wrote the file. A report quotes the errors that it found."""
    with suppress(OSError), path.open("rb") as file:
        return REPORT_MARK.encode() in file.read(500)
    return False


def _read_bytes(path: Path) -> bytes:
    """Read a regular file for a keyword search, without the NUL bytes of UTF-16."""
    with suppress(OSError):
        if path.is_file():  # A pipe can be read only once.
            with path.open("rb") as file:
                return file.read(limits.DOCUMENT_BYTES).replace(b"\0", b"")
    return b""


def _list_main_candidates(path: Path) -> Iterator[Path]:
    """Yield the files that may include `path`, the most likely first."""
    is_latex = path.suffix.lower() in _LATEX_SUFFIXES
    if not is_latex and path.suffix.lower() not in _MARKDOWN_SUFFIXES:
        return
    content = _read_bytes(path)
    if declared := _DECLARED_MAIN.search(content):
        main_path = path.parent / os.fsdecode(declared[1] or declared[2])
        names = (f"{main_path}{suffix}" for suffix in ("", ".tex"))
        yield from (Path(os.path.normpath(name)) for name in names if os.path.isfile(name))
    elif not content or (is_latex and _PREAMBLE.search(content)):
        return
    fragments = []
    for candidate in _list_nearby_files(path, _LATEX_SUFFIXES if is_latex else _MARKDOWN_SUFFIXES):
        content = _read_bytes(candidate)
        lines = (line for line in content.splitlines() if os.fsencode(path.stem) in line)
        if is_latex and _PREAMBLE.search(content):
            if _INCLUDE_KEYWORD.search(content):
                yield candidate
        elif os.fsencode(path.stem) in content and any(map(_INCLUDE_KEYWORD.search, lines)):
            fragments.append(candidate)
    yield from reversed(fragments)


def _list_nearby_files(path: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Yield the other files in the directory of `path` and in its parents, within the project."""
    project_directory = find_project_directory(path)
    parents = path.resolve().parents
    count = parents.index(project_directory) + 1 if project_directory else _MAX_PARENT_LEVELS
    for directory in parents[:count]:
        with suppress(OSError):
            for file in sorted(directory.iterdir()):
                if file.suffix.lower() in suffixes and file != path.resolve():
                    yield file if path.is_absolute() else Path(os.path.relpath(file))

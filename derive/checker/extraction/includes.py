"""The syntax of includes in each format, and the resolution of their names to files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from derive.checker.extraction.masks import Include

_GROUP = r"\s*\{[^{}]{0,600}\}"
LATEX_INCLUDE = rf"""\\(?:
      (?:sub)?(?:import|inputfrom|includefrom)\*?{_GROUP}{_GROUP}
    | (?:input|include|subfile|subfileinclude|includestandalone|InputIfFileExists|SweaveInput
        |markdownInput|usepackage|RequirePackage|documentclass|LoadClass)
      (?:\s*\[[^\[\]]{{0,600}}\])?\s*\{{(?:[^{{}}]|\{{[^{{}}]{{0,200}}\}}){{1,600}}\}}
    | input(?![A-Za-z])[ ]*(?:"[^"\n]{{1,300}}"|[\w./\\-]+))"""
# Quarto, Jekyll, mkdocs-include-markdown, PyMdown snippets, markdown-include, mdBook, Obsidian,
# pandoc-include and server-side includes.
MARKUP_INCLUDE = r"""
      \{\{<\s*include\s+(?P<file_quarto>[^<>\n]{1,300}?)\s*>\}\}
    | \{%-?\s*include(?:_relative|-markdown|(?=\s+\S{1,300}\.(?:md|markdown|tex)\b))
      \s+(?P<file_liquid>"[^"\n]{1,300}"|[^\s%]{1,300})[^%]{0,600}%\}
    | ^[ \t]*-+8<-+[ \t]+(?P<file_snippet>"[^"\n]{1,300}")
    | \{!\s*(?P<file_markdown>[^\s!{}]{1,300}\.\w+)\s*!\}
    | \{\{\#include\s+(?P<file_mdbook>[^\s{}]{1,300})\s*\}\}
    | !\[\[(?P<file_obsidian>(?:[^\[\]|.\n]{1,300}|[^\[\]|\n]{1,300}\.md))\]\]
    | ^!include[ ]+(?P<file_pandoc>[^\n]{1,300})
    | <!--\#include\s+(?:file|virtual)=(?P<file_server>"[^"\n]{1,300}")\s*-->
"""
_LATEX_COMMAND = re.compile(r"\\(?P<name>[A-Za-z]+)\*?(?:\s*\[(?P<options>[^\]]*)\])?")
_PACKAGE_SUFFIXES = {
    "usepackage": ".sty",
    "RequirePackage": ".sty",
    "documentclass": ".cls",
    "LoadClass": ".cls",
}
_CHILD = re.compile(
    r"""(?:\A[^\n]*?[\s,<{]child\s*=|^[ \t]*\#\|[ \t]*child[ \t]*[:=]|\bknit_child\()
    (?P<value>(?:\n[ \t]*\#\|[ \t]+-[^\n]*)+|[^\n]*)""",
    re.X | re.M,
)
_DISABLED_CHUNK = re.compile(r"\beval\s*[=:]\s*(?:FALSE|F|false)\b")
_NEXT_OPTION = re.compile(r",\s*[\w.]+\s*=.*|>>=.*|\}.*")
_FILE_LIST = re.compile(
    r"""(?:[\s,\[\])`]|c\(|\#\|\s+-|"[^"]*"|'[^']*'|[\w./-]+\.\w+(?![\w(]))*+"""
)
_FILE_NAME = re.compile(r""""([^"]*)"|'([^']*)'|([\w./][\w./-]*\.\w+)""")
_PROJECT_FILES = (".git", ".hg", "_quarto.yml", "myst.yml", "mkdocs.yml", "_bookdown.yml")


def parse_latex_include(text: str) -> Include:
    """Parse one match of `LATEX_INCLUDE`, with its comments removed and its macros expanded."""
    command = _LATEX_COMMAND.match(text)
    assert command
    arguments = re.split(r"\}\s*\{", text[command.end() :].strip())
    *directories, name = (re.sub(r'[{}"]', "", argument).strip() for argument in arguments)
    if suffix := _PACKAGE_SUFFIXES.get(command["name"]):
        return Include(tuple(map(str.strip, name.split(","))), (suffix,), kind="package")
    return Include((name,), (".tex",), "".join(directories))


def parse_chunk_include(chunk: str) -> Include | None:
    """Return the child documents of a knitr chunk or inline expression, if it has any."""
    if _DISABLED_CHUNK.search(chunk):
        return None
    names: list[str] = []
    for child in _CHILD.finditer(chunk):
        value = _NEXT_OPTION.sub("", child["value"]).strip()
        literals = ["".join(groups) for groups in _FILE_NAME.findall(value)]
        # An R expression is never evaluated. It names no file, so it is reported as not read.
        names += literals if literals and _FILE_LIST.fullmatch(value) else [value]
    return Include(tuple(names)) if names else None


def find_project_directory(path: Path) -> Path | None:
    """Return the nearest directory above `path` that is the root of a repository or a book."""
    for directory in path.resolve().parents:
        if any(os.path.exists(directory / name) for name in _PROJECT_FILES):
            return directory
    return None


def list_candidates(include: Include, name: str, directories: Iterable[Path]) -> Iterator[Path]:
    """Yield the paths that `name` may refer to, in order of precedence."""
    for directory in directories:
        for suffix in (*include.suffixes, *[""] * (include.kind == "content" or "." in name)):
            path = directory / include.directory / (name + suffix)
            normalized = Path(os.path.normpath(path))
            yield normalized if os.path.realpath(normalized) == os.path.realpath(path) else path

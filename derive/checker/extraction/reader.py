"""Extraction of the formulas of a document and of the files that it includes, in reading order."""

import html
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from derive import files, limits
from derive.checker.extraction.definitions import DEFINERS, find_myst_macros, read_configured_macros
from derive.checker.extraction.detection import (
    contains_delimited_maths,
    find_undelimited_maths,
)
from derive.checker.extraction.document import Document, Formula, Omission, Source
from derive.checker.extraction.formats import (
    TEX,
    TEXT,
    Format,
    describe_unsupported_format,
    detect_format,
    validate_format,
)
from derive.checker.extraction.includes import (
    find_project_directory,
    list_candidates,
    parse_latex_include,
)
from derive.checker.extraction.macros import Macros
from derive.checker.extraction.masks import CODE, COMMENT, DIRECTIVE, MARKER, Include, Markers
from derive.checker.extraction.notebook import is_notebook, list_prose_cells
from derive.checker.extraction.presentation import strip_presentation
from derive.checker.extraction.scanner import Scanner, is_bare_formula, strip_delimiters
from derive.checker.extraction.skipping import find_skipped_formulas
from derive.checker.extraction.traced import Traced
from derive.errors import DeriveError, Span

_NEWLINE = re.compile(r"\r\n?")
_HIDDEN = re.compile(rf"[{COMMENT}{CODE}{MARKER}]+|{DIRECTIVE.pattern}", re.I)
_COMMENTS = re.compile(rf"[{COMMENT}{MARKER}]+|{DIRECTIVE.pattern}", re.I)
_CODE = re.compile(f"{MARKER}?{CODE}+")
_QUOTED_LINE = re.compile(r"[ \t]*>")
_QUOTE_MARKS = re.compile(r"(?<=\n)(?:[ \t]*>)+")
_INPUT_IN_FORMULA = re.compile(r"\\input\s*\{[^{}]{1,300}\}")
_AFFECTS_MACROS = re.compile(rf"{DEFINERS}|{MARKER}|\\input")
_MIN_INCLUDE_BYTES = 10_000  # Counted for every included file, which bounds their number.
_MAX_PROSE_EXPANSION_DEPTH = 8


def open_text(text: str, name: str = "<text>") -> Document:
    """Extract the formulas of `text`. It has no directory, so it cannot include files."""
    if len(text) > limits.DOCUMENT_BYTES:
        raise DeriveError(f"{name} is larger than the limit of {limits.DOCUMENT_BYTES:,} bytes")
    validate_format(name, text)
    reader = _Reader(None)
    reader.read_file_text(text, name, TEXT)
    document = reader.build_document()
    if document.formulas or not is_bare_formula(text):
        return document
    source = _build_source(name, text)
    maths = Traced.verbatim(source.text, 0).strip()
    return Document([Formula(maths.text, source, maths.starts, maths.ends, display=True)], [], [])


def extract_document(main_path: Path, part_path: Path | None = None) -> Document:
    """Extract the formulas of `main_path`, or only those of the included file `part_path`."""
    validate_format(str(main_path))
    text = files.read_text(main_path, limits.DOCUMENT_BYTES)
    validate_format(str(main_path), text)
    reader = _Reader(main_path, part_path)
    reader.read_file_text(text, str(main_path), TEXT)
    return reader.build_document()


@dataclass
class _Unit:
    """A file or a notebook cell that is being scanned."""

    source: Source
    format: Format
    markers: Markers
    # For each span that produced output: its ranges in the reader's formulas and omissions.
    outputs: list[tuple[Span, range, range]] = field(default_factory=list)


class _Reader:
    def __init__(self, main_path: Path | None, part_path: Path | None = None) -> None:
        self.open_paths = [main_path] if main_path else []
        self.import_directories: list[Path] = []
        self.root_directory = main_path and (
            find_project_directory(main_path) or main_path.resolve().parent
        )
        self.part_path = part_path
        self.is_collecting = part_path is None  # If False, only definitions and includes count.
        self.is_part_complete = False
        self.included: list[Path] = []
        self.loaded_packages: set[Path] = set()
        self.included_bytes = 0
        self.macros = Macros()
        self.formulas: list[Formula] = []
        self.omissions: list[Omission] = []
        self.skipped_omissions: set[int] = set()
        self.prose: list[str] = []  # Since the last formula.
        self.section = 0

    def build_document(self) -> Document:
        afters = [*(formula.before for formula in self.formulas[1:]), self._take_prose()]
        formulas = [
            replace(formula, after=after)
            for formula, after in zip(self.formulas, afters, strict=False)
        ]
        omissions = [
            omission
            for index, omission in enumerate(self.omissions)
            if index not in self.skipped_omissions
        ]
        return Document(formulas, omissions, self.included)

    def read_file_text(self, text: str, name: str, default_format: Format) -> None:
        suffix = Path(name).suffix.lower()
        if suffix == ".ipynb" or is_notebook(text):
            for cell, cell_format in list_prose_cells(text, name):
                self._read_unit(cell, cell_format)
                self._add_prose("\n\n")
        else:
            source = _build_source(name, text)
            self._read_unit(source, detect_format(source.text, suffix, default_format))

    def _read_unit(self, source: Source, text_format: Format) -> None:
        self.macros.known.update(
            [*read_configured_macros(source.text), *find_myst_macros(source.text)]
        )
        masked, markers = text_format.mask_text(source.text)
        unit = _Unit(source, text_format, markers)
        self._scan_text(unit, Traced.verbatim(masked, 0), 0)
        for index in find_skipped_formulas(source, masked, [span for span, _, _ in unit.outputs]):
            _, formula_indices, omission_indices = unit.outputs[index]
            self.skipped_omissions.update(omission_indices)
            for formula_index in formula_indices:
                self.formulas[formula_index] = replace(self.formulas[formula_index], skipped=True)

    def _scan_text(self, unit: _Unit, text: Traced, depth: int) -> None:
        """Process `text`: a whole unit at `depth` 0, and otherwise the expansion of a macro."""
        position = 0
        for kind, span in Scanner(text.text, self.macros, unit.format.is_tex):
            if self.is_part_complete:
                return
            self._scan_prose(unit, text[position : span.start], depth)
            position = span.end
            formula_count, omission_count = len(self.formulas), len(self.omissions)
            fragment = text[span.start : span.end]
            self._process_event(unit, kind, fragment, depth)
            formula_indices = range(formula_count, len(self.formulas))
            omission_indices = range(omission_count, len(self.omissions))
            if depth == 0 and (formula_indices or omission_indices):
                unit.outputs.append((span, formula_indices, omission_indices))
        self._scan_prose(unit, text[position:], depth)

    def _process_event(self, unit: _Unit, kind: str, fragment: Traced, depth: int) -> None:
        match kind:
            case "heading":
                self._add_prose(fragment.text)
                self.section += 1
            case "maths":
                self._add_formula(unit, fragment)
            case "marker":
                self._process_marker(unit, fragment.starts[0])
            case "include":
                self._process_latex_include(unit, fragment)
            case "unclosed":
                self._add_omission(unit, fragment.origin, f"this {fragment.text} is never closed")
            case "discarded" if contains_delimited_maths(fragment.text):
                reason = "this macro discards its argument, so the formulas in it were not checked"
                self._add_omission(unit, fragment.origin, reason)
            case "macro" if depth < _MAX_PROSE_EXPANSION_DEPTH:
                self._scan_text(unit, self.macros.expand_call(fragment, unit.source), depth + 1)
            case "macro":
                reason = f"macros are nested more than {depth} deep outside a formula"
                self._add_omission(unit, fragment.origin, reason)

    def _scan_prose(self, unit: _Unit, prose: Traced, depth: int) -> None:
        """Keep `prose` as context, and report any equation in it: no formula covers that one."""
        self._add_prose(prose.text)
        if not self.is_collecting:
            return
        for start, end in find_undelimited_maths(prose.text):
            span = prose[start:end].strip().origin
            reason = "this looks like an equation, but it is not between maths delimiters"
            self._add_omission(unit, span, reason)
            if depth == 0:
                count = len(self.omissions)
                unit.outputs.append((span, range(0), range(count - 1, count)))

    def _add_prose(self, text: str) -> None:
        if self.is_collecting:
            self.prose.append(text)

    def _take_prose(self) -> str:
        prose, self.prose = "".join(self.prose), []
        return html.unescape(_HIDDEN.sub("", prose)).replace("\xa0", " ")

    def _add_omission(self, unit: _Unit, span: Span, reason: str) -> None:
        if self.is_collecting:
            self.omissions.append(Omission(unit.source, span, reason))

    def _add_formula(self, unit: _Unit, fragment: Traced) -> None:
        if not self.is_collecting and not _AFFECTS_MACROS.search(fragment.text):
            return
        if len(fragment.text) > 10 * limits.FORMULA_CHARACTERS:
            reason = f"the formula is longer than {limits.FORMULA_CHARACTERS:,} characters"
            self._add_omission(unit, fragment[:1].origin, reason)
            return
        if not self._load_formula_includes(unit, fragment):
            return
        maths = unit.format.unescape(_clean_formula(unit.source, fragment))
        if not self.is_collecting:
            self.macros.extract_definitions(maths)
            return
        maths, is_display = strip_delimiters(self.macros.expand(maths, unit.source))
        maths, intertexts = strip_presentation(maths)
        for intertext in intertexts:
            if contains_delimited_maths(intertext.text):
                reason = "formulas inside \\intertext are not checked"
                self._add_omission(unit, intertext.origin, reason)
        if maths.text:
            formula = Formula(maths.text, unit.source, maths.starts, maths.ends, is_display)
            self.formulas.append(replace(formula, before=self._take_prose(), section=self.section))

    def _load_formula_includes(self, unit: _Unit, fragment: Traced) -> bool:
        """Process the markers and includes inside a formula, and return whether it is complete.

        A file that contributes more than definitions is part of the formula, and is not spliced in.
        """
        prose_count, omission_count = len(self.prose), len(self.omissions)
        for marker in re.finditer(MARKER, fragment.text):
            self._process_marker(unit, fragment.starts[marker.start()])
        for command in _INPUT_IN_FORMULA.finditer(fragment.text):
            self._process_latex_include(unit, fragment[command.start() : command.end()])
        if len(self.omissions) > omission_count:
            return False
        if _HIDDEN.sub("", "".join(self.prose[prose_count:])).strip():
            reason = "part of this formula is in an included file, so it was not checked"
            self._add_omission(unit, fragment.origin, reason)
            return False
        return True

    def _process_marker(self, unit: _Unit, index: int) -> None:
        marker = unit.markers.get(index)
        if marker and isinstance(marker.action, str):
            self._add_omission(unit, marker.span, marker.action)
        elif marker and isinstance(marker.action, Include):
            self._process_include(unit, marker.span, marker.action, is_latex=False)

    def _process_latex_include(self, unit: _Unit, command: Traced) -> None:
        name = re.match(r"\\[A-Za-z]+", command.text)
        assert name
        arguments = self.macros.expand(command[name.end() :].replace(_HIDDEN, ""), unit.source)
        include = parse_latex_include(name[0] + arguments.text)
        self._process_include(unit, command.origin, include, is_latex=True)

    def _process_include(self, unit: _Unit, span: Span, include: Include, is_latex: bool) -> None:
        for name in include.names:
            candidates = list_candidates(include, name, self._list_directories(include, is_latex))
            path = next(filter(os.path.isfile, candidates), None)
            if path is None:
                if include.kind == "content":
                    self._add_omission(unit, span, f"{name} was not read: no such file was found")
            elif not path.resolve().is_relative_to(self.root_directory or ""):
                reason = f"{name} was not read: it is outside the directory {self.root_directory}"
                self._add_omission(unit, span, reason)
            elif format_error := describe_unsupported_format(str(path)):
                self._add_omission(unit, span, format_error)
            elif include.kind == "content" or path.resolve() not in self.loaded_packages:
                self._validate_include(unit.source, span, name, path)
                try:
                    self._read_included_file(path, include, TEX if is_latex else unit.format)
                except DeriveError as error:
                    if include.kind == "content":
                        raise
                    reason = f"the macros of {name} were not all read: {error.message}"
                    self._add_omission(unit, span, reason)

    def _list_directories(self, include: Include, is_latex: bool) -> list[Path]:
        """Return the directories that an include is resolved against, in order of precedence."""
        if not self.open_paths or self.root_directory is None:
            return []
        main, current = self.open_paths[0].parent, self.open_paths[-1].parent
        if is_latex and not include.directory:
            return [*reversed(self.import_directories), main, current, self.root_directory]
        return [current, main, self.root_directory]

    def _validate_include(self, source: Source, span: Span, name: str, path: Path) -> None:
        if any(path.samefile(other) for other in self.open_paths):
            raise source.build_error(f"{name} includes itself, through a cycle of includes", span)
        if len(self.open_paths) > limits.INPUT_DEPTH:
            raise source.build_error(
                f"includes are nested more than {limits.INPUT_DEPTH} deep", span
            )
        self.included_bytes += max(path.stat().st_size, _MIN_INCLUDE_BYTES)
        if self.included_bytes > limits.DOCUMENT_BYTES:
            raise source.build_error("the included files are together larger than the limit", span)

    def _read_included_file(self, path: Path, include: Include, default_format: Format) -> None:
        was_collecting, import_count = self.is_collecting, len(self.import_directories)
        if include.kind == "package":
            self.loaded_packages.add(path.resolve())
            self.is_collecting, default_format = False, TEX
        else:
            self.included.append(path.resolve())
            if self.part_path and not self.is_part_complete and path.samefile(self.part_path):
                self.is_collecting, path = True, self.part_path
        if include.directory:
            self.import_directories.append(path.parent)
        self.open_paths.append(path)
        try:
            self.read_file_text(files.read_text(path), str(path), default_format)
        finally:
            self.open_paths.pop()
            del self.import_directories[import_count:]
            self.is_part_complete |= self.is_collecting and not was_collecting
            self.is_collecting = was_collecting


def _build_source(name: str, text: str) -> Source:
    return Source(name, _NEWLINE.sub("\n", text.removeprefix("\ufeff")))


def _clean_formula(source: Source, fragment: Traced) -> Traced:
    """Restore the code in a formula, and remove its comments and block quote markers."""

    def restore_code(code: re.Match[str]) -> str:
        return "".join(source.text[index] for index in fragment.starts[code.start() : code.end()])

    maths = replace(fragment, text=_CODE.sub(restore_code, fragment.text))
    maths = maths.replace(_COMMENTS, "").replace(_INPUT_IN_FORMULA, "")
    start = fragment.starts[0]
    if _QUOTED_LINE.match(source.text, start - source.column_of(start) + 1):
        return maths.replace(_QUOTE_MARKS, "")
    return maths

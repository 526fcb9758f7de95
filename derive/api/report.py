"""`check`, `assert_valid`, and the report that they make."""

import os
from collections.abc import Iterable
from pathlib import Path

from derive import files
from derive.api.shown import Shown
from derive.checker.checker import check_formulas
from derive.checker.claims import Claim
from derive.checker.extraction import (
    Document,
    Omission,
    find_documents,
    find_unsupported_documents,
    open_file,
    open_text,
)
from derive.errors import DeriveError
from derive.rendering.reports import render_report, save_report
from derive.rendering.reports.summary import DECIDED, UNDECIDED, count_verdicts


def check(
    document: str | os.PathLike[str], model: str | None = None, *, encoding: str | None = None
) -> Report:
    """Check the maths in a text (a `str`), or in a file or a folder (a `Path`)."""
    if isinstance(document, os.PathLike):
        with files.use_encoding(encoding):
            paths = [Path(document)]
            include_cache: dict[Path, list[Path]] = {}
            documents = [open_file(path, include_cache) for path in find_documents(paths)]
            documents += find_unsupported_documents(paths)
        return Report(*check_document(opened, model).claims for opened in documents)
    if not isinstance(document, str):
        raise DeriveError(f"check takes a str or a Path, not {type(document).__name__}")
    opened = open_text(document)
    if not opened.formulas and os.path.isfile(document):
        hint = f"pass Path({document!r}) to check the file"
        raise DeriveError("a str is taken as the text itself, and this has no maths", hint=hint)
    return check_document(opened, model)


def assert_valid(
    document: str | os.PathLike[str],
    model: str | None = None,
    *,
    encoding: str | None = None,
    strict: bool = False,
) -> Report:
    """For tests: fail, with the report, if a claim is wrong or if none could be decided.

    With `strict`, also fail if a claim is `conditional` or `unchecked`.
    """
    __tracebackhide__ = True
    report = check(document, model, encoding=encoding)
    if report.wrong:
        raise AssertionError(f"the maths has errors\n{report}")
    if strict and report.undecided:
        raise AssertionError(f"some claims are not confirmed\n{report}")
    if not report.decided:
        raise AssertionError(f"no claim could be decided\n{report}")
    return report


def check_document(document: Document, model: str | None = None) -> Report:
    claims = check_formulas(document.formulas, model)
    return Report([*map(_build_unchecked_claim, document.omissions), *claims])


class Report(Shown):
    """A verdict on every claim, in the order of the document."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self.claims = list(claims)

    @property
    def counts(self) -> dict[str, int]:
        """How many claims have each verdict."""
        return count_verdicts(self.claims)

    @property
    def wrong(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.verdict == "wrong"]

    @property
    def decided(self) -> list[Claim]:
        """The claims that are confirmed, wrong or carried."""
        return [claim for claim in self.claims if claim.verdict in DECIDED]

    @property
    def undecided(self) -> list[Claim]:
        """The claims that are conditional or unchecked."""
        return [claim for claim in self.claims if claim.verdict in UNDECIDED]

    def render(self, format: str = "text") -> str:
        """The report as "text", "json", "github", "html" or "md"."""
        return render_report(self.claims, format)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report by suffix: .html .json .md .txt."""
        return save_report(self.claims, path)


def _build_unchecked_claim(omission: Omission) -> Claim:
    line = omission.source.line_of(omission.span.start)
    return Claim(
        line,
        line,
        "unchecked",
        omission.reason,
        omission.source,
        omission.span,
        code="not-extracted",
    )

"""Markup inside a formula that says how or when it is shown, and nothing about what it means."""

import re

from derive.checker.extraction.traced import Traced

_OVERLAY = r"\s*<[\d+.,|() -]{1,40}>"
_MARK = re.compile(
    rf"""\\(?:pause|displaybreak)\b(?:\[\d+\])?
      | \\onslide{_OVERLAY}(?!\s*\{{)
      | \(\\?\#eq:[\w:/-]+\)""",  # The label of an equation in bookdown.
    re.X,
)
_ALTERNATIVE = re.compile(rf"\\(?:only|alt|temporal){_OVERLAY}")
_GROUP = re.compile(
    rf"""(?P<shown>\\(?:uncover|visible|onslide|alert|structure)(?:{_OVERLAY})?\s*\{{)
      | (?P<styled>\A(?:\\(?:text)?color\{{[^{{}}]*\}}\s*|\\underline\s*)?
          \{{(?=\\(?:display|text)style\b|[^=]*=))
      | (?P<dropped>\\(?:short)?intertext\s*\{{)
      | (?P<plain>\{{) | (?P<end>\}}) | \\.""",
    re.X | re.S,
)


def strip_presentation(maths: Traced) -> tuple[Traced, list[Traced]]:
    r"""Return the formula as its last overlay shows it, and the `\intertext` groups removed.

    `\only` is kept, because its alternatives may never be visible together.
    """
    maths = maths.replace(_MARK, " ").replace(_ALTERNATIVE, r"\only")
    cuts: list[tuple[int, int]] = []
    intertexts: list[Traced] = []
    open_groups: list[re.Match[str]] = []
    for token in _GROUP.finditer(maths.text):
        if token.lastgroup == "end" and open_groups:
            opener = open_groups.pop()
            is_whole = opener.lastgroup == "styled" and token.end() == len(maths.text)
            if opener.lastgroup == "shown" or is_whole:
                cuts += [opener.span(), token.span()]
            elif opener.lastgroup == "dropped":
                cuts.append((opener.start(), token.end()))
                intertexts.append(maths[opener.start() : token.end()])
        elif token.lastgroup not in ("end", None):
            open_groups.append(token)
    return _remove_spans(maths, cuts).strip(), intertexts


def _remove_spans(maths: Traced, cuts: list[tuple[int, int]]) -> Traced:
    parts, at = [], 0
    for start, end in sorted(cuts):
        if start >= at:
            parts += [maths[at:start], Traced.standing_for(" ", maths[start:end].origin)]
            at = end
    return Traced.join([*parts, maths[at:]]) if parts else maths

r"""The text that TeX skips: false branches, and what follows `\endinput` or `\end{document}`.

A condition that is not a constant within the file is undecided, and both of its branches are read.
"""

import re
from dataclasses import dataclass

from derive.checker.extraction.detection import contains_delimited_maths
from derive.checker.extraction.masks import COMMENT, Markers, mark_region, mark_unclosed, mask

_TOKEN = re.compile(
    r"""\\newif\s*\\if(?P<declared>[A-Za-z@]+)
      | \\let\s*\\(?:if(?P<aliased>[A-Za-z@]+)|[A-Za-z@]+)\s*=?\s*\\(?P<alias_target>[A-Za-z@]+)
      | \\(?:newcommand|renewcommand|providecommand|[gex]?def)\*?\s*\{?\\[A-Za-z@]+\}?
      | (?P<unless>\\unless\s*)?
        \\if(?:(?P<zero>[ ]*0(?=\s))|num\s*(?P<left>\d{1,9})\s*=\s*(?P<right>\d{1,9})
              |(?P<condition>(?!f(?![A-Za-z]))[A-Za-z@]*+)(?![A-Za-z]))
      | \\(?P<assigned>[A-Za-z@]+?)(?P<value>true|false)(?![A-Za-z])
      | \\(?P<keyword>else|fi|endinput|end\s*\{document\}|input|include)(?![A-Za-z])
      | \\(?:[A-Za-z]+|.) | [{}]""",
    re.X | re.S,
)
_SKIPPING_COMMAND = re.compile(r"\\(?:if|endinput|end\s*\{document)")
_CONSTANTS = {"true": True, "false": False}
_PRIMITIVES = ("", "x", "num", "dim", "odd", "cat", "case", "mmode", "defined", "csname")
_ARGUMENT = re.compile(r"\s*[{\[]")
_GROUP_END = re.compile(r"\s*\}(?!\s*\\fi\b)")


@dataclass
class _Branch:
    is_taken: bool | None  # None if the condition is undecided.
    start: int
    flag: str | None  # The name declared by \newif, if the condition is such a flag.


def mask_skipped_text(text: str, markers: Markers, is_tex: bool) -> str:
    """Mask what TeX skips in `text`, whose comments and verbatim text are already masked."""
    if not _SKIPPING_COMMAND.search(text):
        return text
    return _ConditionalMasker(text, markers, is_tex).mask_text()


class _ConditionalMasker:
    def __init__(self, text: str, markers: Markers, is_tex: bool) -> None:
        self.text = text
        self.is_tex = is_tex
        self.markers = markers
        self.flags: dict[str, bool | None] = {}
        self.branches: list[_Branch] = []
        self.skipped_branch: _Branch | None = None  # The outermost open branch that is not taken.
        self.brace_depth = 0
        self.parts: list[str] = []
        self.output_end = 0

    def mask_text(self) -> str:
        for token in _TOKEN.finditer(self.text):
            if token["zero"] or token["left"] or token["condition"] is not None:
                self._open_conditional(token)
            elif token["keyword"] in ("else", "fi"):
                self._close_branch(token)
            elif self.skipped_branch is None:
                if (end := self._find_input_end(token)) is not None:
                    self._replace_text(end, self._mask_remainder(end, token[0]))
                    break
                self._update_state(token)
        if self.skipped_branch:
            start = self.skipped_branch.start
            self._replace_text(start, mark_unclosed(self.markers, start, self.text[start:]))
        return "".join([*self.parts, self.text[self.output_end :]])

    def _replace_text(self, start: int, replacement: str) -> None:
        self.parts += [self.text[self.output_end : start], replacement]
        self.output_end = start + len(replacement)

    def _mask_remainder(self, start: int, command: str) -> str:
        """Mask the text after `command`. Outside a TeX file the command may only be quoted."""
        text = self.text[start:]
        if self.is_tex or not contains_delimited_maths(text):
            return mask(text, COMMENT)
        reason = f"the formulas from here on follow {command}, so they were not checked"
        return mark_region(self.markers, start, text, reason)

    def _is_unconditional(self) -> bool:
        return self.brace_depth == 0 and all(branch.is_taken for branch in self.branches)

    def _find_input_end(self, token: re.Match[str]) -> int | None:
        """Return the index at which `token` ends the file, if it does."""
        if not (token["keyword"] or "").startswith("end") or not self._is_unconditional():
            return None
        if token["keyword"] != "endinput":
            return token.end()
        line_end = self.text.find("\n", token.end())  # TeX finishes the current line.
        return len(self.text) if line_end < 0 else line_end

    def _update_state(self, token: re.Match[str]) -> None:
        if token[0] in ("{", "}"):
            self.brace_depth = max(0, self.brace_depth + (1 if token[0] == "{" else -1))
        elif token["keyword"] in ("input", "include"):  # The included file may assign any flag.
            self.flags = dict.fromkeys(self.flags)
        elif token["declared"]:
            self.flags[token["declared"]] = False
        elif name := token["aliased"] or token["assigned"]:
            value = _CONSTANTS.get(token["value"] or token["alias_target"].removeprefix("if"))
            self.flags[name] = value if self._is_unconditional() else None

    def _open_conditional(self, token: re.Match[str]) -> None:
        name = token["condition"]
        is_known = name is None or name in _CONSTANTS or name in _PRIMITIVES or name in self.flags
        if not is_known and _ARGUMENT.match(self.text, token.end()):
            return  # A macro such as \ifthenelse{…}, which has no \fi.
        if self.brace_depth and _GROUP_END.match(self.text, token.end()):
            return  # The whole body of a macro, as in \newcommand{\hide}{\iffalse}.
        is_taken = None if self.skipped_branch else self._evaluate_condition(token)
        self.branches.append(_Branch(is_taken, token.start(), name if name in self.flags else None))
        if is_taken:
            self._replace_text(token.start(), mask(token[0], COMMENT))
        elif is_taken is False:
            self.skipped_branch = self.branches[-1]

    def _evaluate_condition(self, token: re.Match[str]) -> bool | None:
        name = token["condition"]
        if name is None:
            value = not token["zero"] and int(token["left"]) == int(token["right"])
        elif name in _CONSTANTS:
            value = _CONSTANTS[name]
        elif (flag_value := self.flags.get(name)) is not None and self.brace_depth == 0:
            value = flag_value  # Inside braces it may be a macro body, which runs later.
        else:
            return None
        return value != bool(token["unless"])

    def _close_branch(self, token: re.Match[str]) -> None:
        if not self.branches:
            return
        branch = self.branches.pop()
        is_else = token["keyword"] == "else"
        if branch.is_taken is False:
            self._replace_text(branch.start, self._mask_branch(branch, token.end()))
            self.skipped_branch = None
        elif branch.is_taken and not is_else:
            self._replace_text(token.start(), mask(token[0], COMMENT))
        if is_else:
            is_taken = None if branch.is_taken is None else not branch.is_taken
            self.branches.append(_Branch(is_taken, token.start(), branch.flag))
            if is_taken is False:
                self.skipped_branch = self.branches[-1]

    def _mask_branch(self, branch: _Branch, end: int) -> str:
        """Mask a branch. One that a flag disables is live in another build, so it is reported."""
        text = self.text[branch.start : end]
        if branch.flag and (contains_delimited_maths(text) or "\\input" in text):
            reason = f"\\if{branch.flag} disables this branch, so its formulas were not checked"
            return mark_region(self.markers, branch.start, text, reason)
        return mask(text, COMMENT)

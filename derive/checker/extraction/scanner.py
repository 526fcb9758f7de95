"""Finding the maths, and whatever else matters, in text whose code and comments are masked."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from derive import limits
from derive.checker.extraction.definitions import DEFINERS, Macro, read_definition
from derive.checker.extraction.includes import LATEX_INCLUDE
from derive.checker.extraction.macros import COMMAND, Macros
from derive.checker.extraction.masks import CODE, COMMENT, MARKER
from derive.checker.extraction.traced import Traced
from derive.errors import DeriveError, Span
from derive.syntax.alphabet import FUNCTIONS

_ENVIRONMENT = (
    r"\{(?:equation|align|aligned|alignat|alignedat|flalign|eqnarray|IEEEeqnarray|gather|gathered"
    r"|multline|split|displaymath|math|dmath|empheq|xalignat|xxalignat|multlined)\*?\}"
)
_COLUMNS = r"(?:(?<=at\})|(?<=at\*\})|(?<=Eeqnarray\})|(?<=Eeqnarray\*\})|(?<=heq\}))"
_OPENER = rf"\$\$?|\\\\?[(\[]|\\begin{_ENVIRONMENT}"
_CLOSER = rf"\$\$?|\\\\?[)\]]|\\end{_ENVIRONMENT}"
_EXERCISE = "exercise|problem|question|example|task|aufgabe|exercice|ejercicio|exercício|questão"
_EVENT = re.compile(
    rf"""(?P<opener>{_OPENER})
      | (?P<marker>{MARKER})
      | (?P<ensuremath>\\ensuremath(?=\{{))
      | (?P<definition>{DEFINERS})
      | (?P<include>{LATEX_INCLUDE})
      | (?P<heading>^[ ]{{0,3}}\#{{1,6}}(?=[ \t])
          | \\(?:chapter|(?:sub)*section|question|problem|exercise)(?![A-Za-z])
          | \\begin\{{(?i:{_EXERCISE}|theorem|thm|lemma|proposition|exo|exer|prob)\*?\}}
          | ^(?:[*_]{{1,2}}|\\textbf\{{)?(?i:{_EXERCISE})(?=[ ~]\d|[:.*])
          | ^(?=[^\W\d][^\n$\\]{{0,200}}\n===+[ ]*$).)
      | (?P<command>{COMMAND})""",
    re.X | re.M,
)
_OPENING = re.compile(
    rf"\s*(?:\$latex\b|{_OPENER})(?:{_COLUMNS}(?:\[[^\]]{{0,80}}\])?\s*\{{[^{{}}]{{0,40}}\}})?"
)
_CLOSING = re.compile(rf"(?:{_CLOSER})\Z")
_CLOSERS_IN_BODY = re.compile(rf"(?<!\\)(?!\\\\)(?:{_CLOSER})")
_CLOSERS = {"$$": "$$", r"\(": r"\)", r"\[": r"\]", r"\\(": r"\\)", r"\\[": r"\\]"}
_INSIDE = re.compile(rf"\\\\[)\]]|{COMMAND}|\$\$?|[{{}}]|\n[ \t]*\n", re.S)
_SPACED_ROW = re.compile(r"\\\\\[\s*-?[\d.]+\s*[a-z]{2}\s*\]")
_SENTENCE = re.compile(r"^(?:#+ |[^\\\n]{0,200}?(?:\b[^\W\d_]{2,},? ){5})", re.M)
_MATHS_SIGN = re.compile(r"[\\^_=<>]")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}[,.]?(?!\S)")
_TEXT_GROUP = re.compile(r"\{[^{}]*\}")
_NOT_BARE = re.compile(r"[$`%#]|(?<!\\\\)\n(?!\s*[-+=&])")
_NESTED_REACH = 200  # How many tokens on to look for the true end, if a dollar sign is in braces.
_ARGUMENT_START = re.compile(r"\*?\s*(?:\[[^\]]{0,200}\])?(?P<group>\s*\{)?")
_OPTIONAL_ARGUMENT = re.compile(r"(?:\[[^\]]{0,200}\])?")
_INCLUDE = re.compile(LATEX_INCLUDE, re.X)
_ANY_OPENER = re.compile(rf"(?<!\\)(?:(?!\\\\)(?:{_OPENER})|\\ensuremath\b)")
_COMMAND = re.compile(COMMAND)
_MAX_UNCLOSED_GROUPS = 200  # Each costs a search of FORMULA_CHARACTERS characters.
_MAX_INDIRECTION = 3  # Levels of macro calls searched for a formula or an include.
_GROUPS = re.compile(r"\\.|[{}]", re.S)


class Event(NamedTuple):
    """The span of a formula includes its delimiters."""

    kind: Literal[
        "maths", "heading", "include", "definition", "unclosed", "marker", "macro", "discarded"
    ]
    span: Span


def strip_delimiters(maths: Traced) -> tuple[Traced, bool]:
    """The inside of a formula, and whether it is displayed."""
    if maths.text.startswith(prefix := r"\ensuremath{"):
        return maths[len(prefix) : -1].strip(), False
    opening = _OPENING.match(maths.text)
    maths = maths[opening.end() if opening else 0 :].strip()
    closing = _CLOSING.search(maths.text, max(0, len(maths.text) - 30))
    inline = opening and opening[0].strip() in ("$", "$latex", r"\(", r"\\(", r"\begin{math}")
    return maths[: closing.start() if closing else None].strip(), not inline


def is_bare_formula(text: str) -> bool:
    """Whether text without delimiters is one equation and nothing else."""
    text = text.strip()
    if "=" not in text or len(text) > limits.FORMULA_CHARACTERS or _NOT_BARE.search(text):
        return False
    words = re.findall(r"(?<![\\A-Za-z])[A-Za-z]{3,}", _TEXT_GROUP.sub("", text))
    return all(word in FUNCTIONS for word in words)


class Scanner:
    """One pass over a text. Definitions go to `macros` as they are met, since a macro can open or
    close a formula."""

    def __init__(self, text: str, macros: Macros, is_tex: bool) -> None:
        self.text = text
        self.macros = macros
        self.is_tex = is_tex
        self._absent_until: dict[str, int] = {}  # Keeps a run of unclosed openers linear.
        self._unclosed_group_count = 0
        # For each open group: the command that closes it, and the macros to restore then.
        self._scopes: list[tuple[str, dict[str, Macro]]] = []
        self._expansion_cache: dict[tuple[str, int], bool] = {}

    def __iter__(self) -> Iterator[Event]:
        at = 0
        while match := _EVENT.search(self.text, at):
            if self.is_tex:
                self._update_scopes(match[0])
            event = self._build_event(match)
            at = event.span.end if event else match.end()
            if event and event.kind in ("maths", "macro") and match[0].startswith(r"\begin{"):
                del self._scopes[-1:]  # The event includes the \end.
            if event:
                yield event

    def _update_scopes(self, command: str) -> None:
        """Open or close a TeX group. Closing one undoes the redefinitions made inside it."""
        if command.startswith((r"\begin{", r"\begingroup")) and command != r"\begin{document}":
            self._scopes.append((command.replace("begin", "end", 1), {}))
        elif self._scopes and command == self._scopes[-1][0]:
            for name, macro in self._scopes.pop()[1].items():
                self.macros.known[name] = macro

    def _build_event(self, match: re.Match[str]) -> Event | None:
        kind, start = match.lastgroup, match.start()
        if kind == "definition":
            return Event("definition", Span(start, self._find_definition_end(start)))
        if kind == "heading":
            return Event("heading", Span(*match.span()))
        if kind == "include":
            return Event("include", Span(*match.span()))
        if kind == "marker":
            return Event("marker", Span(*match.span()))
        if kind == "command":
            return self._scan_macro_call(match)
        if kind == "ensuremath":
            end = self._find_groups_end(match.end(), 1)
            return Event("maths" if end else "unclosed", Span(start, end or match.end()))
        if match[0] == "$":
            end = self._inline_end(start)
        elif match[0].startswith("\\\\") and (self.is_tex or _SPACED_ROW.match(self.text, start)):
            return None
        else:
            end = self._display_end(match[0], match.end())
        if end is not None:
            return Event("maths", Span(start, end))
        is_certain = self.is_tex or match[0].startswith(("$$", r"\begin"))
        return Event("unclosed", Span(*match.span())) if is_certain else None

    def _find_definition_end(self, start: int) -> int:
        self._expansion_cache.clear()
        window = self.text[start : start + limits.FORMULA_CHARACTERS]
        window = window.replace(COMMENT, " ")
        is_global = window.startswith((r"\gdef", r"\xdef")) or self.text.endswith(
            r"\global", 0, start
        )
        if self._scopes and not is_global:
            for name in read_definition(window, 0)[0].keys() & self.macros.known.keys():
                self._scopes[-1][1].setdefault(name, self.macros.known[name])
        return start + self.macros.learn(window, 0)

    def _scan_macro_call(self, call: re.Match[str]) -> Event | None:
        """Classify a macro call in prose that opens, contains or discards a formula."""
        macro = self.macros.known.get(call[0])
        if macro is None:
            return None
        is_row_break = macro.body.lstrip().startswith("\\\\")
        opening = None if is_row_break else _OPENING.match(macro.body)
        if opening and not _CLOSERS_IN_BODY.search(macro.body, opening.end()):  # As \be does.
            if end := self._display_end(opening[0].strip(), call.end()):
                return Event("maths", Span(call.start(), end))
            return Event("unclosed", Span(*call.span()))
        is_environment = call[0].startswith(r"\begin{")
        if macro.arguments and "#" not in macro.body and not (is_environment or opening):
            end = self._find_call_end(macro, call.end())
            return Event("discarded", Span(call.start(), end)) if end else None
        if not opening and not self._needs_expansion(macro, _MAX_INDIRECTION):
            return None
        if is_environment:
            end = self._find(call[0].replace("begin", "end", 1), call.end())
        else:
            end = self._find_call_end(macro, call.end())
        return Event("macro", Span(call.start(), end)) if end else None

    def _needs_expansion(self, macro: Macro, depth: int) -> bool:
        """Return whether a call of `macro` in prose can produce a claim or an include."""
        body = macro.body
        if _INCLUDE.search(body):
            return True
        if _ANY_OPENER.search(body) and re.search(r"[#=]|\$\$|\\\[|\\begin", body):
            return True
        if self._expansion_cache.get((body, depth)) is None:
            callees = filter(None, map(self.macros.known.get, set(_COMMAND.findall(body))))
            self._expansion_cache[body, depth] = depth > 0 and any(
                self._needs_expansion(callee, depth - 1) for callee in callees
            )
        return self._expansion_cache[body, depth]

    def _find_call_end(self, macro: Macro, start: int) -> int | None:
        """Return the end of the arguments of `macro`, which begin at `start`."""
        if macro.arguments and macro.arguments[-1]:
            return self._find(macro.arguments[-1], start)
        group_count = len(macro.arguments) - (macro.default is not None)
        if not macro.arguments:
            return start
        head = (_ARGUMENT_START if group_count else _OPTIONAL_ARGUMENT).match(self.text, start)
        assert head
        if not group_count:
            return head.end()
        return self._find_groups_end(head.start("group"), group_count) if head["group"] else None

    def _find_groups_end(self, at: int, count: int) -> int | None:
        depth = 0
        for brace in _GROUPS.finditer(self.text, at, at + limits.FORMULA_CHARACTERS * bool(count)):
            depth += (brace[0] == "{") - (brace[0] == "}")
            count -= brace[0] == "}" and depth == 0
            if count == 0:
                return brace.end()
        self._unclosed_group_count += count > 0
        if self._unclosed_group_count > _MAX_UNCLOSED_GROUPS:
            raise DeriveError(f"more than {_MAX_UNCLOSED_GROUPS} macro arguments are never closed")
        return None if count else at

    def _display_end(self, opener: str, at: int) -> int | None:
        closer = _CLOSERS.get(opener) or opener.replace("begin", "end", 1)
        end = self._find(closer, at)
        if end is None or self.is_tex:
            return end
        # A stray opener must not turn the prose after it into maths, and the maths into prose.
        _, _, later_paragraphs = self.text[at:end].partition("\n\n")
        if _SENTENCE.search(later_paragraphs):
            self._absent_until[closer] = end - len(closer) - len(later_paragraphs)
            return None
        return end

    def _find(self, closer: str, at: int) -> int | None:
        """The end of the next `closer`, or of a macro that stands for it."""
        if at < self._absent_until.get(closer, 0):
            return None
        for token in _INSIDE.finditer(self.text, at):
            macro = self.macros.known.get(token[0])
            if token[0] == closer or (macro and _only_closes(macro.body, closer)):
                return token.end()
        self._absent_until[closer] = len(self.text)
        return None

    def _inline_end(self, start: int) -> int | None:
        r"""The next dollar sign in the paragraph, but not one inside \text{…}."""
        depth, first = 0, None
        for count, token in enumerate(_INSIDE.finditer(self.text, start + 1)):
            if token[0].isspace() or (first and count > _NESTED_REACH):
                break
            depth += (token[0] == "{") - (token[0] == "}")
            if token[0][0] == "$":
                first = first or token.start() + 1
                if depth <= 0:
                    first = token.start() + 1
                    break
        return first if first and (self.is_tex or self._is_maths(start, first)) else None

    def _is_maths(self, start: int, end: int) -> bool:
        """Whether two dollar signs enclose a formula, and are not two prices or bits of code."""
        inside = self.text[start + 1 : end - 1].replace(COMMENT, "")
        before, after = self.text[start - 1 : start], self.text[end : end + 1]
        if not inside.strip() or CODE + "\n" in inside:
            return False
        has_sign = bool(_MATHS_SIGN.search(inside))
        has_words = bool(_WORD.search(_TEXT_GROUP.sub("", inside)))
        if inside.lstrip()[0].isdigit() and (after.isdigit() or inside[-1] in " \n(/-–"):
            return has_sign and not has_words and not after.isdigit()
        if before.isascii() and before.isalnum() and after.isascii() and after.isalnum():
            return "\\" in inside
        return (
            inside == inside.strip()
            or "\\" in inside
            or not has_words
            or (has_sign and not before.isdigit())
        )


def _only_closes(body: str, closer: str) -> bool:
    return closer in body and (body.strip() == closer or not _OPENING.match(body))

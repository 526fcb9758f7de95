"""The lexer. It discards markup that affects only the appearance of a formula."""

import re
import unicodedata
from typing import NamedTuple

from derive import limits
from derive.errors import DeriveError, Span
from derive.syntax import alphabet


class Token(NamedTuple):
    """`kind` is a key of the punctuation table, or one of: number, name, function, big, relation,
    accent, prose, row, begin, end, unknown."""

    kind: str
    text: str
    start: int
    end: int
    font: str = ""

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)


_COMMON = r"""
    (?P<row>\\\\\*?(?:\[\s*-?[\d.]+\s*[a-z]{2}\s*\])?|\\cr\b|\\newline\b)
  | (?P<space>\s+|\\\s|\\\Z|\\(?:left|right)\s*\.|\\m?kern\s*-?[\d.]+[a-z]{2}|[\u200b\u2061\u2062])
  | (?P<command>\\[A-Za-z]+|\\.)
  | (?P<superscript>[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱˣᵏ⁽⁾]+) | (?P<subscript>[₀-₉₊₋ᵢⱼₖₙₜₘ]+)
  | (?P<sign>\.\.\.|\*\*|:=|=:|==|<=|>=|=>|->|.)
"""
_NUMBER = r"(?:[0-9]+(?:(?:\.|\{,\})[0-9]+)*|\.[0-9]+)"
_LATEX = re.compile(
    rf"(?P<number>{_NUMBER}(?:e-[0-9]+\b(?![\^.]))?) | (?P<word>[A-Za-z]+) | {_COMMON}", re.X | re.S
)
_PLAIN = re.compile(
    rf"(?P<number>{_NUMBER}(?:\.(?![.\w]))?(?:[eE][-+]?[0-9]+)?) | (?P<word>[A-Za-z][A-Za-z0-9]*)"
    rf" | {_COMMON}",
    re.X | re.S,
)
_ARGUMENT = re.compile(r"\*?\s*(\\[A-Za-z]+|\\.|.|$)", re.S)
_SIZE = re.compile(r"\\(?:left|right|middle|[bB]igg?[lrm]?)")
_NUMBERED_GREEK = re.compile(rf"[{''.join(alphabet.GREEK.values())}]([0-9]+)(?![0-9]|\.[0-9])")
_BRACE = re.compile(r"\\.|[{}]", re.S)
_SPACING = re.compile(r"\\[,;:! ]|~")
_ONE_NAME = re.compile(r"[^\W\d_](?:[^\W_]|[-.])*")
_CALLED = re.compile(r"\s*(?:\\left|\\[bB]igg?l?)?\s*[(\[]")
_STYLES = {"BOLD": "bold", "SCRIPT": "cal", "DOUBLE-STRUCK": "bb"}
_PLUS_MINUS = ("\\pm", "±")  # Read as a factor with two values.
_TRANSPARENT = {"\\ensuremath": 0, "\\mathchoice": 3}  # With the further arguments to skip.
_BOXED_MATHS = re.compile(r"\s*(\\boldmath)?\s*\{?\$([^$]+)\$\}?\s*")
_MULTIPLE_INTEGRALS = {"\\iint": 2, "∬": 2, "\\iiint": 3}
_WITH_COLUMNS = ("array", "alignat", "alignedat", "tabular")
_NEUTRAL_ANNOTATION = re.compile(r"ref|\d|iid|i\.i\.d|ind|text|mathrm|\*|star|^\W*$")


def tokenize(text: str, *, plain: bool = False) -> list[Token]:
    """With `plain`, as in a model, a run of letters is one name and `~` is a relation."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise DeriveError(f"the formula is longer than {limits.FORMULA_CHARACTERS:,} characters")
    return _normalize_tokens(_Lexer(text, plain).scan(0, len(text), "", 0))


def build_depth_error(source: str, span: Span) -> DeriveError:
    message = f"the formula is nested more than {limits.NESTING_DEPTH} deep"
    return DeriveError(message, source=source, span=span)


class _Lexer:
    def __init__(self, text: str, plain: bool) -> None:
        self.text = text
        self.plain = plain

    def scan(self, at: int, stop: int, font: str, depth: int) -> list[Token]:
        if depth > limits.NESTING_DEPTH:
            raise build_depth_error(self.text, Span(at, at + 1))
        tokens: list[Token] = []
        pattern = _PLAIN if self.plain else _LATEX
        sized = None  # Where a \left or \big started: it is part of its bracket.
        while match := pattern.match(self.text, at, stop):
            kind, text, start, at = match.lastgroup, match.group(), at, match.end()
            if kind == "space":
                continue
            if text in _PLUS_MINUS and not self.plain:
                tokens += [Token("+", "+", start, at), Token("name", "±", start, at)]
            elif text in _MULTIPLE_INTEGRALS:
                tokens += [Token("big", "integral", start, at)] * _MULTIPLE_INTEGRALS[text]
            elif kind == "number":
                tokens.append(Token("number", text.replace("{,}", "."), start, at, font))
            elif kind == "word":
                tokens += self.split_word(text, start, font)
            elif kind == "row":
                tokens.append(Token("row", text, start, at))
            elif kind in ("superscript", "subscript"):
                tokens += _tokenize_script(text, start, at)
            elif self.plain and (numbered := _NUMBERED_GREEK.match(self.text, start, stop)):
                at = numbered.end()  # As in `β0`, which is the same name as `beta0`.
                name = alphabet.LETTERS[text] + numbered[1]
                tokens.append(Token("name", name, start, at, font))
            elif _SIZE.fullmatch(text):
                sized = start
                continue
            elif text in alphabet.FONT_SWITCHES:
                end = _find_group_end(self.text, at, stop)
                tokens += self.scan(at, end, alphabet.FONT_SWITCHES[text], depth + 1)
                at = end
            elif token := self.match_single_token(
                text, start if sized is None else sized, at, font
            ):
                tokens.append(token)
            elif kind == "command":
                found, at = self.scan_command(text, start, at, stop, font, depth + 1)
                tokens += found
            else:
                self.add_character(tokens, text, start, font)
            sized = None
        return tokens

    def match_single_token(self, text: str, start: int, end: int, font: str) -> Token | None:
        if text == "→" and self.text[end : end + 1].isalpha():
            return Token("accent", "vector", start, end)
        if text in alphabet.LETTERS:
            return Token("name", alphabet.LETTERS[text], start, end, font)
        if text in alphabet.RELATIONS:
            return Token("relation", alphabet.RELATIONS[text], start, end)
        if text in alphabet.PUNCTUATION:
            return Token(alphabet.PUNCTUATION[text], text, start, end)
        if text in alphabet.BIG_OPERATORS:
            return Token("big", alphabet.BIG_OPERATORS[text], start, end)
        if text[1:] in alphabet.FUNCTIONS:
            return Token("function", alphabet.FUNCTIONS[text[1:]], start, end)
        return None

    def make_name_token(self, word: str, start: int, end: int, font: str) -> Token:
        if word in alphabet.FUNCTIONS:
            return Token("function", alphabet.FUNCTIONS[word], start, end)
        if word in alphabet.BIG_OPERATORS:
            return Token("big", alphabet.BIG_OPERATORS[word], start, end)
        if word == "sqrt":
            return Token("sqrt", word, start, end)
        if word == "in" and self.plain:
            return Token("relation", word, start, end)
        if word in ("inf", "oo", "infty") and self.plain:
            word = "infinity"
        return Token("name", alphabet.LETTERS.get(word, word), start, end, font)

    def split_word(self, word: str, start: int, font: str) -> list[Token]:
        end = start + len(word)
        whole = self.make_name_token(word, start, end, font)
        if len(word) == 1 or whole.kind != "name" or self.is_one_name(word, end):
            return [whole]
        if word[0] == "d" and (
            word[1:] in alphabet.WORDS or (len(word) > 3 and word[1:].isupper())
        ):
            return [
                self.make_name_token("d", start, start + 1, font),
                self.make_name_token(word[1:], start + 1, end, font),
            ]
        for function in ("log", "ln", "exp"):  # As in `nlog(p)`.
            before, found, after = word.partition(function)
            if found and len(before) < 3 and len(after) < 2:
                parts = re.findall(f"{function}|.", word)
                break
        else:
            if len(word) > 3 and re.search("[aeiou]", word) and self.text[end : end + 1] != "^":
                return [whole]
            parts = list(word)
        tokens = []
        for part in parts:
            tokens.append(self.make_name_token(part, start, start + len(part), font))
            start += len(part)
        return tokens

    def is_one_name(self, word: str, end: int) -> bool:
        if word in alphabet.WORDS or (word in alphabet.GREEK and (self.plain or len(word) > 2)):
            return True
        called = _CALLED.match(self.text, end) is not None
        if self.plain:
            in_latex = "\\" in self.text and word.isalpha() and len(word) < 4
            in_latex &= word not in ("or", "if", "and", "for", "std")
            return not in_latex or called or self.text[end:].lstrip().startswith("=")
        is_raised = (
            "^" in (self.text[end : end + 1], self.text[end - len(word) - 1]) and len(word) < 6
        )
        is_raised &= not set(word) <= set("MSERTPLAIC")
        return len(word) > 2 and ((word.isupper() and not is_raised) or (called and word.istitle()))

    def add_character(self, tokens: list[Token], character: str, start: int, font: str) -> None:
        """Add a character that no table has: a styled or accented letter, or an accent alone."""
        end = start + 1
        if character == "~":
            if self.plain:
                tokens.append(Token("relation", "~", start, end))
            return
        description = unicodedata.name(character[0], "")
        font = next((style for word, style in _STYLES.items() if word in description), font)
        for part in unicodedata.normalize("NFKD", character):
            if part in alphabet.ACCENTS and tokens and tokens[-1].kind == "name":
                letter = tokens.pop()._replace(end=end)
                tokens += [Token("accent", alphabet.ACCENTS[part], letter.start, end), letter]
            elif part.isalpha():
                tokens.append(Token("name", alphabet.LETTERS.get(part, part), start, end, font))
            elif part in "0123456789" and font:
                tokens.append(Token("number", part, start, end, font))
            elif (
                unicodedata.category(character) == "Po"
                and ord(character) > 0x2046
                and not self.plain
            ):
                return  # Punctuation that decorates the next letter.
            elif character in "½⅓⅔¼¾":
                top, bottom = unicodedata.normalize("NFKD", character).split("⁄")
                kinds = [("{", "{"), ("number", top), ("over", "/"), ("number", bottom), ("}", "}")]
                tokens += [Token(kind, text, start, end) for kind, text in kinds]
                return
            else:
                tokens.append(Token("unknown", character, start, end))
                return

    def find_argument(self, at: int, stop: int) -> tuple[int, int, int]:
        """Return the start and end of the next argument's content, and the next position."""
        match = _ARGUMENT.match(self.text, at, stop)
        assert match is not None
        if match.group(1) != "{":
            return match.start(1), match.end(), match.end()
        end = _find_group_end(self.text, match.end(), stop)
        return match.end(), end, min(end + 1, stop)

    def scan_command(
        self, name: str, start: int, at: int, stop: int, font: str, depth: int
    ) -> tuple[list[Token], int]:
        if name in alphabet.IGNORED_COMMANDS:
            return [], self.find_argument(at, stop)[2] if alphabet.IGNORED_COMMANDS[name] else at
        if name in alphabet.ACCENTS:
            return [Token("accent", alphabet.ACCENTS[name], start, at)], at
        first, last, end = self.find_argument(at, stop)
        content = self.text[first:last]
        if name in _TRANSPARENT:
            for _ in range(_TRANSPARENT[name]):
                end = self.find_argument(end, stop)[2]
            return _extend_spans(self.scan_inline(first, last, font, depth), start, end), end
        if name in alphabet.FONTS:
            if content in alphabet.ACCENTS or content in alphabet.FONTS:  # \boldsymbol\hat{x}
                last = end = self.find_argument(end, stop)[2]
            return self.scan_styled(
                alphabet.FONTS[name], Span(start, end), first, last, font, depth
            ), end
        if name in ("\\begin", "\\end"):
            if name == "\\begin" and content.rstrip("*") in _WITH_COLUMNS:
                end = self.find_argument(end, stop)[2]
            return [Token(name[1:], content.rstrip("*"), start, end)], end
        if name in ("\\boxed", "\\fbox", "\\underbrace", "\\overbrace", "\\substack"):
            tokens = self.scan(first, last, font, depth)
            if name.endswith("brace") and (label := re.match(r"\s*[_^]", self.text[end:stop])):
                end = self.find_argument(end + label.end(), stop)[2]
            return _unwrap_tokens(tokens, start, end, name.endswith("brace")), end
        if name in ("\\overset", "\\stackrel", "\\underset"):
            inner, outer, after = self.find_argument(end, stop)
            tokens = _normalize_tokens(self.scan(inner, outer, font, depth))
            if len(tokens) == 1 and tokens[0].kind == "relation":
                return [
                    Token("relation", _resolve_annotation(tokens[0].text, content), start, after)
                ], after
            if tokens and tokens[0].kind == "big" and all(t.kind in "^_" for t in tokens[1:2]):
                script = Token("_" if name == "\\underset" else "^", "", start, start)
                limit = _braced(self.scan(first, last, font, depth), first, after)
                return [tokens[0]._replace(start=start), script, *limit, *tokens[1:]], after
            return _unwrap_tokens(tokens, start, after, False), after
        if name in ("\\xrightarrow", "\\xlongequal"):
            sign = "to" if name == "\\xrightarrow" else _resolve_annotation("=", content)
            return [Token("relation", sign, start, end)], end
        if name == "\\cancelto":
            after = self.find_argument(end, stop)[2]
            return _braced(self.scan(first, last, font, depth), start, after), after
        if name == "\\not":
            return [Token("relation", "!=" if content == "=" else "other", start, end)], end
        if name in ("\\norm", "\\abs"):
            bar = "‖" if name == "\\norm" else "|"
            between = _braced(self.scan(first, last, font, depth), first, last)
            return [Token(bar, bar, start, first), *between, Token(bar, bar, last, end)], end
        if name[1:] in alphabet.COMMON_MACROS and self.text[at : at + 1] == "{" and not self.plain:
            head = Token("name", name[1:], start, at, alphabet.COMMON_MACROS[name[1:]])
            inside = self.scan(first, last, font, depth)
            return [head, Token("[", "[", at, first), *inside, Token("]", "]", last, end)], end
        takes_arguments = self.text[at : at + 1] == "{" and content
        if self.plain or takes_arguments or not name[1:].isalpha() or name in alphabet.OPERATORS:
            return [Token("unknown", name, start, at)], at
        # A macro from a file that is not available.
        return [
            Token("name", name[1:], start, at, alphabet.COMMON_MACROS.get(name[1:], "macro"))
        ], at

    def scan_inline(self, first: int, last: int, font: str, depth: int) -> list[Token]:
        """One unit, unless it is a script for what stands before it."""
        tokens = self.scan(first, last, font, depth)
        is_loose = len(tokens) < 2 or tokens[0].kind in ("^", "_")
        return tokens if is_loose else _unwrap_tokens(tokens, first, last, False)

    def scan_styled(
        self, style: str, whole: Span, first: int, last: int, font: str, depth: int
    ) -> list[Token]:
        content = self.text[first:last]
        if maths := _BOXED_MATHS.fullmatch(self.text, first, last):
            return self.scan_inline(*maths.span(2), "bold" if maths.group(1) else font, depth)
        if style in ("upright", "text"):
            word = _SPACING.sub(" ", content)
            squeezed = word.replace(" ", "")
            if squeezed in alphabet.BIG_OPERATORS or squeezed in alphabet.FUNCTIONS:
                return [self.make_name_token(squeezed, *whole, font)]
            if not squeezed:
                return []
            if re.match(r"[ck]onst|cs?te\b", squeezed.lower()):
                return [Token("name", "const", *whole)]
            is_prose = word.lower() in alphabet.PROSE
            if _ONE_NAME.fullmatch(word) and not is_prose:
                return [self.make_name_token(word.rstrip("."), *whole, font)]
            if style == "text" or is_prose or re.fullmatch(r"[A-Za-z .]+", word):
                return [Token("prose", word, *whole)]
            style = font
        elif content in ("Var", "Cov") or (len(content) > 3 and content.isalpha()):
            return [self.make_name_token(content, *whole, "")]
        tokens = self.scan(first, last, style, depth)
        if len(tokens) == 1:
            return [tokens[0]._replace(start=whole.start, end=whole.end)]
        if style == "cal" and content.isalpha():
            return [Token("name", content, *whole, style)]
        return _unwrap_tokens(tokens, *whole, False)


def _find_group_end(text: str, at: int, stop: int) -> int:
    """Return the position of the brace that closes the group containing `at`."""
    depth = 0
    for brace in _BRACE.finditer(text, at, stop):
        depth += {"{": 1, "}": -1}.get(brace.group(), 0)
        if depth < 0:
            return brace.start()
    return stop


def _resolve_annotation(sign: str, note: str) -> str:
    """Return the relation that `sign` denotes with the annotation `note` above it."""
    if sign != "=":
        return "other" if sign == "~" and re.search(r"appr|\ba\b|dot|asy", note) else sign
    if "!" in note.replace("\\!", "") or "set" in note:
        return "!=!"
    if re.search("def|Delta|triangle", note):
        return ":="
    special = re.fullmatch(r"(\\\w+\{)?[dDcp+?]\}?", note.strip())
    return "=" if _NEUTRAL_ANNOTATION.search(note) and not special else "=?"


def _braced(tokens: list[Token], start: int, end: int) -> list[Token]:
    return [Token("{", "{", start, start), *tokens, Token("}", "}", end, end)]


def _extend_spans(tokens: list[Token], start: int, end: int) -> list[Token]:
    """Extend the spans over the wrapper, so that a quoted excerpt has balanced braces."""
    if tokens:
        tokens[0] = tokens[0]._replace(start=start)
        tokens[-1] = tokens[-1]._replace(end=end)
    return tokens


def _unwrap_tokens(tokens: list[Token], start: int, end: int, group: bool) -> list[Token]:
    """The content of a wrapper: one group, unless it is a statement."""
    if not group and any(token.kind == "relation" for token in tokens):
        return tokens
    return _braced(tokens, start, end)


def _tokenize_script(text: str, start: int, end: int) -> list[Token]:
    kind = "^" if text[0] in alphabet.SUPERSCRIPTS else "_"
    lowered = "".join((alphabet.SUPERSCRIPTS | alphabet.SUBSCRIPTS)[part] for part in text)
    inner = [
        token._replace(start=start + token.start, end=start + token.end)
        for token in tokenize(lowered)
    ]
    return [Token(kind, kind, start, start), *_braced(inner, start, end)]


def _normalize_tokens(tokens: list[Token]) -> list[Token]:
    """Drop braces that hold nothing or only an operator, and join signs written in two parts."""
    tidy: list[Token] = []
    for token in tokens:
        last = tidy[-1] if tidy else token
        before = tidy[-2].kind if len(tidy) > 1 else ""
        if token.kind == "." and last[:2] == ("name", "const"):
            continue
        if token.kind == before == "^" and last.kind == "{":
            continue  # Raised twice, to sit higher.
        if (before, last.kind, token.kind) == ("(", "*", ")") and last.text != "*":
            del tidy[-2:]  # `f(\cdot)` is the function itself.
            continue
        if token.kind == "}" and last.kind == "{":
            del tidy[-2 if before in ("^", "_") else -1 :]
            continue
        if token.kind == "}" and before == "{" and last.kind in ("big", "relation", "function"):
            tidy.pop()
            token = last._replace(start=tidy.pop().start, end=token.end)
            last = tidy[-1] if tidy else token
        if token.kind == "big" and last[:2] == ("big", "arg") and token.text in ("max", "min"):
            token = token._replace(text=f"arg{token.text}", start=tidy.pop().start)
        elif token.kind == "relation" and last.kind == "accent":
            token = token._replace(text="other", start=tidy.pop().start)
        elif token.kind == "number" and last[:2] == ("relation", "to") and before == "relation":
            token = token._replace(start=tidy.pop().start)  # An arrow that marks a vector.
        elif token.kind == "name" and last[:2] == ("unknown", "\\#"):  # A count, as in `\#heads`.
            token = token._replace(text=f"#{token.text}", start=tidy.pop().start)
        elif token.kind == last.kind == "mid" and tidy:
            token = Token("‖", "||", tidy.pop().start, token.end)
        elif token[:2] == ("relation", "=") and last.kind == ":":
            token = token._replace(text=":=", start=tidy.pop().start)
        elif token.kind == last.kind == "|" and tidy and last[1:4:2] == ("|", token.start):
            token = Token("‖", "||", tidy.pop().start, token.end)
        tidy.append(token)
    return tidy

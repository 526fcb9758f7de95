"""LaTeX as one line of Unicode, for terminals, error messages and comments.

It works on tokens and not on a syntax tree, so it never fails: what it does not know, it keeps.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from derive.syntax import alphabet, glyphs
from derive.syntax.sentences import split_sentence

_TOKEN = re.compile(r"\\\\(?:\[[\d.]+[a-z]{2}\])?|\\[A-Za-z]+|\\.|\d+(?:\.\d+)?|:=|.", re.S)
_DERIVATIVE = re.compile(r"([d∂])[^+−/]*/\1[^+−]+")
_SIZE = re.compile(r"\\(?:left|middle|right|[bB]igg?[lmr]?)")
_SIMPLE_LIMITS = re.compile(r"(\w) = 1")
_OPERANDS = ("letter", "word", "group", "fraction", "loose")


def to_unicode(latex: str) -> str:
    r"""`\frac{n(\bar{x}-\theta)}{\sigma^2}` becomes `n(x̄ − θ)/σ²`."""
    try:
        return _join_atoms(_Converter(latex).convert_row())
    except RecursionError:
        return latex


def to_plain_text(sentence: str) -> str:
    """A sentence whose maths stands between dollar signs."""
    return "".join(to_unicode(part) if maths else part for part, maths in split_sentence(sentence))


@dataclass(frozen=True)
class _Atom:
    """The kind decides spacing and brackets. A "loose" one ends in a script such as `^x`."""

    text: str
    kind: str = "letter"


class _Converter:
    def __init__(self, latex: str) -> None:
        self.pending = _TOKEN.findall(latex)[::-1]

    def peek(self) -> str:
        while self.pending and self.pending[-1].isspace():
            self.pending.pop()
        return self.pending[-1] if self.pending else ""

    def take(self) -> str:
        return self.pending.pop() if self.peek() else ""

    def convert_row(self, *stops: str) -> list[_Atom]:
        """Atoms up to one of `stops`, which is left in place."""
        atoms: list[_Atom] = []
        while self.peek() and self.peek() not in stops:
            if self.peek() in ("^", "_"):
                atoms.append(self.attach_scripts(atoms.pop() if atoms else _Atom("")))
            elif self.peek() in glyphs.SUFFIXES and atoms:
                atoms[-1] = replace(atoms[-1], text=atoms[-1].text + glyphs.SUFFIXES[self.take()])
            else:
                atoms += self.convert_token(self.take())
        return _group_brackets(atoms)

    def convert_argument(self) -> list[_Atom]:
        token = self.take()
        if token[:1].isdigit() and len(token) > 1:  # \frac12
            token, self.pending = token[0], [*self.pending, token[1:]]
        return self.convert_token(token)

    def read_verbatim(self) -> str:
        """The text of the next group, spaces and all."""
        token, depth, text = self.take(), 1, ""
        while token == "{" and self.pending:
            part = self.pending.pop()
            depth += (part == "{") - (part == "}")
            if depth == 0:
                break
            text += part
        return text if token == "{" else token

    def convert_token(self, token: str) -> list[_Atom]:
        if token == "{":
            atoms = self.convert_row("}")
            self.take()
            return atoms
        if token in _COMMANDS:
            return _COMMANDS[token](self, token)
        if token in glyphs.ATOMS:
            return [_Atom(*glyphs.ATOMS[token])]
        if token in alphabet.IGNORED_COMMANDS or _SIZE.fullmatch(token) or token in ("", "}", "&"):
            for _ in range(alphabet.IGNORED_COMMANDS.get(token, 0)):
                self.read_verbatim()
            if token in (r"\left", r"\right") and self.peek() == ".":
                self.take()
            return []
        if token.startswith("\\\\"):
            return [_Atom("\n", "space")]
        if token[0] == "\\":
            return [_Atom(token[1:], "function" if token[1:].isalpha() else "letter")]
        return [_Atom(token)]

    def attach_scripts(self, base: _Atom) -> _Atom:
        scripts = {"_": "", "^": ""}
        while self.peek() in scripts:
            mark = self.take()
            scripts[mark] += _join_atoms(self.convert_argument())
        low, high = scripts.values()
        if base.text in ("∑", "∏") and len(high) == 1 and (whole := _SIMPLE_LIMITS.fullmatch(low)):
            low, high = whole[1], ""
        low, high = (
            _format_script(low, "_", glyphs.SUBSCRIPTS),
            _format_script(high, "^", glyphs.SUPERSCRIPTS),
        )
        tail = high + low if low[:1] == "_" and high[:1] != "^" else low + high
        if base.kind == "fraction" or ("^" in base.text and high):
            base = _Atom(f"({base.text})")
        if base.kind == "function" and "_" in tail:  # max_θ
            return _Atom(base.text + tail, "operator")
        is_loose = ("_" in tail or "^" in tail) and base.kind in _OPERANDS
        if is_loose and "_" in tail and "^" not in tail and base.kind == "letter":
            return _Atom(base.text + tail, "word")
        return _Atom(base.text + tail, "loose" if is_loose else base.kind)

    def convert_fraction(self, _: str) -> list[_Atom]:
        above, below = self.convert_argument(), self.convert_argument()
        top, bottom = _join_atoms(above), _join_atoms(below)
        if _DERIVATIVE.fullmatch(f"{top}/{bottom}"):
            return [_Atom(f"{top}/{bottom}", "word")]
        if any(atom.kind in ("sign", "relation", "operator", "fraction") for atom in above[1:]) or (
            _has_open_end(above)
        ):
            top = f"({top})"
        return [_Atom(f"{top}/{_format_operand(below)}", "fraction")]

    def convert_root(self, _: str) -> list[_Atom]:
        degree = ""
        if self.peek() == "[":
            self.take()
            degree = _format_script(_join_atoms(self.convert_row("]")), "", glyphs.SUPERSCRIPTS)
            self.take()
        inside = self.convert_argument()
        is_bare = len(inside) == 1 and inside[0].kind == "letter"
        text = _join_atoms(inside) if is_bare else f"({_join_atoms(inside)})"
        return [_Atom(f"{degree}√{text}", "loose" if is_bare else "letter")]

    def convert_binomial(self, _: str) -> list[_Atom]:
        top, bottom = _join_atoms(self.convert_argument()), _join_atoms(self.convert_argument())
        return [_Atom(f"C({top}, {bottom})", "loose")]

    def convert_accent(self, command: str) -> list[_Atom]:
        name, inside = alphabet.ACCENTS[command], self.convert_argument()
        text = _join_atoms(inside)
        if len(inside) == 1 and inside[0].kind == "letter" and text:
            return [_Atom(text[0] + glyphs.ACCENTS[name] + text[1:])]
        return [_Atom(f"{'mean' if name == 'bar' else name}({text})", "word")]

    def convert_font(self, command: str) -> list[_Atom]:
        style = alphabet.FONTS[command]
        if style == "text":
            text = to_plain_text(re.sub(r"\\([^A-Za-z])", r"\1", self.read_verbatim()))
            return [_Atom(text, "prose" if " " in text else "word")]
        if self.peek() == "*":
            self.take()
        inside = self.convert_argument()
        text = _join_atoms(inside)
        if command == r"\operatorname":
            return [_Atom(text, "function")]
        if style == "upright" and len(text) > 1:
            return [_Atom(text, "word")]
        styled = glyphs.STYLED.get((style, text))
        return [_Atom(styled)] if styled else inside

    def convert_stacked(self, command: str) -> list[_Atom]:
        note, base = _join_atoms(self.convert_argument()), self.convert_argument()
        if command == r"\underset" and base:
            return [
                _Atom(_join_atoms(base) + _format_script(note, "_", glyphs.SUBSCRIPTS), "operator")
            ]
        return base

    def convert_environment(self, _: str) -> list[_Atom]:
        name = self.read_verbatim()
        if name == "array":
            self.read_verbatim()
        rows: list[list[str]] = [[]]
        while self.peek():
            rows[-1].append(_join_atoms(self.convert_row("&", r"\\", r"\end")))
            ending = self.take()
            if ending == r"\end":
                self.read_verbatim()
                break
            rows += [[]] * (ending == r"\\")
        rows = [row for row in rows if any(row)]
        if name.endswith("cases"):
            return [_Atom("{" + "; ".join(map(_format_case, rows)) + "}", "group")]
        if name.endswith("matrix") or name == "array":
            return [_Atom("[" + "; ".join(map(", ".join, rows)) + "]", "group")]
        return [_Atom("\n".join(" ".join(row).strip() for row in rows), "prose")]


_COMMANDS: dict[str, Callable[[_Converter, str], list[_Atom]]] = {
    **dict.fromkeys((r"\frac", r"\dfrac", r"\tfrac", r"\cfrac"), _Converter.convert_fraction),
    **dict.fromkeys((r"\binom", r"\dbinom", r"\tbinom"), _Converter.convert_binomial),
    **dict.fromkeys((r"\overset", r"\underset", r"\stackrel"), _Converter.convert_stacked),
    **dict.fromkeys(alphabet.FONTS, _Converter.convert_font),
    **{command: _Converter.convert_accent for command in alphabet.ACCENTS if command[0] == "\\"},
    **dict.fromkeys(
        (r"\boxed", r"\underbrace", r"\overbrace"), lambda self, _: self.convert_argument()
    ),
    r"\sqrt": _Converter.convert_root,
    r"\begin": _Converter.convert_environment,
}


def _format_case(cells: list[str]) -> str:
    value, condition = cells[0].rstrip(","), " ".join(cells[1:])
    has_word = not condition or condition.startswith(("if", "for", "when", "otherwise", "else"))
    return f"{value} {'' if has_word else 'if '}{condition}".strip()


def _format_script(text: str, mark: str, small: dict[str, str]) -> str:
    text = re.sub(r" ?([-−+=,]) ?", r"\1", text)
    if all(character in small for character in text) and not re.search(r"[a-z]{3}", text):
        return "".join(small[character] for character in text)
    is_one = re.fullmatch(r"\w[\u0300-\u036f]?[ᵢⱼₖₙ₀-₉]*|\([^()]*\)|∞", text) or (
        mark == "_" and re.fullmatch(r"[\w,]+", text)
    )
    return mark + (text if is_one else f"({text})")


def _group_brackets(atoms: list[_Atom]) -> list[_Atom]:
    """Make one atom of each bracket, so that only what stands outside decides on new brackets."""
    done: list[_Atom] = []
    opened: list[int] = []
    for atom in atoms:
        if atom.kind == "bar":
            closes = opened and done[opened[-1]].text == atom.text[0] and opened[-1] < len(done) - 1
            atom = replace(atom, kind="close" if closes else "open")
        if atom.kind == "close" and opened:
            while len(opened) > 1 and done[opened[-1]].text == "|" != atom.text[0]:
                done[opened.pop()] = _Atom("|", "relation")  # It was the bar of p(x | θ).
            start = opened.pop()
            text = done[start].text + _join_atoms(done[start + 1 :]) + atom.text
            done[start:] = [_Atom(text, "loose" if "^" in atom.text else "group")]
        else:
            opened += [len(done)] * (atom.kind == "open")
            done.append(atom)
    return done


def _has_open_end(atoms: list[_Atom]) -> bool:
    """Whether a slash after these atoms would seem to belong to the last of them."""
    if any(atom.kind in ("operator", "fraction") for atom in atoms):
        return True
    return any(a.kind == "function" and b.kind != "group" for a, b in pairwise(atoms))


def _format_operand(atoms: list[_Atom]) -> str:
    text = _join_atoms(atoms)
    is_one = len(atoms) == 1 and atoms[0].kind != "fraction"
    is_call = len(atoms) == 2 and atoms[1].kind == "group"
    is_call = is_call and (atoms[0].kind == "function" or atoms[0].text in ("Γ", "ψ", "B"))
    return text if is_one or is_call else f"({text})"


def _join_atoms(atoms: list[_Atom]) -> str:
    edge = _Atom("", "open")
    text, before = "", edge
    for atom, after in pairwise([*atoms, replace(edge, kind="close")]):
        if atom.kind == "sign" and before.kind not in (*_OPERANDS, "close") and text[-1:] != "|":
            atom = replace(atom, kind="unary")
        is_factor = after.kind in (*_OPERANDS, "function", "operator", "open") and after.text != "."
        if atom.kind == "fraction" and (is_factor or before.kind == "function"):
            atom = _Atom(f"({atom.text})", "group" if before.kind == "function" else "loose")
        gap = _needs_space(before, atom) and text[-1:].strip() and atom.text[:1].strip()
        text += " " * bool(gap) + atom.text
        before = atom
    return text.strip()


def _needs_space(left: _Atom, right: _Atom) -> bool:
    if left.kind in ("open", "unary") or right.kind in ("close", "comma") or right.text == ".":
        return False
    if {left.kind, right.kind} & {"sign", "relation", "operator", "prose"} or left.kind == "comma":
        return True
    if "slash" in (left.kind, right.kind):
        return False
    if left.kind in ("function", "word"):
        return (
            right.kind not in ("group", "open") and not right.text.startswith("(")
        ) or "/" in left.text
    return left.kind == "loose" or right.kind in ("function", "word", "fraction", "unary")

"""How wide a formula will be, in ems: near enough to Computer Modern to choose where to break."""

import re

from derive.syntax import alphabet, glyphs

SIZED = re.compile(r"\\(?:left|right|[bB]igg?[lr]?)(?![a-z])\s*")
TOKEN = re.compile(
    rf"\\(?:begin|end)\{{[\w*]+\}}|{SIZED.pattern}(?:\\[A-Za-z]+|\\.|.)|\\[A-Za-z]+|\\.|:=|.", re.S
)
KINDS = {command: kind for command, (_, kind) in glyphs.ATOMS.items()}

_STACKED = (r"\frac", r"\dfrac", r"\tfrac", r"\binom", r"\overset", r"\stackrel")
_WIDTHS = {"relation": 1.35, "sign": 1.2, "operator": 1.65, "comma": 0.45, "letter": 0.58}
_WIDTHS |= {"open": 0.39, "close": 0.39, "bar": 0.3, "slash": 0.5}
_SPACES = {r"\quad": 1.0, r"\qquad": 2.0, r"\,": 0.17, r"\;": 0.28, "\\ ": 0.33, r"\iff": 3.0}


def estimate_width(latex: str) -> float:
    return _measure_row([token for token in TOKEN.findall(latex)[::-1] if not token.isspace()])


def _measure_row(pending: list[str], stop: str = "") -> float:
    widest = total = 0.0
    while pending and not (stop and pending[-1].startswith(stop)):
        if pending[-1] == r"\\":
            widest, total = max(widest, total), 0.0
        total += _measure_item(pending)
    del pending[-1:]
    return max(widest, total)


def _measure_item(pending: list[str]) -> float:
    token = pending.pop() if pending else ""
    if token == "{":
        return _measure_row(pending, "}")
    if token.startswith(r"\begin"):
        return _measure_row(pending, r"\end") + 2
    if token in _STACKED:
        return max(_measure_item(pending), _measure_item(pending)) + 0.3
    if token in ("^", "_"):
        return 0.65 * _measure_item(pending)
    if KINDS.get(token) == "operator":
        while pending[-1:] in (["^"], ["_"]):  # Limits go above and below.
            _measure_item(pending)
    if token in alphabet.FONTS or token in alphabet.ACCENTS:
        return 0.0
    if token in _SPACES or token in KINDS:
        return _SPACES.get(token) or _WIDTHS.get(KINDS[token], 0.3)
    if SIZED.match(token) or token == r"\sqrt":
        return 0.85
    return 0.5 * len(token.lstrip("\\")) + (0.25 if len(token) > 2 else 0.03)

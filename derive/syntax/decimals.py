"""Which commas between digits are decimal points."""

from derive.syntax.cursor import CLOSERS, OPENERS
from derive.syntax.lexer import Token


def join_decimal_commas(tokens: list[Token]) -> list[Token]:
    """`0,25` is one number, but not in `N(0,25)`, `x_{1,2}`, `1,2,3`, `k = 0,1` or `1,000`."""
    done: list[Token] = []
    listing: list[bool] = []  # For each open bracket, whether commas in it part a list.
    for at, token in enumerate(tokens):
        if token.kind in OPENERS:
            listing.append(token.kind != "{" or (at > 0 and tokens[at - 1].kind == "_"))
        elif token.kind in CLOSERS and listing:
            listing.pop()
        if at > 1 and not any(listing[-1:]) and _is_decimal_part(tokens, at):
            whole = done[-2]
            done[-2:] = [whole._replace(text=f"{whole.text}.{token.text}", end=token.end)]
        else:
            done.append(token)
    return done


def _is_decimal_part(tokens: list[Token], at: int) -> bool:
    whole, comma, part = tokens[at - 2 : at + 1]
    if not (whole.text.isdigit() and comma.text == "," and part.text.isdigit()):
        return False
    before = tokens[at - 3].kind if at > 2 else ""
    after = [token.kind for token in tokens[at + 1 : at + 3]]
    is_listed = before in (",", "_", "^") or after in ([",", "number"], [",", "dots"])
    is_pair = before == "relation" and (whole.text, part.text) in (("0", "1"), ("1", "2"))
    is_grouped = len(part.text) == 3 and whole.text != "0"
    return whole.end + 1 == part.start and not (is_listed or is_pair or is_grouped)

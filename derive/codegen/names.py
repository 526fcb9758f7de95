"""Identifiers that are safe in generated code."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable

from sympy import Symbol

from derive.ir.variables import get_name


class Names:
    """Gives each name an identifier of its own: ASCII, and no word that the target reserves.

    Users' names are kept where they can be: `sigma^2` becomes `sigma2`, and `lambda` `lambda_`.
    """

    def __init__(self, names: Iterable[str], reserved: Collection[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *reserved}
        self._identifiers: dict[str, str] = {}
        # Names that need no change go first, so that none loses its place to a changed one.
        for name in sorted(dict.fromkeys(names), key=self._needs_change):
            identifier = _to_identifier(name)
            while identifier in self._taken:
                identifier += "_"
            self._identifiers[name] = identifier
            self._taken.add(identifier)

    def __getitem__(self, symbol: Symbol | str) -> str:
        return self._identifiers[symbol if isinstance(symbol, str) else get_name(symbol)]

    def make_unique(self, wish: str) -> str:
        """Return an unused identifier that starts with `wish`, and reserve it."""
        name = stem = _to_identifier(wish)
        count = 1
        while name in self._taken or name in self._identifiers:
            count += 1
            name = f"{stem}_{count}"
        self._identifiers[name] = name
        self._taken.add(name)
        return name

    def _needs_change(self, name: str) -> bool:
        return _to_identifier(name) != name or name in self._taken


def _to_identifier(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name.replace("^", "").replace("'", "_prime"))
    word = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
    return word if word[:1].isalpha() else f"v{word}"

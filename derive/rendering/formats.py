"""Which format a word, or the suffix of a file, names."""

import os
from collections.abc import Iterable
from pathlib import Path

from derive.errors import DeriveError, suggest_name


def resolve_choice(word: str, choices: Iterable[str], what: str) -> str:
    """`word` as it is spelled among `choices`, or a refusal that lists them."""
    spelled = {choice.lower(): choice for choice in choices}
    if str(word).lower() not in spelled:
        message = f"unknown {what} {word!r}: use one of {', '.join(spelled.values())}"
        raise DeriveError(message, hint=suggest_name(str(word), spelled.values()))
    return spelled[str(word).lower()]


def get_suffix(path: str | os.PathLike[str], suffixes: Iterable[str]) -> str:
    suffix = Path(path).suffix
    if not suffix:
        raise DeriveError(f"{path} needs a suffix to name its format: {', '.join(suffixes)}")
    return resolve_choice(suffix, suffixes, "suffix")

"""An estimator as a file of source code, for one of several targets."""

from collections.abc import Collection
from importlib import import_module
from inspect import signature
from typing import Any

from derive.derivation import Derivation
from derive.errors import DeriveError, suggest_name

# Each target is a module of `targets`, whose `write(derivation, **options)` returns the source.
TARGETS = ("numpy", "torch", "jax", "r", "sql")


def validate_target(target: str, targets: Collection[str], what: str) -> str:
    if str(target).lower() not in targets:
        message = f"cannot export {what} to {target!r}; the targets are {', '.join(targets)}"
        raise DeriveError(message, hint=suggest_name(str(target), targets))
    return target.lower()


def export(derivation: Derivation, target: str = "numpy", **options: Any) -> str:
    target = validate_target(target, TARGETS, "an estimator")
    write = import_module(f"derive.codegen.backends.{target}").write
    _, *known = signature(write).parameters
    for option in options.keys() - known:
        message = f"the {target} target has no option {option}"
        raise DeriveError(message, hint=suggest_name(option, known))
    source: str = write(derivation, **options)
    return source

"""The libraries that only an extra installs."""

from importlib import import_module
from types import ModuleType

from derive.errors import DeriveError


def require_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise DeriveError(
            f"{purpose} needs {module.partition('.')[0]}, which the `{extra}` extra installs",
            hint=f'run: python -m pip install "derive-estimators[{extra}]"',
        ) from None

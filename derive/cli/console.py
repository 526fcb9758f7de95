"""What all commands share: the standard streams, the exit statuses, and reading a model."""

import io
import os
import re
import shutil
import sys
from pathlib import Path
from typing import TextIO

from derive import files, limits
from derive.errors import DeriveError
from derive.rendering.terminal import Screen, escape_control_characters

FOUND_WRONG, BAD_INPUT = 1, 2

_WIDEST = 110
_FILE_NAME = re.compile(r"[^~=;<>()\n]+\.[A-Za-z]{1,5}")


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # It was closed before the process began.
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def get_screen(stream: TextIO | None = None) -> Screen:
    """Colour and the window's width for a terminal; plain text of a fixed width for a pipe."""
    if not (stream or sys.stdout).isatty():
        return Screen()
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Screen(min(shutil.get_terminal_size().columns, _WIDEST), colour)


def emit(text: str) -> None:
    try:
        _print(text.removesuffix("\n"), sys.stdout)
    except OSError as error:
        raise DeriveError(f"cannot write to standard output: {error.strerror}") from None


def print_note(text: str) -> None:
    _print(escape_control_characters(text), sys.stderr)


def report_written(path: Path) -> None:
    print_note(f"wrote {path}")


def print_error(error: DeriveError) -> None:
    label = get_screen(sys.stderr).paint("error:", "bold", "red")
    _print(f"{label} {escape_control_characters(str(error))}", sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    """Ignore a broken pipe, so that the exit status is still that of the command."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def read_standard_input(limit: int) -> str:
    return files.decode(files.read_input(limit), files.STANDARD_INPUT, limit)


def read_model_text(argument: str) -> str:
    """MODEL is the text itself, a file that holds it, or `-` for standard input."""
    limit = 4 * limits.MODEL_CHARACTERS
    if argument == "-":
        return read_standard_input(limit)
    if os.path.exists(argument) or _FILE_NAME.fullmatch(argument):
        return files.read_text(argument, limit)
    return argument

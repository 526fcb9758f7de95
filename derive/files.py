"""File input and output: decoding, atomic writes, and protection of input files."""

import codecs
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

lazy import webencodings

from derive.errors import DeriveError

STANDARD_INPUT = "standard input"
ENCODING_HINT = (
    "give its encoding, as in --encoding cp1252 (Western European) or --encoding cp1251 "
    "(Cyrillic), or save it as UTF-8"
)


@dataclass
class _InputRegistry:
    """The inputs of one command."""

    file_statuses: list[os.stat_result] = field(default_factory=list)
    # A pipe does not identify its source file, so piped input is recorded by size and CRC-32.
    piped_checksums: dict[int, int] = field(default_factory=dict)

    def includes(self, path: Path) -> bool:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return False
        if any(os.path.samestat(status, other) for other in self.file_statuses):
            return True
        checksum = self.piped_checksums.get(status.st_size)
        return checksum is not None and checksum == zlib.crc32(path.read_bytes())


_inputs: ContextVar[_InputRegistry | None] = ContextVar("inputs", default=None)
# None where the user cannot select an encoding, as for a model file.
_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Record every file read in this context, and make `write_whole` refuse to replace one."""
    with _inputs.set(_InputRegistry()):
        yield


def record_input(path: str | os.PathLike[str]) -> None:
    """Protect `path` from being replaced. `read_bytes` and `read_text` call this themselves."""
    if (registry := _inputs.get()) is not None:
        with suppress(OSError):
            registry.file_statuses.append(os.stat(path))


def validate_output_paths(*paths: str | os.PathLike[str] | None) -> None:
    """Raise if one of `paths` is a recorded input file, under any name or link."""
    registry = _inputs.get()
    for path in filter(None, paths):
        with suppress(OSError):  # The path does not exist yet, or the write reports the error.
            if registry is not None and registry.includes(Path(path).resolve()):
                message = f"{path} is also an input, and would be overwritten"
                raise DeriveError(message, hint="write the output to another file")


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Decode files without a byte-order mark as `encoding` in this context. None means UTF-8."""
    encoding = encoding or "utf-8"
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        hint = "use a Python codec name, such as cp1252, cp1251, shift_jis or utf-16le"
        raise DeriveError(f"unknown text encoding {encoding!r}", hint=hint) from None
    with _encoding.set(encoding):
        yield


def read_text(path: str | os.PathLike[str], limit: int | None = None) -> str:
    """Read and decode a file of at most `limit` bytes."""
    return decode(read_bytes(path, limit), str(path), limit)


def read_bytes(path: str | os.PathLike[str], limit: int | None = None) -> bytes:
    """Read a file. With a `limit`, read at most `limit + 1` bytes."""
    record_input(path)
    try:
        with open(path, "rb") as file:
            return file.read(-1 if limit is None else limit + 1)
    except OSError as error:
        raise DeriveError(f"cannot read {path}: {_describe_os_error(error)}") from None


def read_input(limit: int | None = None) -> bytes:
    """Read standard input. With a `limit`, read at most `limit + 1` bytes."""
    if sys.stdin is None:
        raise DeriveError(f"{STANDARD_INPUT} is closed")
    data = sys.stdin.buffer.read(-1 if limit is None else limit + 1)
    if (registry := _inputs.get()) is not None:
        with suppress(OSError):  # An in-memory stream has no file descriptor.
            registry.file_statuses.append(os.fstat(sys.stdin.fileno()))
        if data and not sys.stdin.seekable():
            registry.piped_checksums[len(data)] = zlib.crc32(data)
    return data


def decode(
    data: bytes,
    name: str = "the input",
    limit: int | None = None,
    errors: Literal["strict", "replace"] = "strict",
) -> str:
    """Decode `data` by its byte-order mark, or else in the encoding set by `use_encoding`."""
    if limit is not None and len(data) > limit:
        raise DeriveError(f"{name} is larger than the limit of {limit:,} bytes")
    selected = _encoding.get()
    label = selected or "utf-8"
    text: str
    try:
        text, _ = webencodings.decode(
            data, webencodings.Encoding(label, codecs.lookup(label)), errors
        )
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise DeriveError(
            f"{name} is not a text file in the encoding {label}: "
            f"line {line_number} has the invalid byte 0x{error.object[error.start]:02X}",
            hint=ENCODING_HINT if selected else "save it as UTF-8",
        ) from None
    if "\0" in text:
        hint = "if it is text, save it as UTF-8"
        if selected:
            hint += "; for UTF-16 without a byte-order mark, give --encoding utf-16le or utf-16be"
        raise DeriveError(f"{name} is not a text file: it contains NUL characters", hint=hint)
    return text


def write_whole(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write atomically through a temporary file, so that a failure leaves the old file intact."""
    validate_output_paths(path)
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
            target.write_bytes(data)
        else:
            _replace_file(target.resolve(), data)
    except OSError as error:
        raise DeriveError(f"cannot write {path}: {_describe_os_error(error)}") from None
    return target


def _replace_file(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        temporary_path.write_bytes(data)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _describe_os_error(error: OSError) -> str:
    if isinstance(error, FileExistsError):
        return f"{error.filename} is not a directory"
    return (error.strerror or str(error)).lower()

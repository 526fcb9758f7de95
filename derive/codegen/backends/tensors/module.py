"""A Python file for PyTorch or JAX: its imports, its function and the helpers that this calls."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from derive.codegen.backends.listing import Listing
from derive.codegen.backends.writer import write_named_arguments
from derive.codegen.source.layout import (
    format_dict,
    format_docstring,
    format_source,
    indent_lines,
    quote,
)
from derive.codegen.source.standalone import find_identifiers, read_helpers, select_helpers
from derive.ir.axes import Axis

_RUNTIME = "derive.runtime"
_NUMPY_HELPERS = ("require_size", "build_unknown_argument_error")
_STANDARD_IMPORTS = {
    "math": "import math",
    "warnings": "import warnings",
    "Sequence": "from collections.abc import Sequence",
    "Any": "from typing import Any",
}
# Words that the function uses, and letters that linters find ambiguous.
_RESERVED_WORDS = {"estimate", "named", "valid", "dict", "str", "int", "l", "O", "I"}


class TensorListing(Listing):
    """A listing in Python, in which labels are integer codes."""

    return_template: ClassVar[str] = "{0}"

    def format_levels(self, axes: Sequence[Axis]) -> str:
        groups = map(self.program.find_label_group, axes)
        return self.format_list(quote(each.arrays[0].base) if each else "None" for each in groups)


@dataclass(frozen=True)
class Library:
    name: str
    array_type: str
    aliases: Mapping[str, str]  # The replacement of each placeholder in the common helpers.
    imports: Mapping[str, str]  # By the name that each binds.
    notes: tuple[str, ...] = ()  # For the docstring of each file.

    def load_helpers(self) -> dict[str, str]:
        package = f"{__package__}.runtime"
        common = read_helpers(package, "failures.py", "common.py", "segments.py", "losses.py") | {
            name: re.sub(r"\bnp\b", "xp", text)
            for name, text in read_helpers(_RUNTIME, "logspace.py", "shapes.py").items()
        }
        placeholders = re.compile(rf"\b(?:{'|'.join(self.aliases)})\b")
        return {
            **read_helpers(_RUNTIME, "errors.py"),
            **{name: read_helpers(_RUNTIME, "inputs.py")[name] for name in _NUMPY_HELPERS},
            **read_helpers(package, f"{self.name}.py"),
            **{
                name: placeholders.sub(lambda match: self.aliases[match[0]], text)
                for name, text in common.items()
            },
        }

    def list_reserved_words(self) -> set[str]:
        return {*self.load_helpers(), *self.imports, *_STANDARD_IMPORTS, *_RESERVED_WORDS}

    def write_module(self, heading: Iterable[str], function: str) -> str:
        code = "\n\n\n".join([function.strip("\n"), *select_helpers(function, self.load_helpers())])
        used = find_identifiers(code)
        preamble = [format_docstring([*heading, *self.notes]), "from __future__ import annotations"]
        for group in (_STANDARD_IMPORTS, self.imports):
            preamble += ["\n".join(line for word, line in group.items() if word in used)]
        return "\n\n".join(filter(None, preamble)) + f"\n\n\n{code}\n"

    def write_estimator(
        self, listing: TensorListing, summary: str, notes: Sequence[str] = ()
    ) -> str:
        """Return a file that defines `estimate`, with the arguments of the NumPy export."""
        program, names = listing.program, listing.names
        arguments = [f"{names[symbol]}: Any = None" for symbol in program.inputs]
        counts = [f"{names[size]}: int | None = None" for size in program.labels]
        arguments += [*["*"] * bool(counts), *counts, "**named: Any"]
        results = listing.return_template.format(format_dict(listing.format_results()))
        body = [f'"""{summary}"""', *write_named_arguments(program)]
        body += listing.write_statements([f"return {results}"])
        signature = f"def estimate({', '.join(arguments)}) -> dict[str, {self.array_type}]:"
        function = format_source([signature, *indent_lines(body)])
        labels = [array.base for group in program.label_groups for array in group.arrays]
        codes = [f"The labels in {name} are integer codes from 0." for name in labels]
        return self.write_module((*program.heading, *codes, *notes), function)

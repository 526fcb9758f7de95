"""The JAX target: a closed form that works under grad, jit and vmap."""

from collections.abc import Sequence
from typing import ClassVar

from derive.codegen.backends.closed import lower_closed_form
from derive.codegen.backends.tensors.module import Library, TensorListing
from derive.codegen.backends.tensors.printers import JaxPrinter
from derive.derivation import Derivation

LIBRARY = Library(
    name="jax",
    array_type="jax.Array",
    aliases={"xp": "jnp", "Array": "jax.Array"},
    imports={
        "jax": "import jax",
        "jnp": "import jax.numpy as jnp",
        "special": "from jax.scipy import special",
    },
    notes=(
        "",
        "Bad input or a failed condition raises an error, but under jit or vmap it gives NaN.",
        "JAX keeps about seven digits unless its option jax_enable_x64 is set.",
    ),
)


class JaxListing(TensorListing, JaxPrinter):
    """A traced check cannot raise, so its result is accumulated in `valid`."""

    check_template: ClassVar[str] = "valid &= {function}({holds}, {message})"
    return_template: ClassVar[str] = "mask_invalid(valid, {0})"

    def write_statements(self, ending: Sequence[str]) -> list[str]:
        return ["valid = True", *super().write_statements(ending)]


def write(derivation: Derivation) -> str:
    program = lower_closed_form(derivation, "jax", LIBRARY.list_reserved_words())
    listing = JaxListing(program)
    notes = [f"Under jit or vmap, give {listing(n)} as a static argument." for n in program.labels]
    return LIBRARY.write_estimator(listing, "Return the estimates by name.", notes)

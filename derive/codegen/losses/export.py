"""The files that hold a loss, and the functions that derive itself runs."""

from collections.abc import Callable
from typing import Any

from derive.codegen.backends import jax, torch
from derive.codegen.export import validate_target
from derive.codegen.losses.listing import RESERVED_WORDS, JaxLossListing, TorchLossListing
from derive.codegen.losses.lowering import LossLowering
from derive.codegen.losses.numpy import NumpyLossListing
from derive.codegen.lowering.wording import format_sections
from derive.codegen.source.bundling import bundle, get_reserved_words, load
from derive.codegen.source.layout import format_docstring
from derive.estimation.losses import LossDerivation
from derive.printing.text import format_unicode

_TENSOR_TARGETS = {"torch": (torch.LIBRARY, TorchLossListing), "jax": (jax.LIBRARY, JaxLossListing)}


def export_loss(derivation: LossDerivation, target: str) -> str:
    target = validate_target(target, ("numpy", *_TENSOR_TARGETS), "a loss")
    heading = format_sections(
        f"The {derivation.name}",
        derivation.model,
        {"Loss": [format_unicode(derivation.formula)]},
        "A scalar or vector parameter is shared by all observations, or has one row for each.",
    )
    if target == "numpy":
        return f"{format_docstring(heading)}\n\n{bundle(_write_numpy_source(derivation))}"
    library, listing = _TENSOR_TARGETS[target]
    lowering = LossLowering(derivation, library.list_reserved_words() | RESERVED_WORDS)
    return library.write_module(heading, listing(lowering).write_loss(library.array_type))


def compile_loss(derivation: LossDerivation) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return `loss` and `loss_and_gradient`, as the NumPy export defines them."""
    namespace = load(_write_numpy_source(derivation))
    return namespace["loss"], namespace["loss_and_gradient"]


def _write_numpy_source(derivation: LossDerivation) -> str:
    lowering = LossLowering(derivation, get_reserved_words() | RESERVED_WORDS)
    return NumpyLossListing(lowering).write_functions()

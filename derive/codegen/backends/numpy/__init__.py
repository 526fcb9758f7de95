"""The NumPy target, which is also what `fit` and `lambdify` run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sympy import Expr

from derive.codegen.backends.closed import add_explicit_checks
from derive.codegen.backends.numpy.function import RESERVED_WORDS, write_encoder, write_function
from derive.codegen.backends.numpy.latent import write_em
from derive.codegen.backends.numpy.listing import NumpyListing, has_listing, load_helpers
from derive.codegen.lowering.estimator import lower_derivation, lower_values
from derive.codegen.program import Program
from derive.codegen.source.bundling import bundle, get_reserved_words, load
from derive.codegen.source.layout import format_docstring
from derive.derivation import Derivation
from derive.ir.axes import Axis
from derive.models.model import Model


def write(derivation: Derivation) -> str:
    """A file that defines `estimate`, and needs only NumPy and perhaps SciPy."""
    if derivation.form == "closed":
        reserved = {*get_reserved_words(), *RESERVED_WORDS, *load_helpers(), "float", "round"}
        if has_listing(program := lower_derivation(derivation, reserved)):
            body = NumpyListing(add_explicit_checks(program)).write_file_body()
            return f"{format_docstring(program.heading)}\n\n{body}"
    program, source = _write_source(derivation)
    return f"{format_docstring(program.heading)}\n\n{bundle(source)}"


def _write_source(derivation: Derivation) -> tuple[Program, str]:
    reserved = get_reserved_words() | RESERVED_WORDS
    if stage := derivation.fixed_point:
        return write_em(derivation, stage, reserved)
    program = lower_derivation(derivation, reserved)
    return program, write_function(program)


def compile_em_binding(derivation: Derivation) -> Callable[..., Any]:
    """Return the function of that file that binds the steps of EM to their inputs."""
    function: Callable[..., Any] = load(_write_source(derivation)[1])["bind_steps"]
    return function


def compile_estimator(derivation: Derivation) -> tuple[Program, Callable[..., dict[str, Any]]]:
    """Return the program, and an `estimate` that reads its rows in blocks."""
    program, source = _write_source(derivation)
    function = load(source)["estimate"]
    function.__doc__ = "\n".join(program.heading)
    return program, function


def compile_encoder(program: Program) -> Callable[..., dict[str, Any]]:
    """Return the part of `estimate` that encodes labels, as a function of inputs by identifier."""
    function: Callable[..., dict[str, Any]] = load(write_encoder(program))["encode"]
    return function


def compile_evaluator(
    model: Model, values: Mapping[str, Expr], axes: Mapping[str, Sequence[Axis]] | None = None
) -> Callable[..., dict[str, Any]]:
    """A function like `estimate` that also takes the parameters, and returns `values`."""
    program = lower_values(model, values, get_reserved_words() | RESERVED_WORDS, axes)
    source = write_function(program, finite=False)
    function: Callable[..., dict[str, Any]] = load(source)["estimate"]
    return function

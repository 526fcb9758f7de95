"""Expressions as source text for PyTorch and for JAX.

A lower-case name that is not the library's is a helper in `runtime`.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from sympy import Basic, Expr, Piecewise, Pow, S

from derive.codegen.program import Let
from derive.codegen.source.arrays import LOG_SPACE, NUMPY, ArrayPrinter, Axes
from derive.codegen.source.printer import Code
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce
from derive.ir.variables import Subscript

# The templates that a `Listing` adds to those of NumPy.
SEQUENCES: Mapping[str, str] = {"rows": "{0}[{1} : len({0}) - {2}]", "list": "[{0}]"}


def _adapt_numpy_templates(library: str) -> dict[str, str]:
    """Return NumPy's templates that `library` can run, and those of the common helpers."""
    plain = {name: text for name, text in NUMPY.items() if "np." in text}
    return {
        **{name: text.replace("np.", f"{library}.") for name, text in plain.items()},
        **{name: NUMPY[name] for name in ("BooleanTrue", "BooleanFalse")},
        **{name: NUMPY[name] for name in ("length", "log_determinant", "mahalanobis")},
        **LOG_SPACE,
        "LogNormalCdf": "log_normal_cdf({0})",
        "LogGammaTail": "compute_gamma_tail({0}, {1}, {2})[0]",
        "SaturatingExp": "saturating_exp({0})",
        "EulerGamma": repr(float(S.EulerGamma)),
        "Where": f"{library}.where({{0}}, {{1}}, {{2}})",
        "Finite": f"{library}.isfinite({{0}})",
        "ReduceMean": "compute_mean({0}, {1})",
        "gamma": "gamma({0})",
        "factorial": "gamma({0} + 1)",
        "binomial": "binomial({0}, {1})",
        "LambertW": "lambert_w({0})",
        "WrightOmega": "wright_omega({0})",
        "codes": "as_codes({0})",
        **SEQUENCES,
    }


def _adapt_special_templates(module: str) -> dict[str, str]:
    """Return the templates of the functions that both libraries name as SciPy does."""
    names = ("loggamma", "erf", "erfc", "NormalCdf", "GammaCdf", "XLogY", "XLog1pY")
    return {
        **{name: NUMPY[name].replace("special", module) for name in names},
        "polygamma": f"{module}.polygamma({{0}}, {{1}})",
    }


TORCH: Mapping[str, str] = {
    **_adapt_numpy_templates("torch"),
    **_adapt_special_templates("torch.special"),
    "Mod": "torch.remainder({0}, {1})",
    "Indicator": "({0}).double()",
    "Sigmoid": "torch.sigmoid({0})",
    "Softplus": "(-torch.nn.functional.logsigmoid(-({0})))",
    "ReduceSum": "torch.sum({0}, dim={1})",
    "ReduceProduct": "torch.prod({0}, dim={1})",
    "ReduceMax": "torch.amax({0}, dim={1})",
    "ReduceMin": "torch.amin({0}, dim={1})",
    "LogSumExp": "torch.logsumexp({0}, dim={1})",
    "positions": "torch.arange({0}, dtype=torch.float64)",
    "transpose": "torch.permute({0}, {1})",
    "Tensor": "as_tensor({0})",
}

JAX: Mapping[str, str] = {
    **_adapt_numpy_templates("jnp"),
    **_adapt_special_templates("special"),
    "Abs": "compute_abs({0})",
    "Indicator": "jnp.where({0}, 1.0, 0.0)",
    "Sigmoid": "jax.nn.sigmoid({0})",
    "Softplus": "jax.nn.softplus({0})",
    "LogSumExp": NUMPY["LogSumExp"],
}


class Where(Expr):
    """`Where(condition, a, b)`, printed as it stands."""

    is_commutative = True


class Tensor(Expr):
    """A plain number as a tensor."""

    is_commutative = True


class _Differentiable(ArrayPrinter):
    def _print_Piecewise(self, cases: Piecewise) -> Code:
        """A division by zero in the branch that is not taken would make the gradient NaN."""
        if len(cases.args) != 2 or cases.args[1].cond is not S.true:
            return super()._print_Piecewise(cases)
        (first, where), (second, _) = cases.args
        branches = (self._format_branch(first, where, 1), self._format_branch(second, where, -1))
        return self.call("Piecewise", self(where), *branches)

    def _format_branch(self, value: Expr, where: Basic, side: int) -> str:
        def mask_divisor(base: Expr) -> Expr:
            return Where(where, *map(self.convert_operand, (base, S.One)[::side]))

        divisors = (each for each in value.atoms(Pow) if each.exp.is_negative)
        guarded = {each: mask_divisor(each.base) ** each.exp for each in divisors}
        return self(self.convert_operand(value.xreplace(guarded)))

    def convert_operand(self, expr: Basic) -> Basic:
        """Return `expr` in the form that the library's functions take."""
        return expr


class JaxPrinter(_Differentiable):
    target: ClassVar[str] = "jax"
    functions: ClassVar[Mapping[str, str]] = JAX


class TorchPrinter(_Differentiable):
    """PyTorch's functions take no plain numbers, so numbers and sizes are made tensors for them."""

    target: ClassVar[str] = "torch"
    functions: ClassVar[Mapping[str, str]] = TORCH

    def format_assignment(self, let: Let) -> str:
        return super().format_assignment(replace(let, value=self.convert_operand(let.value)))

    def convert_operand(self, expr: Basic) -> Basic:
        return Tensor(expr) if expr.free_symbols <= self.get_sizes() else expr

    @abstractmethod
    def get_sizes(self) -> set[Expr]:
        """Return the symbols whose values are Python integers."""

    def _index(self, subscript: Subscript, axes: Axes | None = None) -> str:
        text = super()._index(subscript, axes)
        return self.call("codes", text).text if isinstance(subscript, Axis) and axes else text

    def _print_Pow(self, power: Pow) -> Code:
        if power.exp is S.Half:
            return self.call("sqrt", self(self.convert_operand(power.base)))
        return super()._print_Pow(power)

    def _print_function(self, name: str, expr: Basic) -> Code:
        if isinstance(expr, Reduce) or name in ("polygamma", "Tensor", "Where"):
            return super()._print_function(name, expr)
        arguments = tuple(map(self.convert_operand, expr.args))
        return super()._print_function(name, expr if arguments == expr.args else Basic(*arguments))

"""Expressions as source text for NumPy, and for libraries that index and broadcast as it does."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar

from sympy import Basic, Expr, Mul, S, log

from derive.codegen.lowering.sharing import group_by_axes
from derive.codegen.names import Names
from derive.codegen.program import Let
from derive.codegen.source.printer import Code, Precedence, Printer
from derive.ir.axes import Axis
from derive.ir.reductions import Determinant, LinearSolve, Mahalanobis, Reduce, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, Subscript

Axes = tuple[Axis, ...]

_UFUNCS = ["exp", "log", "sqrt", "sign", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
_INVERSES = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]

# The functions of `runtime.logspace`, which PyTorch and JAX share with NumPy.
LOG_SPACE: Mapping[str, str] = {
    "ScaledExp": "scaled_exp({0}, {1})",
    "ExpRemainder": "exp_remainder({0})",
    "LogAddExp": "log_add_exp({0}, {1})",
    "Log1mExp": "log1mexp({0})",
    "InverseCloglogLog": "inverse_cloglog_log({0})",
    "LogSoftplus": "log_softplus({0})",
    "LogCauchyCdf": "log_cauchy_cdf({0})",
    "LogScaledBessel": "log_scaled_bessel({0})",
    "LogScaledNormalCdf": "log_scaled_normal_cdf({0})",
    "Quotient": "(({0}) / ({1}))",
}

# A lower-case name that is not NumPy's or SciPy's is a function of `numeric.runtime`.
NUMPY: Mapping[str, str] = {
    **{name: f"np.{name}({{0}})" for name in _UFUNCS},
    **{f"a{name}": f"np.arc{name}({{0}})" for name in _INVERSES},
    **LOG_SPACE,
    "atan2": "np.arctan2({0}, {1})",
    "cot": "(1 / np.tan({0}))",
    "sec": "(1 / np.cos({0}))",
    "csc": "(1 / np.sin({0}))",
    "sech": "(1 / np.cosh({0}))",
    "coth": "(1 / np.tanh({0}))",
    "Abs": "np.abs({0})",
    "ceiling": "np.ceil({0})",
    "Mod": "np.mod({0}, {1})",
    "Min": "np.minimum({0}, {1})",
    "Max": "np.maximum({0}, {1})",
    "Piecewise": "np.where({0}, {1}, {2})",
    "ITE": "np.where({0}, {1}, {2})",
    "Indicator": "np.float64({0})",
    "Not": "np.logical_not({0})",
    "BooleanTrue": "True",
    "BooleanFalse": "False",
    "Pi": "np.pi",
    "EulerGamma": "np.euler_gamma",
    "Infinity": "np.inf",
    "NegativeInfinity": "(-np.inf)",
    "NaN": "np.nan",
    "Log1p": "np.log1p({0})",
    "Expm1": "np.expm1({0})",
    "Sigmoid": "sigmoid({0})",
    "Softplus": "softplus({0})",
    "gamma": "special.gamma({0})",
    "loggamma": "special.gammaln({0})",
    "polygamma": "polygamma({0}, {1})",
    "factorial": "special.gamma({0} + 1)",
    "binomial": "special.binom({0}, {1})",
    "beta": "special.beta({0}, {1})",
    "zeta": "special.zeta({0})",
    "besseli": "special.iv({0}, {1})",
    "erf": "special.erf({0})",
    "erfc": "special.erfc({0})",
    "LambertW": "special.lambertw({0}).real",
    "WrightOmega": "special.wrightomega({0})",
    "NormalCdf": "special.ndtr({0})",
    "GammaCdf": "special.gammainc({0}, {1})",
    "BetaCdf": "special.betainc({0}, {1}, {2})",
    "BetaCdfDerivative": "differentiate_beta_cdf({0}, {1}, {2}, {3}, {4})",
    "XLogY": "special.xlogy({0}, {1})",
    "XLog1pY": "special.xlog1py({0}, {1})",
    "LogNormalCdf": "special.log_ndtr({0})",
    "LogBessel": "log_bessel({0}, {1})",
    "BesselRatio": "bessel_ratio({0}, {1})",
    "BesselRatioDerivative": "bessel_slope({0}, {1})",
    "LogGammaTail": "log_gamma_tail({0}, {1}, {2}, {3})",
    "LogGammaHazard": "evaluate_gamma_tail({0}, {1}, {2})[1]",
    "MillsRemainder": "mills_remainder({0})",
    "InverseMillsRatio": "inverse_mills_ratio({0})",
    "LogSoftplusDerivative": "log_softplus_derivative({0})",
    "LogCauchyCdfDerivative": "log_cauchy_cdf_derivative({0})",
    "LogScaledBesselDerivative": "log_scaled_bessel_derivative({0})",
    "CauchyCdf": "np.exp(log_cauchy_cdf({0}))",
    "SaturatingExp": "np.exp({0})",
    "Square": "np.square({0})",
    "Stirling": "stirling({0}, {1})",
    "SoftAbs": "soft_abs({0}, {1})",
    "SoftSign": "(({0}) / soft_abs({0}, {1}))",
    # A reduction gets its summand and the position of the axis.
    "ReduceSum": "np.sum({0}, axis={1})",
    "ReduceMean": "np.mean({0}, axis={1})",
    "ReduceProduct": "np.prod({0}, axis={1})",
    "ReduceMax": "np.max({0}, axis={1})",
    "ReduceMin": "np.min({0}, axis={1})",
    "LogSumExp": "special.logsumexp({0}, axis={1})",
    "length": "{0}.shape[{1}]",
    "codes": "{0}.astype(np.intp)",
    "positions": "np.arange({0})",
    "transpose": "np.transpose({0}, {1})",
    "diagonal": "np.diagonal({0})",
    "solve": "np.linalg.solve({0}, ({1})[..., None])[..., 0]",  # For vectors along the last axis.
    "log_determinant": "log_determinant({0})",
    "mahalanobis": "mahalanobis({0}, {1})",  # Of vectors along the last axis, and a matrix.
}


class ArrayPrinter(Printer):
    """Prints a value as an array with one axis for each free index, those of samples first."""

    target: ClassVar[str] = "numpy"
    functions: ClassVar[Mapping[str, str]] = NUMPY
    assigns: ClassVar[str] = "="

    def __init__(
        self, names: Names, samples: Collection[Axis] = (), lagged: Iterable[Gather] = ()
    ) -> None:
        super().__init__(names)
        self.samples = samples
        self._lagged = {(e.base, e.lag): names.make_unique(f"{e.base}_lag{e.lag}") for e in lagged}
        self._axes: Axes = ()

    def print_array(self, expr: Basic, axes: Sequence[Axis] | None = None) -> Code:
        """`expr` so that it broadcasts along `axes`, which by default are its own."""
        outer = self._axes
        self._axes = self.order_axes(get_free_axes(expr)) if axes is None else tuple(axes)
        try:
            return self.print_code(expr)
        finally:
            self._axes = outer

    def format_assignment(self, let: Let) -> str:
        axes = let.symbol.axes if isinstance(let.symbol, Gather) else ()
        return self.assign(self.names[let.symbol], self.print_array(let.value, axes).text)

    def assign(self, name: str, value: str) -> str:
        return f"{name} {self.assigns} {value}"

    def print_text(self, expr: Basic) -> str:
        return self.print_array(expr).text

    def format_result(self, value: Expr) -> str:
        """Return an array with its axes as declared, and any other value as `text` does."""
        is_declared = isinstance(value, Gather) and value.axes == value.subscripts
        return self.print_array(value, value.axes if is_declared else None).text

    def order_axes(self, axes: Iterable[Axis]) -> Axes:
        return tuple(sorted(axes, key=lambda index: (index not in self.samples, index.name)))

    def get_identifier(self, element: Gather) -> str:
        """The array that holds an element. The earlier values of a series have one of their own."""
        return self._lagged[element.base, element.lag] if element.lag else self.names[element]

    def split_matrix_product(self, total: Reduce) -> tuple[Code, Code] | None:
        """A sum of products as the two sides of `@`, if it has that form."""
        index, axes = total.axis, self.order_axes(get_free_axes(total))
        groups = group_by_axes(total.body)
        sides = [groups.pop(frozenset((index, axis)), None) for axis in axes]
        vector = Mul(groups.pop(frozenset((index,)), S.One), groups.pop(frozenset(), S.One))
        if groups or None in sides or len(sides) not in (1, 2):
            return None
        if len(sides) == 2:
            left, right = sides[0] * vector, self.print_array(sides[1], (index, axes[1]))
            return self.print_array(left, (axes[0], index)), right
        if index not in get_free_axes(vector):
            return None
        return self.print_array(sides[0], (axes[0], index)), self.print_array(vector)

    def _align(self, code: Code, own: Axes) -> Code:
        """An array whose axes are `own`, arranged to broadcast along the axes being printed."""
        expected = [axis for axis in self._axes if axis in own]
        if tuple(expected) != own:
            order = str(tuple(map(own.index, expected)))
            flipped = Code(f"{code.parenthesize(Precedence.ATOM)}.T")
            code = flipped if len(own) == 2 else self.call("transpose", code.text, order)
        spanned = self._axes[self._axes.index(expected[0]) :] if expected else ()
        if len(spanned) == len(own):
            return code
        slots = ", ".join(":" if axis in own else "None" for axis in spanned)
        return Code(f"{code.parenthesize(Precedence.ATOM)}[{slots}]")

    def _print_Axis(self, index: Axis) -> Code:
        return self._align(self.call("positions", self(index.size)), (index,))

    def _print_Gather(self, element: Gather) -> Code:
        code, own = Code(self.get_identifier(element)), element.axes
        if _needs_broadcast_indices(element):
            own = self.order_axes(element.free_axes)
            indices = (self._index(each, own) for each in element.subscripts)
            code = Code(f"{code.text}[{', '.join(indices)}]")
        elif len(own) < len(element.subscripts):
            code = Code(f"{code.text}[{', '.join(map(self._index, element.subscripts))}]")
            own = _get_result_axes(element)
        if len(own) == 2 and own[0] == own[1]:
            code, own = self.call("diagonal", code.text), own[:1]
        return self._align(code, own)

    def _index(self, subscript: Subscript, axes: Axes | None = None) -> str:
        """Print a subscript. With `axes`, a whole axis is an index array that broadcasts."""
        if isinstance(subscript, Gather):
            return self.call(
                "codes", self.print_array(subscript, axes).parenthesize(Precedence.ATOM)
            ).text
        if isinstance(subscript, Axis):
            return ":" if axes is None else self.print_array(subscript, axes).text
        return str(subscript)

    def _print_function(self, name: str, expr: Basic) -> Code:
        if isinstance(expr, Reduce):
            return self._align(self._print_reduction(expr), self.order_axes(get_free_axes(expr)))
        if isinstance(expr, log) and isinstance(expr.args[0], Determinant):
            return self._log_determinant(expr.args[0])
        return super()._print_function(name, expr)

    def _print_reduction(self, aggregate: Reduce) -> Code:
        body, index = aggregate.body, aggregate.axis
        if isinstance(aggregate, ReduceSum):
            if index not in get_free_axes(body):
                return self.print_array(index.size * body)
            if sides := self.split_matrix_product(aggregate):
                left, right = (side.parenthesize(Precedence.POWER) for side in sides)
                return Code(f"{left} @ {right}", Precedence.PRODUCT)
        axes = self.order_axes(get_free_axes(body))
        summand = self.print_array(body).text
        return self.call(type(aggregate).__name__, summand, str(axes.index(index)))

    def _log_determinant(self, determinant: Determinant) -> Code:
        own = self.order_axes(get_free_axes(determinant))
        matrix = self.print_array(determinant.body, (*own, *determinant.binds)).text
        return self._align(self.call("log_determinant", matrix), own)

    def _print_Determinant(self, determinant: Determinant) -> Code:
        return self.call("exp", self._log_determinant(determinant).text)

    def _print_Mahalanobis(self, distance: Mahalanobis) -> Code:
        own = self.order_axes(get_free_axes(distance))
        matrix: Expr = distance.args[3]
        vectors = self.print_array(distance.body, (*own, distance.axis)).text
        code = self.call(
            "mahalanobis", vectors, self.print_array(matrix, (*own, *distance.binds)).text
        )
        return self._align(code, own)

    def _print_LinearSolve(self, solved: LinearSolve) -> Code:
        own = (*self.order_axes(get_free_axes(solved) - {solved.axis}), solved.axis)
        matrix = self.print_array(solved.matrix, (*own, *solved.binds)).text
        return self._align(self.call("solve", matrix, self.print_array(solved.body, own).text), own)


def _needs_broadcast_indices(entry: Gather) -> bool:
    """Whether slices cannot express `entry`, since its subscripts repeat or mix their axes."""
    if not entry.labels:
        return len(entry.axes) > 2 and len(set(entry.axes)) < len(entry.axes)
    label_axes = {label.free_axes for label in entry.labels}
    has_repeats = len(entry.free_axes) != len(entry.axes) + 1
    return has_repeats or len(label_axes) > 1 or len(label_axes.pop()) != 1


def _get_result_axes(entry: Gather) -> Axes:
    """Return the axes of an indexed array, in NumPy's order.

    Those of the labels stand where the labels did, or first if a whole axis lies between indices.
    """
    if not entry.labels:
        return entry.axes
    indexed = [k for k, each in enumerate(entry.subscripts) if not isinstance(each, Axis)]
    start = indexed[0] if indexed[-1] - indexed[0] < len(indexed) else 0
    return (*entry.axes[:start], *entry.labels[0].free_axes, *entry.axes[start:])

"""The R target: a closed form in base R."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from sympy import Basic, Symbol

from derive.codegen.backends.closed import lower_closed_form
from derive.codegen.backends.listing import Listing
from derive.codegen.program import LabelGroup, Program
from derive.codegen.source.arrays import Axes
from derive.codegen.source.layout import WIDTH, format_comment, quote
from derive.codegen.source.printer import Code, Precedence
from derive.codegen.source.standalone import read_helpers, select_helpers
from derive.derivation import Derivation
from derive.ir.axes import Axis
from derive.ir.reductions import LinearSolve, Mahalanobis, Reduce, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

_KEYWORDS = {
    *("if", "else", "repeat", "while", "function", "for", "in", "next", "break"),
    *("TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
}
_SAME_NAMES = ["exp", "log", "sqrt", "sign", "floor", "ceiling", "gamma", "factorial"]
_CIRCULAR = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_REDUCTIONS = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceProduct": "prod",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "LogSumExp": "log_sum_exp",
}
_FUNCTIONS = {
    **{
        name: f"{name}({{0}})" for name in (*_SAME_NAMES, *_CIRCULAR, *(f"a{f}" for f in _CIRCULAR))
    },
    **{name: f"{function}({{0}})" for name, function in _REDUCTIONS.items()},
    "atan2": "atan2({0}, {1})",
    "Abs": "abs({0})",
    "Mod": "(({0}) %% ({1}))",
    "Min": "pmin({0}, {1})",
    "Max": "pmax({0}, {1})",
    "Piecewise": "select_where({0}, {1}, {2})",
    "Indicator": "(1 * ({0}))",
    "Not": "(!({0}))",
    "Finite": "is.finite({0})",
    "BooleanTrue": "TRUE",
    "BooleanFalse": "FALSE",
    "Pi": "base::pi",
    "EulerGamma": "(-digamma(1))",
    "Infinity": "Inf",
    "NegativeInfinity": "(-Inf)",
    "NaN": "NaN",
    "Log1p": "log1p({0})",
    "Expm1": "expm1({0})",
    "Sigmoid": "plogis({0})",
    "Softplus": "(-plogis(-({0}), log.p = TRUE))",
    "loggamma": "lgamma({0})",
    "polygamma": "psigamma({1}, {0})",
    "binomial": "choose({0}, {1})",
    "beta": "beta({0}, {1})",
    "besseli": "besselI({1}, {0})",
    "erf": "(sign({0}) * pchisq(2 * ({0})^2, 1))",
    "erfc": "(2 * pnorm(-sqrt(2) * ({0})))",
    "LambertW": "lambert_w({0})",
    "WrightOmega": "wright_omega({0})",
    "NormalCdf": "pnorm({0})",
    "LogNormalCdf": "pnorm({0}, log.p = TRUE)",
    "GammaCdf": "pgamma({1}, {0})",
    "positions": "(seq_len({0}) - 1)",
    "diagonal": "diag({0})",
    "log_determinant": "log_determinant({0})",
    "solve": "solve_rows({0}, {1})",
    "rows": "trim_rows({0}, {1}, {2})",
    "list": "list({0})",
}


class _Listing(Listing):
    """R has no broadcasting: a vector is recycled along the first axis, or repeated explicitly."""

    target: ClassVar[str] = "r"
    functions: ClassVar[Mapping[str, str]] = _FUNCTIONS
    operators: ClassVar[Mapping[str, str]] = {"**": "^"}
    assigns: ClassVar[str] = "<-"
    check_template: ClassVar[str] = "{function}({holds},\n{message})"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._levels = {
            group: self.names.make_unique(f"levels_of_{group.arrays[0].base}")
            for group in program.label_groups
        }

    def format_argument(self, symbol: Symbol) -> str:
        return _quote_name(get_name(symbol))

    def call(self, name: str, *arguments: str) -> Code:
        if name == "length":
            array, axis = arguments[0], int(arguments[1])
            return Code(
                (f"NROW({array})", f"NCOL({array})", f"dim({array})[{axis + 1}]")[min(axis, 2)]
            )
        return super().call(name, *arguments)

    def write_label_group(self, group: LabelGroup) -> Iterator[str]:
        levels, size = self._levels[group], group.axis.size
        arrays = list(map(self.format_argument, group.arrays))
        vectors = self.find_level_constants(group)
        if group.accepts_text:
            labels = [f"{array} = {array}" for array in arrays]
        else:
            labels = [
                f"{self.format_argument(a)} = {self.as_array(a, len(a.axes))}" for a in group.arrays
            ]
        arguments = [
            self.format_list(labels),
            self.format_argument(size) if size.is_Symbol else self(size),
            str(group.is_encoded).upper(),
            *map(self.format_argument, vectors[:1]),
        ]
        yield self.assign(levels, f"find_levels({', '.join(arguments)})")
        yield from (self.assign(each, f"encode_labels({each}, {levels})") for each in arrays)
        for vector in vectors:
            name = self.format_argument(vector)
            yield self.assign(name, f"order_by_level({quote(vector.base)}, {name}, {levels})")
        if size.is_Symbol:
            yield self.assign(self(size), f"length({levels})")

    def format_levels(self, axes: Sequence[Axis]) -> str:
        return self.format_list(
            f"{self.format_argument(group.arrays[0])} = {self._levels[group]}" if group else "NULL"
            for group in map(self.program.find_label_group, axes)
        )

    def format_results(self) -> dict[str, str]:
        results = super().format_results()
        for name, value in self.program.results.items():
            axes = value.axes if isinstance(value, Gather) else ()
            if any(map(self.program.find_label_group, axes)):
                results[name] = f"set_level_names({results[name]}, {self.format_levels(axes)})"
        return results

    def _align(self, code: Code, own: Axes) -> Code:
        if own == self._axes or (len(own) < 2 and own == self._axes[: len(own)]):
            return code
        sizes = [self(axis.size) for axis in self._axes]
        if len(sizes) > 2:
            axes = ", ".join(str(self._axes.index(axis) + 1) for axis in own)
            return Code(f"broadcast_to({code.text}, c({axes}), c({', '.join(sizes)}))")
        if len(own) == 2:
            return Code(f"t({code.text})")
        return Code(f"matrix({code.text}, {', '.join(sizes)}, byrow = TRUE)")

    def _print_Gather(self, element: Gather) -> Code:
        array, subscripts, own = self.get_identifier(element), element.subscripts, element.axes
        if len(own) == len(subscripts) <= 2:
            return super()._print_Gather(element)
        rows = {label.free_axes for label in element.labels}
        if len(element.free_axes) != len(own) + bool(rows) or len(rows) > 1:
            return self._index_elementwise(element)
        if len(own) == len(subscripts):
            return self._align(Code(array), own)
        codes = {k: each for k, each in enumerate(subscripts, 1) if not isinstance(each, Axis)}
        texts = [
            str(each) if isinstance(each, int) else self.print_text(each) for each in codes.values()
        ]
        if len(subscripts) == 1:
            index = subscripts[0] + 1 if isinstance(subscripts[0], int) else f"{texts[0]} + 1"
            text = f"{array}[{index}]"
        else:
            axes = ", ".join(map(str, codes))
            text = f"gather_rows({array}, c({axes}), {self.format_list(texts)})"
        if own and not rows:  # Drop the axis of the single row.
            shape = ", ".join(self(axis.size) for axis in own)
            text = f"as.vector({text})" if len(own) == 1 else f"array({text}, c({shape}))"
        return self._align(Code(text), (*(rows.pop() if rows else ()), *own))

    def _index_elementwise(self, element: Gather) -> Code:
        """Print an entry whose subscripts repeat an axis, with one index for each result entry."""
        own = self.order_axes(element.free_axes)
        shape = f"c({', '.join(self(axis.size) for axis in own)})"
        indices = (
            str(each)
            if isinstance(each, int)
            else f"c(array({self.print_array(each, own).text}, {shape}))"
            for each in element.subscripts
        )
        text = f"{self.get_identifier(element)}[cbind({', '.join(indices)}) + 1]"
        return self._align(Code(f"array({text}, {shape})" if own[1:] else text), own)

    def _print_LinearSolve(self, solved: LinearSolve) -> Code:
        batch = self.order_axes(get_free_axes(solved) - {solved.axis})
        if len(batch) > 1:
            raise self.build_unsupported_error("linear systems along two axes")
        own = (*batch, solved.axis)
        is_batched = get_free_axes(solved.matrix).intersection(batch)
        matrix = self.print_array(
            solved.matrix, (*(own if is_batched else own[-1:]), *solved.binds)
        ).text
        right = self.print_array(solved.body, own).text
        if batch and not get_free_axes(solved.body).issuperset(own):
            right = f"matrix({right}, {', '.join(self(axis.size) for axis in own)})"
        return self._align(self.call("solve", matrix, right), own)

    def _print_Mahalanobis(self, distance: Mahalanobis) -> Code:
        return self.print_code(
            ReduceSum(distance.body * LinearSolve(*distance.args), distance.axis)
        )

    def _print_function(self, name: str, expr: Basic) -> Code:
        if name in ("Min", "Max"):  # The result has the shape of the first argument.
            expr = Basic(*sorted(expr.args, key=lambda each: -len(get_free_axes(each))))
        return super()._print_function(name, expr)

    def _print_reduction(self, aggregate: Reduce) -> Code:
        if isinstance(aggregate, ReduceSum) and (sides := self.split_matrix_product(aggregate)):
            product = " %*% ".join(side.parenthesize(Precedence.ATOM) for side in sides)
            return Code(
                f"drop({product})" if len(get_free_axes(aggregate)) == 1 else f"({product})"
            )
        axes = self.order_axes(get_free_axes(aggregate.body))
        if len(axes) < 2 or aggregate.axis not in axes:
            return super()._print_reduction(aggregate)
        margins = ", ".join(str(k) for k, axis in enumerate(axes, 1) if axis != aggregate.axis)
        function = _REDUCTIONS[type(aggregate).__name__]
        return Code(f"apply({self.print_array(aggregate.body).text}, c({margins}), {function})")


def write(derivation: Derivation) -> str:
    helpers = read_helpers(__name__, "helpers.R")
    listing = _Listing(lower_closed_form(derivation, "r", {*_KEYWORDS, *helpers}))
    program = listing.program
    arguments = [*map(listing.format_argument, program.inputs)]
    arguments += [f"{listing.format_argument(size)} = NULL" for size in program.labels]
    results = (f"{_quote_name(name)} = {text}" for name, text in listing.format_results().items())
    statements = listing.write_statements([listing.format_list(results)])
    body = "\n".join(map(_indent_statement, statements))
    function = f"estimate <- function({', '.join(arguments)}) {{\n{body}\n}}"
    # `local` keeps the helpers out of the caller's global environment.
    parts = "\n\n".join([function, *select_helpers(function, helpers), "estimate"])
    enclosed = re.sub(r"(?m)^(?=.)", "  ", parts)
    return f"{format_comment(program.heading, '#')}\n\nestimate <- local({{\n{enclosed}\n}})\n"


def _quote_name(name: str) -> str:
    is_syntactic = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and name not in _KEYWORDS
    return name if is_syntactic else f"`{quote(name)[1:-1].replace('`', '')}`"


def _indent_statement(statement: str) -> str:
    """Indent `statement`, with a check's message on its own line if the two exceed the width."""
    separator = " " if len(statement) < WIDTH - 4 else "\n    "
    return f"  {statement}".replace("\n", separator).rstrip()

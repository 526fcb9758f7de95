"""The function of a loss, as a `Listing` whose inputs may have a row for each observation."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Expr, Symbol

from derive.codegen.backends.jax import JaxListing
from derive.codegen.backends.listing import Listing
from derive.codegen.backends.tensors.module import TensorListing
from derive.codegen.backends.torch import TorchListing
from derive.codegen.backends.writer import write_aliases
from derive.codegen.losses.lowering import ROWS, LossLowering
from derive.codegen.losses.rewriting import TakeAtLabel
from derive.codegen.program import Let
from derive.codegen.source.layout import format_source, indent_lines, quote
from derive.codegen.source.printer import Code
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

RESERVED_WORDS = {"loss", "loss_and_gradient", "shapes", "average", "named", "valid", "total"}
RESERVED_WORDS |= {"dict", "float", "len", "list", "range", "str", "tuple", "l", "O", "I"}


class LossListing(Listing):
    """Sizes come from the shapes of the arguments, so a batch need not have every level."""

    def __init__(self, lowering: LossLowering) -> None:
        super().__init__(lowering.program)
        self.lowering = lowering

    def write_function(self, name: str, return_type: str, summary: str, body: list[str]) -> str:
        arguments = ", ".join(f"{self.names[each]}: Any = None" for each in self.program.inputs)
        signature = f"def {name}({arguments}, **named: Any) -> {return_type}:"
        preamble = [f'"""{summary}"""', *write_aliases(self.names, self.program.inputs)]
        return format_source([signature, *indent_lines([*preamble, *self.write_statements(body)])])

    def write_inputs(self) -> Iterator[str]:
        inputs = self.program.inputs
        yield f"shapes = Shapes(named, {quote(', '.join(map(get_name, inputs)))})"
        yield from self.write_label_encoding()
        yield from (f"{self.names[each]} = {self._format_input(each)}" for each in inputs)
        yield from (f"{self(size)} = {_format_size(size)}" for size in self.lowering.sizes)
        yield from map(self.format_check, self.lowering.input_checks)

    def write_label_encoding(self) -> Iterator[str]:
        """Yield the statements that convert labels to codes. By default they are codes already."""
        yield from ()

    def format_row_count(self) -> str:
        return " + ".join(self(rows.size) for rows in self.lowering.samples)

    def _format_input(self, symbol: Symbol) -> str:
        model, name, array = self.lowering.model, quote(get_name(symbol)), self.names[symbol]
        sizes = [axis.size for axis in symbol.axes] if isinstance(symbol, Gather) else []
        axes = [str(size) if size.is_number else quote(str(size)) for size in sizes]
        method = "bind"
        if symbol in model.constants and len(axes) == 1:
            return f"as_vector({name}, {array}, {_format_size(sizes[0])})"
        if symbol in model.data and get_name(symbol) in self.lowering.batched:
            method, axes = "bind_draws", [quote(str(ROWS.size)), *axes]
        elif get_name(symbol) in self.lowering.batched:
            rows = self.lowering.find_sample(symbol)
            lag = max((each.lag for each in self.program.samples if each.axis == rows), default=0)
            row_count = _format_size(rows.size) + f" - {lag}" * bool(lag) if rows else "1"
            method, axes = "bind_batch", [row_count, *axes]
        return f"shapes.{method}({', '.join([name, f'read_finite({name}, {array})', *axes])})"

    def _print_TakeAtLabel(self, entry: TakeAtLabel) -> Code:
        code = Code(
            f"take_at_labels({self.print_text(entry.body)}, {self.print_text(entry.args[2])})"
        )
        return self._align(code, self.order_axes(get_free_axes(entry)))


class TensorLossListing(LossListing, TensorListing):
    """The library's automatic differentiation gives the gradient."""

    def write_loss(self, return_type: str) -> str:
        steps, sums = list(self.program.steps), []
        for summand in self.lowering.iter_summands(with_gradient=False, masked=True):
            name = self.names.make_unique("penalty" if summand.is_prior else "row_losses")
            steps += [*summand.lets, Let(Gather(name, summand.rows), summand.value)]
            size = None if summand.is_prior else self(summand.rows.size)
            sums.append(f"{size} * {name}.mean()" if size else f"{name}.sum()")
        self.program = replace(self.program, steps=tuple(steps))
        average = f"({' + '.join(sums)}) / ({self.format_row_count()})"
        result = self.return_template.format(average if sums[1:] else f"{name}.mean()")
        summary = "Return the average loss, as a differentiable scalar."
        return self.write_function("loss", return_type, summary, [f"return {result}"])


class TorchLossListing(TensorLossListing, TorchListing): ...


class JaxLossListing(TensorLossListing, JaxListing): ...


def _format_size(size: Expr) -> str:
    return str(size) if size.is_number else f"shapes.get_size({quote(str(size))})"

"""The NumPy functions of a loss: its value, and its value with the derived gradient."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from sympy import Add

from derive.algebra.labels import get_label
from derive.codegen.backends.tensors.printers import SEQUENCES
from derive.codegen.losses.listing import LossListing
from derive.codegen.losses.lowering import Derivative, Summand
from derive.codegen.losses.rewriting import split_matrix_product
from derive.codegen.program import Check
from derive.codegen.source.arrays import NUMPY
from derive.codegen.source.layout import format_dict, indent_lines, quote
from derive.codegen.source.printer import Code
from derive.codegen.source.standalone import find_identifiers
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name


class NumpyLossListing(LossListing):
    """Each term is a function of its rows, which `Average` calls in blocks that fit the cache."""

    functions: ClassVar[Mapping[str, str]] = {
        **NUMPY,
        **SEQUENCES,
        "ReduceMax": "take_largest({0}, {1})",
        "Piecewise": "select_lazily({0}, lambda: {1}, lambda: {2})",
    }

    def write_functions(self) -> str:
        value = self._write_loss("loss", "float", "Return the average loss.", with_gradient=False)
        both = self._write_loss(
            "loss_and_gradient",
            "tuple[float, dict[str, Array]]",
            "Return the average loss, and its gradient by name.",
            with_gradient=True,
        )
        return f"{value}\n\n{both}"

    def write_label_encoding(self) -> Iterator[str]:
        for group in self.program.label_groups:
            labels = {array.base: self.names[array] for array in group.arrays}
            if ragged := self.program.find_ragged_columns(group):
                columns = {column.base: self.names[column] for column in ragged}
                ((name, label),) = labels.items()
                call = f"flatten_ragged({format_dict(columns)}, {quote(name)}, {label}, None)"
                yield f"{', '.join(columns.values())}, {label}, _ = {call}"
            size = group.axis.size
            if group.accepts_text and (group.is_encoded or size.is_number):
                axis = str(size) if size.is_number else quote(str(size))
                call = f"encode_text_labels({format_dict(labels)}, shapes, {axis})"
                yield f"[{', '.join(labels.values())}] = {call}"

    def format_levels(self, axes: Sequence[Axis]) -> str:
        return self.format_list(
            f"make_level_count({quote(group.arrays[0].base)}, range({self(group.axis.size)}))"
            if group
            else "None"
            for group in map(self.program.find_label_group, axes)
        )

    def format_check(self, check: Check) -> str:
        if check.subject is None:
            return super().format_check(check)
        values = self.print_array(check.subject, self.order_axes(get_free_axes(check.holds))).text
        name, message = quote(get_name(check.subject)), quote(check.message)
        return f"require_each({self.print_text(check.holds)}, {name}, {values}, {message})"

    def _print_Add(self, terms: Add) -> Code:
        """Print softmax(z) − onehot(y) without the one-hot matrix."""
        for term in terms.args if len(self._axes) == 2 else ():
            label, rest = get_label(-term, self._axes[1]), terms - term
            if label and rest.is_Mul and get_free_axes(rest) == set(self._axes):
                return Code(f"subtract_onehot({self(rest)}, {self.print_text(label)})")
        return super()._print_Add(terms)

    def _write_loss(self, name: str, return_type: str, summary: str, with_gradient: bool) -> str:
        body = [f"average = Average({self.format_row_count()})"]
        for summand in self.lowering.iter_summands(with_gradient):
            body += self._write_summand(summand)
        parameters = ", ".join(map(quote, map(get_name, self.lowering.model.parameters)))
        gradient = f", average.get_gradient(shapes, {parameters})"
        body.append(f"return average.value{gradient * with_gradient}")
        return (
            f'@np.errstate(all="ignore")\n{self.write_function(name, return_type, summary, body)}'
        )

    def _write_summand(self, summand: Summand) -> Iterator[str]:
        rows, inputs = summand.rows, self.program.inputs
        outputs = [self.print_array(summand.value, (rows,))]
        outputs += [
            self.print_array(each.value, (rows, *each.axes)) for each in summand.derivatives
        ]
        body = [*map(self.format_assignment, summand.lets)]
        body.append(f"return {self.format_list(each.text for each in outputs)}")
        lagged = (*sample.lagged for sample in self.program.samples)
        columns = (a for a in (*inputs, *lagged) if isinstance(a, Gather) and a.axes[:1] == (rows,))
        batched = (self.names[each] for each in inputs if get_name(each) in self.lowering.batched)
        used = find_identifiers("\n".join(body))
        arrays = [
            array for array in (*map(self.get_identifier, columns), *batched) if array in used
        ]
        name = self.names.make_unique("penalty" if summand.is_prior else "row_losses")
        arguments = ", ".join(f"{array}: Array" for array in arrays)
        yield from ("", f"def {name}({arguments}) -> list[Array]:", *indent_lines(body), "")
        given = [name, self.format_list(arrays)]
        if summand.derivatives:
            given.append(
                self.format_list(self._format_target(d, rows) for d in summand.derivatives)
            )
        if not summand.is_prior:
            given.append(f"row_count={self(rows.size)}")
        yield f"average.add({', '.join(given)})"

    def _format_target(self, derivative: Derivative, rows: Axis) -> str:
        """Return the `Target` that converts the derivatives of the rows to a gradient."""
        parameter, variable, _, axes = derivative
        name, array = quote(get_name(parameter)), self.names[parameter]
        if variable == parameter and rows not in get_free_axes(parameter):
            is_batched = get_name(parameter) in self.lowering.batched
            return f"Target({name}, {array}{'[None]' * (not is_batched)}.shape)"
        if isinstance(variable, Gather):
            indices = self.format_list(self._index(s, (rows, *axes)) for s in variable.subscripts)
            return f"make_gather_target({name}, {array}.shape, {indices})"
        design, matrix = split_matrix_product(variable, {get_name(parameter)}, rows)
        arguments = (
            f"{array}.shape, {self.get_identifier(design)}, {matrix.axes.index(variable.axis)}"
        )
        return f"make_product_target({name}, {arguments})"

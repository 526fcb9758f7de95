"""The PyTorch target: a closed form that is differentiable in its data and constants."""

from sympy import Expr

from derive.codegen.backends.closed import lower_closed_form
from derive.codegen.backends.tensors.module import Library, TensorListing
from derive.codegen.backends.tensors.printers import TorchPrinter
from derive.derivation import Derivation
from derive.ir.substitution import get_free_axes

LIBRARY = Library(
    name="torch",
    array_type="torch.Tensor",
    aliases={"xp": "torch", "Array": "torch.Tensor", "special": "torch.special"},
    imports={"torch": "import torch"},
)


class TorchListing(TensorListing, TorchPrinter):
    def get_sizes(self) -> set[Expr]:
        program = self.program
        symbols = (*program.inputs, *program.results.values())
        axes = [*get_free_axes(symbol) for symbol in symbols]
        axes += [sample.axis for sample in program.samples]
        axes += [group.axis for group in program.label_groups]
        return {axis.size for axis in axes}


def write(derivation: Derivation) -> str:
    program = lower_closed_form(derivation, "torch", LIBRARY.list_reserved_words())
    summary = "Return the estimates by name, as differentiable tensors in double precision."
    return LIBRARY.write_estimator(TorchListing(program), summary)

"""Definitions of the notation that the printer introduces: x̄, x_(n), n_k and special functions."""

from collections.abc import Iterator

from sympy import Basic

from derive.algebra.sums import is_column
from derive.display import Accented, Product, Relation, Sentence, SumOver, WholeArray
from derive.ir.axes import Axis, Count
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin
from derive.ir.variables import Gather
from derive.printing import format_sentence, latex
from derive.printing.counts import expand_count

# By the name of the function's class.
_FUNCTIONS = {
    "polygamma": r"$\psi$ is the digamma function, the derivative of $\log \Gamma$",
    "NormalCdf": r"$\Phi$ is the standard normal distribution function",
    "NormalDensity": r"$\phi$ is the standard normal density",
    "Sigmoid": r"$\operatorname{sigmoid}(z) = 1/(1 + e^{-z})$",
    "GammaCdf": r"$\operatorname{P}$ is the regularised incomplete gamma function",
    "GammaCdfDerivative": r"$\operatorname{dP}$ is its derivative in the first argument",
    "BetaCdf": r"$\operatorname{betainc}(a, b, z)$ is the beta distribution function at $z$",
    "BetaCdfDerivative": (
        r"$\operatorname{dbetainc}(a, b, z, m, n)$ is its derivative of order $m$ in $a$ "
        "and $n$ in $b$"
    ),
    "besseli": "$I_0$ and $I_1$ are modified Bessel functions",
}


class Glossary:
    """Tracks which notation a page has defined."""

    def __init__(self) -> None:
        self.printed: list[Basic] = []  # The printer appends each expression that it prints.
        self._read_count = 0
        self._defined: set[str] = set()

    def define_new(self) -> list[str]:
        """Return the definitions that were not needed before the last call, and are now."""
        recent, self._read_count = self.printed[self._read_count :], len(self.printed)
        sentences = (*_iter_definitions(expr) for expr in dict.fromkeys(recent))
        new = []
        for text in map(format_sentence, sentences):
            name = text.partition(" = ")[0]  # The bound index of a definition may differ.
            if name not in self._defined:
                self._defined.add(name)
                new.append(text)
        return new


def _generalize_levels(rows: Axis) -> Axis:
    """Return `rows` at the level k instead of at any other index or label, such as g_i."""
    selections = (
        each if isinstance(each.level, int) else each._replace(level=each.axis)
        for each in rows.selections
    )
    return rows.parent.replace_selections(tuple(selections))


def _is_column_or_row(body: Basic, rows: Axis) -> bool:
    return isinstance(body, Gather) and body.subscripts[0] == rows and not body.lag


def _iter_definitions(expr: Basic) -> Iterator[Sentence]:
    if function := _FUNCTIONS.get(type(expr).__name__):
        yield function
    elif isinstance(expr, Count) and not expr.axis.outer:
        count = _generalize_levels(expr.rows).size
        yield t"{Relation(count, expand_count(count))}"
    elif isinstance(expr, ReduceMean) and _is_column_or_row(expr.body, expr.axis):
        rows = _generalize_levels(expr.axis)
        entry = expr.body.replace_axis(expr.axis, rows)
        total = SumOver(WholeArray(entry, entry.axes[1:]), rows)
        yield from _iter_definitions(rows.size)
        yield t"{Relation(Accented(entry, 'bar'), Product(1 / rows.size, total))}"
    elif isinstance(expr, ReduceMax | ReduceMin) and is_column(expr.body, expr.axis):
        operator = r"\max" if isinstance(expr, ReduceMax) else r"\min"
        if not (name := latex(expr)).startswith(operator):
            yield f"${name} = {operator}_{expr.axis.letter} {latex(expr.body)}$"

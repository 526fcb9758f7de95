"""The steps of a program, as lines of Python."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations

from sympy import Eq, Expr, Mul, Pow, Symbol, Tuple

from derive.codegen.backends.writer import ProgramWriter
from derive.codegen.lowering.sharing import group_by_axes
from derive.codegen.program import (
    Check,
    Let,
    Pass,
    Program,
    Segment,
    Solve,
    Step,
)
from derive.codegen.source.layout import indent_lines, quote
from derive.codegen.source.printer import Code
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import (
    Determinant,
    LeastSquares,
    LinearSolve,
    Mahalanobis,
    Quantile,
    Reduce,
    ReduceSum,
    UpperQuantile,
)
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

_TESTS = {"valid": "require", "exists": "require_maximum", "unique": "estimates.check_unique"}
_KERNELS = {
    "ReduceSum": "reduce_sum",
    "ReduceMean": "reduce_mean",
    "ReduceProduct": "reduce_product",
    "ReduceMax": "reduce_max",
    "ReduceMin": "reduce_min",
    "LogSumExp": "reduce_log_sum_exp",
    "LogGap": "reduce_log_gap",
}
_SEGMENTED = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "max", "ReduceMin": "min"}


class StepWriter(ProgramWriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.rows: dict[Axis, str] = {}
        self._columns: dict[Axis, list[str]] = {}
        for sample in program.samples:
            label = f"_{sample.columns[0].base}" * (len(program.samples) > 1)
            self.rows[sample.axis] = self.names.make_unique(f"rows{label}")
            self._columns[sample.axis] = list(
                map(self.get_identifier, sample.columns + sample.lagged)
            )

    def as_array(self, symbol: Symbol, dimensions: int) -> str:
        """A sample is converted block by block, as it is read."""
        if symbol in self.program.class_counts:
            return f"as_class_count({quote(get_name(symbol))}, {self.names[symbol]})"
        in_rows = any(symbol in sample.columns for sample in self.program.samples)
        reader = "as_numbers" if in_rows else "as_floats"
        return f"{reader}({quote(get_name(symbol))}, {self.names[symbol]}, {dimensions})"

    def format_levels(self, axes: Sequence[Axis]) -> str:
        """Return a list with the `LevelCount` of each of `axes`, or "" if none has levels."""
        groups = list(map(self.program.find_label_group, axes))
        sizes = (self.names[group.keyword] if group else "None" for group in groups)
        return f"[{', '.join(sizes)}]" if any(groups) else ""

    def _log_determinant(self, determinant: Determinant) -> Code:
        """Factorize each matrix of `Sigma[g_i]` once, and not once for each row."""
        if not (label := _find_matrix_label(determinant.body, determinant.binds)):
            return super()._log_determinant(determinant)
        code = f"log_determinant({self.names[determinant.body]})[{self._index(label)}]"
        return self._align(Code(code), label.axes)

    def _print_Mahalanobis(self, distance: Mahalanobis) -> Code:
        label = _find_matrix_label(distance.args[3], distance.binds)
        if not label or get_free_axes(distance) != label.free_axes:
            return super()._print_Mahalanobis(distance)
        vectors = self.print_array(distance.body, (*label.axes, distance.axis)).text
        code = f"mahalanobis({vectors}, {self.names[distance.args[3]]}, {self._index(label)})"
        return self._align(Code(code), label.axes)

    def _print_LinearSolve(self, solved: LinearSolve) -> Code:
        """Factorize a matrix that several vectors share once."""
        own = (*self.order_axes(get_free_axes(solved) - {solved.axis}), solved.axis)
        vectors = self.print_array(solved.body, own).text
        label = _find_matrix_label(solved.matrix, (solved.axis, *solved.binds))
        if label and own[:-1] == label.axes:
            arguments = f"{self.names[solved.matrix]}, {vectors}, {self._index(label)}"
        else:
            arguments = f"{self.print_array(solved.matrix, (*own, *solved.binds)).text}, {vectors}"
        return self._align(Code(f"solve_linear({arguments})"), own)

    def _print_Pow(self, power: Pow) -> Code:
        if isinstance(power.base, Gather) and power.exp in (3, 4):
            # NumPy multiplies for a square, but calls the far slower pow for these.
            base = self(power.base)
            return Code(f"({base} ** 2 * {base}{' ** 2' * (power.exp == 4)})")
        return super()._print_Pow(power)

    def write_steps(self, steps: Iterable[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Let):
                yield self.format_assignment(step)
            elif isinstance(step, Check):
                yield self._check(step)
            else:
                yield from (
                    self._write_pass(step) if isinstance(step, Pass) else self._write_search(step)
                )

    def _check(self, check: Check, in_block: bool = False) -> str:
        holds, message, subject = self.print_text(check.holds), quote(check.message), check.subject
        if subject is None:
            sizes = self.format_levels(self.order_axes(get_free_axes(check.holds)))
            return f"{_TESTS[check.kind]}({', '.join(filter(None, [holds, message, sizes]))})"
        lag = f", lag={subject.lag}" if isinstance(subject, Gather) and subject.lag else ""
        values = self.print_array(subject, self.order_axes(get_free_axes(check.holds))).text
        arguments = f"{holds}, {quote(get_name(subject))}, {values}, {message}{lag}"
        return f"{'block.require' if in_block else 'require_each'}({arguments})"

    def _write_pass(self, reading: Pass) -> Iterator[str]:
        if not reading.checks + reading.statistics:
            yield f"{self.rows[reading.axis]}.require_finite()"
            return
        # Both ends of an interval of quantiles come from one selection.
        targets: dict[str, list[str]] = {}
        repeats = []  # Statistics that differ only in the letter of an axis.
        for let in reading.statistics:
            paired = isinstance(let.value, Quantile)
            slots = targets.setdefault(self._reduce(let), ["_"] * (1 + paired))
            slot = int(isinstance(let.value, UpperQuantile))
            if slots[slot] == "_":
                slots[slot] = self.names[let.symbol]
            else:
                repeats.append(f"{self.names[let.symbol]} = {slots[slot]}")
        body = [self._check(check, in_block=True) for check in reading.checks]
        body += [*map(self.format_assignment, reading.shared), f"return [{', '.join(targets)}]"]
        name = self.names.make_unique("compute_partials")
        arguments = ["block: Block", *(f"{each}: Array" for each in self._columns[reading.axis])]
        yield from (
            "",
            f"def {name}({', '.join(arguments)}) -> list[Partial]:",
            *indent_lines(body),
            "",
        )
        unpacked = [
            _format_tuple(slots) if len(slots) > 1 else slots[0] for slots in targets.values()
        ]
        yield f"{format_targets(unpacked)}{self.rows[reading.axis]}.reduce({name})"
        yield from repeats

    def _reduce(self, let: Let) -> str:
        """Return the call that gives one block's partial result of a statistic."""
        statistic, kind = let.value, type(let.value).__name__
        inner = let.symbol.axes[len(let.segments) :] if isinstance(let.symbol, Gather) else ()
        if isinstance(statistic, LeastSquares):
            return self._format_least_squares(statistic, inner, let.segments)
        if not (let.segments or (inner and kind in ("LogGap", "LowerQuantile", "UpperQuantile"))):
            return self._format_kernel_call(statistic)
        segments, axes = self._format_segments(let.segments), (statistic.axis, *inner)
        if kind in _SEGMENTED:
            values = self.print_array(statistic.body, axes).text
            return f"{segments}.{_SEGMENTED[kind]}({values}, {len(axes)})"
        operands = (statistic.body, *statistic.args[2:])
        arguments = ", ".join(self._format_operand(each, axes) for each in operands)
        if isinstance(statistic, Quantile):
            return f"{segments}.map(select_level_quantiles, [{arguments}], vector_axis=0)"
        if kind not in _KERNELS:
            raise self.build_unsupported_error(f"{kind} for each level")
        return f"{segments}.map({_KERNELS[kind]}, [{arguments}])"

    def _format_segments(self, segments: Sequence[Segment]) -> str:
        pairs = (
            f"({self.print_text(code)}, {self.print_text(axis.size)})" for code, axis in segments
        )
        return f"Segments(block, [{', '.join(pairs)}])"

    def _format_operand(self, operand: Expr, axes: Sequence[Axis]) -> str:
        return f"({self.print_array(operand, axes).text}, {len(axes)})"

    def _format_least_squares(
        self, statistic: LeastSquares, inner: Sequence[Axis], segments: Sequence[Segment]
    ) -> str:
        y, rows, matrix, weight, penalty, centre = statistic.args
        (column,) = get_free_axes(matrix) - get_free_axes(y) - get_free_axes(weight) - {rows}
        outputs = [axis for axis in inner if axis != column]
        shares_design = get_free_axes(Tuple(matrix, weight, penalty)).isdisjoint(outputs)
        if not segments and shares_design and inner[0] == column and len(outputs) < 2:
            orders = [(rows, *outputs), (rows, column), (rows,), (column,), inner]
            operands = zip((y, matrix, weight, penalty, centre), orders, strict=True)
            arguments = ", ".join(self.print_array(*each).text for each in operands)
            return f"least_squares(block, {arguments})"
        scalar, vector = (rows, *outputs), (rows, *outputs, column)
        pairs = [
            (y, scalar),
            (matrix, vector),
            (weight, scalar),
            (penalty, vector),
            (centre, vector),
        ]
        arguments = ", ".join(self._format_operand(*pair) for pair in pairs)
        position = len(segments) + inner.index(column)
        call = f"map(solve_level_least_squares, [{arguments}], vector_axis={position})"
        return f"{self._format_segments(segments)}.{call}"

    def _format_kernel_call(self, statistic: Reduce) -> str:
        body, kind = statistic.body, type(statistic).__name__
        if isinstance(statistic, Quantile) and not get_free_axes(statistic):
            weighted = statistic.axis in get_free_axes(statistic.weight)
            parts = (body, statistic.level, *(statistic.weight,) * weighted)
            return f"select_quantiles(block, {', '.join(map(self.print_text, parts))})"
        if kind not in _KERNELS:
            raise self.build_unsupported_error(kind)
        if not get_free_axes(body):  # Stabilizing may cancel all the data in a summand.
            values = f"({self.print_text(body)}) * np.ones(len(block.row_indices))"
            return f"{_KERNELS[kind]}(block, {values})"
        if not get_free_axes(statistic):
            return f"{_KERNELS[kind]}(block, {self.print_text(body)})"
        if isinstance(statistic, ReduceSum):
            if counted := _match_label_count(body):
                labels, size = self.print_text(counted[0]), self.print_text(counted[1].size)
                return f"count_labels(block, {labels}, {size})"
            if sides := self.split_matrix_product(statistic):
                return f"reduce_dot(block, {sides[0].text}, {sides[1].text})"
            if call := self._format_outer_product(statistic) or self._format_batched(statistic):
                return call
        return f"{_KERNELS[kind]}(block, {self.print_text(body)}, axis=0)"

    def _format_outer_product(self, statistic: Reduce) -> str | None:
        """Return Σ_i A_ijk B_ilm as one matrix product, with the most balanced such split."""
        rows, axes = statistic.axis, self.order_axes(get_free_axes(statistic))
        groups = group_by_axes(statistic.body)
        for left in (*combinations(axes, size) for size in range(len(axes) // 2, 0, -1)):
            sides = [(rows, *left), (rows, *(axis for axis in axes if axis not in left))]
            first = [key for key in groups if key.issubset(sides[0])]
            parts = [Mul(*map(groups.get, keys)) for keys in (first, groups.keys() - first)]
            if list(map(get_free_axes, parts)) == list(map(frozenset, sides)):
                operands = (self.print_array(*pair).text for pair in zip(parts, sides, strict=True))
                order = [(sides[0][1:] + sides[1][1:]).index(axis) for axis in axes]
                return f"reduce_outer(block, {', '.join(operands)}, {order})"
        return None

    def _format_batched(self, statistic: Reduce) -> str | None:
        """Return Σ_i A_ikj B_ikl as one matrix product for each k."""
        rows, axes = statistic.axis, self.order_axes(get_free_axes(statistic))
        groups = group_by_axes(statistic.body)
        for batch, first, second in permutations(axes) if len(axes) == 3 else ():
            sides = (rows, batch, first), (rows, batch, second)
            if all(frozenset(side) in groups for side in sides):
                right = groups[frozenset(sides[1])]
                if get_free_axes(left := statistic.body / right) == set(sides[0]):
                    pairs = zip((left, right), sides, strict=True)
                    operands = ", ".join(self.print_array(*pair).text for pair in pairs)
                    order = list(map((batch, first, second).index, axes))
                    return f"reduce_batched_outer(block, {operands}, {order})"
        return None

    @abstractmethod
    def _write_search(self, search: Solve) -> Iterator[str]:
        """Yield the lines of a numerical search."""


def _find_matrix_label(matrix: Expr, axes: Sequence[Axis]) -> Gather | None:
    """Return the g_i of `Sigma[g_i, j, l]`, where j and l are `axes`."""
    if isinstance(matrix, Gather) and matrix.labels and matrix.subscripts[1:] == tuple(axes):
        return matrix.labels[0] if not matrix.labels[0].labels else None
    return None


def _match_label_count(body: Expr) -> tuple[Gather, Axis] | None:
    """The labels and the axis of their categories, if `body` is 1{y_i = k}."""
    if isinstance(body, Indicator) and isinstance(body.args[0], Eq):
        for labels, axis in (body.args[0].args, body.args[0].args[::-1]):
            if isinstance(labels, Gather) and isinstance(axis, Axis):
                return labels, axis
    return None


def _format_tuple(parts: Sequence[str]) -> str:
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def format_targets(names: Sequence[str]) -> str:
    """The left side of an assignment that unpacks a list."""
    return f"{_format_tuple(names) if len(names) == 1 else ', '.join(names)} = " if names else ""

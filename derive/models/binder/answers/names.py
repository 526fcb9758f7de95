"""The symbols of an answer: the model's variables, and the conventional names of statistics."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from sympy import Eq, Expr, Mul, S, Symbol, sqrt

from derive.errors import DeriveError, suggest_name
from derive.ir.axes import Axis, Position
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, Subscript, get_name
from derive.models.binder.answers.choices import Choices
from derive.models.binder.plates import get_group_label
from derive.models.binder.syntax.spelling import CONSTANTS
from derive.models.model import Model
from derive.syntax import tree

_ESTIMATE_MARKS = frozenset(["hat", "tilde", "star"])
_DOT = tree.Symbol("·")
_MAX_RUN_LENGTH = 12


class Names:
    """Resolves symbols. An array without subscripts is its entry at the declared axes."""

    def __init__(self, model: Model, choices: Choices, node: tree.Node) -> None:
        used = {part.name for part in tree.walk(node) if isinstance(part, tree.Symbol)}
        # The index of the sums that n_k and ȳ_k abbreviate.
        self._inner_letter = next((each for each in "rsuvw" if each not in used), "row")
        self.model, self.choices = model, choices
        groups = [get_group_label(a.axes[0]) for a in model.data if a.axes[0].outer]
        named = (symbol for symbol in model.symbols if symbol not in groups)
        self.variables = {get_name(symbol).removesuffix("^2"): symbol for symbol in named}
        self.rows = list(dict.fromkeys(f.plate.parent for f in model.likelihood if f.plate))
        self.lag = max((each.lag for f in model.likelihood for each in f.lagged), default=0)
        self.target_axes: dict[str, Axis] = {}  # By the letter on the left side of the equation.
        self.unmarked_parameters: dict[Symbol, None] = {}

    def resolve(self, node: tree.Symbol) -> Expr:
        value = self._find_value(node)
        if value is None:
            value = next((Mul(*factors) for factors in self._split_run(node)), None)
        if value is None:
            known = [*self.variables, *(str(axis.size) for axis in self.rows)]
            hint = suggest_name(node.name, known) or f"the model has {', '.join(known)}"
            message = "this is neither a name in the model nor a statistic of its data"
            raise DeriveError(message, span=node.span, hint=hint)
        return value

    def find_variable(self, node: tree.Symbol) -> tuple[Symbol, tuple[tree.Node, ...]] | None:
        """Return the variable that `node` names, and those of its indices that are subscripts."""
        base = node.name.rstrip("0123456789")
        spellings = [(node.name, node.indices)]
        if base != node.name:
            spellings.append((base, (tree.Number(node.name[len(base) :]), *node.indices)))
        for name, indices in spellings:
            for count in reversed(range(len(indices) + 1)):
                full_name = "_".join([name, *map(_get_text, indices[:count])])
                if full_name in self.variables:
                    return self.variables[full_name], indices[count:]
                swapped = self.variables.get(full_name[0].swapcase() + full_name[1:])
                if swapped in self.model.data and name not in "nN":
                    return swapped, indices[count:]
        return None

    def find_size(self, name: str) -> Expr | None:
        """Return the length of the axis whose size is called `name`."""
        axes = (*array.axes for array in self.model.symbols if isinstance(array, Gather))
        if any(axis.size == Symbol(name) for axis in axes):
            return Symbol(name)
        return self.rows[0].size if name in ("n", "N", "T") and len(self.rows) == 1 else None

    def build_variance(self, value: Expr, axis: Axis) -> Expr:
        squares = ReduceSum((value - ReduceMean(value, axis)) ** 2, axis)
        divisor = "the divisor of the sample variance is"
        is_unbiased = self.choices.choose(f"{divisor} n − 1", f"{divisor} n")
        return squares / (axis.size - int(is_unbiased))

    def _find_value(self, node: tree.Symbol) -> Expr | None:
        if found := self.find_variable(node):
            return self._read_variable(node, *found)
        implied = self.model.implied.get(Symbol(node.name))
        if implied is not None and not node.indices:
            return implied
        if node.marks:
            return None
        if node.name in self.target_axes and not node.indices:
            return self.target_axes[node.name]
        if node.name in ("e", "pi") and not node.indices:
            return CONSTANTS[node.name]
        if match := re.fullmatch(r"([nN]|SS?|s)(\d*|[a-zA-Z]{2})", node.name):
            indices = (*map(_parse_index, filter(None, [match[2]])), *node.indices)
            if match[1] in "nN" and indices:
                return self._find_count(indices, node)
            if match[1] not in "nN":
                return self._find_spread(match[1], "".join(map(_get_text, indices)))
        return None if node.indices else self._find_sample_size(node)

    def _find_sample_size(self, node: tree.Symbol) -> Expr | None:
        data = self.model.data
        if node.name in "nN" and not self.rows and len(data) == 1:  # The total of the counts.
            return reduce(ReduceSum, data[0].axes, data[0])
        size = self.find_size(node.name)
        if size is not None and self.model.has_single_observation:
            message = f"{node.name} is ambiguous, since the model has one observation"
            raise DeriveError(message, span=node.span, hint="write its value")
        if size is not None and self.lag:
            counts = f"{node.name} counts the"
            is_terms = self.choices.choose(f"{counts} transitions", f"{counts} values")
            return size if is_terms else size + self.lag
        return size

    def _split_run(self, node: tree.Symbol) -> Iterator[list[Expr]]:
        """Yield the factors of a run of names, such as `nx_i`. The last one takes the indices."""
        for end in range(1, len(node.name) if len(node.name) <= _MAX_RUN_LENGTH else 0):
            first = self._find_value(tree.Symbol(node.name[:end], span=node.span))
            if first is not None:
                rest = replace(node, name=node.name[end:])
                last = self._find_value(rest)
                for factors in self._split_run(rest) if last is None else [[last]]:
                    yield [first, *factors]

    def _read_variable(
        self, node: tree.Symbol, symbol: Symbol, indices: tuple[tree.Node, ...]
    ) -> Expr:
        marks = set(node.marks)
        is_parameter = symbol in self.model.parameters
        if marks - (_ESTIMATE_MARKS if is_parameter else {"bar"}):
            raise DeriveError(f"this accent on {node.name} has no meaning here", span=node.span)
        if is_parameter and not marks:
            self.unmarked_parameters[symbol] = None
        if not isinstance(symbol, Gather):
            is_sequence = is_parameter and indices == (tree.Symbol("n"),)  # θ̂ₙ
            if (indices and not is_sequence) or "bar" in marks:
                raise DeriveError(f"{get_name(symbol)} is one number", span=node.span)
            value = symbol
        elif "bar" in marks:
            value = self._read_mean(symbol, indices, node)
        elif symbol.base in "nN" and not indices and not self.rows:
            value = reduce(ReduceSum, symbol.axes, symbol)
        else:
            value = self._read_entry(symbol, indices, node)
        return sqrt(value) if get_name(symbol).endswith("^2") else value

    def _read_entry(self, array: Gather, indices: Sequence[tree.Node], node: tree.Symbol) -> Expr:
        first = array.axes[0]
        match indices:
            case (tree.Group(rank, "("),) if len(array.axes) == 1:
                if rank == tree.Number("1"):
                    return ReduceMin(array, first)
                if isinstance(rank, tree.Symbol) and self.find_size(rank.name) == first.size:
                    return ReduceMax(array, first)
                message = "the only order statistics that are supported are the first and the last"
                raise DeriveError(message, span=node.span)
            case (tree.Add((index, tree.Negate(tree.Number(lag)))),) if (
                lag.isdigit() and int(lag) <= self.lag and array in self.model.data
            ):
                return Gather(array.base, self._read_subscript(index, first, array), lag=int(lag))
        if first.outer and len(indices) > 1:  # The group of y_ij is implied by j.
            indices = indices[1:]
        if len(indices) > len(array.axes):
            raise DeriveError(f"{array.base} has too many subscripts here", span=node.span)
        pairs = list(zip(indices, array.axes, strict=False))
        subscripts = [a if i == _DOT else self._read_subscript(i, a, array) for i, a in pairs]
        entry = Gather(array.base, *subscripts, *array.axes[len(pairs) :])
        return reduce(ReduceSum, (axis for index, axis in pairs if index == _DOT), entry)

    def _read_subscript(self, node: tree.Node, axis: Axis, array: Gather) -> Subscript:
        match node := tree.strip_groups(node):
            case tree.Number(text) if text.isdigit():
                position = int(text) - self._get_first_index(array)
                if position >= 0 and (axis.size.is_Symbol or position < axis.size):
                    return position
            case tree.Symbol(name, ()) if name in self.target_axes:
                if self.target_axes[name].size == axis.size:
                    return self.target_axes[name]
            case tree.Symbol() if (found := self.find_variable(node)) and found[
                0
            ] in self.model.data:
                if self.get_labels().get(found[0], axis).size == axis.size:
                    label: Gather = self._read_entry(*found, node)
                    return label
            case tree.Symbol(name, ()) if name == axis.letter:
                return axis
            case tree.Symbol(name, ()):
                return Position(axis) if Symbol(name) == axis.size else axis.rename(name)
        raise DeriveError(f"this is not an index of {array.base}", span=node.span)

    def _get_first_index(self, array: Gather) -> int:
        """Return 0 if the model numbers the components of `array` from 0, and otherwise 1."""
        return int(not re.search(rf"\b{re.escape(array.base)}_?\{{?0", self.model.text))

    def get_labels(self) -> dict[Gather, Axis]:
        """Return the level axis of each data array whose values are positions on one."""
        axes = [*each.axes for each in self.model.parameters if isinstance(each, Gather)]
        coded = {
            array: axis
            for array in self.model.data
            for axis in axes
            if (domain := self.model.get_domain(array)).integer and domain.high == axis.size - 1
        }
        return coded | dict(self.model.labels)

    def _select_rows(self, index: tree.Node, excluded: Gather | None, lag: int = 0) -> Expr | None:
        """Return the indicator of the rows at the level `index`, if one array has that level."""
        labels, model = self.get_labels(), self.model
        if isinstance(index := tree.strip_groups(index), tree.Number) and index.text.isdigit():
            discrete = [each for each in model.data if model.get_domain(each).discrete]
            chosen = {s.label for f in model.likelihood if f.plate for s in f.plate.selections}
            arrays = [a for a in discrete if a in chosen or a in labels] or discrete
            arrays = [a for a in arrays if a not in model.labels]
        else:
            arrays = list(labels)
        arrays = [a for a in arrays if a != excluded and a.axes[0] in self.rows and not a.axes[1:]]
        if isinstance(index, tree.Symbol) and len(arrays) > 1:
            level_axis = self.target_axes.get(index.name)
            arrays = [a for a in arrays if level_axis and labels[a].size == level_axis.size]
        if len(arrays) != 1:
            return None
        (array,) = arrays
        level = (
            int(index.text)
            if isinstance(index, tree.Number)
            else self._read_subscript(index, labels[array], array)
        )
        label = Gather(array.base, array.axes[0].rename(self._inner_letter), lag=lag)
        return Indicator(Eq(label, level, evaluate=False))

    def _read_mean(self, array: Gather, indices: Sequence[tree.Node], node: tree.Symbol) -> Expr:
        row = array.axes[0]
        indices = [index for index in indices if index not in (_DOT, tree.Symbol(str(row.size)))]
        if not indices:
            return ReduceMean(array, row)
        if (mask := self._select_rows(indices[0], array)) is not None and len(indices) == 1:
            inner = row.rename(self._inner_letter)
            return ReduceSum(reindex(array, row, inner) * mask, inner) / ReduceSum(mask, inner)
        raise DeriveError("this mean is not supported", span=node.span, hint="write it as a sum")

    def _find_count(self, indices: Sequence[tree.Node], node: tree.Symbol) -> Expr | None:
        """Resolve n_k, the count of a level, or in a series n_kl, the count of a transition."""
        if (array := self.variables.get(_get_text(indices[0]))) in self.model.data:
            return array.axes[0].size
        if self.lag:
            texts = "".join(map(_get_text, indices))
            levels = [_parse_index(text) for text in texts if text != _DOT.name]
            if not 0 < len(texts) <= 2 or texts[0] == _DOT.name:
                return None
            masks = [self._select_rows(level, None, 1 - k) for k, level in enumerate(levels)]
        else:
            masks = [self._select_rows(index, None) for index in indices]
        if None in masks or (masks[1:] and not self.lag):
            return None
        rows = (axis for axis in get_free_axes(masks[0]) if axis.letter == self._inner_letter)
        return ReduceSum(Mul(*masks), next(rows))

    def _find_spread(self, letter: str, suffix: str) -> Expr | None:
        """Resolve S_xy, a centred sum of products, or s and s_x, a sample standard deviation."""
        found = [self.find_variable(tree.Symbol(name)) for name in suffix]
        arrays = [each and each[0] for each in found] if suffix else list(self.model.data)
        if not all(a and a in self.model.data and len(a.axes) == 1 for a in arrays):
            return None
        if len(axes := {array.axes[0] for array in arrays if array}) != 1:
            return None
        axis = axes.pop()
        if len(suffix) == 2 and letter != "s":
            return ReduceSum(Mul(*(array - ReduceMean(array, axis) for array in arrays)), axis)
        is_deviation = len(arrays) == 1 and letter != "SS"
        return self.build_variance(arrays[0], axis) ** S.Half if is_deviation else None


def _get_text(index: tree.Node) -> str:
    return index.text if isinstance(index, tree.Number) else getattr(index, "name", "?")


def _parse_index(text: str) -> tree.Node:
    return tree.Number(text) if text.isdigit() else tree.Symbol(text)

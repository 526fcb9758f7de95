"""Predicates on two operands in one valuation: equality, proportionality and order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from derive.checker.binding.nodes import (
    fold_case,
    format_symbol,
    get_symbols,
    is_data_name,
    is_literal,
    is_zero,
    strip_estimate_marks,
)
from derive.checker.binding.scope import STAR
from derive.checker.verification.evaluation import choices, mp, values
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import (
    COMPARISONS,
    Real,
    UnsupportedError,
    Value,
    get_max_magnitude,
)
from derive.syntax.tree import Add, Divide, Negate, Node, Number, Symbol, swap, walk

Point = dict[Atom, Value]
_APPROXIMATELY = 0.05
_WORST_ROUNDING, _INVISIBLE = 0.5, 1e-15  # As shares of the value.
_MAX_DECIMALS = 30


@dataclass(frozen=True)
class Evaluation:
    holds: bool
    left: Trace
    right: Trace
    # For a counterexample: a sentence with a {} for each value.
    template: str = ""
    quoted: tuple[Value, ...] = ()
    at: Point = field(default_factory=dict)
    vacuous: bool = False  # Both sides vanish, whatever they say.
    rounded: bool = False


class Predicate(Protocol):
    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation: ...


def get_tolerance(*traces: Trace) -> Real:
    return 100 * max(trace.tolerance for trace in traces)


@dataclass(frozen=True)
class Equal:
    roughly: bool = False

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        (a, first), (b, second) = ev.measure(left), ev.measure(right)
        holds = values.is_close(a, b, get_tolerance(first, second))
        vacuous = holds and not get_max_magnitude(a) and not is_zero(left) and not is_zero(right)
        rounded = False
        if not holds and not (first.arrays or second.arrays):
            allowed = compute_rounding_error(ev, left) + compute_rounding_error(ev, right)
            if allowed and isinstance(right, Number) and right.text.isdigit():
                allowed += 0.5  # Decimals on one side, and an integer on the other.
            allowed = min(
                allowed, _WORST_ROUNDING * max(get_max_magnitude(a), get_max_magnitude(b))
            )
            if isinstance(right, Number) and not first.names:
                allowed += _INVISIBLE * get_max_magnitude(b)
            if self.roughly and not first.names | second.names:
                allowed += _APPROXIMATELY * get_max_magnitude(a)
            holds = rounded = bool(allowed) and _compute_distance(a, b) <= allowed * (1 - 1e-9)
        template = "the left side is {} and the right side is {}"
        return Evaluation(holds, first, second, template, (a, b), vacuous=vacuous, rounded=rounded)


def _compute_distance(one: Value, other: Value) -> Real:
    return max(
        abs(a - b) for a, b in zip(values.get_entries(one), values.get_entries(other), strict=False)
    )


def compute_rounding_error(ev: Evaluator, node: Node) -> Real:
    """How far the value may be off because its decimals were rounded or cut."""
    numbers = [inner for inner in walk(node) if isinstance(inner, Number)]
    is_result = is_literal(node) and (len(numbers) == 1 or numbers[1].text == "100")
    allowed = mp.zero
    for number in numbers[: 1 if is_result else _MAX_DECIMALS]:
        whole, _, decimals = number.text.partition(".")
        digits = len((whole + decimals).lstrip("0"))
        if (decimals and (digits > 1 or is_result or len(decimals) > 1)) or (
            is_result and digits > 1
        ):
            unit = Divide(Number("1"), Number("1" + "0" * len(decimals)))
            moved = swap(node, number, Add((number, Negate(unit))))
            change = _compute_distance(ev.measure(moved)[0], ev.measure(node)[0])
            allowed += change if decimals else change / 2
    return allowed


def iter_perturbed_points(
    ev: Evaluator, variables: Sequence[Symbol], traces: Sequence[Trace]
) -> Iterator[Point]:
    """Points that differ from the valuation's only in these variables."""
    expected = {_normalize_symbol(variable, ev) for variable in variables}
    for variable in variables:
        definition = ev.context.get_definition(variable)
        if definition and any(definition in trace.definitions for trace in traces):
            expected |= {
                _normalize_symbol(s, ev)
                for s in get_symbols(definition.body)
                if not is_data_name(s.name)
            }
    numbers = {
        atom: number
        for trace in traces
        for atom, number in trace.numbers.items()
        if _normalize_symbol(trace.labels[atom], ev) in expected
    }
    if not numbers:
        raise UnsupportedError("it is not clear what varies")
    for k in range(1, 4):
        yield {
            a: x * (1 - mp.mpf(0.3) * ev.valuation.sample_fraction((a, k)))
            for a, x in numbers.items()
        }


def _normalize_symbol(symbol: Symbol, ev: Evaluator) -> Symbol:
    key = ev.scope.key(
        strip_estimate_marks(symbol) if choices.SAME_HATS in ev.interpretation else symbol
    )
    return Symbol(fold_case(key.name), tuple(i for i in key.indices if i != STAR), key.marks)


def evaluate_curves(
    ev: Evaluator, variables: Sequence[Symbol], left: Node, right: Node
) -> list[list[Real]]:
    """Both operands at the valuation's point and at three others."""
    if choices.NOISE in ev.interpretation:
        raise UnsupportedError("the data would vary with the parameters")
    traces = [ev.measure(left)[1], ev.measure(right)[1]]
    points = [{}, *iter_perturbed_points(ev, variables, traces)]
    result = [
        [values.require_scalar(ev.measure(node, at)[0]) for at in points] for node in (left, right)
    ]
    if all(values.is_close(curve[0], curve[1], get_tolerance(*traces)) for curve in result):
        raise UnsupportedError("neither side depends on what is said to vary")
    return result


def fit_affine_derivative(xs: Sequence[Real], ys: Sequence[Real], accuracy: Real) -> Real | None:
    runs, rises = ([values.subtract(v, vs[0], accuracy) for v in vs[1:]] for vs in (xs, ys))
    if not all(runs):
        return None
    derivatives = [rise / run for rise, run in zip(rises, runs, strict=True)]
    return (
        derivatives[0]
        if all(values.is_close(derivatives[0], s, 1e4 * accuracy) for s in derivatives)
        else None
    )


@dataclass(frozen=True)
class UpToConstant:
    """Equal but for a "factor", a "multiple" of either sign, a "term" or "both", all constant."""

    constant: str
    variables: tuple[Symbol, ...]

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        xs, ys = evaluate_curves(ev, self.variables, left, right)
        first, second = ev.measure(left)[1], ev.measure(right)[1]
        accuracy = get_tolerance(first, second)
        names = " and ".join(f"${format_symbol(variable)}$" for variable in self.variables)
        if self.constant in ("factor", "multiple"):
            gaps = [x * values.invert(y) for x, y in zip(xs, ys, strict=True)]
            holds = (gaps[0] > 0 or self.constant == "multiple") and all(
                values.is_close(gaps[0], gap, accuracy) for gap in gaps
            )
            template = f"the ratio of the two sides is {{}}, but it is {{}} at a smaller {names}"
        else:
            gaps = [x - y for x, y in zip(xs, ys, strict=True)]
            derivative = fit_affine_derivative(xs, ys, accuracy) or 0
            holds = (
                derivative > 0
                if self.constant == "both"
                else values.is_close(derivative, mp.one, 1e4 * accuracy)
            )
            template = f"the two sides differ by {{}}, but by {{}} at a smaller {names}"
        return Evaluation(holds, first, second, template, tuple(gaps[:2]))


@dataclass(frozen=True)
class Against:
    """Another predicate, with something that the document did not write on the left."""

    reference: Node
    predicate: Predicate = Equal()

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        return self.predicate.evaluate(ev, self.reference, right)


@dataclass(frozen=True)
class Ordered:
    sign: str
    positive_data: bool = False

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        if self.positive_data and ev.valuation.data[0] < 0:
            raise values.DomainError
        (a, first), (b, second) = ev.measure(left), ev.measure(right)
        if self.sign == "!=":
            holds = not values.is_close(a, b, get_tolerance(first, second))
        else:
            gap = values.subtract(
                values.require_scalar(a), values.require_scalar(b), get_tolerance(first, second)
            )
            holds = COMPARISONS[self.sign](gap, 0)
        return Evaluation(
            holds, first, second, "the left side is {} and the right side is {}", (a, b)
        )

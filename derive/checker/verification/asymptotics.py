"""Equality up to a remainder O(ε²) or o(ε), as ε tends to zero."""

from dataclasses import dataclass

from derive.checker.binding.nodes import ZERO, cache_on_node, get_names, get_symbols, get_variable
from derive.checker.verification.evaluation import mp, values
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.evaluator import Evaluator
from derive.checker.verification.evaluation.values import UnsupportedError, get_max_magnitude
from derive.checker.verification.predicates import Evaluation, get_tolerance
from derive.syntax.tree import Call, Node, rebuild, walk

_POINTS = (mp.mpf("1e-4"), mp.mpf("1e-6"))
_MAX_GROWTH = 3  # Of the ratio of the error to the remainder, from the first point to the second.
_MAX_LITTLE_O_RATIO = 0.2


def is_remainder(node: Node) -> bool:
    return (
        isinstance(node, Call)
        and node.head.name in ("O", "o")
        and not (node.head.indices or node.head.marks or node.given)
        and len(node.arguments) == 1
    )


def find_remainder(left: Node, right: Node) -> Call | None:
    """Return the O(…) term of the right side, or else that of the left."""
    nodes = (node for operand in (right, left) for node in walk(operand) if isinstance(node, Call))
    return next((node for node in nodes if is_remainder(node) and node is not right), None)


@cache_on_node
def _drop_remainders(node: Node) -> Node:
    return ZERO if is_remainder(node) else rebuild(node, _drop_remainders)


@dataclass(frozen=True)
class EqualToOrder:
    remainder: Call

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        order = self.remainder.arguments[0]
        variables = set(get_symbols(order))
        is_power = get_variable(order) is not None and len(variables) == 1
        if not is_power or get_names(order) & ev.scope.sizes:
            raise UnsupportedError(
                "derive decides only remainders that are a power of a small number"
            )
        (variable,) = variables
        if not values.is_scalar(ev.measure(variable)[0]):
            raise UnsupportedError("the remainder is in a vector")
        first, second = (ev.measure(_drop_remainders(operand))[1] for operand in (left, right))
        ratios = []
        for epsilon in _POINTS:
            point = {get_atom(ev, variable): epsilon}
            a, b = (ev.measure(_drop_remainders(operand), point)[0] for operand in (left, right))
            error = get_max_magnitude(values.subtract(a, b, get_tolerance(first, second)))
            ratios.append(error / abs(ev.measure(order, point)[0]))
        bound = _MAX_GROWTH if self.remainder.head.name == "O" else _MAX_LITTLE_O_RATIO
        template = "the error divided by the remainder grows from {} to {} as the remainder shrinks"
        return Evaluation(ratios[1] <= bound * ratios[0], first, second, template, tuple(ratios))

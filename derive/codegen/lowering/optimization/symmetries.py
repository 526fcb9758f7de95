"""Proposes parameter transformations that may leave an objective unchanged.

The proposals over-approximate: the runtime accepts one only after evaluating the objective.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations

from sympy import Add, Basic, Expr, Mul, Pow, S, Symbol, cos, pi, preorder_traversal, sin, tan

from derive.ir.variables import Gather

MAX_SYMMETRIES = 24


def propose_symmetries(
    exprs: Iterable[Expr], parameters: Collection[Symbol]
) -> list[dict[Symbol, Expr]]:
    """List swaps, period shifts and reflections in `exprs`, as new values for `parameters`."""
    scalars = {each for each in parameters if not isinstance(each, Gather)}
    proposals: list[dict[Symbol, Expr]] = []
    for node in dict.fromkeys(node for expr in exprs for node in preorder_traversal(expr)):
        kinds = (_propose_swaps, _propose_shifts, _propose_reflections)
        for proposal in (*propose(node, scalars) for propose in kinds):
            if proposal and proposal not in proposals:
                proposals.append(proposal)
    return proposals[:MAX_SYMMETRIES]


def _propose_swaps(node: Basic, parameters: set[Symbol]) -> Iterator[dict[Symbol, Expr]]:
    """Exchange the parameters of each two operands of `node` that have the same structure."""
    operands = [each for each in node.args if each.has(Gather) and each.free_symbols & parameters]
    for first, second in combinations(operands, 2):
        # Weights such as p and 1 − p differ in structure. The runtime re-estimates them.
        yield _match_parameters(first, second, parameters) or _match_parameters(
            _drop_weight(first), _drop_weight(second), parameters
        )


def _drop_weight(term: Basic) -> Basic:
    return Mul(*(each for each in term.args if each.has(Gather))) if term.is_Mul else term


def _match_parameters(first: Basic, second: Basic, parameters: set[Symbol]) -> dict[Symbol, Expr]:
    """Return the swap that maps `first` to `second` up to numeric factors, or an empty one."""
    if _compute_signature(first, parameters) != _compute_signature(second, parameters):
        return {}
    sources, targets = (_sort_by_role(expr, parameters) for expr in (first, second))
    if len(sources) != len(targets):
        return {}
    swap: dict[Symbol, Expr] = {}
    for source, target in zip(sources, targets, strict=True):
        if source != target:
            # A rate corresponds to the reciprocal of a scale, and a variance to its square.
            ratio = _find_exponent(second, target) / _find_exponent(first, source)
            swap |= {source: target**ratio, target: source ** (1 / ratio)}
    return swap


def _sort_by_role(expr: Basic, parameters: set[Symbol]) -> list[Symbol]:
    def compute_key(parameter: Symbol) -> tuple[str, Expr, str]:
        signature = _compute_signature(expr, parameters, parameter)
        return signature, _find_exponent(expr, parameter), parameter.name

    return sorted(expr.free_symbols & parameters, key=compute_key)


def _find_exponent(expr: Basic, parameter: Symbol) -> Expr:
    """Return the least numeric exponent of `parameter` in `expr`, or 1 if it has none."""
    powers = (each for each in expr.atoms(Pow) if each.base == parameter and each.exp.is_Number)
    return min((power.exp for power in powers), default=S.One)


def _compute_signature(expr: Basic, parameters: set[Symbol], marked: Symbol | None = None) -> str:
    """Serialize `expr` without numeric factors, or the exponents and names of its parameters.
    The parameter `marked` stays distinguishable."""
    if isinstance(expr, Pow) and expr.base in parameters and expr.exp.is_Number:
        expr = expr.base
    if expr in parameters:
        return "<marked>" if expr == marked else "<parameter>"
    if not expr.args:
        return str(expr)
    args = [each for each in expr.args if not (expr.is_Mul and each.is_number)]
    operands = [_compute_signature(each, parameters, marked) for each in args]
    if isinstance(expr, Add | Mul):
        if len(operands) == 1:
            return operands[0]
        operands.sort()
    return f"{type(expr).__name__}({','.join(operands)})"


def _propose_shifts(node: Basic, parameters: set[Symbol]) -> Iterator[dict[Symbol, Expr]]:
    """Shift each phase parameter of a trigonometric function by a half or whole period."""
    if not isinstance(node, sin | cos | tan):
        return
    phase = node.args[0]
    for parameter in sorted(phase.free_symbols & parameters, key=str):
        coefficient = phase.diff(parameter)
        if coefficient != 0 and not coefficient.has(parameter, Gather):
            yield from (
                {parameter: parameter + count * pi / coefficient} for count in (1, -1, 2, -2)
            )


def _propose_reflections(node: Basic, parameters: set[Symbol]) -> Iterator[dict[Symbol, Expr]]:
    """Reflect θ about c in an even power of θ − c."""
    if isinstance(node, Pow) and node.exp.is_even:
        offset, rest = node.base.as_coeff_Add()
        scale, parameter = rest.as_coeff_Mul()
        if offset != 0 and parameter in parameters:
            yield {parameter: -2 * offset / scale - parameter}

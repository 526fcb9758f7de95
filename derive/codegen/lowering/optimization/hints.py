"""Derives initial-value hints for a parameter from the form of the objective."""

from collections.abc import Collection, Iterator, Mapping

from sympy import Add, Basic, Expr, Mul, Pow, S, Symbol, loggamma, preorder_traversal
from sympy.core.relational import Relational

from derive.codegen.lowering.cancellation import Stirling
from derive.codegen.lowering.sharing import depends_on
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

_MAX_HINTS = 3


def find_hints(
    parameter: Symbol, objective: Expr, ranges: Mapping[Symbol, Domain], samples: Collection[Axis]
) -> tuple[list[Expr], list[Expr]]:
    """Return the parameter's centers, such as x_i for x_i − μ, and units, such as 1/t_i for b·t_i.

    Other parameters are set to 0, or to 1 if they are bounded.
    """
    if isinstance(parameter, Gather) and not parameter.labels:
        return [], []
    domains = {get_name(symbol): bounds for symbol, bounds in ranges.items()}
    domain = domains[get_name(parameter)]
    others = {
        other: S.One if bounds.bounded_below or bounds.bounded_above else S.Zero
        for other in objective.free_symbols - {parameter}
        if (bounds := domains.get(get_name(other)))
        and (not isinstance(other, Gather) or other.labels)
    }
    centers, units = [], []
    for part, is_divisor in _iter_operands(objective, parameter):
        if not (line := split_linear(parameter, part)):
            continue
        coefficient, offset = (piece.xreplace(others) for piece in line)
        if get_free_axes(coefficient):
            units.append(1 / coefficient if offset.is_number else offset / coefficient)
        elif is_divisor and get_free_axes(offset):
            units.append(offset / coefficient)  # At b = −t_i, 1/(b + t_i) has a pole.
        elif coefficient is not S.Zero and offset is not S.Zero and _is_location(domain, offset):
            centers.append(-offset / coefficient)

    def select_usable(candidates: list[Expr]) -> list[Expr]:
        kept = [
            each
            for each in dict.fromkeys(candidates)
            if not (depends_on(each, ranges) or each.has(S.ComplexInfinity, S.NaN))
            and (is_column(each, samples) or not get_free_axes(each))
        ]
        return sorted(kept, key=lambda each: not get_free_axes(each))[:_MAX_HINTS]

    positive = domain.low == 0
    return select_usable(
        [each for each in centers if not (positive and each.could_extract_minus_sign())]
    ), select_usable(units)


def find_level_location(
    objective: Expr, ranges: Mapping[Symbol, Domain], samples: Collection[Axis]
) -> Gather | None:
    """Return the first entry such as m[g_i] that has a center for each row, as in y_i − m[g_i]."""
    entries: list[Gather] = sorted(objective.atoms(Gather), key=str)
    for entry in entries:
        if entry.labels == entry.subscripts[:1] == entry.subscripts and depends_on(entry, ranges):
            centers, _ = find_hints(entry, objective, ranges, samples)
            if (
                is_column(entry, samples)
                and centers
                and get_free_axes(centers[0]) == entry.free_axes
            ):
                return entry
    return None


def is_shape(parameter: Symbol, objective: Expr) -> bool:
    operands = [power.exp for power in objective.atoms(Pow)] + list(
        objective.atoms(loggamma, Stirling)
    )
    return any(operand.has(parameter) for operand in operands)


def is_column(expr: Expr, samples: Collection[Axis]) -> bool:
    return len(get_free_axes(expr)) == 1 and get_free_axes(expr) <= set(samples)


def split_linear(parameter: Symbol, expr: Expr) -> tuple[Expr, Expr] | None:
    """Return the coefficient of `parameter` and the offset, if `expr` is syntactically linear."""
    coefficients: list[Expr] = []
    offsets: list[Expr] = []
    for term in Add.make_args(expr):
        rest = [factor for factor in Mul.make_args(term) if factor != parameter]
        if any(parameter in factor.free_symbols for factor in rest):
            return None
        (coefficients if len(rest) < len(Mul.make_args(term)) else offsets).append(Mul(*rest))
    return (Add(*coefficients), Add(*offsets)) if coefficients else None


def _is_location(bounds: Domain, offset: Expr) -> bool:
    """Return whether `offset` is a location. The 1 of 1 − p is only a bound."""
    return not (offset.is_number and (bounds.bounded_below or bounds.bounded_above))


def _iter_operands(objective: Expr, parameter: Symbol) -> Iterator[tuple[Expr, bool]]:
    """Yield each argument of a function, power or comparison that holds `parameter`, and whether it
    is a divisor."""
    for node in preorder_traversal(objective):
        parts: tuple[Basic, ...] = node.args
        if isinstance(node, Relational):
            parts = (node.lhs - node.rhs,)
        elif isinstance(node, Add | Reduce):
            continue
        for part in parts:
            if isinstance(part, Expr) and part.has(parameter):
                yield part, bool(node.is_Pow and node.exp.is_Integer and node.exp < 0)

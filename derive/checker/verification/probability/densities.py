"""Named densities as numbers. Those of one variable come from the catalogue of families."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

lazy from sympy import Dummy

from derive.checker.binding.nodes import TWO, Density
from derive.checker.verification.evaluation import choices, functions, mp, values
from derive.checker.verification.evaluation.values import (
    Array,
    DomainError,
    Eye,
    Real,
    UnsupportedError,
    Value,
)
from derive.syntax.tree import Chain, Divide, Node, Number, Power, Symbol, get_factors, strip_groups
lazy from derive.checker.verification.evaluation.evaluator import Evaluator
lazy from derive.distributions import find_family

_USUAL_KEYWORDS = {"sd", "precision", "scale", "rate"}
_COST_OF_A_DENSITY = 10  # Steps.
_OPERATIONS: dict[str, Callable[..., Real]] = {
    "Add": lambda *terms: mp.fsum(terms),
    "Mul": lambda *factors: mp.fprod(factors),
    "Pow": values.power,
    "Abs": abs,
    "Pi": lambda: +mp.pi,
    "Exp1": lambda: +mp.e,
    "Infinity": lambda: mp.inf,
    "NegativeInfinity": lambda: -mp.inf,
    "Sigmoid": functions.sigmoid,
    "gamma": functions.gamma,
    "binomial": lambda top, bottom: functions.binomial(top, [bottom]),
    "besseli": lambda order, x: mp.call_mpmath("besseli", order, x),
    **functions.ELEMENTWISE,
}


class Distribution(NamedTuple):
    """A family of one variable, with numbers for its arguments."""

    density: Callable[[Real], Real]
    low: Real
    high: Real
    discrete: bool
    key: tuple[Any, ...]
    is_kernel: bool = False  # Its density is known only up to a factor.
    breakpoints: tuple[Real, ...] = ()


def evaluate_density(ev: Evaluator, node: Density) -> Value:
    if node.point is None:
        if node.family == "Beta":  # The function, as in a normalising constant.
            return functions.beta(*map(ev.value, node.arguments))
        raise UnsupportedError("a distribution is not a value")
    ev.trace.families.add(node.family)
    ev.budget.steps -= _COST_OF_A_DENSITY
    ev.trace.piecewise |= node.family == "Laplace"
    point = ev.value(node.point)
    is_normal = node.family in ("Normal", "MVNormal")
    if node.family in _OF_ARRAYS and not (is_normal and values.is_scalar(point)):
        return _OF_ARRAYS[node.family](point, *_evaluate_array_arguments(ev, node))
    result = bind_distribution(ev, node)
    points = values.get_entries(point)
    if ev.is_under(ON_SUPPORT) and not all(_is_inside(x, result) for x in points):
        return mp.zero
    return mp.fprod(map(result.density, points))


ON_SUPPORT = choices.Choice("a density is zero off its support", 0)


def _is_inside(x: Real, result: Distribution) -> bool:
    return bool(result.low <= x <= result.high)


def bind_distribution(ev: Evaluator, node: Density) -> Distribution:
    name = "Normal" if node.family == "MVNormal" else node.family
    if (name in _OF_ARRAYS and name != "Normal") or name == "Categorical":
        raise UnsupportedError(f"the {name} family is not one of numbers")
    return build_distribution(
        ev, name, _standardize_arguments(ev, _load_family(ev, name)[0], node.arguments)
    )


def build_distribution(ev: Evaluator, name: str, arguments: Sequence[Real]) -> Distribution:
    _, variable, slots, formula, support = _load_family(ev, name)
    point = dict(zip(slots, arguments, strict=True))
    shift = int(name == "Geometric" and _is_zero_based(ev))
    low, high = (_evaluate_expression(end, point) - shift for end in (support.low, support.high))
    return Distribution(
        lambda x: _evaluate_expression(formula, {**point, variable: x + shift}),
        low,
        high,
        support.discrete,
        (name, shift, *arguments),
        breakpoints=tuple(arguments[:1] if name == "Laplace" else ()),
    )


def _load_family(ev: Evaluator, name: str) -> tuple[Any, ...]:
    cache = ev.context.cache
    if ("family", name) not in cache:
        family = find_family(name)
        if family is None or any(argument.shape != "scalar" for argument in family.arguments):
            raise UnsupportedError(f"the density of the {name} family is not evaluated")
        variable, *slots = (Dummy() for _ in range(len(family.arguments) + 1))
        formula, support = family.density(variable, *slots), family.get_support(*slots)
        cache["family", name] = family, variable, slots, formula, support
    return tuple(cache["family", name])


def _standardize_arguments(ev: Evaluator, family: Any, written: Sequence[Node]) -> list[Real]:
    """The arguments in the family's own convention, whichever one the author may have used."""
    slots = _load_family(ev, family.name)[2]
    result = [
        a.default is not None and _evaluate_expression(a.default, {}) for a in family.arguments
    ]
    for position, node in enumerate(written):
        way = None
        match node:
            case Chain((Symbol(keyword), value), ("=",)):
                node = value
                position, way = family.convention(keyword) or (position, None)
        if way is None:
            way = _select_parameterization(ev, family, position, node)
        result[position] = values.require_scalar(ev.value(node))
        if way is not None:
            rule = way.standard(slots[-1], slots[0])
            result[position] = _evaluate_expression(
                rule, {slots[0]: result[0], slots[-1]: result[position]}
            )
    for argument, number in zip(family.arguments, result, strict=True):
        if (
            not _evaluate_expression(argument.range.low, {})
            <= number
            <= _evaluate_expression(argument.range.high, {})
        ):
            raise DomainError
    return result


def _is_zero_based(ev: Evaluator) -> bool:
    failures = ev.scope.declarations.get("", "counts failures")
    trials = ev.scope.declarations.get("", "counts trials")
    if (stated := failures or trials) and not (failures and trials):
        ev.trace.assumptions.add(stated)
        return stated is failures
    is_from_model = any(family == "Geometric" for family, _ in ev.context.standard_arguments)
    return not is_from_model and ev.query_choice(choices.FROM_ZERO)


def _select_parameterization(ev: Evaluator, family: Any, position: int, argument: Node) -> Any:
    """Return the convention of `argument`, or None for the family's standard one."""
    conventions = family.arguments[position].conventions
    if len(conventions) == 1 or _has_standard_role(ev, family.name, argument):
        return None
    for convention in conventions:
        if any(_is_declared_as(ev, argument, keyword) for keyword in convention.keywords):
            return convention
    selected = [
        convention
        for convention in conventions[1:]
        if not _USUAL_KEYWORDS.isdisjoint(convention.keywords)
        and ev.query_choice(
            choices.build_parameterization_choice(family.name, convention.role, argument)
        )
    ]
    return selected[-1] if selected else None


def _has_standard_role(ev: Evaluator, family_name: str, argument: Node) -> bool:
    """Return whether `model=` fixes the role, or the argument is a multiple of a square."""
    numerator = argument.numerator if isinstance(argument, Divide) else strip_groups(argument)
    is_square = any(
        isinstance(factor, Power) and factor.exponent == TWO for factor in get_factors(numerator)
    )
    return is_square or (family_name, argument) in ev.context.standard_arguments


def _is_declared_as(ev: Evaluator, argument: Node, role: str) -> bool:
    if not isinstance(argument, Symbol | Number):
        return False
    name = argument.name if isinstance(argument, Symbol) else argument.text
    stated = ev.scope.declarations.get(name, role)
    if stated:
        ev.trace.assumptions.add(stated)
    return stated is not None


def _evaluate_expression(expr: Any, point: dict[Any, Real]) -> Real:
    """A catalogue's SymPy expression, in our precision."""
    if expr.is_Symbol:
        return point[expr]
    if expr.is_Rational:
        return mp.mpf(expr.p) / expr.q
    operation = _OPERATIONS.get(type(expr).__name__)
    if operation is None:
        raise UnsupportedError("this family's density cannot be computed")
    return operation(*(_evaluate_expression(argument, point) for argument in expr.args))


def _evaluate_array_arguments(ev: Evaluator, node: Density) -> list[Value]:
    if any(isinstance(argument, Chain) for argument in node.arguments):
        raise UnsupportedError("the arguments of the distribution are not understood for an array")
    result = [ev.value(argument) for argument in node.arguments]
    if "Normal" in node.family and _is_precision(ev, node.family, node.arguments[1]):
        result[1] = values.invert(result[1])
    return result


def _is_precision(ev: Evaluator, family_name: str, argument: Node) -> bool:
    if _has_standard_role(ev, family_name, argument) or _is_declared_as(ev, argument, "variance"):
        return False
    return _is_declared_as(ev, argument, "precision") or ev.query_choice(
        choices.build_parameterization_choice(family_name, "precision", None)
    )


def to_square_matrix(spread: Value, size: int) -> Value:
    return (
        spread
        if isinstance(spread, Array)
        else Eye(getattr(spread, "scale", spread)).to_array(size)
    )


def _evaluate_matrix_normal(x: Value, mean: Value, rows: Value, columns: Value = mp.one) -> Real:
    gap = values.subtract(x, mean, 0)
    height, width = gap.shape if isinstance(gap, Array) else (1, 1)
    rows, columns = to_square_matrix(rows, height), to_square_matrix(columns, width)
    parts = [values.invert(columns), values.transpose(gap), values.invert(rows), gap]
    volume = values.determinant(rows) ** width * values.determinant(columns) ** height
    scale = values.power((2 * mp.pi) ** (height * width) * volume, mp.mpf(-0.5))
    return scale * functions.exponential(-values.trace(values.multiply_all(parts)) / 2)


def _evaluate_wishart(x: Value, scale: Value, freedom: Value) -> Real:
    if values.is_scalar(scale) and not values.is_scalar(freedom):
        scale, freedom = freedom, scale
    size, half = len(x.rows) if isinstance(x, Array) else 1, values.require_scalar(freedom) / 2
    kernel = values.power(values.determinant(x), half - mp.mpf(size + 1) / 2)
    kernel *= functions.exponential(
        -values.trace(values.multiply_values(values.invert(scale), x)) / 2
    )
    volume = values.power(2**size * values.determinant(to_square_matrix(scale, size)), half)
    return kernel / (volume * functions.multivariate_gamma(half, size))


def _multiply_powers(bases: Value, exponents: Sequence[Real]) -> Real:
    if not isinstance(bases, Array) or len(bases.entries) != len(exponents):
        raise UnsupportedError("the lengths of two vectors are not known to agree")
    return mp.fprod(map(values.power, bases.entries, exponents, strict=True))


def _evaluate_dirichlet(p: Value, alpha: Value) -> Real:
    return _multiply_powers(p, [a - 1 for a in values.get_entries(alpha)]) / functions.beta(alpha)


def _evaluate_multinomial(counts: Value, *arguments: Value) -> Real:
    parts = values.get_entries(counts)
    trials = values.require_scalar(arguments[0]) if len(arguments) > 1 else mp.fsum(parts)
    return functions.binomial(trials, parts) * _multiply_powers(arguments[-1], parts)


_OF_ARRAYS: dict[str, Callable[..., Real]] = {
    "Normal": _evaluate_matrix_normal,
    "MVNormal": _evaluate_matrix_normal,
    "MatrixNormal": _evaluate_matrix_normal,
    "Wishart": _evaluate_wishart,
    "Dirichlet": _evaluate_dirichlet,
    "Multinomial": _evaluate_multinomial,
}

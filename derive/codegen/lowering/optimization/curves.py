"""Extracts a separable least-squares problem from a regression, to initialize the optimizer."""

from collections.abc import Collection, Mapping

from sympy import Add, Expr, Mul, Pow, S, Symbol, cos, default_sort_key, pi, preorder_traversal, sin

from derive.codegen.lowering.optimization.hints import split_linear
from derive.codegen.lowering.optimization.problem import SearchProblem
from derive.codegen.lowering.sharing import depends_on
from derive.codegen.program import SeparableResidual
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather
from derive.models.model import Factor


def plan_residual(
    problem: SearchProblem, substitutions: Mapping[Expr, Expr]
) -> SeparableResidual | None:
    """Split the residual of `problem` into linear and nonlinear parameters, if it has the latter.

    `substitutions` expresses model parameters in terms of the unknowns. A parameter that is not
    an unknown has been profiled out, and must be linear.
    """
    if len(problem.likelihood) != 1:
        return None
    (factor,), unknowns = problem.likelihood, problem.ranges
    if factor.plate is None or not (match := _find_residual(factor, problem.parameters)):
        return None
    residual, weight = (expr.xreplace(substitutions) for expr in match)
    elements = residual.atoms(Gather) | weight.atoms(Gather)
    if residual.has(Reduce) or any(each.axes != (factor.plate,) for each in elements):
        return None
    occurrences = dict.fromkeys(preorder_traversal(residual))
    parameters = [each for each in occurrences if each in {*problem.parameters, *unknowns}]
    linear: list[Symbol] = []
    for parameter in sorted(parameters, key=lambda each: each in unknowns):
        if _split_affine(residual, [*linear, parameter]):
            linear.append(parameter)
    nonlinear = [each for each in parameters if each not in linear]
    if not nonlinear or not set(nonlinear) <= set(unknowns) or depends_on(weight, parameters):
        return None
    if not (coefficients := _split_affine(residual, linear)):
        return None
    if not any(get_free_axes(each) and each.has(*nonlinear) for each in Add.make_args(residual)):
        return None
    variance = factor.arguments.get("variance", S.One)
    is_exact = (
        factor.is_gaussian and not depends_on(variance, parameters) and not problem.has_priors
    )
    is_free = variance in problem.parameters and variance not in unknowns
    return SeparableResidual(
        axis=factor.plate,
        linear=tuple(linear),
        nonlinear=tuple(nonlinear),
        weight=weight,
        terms=tuple(coefficients.get(key, S.Zero) for key in (S.One, *linear)),
        frequencies=_find_frequencies(residual, nonlinear),
        periods=_find_periods(residual, nonlinear),
        is_exact=is_exact and not (depends_on(variance, unknowns) and get_free_axes(variance)),
        has_free_variance=is_exact
        and is_free
        and problem.assumptions.get_domain(variance).low == 0,
    )


def _find_residual(factor: Factor, parameters: Collection[Symbol]) -> tuple[Expr, Expr] | None:
    """Return the response minus its regression function, and the weight of its square."""
    for node in preorder_traversal(factor.density):
        is_count = factor.support.integer and not factor.support.bounded_above
        if is_count and isinstance(node, Pow) and node.exp == factor.variable:
            return factor.variable - node.base, 1 / (factor.variable + 1)
        if not (
            isinstance(node, Add) and node.has(factor.variable) and depends_on(node, parameters)
        ):
            continue
        if any(term.has(factor.variable) and depends_on(term, parameters) for term in node.args):
            continue
        products = sorted(factor.density.atoms(Mul), key=default_sort_key)
        factors = next((product.args for product in products if node**2 in product.args), ())
        known = (each for each in factors if not depends_on(each, parameters))
        return node, Mul(*filter(get_free_axes, known))
    return None


def _split_affine(expr: Expr, linear: Collection[Symbol]) -> dict[Expr, Expr] | None:
    """Return the coefficient of each of `linear` and of 1, or None if `expr` is not affine."""
    if expr in linear:
        return {expr: S.One}
    if expr.free_symbols.isdisjoint(linear):
        return {S.One: expr}
    if isinstance(expr, Add):
        coefficients: dict[Expr, Expr] = {}
        for term in expr.args:
            if (split := _split_affine(term, linear)) is None:
                return None
            for key, coefficient in split.items():
                coefficients[key] = coefficients.get(key, S.Zero) + coefficient
        return coefficients
    if isinstance(expr, Mul):
        constant, variable = expr.as_independent(*linear, as_Add=False)
        if not variable.is_Mul and (split := _split_affine(variable, linear)):
            return {key: constant * coefficient for key, coefficient in split.items()}
    return None


def _find_periods(residual: Expr, nonlinear: Collection[Symbol]) -> dict[Symbol, Expr]:
    """Map each parameter in which `residual` is periodic to its constant period."""
    periods = {}
    for sinusoid in sorted(residual.atoms(sin, cos), key=default_sort_key):
        for parameter in nonlinear:
            if (line := split_linear(parameter, sinusoid.args[0])) and line[0].is_number:
                period = 2 * pi / abs(line[0])
                if residual.xreplace({parameter: parameter + period}) == residual:
                    periods[parameter] = period
    return periods


def _find_frequencies(
    residual: Expr, nonlinear: Collection[Symbol]
) -> dict[Symbol, tuple[int, Expr]]:
    """Map each θ in a phase θ^k·t_i + c, where k is 1 or −1, to k and t_i."""
    frequencies = {}
    for sinusoid in sorted(residual.atoms(sin, cos), key=default_sort_key):
        for parameter in nonlinear:
            for exponent in (1, -1):
                phase = sinusoid.args[0].xreplace({parameter: parameter**exponent})
                if line := split_linear(parameter, phase):
                    time = line[0].xreplace(dict.fromkeys(nonlinear, S.One))
                    if get_free_axes(time):
                        frequencies[parameter] = (exponent, time)
    return frequencies

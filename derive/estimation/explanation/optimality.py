"""What a maximum satisfies where the score need not vanish: at an integer, or in a finite set."""

from sympy import Expr, Mul, Symbol, binomial, gamma

from derive.algebra.integration import simplify_value
from derive.display import (
    ArgMax,
    Bracketed,
    Call,
    Chain,
    Fraction,
    Given,
    Items,
    Math,
    Product,
    Qualified,
    Relation,
    WholeArray,
    WithHats,
    Word,
)
from derive.display.simplification import measure_size
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.problem import Problem
from derive.ir.reductions import ReduceProduct
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, select_terms

_MAX_RATIO_SIZE = 80


def qualify_interior(equations: tuple[Math, ...]) -> tuple[Math, ...]:
    """Return the score `equations` with the remark that a boundary point need not satisfy them."""
    *leading, last = equations
    return (*leading, Qualified(last, Word("unless on the boundary", "text")))


def build_optimality_rule(problem: Problem, parameter: Symbol) -> tuple[Math, ...]:
    """Return the lines that characterize the estimate of a discrete or non-smooth `parameter`."""
    domain, estimate = problem.model.get_domain(parameter), problem.add_hats(parameter)
    if domain.values:
        values = Items(*(Call(problem.name, value) for value in domain.values))
        largest = Product(Word("max"), Bracketed(values, "{}"))
        return (Relation(Call(problem.name, estimate), largest),)
    if domain.integer:
        return _build_ratio_rule(problem, parameter)
    objective = Bracketed(select_terms(problem.objective, problem.unknowns), "[]")
    return (Relation(estimate, ArgMax(objective, Items(*map(WholeArray, problem.unknowns)))),)


def _build_ratio_rule(problem: Problem, parameter: Symbol) -> tuple[Math, ...]:
    """Return R(k̂) ≥ 1 ≥ R(k̂ + 1), where R(k) = L(k)/L(k − 1)."""
    model = problem.model
    name = make_fresh_symbol(model, "R", "Q", "D")
    function = make_fresh_symbol(model, *("LF" if model.method == "mle" else "pghq"))

    def apply_function(point: Expr) -> Math:
        return Call(
            function, point if model.method == "mle" else Given(point, Word("data", "text"))
        )

    forms: list[Math] = [Fraction(apply_function(parameter), apply_function(parameter - 1))]
    if measure_size(ratio := _derive_ratio(problem, parameter)) <= _MAX_RATIO_SIZE:
        others = [each for each in model.parameters if each != parameter]
        forms.append(WithHats(ratio, tuple(others), "MAP" * bool(model.priors)))
    rule = Relation(Call(name, parameter), Relation(1, Call(name, parameter + 1), ">="), ">=")
    return (
        Chain(Call(name, parameter), tuple(forms)),
        Qualified(problem.add_hats(rule), Word("where both are defined", "text")),
    )


def _derive_ratio(problem: Problem, parameter: Symbol) -> Expr:
    ratios = []
    for factor in (f for f in problem.model.factors if contains_any(f.density, {parameter})):
        density = factor.density.replace(
            binomial, lambda n, k: gamma(n + 1) / (gamma(k + 1) * gamma(n - k + 1))
        )
        previous = density.xreplace({parameter: parameter - 1})
        ratio = simplify_value(density / previous, problem.assumptions)
        if factor.plate in get_free_axes(ratio):
            ratio = ReduceProduct(ratio, factor.plate)
        elif factor.plate:
            ratio **= factor.plate.size
        ratios.append(ratio)
    return Mul(*ratios)

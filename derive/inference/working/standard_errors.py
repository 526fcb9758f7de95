"""The steps from the information to standard errors and the Cramér–Rao bound."""

from collections.abc import Iterator

from sympy import Expr, Mul, S, Symbol, exp, fraction, sqrt

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions
from derive.derivation import Derivation, Step
from derive.display import (
    Accented,
    Bracketed,
    Call,
    Chain,
    Estimate,
    Fraction,
    Inverse,
    Items,
    Math,
    Product,
    Relation,
    SquareRoot,
    Subscripted,
    WholeArray,
    WithHats,
    Word,
)
from derive.display.simplification import choose_shortest, measure_size, simplify_for_display
from derive.estimation.objective import collect_assumptions
from derive.estimation.preparation import build_problem
from derive.inference.components import find_components
from derive.inference.explanation import describe_conditioning
from derive.inference.precision import Precision, derive_precision
from derive.inference.working.information import (
    build_matrix_form,
    derive_curvatures,
    explain_information,
    name_matrix,
)
from derive.inference.working.numbers import StatedValues
from derive.ir.reductions import Reduce
from derive.ir.variables import contains_any, get_name
from derive.models.model import Model

_MAX_SIZE = 45


def explain_precision(derivation: Derivation, values: StatedValues) -> Iterator[Step]:
    model, precision = derivation.model, derive_precision(derivation)
    information, assumptions = precision.information, collect_assumptions(model)
    yield from explain_information(derivation, precision)
    name = name_matrix(model, information)
    errors: list[Math] = []
    bounds: list[Math] = []
    numbers: list[Math | None] = []
    for p in (each for each in model.parameters if each not in information.withheld):
        error = Call(Word("se"), Estimate(p))
        variance: Math = Subscripted(Bracketed(Inverse(name)), Items(p, p))
        formula = _choose_variance(derivation, precision, p)
        if covariance := _build_covariance(model, precision, p):
            left = Call(Word("Cov"), Estimate(WholeArray(p)))
            errors.append(Relation(left, WithHats(covariance, model.parameters), "approx"))
        if formula is not None and measure_size(formula) <= _MAX_SIZE:
            variance = formula
            members = [show_standard_error(formula, model, assumptions)]
            if [*precision.entries] == [(p, p)]:
                members.insert(0, Fraction(1, SquareRoot(Call(name, Estimate(p)))))
                numbers.append(values.build_line(Call(name, Estimate(p)), 1 / formula))
            errors.append(Chain(error, tuple(members), is_inline=True))
        elif covariance:
            errors.append(Relation(error, SquareRoot(Subscripted(left, *p.axes, *p.axes))))
        else:
            errors.append(Relation(error, SquareRoot(variance)))
        if p in precision.stderr:
            numbers.append(values.build_line(error, precision.stderr[p]))
        if p in precision.bounded:
            bounds.append(Relation(Call(Word("Var"), Accented(p, "tilde")), variance, ">="))
    if errors:
        text = (
            "In a large sample the estimate is nearly normal, and its variance is the inverse of "
            "the information, with the estimates put in. A standard error is the root of such a "
            "variance."
        )
        yield Step("Standard error", text, tuple(errors))
    if values.is_interior and (lines := tuple(filter(None, numbers))):
        yield Step("Numerical values", "Put in the data and the estimate.", lines, boxed=True)
    if bounds:
        given = describe_conditioning(find_components(derivation)[p] for p in precision.bounded)
        claim = "No unbiased estimator (marked by a tilde) has a variance below the inverse"
        yield Step("Cramér–Rao bound", t"{claim} information{given}.", tuple(bounds))


def show_standard_error(variance: Expr, model: Model, assumptions: Assumptions) -> Math:
    """Return √`variance` at the estimates, with as few roots as possible."""
    outside, inside = [], []
    for factor in Mul.make_args(variance):
        base, power = factor.args if factor.is_Pow else (factor, S.One)
        if base.is_Symbol and get_name(base).endswith("^2") and not base.args and power == 1:
            outside.append(build_root_symbol(base))
        elif power.is_even and assumptions.is_non_negative(base):
            outside.append(base ** (power / 2))
        elif factor.is_Rational and sqrt(factor).is_Rational:
            outside.append(sqrt(factor))
        elif isinstance(factor, exp):
            outside.append(exp(factor.args[0] / 2))
        else:
            inside.append(factor)
    scale, radicand = Mul(*outside), Mul(*inside)
    root: Math = scale if radicand == 1 else Product(scale, SquareRoot(radicand))
    if radicand != 1 and fraction(radicand)[0] == 1:
        numerator, denominator = fraction(scale)
        root = Fraction(numerator, Product(denominator, SquareRoot(1 / radicand)))
    return WithHats(root, add_root_symbols(model))


def build_root_symbol(square: Symbol) -> Symbol:
    """Return σ for a parameter that is named σ²."""
    return Symbol(get_name(square).removesuffix("^2"))


def add_root_symbols(model: Model) -> tuple[Symbol, ...]:
    return (*model.parameters, *map(build_root_symbol, model.parameters))


def _choose_variance(derivation: Derivation, precision: Precision, p: Symbol) -> Expr | None:
    """Return the shortest formula for the variance that holds at the estimate."""
    if p not in precision.variances:
        return None
    model = derivation.model
    forms = [simplify_for_display(precision.variances[p], model.parameters)]
    curvature = derive_curvatures(derivation).get((p, p))
    if not precision.information.expected and model.parameters == (p,) and curvature is not None:
        forms += (1 / each for each in (curvature, *_iter_stationary_forms(model, curvature)))
    # Of two equally short forms, the one with p² has the simpler root.
    return choose_shortest(*sorted(forms, key=lambda form: p**2 not in Mul.make_args(form)))


def _iter_stationary_forms(model: Model, curvature: Expr) -> Iterator[Expr]:
    """Yield `curvature` with each statistic eliminated by the score equation, if that must hold."""
    (p,), problem = model.parameters, build_problem(model)
    domain = model.get_domain(p)
    if domain.low_closed or domain.high_closed or problem.constraints:
        return
    score, unknown = problem.score(p).freed, Symbol("<statistic>")
    for statistic in sorted(score.atoms(Reduce), key=str):
        linear = score.xreplace({statistic: unknown})
        slope = differentiate(linear, unknown)
        if not contains_any(statistic, {p}) and slope != 0 and not slope.has(unknown):
            value = -linear.xreplace({unknown: S.Zero}) / slope
            yield combine_fractions(curvature.xreplace({statistic: value}), None)


def _build_covariance(model: Model, precision: Precision, vector: Symbol) -> Math | None:
    """Return c (XᵀWX)⁻¹, if the information links `vector` to no other parameter."""
    names = {pair: {*map(get_name, pair)} for pair, e in precision.entries.items() if e != 0}
    own = [pair for pair in names if get_name(vector) in names[pair]]
    form = build_matrix_form(model, precision.entries[own[0]]) if len(own) == 1 else None
    return form and Product(1 / form[0], Inverse(form[1]))

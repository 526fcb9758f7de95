"""The steps for a function of the parameters: invariance, then the delta method."""

from collections.abc import Iterator, Mapping

from sympy import Add, Dummy, Expr, Mul, Pow, S, Symbol

from derive.algebra.differentiation import differentiate
from derive.algebra.rational import is_negative
from derive.derivation import Derivation, Step
from derive.display import (
    Bracketed,
    Call,
    Chain,
    Derivative,
    DottedProduct,
    Estimate,
    Math,
    Power,
    Relation,
    Sum,
    WithHats,
    WithNames,
    Word,
)
from derive.display.simplification import choose_shortest, simplify_for_display
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions
from derive.inference.invariance import Transformed
from derive.inference.precision import derive_precision
from derive.inference.working.numbers import StatedValues
from derive.inference.working.standard_errors import (
    add_root_symbols,
    build_root_symbol,
    show_standard_error,
)
from derive.ir.domains import POSITIVE
from derive.ir.reductions import Coefficient, LeastSquares
from derive.models.model import Model


def explain_transformed(
    derivation: Derivation, found: Transformed, values: StatedValues, decimals: frozenset[Expr]
) -> Iterator[Step]:
    """`decimals` are the numbers that were typed as such. They are not multiplied out."""
    model = derivation.model
    name = make_fresh_symbol(model, "tau", "psi", "xi", "g")
    function = _show_roots(found.function, model)
    forms: list[Math] = [WithHats(function, add_root_symbols(model))]
    if found.estimate is not None and not found.estimate.has(LeastSquares, Coefficient):
        forms.append(found.estimate)
    noun = "estimate" if model.method == "moments" else "MLE"
    sentence = t"The {noun} of {Relation(name, function)} is the same function of the estimates."
    yield Step("Invariance", sentence, (Chain(Estimate(name), tuple(forms)),))
    error = Call(Word("se"), Estimate(name))
    numbers = [values.build_line(Estimate(name), found.function)]
    if found.withheld:
        yield Step("Delta method", t"It has no standard error: {found.withheld}.")
    else:
        yield from _explain_delta_method(derivation, found, name, decimals)
        if found.stderr is not None and values.is_interior:
            numbers.append(values.build_line(error, found.stderr))
    if lines := tuple(filter(None, numbers)):
        yield Step("Numerical values", "Put in the data and the estimate.", lines, boxed=True)


def _explain_delta_method(
    derivation: Derivation, found: Transformed, name: Symbol, decimals: frozenset[Expr]
) -> Iterator[Step]:
    model = derivation.model
    function, names = _name_decimals(found.function, decimals)
    gradient = {
        p: simplify_for_display(differentiate(function, p), model.parameters)
        for p in found.gradient
    }
    is_partial = bool(model.parameters[1:])
    lines = (
        WithNames(Relation(Derivative(name, p, 1, is_partial), _show_roots(slope, model)), names)
        for p, slope in gradient.items()
    )
    yield Step("Gradient", t"Differentiate {name}.", tuple(lines), detail="steps")
    text = (
        t"To first order, the variance of {Estimate(name)} is that of the estimates, multiplied on "
        t"each side by the gradient"
    )
    if found.stderr is None:
        yield Step("Delta method", t"{text}. That has no short formula here.")
        return
    covariance = derive_precision(derivation).covariance
    terms: list[Math] = []
    products: list[Expr] = []
    for (a, b), entry in covariance.items():
        if a in gradient and b in gradient and entry != 0:
            left, right = (_show_roots(gradient[p], model) for p in (a, b))
            slopes = (
                Power(left, 2) if a == b else DottedProduct(2, Bracketed(left), Bracketed(right))
            )
            terms.append(DottedProduct(slopes, Bracketed(entry) if is_negative(entry) else entry))
            products.append((1 if a == b else 2) * gradient[a] * gradient[b] * entry)
    variance = choose_shortest(
        simplify_for_display(Add(*products), model.parameters),
        *([] if names else [found.stderr**2]),
    )
    assumptions = collect_assumptions(model).assume(ranges=dict.fromkeys(names, POSITIVE))
    shown = (
        Relation(Call(Word("Var"), Estimate(name)), Relation(Sum(*terms), variance), "approx"),
        Relation(
            Call(Word("se"), Estimate(name)), show_standard_error(variance, model, assumptions)
        ),
    )
    yield Step("Delta method", t"{text}.", tuple(WithNames(line, names) for line in shown))


def _name_decimals(expr: Expr, decimals: frozenset[Expr]) -> tuple[Expr, Mapping[Expr, Math]]:
    """Return `expr` with a symbol for each coefficient in `decimals`, and how those print."""
    symbols: dict[Expr, Expr] = {}
    terms = []
    for term in Add.make_args(expr):
        number, rest = term.as_coeff_Mul()
        if abs(number) in decimals:
            number = symbols.setdefault(abs(number), Dummy()) * (1 if number > 0 else -1)
        terms.append(Mul(number, rest))
    return Add(*terms), {symbol: number for number, symbol in symbols.items()}


def _show_roots(expr: Expr, model: Model) -> Expr:
    """Return `expr` with √(σ²) as σ."""
    roots = (
        power
        for power in expr.atoms(Pow)
        if power.base in model.parameters + model.constants
        and power.base.name.endswith("^2")
        and (power.exp + S.Half).is_Integer
    )
    return expr.xreplace({p: build_root_symbol(p.base) ** (2 * p.exp) for p in roots})

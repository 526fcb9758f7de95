"""The expected information as an integral, for a model whose standard error uses the observed one.

Its value is for the page only: it has a removable singularity, near which it loses all digits.
"""

from collections.abc import Iterator

from sympy import Add, Expr, Symbol, fraction, log

from derive.algebra.differentiation import differentiate
from derive.algebra.logs import take_log
from derive.algebra.rational import combine_fractions
from derive.derivation import Step
from derive.display import (
    Call,
    Chain,
    Estimate,
    Expectation,
    Fraction,
    IntegralOver,
    Math,
    Product,
    Relation,
    Word,
)
from derive.display.simplification import measure_size, simplify_for_display
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions
from derive.ir.domains import Domain
from derive.ir.variables import Gather
from derive.models.model import Model

_MAX_INTEGRAND_SIZE = 50


def explain_information_integral(model: Model) -> Iterator[Step]:
    """Yield n ∫ score² f, for one parameter and one uncensored sample on a bounded interval."""
    (factor, *others), (p, *nuisance) = model.likelihood, model.parameters
    support, entry = factor.support, factor.variable
    if others or nuisance or not factor.plate or factor.density.atoms(Gather) != {entry}:
        return
    if support.discrete or not (support.low.is_Rational and support.high.is_Rational):
        return
    x = Symbol(entry.base)
    score = differentiate(take_log(factor.density, collect_assumptions(model)), p)
    integrand = combine_fractions((score**2 * factor.density).xreplace({entry: x}))
    if measure_size(integrand) > _MAX_INTEGRAND_SIZE:
        return
    size, name = factor.plate.size, Call(make_fresh_symbol(model, *"IFG"), p)
    members: list[Math] = [
        Product(size, Expectation(score**2)),
        Product(size, IntegralOver(integrand, x, support)),
    ]
    text = t"The expected information is the variance of the score, whose mean is zero."
    if result := _integrate_over_linear(integrand, x, support):
        value, slope = result
        members.append(size * value)
        text += t" Divide the polynomials and integrate, for {Relation(slope, 0, '!=')}."
    variance = Relation(Call(Word("Var"), Estimate(p)), Fraction(1, name), "approx")
    yield Step("Fisher information", text, (Chain(name, tuple(members)), variance))


def _integrate_over_linear(integrand: Expr, x: Symbol, bounds: Domain) -> tuple[Expr, Expr] | None:
    """Return the integral of P(x)/(a x + b), which has no pole within `bounds`, and a."""
    numerator, denominator = (part.as_poly(x) for part in fraction(integrand))
    if numerator is None or denominator is None or denominator.degree() != 1:
        return None
    quotient, remainder = numerator.to_field().div(denominator.to_field())
    primitive, slope = quotient.integrate().as_expr(), denominator.LC()
    high, low = ({x: bound} for bound in (bounds.high, bounds.low))
    ratio = combine_fractions(
        denominator.as_expr().xreplace(high) / denominator.as_expr().xreplace(low)
    )
    terms = (
        primitive.xreplace(high),
        -primitive.xreplace(low),
        remainder.as_expr() / slope * log(simplify_for_display(ratio)),
    )
    return combine_fractions(Add(*terms)), slope.as_content_primitive()[1]

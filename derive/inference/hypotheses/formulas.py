"""Closed forms of the test statistics, for a null about scalar parameters."""

from collections.abc import Iterator
from typing import NamedTuple

from sympy import Add, Expr, Mul, S, Symbol, log

from derive.algebra.differentiation import differentiate
from derive.algebra.integration import simplify_value
from derive.algebra.sums import reduce_sums
from derive.display import (
    Estimate,
    Fraction,
    Log,
    Math,
    Product,
    SquareRoot,
    Sum,
    WithHats,
    WithNames,
)
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions, get_plates
from derive.estimation.preparation import reduce_to_statistics
from derive.inference.hypotheses.derivation import HypothesisDerivation
from derive.inference.precision import derive_precision
from derive.ir.reductions import Reduce, count_nodes
from derive.ir.variables import Gather, get_name

_MAX_NODES = 60


class Standardized(NamedTuple):
    """A statistic that is `difference` over the root of `variance`."""

    difference: Expr
    variance: Expr

    def build_fraction(self) -> Math:
        numerator, denominator = self.variance.as_numer_denom()
        if numerator == 1:
            return Product(SquareRoot(denominator), self.difference)
        return Fraction(self.difference, SquareRoot(_split_sample_sizes(self.variance)))


class StatisticFormulas:
    """In each formula a parameter stands for its estimate. `add_hats` displays it so."""

    def __init__(self, test: HypothesisDerivation) -> None:
        self._test, self._model = test, test.full.model
        restriction = test.restriction
        self._assumptions = collect_assumptions(restriction.model or self._model).assume(
            ranges=collect_assumptions(self._model).ranges
        )
        self.is_scalar = test.null.is_scalar and not any(
            isinstance(each, Gather) for each in self._model.parameters
        )
        free = restriction.model.parameters if restriction.model and self.is_scalar else ()
        self.tag = (
            "R"
            if any(get_name(p).partition("^")[0][-1].isdigit() for p in self._model.parameters)
            else "0"
        )
        self._symbols = {each: Symbol(f"restricted {each.name}") for each in free}
        self._restricted = self._symbols | {
            parameter: value.xreplace(self._symbols)
            for parameter, value in restriction.values.items()
        }
        ranges = {new: self._model.get_domain(old).interior for old, new in self._symbols.items()}
        self._assumptions = self._assumptions.assume(ranges=ranges)
        self._estimates: dict[Symbol, Expr] = {}
        if test.full.form == "closed":
            self._estimates |= inline_estimates(test.full)
        if free and restriction.derivation and restriction.derivation.form == "closed":
            values = inline_estimates(restriction.derivation)
            self._estimates |= {self._symbols[p]: value for p, value in values.items()}

    def add_hats(self, body: Math) -> Math:
        names = {new: Estimate(old, self.tag) for old, new in self._symbols.items()}
        return WithNames(WithHats(body, self._model.parameters), names)

    def simplify(self, expr: Expr) -> Expr:
        """Return the shortest of `expr` with the estimates as names, and written out."""
        short = {p: value for p, value in self._estimates.items() if count_nodes(value) <= 2}
        forms = [expr.xreplace(short), expr, expr.xreplace(self._estimates)]
        forms = [form for form in forms if count_nodes(form) <= 3 * _MAX_NODES] or [expr]
        plates = get_plates(self._model)
        simplified = [simplify_value(reduce_sums(f, plates), self._assumptions) for f in forms]
        return min([*simplified, *forms[:2]], key=count_nodes)

    def build_ratio(self) -> Math | None:
        """Return −2 log Λ, with one log of a ratio for each log in the log-likelihood."""
        if not self.is_scalar:
            return None
        loglik = reduce_to_statistics(
            self._test.full.log_likelihood, self._model, self._assumptions
        )
        weights: dict[Expr, Expr] = {}
        rest = S.Zero
        for term in _iter_terms(loglik):
            weight, varying = term.as_independent(*self._model.parameters, as_Add=False)
            if isinstance(varying, log):
                weights[varying.args[0]] = weights.get(varying.args[0], S.Zero) + 2 * weight
            else:
                rest += 2 * (term - term.xreplace(self._restricted))
        terms: list[Math] = []
        size = count_nodes(rest := self.simplify(rest))
        for argument, weight in weights.items():
            above, below = argument, argument.xreplace(self._restricted)
            if below == 0:
                return None
            common = Mul(*set(Mul.make_args(above)) & set(Mul.make_args(below)))
            if above == below:
                continue
            above, below = above / common, below / common
            weight = simplify_value(weight, self._assumptions)
            if weight.could_extract_minus_sign() and self._assumptions.is_non_positive(weight):
                weight, above, below = -weight, below, above
            size += count_nodes(weight) + count_nodes(above) + count_nodes(below)
            is_simple = all(side.as_numer_denom()[1] == 1 for side in (above, below)) and below != 1
            terms.append(
                Product(weight, Log(Fraction(above, below) if is_simple else above / below))
            )
        return self.add_hats(Sum(*terms, rest)) if size <= _MAX_NODES else None

    def derive_wald(self) -> Standardized | None:
        """Return the residual of the only equation, with its variance by the delta method."""
        if (products := self._multiply_covariance()) is None:
            return None
        residual = self._test.null.equations[0].residual
        variance = Add(*(differentiate(residual, p) * each for p, each in products.items()))
        return self._simplify_parts(residual, variance)

    def derive_score(self) -> Standardized | None:
        """Return the signed root of the score statistic."""
        products = self._multiply_covariance()
        if products is None or derive_precision(self._test.full).information.expected is None:
            return None
        loglik = reduce_to_statistics(
            self._test.full.log_likelihood, self._model, self._assumptions
        )
        residual = self._test.null.equations[0].residual
        difference, variance = (
            Add(*(differentiate(expr, p) * each for p, each in products.items()))
            for expr in (loglik, residual)
        )
        return self._simplify_parts(*(e.xreplace(self._restricted) for e in (difference, variance)))

    def _simplify_parts(self, difference: Expr, variance: Expr) -> Standardized | None:
        result = Standardized(self.simplify(difference), self._simplify_variance(variance))
        is_finite = not any(each.has(S.NaN, S.ComplexInfinity) for each in result)
        is_short = sum(map(count_nodes, result)) <= _MAX_NODES
        return result if is_finite and is_short and result.variance != 0 else None

    def _simplify_variance(self, variance: Expr) -> Expr:
        return min(simplify_value(variance, self._assumptions), variance, key=count_nodes)

    def _multiply_covariance(self) -> dict[Symbol, Expr] | None:
        """Return the inverse information times the gradient of the only equation."""
        equation = self._test.null.only_equation
        if not (self.is_scalar and equation):
            return None
        upper = derive_precision(self._test.full).covariance
        covariance = {(b, a): entry for (a, b), entry in upper.items()} | dict(upper)
        tested = self._test.null.find_parameters(self._model)
        if any((each, each) not in covariance for each in tested):
            return None
        slopes = {each: differentiate(equation.residual, each) for each in tested}
        return {
            row: Add(*(covariance.get((row, p), S.Zero) * slope for p, slope in slopes.items()))
            for row in self._model.parameters
        }


def _split_sample_sizes(variance: Expr) -> Math:
    """Return `variance` with (n + m) / (n m) as 1/n + 1/m."""
    for total in (each for each in Mul.make_args(variance) if each.is_Add):
        rest = variance / total * Mul(*total.args)
        if (
            len(total.args) == 2
            and total.free_symbols == set(total.args)
            and not rest.has(*total.args)
        ):
            return Product(rest, Sum(*(1 / each for each in total.args)))
    return variance


def _iter_terms(expr: Expr) -> Iterator[Expr]:
    """Yield the terms of `expr`, with each bracket that holds a log multiplied out."""
    for term in Add.make_args(expr):
        factors = Mul.make_args(term)
        bracket = next((each for each in factors if each.is_Add and _has_outer_log(each)), None)
        if bracket is None:
            yield term
        else:
            yield from _iter_terms(Add(*(term / bracket * each for each in bracket.args)))


def _has_outer_log(expr: Expr) -> bool:
    if isinstance(expr, log | Reduce):
        return isinstance(expr, log)
    return any(map(_has_outer_log, expr.args))

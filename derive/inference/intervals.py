"""Confidence intervals as derivations: Wald, profile likelihood, and exact from a pivot."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from sympy import Dummy, Expr, Float, Integer, Symbol

from derive import limits
from derive.algebra.integration import simplify_value
from derive.algebra.monotone import find_monotone
from derive.derivation import Derivation, Step
from derive.display import (
    ELL,
    Bracketed,
    Call,
    Estimate,
    Fraction,
    Items,
    Math,
    Product,
    Relation,
    SquareRoot,
    Subscripted,
    Sum,
    WithHats,
    WithNames,
    Word,
    list_phrases,
)
from derive.errors import DeriveError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions
from derive.inference.caching import cache_per_derivation
from derive.inference.information import find_irregular_parameters
from derive.inference.linear_models import LinearModel, find_linear_model
from derive.inference.notation import (
    STANDARD_NORMAL,
    add_nuisance_hats,
    build_chi_squared,
    round_for_display,
    state_pivot,
)
from derive.inference.pivots import Pivot, find_pivot
from derive.inference.precision import derive_precision
from derive.ir.domains import OPEN_UNIT, POSITIVE
from derive.ir.reductions import ReduceMax, ReduceMin
from derive.ir.variables import Gather, contains_any
from derive.models.model import Model
from derive.printing.text import format_text

METHODS = ("wald", "profile", "exact")


def validate_request(derivation: Derivation, level: float, method: str) -> None:
    if not 0 < level < 1:
        raise DeriveError(f"a confidence level lies between 0 and 1, but this is {level}")
    if method not in METHODS:
        raise DeriveError(f"the method of an interval is {', '.join(METHODS)}, not {method!r}")
    if method != "wald" and (derivation.model.method != "mle" or derivation.model.latents):
        message = f"the {method} interval needs a maximum-likelihood fit without latent variables"
        raise DeriveError(message)


def require_profile(derivation: Derivation) -> None:
    """Raise unless the profile log-likelihood can be calibrated by χ²."""
    if derivation.model.covariances:
        raise DeriveError("profile intervals are not supported for a covariance matrix")
    if irregular := find_irregular_parameters(derivation.model):
        reason = next(iter(irregular.values()))
        message = t"the chi-squared threshold of a profile interval does not hold: {reason}"
        raise DeriveError(format_text(message), hint="use the exact interval")


def find_exact_method(derivation: Derivation, parameter: Symbol) -> LinearModel | Pivot | None:
    return _find_exact_methods(derivation)[parameter]


@cache_per_derivation
def _find_exact_methods(derivation: Derivation) -> dict[Symbol, LinearModel | Pivot | None]:
    methods: dict[Symbol, LinearModel | Pivot | None] = {}
    for parameter in derivation.model.parameters:
        linear = find_linear_model(derivation, [parameter])
        is_coefficient = linear and parameter in linear.coefficients
        methods[parameter] = linear if is_coefficient else find_pivot(derivation, parameter)
    return methods


@limits.limit_derivation_time
def explain_intervals(derivation: Derivation, level: float, method: str) -> tuple[Step, ...]:
    validate_request(derivation, level, method)
    if not derivation.stages or derivation.model.method != "mle":
        raise DeriveError("a confidence interval is derived from a maximum-likelihood estimate")
    if method == "profile":
        require_profile(derivation)
    if method == "exact" and not any(_find_exact_methods(derivation).values()):
        raise DeriveError("no pivot is known for this model", hint="use the profile interval")
    writer = _IntervalWriter(derivation, level)
    explain = {"wald": writer.explain_wald, "profile": writer.explain_profile}
    iterate = explain.get(method, writer.explain_exact)
    return tuple(*iterate(parameter) for parameter in derivation.model.parameters)


def explain_ends(model: Model, intervals: Mapping[str, tuple[Any, Any]]) -> Step:
    """Return the step that gives the `intervals` of the scalar parameters as numbers."""
    phrases = []
    for parameter in (each for each in model.parameters if not isinstance(each, Gather)):
        if not any(map(math.isnan, ends := intervals[parameter.name])):
            numbers = Bracketed(Items(*map(round_for_display, ends)), "[]")
            phrases.append(t"{numbers} for {parameter}")
    return Step(
        "On the data", t"That gives {list_phrases(phrases or ['no interval for a scalar'])}."
    )


class _IntervalWriter:
    """A subscript of a distribution is the probability below that quantile."""

    def __init__(self, derivation: Derivation, level: float) -> None:
        self._derivation, self._model = derivation, derivation.model
        self._percent = f"{100 * level:.10g}%"
        self._level, self._alpha, self._low, self._high = (
            Float(f"{each:.10g}") for each in (level, 1 - level, (1 - level) / 2, (1 + level) / 2)
        )

    def explain_wald(self, parameter: Symbol) -> Iterator[Step]:
        precision = derive_precision(self._derivation)
        if reason := precision.information.withheld.get(parameter):
            yield Step("Wald interval", t"There is none for {parameter}, because {reason}.")
            return
        quantile = Subscripted(Symbol("z"), self._high)
        text = (
            t"In large samples {Estimate(parameter)} is normal about {parameter}, with the inverse "
            t"information as its variance. With {quantile} the standard normal quantile, an "
            t"approximate {self._percent} interval for {parameter} is"
        )
        line = self._build_symmetric(parameter, quantile, self._get_stderr(parameter))
        yield Step("Wald interval", text, (line,), boxed=True)

    def explain_profile(self, parameter: Symbol) -> Iterator[Step]:
        has_others = len(self._model.parameters) > 1 or isinstance(parameter, Gather)
        profile = Subscripted(ELL, Word("p", "roman")) if has_others else ELL
        text = t"Invert the likelihood-ratio test of each value of {parameter}. "
        if has_others:
            text += t"Let {Call(profile, parameter)} be the maximum of {ELL} over all else. "
        text += t"By Wilks' theorem, an approximate {self._percent} interval has the values with"
        drop = Sum(Call(profile, Estimate(parameter)), Product(-1, Call(profile, parameter)))
        line = Relation(Product(2, Bracketed(drop, "[]")), build_chi_squared(1, self._level), "<=")
        yield Step("Profile interval", text, (line,), boxed=True)

    def explain_exact(self, parameter: Symbol) -> Iterator[Step]:
        method = find_exact_method(self._derivation, parameter)
        if isinstance(method, LinearModel):
            yield from self._explain_coefficient(parameter, method)
        elif method:
            name = make_fresh_symbol(self._model, "Q", "R")
            yield Step("Pivot", method.reason, (state_pivot(name, method, self._model),))
            yield self._invert_pivot(name, method)
        else:
            yield Step("Exact interval", t"No pivot is known for {parameter}.")

    def _get_stderr(self, parameter: Symbol) -> Math:
        precision = derive_precision(self._derivation)
        stderr = precision.stderr.get(parameter)
        if stderr is not None and stderr.as_coeff_Mul()[0] != 1 and parameter in precision.bound:
            return WithHats(SquareRoot(precision.bound[parameter]), self._model.parameters)
        if stderr is None:
            return Call(Word("se"), Estimate(parameter))
        return WithHats(stderr, self._model.parameters)

    def _build_symmetric(self, parameter: Symbol, quantile: Math, stderr: Math) -> Math:
        ends = (Sum(Estimate(parameter), Product(side, quantile, stderr)) for side in (-1, 1))
        return Bracketed(Items(*ends), "[]")

    def _explain_coefficient(self, parameter: Symbol, linear: LinearModel) -> Iterator[Step]:
        stderr, df = self._get_stderr(parameter), linear.residual_df
        text = t"The estimate {Estimate(parameter)} is linear in normal data, so it is normal"
        distribution: Math = STANDARD_NORMAL
        quantile = Subscripted(Symbol("z"), self._high)
        if linear.scale is not None:
            distribution, quantile = (
                Subscripted(Symbol("t"), df),
                Subscripted(Symbol("t"), df, self._high),
            )
            unbiased = make_fresh_symbol(self._model, "s", "S") ** 2
            estimate = WithHats(linear.row_count / df * linear.variance, self._model.parameters)
            text += t". It is independent of {Relation(unbiased, estimate)}, a multiple of a "
            text += t"chi-squared variable with {df} degrees of freedom"
            stderr = Product(SquareRoot(linear.row_count / df), stderr)
            if variance := derive_precision(self._derivation).bound.get(parameter):
                assumptions = collect_assumptions(self._model)
                stderr = SquareRoot(
                    unbiased * simplify_value(variance / linear.variance, assumptions)
                )
        pivot = Fraction(Sum(Estimate(parameter), -parameter), stderr)
        yield Step("Pivot", t"{text}. Hence", (Relation(pivot, distribution, "~"),))
        text = t"The pivot is within the quantile {quantile} of zero with probability "
        text += t"{self._level}. So an exact {self._percent} interval for {parameter} is"
        yield Step(
            "Exact interval", text, (self._build_symmetric(parameter, quantile, stderr),), True
        )

    def _invert_pivot(self, name: Symbol, pivot: Pivot) -> Step:
        parameter, conclusion = pivot.parameter, f"an exact {self._percent} interval is"
        if pivot.kind in ("binomial", "poisson"):
            observed = Subscripted(name, Word("obs", "roman"))
            tails = (Call(Symbol("P"), Relation(name, observed, sign)) for sign in ("<=", ">="))
            text = t"Keep each {parameter} under which the observed count {observed} is in neither "
            text += t"tail. The coverage is at least {self._percent} for the values with"
            lines = tuple(Relation(tail, self._low, ">=") for tail in tails)
            return Step("Exact interval", text, lines, boxed=True)
        quantiles: list[Math] = [self._alpha, 1]
        if pivot.kind == "chi2":
            quantiles = [build_chi_squared(*pivot.arguments, p) for p in (self._low, self._high)]
        event = Relation(quantiles[0], Relation(name, quantiles[1], "<="), "<=")
        text = t"With probability {self._level}, {event}. "
        if pivot.kind == "chi2":
            text += t"The last subscript is the probability below that quantile. "
        ends = self._solve_pivot(pivot, quantiles)
        if ends is None:
            return Step(
                "Exact interval",
                t"{text}The values of {parameter} that satisfy this form the interval.",
            )
        line = add_nuisance_hats(
            Bracketed(Items(*ends[:: pivot.direction]), "[]"), self._model, pivot
        )
        return Step("Exact interval", t"{text}Solved for {parameter}, {conclusion}", (line,), True)

    def _solve_pivot(self, pivot: Pivot, quantiles: list[Math]) -> list[Math] | None:
        """Return the values of the parameter at which the pivot equals each of `quantiles`."""
        value, unknown = Dummy("q"), Dummy()
        extremes = {each: Dummy() for each in pivot.statistic.atoms(ReduceMax, ReduceMin)}
        statistic = pivot.statistic.xreplace(extremes)
        ranges = {unknown: self._model.get_domain(pivot.parameter).interior, value: POSITIVE}
        ranges |= {new: self._model.get_domain(old.body).interior for old, new in extremes.items()}
        assumptions = collect_assumptions(self._model).assume(ranges=ranges)
        if pivot.kind == "uniform":
            assumptions = assumptions.assume(ranges={value: OPEN_UNIT})
        known, varying = statistic.xreplace({pivot.parameter: unknown}).as_independent(unknown)
        power: Expr = value / known
        if pivot.kind == "uniform":
            varying, exponent = statistic.xreplace({pivot.parameter: unknown}).as_base_exp()
            power = value ** (1 / exponent)
        monotone = find_monotone(varying, unknown, assumptions)
        if monotone is None or contains_any(solution := monotone.inverse(power), {unknown}):
            return None
        solution = solution.xreplace({new: old for old, new in extremes.items()})
        return [
            simplify_value(solution.xreplace({value: Integer(1)}), assumptions)
            if quantile == 1
            else WithNames(solution, {value: quantile})
            for quantile in quantiles
        ]

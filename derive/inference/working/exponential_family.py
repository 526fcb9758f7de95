"""The exponential-family form h(x) exp(η · T(x) − A(η)) of the density of one observation."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sympy import Expr, S, Symbol, exp, fraction, log, logcombine, solve

from derive import limits
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.rational import combine_fractions, rewrite_bottom_up
from derive.algebra.sums import separate
from derive.derivation import Derivation, Step
from derive.display import Bracketed, Call, Chain, Given, Items, Product, Relation, Sum, Word
from derive.display.simplification import simplify_for_display
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions
from derive.inference.working.factorization import exponentiate
from derive.ir.functions import Indicator
from derive.ir.variables import Gather, contains_any, select_terms
from derive.models.model import Model

_TIMEOUT_SECONDS = 2.0


@dataclass(frozen=True)
class ExponentialFamily:
    """The formulas are in the model's parameters and in `variable`, one observation."""

    variable: Symbol
    natural_parameters: tuple[Expr, ...]
    statistics: tuple[Expr, ...]
    log_partition: Expr
    log_base: Expr


def find_exponential_family(model: Model) -> ExponentialFamily | None:
    """Return the form of an i.i.d. scalar sample whose log density separates, and else None."""
    factor, *others = model.likelihood
    if others or factor.plate is None or model.has_moving_support(factor):
        return None
    if factor.density.atoms(Gather) != {factor.variable} or factor.distribution.event_axes:
        return None
    x, parameters, assumptions = factor.variable, model.parameters, collect_assumptions(model)
    log_density = expand_logs(take_log(factor.density, assumptions), assumptions)
    if log_density.has(Indicator):  # The indicators of a table are linearly dependent.
        return None
    terms, variable = separate(log_density, {x}, assumptions), Symbol(x.base)
    constant = terms.pop(S.One, S.Zero)
    if any(contains_any(statistic, parameters) for statistic in terms):
        return None
    log_partition = -select_terms(constant, parameters)
    log_base, statistics = constant + log_partition, dict[Expr, Expr]()
    for statistic, coefficient in sorted(terms.items(), key=lambda term: len(str(term[0]))):
        natural = select_terms(coefficient.expand(log=False, power_exp=False), parameters)
        log_base += combine_fractions(coefficient - natural, None) * statistic
        if natural != 0:
            ratios = {known: combine_fractions(natural / known, None) for known in statistics}
            key = next((k for k, r in ratios.items() if not contains_any(r, parameters)), natural)
            statistics[key] = statistics.get(key, S.Zero) + ratios.get(key, S.One) * statistic
    if not statistics:
        return None
    return ExponentialFamily(
        variable,
        tuple(map(_combine_logs, statistics)),
        tuple(each.xreplace({x: variable}) for each in statistics.values()),
        log_partition,
        log_base.xreplace({x: variable}),
    )


def explain_exponential_family(derivation: Derivation) -> Iterator[Step]:
    model = derivation.model
    if (family := find_exponential_family(model)) is None:
        return
    x, count = family.variable, len(family.statistics)
    choices = (("eta", "xi", "zeta"), "tsu", "ABK", "bcm", "fpq")
    eta, statistic, partition, base, density = (make_fresh_symbol(model, *c) for c in choices)
    suffixes = [f"_{number}" * (count > 1) for number in range(1, count + 1)]
    etas = [Symbol(eta.name + suffix) for suffix in suffixes]
    calls = [Call(Symbol(statistic.name + suffix), x) for suffix in suffixes]
    exponent = Sum(*map(Product, etas, calls, strict=True), Product(-1, Call(partition, *etas)))
    form = Product(Call(base, x), Word("exp"), Bracketed(exponent))
    in_natural = _express_in_natural_parameters(family, etas, model.parameters)
    lines = (
        Relation(Call(density, Given(x, Items(*model.parameters))), form),
        *map(Relation, etas, family.natural_parameters, strict=True),
        *map(Relation, calls, family.statistics, strict=True),
        Chain(Call(partition, *etas), (family.log_partition, *in_natural), is_inline=True),
        Relation(Call(base, x), exponentiate(family.log_base)),
    )
    text = (
        t"Collect the log density of one observation by its functions of {x}. That gives the "
        t"natural parameter {eta}, the statistic {statistic} and the log-partition function "
        t"{partition}."
    )
    if count > len(model.parameters):
        text += t" The family is curved: {eta} has more entries than the model has parameters."
    yield Step("Exponential family", text, lines)


def _combine_logs(expr: Expr) -> Expr:
    """Return log a − log b as log(a/b), which holds wherever both logs are real."""
    is_all_logs = expr.is_Add and all(isinstance(t.as_coeff_Mul()[1], log) for t in expr.args)
    return logcombine(expr, force=True) if is_all_logs else simplify_for_display(expr)


def _express_in_natural_parameters(
    family: ExponentialFamily, names: Sequence[Symbol], parameters: Sequence[Symbol]
) -> list[Expr]:
    """Return the log-partition function in `names`, if they determine `parameters` uniquely."""
    equations = [value - name for value, name in zip(family.natural_parameters, names, strict=True)]
    solutions = []
    if len(names) == len(parameters):
        with suppress(NotImplementedError, limits.DeriveTimeoutError):
            solutions = limits.run_with_timeout(
                _TIMEOUT_SECONDS,
                lambda: solve(equations, parameters, dict=True, simplify=False, check=False),
            )
    if len(solutions) != 1 or len(solutions[0]) != len(parameters):
        return []

    def simplify_log(part: Expr) -> Expr:
        if not isinstance(part, log):
            return part
        argument = combine_fractions(part.args[0], None)
        if isinstance(argument, exp):
            return argument.args[0]
        return -log(1 / argument) if abs(fraction(argument)[0]) == 1 else log(argument)

    return [rewrite_bottom_up(family.log_partition.xreplace(solutions[0]), simplify_log)]

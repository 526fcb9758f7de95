"""The EM iteration for a conjugate latent variable whose marginal maximum has no closed form."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Add, Basic, Dummy, Expr, S, Symbol, exp

from derive.algebra.differentiation import differentiate
from derive.algebra.logs import take_log
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import Terms
from derive.derivation import ClosedFormStage, Step
from derive.display import (
    ELL,
    Accented,
    Chain,
    Expectation,
    Given,
    Math,
    Relation,
    Subscripted,
    WithNames,
    Word,
)
from derive.distributions.kernels import build_log_normalizer, match_kernel
from derive.errors import DeriveError
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.opening import apply_to_parameters
from derive.estimation.latent.em_page import explain_bound
from derive.estimation.latent.integration.conjugate import collect_kernel
from derive.estimation.latent.integration.elimination import Marginal, collect_latent_assumptions
from derive.estimation.latent.m_step import derive_m_step
from derive.ir.domains import POSITIVE, REAL
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Factor
from derive.models.variable import Role, Variable

_CONVERGENCE = (
    "No iteration lowers the objective, and a fixed point is a stationary point of it. A fit "
    "maximizes the same objective directly, by Newton's method, which needs fewer iterations."
)


def explain_em(marginal: Marginal) -> tuple[Step, ...]:
    """Return the steps of EM, if each observation has one latent value that is not normal and some
    M step has a closed form. Otherwise EM has no advantage, and there are no steps."""
    elimination, *others = marginal.eliminations
    (latent, posterior), *_ = elimination.integral.posteriors.items()
    if others or posterior.family.gaussian or any(f.is_coupled for f in elimination.factors):
        return ()
    try:
        return tuple(_iter_steps(marginal, latent))
    except DeriveError:
        return ()


def _iter_steps(marginal: Marginal, latent: Gather) -> Iterator[Step]:
    model, (elimination,) = marginal.complete, marginal.eliminations
    (prior,), (child,), rows = elimination.priors, elimination.children, latent.axes[0]
    if len(model.likelihood) > 2:
        return
    assumptions = collect_latent_assumptions(model)
    terms, (remainder,) = collect_kernel(prior, [child], assumptions)
    remainder += terms.pop(S.One, S.Zero)
    needed = [key for key, value in terms.items() if contains_any(value, model.parameters)]
    letters = iter(("rst", "euc"))
    arrays = {key: Gather(make_fresh_symbol(model, *next(letters)).name, rows) for key in needed}
    products = (array * part for key, array in arrays.items() for part in Add.make_args(terms[key]))
    parts = (*products, *Add.make_args(remainder))
    objective = ReduceSum(Add(*(p for p in parts if contains_any(p, model.parameters))), rows)
    variables = [
        Variable(array, Role.OBSERVED, POSITIVE if assumptions.is_positive(key) else REAL)
        for key, array in arrays.items()
    ]
    observed = replace(model, likelihood=(replace(child.factor, density=exp(objective.body)),))
    update = derive_m_step(observed, objective, variables)
    if not any(isinstance(stage, ClosedFormStage) for stage in update.stages):
        return

    complete_name, data = Subscripted(ELL, Word("c", "roman")), child.factor.variable
    log_joint = Add(*(take_log(factor.density, assumptions) for factor in model.likelihood))
    text = (
        t"EM reaches the maximum by simpler steps. If {latent} were observed, the log-likelihood "
        t"would be"
    )
    line = apply_matrix_notation(Relation(complete_name, ReduceSum(log_joint, rows)), model)
    yield Step("Complete-data log-likelihood", text, (line,))
    yield explain_bound(model, latent, [data])
    symbols = (*model.parameters, *(Symbol(get_name(each)) for each in model.parameters))
    current: dict[Basic, Math] = {symbol: Accented(symbol, "tilde") for symbol in symbols}
    lines = (
        Chain(array, (Expectation(Given(key, data)), WithNames(mean, current)))
        for (key, array), mean in zip(
            arrays.items(), _derive_expectations(prior, terms, needed), strict=True
        )
    )
    text = t"Take these means under the posterior of {latent}. A tilde marks the current values."
    yield Step("E step", text, tuple(lines))
    name = apply_to_parameters(make_fresh_symbol(update.model, "Q", "G"), model)
    text = t"Apart from terms without a parameter, the expectation of {complete_name}"
    text += t"{' plus the log prior' * bool(model.priors)} is"
    line = apply_matrix_notation(Relation(name, update.log_likelihood + update.log_prior), model)
    yield Step("Expected log-likelihood", text, (line,))
    yield from (replace(step, rule=f"M step: {step.rule}") for step in update.page.steps)
    verb = "are" if update.form == "closed" else "satisfy"
    text = t"Alternate the E step and the M step until convergence. The new values {verb}"
    yield Step("EM update", text, update.results, boxed=True)
    yield Step("Convergence", _CONVERGENCE)


def _derive_expectations(prior: Factor, terms: Terms, keys: list[Expr]) -> Iterator[Expr]:
    """Yield the posterior mean of each of `keys`: the derivative of the log normalizer of the
    kernel `terms` in its coefficient."""
    coefficients: dict[Expr, Symbol] = {key: Dummy() for key in terms}
    posterior = match_kernel(coefficients, prior.variable, prior.support)
    assert posterior is not None
    normalizer = build_log_normalizer(posterior)
    values = {symbol: terms[key] for key, symbol in coefficients.items()}
    for key in keys:
        yield combine_fractions(differentiate(normalizer, coefficients[key]).xreplace(values))

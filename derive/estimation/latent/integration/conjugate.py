"""Integrate one latent variable whose joint density with its children is a known kernel."""

from collections.abc import Sequence

from sympy import Add, Dummy, Expr, S, log

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import Terms, separate
from derive.distributions.kernels import build_log_normalizer, match_kernel
from derive.distributions.parametric import Parametric
from derive.estimation.latent.integration.children import Child, Integral, split_logs
from derive.ir.reductions import count_nodes
from derive.models.model import Factor


def collect_kernel(
    prior: Factor, children: Sequence[Child], assumptions: Assumptions
) -> tuple[Terms, tuple[Expr, ...]]:
    """Return the log joint density of one latent value as `Terms`, without the terms of
    `children` that are free of it, and for each child those terms."""
    latent = prior.variable
    terms = separate(split_logs(prior.density, assumptions), {latent}, assumptions)
    remainders = []
    for child in children:
        own = separate(child.log_density, {child.entries[latent]}, assumptions)
        remainders.append(own.pop(S.One, S.Zero))
        for function, coefficient in own.items():
            key = child.restrict(function)
            terms[key] = terms.get(key, S.Zero) + child.sum_rows(_merge_terms(coefficient))
    return terms, tuple(remainders)


def integrate_conjugate(
    prior: Factor, children: Sequence[Child], assumptions: Assumptions
) -> Integral | None:
    """Return the integral over the variable of `prior`, or None if no family has its kernel."""
    terms, remainders = collect_kernel(prior, children, assumptions)
    posterior = match_kernel(terms, prior.variable, prior.support)
    if posterior is None or posterior.support.interior != prior.support.interior:
        return None
    constant, normalizer = terms.get(S.One, S.Zero), build_log_normalizer(posterior)
    level_term = constant + normalizer
    own, _ = collect_kernel(prior, (), assumptions)
    before = match_kernel(own, prior.variable, prior.support)
    is_conjugate = before is not None and before.family is posterior.family
    if before and is_conjugate and not any(value.is_number for value in before.values):
        level_term = _divide_by_prior(constant, normalizer, before, posterior, assumptions)
    return Integral(remainders, level_term, {prior.variable: posterior})


def _divide_by_prior(
    constant: Expr,
    normalizer: Expr,
    prior: Parametric,
    posterior: Parametric,
    assumptions: Assumptions,
) -> Expr:
    """Return `constant + normalizer`, with each log(b + c) as log b + log(1 + c/b), where b is an
    argument of `prior`. Large multiples of log b then cancel exactly, and not in floating point."""
    logs = {}
    for old, new in zip(prior.values, posterior.values, strict=True):
        if (change := combine_fractions(new - old)) != 0:
            logs[log(new)] = split_logs(old, assumptions) + log(1 + change / old)
    total = constant + normalizer.xreplace(logs)
    symbols = {each: Dummy() for each in total.atoms(log)}
    terms = separate(total.xreplace(symbols), symbols.values(), assumptions)
    multiples = (combine_fractions(terms.get(s, S.Zero)) * each for each, s in symbols.items())
    return Add(terms.get(S.One, S.Zero), *multiples)


def _merge_terms(coefficient: Expr) -> Expr:
    return min(coefficient, combine_fractions(coefficient), key=count_nodes)

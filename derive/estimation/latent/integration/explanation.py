"""The working for each integral, and the empirical-Bayes estimates that follow the result."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Expr, Mul, S

from derive.algebra.sums import join_terms
from derive.derivation import Derivation, Page, Step
from derive.display import (
    Bracketed,
    Call,
    Chain,
    DottedProduct,
    Estimate,
    Given,
    IntegralOver,
    Items,
    Math,
    Relation,
    Sentence,
    Subscripted,
    WholeArray,
    list_phrases,
)
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables, make_fresh_symbol
from derive.estimation.explanation.model import explain_model
from derive.estimation.latent.integration.children import Child, exponentiate
from derive.estimation.latent.integration.conjugate import collect_kernel
from derive.estimation.latent.integration.elimination import (
    Elimination,
    Marginal,
    collect_latent_assumptions,
)
from derive.estimation.latent.integration.em import explain_em
from derive.estimation.problem import add_hats
from derive.ir.reductions import ReduceProduct
from derive.models.model import Model


def explain_marginal(marginal: Marginal, derivation: Derivation) -> Derivation:
    """Return `derivation`, which is that of the marginal model, as one of the stated model."""
    page = insert_integrals(marginal, derivation.page)
    if derivation.stages:
        iteration = explain_em(marginal) if derivation.form == "implicit" else ()
        estimates = _explain_estimates(marginal, derivation.model)
        page = replace(page, steps=(*page.steps, estimates, *iteration))
    return replace(derivation, page=page, latent_means=marginal.means)


def insert_integrals(marginal: Marginal, page: Page) -> Page:
    """Open `page`, which is about the marginal model, with the stated model and its integrals."""
    complete = marginal.complete.replace_domains(marginal.model.ranges)
    _, likelihood, *solution = page.steps
    steps = [explain_model(complete)]
    for elimination in marginal.eliminations:
        steps += _iter_integral_steps(elimination, complete)
    if any(map(_is_grouped, marginal.eliminations)):
        text = "The groups are independent, so the marginal likelihood is the product of theirs."
        likelihood = replace(likelihood, text=text)
    return replace(page, steps=(*steps, likelihood, *solution))


def _is_grouped(elimination: Elimination) -> bool:
    return any(child.label for child in elimination.children)


def _name_data(elimination: Elimination) -> Math:
    """Return the observations that depend on one latent value."""
    variables = (
        WholeArray(child.factor.variable, None if child.label else (child.rows,))
        if child.rows
        else child.factor.variable
        for child in elimination.children
    )
    return Items(*variables)


def _multiply_rows(child: Child, density: Expr) -> Expr:
    if child.rows is None or density == 1:
        return density
    return ReduceProduct(child.restrict(density), child.rows)


def _build_product(*factors: Math) -> Math:
    parts = [factor for factor in factors if factor != 1]
    bracketed = (Bracketed(p, "[]") if isinstance(p, ReduceProduct) else p for p in parts[:-1])
    return DottedProduct(*bracketed, parts[-1])


def _iter_integral_steps(elimination: Elimination, model: Model) -> Iterator[Step]:
    priors, children, integral = elimination.priors, elimination.children, elimination.integral
    latents, data = [prior.variable for prior in priors], _name_data(elimination)
    density = make_fresh_symbol(model, *"pfgh")
    kernel_lines, forms = [], []
    conditionals = (
        _multiply_rows(child, child.factor.density) if child.label else child.factor.density
        for child in children
    )
    joint = _build_product(*(prior.density for prior in priors), *conditionals)
    for prior in priors:
        joint = IntegralOver(joint, prior.variable, prior.support)
    if len(priors) == 1:
        terms, remainders = collect_kernel(priors[0], children, collect_latent_assumptions(model))
        constant = exponentiate(terms.pop(S.One, S.Zero))
        kernel = exponentiate(join_terms(terms))
        kernel_lines.append(Relation(Call(density, Given(latents[0], data)), kernel, "propto"))
        if not integral.posteriors[latents[0]].family.gaussian:
            rows = map(_multiply_rows, children, map(exponentiate, remainders), strict=True)
            remaining = IntegralOver(kernel, latents[0], priors[0].support)
            forms.append(_build_product(constant, *rows, remaining))
    posteriors = [
        Relation(Given(latent, data), posterior.build_notation(), "~")
        for latent, posterior in integral.posteriors.items()
    ]
    lines = (apply_matrix_notation(line, model) for line in (*kernel_lines, *posteriors))
    title = "Posterior of the latent variable" + "s" * (len(priors) > 1)
    yield Step(title, _describe_posterior(elimination), tuple(lines))

    name: Math = Call(density, data)
    if _is_grouped(elimination):
        name = Subscripted(make_fresh_symbol(model, "L", "F"), children[0].level)
        rows = map(_multiply_rows, children, map(exponentiate, integral.row_terms), strict=True)
        result = _build_product(*rows, exponentiate(integral.level_term))
    else:
        result = Mul(*(factor.density for factor in elimination.factors))
    line = apply_matrix_notation(Chain(name, (joint, *forms, result)), model)
    text = _describe_integral(elimination, name)
    if (factor := elimination.factors[0]).entry:
        text = t"{text} So {factor.variable} is {factor.distribution.describe()}."
    yield Step("Integrate", text, (line,))


def _describe_posterior(elimination: Elimination) -> Sentence:
    latents = list_phrases(elimination.integral.posteriors)
    posterior, *others = elimination.integral.posteriors.values()
    subject = "the observations in its group" if _is_grouped(elimination) else "its data"
    if others:
        return (
            t"The log of the joint density of {latents} and the observations in their group is a "
            t"quadratic in them, so they are jointly normal given the data. Their marginals are"
        )
    return (
        t"Multiply the density of {latents} by that of {subject}, and keep the factors that "
        t"depend on {latents}. This is the kernel of the {posterior.family.words} distribution, "
        t"written here with its {list_phrases(posterior.arguments)}."
    )


def _describe_integral(elimination: Elimination, name: Math) -> Sentence:
    latents = list_phrases(elimination.integral.posteriors)
    posterior, *others = elimination.integral.posteriors.values()
    goal = t"the likelihood {name} of one group" if _is_grouped(elimination) else "the marginal"
    text = t"Since {latents} {'are' if others else 'is'} not observed, integrate to get {goal}."
    if posterior.family.gaussian:
        return t"{text} Completing the square leaves a normal density, whose integral is 1."
    return t"{text} The kernel integrates to the normalizing constant of its distribution."


def _explain_estimates(marginal: Marginal, model: Model) -> Step:
    data = list_variables(dict.fromkeys(factor.variable for factor in model.likelihood))
    text = (
        t"The empirical-Bayes estimate of each latent value is its posterior mean given {data}, "
        t"with the parameters at their estimates."
    )
    lines = (
        apply_matrix_notation(add_hats(Relation(Estimate(latent), mean), model), model)
        for latent, mean in marginal.means.items()
    )
    return Step("Latent values", text, tuple(lines))

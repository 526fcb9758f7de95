"""The steps about the posterior that `--full` adds to the page of a MAP."""

from collections.abc import Iterator

from sympy import Add, Mul, S, log, pi

from derive.algebra.array_evaluation import get_indices
from derive.derivation import Derivation, Step
from derive.display import (
    Bracketed,
    Call,
    Det,
    Estimate,
    Inverse,
    Items,
    Log,
    Product,
    Relation,
    Sentence,
    Sum,
    WholeArray,
)
from derive.estimation.explanation.common import make_fresh_symbol
from derive.inference.information import derive_information
from derive.inference.posterior.conditionals import derive_posterior
from derive.inference.posterior.explanation import (
    NORMAL,
    EliminationExplainer,
    build_density_call,
    list_data,
)
from derive.inference.posterior.joint import (
    derive_evidence_offset,
    derive_joint_posterior,
)
from derive.inference.posterior.names import HyperparameterNames
from derive.inference.posterior.normalization import WithheldError, derive_log_prior_mass
from derive.inference.posterior.predictive_steps import explain_predictive


def explain_posterior(derivation: Derivation) -> tuple[Step, ...]:
    joint = derive_joint_posterior(derivation)
    if not joint.eliminations:
        laplace = _explain_laplace(derivation, joint.reason)
        return (*derive_posterior(derivation).steps, *laplace)
    names = HyperparameterNames(derivation.model)
    explainers = [EliminationExplainer(derivation, each, names) for each in joint.eliminations]
    steps = [*each.iter_steps() for each in explainers]
    evidence = _explain_evidence(derivation, explainers)
    return (*steps, evidence, explain_predictive(derivation, explainers[0]))


def _explain_evidence(derivation: Derivation, explainers: list[EliminationExplainer]) -> Step:
    model = derivation.model
    try:
        offset = derive_evidence_offset(derivation)
    except WithheldError as error:
        return Step("Evidence", t"The evidence is left out, because {error.reason}.")
    text = (
        t"The evidence is the integral of the likelihood times the prior: the factors that were "
        t"dropped, times the integral of each kernel."
    )
    if derive_log_prior_mass(model) != 0:
        text += t" The prior is divided by its total mass."
    formula = Sum(*(each.build_log_normalizer() for each in explainers), offset)
    line = Relation(Log(build_density_call(model, Items(*list_data(model)))), formula)
    return Step("Evidence", text, (line,))


def _explain_laplace(derivation: Derivation, reason: Sentence) -> Iterator[Step]:
    model, rule = derivation.model, "Laplace approximation"
    information = derive_information(derivation)
    if len(information.regular) < len(model.parameters):
        cause = next(iter(information.withheld.values()), "the parameters are constrained")
        yield Step(rule, t"There is no Laplace approximation, because {cause}.")
        return
    arrays, data = [*map(WholeArray, model.parameters)], list_data(model)
    modes = [Estimate(each, "MAP") for each in arrays]
    mode = Bracketed(Items(*modes)) if modes[1:] else modes[0]
    curvature = make_fresh_symbol(model, "H", "A")
    size = Add(*(Mul(*(axis.size for axis in get_indices(p))) for p in model.parameters))
    text = (
        t"Since {reason}, expand the log posterior to second order about its mode, which must be "
        t"interior. Let {curvature} be minus its matrix of second derivatives there. The posterior "
        t"is then approximately {Call(NORMAL, mode, Inverse(curvature))}."
    )
    try:
        derive_log_prior_mass(model)
    except WithheldError as error:
        yield Step(rule, t"{text} The evidence is left out, because {error.reason}.")
        return
    formula = Sum(
        Log(build_density_call(model, Items(*data), *modes)),
        Log(build_density_call(model, Items(*modes))),
        size * log(2 * pi) / 2,
        Product(-S.Half, Log(Det(curvature))),
    )
    line = Relation(Log(build_density_call(model, Items(*data))), formula, "approx")
    yield Step(rule, t"{text} The Gaussian integral approximates the evidence.", (line,))

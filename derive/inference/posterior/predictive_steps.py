"""The step that derives the posterior predictive distribution."""

from sympy import Add, Expr, Mul, S, Symbol, exp, gamma, log, loggamma

from derive.algebra.array_evaluation import get_indices
from derive.derivation import Derivation, Step
from derive.display import (
    Accented,
    Bracketed,
    Call,
    Given,
    Items,
    Math,
    Product,
    Relation,
    Sentence,
    Sum,
    Transpose,
    WholeArray,
    WithNames,
    Word,
    build_vector,
    list_phrases,
)
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables
from derive.inference.posterior.explanation import (
    NORMAL,
    EliminationExplainer,
    build_density_call,
    build_student,
)
from derive.inference.posterior.joint import derive_exact_predictive
from derive.inference.posterior.normalization import WithheldError
from derive.inference.posterior.prediction import find_named_compound
from derive.inference.posterior.predictive import (
    CategoricalPredictive,
    CompoundPredictive,
    NormalPredictive,
)
from derive.ir.functions import Indicator
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, get_name


def explain_predictive(derivation: Derivation, explainer: EliminationExplainer) -> Step:
    rule, model = "Posterior predictive", derivation.model
    try:
        predictive = derive_exact_predictive(derivation)
    except WithheldError as error:
        return Step(rule, t"The posterior predictive is left out, because {error.reason}.")
    factor, conjugate = predictive.factor, explainer.conjugate
    new = Accented(Symbol(get_name(factor.variable)), "tilde")
    text = t"Average the distribution of a new observation {new} over the posterior."
    if covariates := [WholeArray(x, x.axes[1:]) for x in model.data if x != factor.variable]:
        text = (
            t"Let {new} be a new observation at {list_phrases(covariates)}, and average its "
            t"distribution over the posterior."
        )
    subject = Given(new, Items(*explainer.data))
    lines: list[Math] = []
    match predictive:
        case NormalPredictive():
            notation, remark = _build_normal(predictive, explainer)
            lines.append(Relation(subject, notation, "~"))
        case CategoricalPredictive():
            assert conjugate
            (axis,) = conjugate.distribution.event_axes
            remark = t" The probability of each label is its posterior mean."
            event = Given(Relation(new, axis), Items(*explainer.data))
            lines.append(Relation(Call(Word("Pr"), event), conjugate.distribution.mean))
        case CompoundPredictive():
            assert conjugate
            remark = (
                t" The integrand is again a kernel of the {conjugate.distribution.family.words} "
                t"family, so the integral is a ratio of two normalizing constants."
            )
            density = _exponentiate(predictive.log_density)
            lines.append(Relation(build_density_call(model, new, *explainer.data), density))
            if named := find_named_compound(predictive, conjugate):
                lines.append(Relation(subject, Call(Word(named[0].name), *named[1]), "~"))
    names = {factor.variable: new}
    return Step(rule, t"{text}{remark}", tuple(WithNames(line, names) for line in lines))


def _exponentiate(log_density: Expr) -> Expr:
    factors = []
    for term in Add.make_args(log_density):
        logs = [each for each in Mul.make_args(term) if isinstance(each, log | loggamma)]
        if len(logs) == 1:
            base = logs[0].args[0] if isinstance(logs[0], log) else gamma(logs[0].args[0])
            factors.append(base ** (term / logs[0]))
        else:
            factors.append(exp(term))
    return Mul(*factors)


def _build_normal(
    predictive: NormalPredictive, explainer: EliminationExplainer
) -> tuple[Math, Sentence]:
    block, elimination = explainer.block, explainer.elimination
    means = {
        elimination.get_declared(parameter): elimination.partition.generalize(mean)
        for parameter, mean in explainer.means.items()
    }
    entry = substitute_variables(predictive.mean, means)
    axes = predictive.factor.distribution.event_axes
    mean = build_vector(entry, *axes) if axes else None
    mean = mean or apply_matrix_notation(entry, explainer.model)
    variance: Math = predictive.noise
    if axes and (matrices := {a: WholeArray(a) for a in predictive.noise.atoms(Gather)}):
        variance = WithNames(variance, matrices)
    elif axes and not explainer.has_matrix_conjugate:
        variance = Product(variance, Symbol("I"))
    remark = t""
    if block:
        variance = Sum(variance, _build_mean_variance(predictive, explainer))
        names = list_variables(block.parameters)
        remark = t" Its mean is linear in {names}, so the two variances add."
    if elimination.partition.axes:
        remark += t" The hyperparameters are those of its level."
    if not explainer.conjugate:
        return Call(NORMAL, mean, variance), remark
    degrees, factor = explainer.get_student_arguments()
    remark += (
        t" The integral over {WholeArray(explainer.conjugate.parameter)} gives Student's t, "
        t"written here with its degrees of freedom, location and scale{' matrix' * len(axes)}."
    )
    order = (variance, factor) if explainer.has_matrix_conjugate else (factor, variance)
    return build_student(degrees, mean, Product(*order), bool(axes)), remark


def _build_mean_variance(predictive: NormalPredictive, explainer: EliminationExplainer) -> Math:
    """Return gᵀΛ⁻¹g, where g is the gradient of the new observation's mean."""
    block, spread = explainer.block, explainer.spread
    assert block
    if predictive.factor.distribution.event_axes:
        return 1 / spread if block.is_scalar else spread
    levels = explainer.elimination.partition.axes  # Only the new row's own level contributes.
    gradient = [
        slope.xreplace({each: S.One for each in slope.atoms(Indicator) if each.has(*levels)})
        for slope in predictive.gradient
    ]
    if block.is_scalar:
        return gradient[0] ** 2 / spread
    pieces = [
        (build_vector(slope, *axes) if len(axes := get_indices(parameter)) == 1 else None) or slope
        for parameter, slope in zip(block.parameters, gradient, strict=True)
    ]
    if not pieces[1:]:
        return Product(Transpose(pieces[0]), spread, pieces[0])
    pairs = zip(block.parameters, pieces, strict=True)
    row = Bracketed(Items(*(Transpose(g) if get_indices(p) else g for p, g in pairs)))
    return Product(row, spread, Transpose(row))

"""The MLE of a function of the parameters, with its error by the delta method."""

from collections.abc import Mapping
from dataclasses import dataclass

from sympy import Abs, Add, Eq, Expr, Piecewise, Rational, Symbol

from derive.algebra.differentiation import differentiate
from derive.derivation import ClosedFormStage, Derivation
from derive.display import Sentence
from derive.errors import DeriveError, Span
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions
from derive.inference.precision import Precision, derive_precision
from derive.inference.simplification import center_sums, take_square_root
from derive.inference.verification.comparison import REJECTION_REASON, Verdict
from derive.inference.verification.information import check_delta_method, check_gradient
from derive.ir.functions import GammaCdfDerivative
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, contains_any
from derive.models.binder import bind_function

_RELATIVE_STEP = Rational(1, 2**17)


@dataclass(frozen=True)
class Transformed:
    """`function`, `gradient` and `stderr` hold parameters, which stand for their estimates."""

    function: Expr
    gradient: Mapping[Symbol, Expr]
    estimate: Expr | None  # In the data alone, if the estimator has a closed form.
    stderr: Expr | None  # None if the information has no short inverse, or is withheld.
    withheld: Sentence | None


def derive_transformed(derivation: Derivation, text: str) -> Transformed:
    """The estimate of `text`, an expression such as "exp(-lambda)" or "sigma/mu"."""
    model = derivation.model
    if model.priors:
        hint = "state the model and its prior in terms of the quantity that you want"
        raise DeriveError("a function of a MAP estimate is not the MAP of that function", hint=hint)
    function = bind_function(text, model)
    used = [parameter for parameter in model.parameters if contains_any(function, {parameter})]
    if not used:
        raise DeriveError(
            "this function contains no parameter", source=text, span=Span(0, len(text))
        )
    if not derivation.stages:
        raise DeriveError("the model is unidentifiable, so its parameters have no estimates")
    gradient = {parameter: differentiate(function, parameter) for parameter in used}
    closed = all(isinstance(stage, ClosedFormStage) for stage in derivation.stages)
    estimate = substitute_variables(function, inline_estimates(derivation)) if closed else None
    result, assumptions = derive_precision(derivation), collect_assumptions(model)
    withheld = next(
        (result.information.withheld[p] for p in used if p in result.information.withheld), None
    )
    if any(slope.has(GammaCdfDerivative) for slope in gradient.values()):
        gradient = {parameter: _build_central_difference(function, parameter) for parameter in used}
        withheld = withheld or "the gradient of this function has no closed form"
    elif check_gradient(model, function, gradient) is Verdict.DISAGREES:
        gradient = {parameter: _build_central_difference(function, parameter) for parameter in used}
        withheld = withheld or REJECTION_REASON
    variance = None if withheld else _build_delta_variance(gradient, result)
    stderr = (
        None
        if variance is None
        else take_square_root(center_sums(variance, assumptions), assumptions)
    )
    if stderr is not None:
        regular = result.information.regular
        if (
            check_delta_method(model, function, regular, result.entries, stderr)
            is Verdict.DISAGREES
        ):
            stderr, withheld = None, REJECTION_REASON
    return Transformed(function, gradient, estimate, stderr, withheld)


def _build_central_difference(function: Expr, parameter: Symbol) -> Expr:
    step = _RELATIVE_STEP * Piecewise((1, Eq(parameter, 0)), (Abs(parameter), True))
    above, below = (function.xreplace({parameter: parameter + shift}) for shift in (step, -step))
    return (above - below) / (2 * step)


def _build_delta_variance(gradient: Mapping[Symbol, Expr], result: Precision) -> Expr | None:
    if any(isinstance(p, Gather) or (p, p) not in result.covariance for p in gradient):
        return None
    covariance = {(b, a): entry for (a, b), entry in result.covariance.items()} | {
        **result.covariance
    }
    return Add(*(gradient[a] * covariance[a, b] * gradient[b] for a in gradient for b in gradient))

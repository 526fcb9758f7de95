"""The Jeffreys prior: the square root of the determinant of the Fisher information."""

from collections.abc import Sequence
from dataclasses import replace

from sympy import Abs, Expr, Matrix, Mul, S, Symbol

from derive import limits
from derive.algebra.array_evaluation import get_indices
from derive.algebra.assumptions import Assumptions
from derive.algebra.matrices import compute_determinant
from derive.algebra.rational import factorize
from derive.derivation import Derivation, Page
from derive.display import Call, Det, Math, Relation
from derive.distributions.typed import Jeffreys, Typed
from derive.errors import DeriveError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.inference.information import derive_information
from derive.ir.variables import contains_any
from derive.models.model import Factor, Model
from derive.printing.text import format_text

_MAX_JOINT_PARAMETERS = 4


@limits.limit_derivation_time
def resolve_jeffreys_priors(model: Model) -> Model:
    """Return `model` with a density for each prior that is stated as `~ Jeffreys`."""
    assumptions, frequentist = collect_assumptions(model), replace(model, method="mle", priors=())
    log_likelihood = build_log_density(model.likelihood, assumptions)
    derivation = Derivation(
        frequentist, Page("", ()), log_likelihood, S.Zero, (), (), "implicit", "numerical", "", ()
    )
    priors = {factor.variable: factor for factor in model.priors}
    groups = (f.distribution.group for f in model.priors if isinstance(f.distribution, Jeffreys))
    for group in dict.fromkeys(groups):
        try:
            determinant = _derive_determinant(derivation, group)
        except DeriveError as error:
            error.span, error.source = priors[group[0]].span, model.text
            raise
        density = _take_square_root(determinant, group, assumptions)
        for position, parameter in enumerate(group):
            # Each factor of the density belongs to the last parameter that it contains.
            own = (
                part
                for part in Mul.make_args(density)
                if contains_any(part, {parameter}) and not contains_any(part, group[position + 1 :])
            )
            priors[parameter] = _build_prior(
                model, priors[parameter], Mul(*own), group, determinant
            )
    return replace(model, priors=tuple(priors.values()))


def _derive_determinant(derivation: Derivation, group: Sequence[Symbol]) -> Expr:
    if any(map(get_indices, group)) or len(group) > _MAX_JOINT_PARAMETERS:
        message = f"a Jeffreys prior is derived for up to {_MAX_JOINT_PARAMETERS} scalar parameters"
        raise DeriveError(message, hint="for probabilities that sum to one, it is Dirichlet(1/2)")
    information = derive_information(derivation)
    reasons = [information.withheld[each] for each in group if each in information.withheld]
    if reasons or information.expected is None:
        reason = format_text(reasons[0]) if reasons else "no closed form was found for it"
        raise DeriveError(f"the Jeffreys prior needs the expected Fisher information, but {reason}")
    entries = {frozenset(pair): entry for pair, entry in information.expected.items()}
    matrix = Matrix([[entries[frozenset((row, column))] for column in group] for row in group])
    determinant = factorize(compute_determinant(matrix), None).expr
    if determinant == 0:
        raise DeriveError("there is no Jeffreys prior: the Fisher information is singular")
    return determinant


def _take_square_root(determinant: Expr, group: Sequence[Symbol], assumptions: Assumptions) -> Expr:
    """Return the square root of the factors of `determinant` that depend on `group`."""
    roots = []
    for part in Mul.make_args(determinant):
        base, exponent = part.as_base_exp()
        if not contains_any(part, group):
            continue
        if not assumptions.is_non_negative(base):
            base = -base if assumptions.is_non_positive(base) else Abs(base)
        roots.append(base ** (exponent / 2))
    return Mul(*roots)


def _build_prior(
    model: Model, factor: Factor, density: Expr, group: Sequence[Symbol], determinant: Expr
) -> Factor:
    information: Math = Call(make_fresh_symbol(model, "I", "J"), *group)
    if group[1:]:
        information = Det(information)
    subject = "the joint Jeffreys prior" if group[1:] else "the Jeffreys prior"
    source = "determinant of the Fisher information" if group[1:] else "Fisher information"
    reading = t"{subject}, the square root of the {source} {Relation(information, determinant)}"
    if factor.variable != group[0]:
        reading = t"the rest of that joint prior"
    head = Call(make_fresh_symbol(model, "pi", "q"), factor.variable)
    resolved = factor.replace_distribution(Typed(factor.variable, density, factor.support))
    return replace(resolved, statement=Relation(head, density, "propto"), reading=reading)

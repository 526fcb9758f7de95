"""A hypothesis test as frozen data: the full model, the restricted one, and the exact test."""

from dataclasses import dataclass

from derive import limits
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.inference.hypotheses.exact import ExactTest, find_exact_test
from derive.inference.hypotheses.restriction import Restriction, restrict_model
from derive.models.binder.hypotheses import bind_null
from derive.models.hypothesis import NullHypothesis
from derive.printing.text import format_text


@dataclass(frozen=True)
class HypothesisDerivation:
    full: Derivation
    null_text: str
    null: NullHypothesis
    restriction: Restriction
    exact: ExactTest | None


@limits.limit_derivation_time
def derive_test(full: Derivation, null_text: str) -> HypothesisDerivation:
    if not full.stages:
        raise DeriveError(format_text(t"the model is unidentifiable: {full.reason}"))
    if full.model.latents:
        raise DeriveError("tests are not supported for a model with latent variables")
    null = bind_null(null_text, full.model)
    restriction = restrict_model(full.model, null)
    return HypothesisDerivation(
        full, null_text, null, restriction, find_exact_test(full, null, restriction)
    )

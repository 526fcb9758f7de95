"""Priors that are derived from the likelihood."""

from derive.models.model import Model
lazy from derive.inference.jeffreys import resolve_jeffreys_priors


def resolve_priors(model: Model) -> Model:
    """Return `model` with a density for every prior. Other models import no inference code."""
    return resolve_jeffreys_priors(model) if model.has_pending_priors else model

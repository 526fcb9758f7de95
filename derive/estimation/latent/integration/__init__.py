"""Continuous latent variables, which are integrated out exactly from their kernels."""

from derive.estimation.latent.integration.elimination import integrate_latents
from derive.estimation.latent.integration.explanation import explain_marginal, insert_integrals
from derive.estimation.latent.integration.intercepts import solve_marginal

__all__ = ["explain_marginal", "insert_integrals", "integrate_latents", "solve_marginal"]

"""The binder's reading of `latent` declarations."""

import pytest

from derive import DeriveError
from derive.ir.variables import get_name
from derive.models.binder import bind_model


@pytest.mark.parametrize(
    ("text", "latent", "parameters", "data"),
    [
        ("z_i ~ Categorical(pi); x_i ~ Poisson(r[z_i]); latent z", "z", "pi r", "x"),
        ("u ~ Normal(0, w); y_i ~ Normal(m + u[g_i], v); latent u", "u", "w m v", "y g"),
        ("r ~ Gamma(a, b); x | r ~ Poisson(r); latent r", "r", "a b", "x"),
    ],
)
def test_latent_variable_is_neither_data_nor_parameter(text, latent, parameters, data):
    model = bind_model(text, "mle")
    groups = model.latents, model.parameters, model.data
    assert [" ".join(map(get_name, group)) for group in groups] == [latent, parameters, data]
    assert get_name(model.likelihood[0].variable) == latent
    assert not model.priors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x_i ~ Poisson(r[z_i]); latent z", "latent z has no distribution"),
        ("x ~ Poisson(r); latent x", "no other variable depends on latent x"),
        ("z_i ~ Bernoulli(p); x_i ~ Poisson(r[z_i]); latent z; data z", "declared latent, and"),
    ],
)
def test_invalid_latent_declaration_is_refused(text, message):
    with pytest.raises(DeriveError, match=message):
        bind_model(text)

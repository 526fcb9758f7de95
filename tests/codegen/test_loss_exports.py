"""Losses against PyTorch's own, and their exports in PyTorch and JAX."""

import numpy as np
import pytest
from support.losses import BITS, CASES, COLUMN, LABELS, LOGITS, OTHERS, OUTPUTS

import derive

# JAX compiles each operation when it first meets it, so it gets one case of each kind.
JAX_CASES = [c for c in CASES if c.label in ("logits", "sparse logistic", "vectors", "series")]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture(scope="module")
def jax():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    with jax.enable_x64():
        yield jax


def load_export(loss, target):
    defined = {}
    exec(loss.export(target), defined)
    return defined["loss"]


def with_autograd(torch, function, values, parameters):
    given = {name: torch.tensor(np.asarray(value)) for name, value in values.items()}
    leaves = [given[name].requires_grad_() for name in parameters]
    value = function(**given)
    return value.item(), dict(zip(parameters, torch.autograd.grad(value, leaves), strict=True))


def assert_same(ours, theirs):
    assert ours[0] == pytest.approx(float(theirs[0]), rel=1e-12)
    for name, gradient in ours[1].items():
        np.testing.assert_allclose(gradient, theirs[1][name], rtol=1e-9, atol=1e-13)


def _cross_entropy(nn):
    return lambda y, z: nn.CrossEntropyLoss()(z, y)


def _in_two_layers(nn):
    return lambda y, z: nn.NLLLoss()(nn.LogSoftmax(dim=1)(z), y)


def _binary(nn):
    return lambda y, z: nn.BCEWithLogitsLoss()(z, y.double())


def _gaussian(nn):
    return lambda y, m, s: nn.GaussianNLLLoss(full=True, eps=0)(m, y, s.exp())


@pytest.mark.parametrize("size", [1, 400])
@pytest.mark.parametrize(
    ("model", "values", "peer"),
    [
        ("y ~ Categorical(softmax(z))", {"y": LABELS, "z": LOGITS}, _cross_entropy),
        ("y ~ Categorical(softmax(z))", {"y": LABELS, "z": LOGITS}, _in_two_layers),
        ("y ~ Bernoulli(sigmoid(z))", {"y": BITS, "z": OUTPUTS * (COLUMN > -0.5)}, _binary),
        ("y ~ Normal(m, exp(s))", {"y": COLUMN, "m": OUTPUTS, "s": OTHERS / 10}, _gaussian),
    ],
)
def test_a_loss_and_its_export_equal_the_one_in_pytorch(torch, model, values, peer, size):
    values = {name: value if name == "y" else size * value for name, value in values.items()}
    loss = derive.loss(model)
    ours = loss.value_and_gradient(values)
    theirs = with_autograd(torch, peer(torch.nn), values, list(ours[1]))
    assert_same(ours, theirs)
    assert_same(with_autograd(torch, load_export(loss, "torch"), values, list(ours[1])), theirs)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_autograd_through_the_export_gives_the_derived_gradient(torch, case):
    loss = derive.loss(case.model)
    ours = loss.value_and_gradient(case.values)
    assert_same(ours, with_autograd(torch, load_export(loss, "torch"), case.values, list(ours[1])))


def test_the_torch_export_takes_single_precision_and_refuses_bad_labels(torch):
    loss = derive.loss("y ~ Categorical(softmax(z))")
    function, logits = load_export(loss, "torch"), torch.tensor(LOGITS).float().requires_grad_()
    function(torch.tensor(LABELS), logits).backward()
    np.testing.assert_allclose(logits.grad, loss.gradient(y=LABELS, z=logits)["z"], atol=1e-7)
    with pytest.raises(ValueError, match="y must be a whole number"):
        function(LABELS + 1, logits)


@pytest.mark.parametrize("case", JAX_CASES, ids=lambda case: case.label)
def test_the_jax_export_works_under_jit_and_grad(jax, case):
    loss = derive.loss(case.model)
    ours, function = loss.value_and_gradient(case.values), load_export(loss, "jax")
    differentiated = jax.value_and_grad(lambda free, fixed: function(**fixed, **free))
    free = {name: case.values[name] for name in ours[1]}
    fixed = {name: value for name, value in case.values.items() if name not in free}
    assert_same(ours, jax.jit(differentiated)(free, fixed))


def test_under_jit_a_bad_label_gives_nan(jax):
    function = jax.jit(load_export(derive.loss("y ~ Categorical(softmax(z))"), "jax"))
    assert np.isnan(function(LABELS + 1, LOGITS))

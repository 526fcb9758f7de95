"""The checker shares no algebra with the solver, so each tests the other."""

import re

import pytest

import derive

SIGN = re.compile(r"(?<= )[+-](?= )")
RULE = re.compile(r"\{\d+\. (Log-likelihood|Differentiate|Solve|Maximum|Result|Weighted average)")
ESTIMATORS = [
    (derive.map, "x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)"),
    (derive.mle, "x ~ Geometric(p)"),
    (derive.mle, "x ~ Normal(mu, sigma^2)"),
    (derive.mle, "f(x) = theta*x^(theta-1), 0 < x < 1; theta > 0"),
]


@pytest.mark.parametrize(("method", "model"), ESTIMATORS)
def test_our_derivation_passes_and_any_one_sign_flip_fails(method, model):
    text = method(model).latex()
    derive.assert_valid(text)
    blocks = [block for block in text.split(r"\paragraph") if RULE.match(block)]
    flips = [
        text.replace(block, block[: sign.start()] + "+-"[sign[0] == "+"] + block[sign.end() :])
        for block in blocks
        for sign in SIGN.finditer(block, block.find("\n"))
    ]
    assert len(flips) > 3 and text not in flips
    for flipped in flips:
        with pytest.raises(AssertionError, match="wrong"):
            derive.assert_valid(flipped)

"""The R export, run in R."""

import shutil

import pytest
from support.closed_forms import ACCEPTED, EXTREME, REFUSED, assert_as_fit, estimator
from support.exports import run_in_r

from derive.codegen.source.layout import format_comment

CASES = ACCEPTED | EXTREME | REFUSED


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    calls = [(estimator(model), values) for model, values, *_ in CASES.values()]
    return dict(zip(CASES, run_in_r(calls, tmp_path_factory.mktemp("r")), strict=True))


@pytest.mark.parametrize("kind", ACCEPTED | EXTREME)
def test_r_gives_what_fit_gives(outcomes, kind):
    assert_as_fit(outcomes[kind], *CASES[kind])


@pytest.mark.parametrize("kind", REFUSED)
def test_r_enforces_the_conditions(outcomes, kind):
    assert REFUSED[kind][2] in str(outcomes[kind])


def test_no_text_ends_a_comment():
    text = format_comment(["a\nb\rc\u2028d\x85e\x0cf\0g", "long " * 50], "#")
    assert all(line.startswith("#") and line.isprintable() for line in text.splitlines())

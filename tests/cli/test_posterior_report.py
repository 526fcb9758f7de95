import json
from pathlib import Path

import pytest
from scipy import stats


def test_fit_reports_the_posterior(run):
    Path("counts.csv").write_text("x\n2\n0\n3\n")
    command = "fit", "x ~ Poisson(t); t ~ Gamma(3, 2)", "counts.csv"
    low, high = stats.gamma(8, scale=1 / 5).interval(0.95)
    assert f"{low:.6g} to {high:.6g}" in run(*command)[1]
    document = json.loads(run(*command, "--format", "json")[1])
    assert document["posterior"]["intervals"]["t"] == pytest.approx([low, high])

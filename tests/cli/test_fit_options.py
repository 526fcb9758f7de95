"""`derive fit --of`, `--robust` and `--start`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from derive.cli.fit import fit


def test_function_with_sandwich_error(tmp_path):
    x, path = np.array([0, 0, 1, 7, 2]), tmp_path / "counts.csv"
    path.write_text("x\n" + "\n".join(map(str, x)))
    options = ["--of", "2*m", "--robust", "--start", "m=1", "--format", "json"]
    result = CliRunner().invoke(fit, ["x ~ Poisson(m)", str(path), *options])
    expected = {"value": 4, "stderr": 2 * x.std() / np.sqrt(5)}
    assert json.loads(result.stdout)["of"] == {"2*m": pytest.approx(expected)}

"""The examples run, and do what they say."""

import re
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_behaviour_cloning_learns_the_expert(capsys):
    runpy.run_path(str(EXAMPLES / "behaviour_cloning.py"), run_name="__main__")
    discrete, continuous = capsys.readouterr().out.splitlines()
    assert discrete.startswith("cross-entropy")
    assert continuous.startswith("squared error")
    before, after, agreement = map(float, re.findall(r"\d\.\d+", discrete))
    assert after < before / 3
    assert agreement > 0.95
    assert float(continuous.split()[-1]) < 0.08

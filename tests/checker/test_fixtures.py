"""Each case in `fixtures/` is a document whose lines carry their expected diagnostic codes.

A case starts at a line `=== name`. A line that ends in `# code, …` must get exactly those codes,
apart from `given` ones. Any other line must have no claim that is wrong, carried or conditional.
"""

import re
from pathlib import Path

import pytest

import derive

EXPECTATION = re.compile(r"\s+# ([a-z, -]+)$")
REPORTED_VERDICTS = ("wrong", "carried", "conditional")
DOCS_PATH = Path(__file__).parents[2] / "docs" / "checking.md"


def load_cases():
    for path in sorted((Path(__file__).parent / "fixtures").glob("*.txt")):
        for case in re.split(r"^=== ", path.read_text("utf-8"), flags=re.M)[1:]:
            name, *lines = case.rstrip().split("\n")
            yield pytest.param(lines, id=f"{path.stem}: {name}")


@pytest.mark.parametrize("lines", list(load_cases()))
def test_lines_get_expected_codes(lines):
    claims = derive.check("\n".join(EXPECTATION.sub("", line) for line in lines)).claims
    assert "internal-error" not in [claim.code for claim in claims]
    for number, line in enumerate(lines, 1):
        on_line = [claim for claim in claims if claim.line == number]
        if expectation := EXPECTATION.search(line):
            checked = [claim for claim in on_line if claim.verdict != "given"] or on_line
            assert {claim.code for claim in checked} == set(expectation[1].split(", ")), on_line
        else:
            assert not [claim for claim in on_line if claim.verdict in REPORTED_VERDICTS]


def test_docs_list_every_code_in_fixtures():
    lines = [line for case in load_cases() for line in case.values[0]]
    codes = {code for m in map(EXPECTATION.search, lines) if m for code in m[1].split(", ")}
    docs = DOCS_PATH.read_text("utf-8")
    assert len(codes) > 15
    assert [code for code in codes if f"`{code}`" not in docs] == []

import json
from dataclasses import replace

from support.pages import CLAIMS, TEXT

from derive.checker.extraction import Source
from derive.rendering.reports import render_report, report_text


def test_text_is_in_the_style_of_a_compiler():
    assert render_report(CLAIMS).splitlines() == [
        "a,<i>.md:2: wrong: sign error in a + b <img src=x>",
        "  2 | $$θ̂ = a + b$$",
        "    |         ^",
        "    = repair: replace `+` with `-`",
        "    = counterexample: at a = 1, 100% off",
        "",
        "a,<i>.md:3: note: a remark",
        "a,<i>.md:4: unchecked: not understood",
        "a,<i>.md: confirmed: line 3",
        "",
        "3 claims: 1 proved, 0 tested, 1 wrong, 0 carried, 0 given, 1 unchecked",
    ]


def test_more_or_less_detail():
    assert "not understood" not in report_text(CLAIMS, detail="errors")
    assert ":3: proved: an identity" in report_text(CLAIMS, detail="all")


def test_control_characters_do_not_reach_the_terminal():
    claim = replace(CLAIMS[0], source=Source("\x1b[2J", TEXT.replace("b", "\x1b")))
    assert "\x1b" not in render_report([claim])


def test_json():
    report = json.loads(render_report(CLAIMS, "json"))
    assert report["counts"]["wrong"] == 1
    assert report["claims"][0]["fault"] == {"line": 2, "column": 10, "text": "+"}


def test_github_annotations_are_escaped():
    error, notice, _ = render_report(CLAIMS, "github").splitlines()
    assert error.startswith("::error file=a%2C<i>.md,line=2,endLine=2,title=derive (wrong)::sign")
    assert error.endswith("%0Acounterexample: at a = 1, 100%25 off")
    assert notice.startswith("::notice ")


def test_an_annotation_names_the_cell_of_a_notebook():
    claim = replace(CLAIMS[0], source=Source("a.ipynb", TEXT, cell=4))
    assert "file=a.ipynb,title=derive (wrong)::cell 4, line 2: " in render_report([claim], "github")


def test_html_puts_the_repair_beside_the_error():
    html = render_report(CLAIMS, "html")
    assert 'aria-label="θ̂ = a − b"' in html and "<del>+</del><ins>-</ins>" in html
    assert "<img" not in html and "<i>" not in html

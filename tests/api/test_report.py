import pytest

import derive

RIGHT = r"$$\frac{d}{dx} (x-m)^2 = 2(x-m)$$"
WRONG = r"$$\frac{d}{dx} (x-m)^2 = 2(x+m)$$"


def test_a_str_is_text_and_a_path_is_a_file_or_a_folder(tmp_path):
    (tmp_path / "a.md").write_text(f"Then\n{WRONG}")
    (tmp_path / "b.tex").write_text(RIGHT)
    assert [claim.line for claim in derive.check(tmp_path / "a.md").wrong] == [2]
    assert [claim.verdict == "wrong" for claim in derive.check(tmp_path).decided] == [True, False]
    with pytest.raises(derive.DeriveError, match="pass Path"):
        derive.check(str(tmp_path / "a.md"))


def test_assert_valid():
    assert derive.assert_valid(RIGHT).counts["wrong"] == 0
    with pytest.raises(AssertionError, match="<text>:1: wrong"):
        derive.assert_valid(WRONG)
    with pytest.raises(AssertionError, match="no claim could be decided"):
        derive.assert_valid("No maths here.")


def test_a_skipped_formula_is_not_blamed():
    assert not derive.check(f"<!-- derive: skip -->\n{WRONG}").wrong


def test_a_file_that_was_not_read_is_unchecked(tmp_path):
    (tmp_path / "a.tex").write_text("\n\\input{gone}")
    (claim,) = derive.check(tmp_path / "a.tex").claims
    assert (claim.line, claim.verdict) == (2, "unchecked")


def test_a_report_shows_in_a_notebook_and_saves(tmp_path):
    report = derive.check(WRONG)
    assert "should be" in report._repr_markdown_()
    assert "1 error found" in report.save(tmp_path / "a.html").read_text("utf-8")

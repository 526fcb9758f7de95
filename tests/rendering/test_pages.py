import json
import re
import shutil
import subprocess
import sys

import pytest
from support.pages import MARKUP, PAGE

import derive
from derive import DeriveError
from derive.checker.extraction import read_text
from derive.rendering.math.layout import fit_rows, split_row
from derive.rendering.math.widths import estimate_width
from derive.rendering.pages import render_page, save_page
from derive.rendering.pages.text import render_text
from derive.rendering.terminal import Screen, count_columns


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def pdf_text(path):
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("line", "row"),
    [
        (r"a = b &\iff c", ("a = b", r"\iff c")),
        (r"P(x = 1) \le \sum_{i=1}^n b", ("P(x = 1)", r"\le \sum_{i=1}^n b")),
        (r"\begin{cases} a & b = c \end{cases}", ("", r"\begin{cases} a & b = c \end{cases}")),
    ],
)
def test_a_line_is_aligned_on_its_outer_relation(line, row):
    assert split_row(line) == row


@pytest.mark.parametrize("ems", [15, 25, 39])
def test_breaking_a_line_loses_nothing(ems):
    def bare(latex):
        return re.sub(r"\\qquad|\{\}|\\left|\\right|\\bigg[lr]|[&\s]", "", latex)

    line = PAGE.steps[1].lines[0]
    rows = fit_rows([line], ems)
    assert bare("".join(left + right for left, right in rows)) == bare(line)
    assert max(estimate_width(row.right) for row in rows) <= ems


def test_a_broken_product_says_that_it_is_one():
    _, second = fit_rows([r"L = \frac{aaaaaaaaaaaa}{b} \exp(cccccccccccc)"], 14)
    assert second.right == r"\qquad {}\times \exp(cccccccccccc)"


def test_a_root_or_a_fraction_that_is_too_wide_becomes_a_power():
    long = " + ".join("abcdefghijkl")
    rows = fit_rows([rf"s = \sqrt{{\frac{{x}}{{{long}}}}}"], 18)
    joined = re.sub(
        r"\\qquad|\{\}|\\times|\\left|\\right|\\bigg[lr]|\s", "", "".join(map("".join, rows))
    )
    assert joined == f"s=[(x)({long.replace(' ', '')})^{{-1}}]^{{1/2}}"
    assert max(estimate_width(row.right) for row in rows) <= 18


def test_text_fits_the_screen_and_is_coloured_only_on_request():
    text = render_text(PAGE, Screen(columns=60))
    assert max(map(count_columns, text.splitlines())) <= 60
    assert "│ θ̂ = 1/x̄ │" in text and "╭─────────╮" in text and "\x1b" not in text
    assert re.sub(r"\x1b\[[\d;]+m", "", render_text(PAGE, Screen(60, colour=True))) == text


def test_a_very_narrow_screen_loses_nothing():
    narrow, wide = (render_text(PAGE, Screen(columns)).replace("─", "") for columns in (12, 200))
    assert "".join(narrow.split()) == "".join(wide.split())


@pytest.mark.parametrize("format", ["latex", "tex", "md"])
def test_our_own_reader_finds_each_display(format):
    displays = [f.text for f in read_text(render_page(PAGE, format)) if f.display]
    assert len(displays) == 3
    assert displays[2] == r"\boxed{\hat{\theta} = \frac{1}{\bar{x}}}"


def test_json_is_the_page():
    assert json.loads(render_page(PAGE, "json"))["steps"][2]["lines"] == [*PAGE.steps[2].lines]


@pytest.mark.parametrize("format", ["md", "html"])
def test_markup_in_text_stays_text(format):
    assert not re.search(r"(?<!\\)<(img|b)\b", render_page(PAGE, format))


@needs("pdflatex")
@pytest.mark.parametrize("model", [None, "y_i ~ N(a + b*t_i, sigma^2)"])
def test_the_document_compiles_and_stays_on_the_page(tmp_path, model):
    page = derive.mle(model).explain(detail="all", full=True).page if model else PAGE
    save_page(page, tmp_path / "a.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0 and "Overfull" not in run.stdout, run.stdout


@needs("pdftotext")
def test_the_pdf_keeps_text_and_brackets(tmp_path):
    text = "".join(pdf_text(save_page(PAGE, tmp_path / "a.pdf")).split())
    assert "".join(MARKUP.split())[:-1] in text and "<b>a&b#</b>" in text
    assert "[" in text and "]" in text
    assert (
        text.count("(") == 1 + 1 + 12
    )  # The markup, ℓ(θ) and the logs: none around the i of x_i!.


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    with pytest.raises(DeriveError, match=r'pip install "derive-estimators\[pdf\]"'):
        save_page(PAGE, tmp_path / "a.pdf")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(DeriveError, match=r"did you mean \.html"):
        save_page(PAGE, tmp_path / "a.htm")
    assert not list(tmp_path.iterdir())

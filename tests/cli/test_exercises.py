"""`--answer` and `derive sheet`."""

import pytest


@pytest.mark.parametrize(
    ("answer", "status", "heading"), [("max(x)", 0, "Right"), ("2*xbar", 1, "Wrong")]
)
def test_answer_sets_exit_status(run, answer, status, heading):
    actual, output, _ = run("mle", "x ~ Uniform(0, theta)", "--answer", answer)
    assert actual == status and heading in output and "Likelihood" not in output


SHEET = r"""# Not printed.
> It costs $5 or $10 \input{x} <b>
x ~ Exponential(lambda)

X ~ Binomial(10, p)
X = 6
p ~ Beta(2, 2)
"""


@pytest.mark.parametrize(
    ("format", "escaped"),
    [
        ("text", r"$5 or $10 \input{x} <b>"),
        ("tex", r"\$5 or \$10 $\backslash$input\{x\} $<$b$>$"),
        ("latex", r"\$5 or \$10 $\backslash$input"),
        ("md", r"\$5 or \$10 \\input{x} \<b\>"),
        ("html", r"$5 or $10 \input{x} &lt;b&gt;"),
        ("json", r"$5 or $10 \\input{x} <b>"),
    ],
)
def test_sheet_numbers_problems_and_escapes_text(run, format, escaped):
    status, output, _ = run("sheet", "-", "--format", format, "--solutions", stdin=SHEET)
    assert status == 0 and escaped in output and "Not printed" not in output
    assert "Problem 2" in output and "Problem 3" not in output and "Log-likelihood" in output


def test_sheet_without_solutions_states_data_and_no_result(run):
    problems = " ".join(run("sheet", "-", stdin=SHEET)[1].split())
    assert "We observe X = 6" in problems and "7/12" not in problems
    assert "7/12" in run("sheet", "-", "--solutions", stdin=SHEET)[1]


def test_sheet_without_blank_lines_has_one_model_per_line(run, tmp_path):
    pytest.importorskip("typst")
    (tmp_path / "week.txt").write_bytes(b"\xef\xbb\xbfx ~ Poisson(r)\r\nx ~ Bernoulli(p)\r\n\r\n")
    assert run("sheet", "week.txt", "-o", "week.md", "-o", "week.pdf")[0] == 0
    assert (tmp_path / "week.md").read_text("utf-8").count("## Problem") == 2
    assert (tmp_path / "week.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x ~ Poisson(r)\n\n\nx ~ Poison(r)", "problem 2, line 4: there is no family"),
        ("x ~ Poisson(r)\n> Next", "line 2: no model follows"),
        ("x ~ Poisson(r); H0: r = 1", "null hypothesis is not supported"),
        ("# Nothing", "but has 0"),
    ],
)
def test_bad_sheet_is_refused_with_position(run, tmp_path, text, message):
    status, _, error = run("sheet", "-", "-o", "week.md", stdin=text)
    assert status == 2 and message in error and not (tmp_path / "week.md").exists()


def test_html_sheet_is_typeset(run):
    output = run("sheet", "-", "--format", "html", stdin="x ~ Poisson(r)")[1]
    assert '<span class="maths"' in output and '<span class="plain"' not in output

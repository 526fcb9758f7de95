import json
from pathlib import Path

import pytest

import derive
from derive.distributions import FAMILIES

MODEL = "x ~ Poisson(lambda)"
RIGHT, WRONG = "$(a+b)^2 = a^2 + 2ab + b^2$", "$(a+b)^2 = a^2 - 2ab + b^2$"


def test_a_model_is_text_a_file_or_standard_input(run):
    Path("model.txt").write_text(MODEL)
    status, printed, _ = run("mle", MODEL)
    assert status == 0 and "λ̂ = x̄" in printed
    assert run("mle", "model.txt")[1] == run("mle", "-", stdin=MODEL)[1] == printed
    assert "cannot read other.txt" in run("mle", "other.txt")[2]


def test_outputs_go_by_suffix_unless_a_format_is_given(run):
    assert run("mle", MODEL, "-o", "out/a.tex", "-o", "a.py")[:2] == (0, "")
    assert Path("out/a.tex").read_text().startswith(r"\documentclass")
    assert "def estimate(" in Path("a.py").read_text("utf-8")
    run("mle", MODEL, "-o", "b.tex", "--format", "latex")
    assert Path("b.tex").read_text() == derive.mle(MODEL).latex()


def test_a_mistyped_model_gets_a_caret_and_a_suggestion(run):
    status, printed, error = run("mle", "x ~ Nromal(mu, 1)")
    assert (status, printed) == (2, "")
    assert "^^^^^^" in error and "did you mean Normal?" in error


def test_a_function_of_the_parameters_follows_the_derivation(run):
    status, printed, _ = run("mle", MODEL, "--of", "exp(-lambda)", "--full")
    assert status == 0 and printed.index("λ̂ = x̄") < printed.index("Fisher") < printed.index(
        "e^(−x̄)"
    )


def test_a_loss_with_its_plot(run):
    status, printed, _ = run("loss", "y ~ Bernoulli(sigmoid(z))", "--plot", "a.svg")
    assert status == 0 and "cross-entropy" in printed and "<svg" in Path("a.svg").read_text("utf-8")


def test_a_plot_without_data_points_to_fit(run):
    assert f"derive fit '{MODEL}' DATA --plot a.png" in run("mle", MODEL, "--plot", "a.png")[2]


@pytest.mark.parametrize(("text", "status"), [(RIGHT, 0), (WRONG, 1), ("Only prose.", 2)])
def test_the_exit_status_of_check(run, text, status):
    assert run("check", "-", stdin=text)[0] == status
    assert run("check", "-", "--allow-undecided", stdin=text)[0] == status % 2


def test_a_bad_file_does_not_stop_the_others(run):
    Path("a.md").write_bytes(bytes(range(256)))
    Path("b.md").write_text(WRONG)
    status, printed, error = run("check", ".", "--format", "json", "-o", "report.html")
    assert status == 2 and "a.md is not a text file" in error
    assert json.loads(printed)["counts"]["wrong"] == 1 and Path("report.html").exists()


@pytest.mark.parametrize("checked", ["a.md", "."])
def test_an_input_is_never_overwritten(run, checked):
    Path("a.md").write_text(RIGHT)
    assert run("check", checked, "-o", "a.md")[0] == 2
    assert Path("a.md").read_text() == RIGHT


@pytest.mark.parametrize("report", ["report.html", "report.md"])
def test_a_report_in_the_directory_is_replaced_and_not_checked(run, report):
    Path("a.md").write_text(WRONG)
    first = run("check", ".", "-o", report)
    assert first[0] == 1 and run("check", ".", "-o", report) == first


def test_every_family_is_listed_and_shown(run):
    listing = run("families")[1]
    for family in FAMILIES:
        assert f"{family.name}(" in listing and "density" in run("families", family.name)[1]
    assert "did you mean Gamma?" in run("families", "gama")[2]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 3)])
def test_no_traceback(run, monkeypatch, error, status):
    def fail(argument):
        raise error

    monkeypatch.setattr("derive.cli.console.read_model_text", fail)
    ending, _, said = run("mle", MODEL)
    assert ending == status and "Traceback" not in said

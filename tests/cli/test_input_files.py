"""`--encoding`, and the protection of input files from `--output` and `--plot`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import derive

MODEL = "x ~ Poisson(r)"
DATA = "x\n1\n2\n"
CLAIM = "$(a+b)^2 = a^2 + 2ab + b^2$"


def test_keys_in_legacy_encoding_require_encoding_option(run):
    Path("data.csv").write_text("город,x\nМосква,1\nОмск,4\n", "cp1251")
    for key in ("#1", "город"):
        arguments = ("fit", MODEL, "data.csv", "--by", key, "--format", "json")
        status, _, stderr = run(*arguments)
        assert (status, "--encoding" in stderr) == (2, True)
        assert json.loads(run(*arguments, "--encoding", "cp1251")[1])["groups"] == [
            "Москва",
            "Омск",
        ]


def test_unused_text_does_not_require_encoding_option(run):
    Path("data.csv").write_text("город,x\nМосква,1\nОмск,4\n", "cp1251")
    assert json.loads(run("fit", MODEL, "data.csv", "--format", "json")[1])["params"] == {"r": 2.5}


@pytest.mark.parametrize("content", ["n;x\n1;1\xa0234\n2;7\n", "Größe\n1\n2\n"])
def test_undecodable_number_or_heading_names_encoding_option(run, content):
    Path("data.csv").write_text(content, "cp1252")
    status, _, stderr = run("fit", MODEL, "data.csv")
    assert (status, "--encoding" in stderr) == (2, True)


def test_encoding_option_does_not_apply_to_model_file(run):
    Path("model.txt").write_text("x ~ Poisson(λ)", "utf-8")
    assert run("fit", "model.txt", "-", "--encoding", "cp1251", stdin=DATA)[0] == 0


def test_check_decodes_included_files_with_encoding_option(run):
    Path("main.tex").write_text(r"\input{part}")
    Path("part.tex").write_text(f"Имеем {CLAIM}", "cp1251")
    assert "--encoding" in "".join(run("check", "main.tex")[1:])
    assert run("check", "main.tex", "--encoding", "cp1251")[0] == 0
    assert derive.check(Path("main.tex"), encoding="cp1251").decided


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "main.tex", "-o", "part.txt"),
        ("check", "main.tex", "--model", "model.txt", "-o", "model.txt"),
        ("mle", "model.txt", "-o", "new.md", "-o", "model.txt"),
        ("loss", "model.txt", "--plot", "model.svg"),
        ("export", "model.txt", "-o", "model.txt"),
        ("fit", "model.txt", "data.csv", "-o", "model.txt"),
        ("fit", MODEL, "data.csv", "-o", "symbolic.csv"),
        ("fit", MODEL, "symbolic.csv", "-o", "data.csv"),
        ("fit", MODEL, "data.csv", "-o", "hard.csv"),
        ("fit", MODEL, "data.csv", "-o", "missing/../data.csv"),
        ("fit", MODEL, "data.csv", "--plot", "new.svg", "-o", "data.csv"),
        ("fit", "model.txt", "data.csv", "--plot", "model.svg"),
    ],
)
def test_output_does_not_replace_input(run, arguments):
    inputs = {"main.tex": r"\input{part.txt}", "part.txt": CLAIM, "model.txt": MODEL}
    for name, content in (inputs | {"data.csv": DATA}).items():
        Path(name).write_text(content)
    Path("symbolic.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    Path("model.svg").symlink_to("model.txt")
    expected = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, stderr = run(*arguments)
    assert (status, "would be overwritten" in stderr) == (2, True), stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected


@pytest.mark.parametrize("is_piped", [False, True])
def test_output_does_not_replace_source_of_standard_input(tmp_path, is_piped):
    path = tmp_path / "data.csv"
    path.write_text(DATA)
    command = [sys.executable, "-m", "derive", "fit", MODEL, "-", "-o", path]
    with path.open() as stream:
        source = {"input": DATA} if is_piped else {"stdin": stream}
        process = subprocess.run(command, capture_output=True, text=True, **source)
    assert "would be overwritten" in process.stderr
    assert path.read_text() == DATA


def test_output_replaces_previous_output(run):
    Path("fit.txt").write_text("previous")
    assert run("fit", MODEL, "-", "-o", "fit.txt", stdin=DATA)[0] == 0
    assert "Maximum likelihood" in Path("fit.txt").read_text("utf-8")


def test_plot_and_output_must_differ(run):
    status, _, stderr = run("loss", MODEL, "--plot", "loss.pdf", "-o", "loss.pdf")
    assert (status, "both name loss.pdf" in stderr) == (2, True)

import subprocess
import sys

import pytest

import derive
from derive.checker.extraction import find_documents, open_file

DEFINITION = r"\newcommand{\v}{y}"


def list_formulas(path):
    document = open_file(path)
    assert not document.omissions
    return [formula.text for formula in document.formulas]


@pytest.mark.parametrize(
    ("suffix", "command"),
    [
        (".tex", r"\import{parts/}{b}"),
        (".tex", r"\subimport*{parts}{b.tex}"),
        (".tex", r"\input parts/b"),
        (".tex", r"\InputIfFileExists{parts/b}{}{}"),
        (".tex", r"\def\dir{parts} \input{\dir/b}"),
        (".tex", r"\newcommand{\load}[1]{\clearpage\input{parts/#1}} \load{b}"),
        (".Rnw", "<<setup, child='parts/b.Rnw', eval=TRUE>>=\n@"),
        (".Rnw", r"\SweaveInput{parts/b.Rnw}"),
        (".Rnw", r"\Sexpr{knit_child('parts/b.Rnw')}"),
        (".Rmd", '```{r child = c("parts/b.Rmd")}\n```'),
        (".Rmd", "`r knitr::knit_child('parts/b.Rmd')`"),
        (".qmd", "```{r}\n#| child: parts/b.qmd\n```"),
        (".qmd", "```{r}\n#| child:\n#|   - parts/b.qmd\n```"),
        (".qmd", "{{< include parts/b.qmd >}}"),
        (".md", "```{include} parts/b.md\n```"),
        (".md", '--8<-- "parts/b.md"'),
        (".md", "{% include_relative parts/b.md %}"),
        (".md", "{{#include parts/b.md}}"),
        (".md", "![[parts/b]]"),
        (".html", '<!--#include file="parts/b.html" -->'),
    ],
)
def test_include_is_read_in_order_and_once(write_files, tmp_path, suffix, command):
    contents = {f"a{suffix}": f"$a$\n\n{command}\n\n$\\v$", f"parts/b{suffix}": DEFINITION + "$b$"}
    main_path = write_files(contents)
    assert list_formulas(main_path) == ["a", "b", "y"]
    assert find_documents([tmp_path]) == [main_path]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tex", "% \\input{b}\n\\iffalse\\input{b}\\fi"),
        ("a.qmd", "```md\n{{< include b.tex >}}\n```"),
        ("a.Rmd", "<!--\n\n```{r child='b.tex'}\n```\n\n-->"),
        ("a.Rmd", "```{r child='b.tex', eval=FALSE}\n```"),
        ("a.Rmd", "```{r}\nf(x, child = 'b.tex')\n```"),
    ],
)
def test_hidden_include_is_not_followed(write_files, name, text):
    assert list_formulas(write_files({name: text, "b.tex": "$b$"})) == []


def test_import_sets_the_directory_of_nested_inputs(write_files):
    contents = {
        "a.tex": r"\import{p/}{b}",
        "p/b.tex": r"\input{c}",
        "p/c.tex": "$1$",
        "c.tex": "$2$",
    }
    assert list_formulas(write_files(contents)) == ["1"]


@pytest.mark.parametrize(
    ("main_name", "preamble", "package_name"),
    [
        ("a.tex", r"\usepackage{amsmath,mine}", "mine.sty"),
        ("a.tex", "\\usepackage[final]{amsmath, % comment\n  mine}\\usepackage{mine}", "mine.sty"),
        ("a.tex", r"\RequirePackage{mine}", "mine.sty"),
        ("a.tex", r"\documentclass[a4paper]{mine}", "mine.cls"),
        ("a.qmd", "---\ninclude-in-header: mine.tex\n---", "mine.tex"),
        ("a.qmd", "$$\n{{< include mine.tex >}}\n$$", "mine.tex"),
    ],
)
def test_package_contributes_macros(write_files, main_name, preamble, package_name):
    contents = {main_name: preamble + "\n$\\v$", package_name: DEFINITION}
    assert list_formulas(write_files(contents)) == ["y"]


def test_undecodable_package_is_reported(write_files, tmp_path):
    (tmp_path / "mine.sty").write_bytes(b"% caf\xe9")
    document = open_file(write_files({"a.tex": r"\usepackage{mine} $a$"}))
    assert [formula.text for formula in document.formulas] == ["a"]
    assert "the macros of mine" in document.omissions[0].reason


def test_formula_split_across_files_is_reported(write_files):
    document = open_file(write_files({"a.tex": r"\[x = 1 \input{b}\]", "b.tex": "+ y"}))
    assert not document.formulas
    assert "included file" in document.omissions[0].reason


def test_include_may_reach_the_project_directory(write_files):
    contents = {"notes/a.tex": r"\input{../macros} $\v$", "macros.tex": DEFINITION, ".git": ""}
    assert list_formulas(write_files(contents)) == ["y"]


def test_off_directive_covers_included_formulas(write_files):
    path = write_files({"a.tex": "% derive: off\n\\input{b}", "b.tex": "$1 + 1 = 3$"})
    assert not derive.check(path).claims


@pytest.mark.parametrize(
    "contents",
    [
        {
            "ch/one.tex": r"$\v$",
            "ch/all.tex": r"\input{ch/one}",
            "draft.tex": r"\documentclass{book} \def\v{z} \input{other}",
            "main.tex": rf"\documentclass{{book}} ${DEFINITION}$ $a$ \input{{ch/all}} \input{{x}}",
        },
        {
            "ch/one.tex": "% !TEX root = ../book/main.tex\n$\\v$",
            "book/main.tex": DEFINITION + r"\input{../ch/one}",
            ".git": "",
        },
        {
            "ch/one.tex": r"\documentclass[../main]{subfiles}\begin{document}$\v$\end{document}",
            "main.tex": DEFINITION + r"\subfile{ch/one} $a$",
        },
        {"_one.qmd": r"$\v$", "main.qmd": DEFINITION + "\n\n{{< include _one.qmd >}}\n\n$a$"},
    ],
)
def test_chapter_is_read_with_the_macros_of_its_main_file(write_files, contents):
    assert list_formulas(write_files(contents)) == ["y"]


def run_check(directory, *arguments):
    command = [sys.executable, "-m", "derive", "check", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_hook_command_finds_an_error_in_a_chapter(write_files, tmp_path):
    main = r"\documentclass{book}\newcommand{\sq}[1]{(#1)^2} $1 + 1 = 3$ \include{ch/one}"
    write_files({"main.tex": main, "ch/one.tex": r"$\sq{a+b} = a^2 + 3ab + b^2$"})
    process = run_check(tmp_path, "--quiet", "--allow-undecided", "ch/one.tex")
    assert process.returncode == 1
    assert "ch/one.tex:1" in process.stdout
    assert "main.tex" not in process.stdout


def test_output_does_not_replace_an_included_file(write_files, tmp_path):
    write_files({"a.qmd": "{{< include b.md >}}", "b.md": "$1 + 1 = 2$"})
    assert run_check(tmp_path, "a.qmd", "-o", "b.md").returncode == 2
    assert (tmp_path / "b.md").read_text() == "$1 + 1 = 2$"

"""Each formula is extracted, reported as an omission, or hidden explicitly by its author."""

import json

import pytest

import derive
from derive.checker.extraction import open_file, open_text

EXTRACTED = {
    "a.tex": [
        "%\\end{document}\n$x=y$",
        r"\verb|\end{document}| $x=y$",
        r"\newcommand{\stop}{\end{document}} $x=y$",
        r"\ifdefined\standalone \end{document} \fi $x=y$",
        "% \\iffalse\n$x=y$\n% \\fi",
        r"Text \iffalse $1=2$ \else $x=y$ \fi",
        r"\iftrue $x=y$ \else $1=2$ \fi",
        r"\unless\iftrue $1=2$ \else $x=y$ \fi",
        r"\iffalse \ifx\a\b $1=2$ \else $1=2$ \fi $1=2 \iff 2=1$ \fi $x=y$",
        r"\iffalse \ifthenelse{a}{b}{c} $1=2$ \fi $x=y$",
        "\\iffalse % \\fi\n $1=2$ \\fi $x=y$",
        "\\if0\n$1=2$\n\\fi \\ifnum0=1 $1=2$ \\fi $x=y$",
        r"$x = \iffalse z \else y \fi$",
        r"\let\ifdraft\iffalse $x=y$",
        r"\newcommand{\hide}{\iffalse} $x=y$",
        r"\newif\ifbold \boldtrue \ifbold \def\v{y} \else \def\v{z} \fi $x=\v$",
        r"\ifsolutions $x=y$ \fi",
        "\\endinput $x=y$\n$1=2$",
        "\\ifx\\loaded\\undefined\\else\\endinput\\fi\n$x=y$",
        r"\mintinline{r}|$1=2$| \lstinline[language=R]!$1=2$! \sout{$1=2$} $x=y$",
        r"\ensuremath{x=y}",
        r"\[\textcolor{red}{x=y}\]",
        r"\def\v{y} \begin{proof} \renewcommand{\v}{z} \end{proof} $x=\v$",
        r"\def\v{z} \begin{proof} \gdef\v{y} \end{proof} $x=\v$",
        r"\newcommand{\m}[1]{\ensuremath{#1}} \m{x=y}",
        r"\newcommand{\result}{Hence $x=y$.} \result",
        r"\newcommand{\inner}{$x=y$} \newcommand{\outer}{So \inner} \outer",
        r"\newcommand{\eq}[1]{\begin{center}$#1$\end{center}} \eq{x=y}",
        r"\NewDocumentCommand{\eq}{O{x} m}{\[#1=#2\]} \eq{y}",
        r"\newenvironment{eq}{\small\[}{\]\normalsize} \begin{eq}x=y\end{eq}",
    ],
    "a.md": [
        *(f"{marker} Item.\n\n    $$x=y$$" for marker in ("(a)", "b.", "iv)", "#.", "(@)", "(1)")),
        "(a) Item.\n\n    (i) Item.\n\n        $$x=y$$",
        "1. Item.\n\n    a. Item.\n\n        $$x=y$$",
        "(a) Item.\n\n    ```\n    $$1=2$$\n\n    ```\n\n    $$x=y$$",
        "Text[^n].\n\n[^n]: First.\n\n    Then $x=y$.",
        "Term\n\n:   Definition.\n\n    $$x=y$$",
        "Term\n\n  ~ Definition.\n\n    $$x=y$$",
        "??? tip\n\n    !!! note\n\n        ```\n        $1=2$\n        ```\n\n        $$x=y$$",
        '=== "Tab"\n\n    $$x=y$$',
        "<details>\n<summary>Proof</summary>\n\nSo\n\n    $$x=y$$\n\n</details>",
        "`````{tab-set}\n````{tab-item} A\n```{math}\n:label: a\nx=y\n```\n````\n`````",
        "````{note}\n```python\n'$1=2$'\n```\n$x=y$\n````",
        "::::{note}\n:::{math}\nx=y\n:::\n::::",
        ":::{code-block} sh\necho $$1=2$$\n:::\n$x=y$",
        "::: {.callout-note}\n::: proof\n$x=y$\n:::\n```\n$1=2$\n```\n:::",
        "```{admonition} Why $x=y$\n:class: tip\nText.\n```",
        "```{math}\n---\nlabel: a\n---\nx=y\n```",
        "```{math} x=y\n```",
        "```math\n$$x=y$$\n```",
        "- Item\n\n  > ```math\n  > x=y\n  > ```",
        "---\nmath:\n  '\\v': 'y'\n---\n$x=\\v$",
        "---\nheader-includes:\n\n    - \\newcommand{\\v}{y}\n---\n$x=\\v$",
        "1. Item.\n\n    ```{r}\nf('$1=2$')\n```\n\n$x=y$",
        "```{example}\nText.\n```{r}\nf('$1=2$')\n```\n$x=y$",
        "Text.\n```\n$x=y$\n\n```{r}\nf('$1=2$')\n```",
        "\\iffalse\n$1=2$\n\\fi\n$x=y$",
        "---\n\n```\na\n\n$1=2$\n```\n\n---\n$x=y$",
        "A ` tick\n```\n`\n```\n$x=y$ and ` tick",
    ],
    "a.html": [
        '<div class="math">x=y</div>',
        '<pre><code class="language-math">x=y</code></pre>',
        '<pre class="math"><code>x=y</code></pre>',
        '<img class="math" src="a.png" alt="x=y"/>',
    ],
}
REPORTED = [
    ("a.tex", r"\newif\ifdraft \ifdraft $x=y$ \fi", "disables this branch"),
    ("a.tex", r"\newcommand{\ignore}[1]{} \ignore{$x=y$}", "discards its argument"),
    ("a.tex", r"\newcommand{\hide}[1]{\iffalse #1 \fi} \hide{$x=y$}", "discards its argument"),
    ("a.tex", r"\def\be{\begin{equation}} \be x", "never closed"),
    ("a.tex", r"\begin{mymath} x^2 = y \end{mymath}", "not between maths delimiters"),
    ("a.tex", r"\[\intertext{since $x=y$}\]", "intertext"),
    ("a.tex", r"\import{parts/}{missing}", "no such file"),
    ("a.tex", r"\[x = \input{missing}\]", "no such file"),
    ("a.Rnw", "<<child=files>>=\n@", "files was not read"),
    ("a.Rmd", "```{r child=file.path(a, 'b.Rmd')}\n```", "was not read"),
    ("a.md", "Text.\n\n    $$x=y$$", "indented as code"),
    ("a.md", "- Item.\n\n        So $x=y$.", "indented as code"),
    ("a.md", "```{claim}\n$x=y$\n```", "{claim} is unknown"),
    ("a.md", "```{eval-rst}\n.. math:: x=y\n```", "{eval-rst} is unknown"),
    ("a.md", "```latex\nx=y\n```", "read as code"),
    ("a.md", "```r\nf()\n\n$x=y$\n\n```r\ng()\n```", "closing fence"),
    ("a.md", "- ```\n  $x=y$\n\nText.", "never closed"),
    ("a.md", "So `$x=y$`.", "inside backticks"),
    ("a.md", "So $x = y and more.", "not between maths delimiters"),
    ("a.md", r"So \( x = y.", "not between maths delimiters"),
    ("a.md", "```{include} b.md\n:start-line: 2\n```", "range of its lines"),
    ("a.md", "![](https://latex.codecogs.com/svg?x=y)", "no TeX source"),
    ("a.md", "```math\nx=y", "never closed"),
    ("a.md", "\\begin{array}{c}\n1=2\n\\end{array}", "not between maths delimiters"),
    ("a.txt", "\\endinput\n$x=y$", "follow \\endinput"),
    ("a.Rmd", "```{r, fig.cap='$x=y$'}\n```", "caption"),
    ("a.Rnw", "<<results=tex>>=\ncat('$x=y$')\n@", "output"),
    ("a.html", '<textarea id="source">$$x=y$$</textarea>', "read as code"),
    ("a.html", "<math><mi>x</mi><mo>=</mo><mi>y</mi></math>", "no TeX source"),
]


@pytest.mark.parametrize(
    ("name", "text"), [(name, text) for name, texts in EXTRACTED.items() for text in texts]
)
def test_formula_is_extracted(name, text):
    document = open_text(text + "\n", name)
    assert ["".join(formula.text.split()) for formula in document.formulas] == ["x=y"]
    assert not document.omissions


@pytest.mark.parametrize(("name", "text", "reason"), REPORTED)
def test_omission_is_reported(write_files, name, text, reason):
    document = open_file(write_files({name: text}))
    (omission,) = document.omissions
    assert reason in omission.reason
    assert not document.formulas


@pytest.mark.parametrize(
    "text",
    [
        "Text.\n\n    d$a = d$b\n    echo $HOME=$PATH",
        "The price = $5, or $6 = two tickets.",
        "See https://example.org/?q=a^b and `x = y^2`.",
        "<!-- derive: skip -->\nx^2 = y",
        "<!-- derive: off -->\n\n    $$x=y$$",
        "<!--\n\n    $$x=y$$\n-->",
    ],
)
def test_text_without_live_maths_is_not_reported(text):
    assert not open_text(text, "a.md").omissions


@pytest.mark.parametrize(
    ("formula", "verdicts"),
    [
        (r"\underbrace{1 = 2}_a", ["unchecked"]),
        (r"\text{so $1 = 2$}", ["unchecked"]),
        ("(1 = 2)", ["unchecked"]),
        (r"\sum_{i=1}^n P(X = i)", []),
    ],
)
def test_nested_equation_is_reported(formula, verdicts):
    assert [claim.verdict for claim in derive.check(f"$${formula}$$").claims] == verdicts


def test_tildes_inside_a_display_are_not_a_fence():
    document = open_text("$$\nx = y\n~~~ z\n$$\n\n$a$", "a.md")
    assert [formula.text for formula in document.formulas] == ["x = y\n~~~ z", "a"]


def test_math_directive_separates_equations_at_blank_lines(write_files):
    text = "```{math}\n(a+b)^2 = a^2 + 2ab + b^2\n\n(a-b)^2 = a^2 - 3ab + b^2\n```"
    report = derive.check(write_files({"a.md": text}))
    assert [(claim.line, claim.verdict) for claim in report.claims] == [(2, "proved"), (4, "wrong")]


def test_notebook_magics_and_worksheets_are_read(write_files):
    sources = ["\n%%latex\n\n    $a$", "%%html\n<p>$b &lt; c$</p>", "print('$d$')"]
    sheets = [{"cells": [{"cell_type": "code", "input": source}]} for source in sources]
    document = open_file(write_files({"a.ipynb": json.dumps({"worksheets": sheets})}))
    assert [formula.text for formula in document.formulas] == ["a", "b < c"]


@pytest.mark.parametrize(
    ("name", "text", "format_name"),
    [
        ("a.typ", "$2^10 = 1024$", "Typst"),
        ("a.rst", "", "reStructuredText"),
        ("a.adoc", "", "AsciiDoc"),
        ("a.ORG", "", "Org"),
        ("a.docx", "PK\0", "Word"),
        ("a.pdf", "\0", "PDF"),
        ("a.txt", '#set text(lang: "en")\n$2^10 = 1024$', "Typst"),
    ],
)
def test_unsupported_format_is_refused_by_name(write_files, name, text, format_name):
    with pytest.raises(derive.DeriveError, match=f"the {format_name} format is not supported"):
        open_file(write_files({name: text}))


def test_directory_reports_unsupported_source_files(write_files, tmp_path):
    write_files({"a.md": "$1 + 1 = 2$", "b.typ": "$2^10 = 1024$", "a.pdf": ""})
    report = derive.check(tmp_path)
    assert [claim.verdict for claim in report.claims] == ["proved", "unchecked"]
    for output_format in ("text", "json", "html", "md"):
        assert "Typst" in report.render(output_format)

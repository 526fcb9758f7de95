import json

import pytest

from derive import DeriveError
from derive.checker.extraction import open_file, open_text, read_file, read_text
from derive.errors import Span


@pytest.fixture
def read(tmp_path):
    def formulas(suffix, text):
        path = tmp_path / f"notes{suffix}"
        path.write_text(text, "utf-8")
        return [formula.text for formula in read_file(path)]

    return formulas


@pytest.mark.parametrize("suffix", [".tex", ".md", ".Rmd", ".qmd", ".Rnw", ".html", ".txt"])
def test_every_format_has_every_delimiter(read, suffix):
    text = r"$a$, \(b\), $$c$$, \[d\] and \begin{align*}e &= f \\[4pt] &= g\end{align*} $h$$i$"
    assert read(suffix, text) == ["a", "b", "c", "d", r"e &= f \\[4pt] &= g", "h", "i"]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".tex", "% $1=2$\n95\\% of $x=y$ cost \\$4"),
        (".tex", "\\begin{verbatim}$1=2$ %\\end{verbatim} \\verb|$| $x=y$"),
        (".tex", "\\iffalse\n$1=2$\n\\fi\n$x=y$\\end{document} $1=2$"),
        (".tex", "a line\\\\[2pt] \\url{a%20b} $x=% why\ny$"),
        (".Rnw", r"\code{d$a} \begin{CodeInput}d$b\end{CodeInput} $x=y$"),
        (".Rnw", "<<fit>>=\nd$a / d$b\n@\n$x=y$"),
        (".md", "A ticket is $5, a pass $12 (or $9-$10), and 95% know $x=y$."),
        (".md", "It was 5$ or 6$ when $x=y$."),
        (".md", "`d$a` and ``$1=2$`` and \\$ and $ x=y $ <!-- $1=2$ -->"),
        (".md", "- item\n\n  ```sh\n  echo $$1=2$$\n  ```\n\n$x=y$"),
        (".md", "~~~\n$$1=2$$\n~~~\n\n    $$1=2$$\n\n$x=y$"),
        (".md", "One point.\n\n~~~\n$x=y$\n\n~~~\nAnother."),
        (".md", "```math\nx=y\n```"),
        (".md", "$`x=y`$"),
        (".md", "\\\\(x=y\\\\)"),
        (".md", "> $$\n> x=y\n> $$"),
        (".md", "A stray $$ sign.\n\nThen we go on with some more words.\n\n$$x=y$$"),
        (".Rmd", "```{r, echo=FALSE}\nd$a <- d$b\n```\n$$x=y$$"),
        (".html", '<pre>$1=2$</pre><script>$(a)=$(b)</script><p title="$1=2$">$x=<br>y$</p>'),
        (".html", '<script type="math/tex; mode=display">x=y</script>'),
        (".html", '<math><annotation encoding="application/x-tex">x=y</annotation></math>'),
        (".html", '<span class="math display">x=y</span>'),
        (".html", r'<span class="math inline">\(x=y\)</span>'),
        (".html", '<img src="a.png" alt="x=y" class="latex" /> <img alt="1=2">'),
        (".md", "{% katex display %}\nx=y\n{% endkatex %}"),
        (".md", "<d-math block>x=y</d-math>"),
        (".md", "[latex]x=y[/latex] ~~$1=2$~~"),
        (".md", "{math}`x=y`"),
        (".md", '!!! note "Proof"\n\n    So\n\n    $$x=y$$\n\nCode:\n\n    $$1=2$$'),
        (".Rmd", "```{block2, type='note'}\n$x=y$\n```"),
        (".Rmd", r"$$x=y (\#eq:first)$$"),
        (".tex", r"\[x \pause \uncover<2->{= \alert<3>{y}} \intertext{so {that} $1=2$}\]"),
        (".txt", "ratio <- d$wins/d$plays, ``so'' $x=y$ ``holds''"),
    ],
)
def test_only_the_maths_is_found(read, suffix, text):
    assert ["".join(formula.split()) for formula in read(suffix, text)] == ["x=y"]


@pytest.mark.parametrize(
    ("suffix", "text", "formula"),
    [
        (".md", r"$x\_i \* 2$", "x_i * 2"),
        (".md", r"$\\frac{a}{b}$", r"\frac{a}{b}"),
        (".md", r"$\max\\{a\\}$", r"\max\{a\}"),
        (".md", r"$p = 95% q$", "p = 95% q"),
        (".md", "$$\na\n\n    + b\n$$", "a\n\n    + b"),
        (".html", r"\(a &lt; b &amp;= c < d\)", "a < b &= c < d"),
        (".html", r"\(x<em>i + y</em>i\)", "x_i + y_i"),
        (".html", r"\({\displaystyle a = {b}}\)", r"\displaystyle a = {b}"),
        (".tex", r"$a = \only<1>{b}\only<2->{c}$", r"a = \only{b}\only{c}"),
        (".tex", r"$a \text{ if $b$}$", r"a \text{ if $b$}"),
        (".tex", r"\begin{alignat}{2}a &= b\end{alignat}", "a &= b"),
        (".Rmd", "$a = `r fit$a` b$", "a = `r fit$a` b"),
    ],
)
def test_escapes_are_undone(read, suffix, text, formula):
    assert read(suffix, text) == [formula]


def test_origins_point_at_the_source():
    text = "Intro\r\n> $$\r\n> x\\_i &lt; y\r\n> $$"
    (formula,) = read_text(text)
    source = formula.source
    assert formula.text == "x_i < y"
    assert source.text[slice(*formula.origin(Span(0, 5)))] == "x\\_i &lt;"
    assert (source.line_of(formula.starts[0]), source.column_of(formula.starts[0])) == (3, 3)


def test_prose_and_sections():
    first, second, third = read_text("# One\nLet $a$ `code` be. So $$b$$ <!-- no -->\n## Two\n$c$.")
    assert (first.before, first.after, third.after) == ("# One\nLet ", "  be. So ", ".")
    assert (first.section, second.section, third.section) == (1, 1, 2)
    assert (first.display, second.display) == (False, True)


def test_notebook_cells_count_from_one_and_lines_within_them(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": [r"$\def\m{\mu}$"]},
        {"cell_type": "code", "source": ["print('$1=2$')"]},
        {"cell_type": "markdown", "source": ["Hence\n", r"$\m = 1$"]},
    ]
    path = tmp_path / "a.ipynb"
    path.write_text(json.dumps({"nbformat": 4, "cells": cells}))
    (formula,) = read_file(path)
    assert (formula.text, formula.source.cell) == (r"\mu = 1", 3)
    assert formula.source.line_of(formula.starts[0]) == 2


@pytest.mark.parametrize("text", ['{"cells": [', "[1]", '{"cells": [3]}'])
def test_a_broken_notebook_is_refused(tmp_path, text):
    (tmp_path / "a.ipynb").write_text(text)
    with pytest.raises(DeriveError, match="notebook"):
        open_file(tmp_path / "a.ipynb")


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("$a$\n<!-- derive: skip -->\n$b$ and $c$\n$d$", "bc"),
        ("$a$ <!-- derive: skip (on purpose) -->\n$b$", "a"),
        ("% derive: skip\n\\[a\\]\n\\[b\\]", "a"),
        ("$$\na % derive: skip\n$$\n$b$", "a"),
        ("$a$\n% derive: off\n$b$\n\n$c$\n% derive: on\n$d$", "bc"),
        ("`<!-- derive: skip -->`\n$a$", ""),
    ],
)
def test_skip_comments(text, skipped):
    assert "".join(formula.text for formula in read_text(text) if formula.skipped) == skipped


def test_an_unclosed_display_is_reported():
    document = open_text("\\begin{align} a = b\n\nand $c$")
    assert [formula.text for formula in document.formulas] == ["c"]
    assert "never closed" in document.omissions[0].reason


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("a.md", "<!--"),
        ("a.md", "<code>"),
        ("a.md", "```"),
        ("a.html", "<pre>"),
        ("a.tex", r"\begin{verbatim}"),
        ("a.tex", r"\begin{comment}"),
        ("a.tex", r"\iffalse"),
    ],
)
def test_unclosed_code_and_comments_are_reported(name, opener):
    document = open_text(f"$a=1$\n\n{opener}\nx\n\n$b=2$\n", name)
    (omission,) = document.omissions
    assert [formula.text for formula in document.formulas] == ["a=1"]
    assert omission.source.line_of(omission.span.start) == 3
    assert f"this {opener} is never closed" in omission.reason


@pytest.mark.parametrize("ending", ["```\n$\n```", "```\n$\n```\n", "<!-- $ -->", "```\nx"])
def test_code_at_the_end_that_hides_no_maths_is_not_reported(ending):
    assert not open_text(f"$a=1$\n\n{ending}", "a.md").omissions


def test_a_text_may_be_one_bare_formula():
    assert [formula.text for formula in read_text(r" \frac{d}{dx} x^2 = 2x")] == [
        r"\frac{d}{dx} x^2 = 2x"
    ]
    assert read_text("speed = distance over time") == []

import random

import pytest

from derive import DeriveError
from derive.checker.extraction import find_documents, open_file, open_text, read_text
from derive.errors import Span


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        (r"\newcommand{\m}{\mu} $\m x + \mean$", r"\mu x + \mean"),
        (r"\newcommand\sq[1]{#1^2} $\sq{\sq a}$", "a^2^2"),
        (r"\newcommand{\s}[2][n]{\sum^#1 #2} $\s{x} + \s[m]{y}$", r"\sum^n x + \sum^m y"),
        (r"\def\p#1#2{\partial#1/#2} $\p xy$", r"\partial x/y"),
        (r"\DeclareMathOperator*{\am}{argmax} $\am_x$", r"\operatorname{argmax}_x"),
        (r"\DeclarePairedDelimiter\abs{|}{|} $\abs*{x}$", r"\left| x \right|"),
        (r"\let\old\sqrt \renewcommand{\sqrt}[1]{\old{#1}} $\sqrt x$", r"\sqrt{x}"),
        (r"\def\a{1} \providecommand{\a}{2} $\a$", "1"),
        (r"$\newcommand{\a}{b}$ $\a$", "b"),
        (r"\def\be{\begin{equation}} \def\ee{\end{equation}} \be a = b \ee", "a = b"),
        (r"\newcommand{\eq}[1]{\begin{align}#1\end{align}} \eq{a &= {b}}", "a &= {b}"),
        (r"\def\ba#1\ea{\begin{align}#1\end{align}} \ba a = b \ea", "a = b"),
        (r"\newenvironment{eq}{\[}{\]} \begin{eq} a = b \end{eq}", "a = b"),
        (
            r"""$\R \b x$ <script>MathJax = {tex: {macros: {R: "\\Re", b: ['\\bar{#1}', 1]}}}""",
            r"\Re \bar{x}",
        ),
    ],
)
def test_macros_are_expanded(text, expanded):
    assert [formula.text for formula in read_text(text)] == [expanded]


def test_a_body_comes_from_the_call_and_an_argument_from_itself():
    text = r"\newcommand{\half}[1]{\frac{#1}{2}} $y = \half{a-b}$"
    (formula,) = read_text(text)

    def origin(part):
        at = formula.text.index(part)
        return text[slice(*formula.origin(Span(at, at + len(part))))]

    assert (origin("-"), origin("2")) == ("-", r"\half{a-b}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (r"\def\a{\a} $\a$", "calls itself"),
        (r"\def\a{x\b}\def\b{\a\a} $\a$", "calls itself"),
        (r"\def\a#1{#1#1} $\a\a$ $" + r"\a{" * 40 + "x" + "}" * 40 + "$", "more text|calls itself"),
    ],
)
def test_endless_macros_are_refused(text, cause):
    with pytest.raises(DeriveError, match=f"<text>:1: .*(?:{cause})"):
        read_text(text)


def test_input_brings_macros_and_formulas(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "defs.sty").write_text(r"\newcommand{\m}{\mu}")
    (tmp_path / "parts/one.tex").write_text("\n$\\m$")
    (tmp_path / "main.tex").write_text(
        r"\usepackage{amsmath}\usepackage{defs}\input{parts/one} $b$"
    )
    document = open_file(tmp_path / "main.tex")
    assert [(f.text, f.source.name) for f in document.formulas] == [
        (r"\mu", str(tmp_path / "parts/one.tex")),
        ("b", str(tmp_path / "main.tex")),
    ]
    assert not document.omissions
    assert find_documents([tmp_path]) == [tmp_path / "main.tex"]


def test_input_stays_in_the_folder(tmp_path):
    (tmp_path / "course").mkdir()
    (tmp_path / "other.tex").write_text("$a$")
    (tmp_path / "course/link.tex").symlink_to(tmp_path / "other.tex")
    (tmp_path / "course/main.tex").write_text(r"\input{../other} \input{link} \input{missing}")
    document = open_file(tmp_path / "course/main.tex")
    assert (len(document.formulas), len(document.omissions)) == (0, 3)


def test_a_cycle_of_inputs_is_refused(tmp_path):
    (tmp_path / "a.tex").write_text(r"\input{b}")
    (tmp_path / "b.tex").write_text(r"\input a")
    with pytest.raises(DeriveError, match=r"b\.tex:1: a includes itself"):
        open_file(tmp_path / "a.tex")


WORDS = r"""$ $$ \[ \] \( \) \\ \\[ { } [ ] % ` ``` ~~~ <!-- --> <p> <pre> &lt; & # #1 > x = 1 θ
    \def \newcommand \let \a \b \input \begin{align} \end{align} \verb \_ \ \iffalse"""
PARTS = [*WORDS.split(), "\n", "\n\n", " ", "    ", "% derive: skip", "\0", "\r"]


@pytest.mark.parametrize("name", ["a.tex", "a.md", "a.html", "a.txt"])
def test_any_text_is_read_or_refused_and_origins_are_in_it(name):
    chance = random.Random(name)
    for _ in range(400):
        text = "".join(chance.choices(PARTS, k=chance.randint(1, 30)))
        try:
            formulas = open_text(text, name).formulas
        except DeriveError:
            continue
        for formula in formulas:
            assert len(formula.text) == len(formula.starts) == len(formula.ends) > 0
            for start, end in zip(formula.starts, formula.ends, strict=True):
                assert 0 <= start < end <= len(formula.source.text)

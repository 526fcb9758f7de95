"""Display nodes and sentences, as LaTeX."""

import pytest
from sympy import Symbol, symbols

from derive.derivation import Page, Step
from derive.display import (
    ELL,
    Chain,
    Derivative,
    Inverse,
    Product,
    Relation,
    Sum,
    Trace,
    Transpose,
    WholeArray,
    WithHats,
    list_phrases,
)
from derive.ir.axes import Axis, Position, Selection
from derive.ir.reductions import ReduceMean, ReduceSum
from derive.ir.variables import Gather
from derive.printing import format_lines, format_sentence, latex
from derive.printing.text import format_text
from derive.rendering.steps import render_steps

a, b = symbols("a b")
i, j, k = Axis("i", "n"), Axis("j", "d"), Axis("k", "K")
LABEL, MEAN = Gather("g", i), Gather("mu", k)
MATRIX = WholeArray(Gather("X", i, j))


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (Product(-1, Transpose(MATRIX), Sum(a, Product(-1, b))), r"-X^{\top} (a - b)"),
        (Inverse(Product(Transpose(MATRIX), MATRIX)), r"(X^{\top} X)^{-1}"),
        (Product(a + b, Trace(MATRIX)), r"(a + b) \operatorname{tr}(X)"),
        (Product(a, -b), "a (-b)"),
        (Derivative(ELL, Symbol("sigma^2"), 2), r"\frac{\partial^2 \ell}{\partial (\sigma^2)^2}"),
        (WholeArray(Gather("mu", Position(k), j)), r"\mu_k"),
        (WithHats(a * Gather("mu", LABEL), (MEAN,)), r"a \hat{\mu}_{g_i}"),
        (WithHats(WholeArray(Gather("mu", Position(k), j)), (MEAN,)), r"\hat{\mu}_k"),
    ],
)
def test_node_is_printed(node, expected):
    assert latex(node) == expected


def test_bound_index_is_renamed_only_where_its_letter_is_free():
    total = ReduceSum(MEAN, k)
    assert latex(Relation(Gather("p", k), total)) == r"p_k = \sum_{l=1}^K \mu_l"
    assert latex(WithHats(Relation(a, total), (MEAN,))) == r"a = \sum_{k=1}^K \hat{\mu}_k"


def test_chain_omits_repeated_member():
    chain = Chain(ELL, (a, a, b), ending=(">", 0))
    assert format_lines([chain]) == (r"\ell &= a", "&= b > 0")


def test_sentence_separates_prose_from_mathematics():
    sentence = t"Solve {'twice'} for {list_phrases([Symbol('mu'), a, b])}."
    assert format_sentence(sentence) == r"Solve twice for $\mu$, $a$ and $b$."
    assert format_text(sentence) == "Solve twice for μ, a and b."


def test_statistic_is_defined_once_where_it_is_first_printed():
    rows = i.select(Selection(LABEL, Position(k), k))
    mean = ReduceMean(Gather("y", rows), rows)
    steps = (Step("A", "None."), Step("B", "First.", (mean,)), Step("C", t"Again {mean}."))
    texts = [step.text for step in render_steps(Page("Title", steps)).steps]
    assert texts == [
        "None.",
        r"First. Here $n_k = \sum_{i=1}^n \mathbf{1}\{g_i = k\}$ and "
        r"$\bar{y}_k = \frac{1}{n_k} \sum_{i:\, g_i = k} y_i$.",
        r"Again $\bar{y}_k$.",
    ]

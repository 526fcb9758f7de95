"""Properties of verdicts that hold for every document, tested on generated ones."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import derive

CONFIRMED = ("proved", "tested")
LETTERS = st.sampled_from(["a", "b", "u", "v", "w", r"\alpha", r"\eta", r"\sigma", r"\omega"])
SIGN_CLAIMS = st.sampled_from(
    ["|@| + @ = 2 @", r"\sqrt{@^2} + @ = 0", r"(@ + 1)^2 = @^2 + 2 @ + 1"]
)
NEUTRAL_SENTENCES = st.sampled_from(["", "We go on.", "Ahora seguimos.", "下面继续。"])
quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)


def get_verdicts(text):
    return [claim.verdict for claim in derive.check(text).claims]


@quick
@given(LETTERS, st.integers(-40, 40), st.integers(1, 9))
def test_samples_stay_in_declared_range(letter, low, width):
    high = low + width
    declaration = f"Let ${low} < {letter} < {high}$."
    distances = f"|{letter} - ({low})| + |{letter} - ({high})|"  # The width exactly in the range.
    assert get_verdicts(f"{declaration} $$2({distances}) = {width} + {width}$$")[-1] in CONFIRMED


@quick
@given(LETTERS, LETTERS, st.sampled_from("<>"), SIGN_CLAIMS)
def test_renaming_declared_symbol_preserves_verdicts(first, second, sign, claim):
    template = f"Let $@ {sign} 0$. $${claim}$$"
    assert get_verdicts(template.replace("@", first)) == get_verdicts(template.replace("@", second))


@quick
@given(NEUTRAL_SENTENCES, NEUTRAL_SENTENCES, SIGN_CLAIMS)
def test_neutral_prose_preserves_verdicts(before, after, claim):
    formula = f"$${claim.replace('@', 'u')}$$"
    assert get_verdicts(f"{before}\n\n{formula}\n\n{after}") == get_verdicts(formula)


@quick
@given(st.data(), st.sampled_from([r"\mathrm{Exp}(b)", r"\mathrm{Gamma}(3, b)", "N(1, b)"]))
def test_contradictory_claims_are_not_both_confirmed(data, distribution):
    variances = ["b", "b^2", r"\frac{1}{b}", r"\frac{1}{b^2}", "3b^2", r"\frac{3}{b^2}"]
    first, second = data.draw(st.sampled_from(variances)), data.draw(st.sampled_from(variances))
    assume(first != second)
    text = rf"$X \sim {distribution}$. $$V[X] = {first}$$ and $$V[X] = {second}$$"
    assert not all(verdict in CONFIRMED for verdict in get_verdicts(text)[1:])


def test_confirmation_lists_assumptions_with_sources():
    text = "Let $u > 0$.\n" + r"$$\sqrt{u^2 \sigma^2} = u \sigma$$"
    report = derive.check(text)
    listed = {(item.source, item.line) for item in report.claims[-1].assumptions}
    assert listed == {("declared", 1), ("convention", None)}
    assert "assumed: σ is positive (line 2)" in report.render()


def test_model_option_fixes_parameterization():
    text = r"$$\hat r_{MLE} = \bar x$$"
    assert derive.check(text, model="x ~ Exponential(rate=r)").claims[0].verdict == "wrong"


def test_missing_normalizer_is_fixed_with_propto():
    text = r"$$p(b \mid y) = p(y \mid b) p(b)$$"
    (claim,) = derive.check(text).claims
    fixed = text[: claim.fault.start] + claim.fix + text[claim.fault.end :]
    assert fixed == text.replace("=", r"\propto")
    assert get_verdicts(fixed) == ["tested"]


def test_strict_fails_on_conditional_claim():
    text = r"$$1 + 1 = 2$$ $$\sqrt{u^2} + 1 = u + 1$$"
    derive.assert_valid(text)
    with pytest.raises(AssertionError, match="conditional"):
        derive.assert_valid(text, strict=True)


def test_summary_warns_when_most_claims_are_undecided():
    report = derive.check(r"$$1 + 1 = 2$$ $$a \otimes b = 2c$$ $$c \otimes d = 2a$$")
    assert "only 1 of 3 could be decided" in report.render()
    assert "only 1 of 3 could be decided" in report.render("html")

"""Pages and claims written by hand, with everything in them that a format could trip on."""

from derive.checker.claims import Claim
from derive.checker.extraction import Source
from derive.errors import Span
from derive.rendering.pages.page import RenderedPage, RenderedStep

MARKUP = r'<img src=x> & 50% #panic("no") _a_ \input{x} ~^ é 中'
TERMS = " - ".join(rf"\frac{{a_{{{k}}}}}{{b}} \log(x_i + {k})" for k in range(12))
PAGE = RenderedPage(
    r"Estimating $\theta$",
    (
        RenderedStep(
            "Model", f"Text stays text: {MARKUP}.", (r"x_i! \sim \text{<b>a \& b\#</b>}",)
        ),
        RenderedStep(
            "Long", "It wraps.", (rf"\ell(\theta) &= \sum_{{i=1}}^n \left[{TERMS}\right]", "&= 0")
        ),
        RenderedStep(
            "Result", r"So $\bar{x} > 0$, and", (r"\hat{\theta} &= \frac{1}{\bar{x}}",), boxed=True
        ),
    ),
)

TEXT = "Intro\n$$θ̂ = a + b$$\n$c = c$\n$d$"
SOURCE = Source("a,<i>.md", TEXT)
CLAIMS = [
    Claim(
        2,
        2,
        "wrong",
        "sign error in $a + b$ <img src=x>",
        SOURCE,
        Span(13, 18),
        latex=r"\hat\theta = a + b",
        fault=Span(15, 16),
        fix="-",
        fixed_latex=r"\hat\theta = a - b",
        slip="sign",
        counterexample="at $a = 1$, 100% off",
    ),
    Claim(3, 3, "proved", "an identity", SOURCE, Span(22, 27), latex="c = c", notes=("a remark",)),
    Claim(4, 4, "unchecked", "not understood", SOURCE, Span(30, 31), latex=r"\frac{\left( <img>"),
]

"""The cumulative-link families, which have one `Family` for each number of cutpoints."""

from functools import cache
from itertools import pairwise

from sympy import And, Eq, Expr, Integer, Lt, Mul, S

from derive.distributions.arguments import make_argument, make_convention
from derive.distributions.family import Family
from derive.ir.domains import REAL, make_interval
from derive.ir.functions import Indicator, NormalCdf, Sigmoid

_LINKS = {
    "OrderedLogistic": (Sigmoid, "ordered logistic", ("OrderedLogit", "OrdinalLogistic")),
    "OrderedProbit": (NormalCdf, "ordered probit", ("OrdinalProbit",)),
}


@cache
def make_ordinal_family(name: str, cutpoint_count: int) -> Family:
    """Return the family on 0, …, `cutpoint_count` with P(y ≤ k) = F(c_{k+1} − predictor)."""
    cdf, words, aliases = _LINKS[name]

    def list_masses(predictor: Expr, *cutpoints: Expr) -> list[Expr]:
        middle = (cdf(b - predictor) - cdf(a - predictor) for a, b in pairwise(cutpoints))
        return [cdf(cutpoints[0] - predictor), *middle, cdf(predictor - cutpoints[-1])]

    def build_density(y: Expr, *arguments: Expr) -> Expr:
        masses = enumerate(list_masses(*arguments))
        return Mul(*(mass ** Indicator(Eq(y, k)) for k, mass in masses))

    def build_mean(predictor: Expr, *cutpoints: Expr) -> Expr:
        return sum(cdf(predictor - cutpoint) for cutpoint in cutpoints)

    def build_variance(predictor: Expr, *cutpoints: Expr) -> Expr:
        square = sum((2 * k + 1) * cdf(predictor - c) for k, c in enumerate(cutpoints))
        return square - build_mean(predictor, *cutpoints) ** 2

    cutpoints = (
        make_argument(f"c_{k}", make_convention(f"cutpoint {k}", f"c{k}", REAL))
        for k in range(1, cutpoint_count + 1)
    )
    return Family(
        name,
        aliases,
        words,
        (make_argument("eta", make_convention("predictor", "predictor eta", REAL)), *cutpoints),
        make_interval(S.Zero, Integer(cutpoint_count), integer=True),
        density=build_density,
        mean=build_mean,
        variance=build_variance,
        requirement=lambda _, *cuts: And(*(Lt(a, b, evaluate=False) for a, b in pairwise(cuts))),
        requirement_message="the cutpoints must increase",
        has_expectations=False,
    )


ORDINAL = tuple(make_ordinal_family(name, 2) for name in _LINKS)

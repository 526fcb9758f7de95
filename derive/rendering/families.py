"""The registry of families, for a terminal."""

from collections.abc import Iterator

from sympy import Expr

from derive.display import Membership, WholeArray
from derive.distributions import FAMILIES, find_family
from derive.distributions.family import Argument, Family
from derive.distributions.parametric import Parametric
from derive.errors import DeriveError, suggest_name
from derive.ir.domains import REAL
from derive.printing.text import format_unicode
from derive.rendering.terminal import Screen

_CLOSING = """
Censored(FAMILY, observed=d_i) and Truncated(FAMILY, lower=…, upper=…) wrap a family, as do
LeftCensored, IntervalCensored(FAMILY, lower=l_i, upper=u_i), ZeroInflated(FAMILY, p) and Hurdle.
A density of your own is written as "f(x) = theta*x^(theta-1), 0 < x < 1".
`derive families NAME` shows a density, its other names and its keywords."""


def format_families(screen: Screen) -> str:
    table = [
        (
            _format_signature(family),
            _format_support(family),
            ", ".join(each.role for each in family.arguments),
        )
        for family in sorted(FAMILIES, key=lambda family: family.name.lower())
    ]
    first, second = (max(len(row[column]) for row in table) for column in (0, 1))
    rows = (
        f"{screen.paint(call.ljust(first), 'bold')}  {support:<{second}}  {roles}"
        for call, support, roles in table
    )
    return "\n".join([*rows, _CLOSING])


def format_family(name: str, screen: Screen) -> str:
    family = find_family(name)
    if family is None:
        hint = suggest_name(name, (family.name for family in FAMILIES))
        raise DeriveError(f"there is no family {name!r}", hint=hint or "run `derive families`")
    facts = [(label, text) for label, text in _iter_properties(family) if text]
    widest = max(len(label) for label, _ in facts)
    rows = (f"  {screen.paint(label.ljust(widest), 'blue')}  {text}" for label, text in facts)
    return "\n".join([screen.paint(_format_signature(family), "bold"), *rows])


def _iter_properties(family: Family) -> Iterator[tuple[str, str]]:
    for argument in family.arguments:
        yield _format_variable(argument.symbol), _format_argument(argument)
    generic = Parametric.create_generic(family)
    yield "density", format_unicode(generic.build_density(family.variable))
    yield "support", _format_support(family)
    for label, moment in (("mean", generic.mean), ("variance", generic.variance)):
        yield label, format_unicode(moment) if moment is not None else ""
    yield "also called", ", ".join(family.aliases)


def _format_signature(family: Family) -> str:
    return f"{family.name}({', '.join(map(_format_variable, family.symbols))})"


def _format_variable(symbol: Expr) -> str:
    return format_unicode(WholeArray(symbol))


def _format_argument(argument: Argument) -> str:
    keywords = " or ".join(f"{word}=" for way in argument.conventions for word in way.keywords[:1])
    bounds = format_unicode(Membership(argument.symbol, argument.range))
    parts = [argument.role] + [bounds] * (argument.range != REAL)
    return ", ".join(parts) + f"; by keyword: {keywords}" * bool(keywords)


def _format_support(family: Family) -> str:
    if family.shape == "covariance":
        return "positive definite"
    bounds = format_unicode(Membership(family.variable, Parametric.create_generic(family).support))
    return bounds + ", sum 1" * (family.shape == "simplex")

"""Which names stand for families of distributions."""

from dataclasses import replace

from derive.checker.binding.nodes import Density, is_word
from derive.syntax.tree import BigOperator, Call, Collection, Node, Symbol
lazy from derive.distributions import find_family  # SymPy loads only if a family is named.

# Families of matrices, which documents name but models cannot, with their numbers of arguments.
OF_MATRICES = {"MatrixNormal": 3, "Wishart": 2}
_SPELLINGS = {"MN": "MatrixNormal", "W": "Wishart", "Wishart": "Wishart", "chi": "ChiSquared"}
_BY_INITIAL = {
    ("P", 1): "Poisson",
    ("E", 1): "Exponential",
    ("B", 1): "Bernoulli",
    ("B", 2): "Binomial",
}


def parse_density(call: Call, *, expected: bool = False) -> Density | None:
    """Return the call as a family, if it is one. It is `expected` after `~`."""
    head = call.head
    if not (expected or _may_be_family(head, len(call.arguments + call.given))):
        return None
    family, counts = _SPELLINGS.get(head.name, head.name), {1}
    if head.font == "cal" and expected:
        family = _BY_INITIAL.get((head.name, len(call.arguments)), family)
    if family in OF_MATRICES:
        counts = {OF_MATRICES[family]}
    else:
        if (result := find_family(family)) is None:
            return None
        family, max_count = result.name, len(result.arguments)
        counts = {max_count, sum(argument.default is None for argument in result.arguments)}
        if family == "Multinomial":
            counts = {1, 2}
    if family in ("Dirichlet", "Multinomial", "Categorical"):
        call = replace(
            call, arguments=_gather_vectors(call.arguments), given=_gather_vectors(call.given)
        )
    if call.given:
        if len(call.arguments) == 1 and len(call.given) in counts:
            return Density(family, call.given, call.arguments[0], span=call.span)
    elif len(call.arguments) in counts:
        return Density(family, call.arguments, span=call.span)
    elif len(call.arguments) - 1 in counts:
        return Density(family, call.arguments[1:], call.arguments[0], span=call.span)
    return None


def _gather_vectors(items: tuple[Node, ...]) -> tuple[Node, ...]:
    """α_1, …, α_K is one vector."""
    return tuple(
        Collection((item,), "()") if isinstance(item, BigOperator) else item for item in items
    )


def _may_be_family(head: Symbol, count: int) -> bool:
    if head.name in ("N", "Gamma"):
        return count > 1
    return is_word(head.name) or (head.font == "cal" and head.name in "WU")

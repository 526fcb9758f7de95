"""The role that the name of a positional argument states, as `sd` does in `Normal(mu, sd)`."""

import re
from collections.abc import Iterator, Sequence

from derive.distributions.family import Argument, Convention, Family
from derive.errors import DeriveError
from derive.ir.domains import REAL
from derive.syntax import tree

# Each keyword of the catalogue, with the words that state it. The first match wins.
_WORDS_BY_KEYWORD = {
    "variance": r"(?i:var|variance)|(?:sigma|tau|σ|τ)(?:2|sq|squared)",
    "sd": r"(?i:sd|std|stdev|stddev)",
    "sigma": r"sigma|σ",
    "precision": r"precision|prec",
    "mean": r"mean",
    "scale": r"scale",
    "rate": r"rate",
    "shape": r"shape",
    "loc": r"loc|location",
    "df": r"df|dof",
    "logit": r"logits?",
}
_PATTERNS = {key: re.compile(rf"(?:{words})[\d₀-₉ᵢⱼ]*") for key, words in _WORDS_BY_KEYWORD.items()}
_MARKUP = re.compile(r"\\(?:text|mathrm|operatorname)\b|[\\{}]|^\(\s*|\s*\)$|_(?=sq)")
_FIRST_SIGMA = re.compile(r"(?:sigma|σ)1\b")


def assign_named_roles(
    family: Family, nodes: Sequence[tree.Node], source: str
) -> dict[int, tuple[int, Convention]]:
    """Map the position of each argument whose name states a role to its index and convention."""
    pairs = list(zip(family.arguments, nodes, strict=False))
    keywords = [_get_keyword(argument, node, source) for argument, node in pairs]
    roles = {}
    for position, ((argument, node), keyword) in enumerate(zip(pairs, keywords, strict=True)):
        if family.takes_arrays:
            if argument.shape == "covariance" and keyword == "precision":
                raise _build_conflict_error(family, argument, node, source)
        elif keyword is None:
            _validate_expression(argument, node, source)
        elif convention := _find_convention(argument, keyword):
            roles[position] = position, convention
        elif keyword == "sigma" or nodes.count(node) > 1:
            continue  # Too weak to move an argument: Uniform(0, sigma), Normal(mean, mean).
        elif role := family.convention(keyword):
            displaced = nodes[role[0]] if role[0] < len(nodes) else None
            is_swap = isinstance(displaced, tree.Chain) or any(keywords[role[0] : role[0] + 1])
            if not is_swap and (argument.range == REAL or not isinstance(displaced, tree.Symbol)):
                raise _build_conflict_error(family, argument, node, source)
            roles[position] = role
        elif not _accepts_any_name(family, argument, keyword):
            raise _build_conflict_error(family, argument, node, source)
    return roles


def _get_keyword(argument: Argument, node: tree.Node, source: str) -> str | None:
    """Match on `source`, because a defined name has already been replaced by its value."""
    text = _MARKUP.sub("", source[slice(*node.span)])
    if not re.fullmatch(r"[\w,]+", text) or not isinstance(node, tree.Symbol | tree.Group):
        return None
    if text in ("sigma2", "σ2") and _FIRST_SIGMA.search(source):
        return "sigma"  # The second of sigma1 and sigma2.
    words = text.split("_")
    prefix, suffix = (_match_word(word) for word in (words[0], words[-1]))
    # The suffix of `noise_sd` states a role, but that of `v_sd` or `tau_sigma` is only a label.
    if len(words[0]) < 3 or suffix == "sigma" or not _find_convention(argument, suffix or ""):
        return prefix
    conventions = {_find_convention(argument, keyword or "") for keyword in (prefix, suffix)}
    if len(conventions - {None}) > 1:
        hint = f"write {prefix}={text} or {suffix}={text}"
        raise DeriveError(f"the name {text} states two roles", span=node.span, hint=hint)
    return suffix


def _match_word(word: str) -> str | None:
    return next((key for key, pattern in _PATTERNS.items() if pattern.fullmatch(word)), None)


def _find_convention(argument: Argument, keyword: str) -> Convention | None:
    return next((each for each in argument.conventions if keyword in each.keywords), None)


def _accepts_any_name(family: Family, argument: Argument, keyword: str) -> bool:
    """A location, a bound or a probability is often named after the quantity that it measures."""
    if argument.role == "location":
        return keyword != "mean" or family.mean is None  # A Gumbel's location is not its mean.
    return argument.range == REAL or argument.range.bounded_above


def _validate_expression(argument: Argument, node: tree.Node, source: str) -> None:
    """Raise if position and name disagree: `sigma/sqrt(w_i)` as a variance, σ² as a scale."""
    match node:
        case tree.Power(tree.Symbol("sigma") as base, tree.Number("2")) if (
            "sigma" in argument.conventions[0].keywords
        ):
            name = source[slice(*base.span)]
            message = f"this argument is the {argument.role}, not its square"
            hint = f"write scale={name}, or scale={source[slice(*node.span)]} if that is meant"
            raise DeriveError(message, span=node.span, hint=hint)
    # A name before a square bracket is indexed, which has its own error.
    factors = [f for f in get_numerator_factors(node) if not source.startswith("[", f.span.end)]
    for factor in factors:
        keyword = _get_keyword(argument, factor, source) if factors.count(factor) == 1 else None
        convention = _find_convention(argument, keyword or "")
        if convention is not None and convention != argument.conventions[0]:
            text = source[slice(*node.span)]
            raise DeriveError(
                f"this argument is the {argument.role} by its position, "
                f"but {source[slice(*factor.span)]} names the {convention.role}",
                span=node.span,
                hint=f"write {convention.keywords[0]}={text} "
                f"or {argument.conventions[0].keywords[0]}={text}",
            )


def get_numerator_factors(node: tree.Node) -> Iterator[tree.Node]:
    """Yield the factors to which `node` is proportional."""
    match node:
        case tree.Multiply(factors):
            for factor in factors:
                yield from get_numerator_factors(factor)
        case tree.Divide(numerator):
            yield from get_numerator_factors(numerator)
        case _:
            yield node


def _build_conflict_error(
    family: Family, argument: Argument, node: tree.Node, source: str
) -> DeriveError:
    name = source[slice(*node.span)]
    message = f"this argument of {family.name} is its {argument.role}, but it is named {name}"
    keyword = argument.conventions[0].keywords[0]
    hint = f"it is {family.signature}; to keep that meaning, write {keyword}={name}"
    return DeriveError(message, span=node.span, hint=hint)

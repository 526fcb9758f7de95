"""The right side of `~`: a family with its arguments matched to positions, as syntax."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from derive.distributions import FAMILIES, find_family, get_family
from derive.distributions.family import Argument, Convention, Family
from derive.distributions.ordinal import ORDINAL, make_ordinal_family
from derive.errors import DeriveError, Span, suggest_name
from derive.models.binder.syntax.argument_roles import assign_named_roles
from derive.models.binder.syntax.samples import read_components
from derive.syntax import tree

_FLAGS = ("observed", "censored")
_COMBINATORS = {
    "Censored": _FLAGS,
    "RightCensored": _FLAGS,
    "LeftCensored": _FLAGS,
    "IntervalCensored": ("lower", "upper"),
    "Truncated": ("lower", "upper"),
    "ZeroInflated": ("p",),
    "Hurdle": ("p",),
}
_COMBINATOR_NAMES = {name.lower(): name for name in _COMBINATORS}
_SYNONYMS = {"low": "lower", "min": "lower", "high": "upper", "max": "upper", "event": "observed"}


@dataclass(frozen=True)
class BoundArgument:
    """An argument as it was given. It has no node if it was left to its default."""

    slot: Argument
    convention: Convention
    node: tree.Node | None


@dataclass(frozen=True)
class FamilyCall:
    family: Family
    arguments: tuple[BoundArgument, ...]
    span: Span
    totals: tuple[tree.Node, ...] = ()  # A multinomial's number of trials.
    integer_shape: tree.Node | None = None  # The shape of an Erlang distribution.


@dataclass(frozen=True)
class Wrapper:
    """A call such as `Censored(…)` or `Truncated(…)`, without the distribution that it wraps."""

    kind: str
    options: dict[str, tree.Node]
    span: Span


@dataclass(frozen=True)
class CombinatorCall(Wrapper):
    inner: DistributionCall


DistributionCall = FamilyCall | CombinatorCall


def get_family_call(distribution: DistributionCall) -> FamilyCall:
    return (
        get_family_call(distribution.inner)
        if isinstance(distribution, CombinatorCall)
        else distribution
    )


def iter_expressions(distribution: DistributionCall) -> Iterator[tree.Node]:
    if isinstance(distribution, CombinatorCall):
        yield from iter_expressions(distribution.inner)
        yield from distribution.options.values()
    else:
        yield from (passed.node for passed in distribution.arguments if passed.node)


def read_call(node: tree.Node, source: str, matrices: Collection[str] = ()) -> DistributionCall:
    call = _as_call(tree.strip_groups(node))
    name = _get_full_name(call.head)
    if wrapper := _read_wrapper(call, source):
        inner = read_call(call.arguments[0], source)
        return CombinatorCall(wrapper.kind, wrapper.options, wrapper.span, inner)
    family = _find_family(call.head)
    if family is None:
        name = source[slice(*call.head.span)].strip()
        names = [*(family.name for family in FAMILIES), *_COMBINATORS]
        hint = suggest_name(name, names) or "`derive families` lists those that there are"
        raise DeriveError(f"there is no family called {name}", span=call.head.span, hint=hint)
    nodes = call.arguments + call.given
    totals = nodes[:1] if family.is_count_vector and _has_trial_count(nodes) else ()
    family, nodes = _normalize_arguments(family, nodes[len(totals) :])
    if family.name == "Normal" and len(nodes) == 2 and _is_multivariate(*nodes, matrices):
        family = get_family("MVNormal")
    arguments = _match_arguments(family, nodes, call, source)
    shape = arguments[0].node if name.lower() == "erlang" else None
    return FamilyCall(family, arguments, call.span, totals, shape)


def is_distribution_call(node: tree.Node) -> bool:
    """Whether `node` is the name of a family or a combinator, with arguments."""
    match tree.strip_groups(node):
        case tree.Call(tree.Symbol() as head) | tree.Multiply(
            (tree.Symbol() as head, tree.Group())
        ):
            return _get_full_name(head).lower() in _COMBINATORS or _find_family(head) is not None
    return False


def _find_family(head: tree.Symbol) -> Family | None:
    """Look up `head`. A mark or a subscript changes the family, so neither is ignored."""
    if head.marks:
        return None
    if all(isinstance(index, tree.Symbol) and index.name.isalnum() for index in head.indices) and (
        family := find_family(_get_full_name(head))
    ):
        return family
    match head.indices, find_family(head.name):
        case (tree.Number() | tree.Symbol() as dimension,), Family(gaussian=True):
            is_sign = isinstance(dimension, tree.Symbol) and not dimension.name.isalpha()
            return None if is_sign else get_family("MVNormal")
    return None


def _is_multivariate(mean: tree.Node, spread: tree.Node, matrices: Collection[str]) -> bool:
    """Whether `Normal(mean, spread)` has a vector mean or a matrix covariance by its notation."""
    mean, matrix = tree.strip_groups(mean), tree.strip_groups(split_matrix(spread)[0])
    if isinstance(mean, tree.Collection) or isinstance(matrix, tree.Collection):
        return True
    if isinstance(matrix, tree.Symbol) and matrix.name == "I":
        return isinstance(mean, tree.Symbol) and mean.font == "bold"
    return isinstance(matrix, tree.Symbol) and (
        matrix.name == "Sigma" or matrix.name in matrices or matrix.font == "bold"
    )


def _has_trial_count(nodes: tuple[tree.Node, ...]) -> bool:
    """Whether a multinomial's first argument is its number of trials, which the counts imply."""
    match tuple(map(tree.strip_groups, nodes)):
        case (tree.Symbol("n" | "N"), _, *_):
            return True
        case (tree.Number() as count, _, *_):
            return count.value >= 1
    return len(nodes) == 2 and set(tree.walk(nodes[1])).isdisjoint([nodes[0]])


def _get_full_name(head: tree.Symbol) -> str:
    return "_".join(part.name for part in (head, *head.indices) if isinstance(part, tree.Symbol))


def _as_call(node: tree.Node) -> tree.Call:
    """Return `node` as a call, including the textbook forms χ²_k, t_ν and U{1, …, N}."""

    def call(name: str, *arguments: tree.Node) -> tree.Call:
        return tree.Call(tree.Symbol(name, span=node.span), arguments, span=node.span)

    match node:
        case tree.Call():
            return node
        case tree.Apply("exp", arguments):
            return call("Exp", *map(tree.strip_groups, arguments))
        case tree.Power(tree.Symbol("chi", ()), tree.Subscript(tree.Number("2"), (df,))):
            return call("ChiSquared", df)
        case tree.Power(tree.Symbol("chi", (df,)), tree.Number("2")):
            return call("ChiSquared", df)
        case tree.Multiply((tree.Power(tree.Symbol("chi", ()), tree.Number("2")), tree.Group(df))):
            return call("ChiSquared", df)
        case tree.Multiply((tree.Symbol() as head, tree.Group(body))):
            return tree.Call(head, (body,), span=node.span)
        case tree.Multiply((tree.Symbol() as head, tree.Collection(_, "{}") as members)):
            return tree.Call(head, (members,), span=node.span)
        case tree.Symbol("t", (df,)):
            return call("t", df)
        case tree.Symbol():
            return tree.Call(node, (), span=node.span)
    hint = "name a family, as in Normal(mu, v), or give a density, as in f(x) = …"
    raise DeriveError("this is not a distribution", span=node.span, hint=hint)


def _normalize_arguments(
    family: Family, nodes: tuple[tree.Node, ...]
) -> tuple[Family, tuple[tree.Node, ...]]:
    """Return the family and arguments that a conventional abbreviation denotes."""
    if family in ORDINAL and nodes[1:]:
        predictor, *cutpoints = nodes
        if len(cutpoints) == 1 and isinstance(last := nodes[1], tree.Collection | tree.Group):
            cutpoints = list(tree.get_items(tree.strip_groups(last)))
        if dots := [node for node in cutpoints if node == tree.Dots()]:
            raise DeriveError("each cutpoint must be listed", span=dots[0].span)
        return make_ordinal_family(family.name, len(cutpoints) or 1), (predictor, *cutpoints)
    takes_one_vector = len(family.arguments) == 1 and family.takes_arrays
    match family.name, nodes:
        case "Uniform" | "DiscreteUniform", (tree.Collection((low, *middle, high), "{}"),) if (
            tree.Dots() in middle
        ):
            numbers = [item.value for item in (low, *middle) if isinstance(item, tree.Number)]
            if any(second - first != 1 for first, second in pairwise(numbers)):
                message = "a list with dots must go up through the integers"
                raise DeriveError(message, span=nodes[0].span)
            return get_family("DiscreteUniform"), (low, high)
        case "Uniform", (tree.Collection((low, high), "()" | "[]" | "(]" | "[)"),):
            return family, (low, high)
        case _, (first, second) if family.shape == "covariance" and _is_scale_first(first, second):
            return family, (second, first)
        case _, (first, _, *_) if takes_one_vector and tree.Dots() in nodes:
            return family, (read_components(nodes, tree.join_spans(first, nodes[-1]))[0],)
        case _, (first, _, *_) if takes_one_vector:
            return family, (tree.Collection(nodes, "[]", span=tree.join_spans(first, nodes[-1])),)
    return family, nodes


def _is_scale_first(first: tree.Node, second: tree.Node) -> bool:
    """Whether a Wishart is written as (Ψ, ν): only its first argument has a matrix name."""

    def has_capital(node: tree.Node) -> bool:
        names = (each.name for each in tree.walk(node) if isinstance(each, tree.Symbol))
        return any(name[0].isupper() and name not in ("N", "D") for name in names)

    has_keyword = any(isinstance(node, tree.Chain) for node in (first, second))
    return has_capital(first) and not has_capital(second) and not has_keyword


def _split_keyword(node: tree.Node, source: str) -> tuple[str, tree.Node] | None:
    match node:
        case tree.Chain((key, value), ("=",)):
            written = source[key.span.start : key.span.end]
            return (_get_full_name(key) if isinstance(key, tree.Symbol) else written), value
    return None


def _match_arguments(
    family: Family, nodes: tuple[tree.Node, ...], call: tree.Call, source: str
) -> tuple[BoundArgument, ...]:
    passed: dict[int, BoundArgument] = {}
    usage = f"it is {family.signature}"
    named_roles = assign_named_roles(family, nodes, source)
    for position, node in enumerate(nodes):
        keyword = _split_keyword(node, source)
        if (
            named := _resolve_keyword(family, keyword[0], node)
            if keyword
            else named_roles.get(position)
        ):
            index, convention = named
            if index in passed:
                role = family.arguments[index].role
                raise DeriveError(f"the {role} is given twice", span=node.span, hint=usage)
            passed[index] = BoundArgument(
                family.arguments[index], convention, keyword[1] if keyword else node
            )
            continue
        index = min(set(range(len(passed) + 1)) - set(passed))
        if index >= len(family.arguments):
            count = len(family.arguments)
            message = f"too many arguments: {family.name} takes {count}"
            raise DeriveError(message, span=node.span, hint=usage)
        passed[index] = _bind_positional(family.arguments[index], node, source)
    for index, argument in enumerate(family.arguments):
        if index not in passed and argument.default is None:
            raise DeriveError(
                f"{family.name} needs its {argument.role}", span=call.span, hint=usage
            )
        passed.setdefault(index, BoundArgument(argument, argument.conventions[0], None))
    return tuple(passed[index] for index in sorted(passed))


def _resolve_keyword(family: Family, keyword: str, node: tree.Node) -> tuple[int, Convention]:
    if found := family.convention(keyword) or family.convention(keyword.lower()):
        return found
    conventions = [*argument.conventions for argument in family.arguments]
    hint = suggest_name(keyword, (*c.keywords for c in conventions))
    listing = ", ".join(f"{c.keywords[0]}=" for c in conventions)
    message = f"{family.name} has no argument called {keyword}"
    raise DeriveError(message, span=node.span, hint=hint or f"it takes {listing}")


def _bind_positional(argument: Argument, node: tree.Node, source: str) -> BoundArgument:
    """Bind `node` in the default convention. As a probability, σ(z) is the sigmoid."""
    passed = BoundArgument(argument, argument.conventions[0], node)
    match node:
        case tree.Multiply((tree.Symbol("sigma", ()) as head, tree.Group() as z)) if (
            argument.range.high == 1 and "*" not in source[head.span.end : z.span.start]
        ):
            return replace(passed, node=tree.Apply("sigmoid", (z,), span=node.span))
    return passed


def split_wrappers(node: tree.Node, source: str) -> tuple[tree.Node, tuple[Wrapper, ...]]:
    """Return the distribution inside any combinators, and those from the innermost outwards."""
    if isinstance(node, tree.Call) and (wrapper := _read_wrapper(node, source)):
        inner, wrappers = split_wrappers(node.arguments[0], source)
        return inner, (*wrappers, wrapper)
    return node, ()


def _read_wrapper(call: tree.Call, source: str) -> Wrapper | None:
    kind = _COMBINATOR_NAMES.get(_get_full_name(call.head).lower().replace("_", ""))
    if kind is None:
        return None
    names = _COMBINATORS[kind]
    usage = f"write {kind}(Exponential(lambda), {names[0]}=…)"
    if len(call.arguments) < 2:
        message = f"{kind} needs a distribution and {' or '.join(f'{n}=' for n in names)}"
        raise DeriveError(message, span=call.span, hint=usage)
    options: dict[str, tree.Node] = {}
    for position, node in enumerate(call.arguments[1:] + call.given):
        name, value = _split_keyword(node, source) or (names[min(position, len(names) - 1)], node)
        name = _SYNONYMS.get(name, name)
        if name not in names:
            message = f"{kind} has no argument called {name}"
            raise DeriveError(message, span=node.span, hint=suggest_name(name, names) or usage)
        if name in options or (options and names == _FLAGS):
            raise DeriveError(f"too many arguments for {kind}", span=node.span, hint=usage)
        if kind.endswith("Censored") and isinstance(value, tree.Symbol) and not value.indices:
            value = replace(value, indices=(tree.Symbol("i"),))
        options[name] = value
    if kind == "IntervalCensored" and len(options) < 2:
        raise DeriveError(f"{kind} needs both lower= and upper=", span=call.span)
    return Wrapper(kind, options, call.span)


def get_logits(node: tree.Node | None) -> tree.Node | None:
    """Return the z of `softmax(z)`."""
    match node and tree.strip_groups(node):
        case tree.Call(tree.Symbol("softmax" | "Softmax"), (logits,)):
            return logits
        case tree.Call(tree.Symbol("softmax" | "Softmax"), logits) as call:
            return tree.Collection(logits, "[]", span=call.span)
    return None


def get_entries(passed: BoundArgument) -> tuple[tree.Node, ...]:
    """Return the entries of an argument that is a list, or the softmax of one."""
    node = get_logits(passed.node) or passed.node
    node = node and tree.strip_groups(node)
    return node.items if isinstance(node, tree.Collection) else ()


def split_matrix(node: tree.Node) -> tuple[tree.Node, tree.Node]:
    """Return the matrix and its multiplier in `S`, `c*S` or `S/k`."""
    node = tree.strip_groups(node)
    if isinstance(node, tree.Divide):
        matrix, multiplier = split_matrix(node.numerator)
        return matrix, replace(node, numerator=multiplier)
    *rest, last = tree.get_factors(node)
    return last, tree.multiply(*rest)


def get_identity_scale(node: tree.Node | None) -> tree.Node | None:
    """Return the v of a covariance `v*I`."""
    matrix, multiplier = split_matrix(node) if node else (None, None)
    return multiplier if isinstance(matrix, tree.Symbol) and matrix.name == "I" else None

"""s², S_xy, μ, σ², bias and MSE, where a document uses them as everyone does without saying so."""

from derive.checker.binding.nodes import (
    TWO,
    Moment,
    fold_case,
    get_variable,
    is_estimate,
    strip_hats,
)
from derive.checker.verification.evaluation import mp, series, values
from derive.checker.verification.evaluation.choices import Choice
from derive.checker.verification.evaluation.values import Real, Value
from derive.syntax.tree import Add, Call, Multiply, Negate, Node, Power, Symbol
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_USUAL = Choice("s and S_xy are the usual statistics", 2, "with the usual sample statistics")
_MOMENTS = Choice("μ and σ² are the mean and variance", 2, "if μ and σ² are the mean and variance")
_BY_N = Choice("a sample variance divides by n", 1)


def evaluate_statistic(ev: Evaluator, symbol: Symbol) -> Real | None:
    names = [fold_case(i.name) if isinstance(i, Symbol) else "" for i in symbol.indices]
    samples = sorted(ev.scope.indexed & {"x", "y"})
    names = names or samples[:1]
    if not names or len(names) > 2 or not set(names) <= set(samples) or not ev.query_choice(_USUAL):
        return None
    ev.trace.ambiguous = True
    products = Multiply((_build_deviation(names[0]), _build_deviation(names[-1])))
    total = values.require_scalar(ev.value(series.build_sample_operator(products, "sum")))
    if len(names) == 2 and symbol.name == "S":
        return total
    moment = total / (series.get_sample_size(ev, names[0]) - (not ev.query_choice(_BY_N)))
    return moment if len(names) == 2 else mp.sqrt(moment)


def evaluate_correlation(ev: Evaluator, symbol: Symbol) -> Real | None:
    if len(symbol.indices) != 2:
        return None
    first, second = symbol.indices
    pairs = (first, second), (first, first), (second, second)
    sums = [
        total for pair in pairs if (total := evaluate_statistic(ev, Symbol("S", pair))) is not None
    ]
    return sums[0] / mp.sqrt(sums[1] * sums[2]) if len(sums) == len(pairs) else None


def evaluate_conventional_moment(ev: Evaluator, name: str) -> Value | None:
    """Return μ or σ as a moment of one observation, if no model defines them."""
    samples = sorted(ev.scope.indexed & {"x", "y"})
    if not ev.scope.has_moments or ev.context.model_factors or not ev.query_choice(_MOMENTS):
        return None
    kind = "expectation" if name == "mu" else "variance"
    key = ("usual moment", kind, *samples[:1])
    one = Symbol(samples[0].upper(), (Symbol("i"),)) if samples else Symbol("X")
    result = ev.value(ev.context.cache.setdefault(key, Moment(kind, (one,))))
    return result if name == "mu" else values.power(result, mp.mpf(0.5))


def is_risk(call: Call) -> bool:
    first = get_variable(call.arguments[0]) if call.arguments else None
    return call.head.name.lower() in ("bias", "mse") and first is not None and is_estimate(first)


def evaluate_risk(ev: Evaluator, call: Call) -> Value:
    """Bias(θ̂) or MSE(θ̂)."""
    error: Node = Add((call.arguments[0], Negate(strip_hats(call.arguments[0]))))
    return ev.value(
        Moment("expectation", (error if call.head.name.lower() == "bias" else Power(error, TWO),))
    )


def _build_deviation(name: str) -> Node:
    return Add((Symbol(name, (Symbol("i"),)), Negate(Symbol(name, marks=("bar",)))))

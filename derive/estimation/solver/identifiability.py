"""Whether the data can tell the parameters apart, and if not, what they do determine.

A model is unidentifiable if the scores of all possible observations span fewer dimensions than
there are parameters. An analytic function has its largest rank at almost every point, so a random
point shows that. Each piecewise function is first relaxed to an analytic one with a free
coefficient, which can only raise the rank: a rank that is still deficient is deficient on every
piece.
"""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice, product
from operator import methodcaller
from typing import Any

from mpmath import mp
from sympy import (
    Abs,
    Add,
    Basic,
    Dummy,
    Expr,
    Max,
    Min,
    Mul,
    Piecewise,
    S,
    Symbol,
    Tuple,
    ceiling,
    floor,
    sign,
)

from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import Valuation, evaluate_precisely
from derive.algebra.logs import take_log
from derive.derivation import Step
from derive.distributions.protocol import map_bounds
from derive.estimation.explanation.common import list_variables
from derive.estimation.objective import build_log_density
from derive.estimation.problem import Problem
from derive.ir.domains import Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, count_nodes
from derive.ir.variables import Gather, Subscript, contains_any, get_name, iter_references
from derive.models.model import Model
from derive.models.variable import Role

_DIGITS = 80
_ROUNDING = mp.mpf(10) ** -50
_EXTRA_DRAW_COUNT = 3
_MAX_ENUMERATED_OUTCOMES = 256


def explain_unidentifiability(problem: Problem) -> Step | None:
    """Return the step that shows the model to be unidentifiable, or None if that is not shown."""
    model = problem.model
    log_prior = build_log_density(model.priors, problem.assumptions)
    # A flat direction through an integer parameter need not meet a second admissible point.
    # Entries of arrays are drawn like data, which can only raise the rank.
    parameters = [
        parameter
        for parameter in model.parameters
        if not isinstance(parameter, Gather)
        if not contains_any(log_prior, {parameter}) and not model.get_domain(parameter).discrete
    ]
    if (
        model.is_m_step
        or len(parameters) < 2
        or any(factor.density.has(Reduce) for factor in model.likelihood)
    ):
        return None
    with mp.workdps(_DIGITS):
        try:
            point, span = _compute_score_span(problem, parameters)
        except ArithmeticError, ValueError, TypeError:
            return None
        if span.rank == len(parameters):
            return None
        lost = [
            p for p in parameters if not span.contains(_evaluate_gradient(p, parameters, point))
        ]
        independent = _RowSpace()
        determined = [
            part
            for part in sorted(
                _find_combinations(problem, lost), key=lambda e: (count_nodes(e), str(e))
            )
            if span.contains(row := _evaluate_gradient(part, parameters, point))
            and independent.add(row)
        ]
    text = (
        t"The model is not identifiable: no data can determine {list_variables(lost)} separately."
    )
    if determined:
        text += t" The likelihood depends on them only through {list_variables(determined)}."
    return Step("Not identifiable", text)


def iter_level_models(model: Model) -> Iterator[Model]:
    """Yield a model in scalars for each set of arrays that are always used at the same labels.

    The other parameters are constants in it. If it is unidentifiable, so is each level of `model`.
    """
    references = {*iter_references(Tuple(*(factor.density for factor in model.likelihood)))}
    priors = Tuple(*(prior.density for prior in model.priors))
    groups: dict[tuple[Subscript, ...], dict[Basic, Symbol]] = {}
    for array in (each for each in model.parameters if not contains_any(priors, {each})):
        uses = [each for each in references if each.base == get_name(array)]
        if len(uses) == 1 and uses[0].labels and not uses[0].axes:
            groups.setdefault(uses[0].subscripts, {})[uses[0]] = Symbol(get_name(array))
    for scalars in (group for group in groups.values() if len(group) > 1):
        substitute = methodcaller("xreplace", scalars)
        likelihood = tuple(
            replace(
                factor,
                distribution=factor.distribution.map_expressions(substitute),
                density=substitute(factor.density),
                support=map_bounds(factor.support, substitute),
            )
            for factor in model.likelihood
        )
        others = (each for each in model.parameters if not isinstance(each, Gather))
        level = model.replace_variables(Role.CONSTANT, (*model.constants, *others))
        level = level.replace_variables(Role.PARAMETER, scalars.values())
        level = level.replace_domains({new: model.get_domain(old) for old, new in scalars.items()})
        yield replace(level, likelihood=likelihood, priors=(), references=(), requirements=())


class _RowSpace:
    """Independent rows in echelon form.

    An entry counts as zero only if the terms that formed it cancel, so the rank does not depend on
    the scale of a row or a column.
    """

    def __init__(self) -> None:
        self._rows: list[tuple[int, list[Any]]] = []

    @property
    def rank(self) -> int:
        return len(self._rows)

    def contains(self, row: list[Any]) -> bool:
        return not any(self._reduce(row))

    def add(self, row: list[Any]) -> bool:
        """Add `row`, and return whether it raised the rank."""
        remainder = self._reduce(row)
        pivot = max(range(len(remainder)), key=lambda k: abs(remainder[k]))
        if remainder[pivot]:
            self._rows.append((pivot, [entry / remainder[pivot] for entry in remainder]))
        return bool(remainder[pivot])

    def _reduce(self, row: list[Any]) -> list[Any]:
        if not all(map(mp.isfinite, row)):
            raise ValueError("a score is not finite")
        for pivot, known in self._rows:
            pairs = ((a, a - row[pivot] * b) for a, b in zip(row, known, strict=True))
            row = [new if abs(new) > _ROUNDING * abs(old) else 0 for old, new in pairs]
        return row


class _Relaxation:
    """Rewrites piecewise functions as analytic ones, with a free coefficient for each branch.

    A function of the `enumerated` data alone is kept, since every value of those is tried.
    """

    def __init__(self, parameters: set[Symbol], enumerated: set[Symbol]) -> None:
        self._parameters, self._enumerated = parameters, enumerated
        self.coefficients: dict[Basic, Dummy] = {}

    def relax(self, expr: Basic) -> Basic:
        if not expr.args or expr.free_symbols <= self._enumerated:
            return expr
        if isinstance(expr, Indicator):
            return self._get_coefficient(expr)
        if isinstance(expr, floor | ceiling | sign):
            if contains_any(expr, self._parameters):
                raise ValueError("the position of a jump carries information that no score shows")
            return self._get_coefficient(expr)
        if isinstance(expr, Piecewise):
            cases = ((self.relax(value), Indicator(where)) for value, where in expr.args)
            return Add(*(value * self._get_coefficient(where) for value, where in cases))
        parts = [self.relax(part) for part in expr.args]
        if isinstance(expr, Abs):
            return self._get_coefficient(expr) * parts[0]
        if isinstance(expr, Max | Min):
            pairs = zip(expr.args[1:], parts[1:], strict=True)
            weights = ((self._get_coefficient(Tuple(expr, old)), new) for old, new in pairs)
            return parts[0] + Add(*(weight * (new - parts[0]) for weight, new in weights))
        return expr.func(*parts)

    def _get_coefficient(self, key: Basic) -> Dummy:
        return self.coefficients.setdefault(key, Dummy())


def _compute_score_span(problem: Problem, parameters: list[Symbol]) -> tuple[Valuation, _RowSpace]:
    """Return a random point, and the span of the gradients in `parameters` there.

    A parameter shows through the log density, or through an end of the support.
    """
    model, assumptions = problem.model, problem.assumptions
    sources = [take_log(factor.density, assumptions) for factor in model.likelihood]
    sources += [
        end for factor in model.likelihood for end in (factor.support.low, factor.support.high)
    ]
    data = sorted({*source.atoms(Gather) for source in sources}, key=str)
    outcomes = _enumerate_outcomes(data, problem)
    relaxation = _Relaxation(set(model.parameters), set(outcomes[0]))
    gradients = [[differentiate(s, p) for p in parameters] for s in map(relaxation.relax, sources)]
    gradients = [row for row in gradients if any(entry != 0 for entry in row)]
    coefficients = relaxation.coefficients
    varying = [*data, *(each for key, each in coefficients.items() if key.has(Gather))]
    generator = random.Random(0)

    def draw_point(symbols: list[Symbol]) -> Valuation:
        return {
            symbol: _draw_value(assumptions.get_domain(symbol), generator) for symbol in symbols
        }

    point = draw_point([*model.parameters, *model.constants, *coefficients.values()])
    span, round_count = _RowSpace(), len(parameters) + _EXTRA_DRAW_COUNT
    for outcome in islice(cycle(outcomes), round_count * len(outcomes)):
        observation = point | draw_point(varying) | outcome
        for row in gradients:
            span.add([evaluate_precisely(entry, observation) for entry in row])
        if span.rank == len(parameters):
            break
    return point, span


def _enumerate_outcomes(data: list[Gather], problem: Problem) -> list[Valuation]:
    """Return every combination of values of the data that have few. The others count as real."""
    members: dict[Basic, list[Any]] = {}
    for datum in data:
        values = problem.assumptions.get_domain(datum).members
        count = math.prod(map(len, members.values())) * len(values)
        if 0 < count <= _MAX_ENUMERATED_OUTCOMES and all(value.is_Number for value in values):
            members[datum] = [evaluate_precisely(value, {}) for value in values]
    return [dict(zip(members, values, strict=True)) for values in product(*members.values())]


def _draw_value(bounds: Domain, generator: random.Random) -> Any:
    fraction = mp.mpf(generator.uniform(0.1, 0.9))
    low, high = (
        evaluate_precisely(e, {}) if e.is_number else mp.nan for e in (bounds.low, bounds.high)
    )
    if mp.isfinite(low):
        return low + fraction * (high - low if mp.isfinite(high) else 3)
    return high - 3 * fraction if mp.isfinite(high) else 3 * fraction


def _evaluate_gradient(expr: Expr, parameters: list[Symbol], point: Valuation) -> list[Any]:
    return [evaluate_precisely(differentiate(expr, parameter), point) for parameter in parameters]


def _find_combinations(problem: Problem, lost: list[Symbol]) -> set[Expr]:
    factors = problem.model.likelihood
    sources = [part for factor in factors for part in (factor.density, *factor.arguments.values())]
    found = {
        _normalize_combination(part)
        for source in sources
        for part in _iter_combinations(source, set(lost))
    }
    return {part for part in found if len(part.free_symbols) > 1}


def _iter_combinations(expr: Basic, lost: set[Symbol]) -> Iterator[Expr]:
    """The parts of `expr` that hold those parameters alone, such as a + b in x − a t − b t."""
    if expr.is_Add or expr.is_Mul:
        groups: dict[Expr, list[Expr]] = {}
        for term in Add.make_args(expr):
            own = [f for f in Mul.make_args(term) if f.free_symbols <= lost]
            rest = Mul(*(factor for factor in Mul.make_args(term) if factor not in own))
            if contains_any(Mul(*own), lost):
                groups.setdefault(rest, []).append(Mul(*own))
        yield from (Add(*terms) for terms in groups.values())
    for part in expr.args:
        yield from _iter_combinations(part, lost)


def _normalize_combination(expr: Expr) -> Expr:
    """Without its numerical factor, and the right way up."""
    expr = expr.as_content_primitive()[1].as_coeff_Mul()[1]
    expr = -expr if expr.could_extract_minus_sign() else expr
    return 1 / expr if expr.as_numer_denom()[0] is S.One else expr

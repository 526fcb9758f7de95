"""Whether a typed formula is a density, and for which values of its symbols.

This is decided in floating point, at a few values of each symbol between the points where anything
in the formula changes sign. The exact integral is only sought in order to divide by it or show it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, product

from sympy import (
    Add,
    Eq,
    Expr,
    Mul,
    Ne,
    Pow,
    Rational,
    S,
    Symbol,
    binomial,
    cos,
    factorial,
    log,
    sin,
)

from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import compile_curve, evaluate_float
from derive.algebra.integration import integrate_exactly, integrate_numerically
from derive.algebra.integration.quadrature import evaluate_bounds
from derive.display import Membership, Sentence, join_sentences
from derive.distributions.combinators import substitute_point
from derive.errors import DeriveError
from derive.ir.domains import NON_NEGATIVE, POSITIVE, Domain
from derive.ir.reductions import ReduceSum
from derive.ir.variables import contains_any, get_name
from derive.models.binder.domains.cells import Cell, find_critical_points, split_into_cells
from derive.models.binder.domains.solver import DomainSolver
from derive.models.model import Factor
from derive.printing.text import format_unicode

Point = dict[Symbol, float]

_TOLERANCE = 1e-5
_ROUNDING_TOLERANCE = 1e-12
_MAX_STARTS = 40
_SHRINK_FACTOR = 7.3
_PERTURBATION = 0.83
_FRACTIONS = (1e-9, 0.02, *(k / 12 for k in range(1, 12)), 0.98, 1 - 1e-9)
_DISTANCES = (1e-9, 0.01, 0.1, 0.3, 0.6, 1, 1.5, 2.2, 3, 5, 8, 15, 40, 100)
_NEGATIVE = -1.0


@dataclass
class Candidate:
    """A formula that is offered as the density of one observation."""

    factor: Factor
    solver: DomainSolver
    stated: set[Symbol]  # The symbols to which the user gave a range.
    proportional: bool
    is_cumulative: bool  # The user typed F(x), and `factor` holds its derivative or difference.
    masses: dict[tuple[float, ...], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        factor = self.factor
        # A linear predictor is one number, as far as the density is concerned.
        self.density = factor.density.xreplace(
            {t: Symbol(f"<{k}>") for k, t in enumerate(factor.density.atoms(ReduceSum))}
        )
        found = (self.density.free_symbols | factor.support.free_symbols) - {factor.variable}
        self.symbols = sorted(found, key=str)

    def compute_mass(self, point: Point) -> float:
        """Return the integral: negative if the formula ever is, and NaN if it is not computable."""
        key = tuple(point[symbol] for symbol in self.symbols)
        if key not in self.masses:
            values = self.sample_density(point)
            if min(values, default=0) < -_ROUNDING_TOLERANCE:
                self.masses[key] = _NEGATIVE
            elif not values:
                self.masses[key] = 0.0
            else:
                self.masses[key] = integrate_numerically(
                    self.density, self.factor.variable, self.factor.support, point
                )
        return self.masses[key]

    def sample_density(self, point: Point) -> list[float]:
        """Evaluate the formula across its support. Return [] if it is mostly undefined."""
        samples = _sample_support(self.factor.support, point)
        values = map(compile_curve(self.density, self.factor.variable, point), samples)
        real = [value for value in values if not math.isnan(value)]
        return real if 2 * len(real) >= len(samples) else []

    def is_feasible(self, point: Point) -> bool:
        """Whether `point`, which may omit symbols, satisfies the constraints."""
        ranges = (self.solver.get_domain(symbol).build_relations(symbol) for symbol in point)
        constraints = (constraint.relation for constraint in self.solver.pending)
        return all(evaluate_float(relation, point) != 0 for relation in chain(*ranges, constraints))

    def get_probes(self, symbol: Symbol, cell: Cell) -> list[float]:
        bounds = self.solver.get_domain(symbol)
        if bounds.values:
            return [float(value) for value in bounds.values[:3]]
        return [math.ceil(v) for v in cell.probes] if bounds.integer else cell.probes

    def get_cells(self, symbol: Symbol) -> list[Cell]:
        bounds = self.solver.get_domain(symbol)
        if bounds.values:
            return [Cell(bounds.low, bounds.high)]
        assumptions = self.solver.assumptions
        parts = {part for part in _iter_sign_changes(self) if part.free_symbols == {symbol}}
        return split_into_cells(
            bounds,
            [p for part in parts for p in find_critical_points(part, symbol, assumptions) or ()],
        )

    def build_error(self, message: str, hint: str | None = None) -> DeriveError:
        return DeriveError(message, span=self.factor.span, hint=hint)


def normalize_density(candidate: Candidate) -> tuple[Expr, list[Sentence]]:
    """Return the density and remarks on it. Narrow the domains to where it is a density."""
    before = {s: candidate.solver.get_domain(s) for s in candidate.symbols}
    _require_non_negative(candidate)
    cells = {symbol: candidate.get_cells(symbol) for symbol in candidate.symbols}
    start = _find_start_point(candidate, cells)
    density = candidate.factor.density
    remarks: list[Sentence] = []
    varying = [s for s in candidate.symbols if _is_mass_varying(candidate, start, s, cells[s])]
    if varying or abs(candidate.compute_mass(start) - 1) > _TOLERANCE:
        whole = _find_normalizer(candidate, start, varying)
        candidate.density, candidate.masses = candidate.density / whole, {}
        density /= whole
        kind = "sum" if candidate.factor.support.discrete else "integral"
        remarks.append(t" (the given formula divided by its {kind}, {whole})")
    for _ in range(2):  # The range of one symbol may decide a constraint on another.
        for symbol in candidate.symbols:
            _narrow_domain(candidate, start, symbol, cells[symbol])
        candidate.solver.solve()
        if not candidate.solver.pending:
            break
    after = {s: candidate.solver.get_domain(s) for s in candidate.symbols}
    if found := [Membership(s, after[s]) for s in after if after[s] != before[s]]:
        remarks.append(t", which needs {join_sentences(found, ' and ')}")
    return density, remarks


def _require_non_negative(candidate: Candidate) -> None:
    """Require the evident conditions for non-negativity, which may couple several symbols."""
    factor, solver = candidate.factor, candidate.solver
    x, support, reason = factor.variable, factor.support, "this density is negative"
    if support.members:
        for value in support.members:
            solver.constrain(
                substitute_point(factor.density, x, value, factor.span),
                NON_NEGATIVE,
                factor.span,
                reason,
            )
    elif support.integer:  # The cases that give one value its own probability.
        values = {case.rhs for case in factor.density.atoms(Eq) if case.lhs == x}
        values = {
            v
            for v in values
            if v.is_Integer and all(r.doit() is S.true for r in support.build_relations(v))
        }
        masses = [
            substitute_point(factor.density, x, value, factor.span) for value in sorted(values)
        ]
        for mass in masses + [1 - Add(*masses)] * bool(masses[1:] and not candidate.proportional):
            solver.constrain(mass, NON_NEGATIVE, factor.span, reason)
    assumptions = solver.assumptions.assume(ranges={x: support.interior})
    unsigned = [
        part for part in Mul.make_args(factor.density) if not assumptions.is_non_negative(part)
    ]
    rest = Mul(*unsigned)
    if not contains_any(rest, {x}):
        solver.constrain(rest, POSITIVE, factor.span, reason)
    elif not contains_any(differentiate(rest, x), {x}):
        for end, _, _ in support.finite_bounds:
            solver.constrain(
                substitute_point(rest, x, end, factor.span), NON_NEGATIVE, factor.span, reason
            )
    solver.solve()


def _iter_sign_changes(candidate: Candidate) -> Iterator[Expr]:
    """Yield expressions at whose roots the formula may stop being a density."""
    x, support, density = candidate.factor.variable, candidate.factor.support, candidate.density
    span, waves = candidate.factor.span, density.atoms(sin, cos)
    yield from candidate.symbols
    for part in density.atoms(Add):
        yield from (part.xreplace(dict.fromkeys(waves, S(peak))) for peak in (1, -1) if waves)
        if contains_any(part, {x}):
            yield from (substitute_point(part, x, end, span) for end, _, _ in support.finite_bounds)
        else:
            yield part
    for power in density.atoms(Pow):
        if not power.exp.is_number:
            yield from (power.exp + 1, power.base - 1)
    yield from (part.args[0] - 1 for part in density.atoms(log))


def _sample_support(support: Domain, point: Point) -> list[float]:
    if support.values:
        return [float(value) for value in support.values]
    low, high = evaluate_bounds(support, point)
    if support.integer and not math.isnan(low + 0 * min(high, 0)):
        first = low if math.isfinite(low) else min(high, 10) - 20
        return [first + k for k in range(20) if first + k <= high]
    if math.isfinite(low) and math.isfinite(high):
        return [low + share * (high - low) for share in _FRACTIONS]
    above = [(low if math.isfinite(low) else 0) + gap for gap in _DISTANCES if math.isinf(high)]
    return above + [
        (high if math.isfinite(high) else 0) - gap for gap in _DISTANCES if math.isinf(low)
    ]


def _find_start_point(candidate: Candidate, cells: dict[Symbol, list[Cell]]) -> Point:
    """Return values of the symbols at which the integral is finite and positive."""
    choices = []
    for position, (symbol, own) in enumerate(cells.items()):
        intervals = (
            sorted((c for c in own if not c.is_point), key=lambda c: bool(c.high <= 0)) or own
        )
        probes = [candidate.get_probes(symbol, cell) for cell in intervals]
        choices.append([p[(position + k) % len(p)] for k in range(3) for p in probes])
    # Several probabilities may have to be small together, as in a + b + c < 1.
    small = [tuple(own[0] / _SHRINK_FACTOR / len(choices) for own in choices)]
    if any(candidate.solver.get_domain(symbol).discrete for symbol in cells):
        small = []
    combinations = chain(_iter_combinations(choices), small)
    points = (dict(zip(cells, values, strict=True)) for values in combinations)
    tried: list[Point] = []
    for point in islice(filter(candidate.is_feasible, points), _MAX_STARTS):
        if 0 < candidate.compute_mass(point) < math.inf:
            return point
        tried.append(point)
    raise _build_no_mass_error(candidate, tried)


def _iter_combinations(choices: list[list[float]]) -> Iterator[tuple[float, ...]]:
    """Yield combinations of `choices`, in order of the sum of their indices."""
    positions = islice(product(*(range(len(own)) for own in choices)), 50 * _MAX_STARTS)
    for position in sorted(positions, key=sum):
        yield tuple(own[k] for own, k in zip(choices, position, strict=True))


def _build_no_mass_error(candidate: Candidate, points: list[Point]) -> DeriveError:
    """Build the error for a formula that has a finite, positive mass at none of `points`."""
    name = get_name(candidate.factor.variable)
    hint = f"check the formula and its support, such as 0 < {name} < 1 or {name} = 0, 1, 2, ..."
    for word in map(get_name, candidate.symbols):
        if len(word) > len(name) and word.endswith(name):
            hint = (
                f"{word} is read as one name; for a product, write {word.removesuffix(name)}*{name}"
            )
    # A mass of 0 may be an underflow, so like NaN it shows nothing.
    undecided = [
        point for point in points if candidate.compute_mass(point) not in (math.inf, _NEGATIVE)
    ]
    if undecided or not points:
        reason = (
            f"its {_describe_integral(candidate)} could not be computed"
            f"{_format_point(undecided[0])}"
            if points
            else "no values were found that satisfy all the constraints"
        )
        return candidate.build_error(f"could not decide whether this is a density: {reason}", hint)
    point = next(
        (point for point in points if candidate.compute_mass(point) == math.inf), points[0]
    )
    reason = (
        f"its {_describe_integral(candidate)} is infinite"
        if candidate.compute_mass(point) == math.inf
        else f"it is negative for some {name}"
    )
    scope = " for any of the values tried" if point else ""
    return candidate.build_error(
        f"this is not a density{scope}: {reason}{_format_point(point)}", hint
    )


def _format_point(point: Point) -> str:
    values = ", ".join(f"{get_name(symbol)} = {value:g}" for symbol, value in point.items())
    return f" at {values}" if point else ""


def _describe_integral(candidate: Candidate) -> str:
    support, x = candidate.factor.support, Symbol(get_name(candidate.factor.variable))
    return f"{'sum' if support.discrete else 'integral'} over " + format_unicode(
        Membership(x, support)
    )


def _compute_masses(candidate: Candidate, start: Point, symbol: Symbol, cell: Cell) -> list[float]:
    """Return the computable integrals as `symbol` moves through `cell`."""
    points = [{**start, symbol: value} for value in candidate.get_probes(symbol, cell)]
    near = start[symbol] * _PERTURBATION  # For a narrow feasible interval.
    if not any(map(candidate.is_feasible, points)) and cell.low < near < cell.high:
        points = [] if candidate.solver.get_domain(symbol).discrete else [{**start, symbol: near}]
    masses = map(candidate.compute_mass, filter(candidate.is_feasible, points))
    return [mass for mass in masses if not math.isnan(mass)]


def _is_mass_varying(candidate: Candidate, start: Point, symbol: Symbol, cells: list[Cell]) -> bool:
    own = [c for c in cells if symbol in candidate.stated or c.low <= start[symbol] <= c.high]
    masses = (*_compute_masses(candidate, start, symbol, c) for c in own if not c.is_point)
    return any(
        0 < m < math.inf and abs(m / candidate.compute_mass(start) - 1) > _TOLERANCE for m in masses
    )


def _find_normalizer(candidate: Candidate, start: Point, varying: list[Symbol]) -> Expr:
    """Return the integral, if dividing by it does not change the stated estimator."""
    factor, solver = candidate.factor, candidate.solver
    signs = {s: POSITIVE for s in start if start[s] > 0 and not solver.get_domain(s).bounded_below}
    found = integrate_exactly(
        factor.density, factor.variable, factor.support, solver.assumptions.assume(ranges=signs)
    )
    mass = candidate.compute_mass(start)
    exact = (
        found.value
        if found and abs(evaluate_float(found.value, start) / mass - 1) < _TOLERANCE
        else None
    )
    estimated = [get_name(s) for s in varying if s in solver.parameters]
    integral = _describe_integral(candidate)
    names = " and ".join(estimated or map(get_name, varying))
    if not candidate.is_cumulative:  # Rescaling F would remove a point mass at an end.
        if exact is not None and (candidate.proportional or not estimated):
            return exact
        if not varying:
            return Rational(f"{mass:.7g}")
    if candidate.proportional and exact is None:
        message = f"could not find a formula for the {integral}, which depends on {names}"
        raise candidate.build_error(message, "write the normalizing constant, and = for ∝")
    hint = "a factor may be missing, or the support may be wrong"
    if exact is not None and not candidate.is_cumulative:
        message = f"is {format_unicode(exact)}, which depends on {names}"
        hint = "divide by it, or write ∝ for = to have that done"
        if not factor.support.discrete and factor.density.has(factorial, binomial):
            name = get_name(factor.variable)
            hint = f"for a mass function, list the values, as in {name} = 0, 1, ..."
        raise candidate.build_error(f"this is not a density: its {integral} {message}", hint)
    points = [dict(zip(candidate.symbols, key, strict=True)) for key in candidate.masses]
    finite = [point for point in points if 0 < candidate.compute_mass(point) < math.inf]
    invalid = next(p for p in finite if abs(candidate.compute_mass(p) - 1) > _TOLERANCE / 3)
    evidence = f"its {integral} is {candidate.compute_mass(invalid):.6g}{_format_point(invalid)}"
    if any(abs(candidate.compute_mass(point) - 1) <= _TOLERANCE / 2 for point in finite):
        message = f"could not decide for which values of {names} this is a density: {evidence}"
        raise candidate.build_error(message, f"state the range of {names}")
    if candidate.is_cumulative:
        message = "this distribution function does not rise from 0 to 1 on its support"
        raise candidate.build_error(
            f"{message}: {evidence.replace('its', "the density's", 1)}", hint
        )
    raise candidate.build_error(f"this is not a density: {evidence}", hint)


def _narrow_domain(candidate: Candidate, start: Point, symbol: Symbol, cells: list[Cell]) -> None:
    """Narrow `symbol` to the consecutive cells around `start` in which the integral is one."""
    verdicts = [_is_density_in(candidate, start, symbol, cell) for cell in cells]
    first = last = next(
        k for k, c in enumerate(cells) if c.low <= start[symbol] <= c.high and verdicts[k]
    )
    is_even = candidate.density.xreplace({symbol: -symbol}) == candidate.density

    def is_continued(position: int, step: int) -> bool:
        if not 0 <= position < len(cells):
            return False
        # One point, such as a removable 0/0, does not end a domain unless the density is even.
        beyond = 0 <= position + step < len(cells) and verdicts[position + step]
        return verdicts[position] or (cells[position].is_point and beyond and not is_even)

    while is_continued(first - 1, -1):
        first -= 1
    while is_continued(last + 1, 1):
        last += 1
    holes = (cells[k].low for k in range(first, last) if not verdicts[k])
    candidate.solver.others += [Ne(symbol, hole, evaluate=False) for hole in holes]
    if not candidate.solver.get_domain(symbol).values and not symbol.name.startswith("<"):
        candidate.solver.restrict_to_cells(symbol, cells[first : last + 1], candidate.factor.span)


def _is_density_in(candidate: Candidate, start: Point, symbol: Symbol, cell: Cell) -> bool:
    valid = [
        abs(mass - 1) <= 2 * _TOLERANCE for mass in _compute_masses(candidate, start, symbol, cell)
    ]
    # At extreme values quadrature is unreliable, so only the sign is tested.
    far = [] if candidate.solver.get_domain(symbol).discrete else cell.outliers
    points = filter(candidate.is_feasible, ({**start, symbol: value} for value in far))
    negatives = (
        min(candidate.sample_density(point), default=0) < -_ROUNDING_TOLERANCE for point in points
    )
    if any(valid) and (not all(valid) or any(negatives)):
        name = get_name(symbol)
        message = f"this is a density for only some values of {name}, and derive cannot tell which"
        raise candidate.build_error(message, f"state the range of {name}")
    if valid:
        return all(valid)
    # Values that only the other symbols rule out are left to the requirements.
    probes = candidate.get_probes(symbol, cell)
    alone = any(candidate.is_feasible({symbol: value}) for value in probes)
    return alone and not any(candidate.is_feasible({**start, symbol: value}) for value in probes)

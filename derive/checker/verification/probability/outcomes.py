"""Quadrature outcomes over which an expectation under a known distribution is exact."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from derive.checker.binding.context import ModelFactor
from derive.checker.binding.nodes import Moment
from derive.checker.verification.evaluation import integrals, mp, values
from derive.checker.verification.evaluation.quadrature import Rule
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Array, Real, UnsupportedError, Value
from derive.checker.verification.probability import densities, rules
from derive.checker.verification.probability.densities import Distribution
from derive.checker.verification.probability.sources import Source, bind_indices
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

Draw = dict[Atom, Real]
WeightedDraw = tuple[Real, Draw]  # A weight, and the values drawn.
Integrand = Callable[[Mapping[Atom, Real]], list[Value]]
Axes = tuple[list[Real], Value]  # A mean, and rows whose outer products sum to the covariance.
_HIGHEST_DEGREE = 4
_COST_OF_A_MATRIX_ROOT = 500  # Steps.
_AGREEMENT = mp.mpf("1e-14")

# The family and the arguments of a sum of n draws.
_SUMS: dict[str, Callable[..., tuple[str, list[Real]]]] = {
    "Exponential": lambda n, rate: ("Gamma", [n, rate]),
    "Gamma": lambda n, shape, rate: ("Gamma", [n * shape, rate]),
    "Normal": lambda n, mean, variance: ("Normal", [n * mean, n * variance]),
    "Poisson": lambda n, rate: ("Poisson", [n * rate]),
}


class Sample:
    """The draws of one variable that an integrand uses, each at some value to start from."""

    def __init__(
        self, ev: Evaluator, source: Source, start: Draw, moment: Moment, integrand: Integrand
    ) -> None:
        self.ev, self.source, self.start, self.integrand = ev, source, start, integrand
        self.moment = moment
        self.held = {atom: x for atom, x in ev.drawn.items() if atom not in start}
        self.power = 1 if moment.kind == "expectation" else 2  # To which the integrand is raised.

    def factors(self) -> Iterator[list[WeightedDraw]]:
        """Independent parts of the outcome."""
        if self.ev.trace.piecewise and (outcomes := self._integrate_over_extremum()):
            yield outcomes
            return
        degrees = {
            atom: None if self._find_breakpoints(atom) else self._detect_degree_along({atom: x})
            for atom, x in self.start.items()
        }
        is_curved = None in degrees.values() and len(degrees) > 1
        if is_curved and (outcomes := self._integrate_over_sum()):
            yield outcomes
            return
        is_separable = is_curved and self._is_separable()
        for atom, degree in degrees.items():
            result = self._get_distribution(atom)
            if degree is not None:
                rule = rules.get_polynomial_rule(self.ev, result, degree * self.power)
            elif is_separable:
                evaluate_on_line = self._restrict_to_line(atom)
                rule = rules.reduce_rule_for_function(
                    rules.get_full_rule(self.ev, result), evaluate_on_line, self.power
                )
            else:
                rule = self._validate_full_rule(
                    rules.get_full_rule(self.ev, result), self._restrict_to_line(atom)
                )
            yield [(weight, {atom: x}) for x, weight in rule]

    def _get_distribution(self, atom: Atom) -> Distribution:
        self.ev.drawn = self.held
        result, breakpoints = self.source.of(atom), self._find_breakpoints(atom)
        return result._replace(
            breakpoints=result.breakpoints + breakpoints, key=result.key + breakpoints
        )

    def _find_breakpoints(self, atom: Atom) -> tuple[Real, ...]:
        self.ev.drawn = self.held
        parts = self.moment.arguments if self.ev.trace.piecewise else ()
        return tuple(*integrals.find_breakpoints(self.ev, part, atom) for part in parts)

    def _get_common_distribution(self) -> Distribution | None:
        first, *others = map(self._get_distribution, self.start)
        return first if others and all(other.key == first.key for other in others) else None

    def _evaluate_integrand(self, drawn: Draw) -> Real:
        return mp.fsum(*values.get_entries(value) for value in self.integrand(drawn))

    def _restrict_to_line(self, *atoms: Atom) -> Callable[[Real], Real]:
        return lambda x: self._evaluate_integrand(dict.fromkeys(atoms, x))

    def _depends_only_on(self, statistic: Real) -> bool:
        level = self._restrict_to_line(*self.start)(statistic)
        return values.is_close(self._evaluate_integrand(self.start), level, _AGREEMENT)

    def _integrate_over_extremum(self) -> list[WeightedDraw] | None:
        for extreme in (max, min):
            if self._depends_only_on(extreme(self.start.values())):
                result = self._get_common_distribution()
                if result and not (result.discrete or result.breakpoints):
                    rule = rules.get_full_rule(self.ev, result)
                    size = len(self.start)
                    return self._build_equal_draws(
                        rules.build_extremum_rule(self.ev, rule, size, extreme is max)
                    )
        return None

    def _integrate_over_sum(self) -> list[WeightedDraw] | None:
        size, result = len(self.start), self._get_common_distribution()
        if not result or result.breakpoints or result.key[0] not in _SUMS:
            return None
        if not self._depends_only_on(mp.fsum(self.start.values()) / size):
            return None
        name, _, *arguments = result.key
        total = densities.build_distribution(self.ev, *_SUMS[name](mp.mpf(size), *arguments))
        return self._build_equal_draws(
            [(x / size, weight) for x, weight in rules.get_full_rule(self.ev, total)]
        )

    def _build_equal_draws(self, rule: Rule) -> list[WeightedDraw]:
        """Outcomes in which all the draws are equal."""
        degree = _detect_degree(self._restrict_to_line(*self.start), max(self.start.values()))
        if degree is None:
            rule = self._validate_full_rule(rule, self._restrict_to_line(*self.start))
        else:
            rule = rules.reduce_rule(rule, degree * self.power)
        return [(weight, dict.fromkeys(self.start, x)) for x, weight in rule]

    def _validate_full_rule(self, rule: Rule, function: Callable[[Real], Real]) -> Rule:
        rules.require_light_tails(rule, lambda x: function(x) ** self.power)
        self.ev.trace.ambiguous |= (
            self.ev.trace.piecewise
        )  # Quadrature is poor across a breakpoint.
        return rule

    def _is_separable(self) -> bool:
        """Return whether the integrand is one number, and a sum with a term for each draw."""
        result = self.integrand(self.start)
        if len(result) > 1 or not values.is_scalar(result[0]):
            return False
        moved = {atom: x * mp.mpf("0.83") for atom, x in self.start.items()}
        apart = mp.fsum(
            self._evaluate_integrand({atom: x}) - result[0] for atom, x in moved.items()
        )
        return values.is_close(self._evaluate_integrand(moved) - result[0], apart, _AGREEMENT)

    def _detect_degree_along(self, start: Draw) -> int | None:
        """Return the degree of the integrand along a line that moves these draws."""

        def evaluate_on_line(step: Real) -> Real:
            return self._evaluate_integrand(
                {a: x + step * (k + 2) for k, (a, x) in enumerate(start.items())}
            )

        return _detect_degree(evaluate_on_line, mp.zero)

    def build_vector_outcomes(self, model_factor: ModelFactor, row: Atom) -> list[WeightedDraw]:
        """Two points on each axis give two moments, and for a normal vector the third."""
        ev, degree, family = (
            self.ev,
            self._detect_degree_along(self.start),
            model_factor.density.family,
        )
        if family not in _AXES:
            raise UnsupportedError(f"moments of a {family} vector are not known")
        if degree is None or degree * self.power > 2 + ("Normal" in family):
            raise UnsupportedError("this moment of a random vector is too high")
        ev.budget.steps -= _COST_OF_A_MATRIX_ROOT
        ev.drawn = self.held
        with ev.binding(bind_indices(model_factor.variable, row)):
            size = len(values.get_entries(ev.value(model_factor.variable)))
            centre, root = _AXES[family](size, *map(ev.value, model_factor.density.arguments))
        if not isinstance(root, Array) or len(centre) != size or root.shape != (size, size):
            raise UnsupportedError("the shapes in the distribution are not understood")
        root = values.multiply_values(root, mp.sqrt(size))
        atoms = [row._replace(indices=(*row.indices, k + 1)) for k in range(size)]
        return [
            (
                mp.one / (2 * size),
                {a: m + sign * step for a, m, step in zip(atoms, centre, axis, strict=True)},
            )
            for axis in root.rows
            for sign in (1, -1)
        ]


def _compute_normal_axes(size: int, mean: Value, spread: Value) -> Axes:
    centre = mean.entries if isinstance(mean, Array) else [values.require_scalar(mean)] * size
    return centre, values.power(densities.to_square_matrix(spread, size), mp.mpf(0.5))


def _compute_simplex_axes(weights: Value, total: Real, scale: Real) -> Axes:
    """For a covariance of `scale` (diag p − p pᵀ)."""
    shares = [
        weight / mp.fsum(values.get_entries(weights)) for weight in values.get_entries(weights)
    ]
    size = len(shares)
    root = values.build_array(
        size, size, lambda k, j: mp.sqrt(scale * shares[k]) * ((j == k) - shares[j])
    )
    return [total * share for share in shares], root


def _compute_multinomial_axes(size: int, *arguments: Value) -> Axes:
    trials = values.require_scalar(arguments[0]) if len(arguments) > 1 else mp.one
    return _compute_simplex_axes(arguments[-1], trials, trials)


def _compute_dirichlet_axes(size: int, weights: Value) -> Axes:
    return _compute_simplex_axes(weights, mp.one, 1 / (1 + mp.fsum(values.get_entries(weights))))


_AXES: dict[str, Callable[..., Axes]] = {
    "Normal": _compute_normal_axes,
    "MVNormal": _compute_normal_axes,
    "Multinomial": _compute_multinomial_axes,
    "Dirichlet": _compute_dirichlet_axes,
}


def _detect_degree(function: Callable[[Real], Real], start: Real) -> int | None:
    """None if it is no polynomial, or one of too high a degree."""
    try:
        row = [function(start + k * mp.mpf("0.83")) for k in range(_HIGHEST_DEGREE + 2)]
    except mp.UNDEFINED:
        return None
    scale = max(map(abs, row))
    for degree in range(_HIGHEST_DEGREE + 1):
        row = [after - before for before, after in pairwise(row)]
        if max(map(abs, row)) <= scale * 1e-15:
            return degree
    return None

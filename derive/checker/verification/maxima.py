"""The property that a stated estimate maximizes its objective over the parameter's range."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations, product

from derive.checker.binding.nodes import (
    get_free_indices,
    get_names,
    get_symbols,
    is_data_name,
    is_literal,
)
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.arguments import assign_value
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.roots import find_roots
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import DomainError, Real, UnsupportedError, Value
from derive.checker.verification.predicates import Evaluation, Point, compute_rounding_error
from derive.checker.verification.solutions import build_partial_derivative
from derive.syntax.tree import Node

_RELATIVE_STEP = mp.mpf("1e-7")
_TOLERANCE = 1e-40
_DISTANT_FACTORS = (0.02, 0.3, 0.7, 1.5, 4, 50)
_MAX_PROFILED_PARAMETERS = 3
_PROFILED = choices.Choice("the other parameters are at their own maxima", 2)

type Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Maximum:
    """No value of `parameter` within `bounds` gives a higher `objective` than the right side."""

    objective: Node
    parameter: Node  # Such as σ².
    name: str
    bounds: Bounds = (None, None)
    is_global: bool = False  # The objective is defined only on the parameter space.

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        estimate, stated = ev.measure(right)
        point = assign_value(ev, self.parameter, estimate)
        ((atom, centre),) = point.items()
        sample = ev.measure(get_symbols(self.parameter)[0])[0]
        if getattr(sample, "shape", None) != getattr(centre, "shape", None):
            raise UnsupportedError("the estimate does not have the shape of its parameter")
        try:
            model = ev.measure(self.objective, point)[1]
        except DomainError:
            return self._refute_outside_support(ev, atom, centre, stated)
        if not self._is_feasible(centre):
            if self.bounds[0] != 0:
                raise DomainError  # Random data need not put the estimate within arbitrary bounds.
            template = "this gives {}, which is outside the stated range of the parameter"
            return Evaluation(False, model, stated, template, (estimate,), point)

        if not get_names(right) and (model.sizes or any(other != atom for other in model.numbers)):
            raise UnsupportedError("the data behind this number are not given in formulas")
        if ev.query_choice(_PROFILED):
            point |= self._profile(ev, point, model, stated)
        step = 2 * compute_rounding_error(ev, right) if is_literal(right) else 0
        rivals = [{atom: value} for value in self._list_rivals(centre, step)]
        if atom.name in ev.context.totals and ev.query_choice(choices.TOTALS):
            point = self._assign_all_entries(ev, atom, right)
            rivals = list(_iter_exchanges(point))
        best = self._evaluate(ev, point)
        heights = [self._evaluate(ev, point | rival) for rival in rivals]
        if all(values.is_close(height, best, _TOLERANCE) for height in heights):
            raise UnsupportedError(f"the {self.name} does not depend on this parameter")
        holds = max(heights) <= best + abs(best) * _TOLERANCE
        better = next(iter(rivals[heights.index(max(heights))].values()))
        if not values.is_scalar(better) or len(rivals[0]) > 1:
            template = f"this gives {{}}, but the {self.name} is higher nearby"
        else:
            direction = "larger" if better > centre else "smaller"
            template = f"this gives {{}}, but the {self.name} is higher at a {direction} value"
        return Evaluation(holds, model, stated, template, (estimate,), point)

    def _is_feasible(self, value: Value) -> bool:
        low, high = self.bounds
        return not values.is_scalar(value) or bool(
            (low is None or value >= low) and (high is None or value <= high)
        )

    def _list_rivals(self, centre: Value, rounding: Real) -> list[Value]:
        """Return the feasible values to compare with: the neighbours, and distant ones."""
        entries, rivals = values.get_entries(centre), []
        for (index, entry), sign in product(enumerate(entries), (1, -1)):
            moved = entry + sign * max(_RELATIVE_STEP * (abs(entry) or 1), rounding)
            rivals.append(
                values.reshape_like(centre, [*entries[:index], moved, *entries[index + 1 :]])
            )
        if self.is_global and values.is_scalar(centre):
            rivals += [(centre or mp.one) * factor for factor in _DISTANT_FACTORS]
        return list(filter(self._is_feasible, rivals))

    def _refute_outside_support(
        self, ev: Evaluator, atom: Atom, centre: Value, stated: Trace
    ) -> Evaluation:
        """Refute an estimate at which the support, which depends on it, excludes the data."""
        for factor in _DISTANT_FACTORS if values.is_scalar(centre) else ():
            with suppress(DomainError):
                model = ev.measure(self.objective, {atom: centre * factor})[1]
                if not model.indicators and model.families.isdisjoint(_MOVING_SUPPORTS):
                    break
                template = f"this gives {{}}, where the {self.name} is zero"
                return Evaluation(False, model, stated, template, (centre,), {atom: centre})
        raise DomainError

    def _assign_all_entries(self, ev: Evaluator, atom: Atom, right: Node) -> Point:
        """Assign every entry of a parameter with a stated sum, which the estimate must have too."""
        big, total = ev.context.totals[atom.name]
        indices = [next(iter(point.values())) for point in series.iter_index_bindings(ev, big)]
        letters = get_free_indices(self.parameter)
        results = [ev.measure(right, dict.fromkeys(map(Atom, letters), k))[0] for k in indices]
        entries = results if letters else values.get_entries(results[0])
        if not values.is_close(mp.fsum(entries), ev.measure(total)[0], _TOLERANCE):
            raise UnsupportedError("the entries of this estimate do not have their stated sum")
        atoms = (Atom(atom.name, indices=(int(k),)) for k in indices)
        return dict(zip(atoms, entries, strict=False))

    def _evaluate(self, ev: Evaluator, point: Point) -> Real:
        try:
            return values.require_scalar(ev.measure(self.objective, point)[0])
        except mp.UNDEFINED:
            return -mp.inf

    def _profile(self, ev: Evaluator, point: Point, model: Trace, stated: Trace) -> Point:
        """Maximize in the unknown parameters that the estimate does not mention."""
        declarations = ev.scope.declarations
        others = [
            atom
            for atom in model.numbers
            if not (is_data_name(atom.name) or declarations.get(atom.name, "known"))
            and atom not in stated.numbers
        ]
        if len(others) > _MAX_PROFILED_PARAMETERS or len({atom.name for atom in others}) > 1:
            raise UnsupportedError("it depends on other parameters")
        profile: Point = {}
        for atom in others:
            derivative = build_partial_derivative(ev, self.objective, atom, point | profile)
            if (root := next(find_roots(derivative, mp.one), None)) is None:
                raise DomainError
            profile[atom] = root
        return profile


_MOVING_SUPPORTS = ("Uniform", "Pareto")


def _iter_exchanges(point: Point) -> Iterator[Point]:
    for (first, x), (second, y) in permutations(point.items(), 2):
        yield {first: x + _RELATIVE_STEP, second: y - _RELATIVE_STEP}

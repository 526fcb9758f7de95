"""Predicates on solutions: two equations share a root, or two objectives an optimum."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from derive.checker.binding.context import Premise
from derive.checker.binding.nodes import (
    format_symbol,
    get_bound_variables,
    get_symbols,
    get_variable,
    is_literal,
    strip_estimate_marks,
)
from derive.checker.verification.evaluation import mp, values
from derive.checker.verification.evaluation.arguments import assign_value
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.roots import find_roots
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import (
    Array,
    DomainError,
    Real,
    UnsupportedError,
    Value,
)
from derive.checker.verification.predicates import (
    Evaluation,
    Point,
    compute_rounding_error,
    evaluate_curves,
    fit_affine_derivative,
    get_tolerance,
)
from derive.syntax.tree import BigOperator, Negate, Node, Symbol, strip_groups

_STEP = mp.mpf("1e-14")
_UNMOVED = mp.mpf("1e-13")


def _get_explicit_solution(ev: Evaluator, unknown: Symbol, left: Node, right: Node) -> Value | None:
    """Return the unknown's value, if the equation gives it outright."""
    for name, formula in ((left, right), (right, left)):
        variable = get_variable(name)
        if (
            variable
            and not isinstance(name, BigOperator)
            and strip_estimate_marks(variable) == unknown
            and unknown not in map(strip_estimate_marks, get_symbols(formula))
        ):
            return next(iter(assign_value(ev, name, ev.measure(formula)[0]).values()))
    return None


@dataclass(frozen=True)
class SameSolution:
    """The equation `left = right` has a solution for `unknown` that the premise has too."""

    premise: Premise
    unknown: Symbol

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        atom, old, new = (
            get_atom(ev, self.unknown),
            (self.premise.left, self.premise.right),
            (left, right),
        )
        before, after = (
            Trace().merge(ev.measure(a)[1]).merge(ev.measure(b)[1]) for a, b in (old, new)
        )
        like = ev.measure(self.unknown, {})[0]
        nearby = _compute_residual(ev, old, {atom: values.multiply_values(like, mp.mpf(0.93))})
        if not values.get_max_magnitude(nearby):
            raise UnsupportedError("the earlier equation holds everywhere")
        if values.is_close(nearby, _compute_residual(ev, old, {atom: like}), _UNMOVED):
            raise UnsupportedError("the earlier equation depends on it in a way that is not stated")
        witness = None
        for root in self._iter_candidates(ev, atom, like, old, new):
            in_old, in_new = _is_root(ev, old, atom, root), _is_root(ev, new, atom, root)
            if in_old and (in_new or _matches_after_rounding(ev, left, right, {atom: root})):
                return Evaluation(True, before, after)
            if (in_old or in_new) and (witness is None or (in_old and not witness[1])):
                witness = root, in_old
        if witness is None:
            raise DomainError
        root, in_old = witness
        line = "the earlier equation"
        solved, other = (line, "this equation") if in_old else ("this equation", line)
        template = f"${format_symbol(self.unknown)}$ = {{}} solves {solved}, "
        template += f"but the two sides of {other} differ there by {{}}"
        gap = _compute_residual(ev, new if in_old else old, {atom: root})
        return Evaluation(False, before, after, template, (root, gap), {atom: root})

    def _iter_candidates(
        self, ev: Evaluator, atom: Atom, like: Value, old: tuple[Node, Node], new: tuple[Node, Node]
    ) -> Iterator[Value]:
        """The cheap ones first. A solution further down the page is a good guess at a matrix."""
        if (stated := _get_explicit_solution(ev, self.unknown, *new)) is not None:
            yield stated
            if isinstance(new[0], Symbol) and not ev.valuation.round and not is_literal(new[1]):
                return  # It is the only solution. The earlier one's is sought only to be quoted.
        if isinstance(like, Array):
            hatted = replace(self.unknown, marks=("hat", *self.unknown.marks))
            for result in [*ev.context.iter_later_definitions(hatted, Symbol)][:2]:
                if _is_root(ev, old, atom, hint := ev.measure(result.body)[0]):
                    yield hint
                    return
        for operands in (old, new):
            found_one = False
            for root in find_roots(partial(_compute_residual_at, ev, operands, atom), like):
                found_one = True
                yield root
            if found_one:
                return


def _compute_residual(ev: Evaluator, operands: tuple[Node, Node], at: Point) -> Value:
    return values.subtract(*(ev.measure(operand, at)[0] for operand in operands))


def _compute_residual_at(
    ev: Evaluator, operands: tuple[Node, Node], atom: Atom, value: Value
) -> Value:
    return _compute_residual(ev, operands, {atom: value})


def _is_root(ev: Evaluator, operands: tuple[Node, Node], atom: Atom, root: Value) -> bool:
    """Return whether the residual at `root` is negligible against that at a nearby point."""
    nearby = values.map_entries(lambda x: x * mp.mpf(0.99) if x else mp.mpf(0.01), root)
    try:
        here, there = (
            values.get_max_magnitude(_compute_residual(ev, operands, {atom: x}))
            for x in (root, nearby)
        )
    except mp.UNDEFINED:
        return False
    return bool(here < 1e-8 * there)


def _matches_after_rounding(ev: Evaluator, left: Node, right: Node, at: Point) -> bool:
    if not is_literal(right):
        return False
    gap = _compute_residual(ev, (left, right), at)
    return values.is_scalar(gap) and abs(gap) < compute_rounding_error(ev, right)


def build_partial_derivative(
    ev: Evaluator, body: Node, atom: Atom, at: Point
) -> Callable[[Real], Real]:
    def derivative(x: Real) -> Real:
        above, below = (
            values.require_scalar(ev.measure(body, at | {atom: x + h})[0]) for h in (_STEP, -_STEP)
        )
        return values.subtract(above, below, mp.mpf("1e-38")) / (2 * _STEP)

    return derivative


def _unwrap_optimum(node: Node) -> tuple[int, BigOperator]:
    node = strip_groups(node)
    if isinstance(node, Negate):
        sign, big = _unwrap_optimum(node.body)
        return -sign, big
    if not isinstance(node, BigOperator) or not node.operator.endswith(("max", "min")):
        raise UnsupportedError("a maximum over a parameter has no value that derive can compute")
    return 1, node


def _compute_logs(numbers: list[Real]) -> list[Real] | None:
    if all(number > 0 for number in numbers):
        return list(map(mp.log, numbers))
    return [-mp.log(-number) for number in numbers] if all(n < 0 for n in numbers) else None


@dataclass(frozen=True)
class SameOptimum:
    """Two optima have the same position or, if not `position`, the same value."""

    position: bool
    variables: tuple[Symbol, ...]  # For when none is written under the operator.

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        (outer, first), (other, second) = _unwrap_optimum(left), _unwrap_optimum(right)
        variables = get_bound_variables(first) or get_bound_variables(second) or self.variables
        xs, ys = evaluate_curves(ev, variables, first.body, second.body)
        traces = ev.measure(first.body)[1], ev.measure(second.body)[1]
        turn = 1 if first.operator[-3:] == second.operator[-3:] else -1
        ys, accuracy = [turn * y for y in ys], get_tolerance(*traces)
        if not self.position:
            same = all(values.is_close(x, y, accuracy) for x, y in zip(xs, ys, strict=True))
            template = "if the optimum were here, the left side would be {} and the right side {}"
            quoted = (outer * xs[0], other * turn * ys[0])
            return Evaluation(same and outer * other == turn, *traces, template, quoted)
        pairs = [
            (a, b) for a in (xs, _compute_logs(xs)) for b in (ys, _compute_logs(ys)) if a and b
        ]
        derivatives = [
            derivative for a, b in pairs if (derivative := fit_affine_derivative(a, b, accuracy))
        ]
        holds = outer == other == 1 and (
            derivatives[0] > 0
            if derivatives
            else self._has_common_extremum(ev, variables, first, second, turn)
        )
        template = (
            "as the variable falls, one objective goes from {} to {} and the other from {} to {}"
        )
        return Evaluation(holds, *traces, template, (*xs[:2], *(turn * y for y in ys[:2])))

    def _has_common_extremum(
        self,
        ev: Evaluator,
        variables: list[Symbol] | tuple[Symbol, ...],
        first: BigOperator,
        second: BigOperator,
        turn: int,
    ) -> bool:
        if len(variables) != 1 or not values.is_scalar(ev.measure(variables[0])[0]):
            return False
        mine, theirs = (
            build_partial_derivative(ev, big.body, get_atom(ev, variables[0]), {})
            for big in (first, second)
        )
        for root in find_roots(mine, mp.one):
            near = root * mp.mpf(0.99)
            if (
                abs(theirs(root)) < 1e-8 * abs(theirs(near))
                and turn * mine(near) * theirs(near) > 0
            ):
                return True
        return False

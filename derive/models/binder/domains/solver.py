"""The solver that turns constraints into a domain for each symbol.

A constraint on several symbols, such as a < b, is kept as a requirement.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from sympy import Add, Basic, Expr, Ge, Gt, S, Symbol, ceiling, floor

from derive.algebra.assumptions import MINUS, PLUS, ZERO, Assumptions, get_slack
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import combine_fractions, factorize, is_negative
from derive.errors import DeriveError, Span
from derive.ir.domains import REAL, Domain, make_finite_domain
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, get_name
from derive.models.binder.domains.cells import (
    Cell,
    compute_hull,
    find_critical_points,
    is_satisfied_in,
    split_into_cells,
)

_MAX_PASSES = 4


@dataclass(frozen=True)
class Constraint:
    """`slack` > 0, or ≥ 0. `reason` is the error message if that is unsatisfiable."""

    slack: Expr
    strict: bool
    span: Span
    reason: str = ""

    @property
    def relation(self) -> Basic:
        terms = Add.make_args(self.slack)
        small = Add(*(-term for term in terms if is_negative(term)))
        return (Gt if self.strict else Ge)(self.slack + small, small, evaluate=False)


class DomainSolver:
    def __init__(
        self,
        parameters: Collection[Symbol],
        declarations: Mapping[Symbol, Symbol] | None = None,
        single_use: Collection[str] = (),
    ) -> None:
        """`declarations` maps a reference, such as mu[g_i] or x_{i-1}, to the array's entry.

        `single_use` has the names that occur only once in the model.
        """
        self.single_use = single_use
        self.declarations = declarations or {}
        references = (key for key, value in self.declarations.items() if value in parameters)
        self.parameters = frozenset((*parameters, *references))
        self.ranges: dict[Symbol, Domain] = {}
        self.pending: list[Constraint] = []
        self.others: list[Basic] = []  # Requirements that are no inequality.

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self.ranges)

    @property
    def requirements(self) -> tuple[Basic, ...]:
        assumptions = self.assumptions
        others = (relation for relation in self.others if not assumptions.can_prove(relation))
        # What holds inside the ranges also holds, if not strictly, at their ends.
        inside = Assumptions({symbol: bounds.interior for symbol, bounds in self.ranges.items()})
        needed = (
            d.relation for d in self.pending if d.strict or not inside.is_non_negative(d.slack)
        )
        return tuple(dict.fromkeys((*needed, *others)))

    def get_domain(self, symbol: Symbol) -> Domain:
        return self.ranges.get(self.declarations.get(symbol, symbol), REAL)

    def require(self, relation: Basic, span: Span, reason: str = "") -> None:
        if relation is S.false:
            raise DeriveError(reason or "this constraint is unsatisfiable", span=span)
        if relation is not S.true:
            self.pending.append(Constraint(*get_slack(relation), span, reason))

    def constrain(self, value: Expr, bounds: Domain, span: Span, reason: str = "") -> None:
        """Require that `value` lies in `bounds`."""
        if bounds.integer:
            self._require_integer(value, span, reason)
        if bounds.values:
            self._restrict_values(value, bounds.values, span)
        for relation in bounds.build_relations(value):
            self.require(relation, span, reason)

    def solve(self) -> None:
        """Turn as many constraints as possible into domains, the simplest first."""
        for _ in range(_MAX_PASSES):
            before = (dict(self.ranges), len(self.pending))
            queue = sorted(dict.fromkeys(self.pending), key=self._rank_constraint)
            self.pending = []
            for constraint in queue:
                self.pending += self._apply_constraint(constraint)
            for symbol in {*d.slack.free_symbols for d in self.pending}:
                self._solve_nonlinear(symbol)
            if not self.pending or before == (self.ranges, len(self.pending)):
                break

    def validate_consistency(self) -> None:
        """Raise if pending constraints contradict each other, as a < b and b < a do."""
        for constraint in self.pending if self.pending[1:] else ():
            others = Assumptions(
                self.ranges, (d.relation for d in self.pending if d is not constraint)
            )
            if others.can_prove(constraint.relation.negated):
                raise DeriveError("this contradicts the rest of the model", span=constraint.span)

    def _rank_constraint(self, constraint: Constraint) -> tuple[int, bool, bool]:
        symbols = constraint.slack.free_symbols
        return len(symbols), not symbols.isdisjoint(self.parameters), not constraint.slack.is_Atom

    def _require_integer(self, value: Expr, span: Span, reason: str) -> None:
        for term in Add.make_args(value):
            number, rest = term.as_coeff_Mul()
            if value.is_number and not value.is_Integer:
                raise DeriveError(reason or "this must be an integer", span=span)
            if not number.is_Integer or not (rest.is_Symbol or rest is S.One):
                message = "could not decide whether this expression is an integer"
                raise DeriveError(message, span=span, hint="give the whole expression one name")
            if rest.is_Symbol:
                self._set_domain(rest, replace(self.get_domain(rest), integer=True), span, reason)

    def _restrict_values(self, value: Expr, values: tuple[Expr, ...], span: Span) -> None:
        if not value.is_Symbol:
            hint = "solve the equation for one name, as in c = 1 - a - b"
            raise DeriveError("only a name can be set to a value", span=span, hint=hint)
        earlier = self.get_domain(value).values or values
        kept = tuple(v for v in values if v in earlier)
        if not kept:
            raise _build_empty_domain_error(value, span, "")
        self._set_domain(value, replace(self.get_domain(value), values=kept), span, "")

    def _apply_constraint(self, constraint: Constraint) -> list[Constraint]:
        """Narrow a domain by `constraint`, and return the constraints that remain."""
        symbols = constraint.slack.free_symbols
        unknowns, assumptions = list(symbols & self.parameters or symbols), self.assumptions
        if len(symbols) == 1 and self._narrow_domain(constraint, unknowns[0], assumptions):
            return []
        signs = assumptions.get_signs(constraint.slack)
        if signs == PLUS or (-1 not in signs and not constraint.strict):
            return []
        if signs == MINUS or (1 not in signs and constraint.strict):
            raise DeriveError(
                constraint.reason or "this constraint is unsatisfiable", span=constraint.span
            )
        parts = list(self._split_product(constraint, assumptions)) if len(symbols) > 1 else []
        if parts and all(part.slack != constraint.slack for part in parts):
            return [*self._apply_constraint(part) for part in parts]
        solved = len(unknowns) == 1 and self._narrow_domain(constraint, unknowns[0], assumptions)
        return [] if solved else [constraint]

    def _narrow_domain(
        self, constraint: Constraint, symbol: Symbol, assumptions: Assumptions
    ) -> bool:
        """Solve a constraint linear in `symbol`. Return False if it gives no comparable bound."""
        line = _solve_linear(constraint.slack, symbol, assumptions)
        axes = get_free_axes(self.declarations.get(symbol, symbol))
        if line is None or get_free_axes(line[0]) - axes:
            return False
        end, side = line
        old = self.get_domain(symbol)
        old_end, old_closed = old.get_bound(side)
        gain = PLUS if old_end.is_infinite else assumptions.get_signs(side * (end - old_end))
        closed = not constraint.strict and (old_closed or gain != ZERO)
        if gain == MINUS or (1 not in gain and (closed or not old_closed)):
            return True
        if -1 in gain or (gain != PLUS and closed and not old_closed):
            return False
        self._set_domain(
            symbol, old.replace_bound(side, end, closed), constraint.span, constraint.reason
        )
        return True

    def _split_product(
        self, constraint: Constraint, assumptions: Assumptions
    ) -> Iterator[Constraint]:
        """Split a product. In λ·t the known t is taken to be positive, as an exposure is."""
        whole = factorize(constraint.slack)
        sign, unsigned, zeros = (1 if whole.coefficient > 0 else -1), [], []
        for base, power in whole.powers.items():
            root = base.base if base.is_Pow and assumptions.is_non_negative(base.base) else base
            signs = assumptions.get_signs(base)
            if power % 2 == 0:
                signs = signs - MINUS | PLUS
            elif len(signs - ZERO) > 1:
                unsigned.append((base, power))
                continue
            sign *= max(signs - ZERO, default=1)
            if 0 in signs and (constraint.strict or power < 0):
                zeros.append(
                    root if assumptions.is_non_negative(root) else -root if power % 2 else root**2
                )
        given = [b for b, _ in unsigned if b.is_Symbol and b not in self.parameters]
        rest = [(b, k) for b, k in unsigned if b not in given]
        if len(rest) > 1 and sum(contains_any(b, self.parameters) for b, _ in rest) == 1:
            given += [b for b, _ in rest if b.is_Symbol]
            rest = [(b, k) for b, k in rest if not b.is_Symbol]
        if sign > 0 and self._has_arbitrary_signs([base for base, _ in rest]):
            yield from (replace(constraint, slack=base, strict=True) for base in given + zeros)
            for base, power in rest:
                yield replace(constraint, slack=base, strict=constraint.strict or power < 0)
            return
        is_plain = list(whole.powers.values()) == [1]
        if is_plain or len(rest) > 1 or (not rest and sign < 0):
            return
        yield from (replace(constraint, slack=base, strict=True) for base in given + zeros)
        yield from (
            replace(constraint, slack=sign * b, strict=constraint.strict or k < 0) for b, k in rest
        )

    def _has_arbitrary_signs(self, factors: list[Expr]) -> bool:
        """Whether `factors` are like those of a[g_i]*b[h_i], which may all be taken as positive."""
        return (
            len(factors) > 1
            and all(
                each in self.parameters and get_name(each) in self.single_use for each in factors
            )
            and any(map(get_free_axes, factors))
        )

    def _solve_nonlinear(self, symbol: Symbol) -> None:
        """Solve the nonlinear constraints on `symbol` by their signs between their roots."""
        own = [
            constraint for constraint in self.pending if constraint.slack.free_symbols == {symbol}
        ]
        roots = [
            find_critical_points(constraint.slack, symbol, self.assumptions) for constraint in own
        ]
        own = [
            constraint for constraint, found in zip(own, roots, strict=True) if found is not None
        ]
        if not own:
            return
        cells = split_into_cells(
            self.get_domain(symbol), [root for found in roots for root in found or ()]
        )
        valid = [
            c for c in cells if all(is_satisfied_in(d.slack, d.strict, symbol, c) for d in own)
        ]
        if not valid:
            raise _build_empty_domain_error(symbol, own[0].span, own[0].reason)
        self.restrict_to_cells(symbol, valid, own[0].span)
        if len(valid) == cells.index(valid[-1]) - cells.index(valid[0]) + 1:
            self.pending = [constraint for constraint in self.pending if constraint not in own]

    def restrict_to_cells(self, symbol: Symbol, cells: list[Cell], span: Span) -> None:
        """Narrow the domain of `symbol` to the smallest interval that contains `cells`."""
        for relation in compute_hull(cells).build_relations(symbol):
            constraint = Constraint(*get_slack(relation), span)
            self.pending += (
                [] if self._narrow_domain(constraint, symbol, self.assumptions) else [constraint]
            )

    def _set_domain(self, symbol: Symbol, bounds: Domain, span: Span, reason: str) -> None:
        bounds = _tighten_bounds(bounds)
        if bounds.bounded_below and bounds.bounded_above:
            width = self.assumptions.get_signs(bounds.high - bounds.low)
            if width == MINUS or (
                1 not in width and not (bounds.low_closed and bounds.high_closed)
            ):
                raise _build_empty_domain_error(symbol, span, reason)
            if width == ZERO and symbol in self.parameters:
                message = (
                    f"{get_name(symbol)} can only be {bounds.low}, so there is nothing to estimate"
                )
                raise DeriveError(message, span=span)
        self.ranges[self.declarations.get(symbol, symbol)] = bounds


def _solve_linear(expr: Expr, symbol: Symbol, assumptions: Assumptions) -> tuple[Expr, int] | None:
    """Return the root of a linear `expr`, and the side of it on which `expr` is positive."""
    if expr == symbol:
        return S.Zero, 1
    slope = combine_fractions(expr.xreplace({symbol: symbol + 1}) - expr, None)
    if contains_any(slope, {symbol}) or not (
        line := find_monotone(symbol * slope, symbol, assumptions)
    ):
        return None
    intercept = combine_fractions(expr - slope * symbol, None)
    return None if contains_any(intercept, {symbol}) else (-intercept / slope, line.direction)


def _tighten_bounds(bounds: Domain) -> Domain:
    """Return a discrete domain with its bounds at its smallest and largest members."""
    if bounds.values and not bounds.free_symbols:
        inside = (v for v in bounds.values if all(r.doit() for r in bounds.build_relations(v)))
        values = tuple(sorted(v for v in inside if v.is_Integer or not bounds.integer))
        return make_finite_domain(values) if values else Domain(S.One, S.Zero)
    for side in (1, -1) if bounds.integer else ():
        end, closed = bounds.get_bound(side)
        if end.is_Rational:
            inner = ceiling(side * end) if closed else floor(side * end) + 1
            bounds = bounds.replace_bound(side, side * inner, closed=True)
    return bounds


def _build_empty_domain_error(symbol: Symbol, span: Span, reason: str) -> DeriveError:
    message = f"the range of {get_name(symbol)} is empty" + (f": {reason}" if reason else "")
    return DeriveError(
        message, span=span, hint="no value satisfies all the constraints of the model"
    )

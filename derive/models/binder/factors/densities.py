"""The factor of a typed density: its support, and its formula on that support."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from sympy import And, Basic, Eq, Expr, Mul, Or, Piecewise, S, Symbol

from derive import display
from derive.algebra.assumptions import MINUS, PLUS, Assumptions, get_slack
from derive.algebra.differentiation import differentiate
from derive.display import (
    Call,
    Given,
    Items,
    Math,
    Qualified,
    Relation,
    RelationOperator,
    WithNames,
    Word,
    join_sentences,
)
from derive.distributions.typed import Jeffreys, Typed
from derive.errors import DeriveError, Span
from derive.ir.domains import INTEGER, NON_NEGATIVE, REAL, Domain, make_finite_domain
from derive.ir.functions import Indicator
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.domains.conditions import (
    Condition,
    Membership,
    apply_condition,
    is_about,
    is_inequality,
    read_bound,
    split_inequalities,
)
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.factors.normalization import Candidate, normalize_density
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.statements import Density
from derive.models.model import Factor
from derive.syntax import tree


@dataclass
class TypedFactorBuilder:
    table: SymbolTable
    solver: DomainSolver

    def build_draft(self, statement: Density, elsewhere: Sequence[Condition]) -> Factor:
        """Build the unnormalized factor. `elsewhere` holds conditions from other statements."""
        x, span = self.table.get_symbol(statement.variable), statement.span
        body, conditions = self._split_support(statement, x)
        conditions += [*read_bound(chain, self.table.reader) for chain in statement.where]
        support = REAL
        for condition in (*conditions, *elsewhere):
            if is_about(condition, x):
                support = self._restrict_support(support, condition, x, span)
            else:
                apply_condition(condition, self.solver, span)
        if statement.is_cumulative:
            body = body - body.xreplace({x: x - 1}) if support.discrete else differentiate(body, x)
        self._require_non_empty(support, span)
        body = _simplify_cases(body, Assumptions({}, support.build_relations(x)))
        plates = x.axes if isinstance(x, Gather) else ()
        return Factor(x, Typed(x, body, support), body, support, plates, "", "", span)

    def build_likelihood(self, statement: Density, draft: Factor, stated: set[Symbol]) -> Factor:
        """Verify that `draft` is a density, and return it normalized."""
        candidate = Candidate(
            draft, self.solver, stated, statement.proportional, statement.is_cumulative
        )
        density, remarks = normalize_density(candidate)
        factor = draft.replace_distribution(Typed(draft.variable, density, draft.support))
        kind = "mass function" if factor.support.discrete else "density"
        head = Symbol("f" if statement.is_cumulative else statement.head.name)
        reading = join_sentences((t"drawn from the {kind} {head}", *remarks), "")
        return replace(factor, statement=self._build_statement(head, factor, "="), reading=reading)

    def build_priors(self, statement: Density, draft: Factor) -> list[Factor]:
        """Build one factor for each variable of a prior, which may be improper."""
        variables = [draft.variable, *map(self.table.get_symbol, statement.others)]
        self.solver.constrain(draft.density, NON_NEGATIVE, draft.span, "this prior is negative")
        parts = dict.fromkeys(variables, S.One)
        for part in Mul.make_args(draft.density):
            parts[next((v for v in variables[::-1] if contains_any(part, {v})), variables[0])] *= (
                part
            )
        factors = []
        for variable, density in parts.items():
            plates = variable.axes if isinstance(variable, Gather) else ()
            support = draft.support if variable == draft.variable else REAL
            factor = Factor(
                variable,
                Typed(variable, density, support),
                density,
                support,
                plates,
                "",
                "",
                draft.span,
            )
            improper = statement.proportional or bool(statement.others)
            reading = (
                t"proportional to {density}"
                if improper
                else t"the density {Symbol(statement.head.name)}"
            )
            formula = self._build_statement(
                Symbol(statement.head.name), factor, "propto" if improper else "="
            )
            flat = not contains_any(density, {variable})
            if statement.is_jeffreys:
                pending = Jeffreys(variable, density, support, group=tuple(variables))
                factor, formula = (
                    replace(factor, distribution=pending),
                    Relation(variable, Word("Jeffreys"), "~"),
                )
            factors.append(replace(factor, statement=formula, reading="flat" if flat else reading))
        return factors

    def _build_statement(self, head: Symbol, factor: Factor, operator: RelationOperator) -> Math:
        x = factor.variable
        alone = isinstance(x, Gather) and not get_free_axes(factor.density.xreplace({x: S.Pi}))
        names = {x: Symbol(get_name(x))} if alone else {}
        used = {
            self.solver.declarations.get(s, s)
            for s in factor.density.free_symbols | factor.support.free_symbols
        }
        given = [Symbol(get_name(s)) for s in self.table.parameters if s in used and s != x]
        left = Call(head, Given(x, Items(*given)) if given else x)
        line: Math = Relation(left, factor.density, operator)
        if factor.support != REAL:
            line = Qualified(line, display.Membership(x, factor.support))
        return WithNames(line, names)

    def _split_support(self, statement: Density, x: Symbol) -> tuple[Expr, list[Condition]]:
        """Split the formula from the indicators and zero cases that only state its support."""
        reader, body = self.table.reader, tree.strip_groups(statement.body)
        conditions: list[Condition] = []
        if isinstance(body, tree.Cases):
            cases = [
                c
                for c in zip(body.values, body.conditions, strict=True)
                if c[0] != tree.Number("0")
            ]
            if len(cases) == 1 and cases[0][1] != tree.Blank():
                body, where = cases[0]
                chains = (c for c in tree.get_items(where) if isinstance(c, tree.Chain))
                conditions += [*read_bound(chain, reader) for chain in chains]
            elif mass_function := self._read_integer_cases(cases, statement, x):
                return mass_function
        factors = []
        for factor in Mul.make_args(reader.read(body)):
            if isinstance(factor, Indicator):
                conditions += self._as_conditions(factor.args[0], x, statement.span)
            elif isinstance(factor, Piecewise) and factor.args[-1].expr == 0:
                *cases_read, last = (case for case in factor.args if case.expr != 0)
                conditions += self._join_cases(
                    [case.cond for case in (*cases_read, last)], x, statement.span
                )
                factors.append(Piecewise(*cases_read, (last.expr, True)))
            else:
                factors.append(factor)
        return Mul(*factors), conditions

    def _read_integer_cases(
        self, cases: list[tuple[tree.Node, tree.Node]], statement: Density, x: Symbol
    ) -> tuple[Expr, list[Condition]] | None:
        """Read cases such as `x = 0` and `x = 1, 2, …`. Return None if they have another form."""
        reader, span = self.table.reader, statement.span
        chains = [*tree.get_items(where) for _, where in cases]
        has_value = any(getattr(chain, "signs", ()) in (("=",), ("in",)) for chain in chains)
        if not has_value or not all(isinstance(chain, tree.Chain) for chain in chains):
            return None
        pieces, other_conditions = [], []
        for value, where in cases:
            bounds = REAL
            for chain in tree.get_items(where):
                assert isinstance(chain, tree.Chain)
                for condition in read_bound(chain, reader):
                    if is_about(condition, x):
                        bounds = self._restrict_support(bounds, condition, x, span)
                    else:
                        other_conditions.append(condition)
            pieces.append((bounds, reader.read(value)))
        ranges = [bounds for bounds, _ in pieces]
        if not any(r.discrete for r in ranges) or all(len(r.values) == 1 for r in ranges):
            return None
        is_discrete = statement.head.name in ("P", "p") or all(r.discrete for r in ranges)
        if not is_discrete or not all(bounds.low.is_Integer for bounds in ranges):
            raise _build_cases_error(span)
        pieces.sort(key=lambda piece: piece[0].integer_bounds[0])
        ends = [bounds.integer_bounds for bounds, _ in pieces]
        has_gap = any(r.values and len(r.values) != r.high - r.low + 1 for r in ranges)
        if has_gap or any(last + 1 != first for (_, last), (first, _) in pairwise(ends)):
            raise _build_cases_error(span)
        branches = [
            (value, Eq(x, last) if first == last else x <= last)
            for (first, last), (_, value) in zip(ends[:-1], pieces, strict=False)
        ]
        low, high = ends[0][0], ends[-1][1]
        support = Domain(low, high, True, not high.is_infinite, integer=True)
        density = Piecewise(*branches, (pieces[-1][1], True))
        return density, [Membership(x, support), *other_conditions]

    def _as_conditions(self, condition: Basic, x: Symbol, span: Span) -> list[Condition]:
        is_list = isinstance(condition, Or | Eq)
        return (
            self._join_cases([condition], x, span)
            if is_list
            else list(split_inequalities(condition))
        )

    def _join_cases(self, conditions: Iterable[Basic], x: Symbol, span: Span) -> list[Condition]:
        """Return the union of the cases of a density, as conditions on `x`."""
        cases = [*Or.make_args(condition) for condition in conditions]
        if all(isinstance(case, Eq) and x in case.args for case in cases):
            values = [case.lhs + case.rhs - x for case in cases]
            if all(value.is_number for value in values):
                return [Membership(x, make_finite_domain(values))]
        pieces = []
        for case in cases:
            piece = REAL
            for relation in split_inequalities(case):
                piece = (
                    self._restrict_support(piece, relation, x, span)
                    if is_about(relation, x)
                    else piece
                )
            pieces.append(piece)
        highs, lows = ({getattr(piece, end) for piece in pieces} for end in ("high", "low"))
        firsts = [piece for piece in pieces if piece.low not in highs]
        lasts = [piece for piece in pieces if piece.high not in lows]
        if len(firsts) != 1 or len(lasts) != 1:
            raise _build_cases_error(span)
        for piece in pieces:
            self._require_non_empty(piece, span)
        return list(
            replace(
                firsts[0], high=lasts[0].high, high_closed=lasts[0].high_closed
            ).build_relations(x)
        )

    def _restrict_support(
        self, support: Domain, condition: Condition, x: Symbol, span: Span
    ) -> Domain:
        """Return the part of `support` where `condition` on `x` holds."""
        if isinstance(condition, Membership) and condition.value == x:
            if support == REAL:
                return condition.bounds
            support = replace(
                support,
                integer=support.integer or condition.bounds.integer,
                values=condition.bounds.values,
            )
            for relation in condition.bounds.build_relations(x):
                support = self._restrict_support(support, relation, x, span)
            return support
        gap, strict = get_slack(condition) if is_inequality(condition) else (S.Zero, False)
        slope = differentiate(gap, x)
        if not slope.is_number:
            self.solver.solve()
        signs = self.solver.assumptions.get_signs(slope)
        if contains_any(slope, {x}) or signs not in (PLUS, MINUS):
            hint = f"give the ends of {get_name(x)} itself, as in 0 < {get_name(x)} < 1/theta"
            raise DeriveError(
                f"could not solve the support for {get_name(x)}", span=span, hint=hint
            )
        end = -gap.xreplace({x: S.Zero}) / slope
        side = 1 if signs == PLUS else -1
        old = support.get_bound(side)[0]
        if not old.is_infinite:
            self.solver.solve()
            gain = self.solver.assumptions.get_signs(side * (end - old))
            if 1 not in gain:
                return support
            if -1 in gain:
                message = f"{get_name(x)} is given two ends on one side, and either may be nearer"
                raise DeriveError(message, span=span)
        return support.replace_bound(side, end, closed=not strict)

    def _require_non_empty(self, support: Domain, span: Span) -> None:
        reason = "the support is empty"
        if support.bounded_below and support.bounded_above and not support.values:
            width_domain = replace(NON_NEGATIVE, low_closed=support.integer)
            self.solver.constrain(support.high - support.low, width_domain, span, reason)
        for end in (support.low, support.high) if support.integer else ():
            if end.free_symbols:
                self.solver.constrain(end, INTEGER, span)


def _build_cases_error(span: Span) -> DeriveError:
    hint = "let each case start where another ends, and give both of its ends"
    return DeriveError("could not join these cases into one interval", span=span, hint=hint)


def _simplify_cases(body: Expr, support: Assumptions) -> Expr:
    """Remove the case conditions that `support` already implies."""
    conditions = (case.cond for cases in body.atoms(Piecewise) for case in cases.args)
    repeated = (r for c in conditions if isinstance(c, And) for r in c.args if support.can_prove(r))
    return body.xreplace(dict.fromkeys(repeated, S.true))

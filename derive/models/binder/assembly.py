"""The binding pass: from model text to factors, variables and their domains."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from sympy import Basic, Eq, Integer, S, Symbol

from derive import limits
from derive.distributions import get_family
from derive.errors import DeriveError, Span
from derive.ir.domains import INTEGER, NON_NEGATIVE, make_finite_domain, make_interval
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name
from derive.models.binder import validation
from derive.models.binder.ambiguities import validate_name_uses
from derive.models.binder.domains.conditions import (
    OBSERVED_VALUES_HINT,
    Condition,
    Membership,
    apply_condition,
    is_about,
    read_bound,
)
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.domains.supports import (
    add_sign_bounds,
    close_reachable_bounds,
    drop_estimated_bounds,
    get_prior_domain,
    validate_covers_support,
)
from derive.models.binder.factors.densities import TypedFactorBuilder
from derive.models.binder.factors.likelihoods import build_likelihood_factor
from derive.models.binder.factors.scalars import ScalarFactorBuilder
from derive.models.binder.factors.vectors import VectorFactorBuilder
from derive.models.binder.observations import Observations
from derive.models.binder.plates import (
    apply_plates,
    bind_initial_state,
    get_group_label,
    join_case_supports,
    resolve_groups,
    validate_cases,
)
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.calls import (
    BoundArgument,
    FamilyCall,
    get_family_call,
    get_identity_scale,
)
from derive.models.binder.syntax.parsing import read_statements
from derive.models.binder.syntax.source import normalize_source
from derive.models.binder.syntax.spelling import iter_symbols
from derive.models.binder.syntax.statements import Density, Draw
from derive.models.model import PLACEHOLDER, Factor, Method, Model
from derive.models.variable import Role, Variable


def bind_model(text: str, method: Method | None = None) -> Model:
    """Bind the model that `text` states. With no `method`, it is a MAP if it has a prior."""
    if not isinstance(text, str):
        raise DeriveError(
            f"a model is text, such as 'x ~ Normal(mu, v)', not {type(text).__name__}"
        )
    if len(text) > limits.MODEL_CHARACTERS:
        raise DeriveError(f"the model is longer than {limits.MODEL_CHARACTERS:,} characters")
    try:
        return limits.run_with_timeout(
            limits.READING_SECONDS,
            lambda: _ModelBuilder(text, method).build_model(),
            "reading the model",
        )
    except DeriveError as error:
        error.source = text  # Errors are raised with a span alone, or on the cleaned text.
        raise


def read_with_row_values(model: Model, table: Iterable[str]) -> Model:
    """Read `model` again, with each constant in `names` as data that has a value in each row."""
    declared = ", ".join(table)
    if not declared:
        return model
    expanded = bind_model(f"{model.text}\ndata {declared}", model.method)
    return replace(expanded, trial_counts=model.trial_counts)


class _ModelBuilder:
    def __init__(self, text: str, method: Method | None) -> None:
        self.text, source = text, normalize_source(text)
        self.statements = read_statements(source)
        self.table = table = SymbolTable(self.statements, method, source)
        validate_name_uses(table)
        validation.validate_statements(table)
        uses = Counter(map(table.scope.get_name, table.scope.mentions))
        uses.update(map(table.scope.get_name, table.scope.find_uses(self.statements.bounds)))
        single_use = [name for name, count in uses.items() if count == 1]
        self.solver = DomainSolver(table.parameters, table.get_declarations(), single_use)
        self.scalars = ScalarFactorBuilder(table, self.solver)
        self.vectors = VectorFactorBuilder(table, self.solver)
        self.typed = TypedFactorBuilder(table, self.solver)
        chains = self.statements.bounds
        self.bounds = [(c, chain.span) for chain in chains for c in read_bound(chain, table.reader)]
        integers = self.statements.integers
        self.bounds[:0] = [(Membership(table.get_symbol(n), INTEGER), n.span) for n in integers]

    def build_model(self) -> Model:
        table, solver = self.table, self.solver
        self._apply_stated_bounds()
        drafts = [
            (statement, self._build_draft(statement)) for statement in self.statements.factors
        ]
        priors = [
            *(
                apply_plates(factor, statement, table)
                for factor in self._build_priors(statement, draft)
            )
            for statement, draft in drafts
            if table.roles.is_prior(statement)
        ]
        drafts = [pair for pair in drafts if not table.roles.is_prior(pair[0])]
        for _, draft in drafts:
            solver.ranges[draft.variable] = drop_estimated_bounds(draft.support, table.parameters)
        validate_cases(drafts, table)
        self._set_label_domains()
        solver.solve()
        likelihood = [
            apply_plates(self._build_likelihood(*pair), pair[0], table) for pair in drafts
        ]
        solver.ranges.update(join_case_supports(likelihood, table))
        solver.validate_consistency()
        model = self._assemble(likelihood, priors)
        validation.validate_model(model, table)
        return model

    def _set_label_domains(self) -> None:
        """A label is a code from 0 to K − 1, or one of the values that have a case."""
        table, ranges = self.table, self.solver.ranges
        cases = [*statement.cases for statement in self.statements.factors]
        drawn = table.scope.get_names(statement.variable for statement in self.statements.factors)
        for name in table.shapes.levels.keys() - drawn:
            size = table.shapes.get_level_axis(name).size
            values = {Integer(v) for label, v in cases if table.scope.get_name(label) == name}
            is_listed = values and max(values) != size - 1
            domain = (
                make_finite_domain(values) if is_listed else make_interval(S.Zero, size - 1, True)
            )
            ranges[table.symbols[name]] = domain

    def _assemble(self, likelihood: list[Factor], priors: list[Factor]) -> Model:
        likelihood = [bind_initial_state(factor, self.table) for factor in likelihood]
        table, used = self.table, validation.collect_names(likelihood + priors)
        latent = [f for f in priors if get_name(f.variable) in table.roles.latent]
        likelihood, priors = latent + likelihood, [f for f in priors if f not in latent]
        drawn = (table.symbols[get_name(factor.variable)] for factor in likelihood)
        symbols = dict.fromkeys((*drawn, *table.symbols.values()))
        variables = [self._declare(s) for s in symbols if get_name(s) in used and s != PLACEHOLDER]
        data = [variable.symbol for variable in variables if variable.role is Role.OBSERVED]
        observations = Observations(table, data)
        requirements = self.solver.requirements + self._require_totals(observations)
        has_values = observations.data or any(key.args for key in observations.statistics)
        if not has_values and not any(factor.lagged for factor in likelihood):
            sizes = observations.statistics.items()
            requirements += tuple(Eq(size, value, evaluate=False) for size, value in sizes)
        for axis in dict.fromkeys(array.axes[0] for array in data if array.axes[0].outer):
            if count := self.statements.numeric_sizes.get(axis.outer.letter):
                requirements += (Eq(axis.outer.size, table.reader.read(count), evaluate=False),)
            codes = make_interval(S.Zero, axis.outer.size - 1, integer=True)
            variables.append(
                Variable(get_group_label(axis), Role.OBSERVED, codes, None, axis.outer)
            )
            requirements = tuple(
                resolve_groups(r, axis) if axis in get_free_axes(r) else r for r in requirements
            )
        implied = self.statements.implied.items()
        return Model(
            text=self.text,
            method=table.roles.method,
            likelihood=tuple(likelihood),
            priors=tuple(priors),
            variables=tuple(variables),
            requirements=requirements,
            implied={Symbol(table.scope.get_name(n)): table.reader.read(v) for n, v in implied},
            declared_parameters=table.roles.declared_parameters,
            trial_counts=tuple(table.roles.trial_counts),
            asks_for_predictive=bool(self.statements.predicted),
            observed_data=observations.data,
            observed_statistics=observations.statistics,
        )

    def _declare(self, symbol: Symbol) -> Variable:
        name, shapes = get_name(symbol).removesuffix("^2"), self.table.shapes
        return Variable(
            symbol,
            self.table.roles.get_role(name),
            self.solver.get_domain(symbol),
            self.vectors.structures.get(name),
            shapes.get_level_axis(name) if shapes.is_encoded(name) else None,
        )

    def _require_totals(self, observations: Observations) -> tuple[Basic, ...]:
        """Return the requirement that the counts of `Multinomial(10, p)` sum to 10."""
        requirements = []
        for draw in (each for each in self.statements.factors if isinstance(each, Draw)):
            for node in get_family_call(draw.distribution).totals:
                if any(iter_symbols(node)):
                    continue
                counts, total = self.table.get_symbol(draw.variable), self.table.reader.read(node)
                values = observations.data.get(counts.base, ())
                if not total.is_Integer or total < 1:
                    raise DeriveError("the total must be a positive integer", span=node.span)
                cells = ReduceSum(counts, counts.axes[-1])
                if counts.base in self.table.shapes.tables:
                    cells = reduce(ReduceSum, counts.axes[-2::-1], cells)
                    values = ()
                for row in values if counts.axes[1:] else [values]:
                    if row and sum(row) != total:
                        message = f"the counts of {counts.base} sum to {sum(row)}, not to {total}"
                        raise DeriveError(message, span=node.span)
                requirements.append(Eq(cells, total, evaluate=False))
        return tuple(requirements)

    def _apply_stated_bounds(self) -> None:
        """Apply the stated conditions, except those on data, which belong to the support."""
        table, solver = self.table, self.solver
        squares = (symbol for symbol in table.parameters if get_name(symbol).endswith("^2"))
        solver.ranges.update(dict.fromkeys(squares, NON_NEGATIVE))
        drawn = [
            table.get_symbol(s.variable)
            for s in self.statements.factors
            if not table.roles.is_prior(s)
        ]
        for condition, span in self.bounds:
            if not any(is_about(condition, variable) for variable in drawn):
                apply_condition(condition, solver, span)

    def _get_conditions(self, symbol: Symbol) -> list[tuple[Condition, Span]]:
        return [(condition, span) for condition, span in self.bounds if is_about(condition, symbol)]

    def _build_draft(self, statement: Draw | Density) -> Factor:
        variable = self.table.get_symbol(statement.variable)
        if isinstance(statement, Density) and statement.is_likelihood:
            priors = {self.table.symbols[name] for name in self.table.roles.priors}
            bounded = priors.union(filter(self._get_conditions, self.table.parameters))
            return build_likelihood_factor(statement, self.table, self.solver, bounded)
        if isinstance(statement, Density):
            stated = [] if self.table.roles.is_prior(statement) else self._get_conditions(variable)
            for condition, span in stated if statement.where else ():
                if isinstance(condition, Membership) and (
                    condition.bounds.values or condition.bounds.members
                ):
                    message = f"{get_name(variable)} already has a support"
                    raise DeriveError(message, span=span, hint=OBSERVED_VALUES_HINT)
            factor = self.typed.build_draft(statement, [condition for condition, _ in stated])
        else:
            factor = self._build_draw(statement, variable)
        validation.validate_free_axes(factor)
        return factor

    def _build_draw(self, statement: Draw, variable: Symbol) -> Factor:
        call = statement.distribution
        if isinstance(call, FamilyCall) and id(statement) in self.table.shapes.elementwise:
            call = _convert_to_scalar_normal(call)
        if isinstance(call, FamilyCall) and call.family.takes_arrays:
            return self.vectors.build_factor(variable, call, statement.span)
        spread = get_family_call(call).arguments[-1].node
        if get_family_call(call).family.gaussian and spread and get_identity_scale(spread):
            message = "the identity matrix I cannot be in the variance of a scalar"
            hint = "for a vector, write MVNormal(mu, v*I); for a regression, declare `matrix X`"
            raise DeriveError(message, span=spread.span, hint=hint)
        return self.scalars.build_factor(variable, call, statement.span)

    def _build_priors(self, statement: Draw | Density, factor: Factor) -> list[Factor]:
        if isinstance(statement, Density) and statement.wrappers:
            message = "a typed prior cannot be wrapped; state its range instead"
            raise DeriveError(message, span=statement.wrappers[0].span)
        bounds = get_prior_domain(factor, self.table.parameters)
        self.solver.constrain(
            factor.variable, bounds, factor.span, "its prior allows no other values"
        )
        return (
            self.typed.build_priors(statement, factor)
            if isinstance(statement, Density)
            else [factor]
        )

    def _build_likelihood(self, statement: Draw | Density, draft: Factor) -> Factor:
        solver, x = self.solver, draft.variable
        if statement.is_likelihood:
            return draft
        if isinstance(statement, Density):
            stated = set(filter(self._get_conditions, self.table.symbols.values()))
            factor = self.typed.build_likelihood(statement, draft, stated)
            if statement.wrappers:
                factor = self.scalars.wrap_typed_factor(factor, statement.wrappers)
                x = factor.variable
        else:
            factor = close_reachable_bounds(draft, solver.assumptions)
            for condition, span in self._get_conditions(x):
                validate_covers_support(factor, condition, span, solver.assumptions)
        bounds = solver.get_domain(x) if factor.support == draft.support else factor.support
        solver.ranges[x] = add_sign_bounds(bounds, factor.support, solver.assumptions)
        return factor


def _convert_to_scalar_normal(call: FamilyCall) -> FamilyCall:
    normal = get_family("Normal")
    nodes = (call.arguments[0].node, get_identity_scale(call.arguments[1].node))
    pairs = zip(normal.arguments, nodes, strict=True)
    return FamilyCall(
        normal, tuple(BoundArgument(a, a.conventions[0], node) for a, node in pairs), call.span
    )

"""Rewrites the search of one level as an ordinary search, with a sample and scalars of its own."""

from dataclasses import replace

from sympy import And, Basic, Eq, Expr, S, Symbol

from derive.codegen.lowering.optimization.problem import SearchProblem
from derive.codegen.lowering.scheduling import Schedule
from derive.codegen.lowering.sharing import depends_on
from derive.codegen.program import LevelSample, Sample
from derive.ir.axes import Axis, Count, Position
from derive.ir.domains import POSITIVE, REAL, Domain
from derive.ir.partition import Partition
from derive.ir.reductions import Reduce
from derive.ir.substitution import find_subscripts, get_free_axes
from derive.ir.variables import Gather, Indexed, Subscript, get_name
from derive.models.model import Factor


class Localizer:
    """Replaces each value that depends on the level by a local variable, and records its source.

    A value that is equal for all levels keeps its name, and `outer` computes it.
    """

    def __init__(self, outer: Schedule, partition: Partition, problem: SearchProblem) -> None:
        self._outer, self._partition, self._problem = outer, partition, problem
        self._rows: dict[Axis, Axis] = {}
        self._names: dict[Basic, str] = {}
        self._columns: dict[Axis, dict[Gather, Gather]] = {}
        self._inputs: dict[Symbol, Expr] = {}
        self._domains: dict[Symbol, Domain] = {}
        self._estimated: set[Symbol] = set()

    def localize_problem(self) -> SearchProblem:
        problem, localize = self._problem, self.localize
        objective = localize(problem.objective)
        ranges = {
            localize(key): self._localize_domain(each) for key, each in problem.ranges.items()
        }
        constraints = {localize(key): text for key, text in problem.constraints.items()}
        used = Basic(objective, *constraints, *(*(d.low, d.high) for d in ranges.values()))
        likelihood = tuple(
            self._localize_factor(each) for each in problem.likelihood if self._is_read(each)
        )
        # A parameter that only the likelihood holds is profiled out, so it has no value yet.
        parameters = tuple(
            each
            for each in map(localize, problem.parameters)
            if each in ranges or not depends_on(used, [each])
        )
        self._estimated = set(parameters)
        return replace(
            problem,
            objective=objective,
            ranges=ranges,
            constraints=constraints,
            labels={localize(key): label for key, label in problem.labels.items()},
            assumptions=problem.assumptions.assume(ranges=self._domains),
            simplexes=tuple(map(localize, problem.simplexes)),
            likelihood=likelihood,
            parameters=parameters,
        )

    def get_inputs(self) -> dict[Symbol, Expr]:
        return {
            key: value
            for key, value in self._inputs.items()
            if not depends_on(key, self._estimated)
        }

    def build_samples(self) -> tuple[LevelSample, ...]:
        return tuple(self._build_sample(rows) for rows in self._rows or [None])

    def localize(self, expr: Basic) -> Basic:
        if isinstance(expr, Indexed):
            return self._localize_entry(expr)
        if isinstance(expr, Position):
            return self._localize_position(expr)
        if isinstance(expr, Axis):
            return self._localize_rows(expr) if expr.parent in self._outer.samples else expr
        if isinstance(expr, Count | Reduce) and self._is_shared(expr):
            return self._outer.lower(expr)
        if isinstance(expr, Count):
            return self._localize_rows(expr.rows).size
        parts = tuple(map(self.localize, expr.args))
        return expr if parts == expr.args else expr.func(*parts)

    def _is_shared(self, expr: Basic) -> bool:
        """Return whether `expr` is one value for all levels, and is known before the search."""
        has_position = any(isinstance(each, Position) for each in find_subscripts(expr))
        is_rowwise = any(axis.parent in self._outer.samples for axis in get_free_axes(expr))
        return not (has_position or is_rowwise or depends_on(expr, self._problem.parameters))

    def _is_read(self, factor: Factor) -> bool:
        """Return whether `factor` is on rows of the level, with no plate inside its density."""
        is_read = (
            factor.plate is not None and self._partition.specialize(factor.plate) in self._rows
        )
        return is_read and not factor.density.has(Reduce)

    def _localize_factor(self, factor: Factor) -> Factor:
        def convert(expr: Basic) -> Basic:
            return self.localize(self._partition.specialize(expr))

        return replace(
            factor,
            variable=convert(factor.variable),
            distribution=factor.distribution.map_expressions(convert),
            density=convert(factor.density),
            plates=(convert(factor.plate),),
        )

    def _localize_domain(self, domain: Domain) -> Domain:
        return replace(domain, low=self.localize(domain.low), high=self.localize(domain.high))

    def _localize_rows(self, rows: Axis) -> Axis:
        if rows not in self._rows:
            size = Symbol(self._outer.names.make_unique("level_size"))
            self._rows[rows], self._columns[rows] = Axis(rows.letter, size), {}
            self._domains[size] = POSITIVE
        return self._rows[rows]

    def _localize_position(self, position: Position) -> Symbol:
        symbol = Symbol(self._get_local_name(position.axis, position.letter))
        self._inputs[symbol] = position.axis
        return symbol

    def _get_local_name(self, source: Basic, stem: str) -> str:
        if source not in self._names:
            self._names[source] = self._outer.names.make_unique(f"level_{stem}")
        return self._names[source]

    def _localize_entry(self, entry: Indexed) -> Symbol:
        """Drop the subscripts that the level fixes, and keep those that vary within it."""
        first = entry.subscripts[0]
        rows = first if isinstance(first, Axis) and first.parent in self._outer.samples else None
        varying = [each for each in entry.subscripts if not _is_fixed(each)]
        subscripts = [self.localize(each) for each in varying]
        if rows is None and len(varying) == len(entry.subscripts):
            return Gather(entry.base, *subscripts)
        # The source has one placeholder axis for each varying subscript, whatever that is.
        placeholders = [Axis(f"slot{k}", 1) for k in range(len(varying))]
        pending = iter([rows.parent, *placeholders[1:]] if rows else placeholders)
        source_subscripts = (
            each if _is_fixed(each) else next(pending) for each in entry.subscripts
        )
        source = self._partition.generalize(Gather(entry.base, *source_subscripts, lag=entry.lag))
        name = self._get_local_name(Basic(source, *filter(None, [rows])), get_name(entry))
        if rows is None:
            self._inputs[Gather(name, *placeholders) if varying else Symbol(name)] = source
        else:
            self._columns[rows][Gather(name, subscripts[0], *placeholders[1:])] = source
        local = Gather(name, *subscripts) if varying else Symbol(name)
        self._domains[local] = _keep_numeric_bounds(self._problem.assumptions.get_domain(entry))
        return local

    def _build_sample(self, rows: Axis | None) -> LevelSample:
        selections = rows.selections if rows else ()
        labels = {
            each.level.axis: each.label for each in selections if isinstance(each.level, Position)
        }
        literals = [
            Eq(label, level, evaluate=False)
            for label, level, _ in selections
            if isinstance(level, int)
        ]
        local_rows = (
            self._rows[rows] if rows else Axis("row", self._outer.names.make_unique("level_size"))
        )
        columns = self._columns[rows] if rows else {}
        columns = columns or {
            Gather(self._outer.names.make_unique("placeholder"), local_rows): S.Zero
        }
        unlabelled = (axis for axis in self._partition.axes if axis not in labels)
        return LevelSample(
            sample=Sample(local_rows, tuple(columns)),
            source=rows.parent if rows else None,
            axes=(*([rows.parent] if rows else []), *unlabelled),
            codes=tuple(labels.get(axis, axis) for axis in self._partition.axes),
            values=tuple(columns.values()),
            condition=And(*literals) if literals else None,
        )


def _is_fixed(subscript: Subscript) -> bool:
    return isinstance(subscript, int) or not get_free_axes(subscript)


def _keep_numeric_bounds(domain: Domain) -> Domain:
    low = domain.low if domain.low.is_number else REAL.low
    return replace(domain, low=low, high=domain.high if domain.high.is_number else REAL.high)

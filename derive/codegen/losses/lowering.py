"""From the derivation of a loss to the program that computes it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import Add, And, Basic, Eq, Expr, Float, Mul, Piecewise, S, Symbol

from derive.algebra.differentiation import compute_gradient
from derive.algebra.rewrites.formulas import guard_zero_logs, stabilize
from derive.algebra.rewrites.gammas import expand_multinomial_kernel
from derive.algebra.rewrites.logarithms import LogRewriter
from derive.algebra.rewrites.products import ProductRewriter
from derive.algebra.rewrites.weights import guard_zero_weights
from derive.codegen.losses import rewriting
from derive.codegen.losses.masking import BranchMasks
from derive.codegen.lowering.estimator import build_signature
from derive.codegen.lowering.inputs import (
    build_array_checks,
    build_input_checks,
    build_requirement_check,
)
from derive.codegen.lowering.segments import extend_to_all_rows
from derive.codegen.lowering.sharing import extract_subexpressions
from derive.codegen.names import Names
from derive.codegen.program import Check, Let, Sample
from derive.estimation.losses import LossDerivation, Term
from derive.estimation.objective import collect_assumptions, collect_constraints
from derive.ir.axes import Axis, Count
from derive.ir.reductions import Mahalanobis, ReduceProduct
from derive.ir.substitution import get_free_axes, substitute, substitute_variables
from derive.ir.variables import Gather, contains_variable, get_name, iter_references
from derive.models.variable import Role

# The rows of a term without a sample: a prior, or vectors of counts.
ROWS = Axis("row", "rows")
_TOLERANCE = Float(1e-4)  # Wide enough for a softmax in single precision.


class Derivative(NamedTuple):
    """The derivative of each row's loss with respect to `variable`, along the rows and `axes`.

    `variable` is `parameter`, or a linear function of it that varies by row: `mu[g_i]` or `X_i W`.
    """

    parameter: Symbol
    variable: Expr
    value: Expr
    axes: tuple[Axis, ...]


@dataclass(frozen=True)
class Summand:
    """The loss of each row of one term, after the `lets` that it reads."""

    rows: Axis
    is_prior: bool
    lets: tuple[Let, ...]
    value: Expr
    derivatives: tuple[Derivative, ...]


class LossLowering:
    """`program` takes the parameters as constants. Its steps are the checks that follow the
    alignment of a series, and `input_checks` are those that precede it."""

    def __init__(self, derivation: LossDerivation, reserved: Collection[str]) -> None:
        self.derivation = derivation
        self.model = model = derivation.model
        inputs = (*model.data, *model.parameters, *model.constants)
        self.samples = tuple(dict.fromkeys(map(_get_rows, derivation.observations)))
        axes = set(self.samples).union(*map(get_free_axes, inputs))
        self.sizes = sorted({axis.size for axis in axes if axis.size.is_Symbol}, key=str)
        self.names = Names([*map(get_name, (*inputs, *self.sizes))], reserved)
        self._logs = LogRewriter(collect_assumptions(model, interior=False))
        self._products = ProductRewriter(self._logs)
        self._shared = self._find_shared_parameters()
        # These get a first axis, of length 1 or with a row for each observation.
        vectors = (array for array in model.data if array.subscripts[0] not in self.samples)
        self.batched = set(map(get_name, (*vectors, *model.parameters))) - self._shared
        self.input_checks, checks = self._build_checks()
        signature = build_signature(model)
        self.program = replace(
            signature,
            constants=(*model.parameters, *model.constants),
            samples=(*signature.samples, Sample(ROWS, ())),
            steps=tuple(checks),
            names=self.names,
        )

    def find_sample(self, parameter: Symbol) -> Axis | None:
        """Return the sample for whose observations `parameter` may have rows, if there is one."""
        terms = (t for t in self.derivation.observations if contains_variable(t.value, parameter))
        samples = set(map(_get_rows, terms))
        return samples.pop() if len(samples) == 1 else None

    def iter_summands(self, with_gradient: bool, masked: bool = False) -> Iterator[Summand]:
        """Yield each term. `masked` prepares it for automatic differentiation."""
        for term in (*self.derivation.observations, *self.derivation.priors):
            yield self._lower_term(term, term.parameters if with_gradient else (), masked)

    def _find_shared_parameters(self) -> set[str]:
        """Return the parameters that have just their declared axes: matrices, parameters of levels
        and those that are declared for each observation."""
        model = self.model
        parts = Basic(*(*(f.density, f.support.low, f.support.high) for f in model.likelihood))
        indexed = {entry.base for entry in iter_references(parts) if entry.labels}
        sizes = {axis.size for axis in self.samples}
        sizes.update(axis.size for axis in model.labels.values() if indexed)
        return {
            each.base
            for each in model.parameters
            if isinstance(each, Gather)
            if each.base in indexed or each.axes[1:] or any(a.size in sizes for a in each.axes)
        }

    def _build_checks(self) -> tuple[list[Check], list[Check]]:
        model = self.model
        without_data = replace(model.replace_variables(Role.OBSERVED, ()), requirements=())
        as_known = without_data.replace_variables(Role.CONSTANT, model.parameters)
        data_checks = list(build_input_checks(model))
        labels = set(map(get_name, model.labels))
        data_checks.sort(key=lambda each: not (each.subject and get_name(each.subject) in labels))
        checks = [
            *data_checks,
            *build_input_checks(as_known),
            *build_array_checks(model.simplexes, model.covariances, _TOLERANCE),
            *(build_requirement_check(relation, model) for relation in collect_constraints(model)),
        ]
        early: list[Check] = []
        late: list[Check] = []
        for check in dict.fromkeys(checks):
            # A batch may lack a level, and lagged values are checked as part of their series.
            if not (check.holds.atoms(Count) or getattr(check.subject, "lag", 0)):
                is_lagged = any(entry.lag for entry in iter_references(check.holds))
                is_early = check in data_checks and not is_lagged
                (early if is_early else late).append(self._add_row_axis(check))
        return early, late

    def _add_row_axis(self, check: Check) -> Check:
        holds, subject = extend_to_all_rows(check.holds), check.subject
        rows = next((axis for axis in self.samples if axis in get_free_axes(holds)), ROWS)
        if subject is not None:
            subject = substitute(subject, {axis: axis.parent for axis in get_free_axes(subject)})
            subject = rewriting.add_row_axis(subject, self.batched, rows)
        holds = rewriting.add_row_axis(holds, self.batched, rows)
        return replace(check, holds=holds, subject=subject)

    def _stabilize_term(self, term: Term) -> Expr:
        """Return the negative log density. That of scalar factors is taken from their densities,
        whose structure shows which terms cancel."""
        densities = [factor.density for factor in term.factors if factor.plate == term.rows]
        if len(densities) == len(term.factors) and not Mul(*densities).has(
            ReduceProduct, Mahalanobis
        ):
            return -Add(*map(self._logs.rewrite_log, densities))
        value = rewriting.gather_at_labels(term.value, self._shared, self.batched)
        value = stabilize(value, self._logs.assumptions)
        if len(term.factors) == 1 and densities:
            value = -expand_multinomial_kernel(densities[0], -value, self._logs)
        return self._logs.rewrite(value)

    def _differentiate(
        self, value: Expr, rows: Axis, parameters: tuple[Symbol, ...]
    ) -> Iterator[Derivative]:
        """Yield the derivatives of `value`, none of which has an entry for every row and level."""
        shared = {get_name(each): each for each in parameters if get_name(each) in self._shared}
        variables = rewriting.find_row_variables(value, shared, rows)
        placeholders = {}
        for number, variable in enumerate(variables):
            axes, name = sorted(get_free_axes(variable) - {rows}, key=str), f"<row {number}>"
            placeholders[variable] = Gather(name, *axes) if axes else Symbol(name)
        value = value.xreplace(placeholders)
        originals = {placeholder: variable for variable, placeholder in placeholders.items()}
        targets = [(p, p, p) for p in parameters if contains_variable(value, p)]
        targets += [(shared[name], each, placeholders[each]) for each, name in variables.items()]
        for parameter, variable, symbol in targets:
            derivative = substitute_variables(compute_gradient(value, symbol), originals)
            yield Derivative(parameter, variable, derivative, getattr(symbol, "axes", ()))

    def _lower_term(self, term: Term, parameters: tuple[Symbol, ...], masked: bool) -> Summand:
        rows, assumptions = _get_rows(term), self._logs.assumptions
        value = self._stabilize_term(term)
        selections = term.rows.selections if term.rows else ()
        if selections:
            value = substitute(value, {term.rows: rows})
        derivatives = list(self._differentiate(value, rows, parameters))
        outputs = [value, *(each.value for each in derivatives)]
        outputs = [guard_zero_weights(e, term.parameters, assumptions) for e in outputs]
        outputs = list(map(self._products.rewrite, outputs))
        outputs[0] = guard_zero_logs(outputs[0], assumptions)
        outputs[1:] = map(rewriting.factor_exponential_differences, outputs[1:])
        lets, outputs = rewriting.name_matrix_products(outputs, self._shared, rows, self.names)
        outputs = [
            rewriting.add_row_axis(rewriting.select_labels(e), self.batched, rows) for e in outputs
        ]
        shifts, outputs = rewriting.shift_logits(outputs, self.names)
        lets += shifts
        if selections:
            is_selected = And(*(Eq(label, level, evaluate=False) for label, level, _ in selections))
            outputs = [Piecewise((each, is_selected), (S.Zero, True)) for each in outputs]
        if masked:
            masks = BranchMasks(self.names, (*self.model.data, *self.model.constants, *self.sizes))
            outputs = list(map(masks.apply, outputs))
            lets += masks.lets
        common, (loss, *values) = extract_subexpressions(outputs, self.names)
        pairs = zip(derivatives, values, strict=True)
        lowered = tuple(derivative._replace(value=each) for derivative, each in pairs)
        return Summand(rows, term in self.derivation.priors, (*lets, *common), loss, lowered)


def _get_rows(term: Term) -> Axis:
    return term.rows.parent if term.rows else ROWS

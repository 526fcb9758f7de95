"""The negative log density of each factor: what one observation, or one prior, adds to a loss."""

from dataclasses import dataclass

from sympy import Add, Expr, Mul, Symbol

from derive.algebra.labels import simplify_label_sums
from derive.algebra.logs import take_log
from derive.algebra.rewrites.logistic import rewrite_in_logits
from derive.algebra.sums import reduce_sums
from derive.estimation.objective import collect_assumptions
from derive.ir.axes import Axis
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, contains_variable
from derive.models.model import Factor, Model


@dataclass(frozen=True)
class Term:
    """The factors of one sample, or one prior, with their negative log density."""

    factors: tuple[Factor, ...]
    rows: Axis | None  # None for a prior, and for one draw of a whole vector.
    value: Expr
    parameters: tuple[Symbol, ...]  # Those that it holds.

    @property
    def essential(self) -> Expr:
        """The value, less the terms that no parameter changes."""
        terms = Add.make_args(self.value)
        return Add(*(t for t in terms if any(contains_variable(t, p) for p in self.parameters)))

    @property
    def scale(self) -> Expr:
        """The constant factor, if the essential part is one product."""
        factors = () if self.essential.is_Add else Mul.make_args(self.essential)
        return Mul(*(f for f in factors if _is_constant(f, self.parameters)))


def build_observation_terms(model: Model) -> tuple[Term, ...]:
    """One for each sample. Paired variables are one observation."""
    samples = dict.fromkeys(factor.plate for factor in model.likelihood)
    groups = (
        tuple(factor for factor in model.likelihood if factor.plate == rows) for rows in samples
    )
    return tuple(_build_term(model, factors, factors[0].plate) for factors in groups)


def build_prior_terms(model: Model) -> tuple[Term, ...]:
    return tuple(_build_term(model, (factor,), None) for factor in model.priors)


def _build_term(model: Model, factors: tuple[Factor, ...], rows: Axis | None) -> Term:
    assumptions = collect_assumptions(model)
    logs = ((take_log(factor.density, assumptions), factor.plate) for factor in factors)
    whole = Add(*(ReduceSum(each, axis) if axis and axis != rows else each for each, axis in logs))
    terms = Add.make_args(simplify_label_sums(reduce_sums(rewrite_in_logits(whole), ())))
    value = -Add(*(Mul(*term.as_coeff_Mul()) for term in terms))  # Opens (s + log 2π)/2.
    return Term(
        factors, rows, value, tuple(p for p in model.parameters if contains_variable(value, p))
    )


def _is_constant(factor: Expr, parameters: tuple[Symbol, ...]) -> bool:
    varies = any(contains_variable(factor, parameter) for parameter in parameters)
    return not varies and not factor.has(Gather)

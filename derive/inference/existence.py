"""Prove that almost every sample has an estimate, without which it has no exact moments."""

from collections.abc import Iterator

from sympy import Add, And, Basic, Dummy, Expr, Ge, Gt, Ne, Or, S
from sympy.core.relational import Relational

from derive.algebra.assumptions import get_slack
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions
from derive.derivation import Derivation
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions
from derive.inference.components import Component
from derive.ir.reductions import Determinant, Reduce, ReduceMax, ReduceMin, ReduceSum
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Model


def find_existence_conditions(
    derivation: Derivation, component: Component
) -> tuple[Basic, ...] | None:
    """Return conditions on the constants under which `component` almost surely has an estimate.

    Return None if no such conditions can be proved.
    """
    prover, estimates = (
        _ExistenceProver(component.level or component.model),
        inline_estimates(derivation),
    )
    required = (each.holds for each in derivation.conditions if each.kind != "unique")
    inlined = (component.specialize(substitute_variables(each, estimates)) for each in required)
    return prover.prove(And(*inlined, evaluate=False))


class _ExistenceProver:
    def __init__(self, model: Model) -> None:
        self._model = model
        variables = [
            (factor.variable, factor.plate) for factor in self._model.likelihood if factor.plate
        ]
        self._assumptions = collect_assumptions(self._model).assume(
            *(Ge(x, ReduceMin(x, index), evaluate=False) for x, index in variables),
            *(Ge(ReduceMax(x, index), x, evaluate=False) for x, index in variables),
        )
        self._factors = {get_name(factor.variable): factor for factor in self._model.likelihood}

    def prove(self, condition: Basic) -> tuple[Basic, ...] | None:
        """Return what the constants must satisfy for `condition` to hold almost surely."""
        if not self._find_random_names(condition):
            return None if condition is S.false else ()
        if isinstance(condition, And | Or):
            results = [self.prove(operand) for operand in condition.args]
            proved = [result for result in results if result is not None]
            if isinstance(condition, Or):
                return min(proved, key=len, default=None)
            return sum(proved, ()) if len(proved) == len(results) else None
        if self._assumptions.can_prove(condition):
            return ()
        # A non-constant analytic function of continuous data is zero with probability 0.
        factors = (self._factors[name] for name in self._find_random_names(condition))
        is_continuous = not any(factor.support.discrete for factor in factors)
        if isinstance(condition, Ne):
            return () if is_continuous else None
        if not isinstance(condition, Relational) or condition.rel_op == "==":
            return None
        slack, is_strict = get_slack(condition)
        is_non_negative = isinstance(slack, Determinant) or self._assumptions.is_non_negative(slack)
        if is_continuous and is_non_negative:
            return ()
        return self._prove_worst_case(slack, is_strict and not is_continuous)

    def _find_random_names(self, expr: Basic) -> set[str]:
        return {get_name(symbol) for symbol in expr.free_symbols} & self._factors.keys()

    def _prove_worst_case(self, slack: Expr, is_strict: bool) -> tuple[Basic, ...] | None:
        """Bound a `slack` that is linear in statistics by moving each to a bound of its range."""
        if self._is_trial_count(slack):
            return ()
        variables = {statistic: Dummy() for statistic in self._find_statistics(slack)}
        worst = linear = slack.xreplace(variables)
        for statistic, variable in variables.items():
            coefficient = differentiate(linear, variable)
            bounds = self._assumptions.get_domain(statistic)
            if contains_any(coefficient, variables.values()):
                return None
            if self._assumptions.is_non_negative(coefficient) and bounds.bounded_below:
                worst = worst.xreplace({variable: bounds.low})
            elif self._assumptions.is_non_positive(coefficient) and bounds.bounded_above:
                worst = worst.xreplace({variable: bounds.high})
            else:
                return None
        worst = combine_fractions(worst, None)
        condition = (Gt if is_strict else Ge)(worst, 0, evaluate=False)
        if self._assumptions.can_prove(condition):
            return ()
        is_refuted = self._assumptions.is_non_positive(worst)
        return None if is_refuted or contains_any(worst, self._model.parameters) else (condition,)

    def _is_trial_count(self, expr: Expr) -> bool:
        """Whether `expr` is the sum of multinomial counts, which the design fixes."""
        for factor in self._model.likelihood:
            if factor.plate is None and isinstance(counts := factor.variable, Gather):
                axis = counts.axes[0]
                cells = range(axis.size) if axis.size.is_Integer else ()
                if expr in (
                    ReduceSum(counts, axis),
                    Add(*(counts.replace_axis(axis, k) for k in cells)),
                ):
                    return True
        return False

    def _find_statistics(self, expr: Basic) -> Iterator[Expr]:
        if isinstance(expr, Reduce | Gather):
            if self._find_random_names(expr):
                yield expr
        else:
            for operand in expr.args:
                yield from self._find_statistics(operand)

"""The side conditions of a strategy: each is proved, or else stated as a `Condition`."""

from collections.abc import Iterable

from sympy import Add, Basic, Eq, Expr, Ge, Gt, Mul, Or, Symbol, log
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.evaluation import evaluate_float
from derive.algebra.rational import factorize, is_negative
from derive.derivation import Condition, ConditionKind
from derive.display import Math, Relation, Sentence
from derive.errors import NoMaximum
from derive.estimation.problem import Problem
from derive.estimation.score import drop_signed_factors
from derive.ir.reductions import ReduceMax, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any
from derive.printing.text import format_text

IMPOSSIBLE = "no admissible parameter value could have produced these data"


class NotApplicableError(Exception):
    """The strategy does not apply after all."""


class SideConditions:
    """The conditions of one solution. Each is assumed while the next is examined."""

    def __init__(self, problem: Problem, *block: Symbol) -> None:
        self.problem = problem
        self.block = block
        self.assumptions = problem.assumptions
        self.others = problem.get_other_unknowns(*block)
        self.conditions: tuple[Condition, ...] = ()
        self.constraints: tuple[Basic, ...] = ()

    def require_positive(
        self, expr: Expr, kind: ConditionKind, otherwise: Sentence, strict: bool = True
    ) -> None:
        """Require `expr` to be positive, or not negative.

        One that holds other unknowns would restrict the profile, unless it can fail only at zero.
        """
        relation = build_inequality(expr, self.assumptions, strict)
        if self.assumptions.can_prove(relation):
            # The assumptions keep other unknowns off their bounds, but their estimates may
            # attain those bounds.
            ranges = {p: self.problem.model.get_domain(p) for p in self.others if expr.has(p)}
            if not (strict and ranges) or (
                closed := self.assumptions.assume(ranges=ranges)
            ).is_positive(expr):
                return
            relation = build_inequality(expr, closed)
        elif contains_any(relation, self.others) and not self.assumptions.is_non_negative(
            get_slack(relation)[0]
        ):
            raise NotApplicableError
        self.add(relation, kind, otherwise)

    def require_feasible(self, expr: Expr, otherwise: Sentence, strict: bool) -> None:
        """Require that the slack `expr` between two bounds is positive, or not negative.

        The assumptions about the block presuppose this, so they cannot be used to prove it.
        """
        relations = (r for r in self.assumptions.relations if not contains_any(r, self.block))
        assumptions = Assumptions(self.assumptions.ranges, relations)
        relation = build_inequality(expr, assumptions, strict)
        if assumptions.can_prove(relation):
            return
        # No strategy can use a constraint on an extreme of an unknown, so it is tested afterwards.
        extremes = Basic(*relation.atoms(ReduceMax, ReduceMin))
        if contains_any(relation, self.others) and not contains_any(extremes, self.others):
            self.constraints += (relation,)
        else:
            self.add(relation, "exists", otherwise)

    def add(
        self, holds: Basic, kind: ConditionKind, otherwise: Sentence, statement: Math | None = None
    ) -> None:
        """Add the condition `holds`. It is displayed as `statement`, if that is given."""
        shown = self.problem.add_hats(holds if statement is None else statement)
        self.conditions += (Condition(holds, kind, t"{shown}", otherwise),)
        self.assumptions = self.assumptions.assume(holds)

    def describe_divergence(self, parameter: Symbol, end: Expr) -> Sentence:
        """Describe an objective whose supremum is a limit as `parameter` tends to `end`."""
        return t"the {self.problem.noun} keeps rising as {Relation(parameter, end, '->')}"

    def describe_undetermined(self, parameter: Symbol) -> Sentence:
        return t"these data do not determine {parameter}"


def build_inequality(expr: Expr, assumptions: Assumptions, strict: bool = True) -> Relational:
    """`expr > 0` as a person would write it: no needless factors, and no minus signs."""
    core = drop_signed_factors(factorize(expr), None, assumptions)
    terms = Add.make_args(expr if core is None else core)
    left = Add(*(term for term in terms if term.as_coeff_Mul()[0] > 0))
    right = Add(*(Mul(-1, term) for term in terms if is_negative(term)))
    relation = (Gt if strict else Ge)(left, right, evaluate=False)
    return relation.reversed if left.is_Number else relation


def require_possible_data(log_likelihood: Expr, problem: Problem) -> tuple[Condition, ...]:
    """A term x log t, which holds no parameter, needs t > 0 wherever x is not 0."""
    side_conditions = SideConditions(problem)
    for term in (*Add.make_args(total.body) for total in log_likelihood.atoms(ReduceSum)):
        logs = [factor for factor in Mul.make_args(term) if isinstance(factor, log)]
        if len(logs) != 1 or contains_any(term, problem.model.parameters):
            continue
        inside, weight = logs[0].args[0], (term / logs[0]).as_coeff_Mul()[1]
        if (
            inside.is_Symbol
            and get_free_axes(weight)
            and not problem.assumptions.is_positive(inside)
        ):
            holds = Or(Gt(inside, 0, evaluate=False), Eq(weight, 0, evaluate=False))
            side_conditions.add(holds, "valid", IMPOSSIBLE)
    return side_conditions.conditions


def reject_unsatisfiable(conditions: Iterable[Condition]) -> None:
    for condition in conditions:
        if condition.kind == "exists" and evaluate_float(condition.holds, {}) == 0:
            raise build_no_maximum_error(condition.otherwise)


def build_no_maximum_error(why: Sentence) -> NoMaximum:
    return NoMaximum(f"the model has no maximum: {format_text(why)}")

"""The derivative of the objective in one parameter, reduced to what decides its sign."""

from collections.abc import Collection
from functools import cached_property

from sympy import Add, Expr, Mul, S, Symbol

from derive.algebra.assumptions import MINUS, PLUS, Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import Factored, combine_fractions, factorize, multiply_factors
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs
from derive.algebra.sums import hoist_from_sums, reduce_sums
from derive.ir.axes import Axis
from derive.ir.functions import Sigmoid
from derive.ir.reductions import ReduceSum
from derive.ir.variables import contains_any


class Score:
    """One derivative in three forms, each worked out when it is first asked for."""

    def __init__(
        self,
        objective: Expr,
        parameter: Symbol,
        assumptions: Assumptions,
        samples: Collection[Axis],
    ) -> None:
        self.parameter = parameter
        self.assumptions = assumptions
        self.samples = samples
        self.raw = differentiate(objective, parameter)

    @cached_property
    def freed(self) -> Expr:
        """With the parameter moved out of the sums."""
        terms = Add.make_args(_merge_sigmoids(self.raw))
        return Add(
            *(
                _hoist_parameter(term, self.parameter, self.assumptions, self.samples)
                for term in terms
            )
        )

    @cached_property
    def core(self) -> Expr | None:
        """Over one denominator and less its factors of known sign: it has the derivative's sign."""
        return drop_signed_factors(
            factorize(self.freed, {self.parameter}), self.parameter, self.assumptions
        )


def drop_signed_factors(
    whole: Factored, parameter: Symbol | None, assumptions: Assumptions
) -> Expr | None:
    """Drop the factors whose sign is known. None if a denominator may change sign."""
    if whole.coefficient == 0:
        return S.Zero
    sign, kept = (1 if whole.coefficient > 0 else -1), []
    for base, power in whole.powers.items():
        moves = contains_any(base, {parameter})
        # The only numerator that moves is the one being solved: trying to prove its sign is wasted.
        sole = (
            moves and base.is_Add and power > 0 and _count_varying_numerators(whole, parameter) == 1
        )
        signs = assumptions.get_evident_signs(base) if sole else assumptions.get_signs(base)
        signs = signs - {0} if power < 0 else signs
        if signs in (PLUS, MINUS) or (power < 0 and power % 2 == 0):
            sign *= -1 if signs == MINUS and power % 2 else 1
        elif power < 0 and moves:
            return None
        else:
            kept.append(base ** abs(power))
    return Mul(sign, *kept)


def _count_varying_numerators(whole: Factored, parameter: Symbol | None) -> int:
    return sum(k > 0 and b.is_Add and contains_any(b, {parameter}) for b, k in whole.powers.items())


def _hoist_parameter(
    term: Expr, parameter: Symbol, assumptions: Assumptions, samples: Collection[Axis]
) -> Expr:
    """A sum in a denominator or a function stays whole: opening it would not help to solve."""
    factors = Mul.make_args(term)
    opened = (
        hoist_from_sums(f, {parameter}, assumptions) if isinstance(f, ReduceSum | Add) else f
        for f in factors
    )
    freed = reduce_sums(multiply_factors(*opened), samples)
    return term if freed == term else combine_fractions(freed, {parameter})


def _merge_sigmoids(expr: Expr) -> Expr:
    """Write sigmoid(−z) as 1 − sigmoid(z), and gather the two, so that they can cancel."""
    if not expr.has(Sigmoid):
        return expr
    terms = Add.make_args(normalize_sigmoid_signs(expr))
    bodies: dict[Axis, list[Expr]] = {}
    others: list[Expr] = []
    loose: list[Expr] = []
    for term in terms:
        sums = [f for f in Mul.make_args(term) if isinstance(f, ReduceSum) and f.has(Sigmoid)]
        if len(sums) == 1:
            bodies.setdefault(sums[0].axis, []).append(term / sums[0] * sums[0].body)
        else:
            (loose if term.has(Sigmoid) else others).append(term)
    others.append(combine_fractions(Add(*loose)))
    return Add(
        *others,
        *(ReduceSum(combine_fractions(Add(*parts)), index) for index, parts in bodies.items()),
    )

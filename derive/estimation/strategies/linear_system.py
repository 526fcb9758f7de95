"""Two or three parameters in which the objective is jointly quadratic: the normal equations."""

from collections.abc import Iterator

from sympy import Add, Expr, Matrix, Mul, S, Symbol

from derive.algebra.matrices import compute_determinant
from derive.algebra.rational import find_common_factors
from derive.algebra.sums import hoist_from_sums, separate
from derive.derivation import ClosedFormStage, Step
from derive.display import Math, Relation, WithNames, list_phrases
from derive.estimation.analysis.conditions import SideConditions
from derive.estimation.analysis.forms import select_scalars
from derive.estimation.problem import Problem, Solution
from derive.ir.domains import REAL
from derive.ir.reductions import ReduceSum
from derive.ir.variables import contains_any

MAX_BLOCK_SIZE = 3
# A determinant this small beside its diagonal is rounding error: the covariates are collinear.
_RESOLUTION = S.One / 10**10


def solve_linear_system(problem: Problem, parameter: Symbol) -> Solution | None:
    block = tuple(
        unknown
        for unknown in problem.unknowns
        if unknown in select_scalars(problem.unknowns)
        and problem.model.get_domain(unknown) == REAL
        and not problem.is_constrained(unknown)
    )
    if not 2 <= len(block) <= MAX_BLOCK_SIZE or parameter != block[0]:
        return None
    rows = [_build_row(problem, unknown, block) for unknown in block]
    if None in rows:
        return None
    system = _cancel_common_factor(Matrix(rows), problem)
    right, left = system[:, 0], -system[:, 1:]
    side_conditions = SideConditions(problem, *block)
    if any(contains_any(entry, side_conditions.others) for entry in system) or not system.has(
        ReduceSum
    ):
        return None
    # An intercept is eliminated first instead, which centres the others and keeps their digits.
    if not problem.model.priors and not all(entry.has(ReduceSum) for entry in left.diagonal()):
        return None
    unknowns = list_phrases(block)
    otherwise = t"these data do not determine {unknowns} separately"
    names = _name_statistics(system)
    for size in range(1, len(block) + 1):
        submatrix = left[:size, :size]
        minor = compute_determinant(submatrix)
        if not side_conditions.assumptions.is_positive(minor):
            floor = _RESOLUTION * Mul(*submatrix.diagonal()) if size > 1 else S.Zero
            side_conditions.add(
                minor > floor, "valid", otherwise, WithNames(Relation(minor, 0, ">"), names)
            )
    values = [_apply_cramers_rule(left, right, index) for index in range(len(block))]
    reason = t"The objective is a strictly concave quadratic in {unknowns}."

    def explain() -> Iterator[Step]:
        definitions = tuple(Relation(name, value) for value, name in names.items())
        yield Step("Statistics", "Name the sums of squares and products.", definitions)
        sides = zip(left * Matrix(block), right, strict=True)
        lines = tuple(WithNames(Relation(a, b), names) for a, b in sides)
        text = t"Setting the derivatives in {unknowns} to zero gives a linear system."
        yield Step("Normal equations", text, lines)
        yield Step("Maximum", t"{reason} The solution of the system is its global maximum.")

    pairs = list(zip(block, values, strict=True))
    results = {
        unknown: (problem.add_hats(WithNames(Relation(unknown, value), names)),)
        for unknown, value in pairs
    }
    stages = tuple(ClosedFormStage(unknown, value) for unknown, value in pairs)
    return Solution(stages, explain, reason, side_conditions.conditions, results=results)


def _build_row(problem: Problem, unknown: Symbol, block: tuple[Symbol, ...]) -> list[Expr] | None:
    """The score as its constant and its coefficients."""
    freed = problem.reduce_sums(
        hoist_from_sums(problem.score(unknown).raw, block, problem.assumptions)
    )
    terms = separate(freed, block, problem.assumptions)
    if not set(terms) <= {S.One, *block} or unknown not in terms:
        return None
    return [terms.get(key, S.Zero) for key in (S.One, *block)]


def _cancel_common_factor(system: Matrix, problem: Problem) -> Matrix:
    terms = [term for entry in system for term in Add.make_args(entry) if term != 0]
    scale = Mul(
        *(
            factor
            for factor in find_common_factors(terms)
            if problem.assumptions.is_positive(factor)
        )
    )
    return system.applyfunc(lambda entry: Add(*(term / scale for term in Add.make_args(entry))))


def _apply_cramers_rule(left: Matrix, right: Matrix, index: int) -> Expr:
    replaced = left.copy()
    replaced[:, index] = right
    return compute_determinant(replaced) / compute_determinant(left)


def _name_statistics(system: Matrix) -> dict[Expr, Math]:
    names: dict[Expr, Math] = {}
    for row in range(system.rows):
        for column in [*range(1, system.cols), 0]:
            sums = system[row, column].atoms(ReduceSum)
            outermost = sums.difference(names, *(each.body.atoms(ReduceSum) for each in sums))
            for count, statistic in enumerate(sorted(outermost, key=str), 1):
                suffix = f"_{count}" * (len(outermost) > 1)
                names[statistic] = Symbol(f"S_{row + 1}{column}{suffix}")
    return names

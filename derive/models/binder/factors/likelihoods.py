"""The factor of a likelihood or a log-likelihood that is typed as a formula."""

from collections.abc import Collection

from sympy import Expr, Mul, S, Symbol, exp

from derive.display import ELL, Call, Relation
from derive.distributions.typed import Typed
from derive.errors import DeriveError, Span
from derive.ir.domains import NON_NEGATIVE, POSITIVE, REAL
from derive.ir.variables import contains_any
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.factors.scalars import require_real
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.statements import Density
from derive.models.model import PLACEHOLDER, Factor


def build_likelihood_factor(
    statement: Density, table: SymbolTable, solver: DomainSolver, bounded: Collection[Symbol]
) -> Factor:
    """`bounded` holds the parameters that have a stated range or a prior."""
    for use in table.scope.get_uses(statement):
        if table.scope.get_spelling(use).subscripts:
            hint = "write a name for each statistic, or give the density of one observation"
            raise DeriveError("a typed likelihood cannot index data", span=use.span, hint=hint)
    body, span = table.reader.read(statement.body), statement.span
    require_real(body, solver, span)
    is_log = statement.head.name == "ell"
    if not is_log:
        _require_positive(body, solver, bounded, span)
    density = exp(body, evaluate=False) if is_log else body
    head = ELL if is_log else Symbol("L")
    parameters = map(table.get_symbol, statement.given)
    return Factor(
        PLACEHOLDER,
        Typed(PLACEHOLDER, density, REAL),
        density,
        REAL,
        (),
        Relation(Call(head, *parameters), body),
        t"described by the {'log-likelihood' if is_log else 'likelihood'} {head}",
        span,
    )


def _require_positive(
    body: Expr, solver: DomainSolver, bounded: Collection[Symbol], span: Span
) -> None:
    """Narrow the parameters to where each factor of `body` is positive, if that is evident."""
    powers = [factor.as_base_exp() for factor in Mul.make_args(body)]
    if body.as_coeff_Mul()[0] < 0:
        powers = [(body, S.One)]
    solver.solve()
    powers = [
        (base, exponent)
        for base, exponent in powers
        if contains_any(base, solver.parameters) and not solver.assumptions.is_non_negative(base)
    ]
    free = {*(base.free_symbols & solver.parameters) for base, _ in powers}.difference(bounded)
    for base, exponent in powers:
        if contains_any(base, free) or exponent % 2 != 0:
            domain = POSITIVE if exponent.could_extract_minus_sign() else NON_NEGATIVE
            solver.constrain(base, domain, span, "a likelihood cannot be negative")
    solver.solve()
    is_single = len(powers) == 1 and powers[0][1] % 2 != 0
    for parameter in sorted(free, key=str):
        if not is_single and solver.get_domain(parameter).low != 0:
            message = f"the range of {parameter} is not evident from this likelihood"
            raise DeriveError(message, span=span, hint=f"add one, as in 0 < {parameter} < 1")

"""Recognise a distribution from its log kernel, and integrate the kernel exactly."""

from functools import cache

from sympy import Add, Expr, Max, S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.sums import Terms, separate
from derive.distributions import FAMILIES
from derive.distributions.parametric import Parametric
from derive.ir.axes import Axis
from derive.ir.domains import Domain


def match_kernel(
    terms: Terms,
    variable: Symbol,
    domain: Domain,
    axes: tuple[Axis, ...] = (),
    lower_bounds: tuple[Expr, ...] = (),
) -> Parametric | None:
    """Return the distribution on `domain` whose log density is `terms`, up to a constant.

    `terms` maps each function of `variable` to its coefficient, as `separate` does; the key 1 is
    ignored. With `axes`, `variable` is a simplex and each term is summed along them. With
    `lower_bounds`, the density is zero below their maximum.
    """
    if domain.discrete:
        return None
    keys = terms.keys() - {S.One}
    for family in FAMILIES:
        kernel = family.kernel
        if not kernel or family.shape != ("simplex" if axes else "scalar"):
            continue
        basis = kernel.terms(variable)
        # Without its last term, a kernel has no finite integral over an unbounded domain.
        if not (keys <= set(basis) and (basis[-1] in keys or domain.bounded_above)):
            continue
        coefficients = [terms.get(term, S.Zero) for term in basis]
        if kernel.has_lower_bound:
            bounds = [domain.low] * (domain.bounded_below and domain.low != 0) + [*lower_bounds]
            if bounds and not domain.bounded_above:
                return Parametric(family, kernel.arguments(Max(*bounds), *coefficients))
        elif not lower_bounds and (axes or domain.interior == family.support):
            return Parametric(family, kernel.arguments(*coefficients), axes)
    return None


def build_log_normalizer(distribution: Parametric) -> Expr:
    """Return log ∫ exp(terms), for the `terms` that `match_kernel` matched to `distribution`.

    The integral is finite only if each argument of `distribution` is in its range.
    """
    family = distribution.family
    normalizer = _derive_log_normalizer(FAMILIES.index(family))
    arguments = dict(zip(family.symbols, distribution.values, strict=True))
    # One simultaneous replacement, so that a model may use the family's own symbols.
    return normalizer.xreplace(arguments | dict(zip(family.axes, distribution.axes, strict=True)))


@cache
def _derive_log_normalizer(family_index: int) -> Expr:
    """Return minus the terms of the family's log density that are free of its variable."""
    family = FAMILIES[family_index]
    generic, variable = Parametric.create_generic(family), family.variable
    ranges = {argument.symbol: argument.range.interior for argument in family.arguments}
    assumptions = Assumptions(ranges | {variable: generic.support.interior})
    log_density = expand_logs(take_log(generic.build_density(variable), assumptions), assumptions)
    constant = separate(log_density, {variable}, assumptions)[S.One]
    return Add(*(-term for term in Add.make_args(constant)))

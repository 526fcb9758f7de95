"""Integrate normal latent variables that enter their children linearly, by completing the square.

The general normalizer of a kernel would do, but it divides by the prior variance, which may be
estimated as 0, and it subtracts large squares. The forms here do neither.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sympy import Add, Dummy, Expr, Matrix, Mul, S, diag, eye, log

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import separate
from derive.distributions.kernels import match_kernel
from derive.distributions.parametric import Parametric
from derive.estimation.latent.integration.children import (
    Child,
    Integral,
    negate_terms,
    split_logs,
)
from derive.ir.variables import Gather, contains_any
from derive.models.model import Factor

type Priors = dict[Gather, Parametric]

MAX_BLOCK_SIZE = 2
_PROBE = Dummy("u")


class _Square(NamedTuple):
    """A log density `remainder − (residual − Σ slope · (u − E u))² / (2 variance)`."""

    child: Child
    remainder: Expr
    variance: Expr
    residual: Expr
    slopes: tuple[Expr, ...]


def match_normal_prior(prior: Factor, assumptions: Assumptions) -> Parametric | None:
    if prior.is_gaussian and isinstance(prior.distribution, Parametric):
        return prior.distribution
    terms = separate(split_logs(prior.density, assumptions), {prior.variable}, assumptions)
    match = match_kernel(terms, prior.variable, prior.support)
    return match.map_expressions(combine_fractions) if match and match.family.gaussian else None


def integrate_gaussian(
    priors: Sequence[Factor], children: Sequence[Child], assumptions: Assumptions
) -> Integral | None:
    """Return the integral over the variables of `priors`, or None if it is not Gaussian."""
    normals = {p.variable: n for p in priors if (n := match_normal_prior(p, assumptions))}
    if len(normals) < len(priors):
        return None
    squares = [square for child in children if (square := _match_square(child, normals))]
    if len(squares) < len(children):
        return None
    first = squares[0]
    if len(squares) == len(normals) == 1:
        if first.child.rows is None:
            return _integrate_single_draw(first, normals)
        if first.child.is_constant(first.slopes[0]):
            return _integrate_intercept(first, normals)
    return _integrate_block(squares, normals)


def _match_square(child: Child, priors: Priors) -> _Square | None:
    entries = child.entries.values()
    terms = Add.make_args(child.log_density)
    dependent = [term for term in terms if contains_any(term, entries)]
    squares = [part for part in Mul.make_args(dependent[0]) if contains_any(part, entries)]
    if dependent[1:] or squares[1:] or not (squares[0].is_Pow and squares[0].exp == 2):
        return None
    residual = squares[0].base
    if differentiate(residual, child.factor.variable).could_extract_minus_sign():
        residual = negate_terms(residual)
    slopes = tuple(
        -differentiate(residual.xreplace({entry: _PROBE}), _PROBE) if entry else S.Zero
        for entry in map(child.entries.get, priors)
    )
    if any(contains_any(slope, (*entries, _PROBE)) for slope in slopes):
        return None
    means = {entry: child.broadcast(priors[u].values[0]) for u, entry in child.entries.items()}
    variance = -squares[0] / (2 * dependent[0])
    remainder = Add(*(term for term in terms if term not in dependent))
    return _Square(child, remainder, variance, residual.xreplace(means), slopes)


def _integrate_single_draw(square: _Square, priors: Priors) -> Integral:
    """The variances add."""
    ((latent, prior),), (slope,) = priors.items(), square.slopes
    mean, spread = prior.values
    total = square.variance + slope**2 * spread
    level_term = (log(square.variance) - log(total)) / 2 - square.residual**2 / total / 2
    values = mean + slope * spread * square.residual / total, spread * square.variance / total
    return Integral((square.remainder,), level_term, {latent: Parametric(prior.family, values)})


def _integrate_intercept(square: _Square, priors: Priors) -> Integral:
    """Split the squares into those within a level and that of the level's (weighted) mean."""
    child, variance = square.child, square.variance
    assert child.rows is not None
    if child.is_constant(variance):
        scale, count = child.restrict(variance), child.rows.size
        average = child.average_rows(square.residual)
    else:
        scale, count = S.One, child.sum_rows(1 / variance)
        average = child.sum_rows(square.residual / variance) / count
    ((latent, prior),), slope = priors.items(), child.restrict(square.slopes[0])
    mean, spread = prior.values
    total = scale + count * slope**2 * spread
    within = (square.residual - child.broadcast(average)) ** 2 / variance / 2
    level_term = (log(scale) - log(total)) / 2 - count * average**2 / total / 2
    values = mean + count * slope * spread * average / total, spread * scale / total
    posteriors = {latent: Parametric(prior.family, values)}
    split = square.residual, slope**2 * spread, variance
    return Integral((square.remainder - within,), level_term, posteriors, split)


def _integrate_block(squares: Sequence[_Square], priors: Priors) -> Integral:
    """With prior covariance T and data precision P, the posterior covariance is (I + TP)⁻¹T."""
    size = len(priors)
    precision, score = Matrix.zeros(size, size), Matrix.zeros(size, 1)
    for child, _, variance, residual, slopes in squares:
        weighted = Matrix(slopes) / variance
        precision += (weighted * Matrix(slopes).T).applyfunc(child.sum_rows)
        score += (weighted * residual).applyfunc(child.sum_rows)
    spreads = diag(*(prior.values[1] for prior in priors.values()))
    inflation = eye(size) + spreads * precision
    determinant = inflation[0, 0]
    adjugate = eye(1)
    if size == 2:
        (a, b), (c, d) = inflation.tolist()
        determinant, adjugate = a * d - b * c, Matrix([[d, -b], [-c, a]])
    numerators = adjugate * spreads
    shifts = numerators * score
    level_term = (score.dot(shifts) / determinant - log(determinant)) / 2
    posteriors = {
        latent: Parametric(
            prior.family,
            (prior.values[0] + shifts[k] / determinant, numerators[k, k] / determinant),
        )
        for k, (latent, prior) in enumerate(priors.items())
    }
    row_terms = (each.remainder - each.residual**2 / each.variance / 2 for each in squares)
    return Integral(tuple(row_terms), level_term, posteriors)

"""The families that take or draw a vector."""

from sympy import Eq, Expr, Gt, Mul, S, Symbol, exp, factorial, gamma, log, pi, sqrt
lazy import numpy as np

from derive.algebra.matrices import build_identity, build_inverse
from derive.distributions.arguments import make_convention
from derive.distributions.continuous import build_normal_density
from derive.distributions.family import Argument, Family, Kernel
from derive.ir.axes import Axis
from derive.ir.domains import COUNT, OPEN_UNIT, POSITIVE, PROBABILITY, REAL, make_interval
from derive.ir.functions import Indicator
from derive.ir.reductions import Determinant, Mahalanobis, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather
lazy from derive.algebra.array_evaluation import Array

_K, _J, _L = Axis("k", "K"), Axis("j", "d"), Axis("l", "d")
_PROBABILITIES = Argument(
    Gather("p", _K),
    (make_convention("probabilities", "p prob probs", PROBABILITY),),
    shape="simplex",
)


def _build_normal_density(x: Expr, mean: Expr, covariance: Expr, j: Axis, other: Axis) -> Expr:
    if other not in get_free_axes(covariance):
        return ReduceProduct(build_normal_density(x - mean, covariance), j)
    factors = Mul.make_args(covariance)
    matrix = Mul(*(factor for factor in factors if get_free_axes(factor) & {j, other}))
    multiplier = covariance / matrix
    constant = (2 * pi) ** (-j.size / 2) * multiplier ** (-j.size / 2)
    distance = Mahalanobis(x - mean, j, other, matrix) / multiplier
    return constant * exp(-distance / 2) / sqrt(Determinant(matrix, j, other))


def _split_matrix(entry: Expr, j: Axis, other: Axis) -> tuple[Expr, Expr]:
    """Return the scalar multiplier of a matrix, and the rest, which may be the identity."""
    if other not in get_free_axes(entry):
        return entry, build_identity(j, other)
    matrix = Mul(*(factor for factor in Mul.make_args(entry) if get_free_axes(factor) & {j, other}))
    return entry / matrix, matrix


def _build_wishart_density(x: Expr, df: Expr, scale: Expr, j: Axis, other: Axis, sign: int) -> Expr:
    """Return the Wishart density, or with `sign` −1 the inverse Wishart density."""
    multiplier, matrix = _split_matrix(scale, j, other)
    is_identity, d = matrix == build_identity(j, other), j.size
    if sign < 0:
        product = matrix * build_inverse(x, j, other)
    else:
        product = x * (matrix if is_identity else build_inverse(matrix, j, other))
    trace = ReduceSum(ReduceSum(product, other), j) / multiplier**sign
    determinant = S.One if is_identity else Determinant(matrix, j, other)
    multivariate_gamma = pi ** (d * (d - 1) / 4) * ReduceProduct(gamma((df - j) / 2), j)
    return (
        Determinant(x, j, other) ** ((sign * df - d - 1) / 2)
        * exp(-trace / 2)
        * determinant ** (-sign * df / 2)
        * multiplier ** (-sign * df * d / 2)
        * 2 ** (-df * d / 2)
        / multivariate_gamma
    )


def _make_wishart_arguments(letter: str) -> tuple[Argument, ...]:
    return (
        Argument(Symbol("nu"), (make_convention("degrees of freedom", "df nu dof", POSITIVE),)),
        Argument(
            Gather(letter, _J, _L), (make_convention("scale", "scale", REAL),), shape="covariance"
        ),
    )


def _draw_dirichlet(rng: np.random.Generator, p: Array, alpha: Array) -> Array:
    weights = rng.standard_gamma(alpha, p.shape)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _draw_normal(rng: np.random.Generator, x: Array, mean: Array, covariance: Array) -> Array:
    root = np.linalg.cholesky(covariance)
    return np.asarray(mean + np.einsum("...jl,...l->...j", root, rng.standard_normal(x.shape)))


MULTIVARIATE = (
    Family(
        "Categorical",
        ("Cat", "Multinoulli"),
        "categorical",
        (_PROBABILITIES,),
        lambda p, k: make_interval(S.Zero, k.size - 1, integer=True),
        density=lambda y, p, k: ReduceProduct(p ** Indicator(Eq(y, k, evaluate=False)), k),
        axes=(_K,),
        variable=Symbol("y"),
    ),
    Family(
        "Multinomial",
        ("Mult", "Multinom", "Multi"),
        "multinomial",
        (_PROBABILITIES,),
        COUNT,
        density=lambda c, p, k: (
            factorial(ReduceSum(c, k)) / ReduceProduct(factorial(c), k) * ReduceProduct(p**c, k)
        ),
        axes=(_K,),
        is_count_vector=True,
        sample=lambda rng, c, p: rng.multinomial(c.sum(axis=-1).astype(int), p) * 1.0,
        variable=Gather("c", _K),
        shape="vector",
    ),
    Family(
        "Dirichlet",
        ("Dir",),
        "Dirichlet",
        (
            Argument(
                Gather("alpha", _K),
                (make_convention("concentrations", "alpha concentration", POSITIVE),),
                shape="vector",
            ),
        ),
        OPEN_UNIT,
        density=lambda p, alpha, k: (
            gamma(ReduceSum(alpha, k))
            / ReduceProduct(gamma(alpha), k)
            * ReduceProduct(p ** (alpha - 1), k)
        ),
        axes=(_K,),
        mean=lambda alpha, k: alpha / ReduceSum(alpha, k),
        kernel=Kernel(lambda p: (log(p),), lambda a: (a + 1,)),
        sample=_draw_dirichlet,
        variable=Gather("p", _K),
        shape="simplex",
        may_reach_ends=True,
    ),
    Family(
        "MVNormal",
        ("MVN", "MultivariateNormal", "MVNorm", "MultiNormal"),
        "multivariate normal",
        (
            Argument(
                Gather("mu", _J), (make_convention("mean", "mean mu loc", REAL),), shape="vector"
            ),
            Argument(
                Gather("Sigma", _J, _L),
                (make_convention("covariance", "cov covariance Sigma sigma", REAL),),
                shape="covariance",
            ),
        ),
        REAL,
        density=_build_normal_density,
        axes=(_J, _L),
        mean=lambda mu, covariance, j, other: mu,
        variance=lambda mu, covariance, j, other: reindex(covariance, other, j),
        sample=_draw_normal,
        gaussian=True,
        variable=Gather("x", _J),
        shape="vector",
    ),
    Family(
        "Wishart",
        ("Wi", "Wish"),
        "Wishart",
        _make_wishart_arguments("V"),
        REAL,
        density=lambda x, df, scale, j, other: _build_wishart_density(x, df, scale, j, other, 1),
        requirement=lambda df, scale, j, other: Gt(df, j.size - 1, evaluate=False),
        axes=(_J, _L),
        mean=lambda df, scale, j, other: df * Mul(*_split_matrix(scale, j, other)),
        variable=Gather("S", _J, _L),
        shape="covariance",
    ),
    Family(
        "InverseWishart",
        ("InvWishart", "IW"),
        "inverse Wishart",
        _make_wishart_arguments("Psi"),
        REAL,
        density=lambda x, df, scale, j, other: _build_wishart_density(x, df, scale, j, other, -1),
        requirement=lambda df, scale, j, other: Gt(df, j.size - 1, evaluate=False),
        axes=(_J, _L),
        mean=lambda df, scale, j, other: Mul(*_split_matrix(scale, j, other)) / (df - j.size - 1),
        finite_moments=lambda df, scale, j, other: (df - j.size + 1) / 2,
        variable=Gather("Sigma", _J, _L),
        shape="covariance",
    ),
)

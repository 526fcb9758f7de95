"""Functions that SymPy lacks, or would rewrite into something unstable.

`fdiff` gives each one's derivative. Beside these, expressions hold SymPy's own exp, log, Abs, sign,
trigonometric functions, gamma, loggamma, polygamma, factorial, binomial, besseli, erf, erfc,
LambertW, floor, ceiling, Min, Max and Piecewise.
"""

from collections.abc import Callable

from sympy import (
    Basic,
    Dummy,
    Expr,
    Function,
    LambertW,
    Piecewise,
    S,
    erfc,
    exp,
    gamma,
    log,
    loggamma,
    lowergamma,
    pi,
    sqrt,
)

from derive.errors import DeriveError


class Indicator(Expr):
    """1 where a relation holds and 0 elsewhere."""

    __slots__ = ()
    is_commutative = True
    is_number = False

    def __new__(cls, relation: Basic) -> Expr:
        if relation in (S.true, S.false):
            return S.One if relation is S.true else S.Zero
        return Expr.__new__(cls, relation)

    @staticmethod
    def definition(relation: Basic) -> Expr:
        return Piecewise((1, relation), (0, True))


class Mask(Indicator):
    """An indicator of data. Where it is 0 so is a product with it, even if that has a NaN."""

    __slots__ = ()


class Defined(Function):
    """A function that is never expanded, but has a `definition` in SymPy's own terms."""

    definition: Callable[..., Expr]

    def _eval_evalf(self, prec: int) -> Expr | None:
        return self.definition(*self.args)._eval_evalf(prec) if self.is_number else None


class Sigmoid(Defined):
    @staticmethod
    def definition(z: Expr) -> Expr:
        return 1 / (1 + exp(-z))

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])


class Softplus(Defined):
    @staticmethod
    def definition(z: Expr) -> Expr:
        return log(1 + exp(z))

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


class NormalCdf(Defined):
    """Φ(z), of the standard normal distribution."""

    @staticmethod
    def definition(z: Expr) -> Expr:
        return erfc(-z / sqrt(2)) / 2

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(-(self.args[0] ** 2) / 2) / sqrt(2 * pi)


class WrightOmega(Defined):
    """Finite even where the exp(z) in its definition overflows."""

    @staticmethod
    def definition(z: Expr) -> Expr:
        return LambertW(exp(z))

    def fdiff(self, argindex: int = 1) -> Expr:
        return self / (1 + self)


class GammaCdf(Defined):
    """The regularised lower incomplete gamma function, with no closed derivative in its shape."""

    @staticmethod
    def definition(shape: Expr, z: Expr) -> Expr:
        return lowergamma(shape, z) / gamma(shape)

    def fdiff(self, argindex: int = 2) -> Expr:
        shape, z = self.args
        if argindex == 1:
            return GammaCdfDerivative(shape, z)
        return z ** (shape - 1) * exp(-z) / gamma(shape)


class GammaCdfDerivative(Function):
    """The derivative of `GammaCdf` in its shape, which is shown but never computed."""

    def fdiff(self, argindex: int = 1) -> Expr:
        raise DeriveError("the gamma tail has no formula for a second derivative in its shape")


class BetaCdf(Function):
    """`BetaCdf(a, b, z)` is the regularised incomplete beta function."""

    def fdiff(self, argindex: int = 3) -> Expr:
        return BetaCdfDerivative(*self.args, 0, 0).fdiff(argindex)


class BetaCdfDerivative(Function):
    """`BetaCdfDerivative(a, b, z, m, n)` is `BetaCdf` differentiated m times in a and n in b."""

    def fdiff(self, argindex: int = 3) -> Expr:
        *point, first_order, second_order = self.args
        if argindex < 3:
            return BetaCdfDerivative(
                *point, first_order + 2 - argindex, second_order + argindex - 1
            )
        a, b, z = variables = Dummy("a"), Dummy("b"), Dummy("z")
        log_constant = loggamma(a + b) - loggamma(a) - loggamma(b)
        density = exp((a - 1) * log(z) + (b - 1) * log(1 - z) + log_constant)
        derivative = density.diff(a, first_order, b, second_order)
        return derivative.xreplace(dict(zip(variables, point, strict=True)))


def beta_function(a: Expr, b: Expr) -> Expr:
    return gamma(a) * gamma(b) / gamma(a + b)

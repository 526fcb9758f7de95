"""The functions that the rewrites produce. Each has a numerically stable implementation."""

from sympy import Expr, Function, exp, log, loggamma

from derive.ir.functions import Sigmoid


class Log1p(Function):
    """log(1 + u)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / (1 + self.args[0])


class Expm1(Function):
    """exp(z) − 1."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(self.args[0])


class ExpRemainder(Function):
    """exp(z) − 1 − z."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Expm1(self.args[0])


class XLogY(Function):
    """x·log(y), defined as 0 at x = 0."""


class XLog1pY(Function):
    """x·log(1 + y), defined as 0 at x = 0."""


class LogAddExp(Function):
    """log(exp(a) + exp(b))."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[argindex - 1] - self.args[2 - argindex])


class Log1mExp(Function):
    """log(1 − exp(−t)) for t ≥ 0."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(-self.args[0] - self)


class InverseCloglogLog(Function):
    """log(1 − exp(−exp(z))), the log of the inverse complementary log-log link."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(self.args[0] - exp(self.args[0]) - self)


class LogSoftplus(Function):
    """log(log(1 + exp(z)))."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return LogSoftplusDerivative(self.args[0])


class LogSoftplusDerivative(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return self * (Sigmoid(-self.args[0]) - self)


class LogNormalCdf(Function):
    """log Φ(z)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return InverseMillsRatio(self.args[0])


class InverseMillsRatio(Function):
    """φ(z) / Φ(z)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return -self * (self.args[0] + self)


class LogScaledNormalCdf(Function):
    """log Φ(z) + z²/2, for z ≤ −10."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return MillsRemainder(-self.args[0])


class MillsRemainder(Function):
    """φ(x) / Φ(−x) − x, for x ≥ 10."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * (self + self.args[0]) - 1


class CauchyCdf(Function):
    """1/2 + atan(z)/π."""


class LogCauchyCdf(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return LogCauchyCdfDerivative(self.args[0])


class LogCauchyCdfDerivative(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        (z,) = self.args
        return -self * (2 * z / (1 + z**2) + self)


class LogScaledBessel(Function):
    """`LogScaledBessel(t)` is log I₀(z) − z at z = exp(t)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return LogScaledBesselDerivative(self.args[0])


class LogScaledBesselDerivative(Function):
    """The derivative of `LogScaledBessel`. It is not differentiated further."""


class LogGammaTail(Function):
    """`LogGammaTail(k, t, upper, order)` is the derivative of that `order` in k of log P(k, eᵗ),
    or of log(1 − P(k, eᵗ)) if `upper` is 1. P is the regularized incomplete gamma function."""

    def fdiff(self, argindex: int = 2) -> Expr:
        shape, log_z, upper, order = self.args
        if argindex == 1:
            return LogGammaTail(shape, log_z, upper, order + 1)
        derivative = (-1) ** upper * exp(LogGammaHazard(shape, log_z, upper))
        if order == 0:
            return derivative
        return derivative * LogGammaHazard(shape, log_z, upper).fdiff(1)


class LogGammaHazard(Function):
    """`LogGammaHazard(k, t, upper)` is log|∂/∂t| of `LogGammaTail(k, t, upper, 0)`."""

    def fdiff(self, argindex: int = 2) -> Expr:
        shape, log_z, upper = self.args
        tail = LogGammaTail(shape, log_z, upper, 0)
        kernel = log_z - loggamma(shape).fdiff() if argindex == 1 else shape - exp(log_z)
        return kernel - tail.fdiff(argindex)


class LogSum(Function):
    """`LogSum(a, b, log a, log b)` is log(a + b) for a, b ≥ 0, before its form is chosen."""

    def get_ratio_form(self, index: int) -> Expr:
        """Return log a + log(1 + b/a), where a is the summand at `index`."""
        base, other = self.args[index], self.args[1 - index]
        log_base, log_other = self.args[2 + index], self.args[3 - index]
        return log_base + LogSum(1, other / base, log(1), log_other - log_base)


class ScaledExp(Function):
    """c·exp(t), finite where the product is, even if exp(t) is not. It is not differentiated."""


class SaturatingExp(Function):
    """exp(t), which automatic differentiation treats as constant where it overflows."""


class Square(Function):
    """z², which SymPy does not distribute over the factors of z. It is not differentiated."""


class Quotient(Function):
    """a/b, which SymPy does not merge with other divisions. It is not differentiated."""

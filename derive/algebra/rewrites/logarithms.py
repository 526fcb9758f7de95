"""The log of an expression, computed without forming the expression itself."""

from collections.abc import Callable
from functools import cache

from sympy import (
    Abs,
    Add,
    Basic,
    Dummy,
    Expr,
    Function,
    Gt,
    Lt,
    Mul,
    Piecewise,
    Rational,
    besseli,
    cosh,
    exp,
    expand_mul,
    factor_terms,
    log,
    ordered,
    sqrt,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import combine_fractions
from derive.algebra.rewrites.cdfs import CDFS, convert_to_cdf
from derive.algebra.rewrites.gammas import GammaProduct
from derive.algebra.rewrites.identities import (
    cancel_cosines,
    convert_to_expm1,
    divide_squares,
    extract_common_exponentials,
    normalize_sum,
)
from derive.algebra.rewrites.primitives import (
    InverseCloglogLog,
    Log1mExp,
    Log1p,
    LogAddExp,
    LogNormalCdf,
    LogScaledBessel,
    LogScaledNormalCdf,
    LogSoftplus,
    LogSum,
)
from derive.algebra.rewrites.ranges import has_exponential_range
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.reductions import LogSumExp, Reduce, ReduceSum

# exp(−37) is below the rounding error of double precision.
_LOG_EPSILON = -37
# Below this relative mass, two-point Gauss quadrature is more accurate than a CDF difference.
_QUADRATURE_THRESHOLD = Rational(1, 1000)


class LogRewriter:
    """Rewrites logs under `assumptions`, which must admit the closed bounds of each parameter."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.expand_log = cache(self._expand_log)
        self.rewrite = cache(self._rewrite)

    def rewrite_log(self, expr: Expr) -> Expr:
        """Return the stable form of log(`expr`)."""
        softpluses = {
            each: Softplus(rest.exp)
            for each in expr.atoms(log)
            if isinstance(rest := each.args[0] - 1, exp)
        }
        return self.rewrite(self.expand_log(expr.xreplace(softpluses)))

    def _rewrite(self, expr: Basic) -> Basic:
        """Return `expr` with every log in it in stable form."""
        if isinstance(expr, log) and (expanded := self.expand_log(expr.args[0])) != expr:
            return self.rewrite(expanded)
        if isinstance(expr, LogSum):
            return self._lower_log_sum(*map(self.rewrite, expr.args))
        is_real_power = expr.is_Pow and not expr.exp.is_number
        if is_real_power and has_exponential_range(expr.base) and self.is_log_safe(expr.base):
            return exp(self.rewrite(expr.exp) * self.rewrite_log(expr.base))
        if expr.is_Mul:
            expr = divide_squares(expr)
        return replace_arguments(expr, tuple(map(self.rewrite, expr.args)))

    def _expand_log(self, expr: Expr) -> Expr:
        """Return log(`expr`) for `expr` ≥ 0, as a sum that may contain `LogSum` nodes."""
        if expr.is_number:
            return log(expr)
        if isinstance(expr, exp):
            return expr.exp
        if isinstance(expr, Piecewise):
            return select(*((self.expand_log(value), where) for value, where in expr.args))
        if expr.is_Add:
            return self._expand_log_sum(expr)
        if cdf := CDFS.get(type(expr)):
            return cdf.log_cdf(*self._get_cdf_arguments(expr))
        if isinstance(expr, Softplus):
            return LogSoftplus(expr.args[0])
        if isinstance(expr, log | LogSum):
            return self._expand_log_log(expr)
        if isinstance(expr, cosh):
            return LogAddExp(expr.args[0], -expr.args[0]) - log(2)
        if isinstance(expr, ReduceSum) and isinstance(expr.body, exp):
            return LogSumExp(expr.body.exp, expr.axis)
        if isinstance(expr, Function) and (converted := convert_to_cdf(expr)).is_Mul:
            return self.expand_log(converted)
        return self._expand_log_product(expr)

    def _expand_log_log(self, expr: Expr) -> Expr:
        inner = self.rewrite(expr)
        return log(expr) if isinstance(inner, log | Log1p) else self.expand_log(inner)

    def _expand_log_product(self, expr: Expr) -> Expr:
        factors = _flatten_factors(expr)
        if (extracted := list(map(extract_common_exponentials, factors))) != factors:
            return self.expand_log(Mul(*extracted))
        product = GammaProduct(factors, self)
        terms, unsigned = [product.extract_log()], []
        for factor in product.other_factors:
            base, power = factor.as_base_exp()
            if (
                isinstance(base, besseli)
                and base.order == 0
                and self._is_non_negative(base.argument)
            ):
                terms += [power * base.argument, power * self._expand_scaled_bessel(base.argument)]
            elif factor.is_Pow and not _is_odd(power):
                is_signed = power.is_Integer and not self._is_non_negative(base)
                magnitude = Abs(base, evaluate=False) if is_signed else base
                terms.append(power * self.expand_log(magnitude))
            elif factor == expr and not factor.is_Pow:
                return log(expr)
            elif self._is_non_negative(factor):
                terms.append(
                    power * self.expand_log(base) if factor.is_Pow else self.expand_log(factor)
                )
            else:
                unsigned.append(factor)
        # The product of the factors of unknown sign is non-negative, because `expr` is.
        if len(unsigned) == 1:
            base, power = unsigned[0].as_base_exp()
            terms.append(power * self.expand_log(base))
        elif len(unsigned) == 2 and unsigned[0] == -1 and unsigned[1].is_Add:
            terms.append(self.expand_log(-unsigned[1]))
        else:
            terms.append(log(Mul(*unsigned)))
        return self.cancel_logs(self._cancel_normal_tail(cancel_cosines(Add(*terms))))

    def _cancel_normal_tail(self, expr: Expr) -> Expr:
        """Rewrite −u²/2 − log Φ(t) as (t − u)(t + u)/2 − log(Φ(t)·exp(t²/2)) in the left tail."""
        terms = Add.make_args(expr)
        squares = [
            term
            for term in terms
            if any(f.is_Pow and f.exp == 2 and f.base.is_Add for f in Mul.make_args(term))
        ]
        for term in terms if len(squares) == 1 else ():
            divisor, rest = -term, expr - term - squares[0]
            if divisor.is_Piecewise and divisor.has(LogNormalCdf):
                branches = (
                    (self._cancel_normal_tail(squares[0] - value), where)
                    for value, where in divisor.args
                )
                return rest + select(*branches)
            if isinstance(divisor, LogNormalCdf):
                (t,) = divisor.args
                tail = _transform_arithmetic(Expr.factor, squares[0] + t**2 / 2)
                tail -= LogScaledNormalCdf(t)
                is_tail = Lt(t, -10, evaluate=False)
                return rest + select((tail, is_tail), (squares[0] - divisor, True))
        return expr

    def _expand_scaled_bessel(self, z: Expr) -> Expr:
        """log I₀(z) − z, by its Taylor series near z = 0, where log z has no derivative."""
        is_small = Lt(z, Rational(1, 10_000), evaluate=False)
        return select((z**2 / 4 - z, is_small), (LogScaledBessel(self.expand_log(z)), True))

    def _expand_log_sum(self, expr: Expr) -> Expr:
        if cases := next((f for t in expr.args for f in Mul.make_args(t) if f.is_Piecewise), None):
            branches = ((expr.xreplace({cases: value}), where) for value, where in cases.args)
            return self.expand_log(select(*branches))
        if (normalized := normalize_sum(expr)) != expr:
            return self.expand_log(normalized)
        if (growth := convert_to_expm1(expr)) is not None:
            return log(growth)
        positive = [term for term in expr.args if self._is_non_negative(term)]
        negated = [-term for term in expr.args if term not in positive]
        if not negated:
            first, rest = positive[0], Add(*positive[1:])
            if isinstance(rest, exp) and first == 1:
                return Softplus(rest.exp)
            return LogSum(first, rest, self.expand_log(first), self.expand_log(rest))
        if positive and all(map(self._is_non_negative, negated)):
            difference = self._expand_log_difference(Add(*positive), Add(*negated))
            if difference is not None:
                return difference
        constant, rest = expr.as_coeff_Add()
        return Log1p(rest) if constant == 1 else log(expr)

    def _expand_log_difference(self, minuend: Expr, subtrahend: Expr) -> Expr | None:
        scale, lower = subtrahend.as_independent(*CDFS, as_Add=False)
        if cdf := CDFS.get(type(lower)):
            upper = minuend / scale
            if upper == 1:
                return self.expand_log(scale) + cdf.log_survival(*self._get_cdf_arguments(lower))
            if type(upper) is type(lower) and upper.args[:-1] == lower.args[:-1]:
                return self.expand_log(scale) + self._expand_log_interval(lower, upper)
        if not has_exponential_range(minuend - subtrahend):
            return None
        log_minuend = self.expand_log(minuend)
        gap = self.cancel_logs(subtract(log_minuend, self.expand_log(subtrahend)))
        return log_minuend + self._expand_log1mexp(gap)

    def _expand_log1mexp(self, gap: Expr) -> Expr:
        """log(1 − exp(−gap)), through the log of `gap` if that may underflow or overflow."""
        gap = self.rewrite(gap)
        factors = Mul.make_args(gap)
        is_difference = (
            gap.is_Add
            and len(gap.args) == 2
            and all(
                has_exponential_range(term) and not term.has(*CDFS, Softplus) for term in gap.args
            )
        )
        if has_exponential_range(gap) and (is_difference or all(map(self.is_log_safe, factors))):
            return InverseCloglogLog(self.expand_log(gap))
        return Log1mExp(gap)

    def _expand_log_interval(self, lower: Expr, upper: Expr) -> Expr:
        """log(`upper` − `lower`) for two values of one CDF."""
        cdf = CDFS[type(lower)]
        *shape, start = self._get_cdf_arguments(lower)
        end = self._get_cdf_arguments(upper)[-1]
        width = subtract(end, start)
        if isinstance(lower, Sigmoid):
            return cdf.log_cdf(end) + cdf.log_survival(start) + self._expand_log1mexp(width)
        nodes = (start + width * ((1 + sign / sqrt(3)) / 2).evalf(17) for sign in (-1, 1))
        densities = (cdf.log_density(*shape, node) for node in nodes)
        quadrature = self.expand_log(width) - log(2) + LogAddExp(*densities)

        def subtract_tails(outer: Expr, inner: Expr) -> Expr:
            is_short = Lt(outer - inner, _QUADRATURE_THRESHOLD, evaluate=False)
            return select((quadrature, is_short), (outer + Log1mExp(outer - inner), True))

        below = subtract_tails(cdf.log_cdf(*shape, end), cdf.log_cdf(*shape, start))
        above = subtract_tails(cdf.log_survival(*shape, start), cdf.log_survival(*shape, end))
        is_above_median = Gt(cdf.log_cdf(*shape, start), -log(2), evaluate=False)
        return select((above, is_above_median), (below, True))

    def _get_cdf_arguments(self, function: Expr) -> tuple[Expr, ...]:
        *shape, variable = function.args
        is_log = CDFS[type(function)].takes_log_variable
        return (*shape, self.expand_log(variable) if is_log else variable)

    def cancel_logs(self, expr: Expr) -> Expr:
        """Rewrite log(a + b) − log a as log(1 + b/a) among the terms of `expr`."""
        for term in Add.make_args(expr):
            weight, function = term.as_coeff_Mul()
            if isinstance(function, LogSum):
                forms = [function.get_ratio_form(index) for index in (0, 1)]
            elif isinstance(function, Softplus):
                forms = [function.args[0] + Softplus(-function.args[0])]
            else:
                continue
            for form in forms:
                candidate = expr - term + weight * form
                if len(Add.make_args(candidate)) < len(Add.make_args(expr)):
                    return self.cancel_logs(candidate)
        return expr

    def _lower_log_sum(self, a: Expr, b: Expr, log_a: Expr, log_b: Expr) -> Expr:
        has_power = any(
            factor.is_Pow and factor.exp.is_Number and abs(factor.exp) > 1
            for factor in (*Mul.make_args(a), *Mul.make_args(b))
        )
        if not (has_power or has_exponential_range(a) or has_exponential_range(b)):
            return Log1p(b) if a == 1 else log(a + b)
        # A summand that can be zero has no derivative through its log, so it enters linearly
        # while it is negligible.
        branches = [
            (
                log_large + small * exp(-log_large),
                Lt(log_small - log_large, _LOG_EPSILON, evaluate=False),
            )
            for small, log_small, log_large in ((a, log_a, log_b), (b, log_b, log_a))
            if not self.is_log_safe(small)
        ]
        return select(*branches, (Softplus(log_b) if a == 1 else LogAddExp(log_a, log_b), True))

    def is_log_safe(self, expr: Expr) -> bool:
        """Whether log(`expr`) is differentiable: `expr` is positive, or a count makes it 0."""
        if expr.is_Mul or expr.is_Add:
            if all(map(self.is_log_safe, expr.args)):
                return True
        elif expr.is_Pow and self.is_log_safe(expr.base):
            return True
        if (
            type(expr) in CDFS
            or isinstance(expr, exp | Softplus)
            or self.assumptions.is_positive(expr)
        ):
            return True
        is_count = all(self.assumptions.get_domain(symbol).discrete for symbol in expr.free_symbols)
        return is_count and self.assumptions.is_non_negative(expr)

    def _is_non_negative(self, expr: Expr) -> bool:
        if expr.is_Mul and all(map(self._is_non_negative, expr.args)):
            return True
        is_real_power = expr.is_Pow and not expr.exp.is_Integer
        return type(expr) in CDFS or is_real_power or self.assumptions.is_non_negative(expr)

    def is_zero(self, expr: Expr) -> bool:
        """Whether `expr` is identically zero as a rational function of its other parts."""
        mirrored = {
            each: 1 - Sigmoid(-each.args[0])
            for each in expr.atoms(Sigmoid)
            if each.args[0].could_extract_minus_sign()
        }
        return bool(expand_mul(expr.xreplace(mirrored)) == 0 or combine_fractions(expr) == 0)


def select(*branches: tuple[Expr, Basic | bool]) -> Expr:
    """Build a `Piecewise` without SymPy's simplification of its conditions."""
    return Piecewise(*branches, evaluate=False) if branches[1:] else branches[0][0]


def replace_arguments(expr: Basic, arguments: tuple[Basic, ...]) -> Basic:
    """Rebuild `expr` from `arguments`, leaving conditions unevaluated."""
    if arguments == expr.args:
        return expr
    if expr.is_Piecewise or expr.is_Relational or isinstance(expr, Abs):
        return expr.func(*arguments, evaluate=False)
    return expr.func(*arguments)


def subtract(minuend: Expr, subtrahend: Expr) -> Expr:
    """Return the difference, with the terms that both sides share cancelled exactly."""
    difference = minuend - subtrahend
    expanded = _transform_arithmetic(lambda expr: factor_terms(expand_mul(expr)), difference)
    return min(difference, expanded, key=lambda form: form.count_ops())


def _transform_arithmetic(transform: Callable[[Expr], Expr], expr: Expr) -> Expr:
    """Apply `transform` to the arithmetic of `expr`, but not inside its functions."""
    opaque = {part: Dummy() for part in ordered(expr.atoms(Function, Reduce))}
    return transform(expr.xreplace(opaque)).xreplace({dummy: f for f, dummy in opaque.items()})


def _is_odd(power: Expr) -> bool:
    return bool(power.is_Integer and power % 2)


def _flatten_factors(expr: Expr) -> list[Expr]:
    if not expr.is_Mul:
        return [expr]
    return [factor for argument in expr.args for factor in _flatten_factors(argument)]

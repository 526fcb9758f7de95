"""The factors that depend on a latent variable, and the sums over the rows that share its value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sympy import Add, Basic, Expr, Mul, S, Symbol, exp, gamma, log, loggamma

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.sums import make_mean, make_sum
from derive.distributions.parametric import Parametric
from derive.errors import DeriveError
from derive.ir.axes import Axis, Selection
from derive.ir.reductions import ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, get_name, iter_references
from derive.models.model import Factor


@dataclass(frozen=True)
class Child:
    """A factor whose density holds latent variables on the axis `level`.

    One value of them is shared along `rows`: a subset of the plate that `label` selects, or an
    inner plate. `rows` is None if each draw has its own value.
    """

    factor: Factor
    log_density: Expr  # Of one draw.
    entries: Mapping[Gather, Gather]  # Each latent variable, as `log_density` subscripts it.
    level: Axis
    rows: Axis | None = None
    label: Gather | None = None

    def restrict(self, expr: Expr) -> Expr:
        """Return a function of one draw on the rows of one level."""
        return reindex(expr, self.rows.parent, self.rows) if self.rows and self.label else expr

    def broadcast(self, expr: Expr) -> Expr:
        """Return a function of the level as a function of one draw."""
        return reindex(expr, self.level, self.label) if self.label else expr

    def sum_rows(self, expr: Expr) -> Expr:
        return make_sum(self.restrict(expr), self.rows) if self.rows else expr

    def average_rows(self, expr: Expr) -> Expr:
        """Return the mean of `expr` in one level. That of a row of Xβ is the mean row times β."""
        assert self.rows is not None
        means = []
        for term in Add.make_args(self.restrict(expr)):
            scale, product = term.as_coeff_Mul()
            if isinstance(product, ReduceSum) and product.axis != self.rows:
                means.append(scale * ReduceSum(make_mean(product.body, self.rows), product.axis))
            else:
                means.append(make_mean(term, self.rows))
        return Add(*means)

    def is_constant(self, expr: Expr) -> bool:
        """Return whether `expr` has one value on the rows of a level."""
        return self.rows not in get_free_axes(self.restrict(expr))


class Integral(NamedTuple):
    """The log of the integral of a prior times its children, and the posteriors that go with it."""

    row_terms: tuple[Expr, ...]  # For each child, what one draw adds.
    level_term: Expr  # What one value of the latent variables adds.
    posteriors: Mapping[Gather, Parametric]
    # For a normal intercept: one draw's residual, and the variances of its intercept and its noise.
    split: tuple[Expr, Expr, Expr] | None = None


def build_refusal(prior: Factor, reason: str, hint: str | None = None) -> DeriveError:
    message = f"cannot integrate out latent {get_name(prior.variable)}: {reason}"
    return DeriveError(message, span=prior.span, hint=hint)


def split_logs(density: Expr, assumptions: Assumptions) -> Expr:
    return expand_logs(take_log(density, assumptions), assumptions)


def find_entries(expr: Basic, latent: Symbol) -> set[Gather]:
    return {entry for entry in iter_references(expr) if entry.base == get_name(latent)}


def build_child(factor: Factor, priors: Sequence[Factor], assumptions: Assumptions) -> Child:
    """Return `factor` as a child of the variables of `priors`, which share one axis."""
    name, level = get_name(factor.variable), priors[0].plates[0]
    entries: dict[Gather, Gather] = {}
    for prior in priors:
        if find_entries(Basic(factor.support.low, factor.support.high), prior.variable):
            raise build_refusal(prior, f"the support of {name} depends on it")
        used = find_entries(factor.density, prior.variable)
        if len(used) > 1 or any(entry.lag for entry in used):
            raise build_refusal(prior, f"one value of {name} depends on several of its entries")
        if used:
            entries[prior.variable] = used.pop()
    (subscript, *others) = {entry.subscripts[0] for entry in entries.values()}
    density, rows, label = factor.density, None, None
    if isinstance(subscript, Gather) and not others and subscript.free_axes == {factor.plate}:
        label, rows = subscript, factor.plates[0].select(Selection(subscript, level, level))
    elif others or not subscript == level == factor.plate:
        raise build_refusal(priors[0], f"{name} is not drawn once for each of its entries")
    elif isinstance(density, ReduceProduct) and density.axis in factor.plates:
        density, rows = density.body, density.axis
    if factor.plates[0].selections:
        raise build_refusal(priors[0], f"{name} has a separate distribution for each case")
    return Child(factor, split_logs(density, assumptions), entries, level, rows, label)


def negate_terms(expr: Expr) -> Expr:
    return Add(*(Mul(-1, term) for term in Add.make_args(expr)))


def exponentiate(log_density: Expr) -> Expr:
    """Return exp(`log_density`), with each multiple of a log as a power."""
    factors, exponent = [], S.Zero
    for term in Add.make_args(log_density):
        logs = [part for part in Mul.make_args(term) if isinstance(part, log | loggamma)]
        if len(logs) == 1:
            (inside,) = logs[0].args
            base = inside if isinstance(logs[0], log) else gamma(inside)
            factors.append(base ** (term / logs[0]))
        else:
            exponent += term
    return Mul(*factors, exp(exponent))

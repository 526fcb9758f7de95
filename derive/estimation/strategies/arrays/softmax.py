"""Softmax regression: the gradient and Hessian of a log-likelihood in affine logits."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Add, Eq, Expr, S, Symbol, exp, log

from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.algebra.labels import simplify_label_sums
from derive.algebra.logs import take_log
from derive.algebra.rewrites.logistic import rewrite_in_logits
from derive.algebra.sums import reduce_sums
from derive.derivation import Step
from derive.display import (
    Bracketed,
    Chain,
    Derivative,
    Fraction,
    Gradient,
    Math,
    Product,
    Relation,
    Sum,
    SumOver,
    Transpose,
    WholeArray,
    build_vector,
    list_phrases,
)
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import build_log_density
from derive.estimation.problem import Problem
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import LogSumExp, ReduceSum
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex
from derive.ir.variables import Gather, contains_any, select_terms


@dataclass(frozen=True)
class SoftmaxRegression:
    """Σ_i [Σ_k target_ik η_ik − trials_i log Σ_k exp(η_ik)] plus a log prior."""

    problem: Problem
    rows: Axis
    classes: Axis
    logit: Expr
    target: Expr
    trials: Expr
    log_prior: Expr

    @property
    def probability(self) -> Gather:
        return self._make_array("p", "P", "Q")

    def iter_steps(self) -> Iterator[Step]:
        rows, classes, name = self.rows, self.classes, self.problem.name
        logit, probability = self._make_array("eta", "z", "s"), self.probability
        other = make_fresh_axis(classes, self.logit, self.target)
        normalizer = ReduceSum(exp(reindex(logit, classes, other)), other)
        text = t"Write {logit} for the logit of class {classes}, and {probability} for its softmax."
        lines = (Relation(logit, self.logit), Relation(probability, exp(logit) / normalizer))
        yield Step("Class probabilities", text, lines)
        text = (
            t"Each observation adds a linear function of its logits, minus their log-sum-exp, "
            t"whose derivative is the softmax."
        )
        total = Bracketed(log(normalizer), "[]")
        chain = Chain(Derivative(total, logit), (exp(logit) / normalizer, probability))
        yield Step("Derivative in a logit", text, (chain,))
        for unknown in self.problem.unknowns:
            yield self._explain_gradient(unknown)
        weight = Product(
            self.trials,
            probability,
            Sum(Indicator(Eq(classes, other)), -reindex(probability, classes, other)),
        )
        for unknown in self.problem.unknowns:
            row = self._find_row(unknown)
            if row and not self.problem.model.priors:
                vector, second = (
                    WholeArray(each, self._get_features(unknown))
                    for each in (unknown, reindex(unknown, classes, other))
                )
                block = Product(-1, SumOver(Product(weight, row, Transpose(row)), rows))
                text = t"Differentiate with respect to {second} too, for one block of the Hessian."
                line = Relation(Gradient(Gradient(name, vector), Transpose(second)), block)
                yield Step("Hessian", text, (line,))

    def build_equations(self) -> tuple[Math, ...]:
        """Return the score equations, and the probability that they use."""
        other = make_fresh_axis(self.classes, self.logit, self.target)
        normalizer = SumOver(exp(reindex(self.logit, self.classes, other)), other)
        lines = (
            *(Relation(self._display_gradient(each), 0) for each in self.problem.unknowns),
            Relation(self.probability, Fraction(exp(self.logit), normalizer)),
        )
        return tuple(map(self.problem.add_hats, lines))

    def _make_array(self, *letters: str) -> Gather:
        name = make_fresh_symbol(self.problem.model, *letters).name
        return Gather(name, self.rows, self.classes)

    def _display_residual(self, probability: Expr) -> Math:
        return Sum(self.target, Product(-1, self.trials, probability))

    def _get_features(self, unknown: Symbol) -> tuple[Axis, ...]:
        return tuple(get_free_axes(unknown) - {self.classes})

    def _find_row(self, unknown: Symbol) -> Math | None:
        """Return the covariate vector x_i, if the logit holds its product with `unknown`."""
        features, column = self._get_features(unknown), differentiate(self.logit, unknown)
        is_matrix = isinstance(column, Gather) and column.subscripts == (self.rows, *features)
        return build_vector(column, *features) if is_matrix and len(features) == 1 else None

    def _find_ridge(self, unknown: Symbol) -> Expr | None:
        """Return c, if the gradient of the log prior is c times `unknown`."""
        factor = differentiate(self.log_prior, unknown) / unknown
        return None if get_free_axes(factor) else factor

    def _display_gradient(self, unknown: Symbol) -> Math:
        """Return the derivative in the coefficients of one class: a vector, or else one entry."""
        row, ridge = self._find_row(unknown), self._find_ridge(unknown)
        if row and ridge is not None:
            vector = WholeArray(unknown, self._get_features(unknown))
            prior = None if ridge == 0 else Product(ridge, vector)
        else:
            row, prior = differentiate(self.logit, unknown), differentiate(self.log_prior, unknown)
        return Sum(
            SumOver(Product(self._display_residual(self.probability), row), self.rows), prior
        )

    def _explain_gradient(self, unknown: Symbol) -> Step:
        name, value = self.problem.name, self._display_gradient(unknown)
        ridge = self._find_ridge(unknown)
        if not self._find_row(unknown) or ridge is None:
            text = t"Differentiate with respect to {unknown}, by the chain rule."
            return Step("Gradient", text, (Relation(Derivative(name, unknown), value),))
        vector, matrix = WholeArray(unknown, self._get_features(unknown)), WholeArray(unknown)
        text = t"Differentiate with respect to {vector}, the coefficients of class {self.classes}."
        lines: list[Math] = [Chain(Gradient(name, vector), (value,))]
        if self.trials == 1:
            targets, fitted = self._make_array("Y", "T", "U"), self._make_array("P", "Q", "R")
            definitions = [Relation(targets, self.target), Relation(fitted, self.probability)]
            design = WholeArray(differentiate(self.logit, unknown))
            residuals = Sum(WholeArray(targets), Product(-1, WholeArray(fitted)))
            pair = (design, residuals) if unknown.axes[1] == self.classes else (residuals, design)
            prior = None if ridge == 0 else Product(ridge, matrix)
            gradient = Sum(Product(Transpose(pair[0]), pair[1]), prior)
            lines.append(Relation(Gradient(name, matrix), gradient))
            needed = (each for each in definitions if each.left != each.right)
            text = t"{text} For all classes at once, let {list_phrases(needed)}."
        return Step("Gradient", text, tuple(lines))


def find_softmax_regression(problem: Problem) -> SoftmaxRegression | None:
    """Return the regression, if the unknowns enter the likelihood only through affine logits."""
    (factor, *others), unknowns = problem.model.likelihood, problem.unknowns
    if others or factor.plate is None or problem.unprofiled:
        return None
    log_density = take_log(factor.density, problem.assumptions)
    log_density = rewrite_in_logits(simplify_label_sums(reduce_sums(log_density, ())))
    normalizers = log_density.atoms(LogSumExp)
    if len(normalizers) != 1:
        return None
    (normalizer,) = normalizers
    logit, classes = normalizer.args
    if not is_affine(logit, unknowns) or any(classes not in get_free_axes(u) for u in unknowns):
        return None
    placeholder = Symbol("<normalizer>")
    linear = log_density.xreplace({normalizer: placeholder})
    trials = -differentiate(linear, placeholder)
    linear = select_terms(linear.xreplace({placeholder: S.Zero}), unknowns)
    column = differentiate(logit, unknowns[0])
    target = differentiate(linear, unknowns[0]) / column if column != 0 else S.Zero
    if contains_any(Add(trials, target), (*unknowns, placeholder)):
        return None
    if any(differentiate(linear, u) != target * differentiate(logit, u) for u in unknowns):
        return None
    log_prior = reduce_sums(build_log_density(problem.model.priors, problem.assumptions), ())
    return SoftmaxRegression(problem, factor.plate, classes, logit, target, trials, log_prior)

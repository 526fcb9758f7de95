"""The derivatives of an objective that is searched, in matrix form where it has a predictor."""

from collections.abc import Iterator

from sympy import Abs, Add, Expr, Mul, S, Symbol

from derive.algebra.curvature import is_smooth
from derive.algebra.differentiation import compute_gradient
from derive.algebra.rational import combine_fractions, is_zero, multiply_factors
from derive.algebra.rewrites.logistic import normalize_sigmoid_signs
from derive.derivation import Step
from derive.display import (
    ArgMax,
    Bracketed,
    Chain,
    Derivative,
    Gradient,
    Inverse,
    Items,
    Math,
    Product,
    Relation,
    Sentence,
    Subscripted,
    Sum,
    SumOver,
    Transpose,
    WholeArray,
    WithHats,
    Word,
    build_vector,
)
from derive.display.simplification import (
    choose_shortest,
    name_normal_density,
)
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.optimality import qualify_interior
from derive.estimation.problem import Problem
from derive.estimation.strategies.arrays.predictor import Predictor
from derive.estimation.strategies.arrays.softmax import SoftmaxRegression
from derive.estimation.strategies.arrays.squares import display_precision, find_squares, get_centre
from derive.ir.domains import BINARY
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, contains_any, select_terms
from derive.models.model import Model


class SearchExplanation:
    """The steps and the result lines of a numerical search over arrays."""

    def __init__(
        self, problem: Problem, predictor: Predictor | None, softmax: SoftmaxRegression | None
    ) -> None:
        self.problem, self.predictor, self.softmax = problem, predictor, softmax
        self.unknowns = [u for u in problem.unknowns if not problem.model.get_domain(u).discrete]
        self.is_smooth = all(is_smooth(problem.objective, u) for u in problem.unknowns)
        domains = map(problem.model.get_domain, problem.unknowns)
        has_boundary = any(d.low_closed or d.high_closed or d.discrete for d in domains)
        is_tied = problem.constraints or set(problem.unknowns) & set(problem.model.simplexes)
        self.is_interior = not (has_boundary or is_tied)  # The gradient vanishes at a maximum.

    def build_results(self) -> dict[Symbol, tuple[Math, ...]]:
        """Return the score equations if the maximum must satisfy them, and else an arg max."""
        problem = self.problem
        if self.is_smooth and self.is_interior:
            return dict.fromkeys(problem.unknowns, tuple(self._iter_equations()))
        is_continuous = len(self.unknowns) == len(problem.unknowns)
        if self.is_smooth and is_continuous and not self._has_simplex():
            return dict.fromkeys(problem.unknowns, qualify_interior((*self._iter_equations(),)))
        objective, is_loss = _normalize_objective(problem)
        body = apply_matrix_notation(
            WithHats(objective, problem.solved, "MAP" * bool(problem.model.priors)), problem.model
        )
        best = ArgMax(Bracketed(body, "[]"), Items(*map(WholeArray, problem.unknowns)), is_loss)
        estimates = Bracketed(best.over) if problem.unknowns[1:] else best.over
        return dict.fromkeys(problem.unknowns, (Relation(problem.add_hats(estimates), best),))

    def iter_steps(self) -> Iterator[Step]:
        if self.softmax:
            yield from self.softmax.iter_steps()
        for unknown in () if self.softmax else self.unknowns:
            if self.predictor and self._has_matrix_form(unknown):
                yield from self._iter_matrix_steps(self.predictor, unknown)
            else:
                caveat = ", away from the corners" * (
                    not is_smooth(self.problem.objective, unknown)
                )
                line = Relation(Derivative(self.problem.name, unknown), self._display(unknown))
                text = t"Differentiate with respect to {unknown}{caveat}."
                yield Step("Differentiate", text, (line,))
        yield Step("Numerical solution", self._describe_search(), tuple(self._iter_updates()))

    def _has_simplex(self) -> bool:
        return not set(self.problem.unknowns).isdisjoint(self.problem.model.simplexes)

    def _iter_updates(self) -> Iterator[Math]:
        """Yield the Newton update, if the only unknown is an unconstrained vector."""
        vector, *others = self.problem.unknowns
        if others or self.softmax or not (self.is_smooth and self.is_interior):
            return
        if self._has_matrix_form(vector):
            name, whole = self.problem.name, WholeArray(vector)
            step = Product(-1, Inverse(Bracketed(Gradient(name, whole, 2))), Gradient(name, whole))
            yield Relation(Subscripted(whole, Word("new", "roman")), Sum(whole, step))

    def _iter_equations(self) -> Iterator[Math]:
        problem = self.problem
        if self.softmax:
            yield from self.softmax.build_equations()
        else:
            yield from (problem.add_hats(Relation(self._display(u), 0)) for u in problem.unknowns)
        for reference in problem.model.references:
            if reference.parameter in problem.unknowns:
                first = WholeArray(reindex(reference.parameter, reference.axis, 0))
                yield problem.add_hats(Relation(first, reference.value))

    def _describe_search(self) -> Sentence:
        if not self.is_smooth:
            text = (
                "The objective has corners, and its maximum may lie on one. It has no closed form."
            )
            return t"{text}{self._describe_threshold()}"
        if not self.is_interior:
            return "The maximum may lie on an edge of the admissible region. It has no closed form."
        text = "Newton's method finds where these derivatives vanish."
        if self.problem.model.priors:
            return text
        factors = self.problem.model.likelihood
        has_classes = bool(self.softmax) or any(factor.support.members for factor in factors)
        return (
            f"{text} If the likelihood keeps rising along some direction"
            f"{', as it does for separated classes' * has_classes}, there is no maximum."
        )

    def _describe_threshold(self) -> Sentence:
        """Under an L1 penalty, say when an entry is exactly zero."""
        rest = self.predictor.rest if self.predictor else S.Zero
        for vector in (unknown for unknown in self.unknowns if isinstance(unknown, Gather)):
            if len(vector.axes) == 1 and (
                weight := rest.coeff(ReduceSum(Abs(vector), *vector.axes))
            ):
                return (
                    t" An entry {vector} is exactly zero where the slope of the log-likelihood in "
                    t"it is at most {-weight} in size."
                )
        return ""

    def _differentiate(self, unknown: Symbol) -> Expr:
        problem, predictor = self.problem, self.predictor
        if predictor is None:
            return problem.reduce_sums(compute_gradient(problem.objective, unknown))
        if unknown in predictor.columns:
            summand = multiply_factors(predictor.differentiate(), predictor.columns[unknown])
        else:
            summand = predictor.differentiate(unknown)
        scale, varying = _split_constant(summand)
        rest = compute_gradient(predictor.rest, unknown)
        return rest if summand == 0 else scale * ReduceSum(varying, predictor.rows) + rest

    def _has_matrix_form(self, unknown: Symbol) -> bool:
        predictor = self.predictor
        if not (predictor and isinstance(unknown, Gather) and predictor.is_smooth):
            return False
        has_matrix = isinstance(predictor.columns.get(unknown), Gather)
        return has_matrix and _display_rest(predictor, unknown) is not None

    def _display(self, unknown: Symbol) -> Math:
        """Return the derivative in `unknown`: the whole gradient, if that has a matrix form."""
        predictor = self.predictor
        if not (predictor and self._has_matrix_form(unknown)):
            return self._differentiate(unknown)
        scale, varying = _split_constant(name_normal_density(predictor.differentiate()))
        row = build_vector(predictor.columns[unknown], unknown.axes[0])
        total = SumOver(Product(varying, row), predictor.rows)
        return Sum(Product(scale, total), _display_rest(predictor, unknown))

    def _iter_matrix_steps(self, predictor: Predictor, vector: Gather) -> Iterator[Step]:
        model, objective, name = self.problem.model, self.problem.name, WholeArray(vector)
        matrix = WholeArray(predictor.columns[vector])
        scale, varying = _split_constant(name_normal_density(predictor.differentiate()))
        residuals, letter, entry = self._name_residuals(predictor, varying)
        compact = Sum(
            Product(scale, Transpose(matrix), residuals), _display_rest(predictor, vector)
        )
        text = (
            t"Differentiate with respect to the vector {name}, by the chain rule. The vector "
            t"{WholeArray(letter)} has the entries {Relation(letter, entry)}."
        )
        line = Chain(Gradient(objective, name), (self._display(vector), compact))
        yield Step("Gradient", text, (line,))
        prior_hessian = self._display_prior_hessian(predictor, vector)
        if prior_hessian is None:
            return
        weights = make_fresh_symbol(model, "W", "V", "Omega")
        weight = Gather(make_fresh_symbol(model, "w", "v", "omega").name, predictor.rows)
        curvature = name_normal_density(normalize_sigmoid_signs(-predictor.differentiate(order=2)))
        scale, varying = _split_constant(curvature)
        hessian = Sum(Product(-scale, Transpose(matrix), weights, matrix), *prior_hessian)
        text = t"Differentiate again. The matrix {weights} is diagonal, with the entries {weight}."
        lines = (
            Relation(Gradient(objective, name, 2), hessian),
            Relation(weight, _express_through(varying, letter, entry, model)),
        )
        yield Step("Hessian", text, lines)

    def _display_prior_hessian(self, predictor: Predictor, vector: Gather) -> list[Math] | None:
        """Return the terms of the Hessian of the log prior, if that is quadratic."""
        try:
            squares = find_squares(predictor.rest, {vector}, self.problem)
            for square in squares:
                get_centre(square, vector)
        except NotApplicableError:
            return None
        if any(get_free_axes(square.precision) for square in squares):
            return None
        return [Product(-s.precision, display_precision(s.metric)) for s in squares]

    def _name_residuals(self, predictor: Predictor, derivative: Expr) -> tuple[Math, Gather, Expr]:
        """Return the vector with the entries `derivative`, as y − μ if it has that form, then the
        array that this introduces and its entry."""
        model, rows = self.problem.model, predictor.rows
        for response in (factor.variable for factor in model.likelihood):
            fitted = response - derivative
            if response in Add.make_args(derivative) and not contains_any(fitted, {response}):
                letter = Gather(make_fresh_symbol(model, "mu", "m", "nu").name, rows)
                return Sum(WholeArray(response), Product(-1, WholeArray(letter))), letter, fitted
        letter = Gather(make_fresh_symbol(model, "r", "u", "g").name, rows)
        return WholeArray(letter), letter, derivative


def _normalize_objective(problem: Problem) -> tuple[Expr, bool]:
    """Return the terms in the unknowns, and whether they were rescaled to a loss plus a penalty."""
    terms = Add.make_args(select_terms(problem.objective, problem.unknowns))
    for term in terms:
        scale, total = term.as_independent(*term.atoms(ReduceSum), as_Add=False)
        is_fit = isinstance(total, ReduceSum) and contains_any(total, problem.model.data)
        is_constant = not contains_any(scale, problem.unknowns)
        if is_fit and is_constant and problem.assumptions.is_negative(scale):
            return Add(*(each / scale for each in terms)), True
    return Add(*terms), False


def _display_rest(predictor: Predictor, vector: Gather) -> Math | None:
    """Return the gradient of the terms outside the sum over rows, if it has a matrix form."""
    gradient = compute_gradient(predictor.rest, vector)
    return 0 if gradient == 0 else build_vector(gradient, vector.axes[0])


def _express_through(weight: Expr, letter: Gather, entry: Expr, model: Model) -> Expr:
    """Return the shortest form of `weight`, given that `letter` stands for `entry`.

    For a binary response, the weight is r (r + c) if one c fits both outcomes, as for the probit.
    """
    forms = [weight.xreplace({entry: letter})]
    for response in (f.variable for f in model.likelihood if entry.has(f.variable)):
        if model.get_domain(response) == BINARY:
            shifts = ((weight / entry - entry).xreplace({response: S(y)}) for y in (0, 1))
            first, second = (combine_fractions(shift, None) for shift in shifts)
            forms += [letter * (letter + first)] * is_zero(first - second)
    return choose_shortest(*forms)


def _split_constant(product: Expr) -> tuple[Expr, Expr]:
    """Return the factors that are the same for every observation, and the others."""
    factors = Mul.make_args(product)
    constant = Mul(*(factor for factor in factors if not get_free_axes(factor)))
    varying = Mul(*(factor for factor in factors if get_free_axes(factor)))
    if constant.could_extract_minus_sign() and varying.is_Add:
        return -constant, -varying
    return constant, varying

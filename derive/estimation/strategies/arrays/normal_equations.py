"""The derivation of a least-squares estimate, in matrix notation."""

from collections.abc import Iterator, Sequence

from sympy import Expr, S, Symbol

from derive.algebra.rational import combine_fractions
from derive.derivation import Step
from derive.display import (
    Bracketed,
    Call,
    Derivative,
    Gradient,
    Inverse,
    Items,
    Math,
    Product,
    Relation,
    Rows,
    Sentence,
    Subscripted,
    Sum,
    Transpose,
    WholeArray,
    Word,
    build_vector,
    join_sentences,
    list_phrases,
)
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.problem import Problem
from derive.estimation.strategies.arrays.regression import Projection, Regression, Term
from derive.estimation.strategies.arrays.squares import IDENTITY, display_precision
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


class NormalEquations:
    """Names each array of a regression, and writes the steps with those names.

    A plain intercept for each level is eliminated first. Other terms are stacked with the vectors.
    """

    def __init__(
        self, problem: Problem, regression: Regression, projections: Sequence[Projection]
    ) -> None:
        self.problem = problem
        self.effects = projections[: int(_has_plain_level_intercept(regression))]
        self.regression = self.effects[-1].remainder if self.effects else regression
        self.terms = self.regression.terms
        self.objective = problem.build_subscripted_name(1) if self.effects else problem.name
        self.definitions: list[Sentence] = []
        self.unknown, self.estimate = self._name_coefficients()
        self.design = self._name_design()
        self.target = self._name_target()
        self.transposed = Product(Transpose(self.design), self._name_weights())
        self.size, self.ridge = self._name_penalty()
        self.centre = self._name_centre()

    @property
    def reason(self) -> Sentence:
        return (
            t"The objective is a concave quadratic in {self.unknown}, so the solution of the "
            t"normal equations is its global maximum."
        )

    @property
    def results(self) -> dict[Symbol, tuple[Math, ...]]:
        left, right = self._build_sides()
        line = Relation(self.estimate, Product(Inverse(left), right))
        results: dict[Symbol, tuple[Math, ...]] = {t.parameter: (line,) for t in self.terms}
        for effect in self.effects:
            results[effect.stage.parameter] = (self.problem.add_hats(self._display_effect(effect)),)
        return results

    def iter_steps(self) -> Iterator[Step]:
        yield from map(self._explain_effect, self.effects)
        if self.definitions:
            yield Step("Matrix form", join_sentences(t"Let {each}." for each in self.definitions))
        scale, mixing = self._split_scale()
        gradient = Gradient(self.objective, self.unknown)
        residual = Sum(self.target, Product(-1, self.design, self.unknown))
        deviation = Sum(self.unknown, self.centre and Product(-1, self.centre))
        precision = -combine_fractions(self.size * scale)
        value = Sum(
            Product(scale, self.transposed, residual, mixing),
            self._apply_ridge(precision, deviation),
        )
        kind = "matrix" if self.regression.outputs else "vector"
        text = t"Differentiate with respect to the {kind} {self.unknown}."
        yield Step("Gradient", text, (Relation(gradient, value),))
        left, right = self._build_sides()
        line = Relation(Relation(gradient, 0), Relation(Product(left, self.unknown), right), "iff")
        text = t"Set the gradient to zero.{self._describe_method(mixing)}"
        yield Step("Normal equations", text, (line,))
        is_regular = all(term.is_penalized for term in self.terms)
        proviso = "" if is_regular else t" if the columns of {self.design} are independent"
        text = t"The Hessian is negative definite{proviso}. {self.reason}"
        hessian = Sum(
            Product(-scale, self.transposed, self.design),
            self.ridge and Product(precision, self.ridge),
        )
        line = Relation(Gradient(self.objective, self.unknown, 2), hessian)
        yield Step("Maximum", text, () if self.regression.outputs else (line,))

    def _display_effect(self, effect: Projection) -> Math:
        equation = Relation(effect.stage.parameter, effect.stage.value)
        return apply_matrix_notation(equation, self.problem.model)

    def _explain_effect(self, effect: Projection) -> Step:
        parameter = effect.stage.parameter
        text = (
            t"Only the observations with {Rows(effect.rows)} involve {parameter}, and the "
            t"objective is a concave quadratic in it. Solve for it, and substitute that value. "
            t"This centres the data within each level, and leaves a regression with the objective "
            t"{self.objective}."
        )
        stationary = Relation(Derivative(self.problem.name, parameter), 0)
        line = Relation(stationary, self._display_effect(effect), "iff")
        return Step("Level effects", text, (line,))

    def _split_scale(self) -> tuple[Expr, Math | None]:
        """Return the scalar precision, and the precision matrix of the outputs if there is one."""
        scale, covariance = self.regression.scale, self.regression.output_covariance
        if get_free_axes(scale):
            return S.One, Call(Word("diag"), scale)
        return scale, covariance and display_precision(covariance)

    def _describe_method(self, mixing: Math | None) -> Sentence:
        if mixing:
            return t" The factor {mixing} cancels, so each output has its own least-squares fit."
        if self.ridge == IDENTITY:
            return t" This is ridge regression, with the penalty {self.size}."
        kind = "ordinary" if self.regression.weight == 1 else "weighted"
        kind = "generalized" if self.regression.row_covariance else kind
        return "" if self.ridge else f" These are the equations of {kind} least squares."

    def _build_sides(self) -> tuple[Math, Math]:
        ridge = self.ridge and Product(self.size, self.ridge)
        return (
            Sum(Product(self.transposed, self.design), ridge),
            Sum(Product(self.transposed, self.target), self._apply_ridge(self.size, self.centre)),
        )

    def _apply_ridge(self, factor: Expr, vector: Math | None) -> Math | None:
        if self.ridge is None or vector is None:
            return None
        return Product(factor, None if self.ridge == IDENTITY else self.ridge, vector)

    def _make_name(self, *choices: str) -> Math:
        """Return an unused letter. On the rows of one level it has that level as a subscript."""
        letter = make_fresh_symbol(self.problem.model, *choices)
        levels = [selection.level for selection in self.regression.rows.selections]
        return Subscripted(letter, *levels) if levels else letter

    def _describe_rows(self) -> Sentence:
        rows = self.regression.rows
        return t" for which {Rows(rows)}" if rows.selections else ""

    def _display_parameter(self, term: Term) -> Math:
        """Return the parameter of `term`, with the features down its rows."""
        array, outputs = WholeArray(term.parameter), self.regression.outputs
        return Transpose(array) if outputs and term.parameter.axes[0] == outputs else array

    def _name_coefficients(self) -> tuple[Math, Math]:
        parts = list(map(self._display_parameter, self.terms))
        if not parts[1:]:
            return parts[0], self.problem.add_hats(parts[0])
        name = self._make_name("theta", "gamma", "phi")
        kind = "matrix" if self.regression.outputs else "vector"
        self.definitions.append(t"{name} be the {kind} that stacks {list_phrases(parts)}")
        row = (
            part.operand
            if isinstance(part, Transpose)
            else Transpose(part)
            if term.features or term.label
            else part
            for term, part in zip(self.terms, parts, strict=True)
        )
        return name, self.problem.add_hats(Transpose(Bracketed(Items(*row))))

    def _name_design(self) -> Math:
        first, *others = self.terms
        is_matrix = isinstance(first.column, Gather) and not first.column.labels
        if is_matrix and not (others or self.regression.rows.selections):
            array = WholeArray(first.column)
            return array if first.column.axes[0] == self.regression.rows else Transpose(array)
        name = self._make_name("Z", "A", "D")
        parts = [_display_row(term) for term in self.terms]
        row = Bracketed(Items(*parts)) if others else parts[0]
        self.definitions.append(t"{name} be the matrix with the rows {row}{self._describe_rows()}")
        return name

    def _name_target(self) -> Math:
        target, rows, outputs = (
            self.regression.target,
            self.regression.rows,
            self.regression.outputs,
        )
        if outputs and isinstance(target, Gather) and not rows.selections:
            return WholeArray(target)
        if outputs or rows.selections:
            name, kind = (("U", "V"), "matrix") if outputs else (("u", "z", "v"), "vector")
            letter = self._make_name(*name)
            self.definitions.append(
                t"{letter} be the {kind} with the entries {target}{self._describe_rows()}"
            )
            return letter
        return self._name_vector(target, rows, "u", "z", "v")

    def _name_vector(self, entry: Expr, axis: Axis, *letters: str) -> Math:
        """Return the vector with these entries, under a letter of its own unless it is one term."""
        vector = build_vector(entry, axis)
        if vector and not (entry.is_Add or entry.could_extract_minus_sign()):
            return vector
        name = Gather(make_fresh_symbol(self.problem.model, *letters).name, axis)
        self.definitions.append(
            t"{WholeArray(name)} be the vector with entries {Relation(name, entry)}"
        )
        return WholeArray(name)

    def _name_weights(self) -> Math | None:
        if covariance := self.regression.row_covariance:
            return display_precision(covariance)
        if (weight := self.regression.weight) is S.One:
            return None
        name = self._make_name("W", "V", "Omega")
        self.definitions.append(t"{name} be the diagonal matrix of the weights {weight}")
        return name

    def _name_penalty(self) -> tuple[Expr, Math | None]:
        """Return the penalty as a scalar and a matrix."""
        (size, metric), *others = {(t.penalty.size, t.penalty.metric) for t in self.terms}
        if not (others or get_free_axes(size) or (metric and self.terms[1:])):
            return size, None if size == 0 else display_precision(metric)
        name = make_fresh_symbol(self.problem.model, "Lambda", "P", "R")
        penalties = [term.penalty for term in self.terms]
        kind = "block-diagonal" if any(penalty.metric for penalty in penalties) else "diagonal"
        blocks = [Product(p.size, p.metric and display_precision(p.metric)) for p in penalties]
        self.definitions.append(
            t"{name} be the {kind} matrix of the penalties ({self._list_by_term(blocks)})"
        )
        return S.One, name

    def _name_centre(self) -> Math | None:
        centres = [term.penalty.centre for term in self.terms]
        if all(centre == 0 for centre in centres):
            return None
        if not (centres[1:] or self.regression.outputs) and (axis := self.terms[0].features):
            return self._name_vector(centres[0], axis, "m", "c", "b")
        name = make_fresh_symbol(self.problem.model, "m", "c", "b")
        self.definitions.append(t"{name} hold the prior means ({self._list_by_term(centres)})")
        return name

    def _list_by_term(self, values: Sequence[Math]) -> Sentence:
        pairs = zip(values, self.terms, strict=True)
        return list_phrases(t"{value} for {WholeArray(term.parameter)}" for value, term in pairs)


def _has_plain_level_intercept(regression: Regression) -> bool:
    """Return whether the only level effect is eliminated by subtracting the mean of its level."""
    first, *others = regression.terms
    is_plain = regression.weight == first.column == 1 and not first.is_penalized
    return bool(is_plain and first.label) and not any(term.label for term in others)


def _display_row(term: Term) -> Math:
    """Return the part of one row of the design matrix that belongs to `term`."""
    if term.label:
        return Product(term.column, Transpose(Call(Word("onehot"), term.label)))
    if term.features is None:
        return term.column
    vector = build_vector(term.column, term.features)
    return Transpose(vector) if vector else Subscripted(Bracketed(term.column), term.features)

"""The page of a hypothesis test."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sympy import Add, Expr, S, Symbol, Tuple

from derive import limits
from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.algebra.integration import simplify_value
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import reduce_sums
from derive.derivation import ClosedFormStage, Page, Step
from derive.display import (
    DOTS,
    ELL,
    Bracketed,
    Call,
    Chain,
    Estimate,
    Fraction,
    Inverse,
    Items,
    Log,
    Math,
    Power,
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
    join_sentences,
    list_phrases,
)
from derive.display.nodes import RelationOperator
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.model import explain_model
from derive.estimation.explanation.opening import (
    build_notation,
    explain_log_likelihood,
)
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions, get_plates
from derive.estimation.preparation import reduce_to_statistics
from derive.inference.hypotheses.derivation import HypothesisDerivation
from derive.inference.hypotheses.exact import PivotRatio
from derive.inference.hypotheses.formulas import Standardized, StatisticFormulas
from derive.inference.linear_models import LinearModel, count_free_entries
from derive.inference.notation import (
    STANDARD_NORMAL,
    add_nuisance_hats,
    build_chi_squared,
    build_pivot_distribution,
    round_for_display,
    state_pivot,
)
from derive.inference.pivots import Pivot
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any

_NULL, _ALTERNATIVE = Symbol("H_0"), Symbol("H_1")
_RATIO = Symbol("Lambda")
_DEVIANCE = Product(-2, Log(_RATIO))
_EXP = Word("exp")
_NULL_SIGNS: dict[int, RelationOperator] = {0: "=", 1: "<=", -1: ">="}
_ALTERNATIVE_SIGNS: dict[int, RelationOperator] = {0: "!=", 1: ">", -1: "<"}
_TEST_NAMES = {"lr": "likelihood-ratio", "wald": "Wald", "score": "score", "exact": "exact"}


@limits.limit_derivation_time
def explain_test(test: HypothesisDerivation) -> Page:
    writer = _PageWriter(test)
    return Page(
        t"Tests of {writer.state_null()}",
        tuple(writer.iter_steps()),
        build_notation(test.full.model, test.null_text),
    )


def explain_outcome(test: HypothesisDerivation, numbers: Mapping[str, tuple[float, float]]) -> Step:
    """Return the step that gives the statistic and the p-value of each test in `numbers`."""
    sentences = []
    for name, (value, p_value) in numbers.items():
        if not math.isnan(value):
            shown = round_for_display(value)
            text = t"The {_TEST_NAMES[name]} statistic is {shown}"
            is_known = not math.isnan(p_value)
            sentences.append(
                t"{text}, with p-value {round_for_display(p_value, 4)}." if is_known else t"{text}."
            )
    signed = "The large-sample statistics are signed roots." * bool(test.null.side)
    return Step("On the data", join_sentences([signed, *sentences]))


class _PageWriter:
    def __init__(self, test: HypothesisDerivation) -> None:
        self._test, self._model, self._null = test, test.full.model, test.null
        self._formulas = StatisticFormulas(test)
        self._count = self._count_restrictions()

    def state_null(self) -> Sentence:
        null = self._null
        sign = _NULL_SIGNS[null.side * null.is_inequality]
        parts: list[Math] = [Relation(*equation, sign) for equation in null.equations]
        for array in null.equal_arrays:
            first, last = (Subscripted(Symbol(array.base), k) for k in (1, array.axes[0].size))
            parts.append(Relation(first, Relation(DOTS, last)))
        parts += (Relation(WholeArray(a), _build_list(v)) for a, v in null.fixed_arrays.items())
        return list_phrases(parts)

    def iter_steps(self) -> Iterator[Step]:
        full, model = self._test.full, self._model
        yield explain_model(model)
        yield self._explain_hypotheses()
        reduced = reduce_to_statistics(full.log_likelihood, model, collect_assumptions(model))
        step = explain_log_likelihood(model, full.log_likelihood, reduced)
        yield replace(step, text="Both hypotheses are judged by the same log-likelihood.")
        verb = "is at" if full.form == "closed" else "satisfies"
        yield Step(
            "Unrestricted maximum", f"Over all parameter values, its maximum {verb}", full.results
        )
        yield self._explain_restricted()
        yield self._explain_ratio()
        exact = self._test.exact
        if isinstance(exact, LinearModel):
            yield from self._explain_linear(exact)
        elif isinstance(exact, PivotRatio):
            yield from self._explain_pivot_ratio(exact)
        elif exact:
            yield from self._explain_pivot(exact)
        if reason := self._test.restriction.irregularity:
            text = (
                t"Wilks' theorem does not apply, because {reason}. The usual chi-squared "
                t"approximation to the likelihood-ratio, Wald and score statistics does not hold."
            )
            yield Step("Large samples", text)
        else:
            yield from self._explain_large_samples()

    def _make_name(self, *choices: str) -> Symbol:
        model = self._test.restriction.model or self._model
        taken = make_fresh_symbol(self._model, *choices), make_fresh_symbol(model, *choices)
        return max(taken, key=lambda name: (*choices, name.name).index(name.name))

    def _count_restrictions(self) -> Expr:
        null, model = self._null, self._model
        if null.entries and not null.only_equation:
            return self._make_name("q", "r")
        count = S(len(null.equations))
        if self._test.restriction.model:
            count = S(len(self._test.restriction.values) - len(null.equal_arrays))
        for array in null.equal_arrays:
            entries = count_free_entries(model, array)
            size = array.axes[0].size
            is_tied = combine_fractions(entries / size).as_numer_denom()[1].has(size)
            count += entries if is_tied else combine_fractions(entries / size * (size - 1))
        return count + Add(*(count_free_entries(model, array) for array in null.fixed_arrays))

    def _explain_hypotheses(self) -> Step:
        alternative: Sentence = "is that this fails"
        if equation := self._null.only_equation:
            alternative = t"is {Relation(*equation, _ALTERNATIVE_SIGNS[self._null.side])}"
        text = t"The null hypothesis {_NULL} is {self.state_null()}, and the alternative "
        text += t"{_ALTERNATIVE} {alternative}."
        if self._null.is_inequality:
            text += t" The size of a test is taken at equality, where the two meet."
        tested = self._null.find_parameters(self._model)
        if nuisance := [WholeArray(each) for each in self._model.parameters if each not in tested]:
            text += t" Both leave {list_phrases(nuisance)} free."
        return Step("Hypotheses", text)

    def _explain_restricted(self) -> Step:
        rule, restriction, tag = "Restricted maximum", self._test.restriction, self._formulas.tag
        derivation, marker = restriction.derivation, Word(tag, "roman")
        if restriction.model is not None and derivation is None:
            return Step(rule, t"Under {_NULL} no parameter is left to estimate.")
        if derivation is None or derivation.form != "closed":
            text = t"The subscript {marker} marks the estimates that maximise it under {_NULL}."
            return Step(
                rule,
                text
                + (
                    t" They are least squares under constraints."
                    if isinstance(self._test.exact, LinearModel)
                    else t""
                ),
            )
        lines = tuple(
            apply_matrix_notation(
                WithHats(Relation(s.parameter, s.shown), derivation.model.parameters, tag),
                derivation.model,
            )
            for s in derivation.stages
            if isinstance(s, ClosedFormStage)
        )
        return Step(rule, t"Put {_NULL} into the log-likelihood and maximise again:", lines)

    def _build_point(self, is_restricted: bool) -> list[Math]:
        """Return the arguments of ℓ at one of the two maxima."""
        restriction, point = self._test.restriction, []
        free = restriction.model.parameters if restriction.model else ()
        for each in self._model.parameters:
            value: Math = Estimate(WholeArray(each), self._formulas.tag * is_restricted)
            if is_restricted and each in self._null.fixed_arrays:
                value = _build_list(self._null.fixed_arrays[each])
            elif is_restricted and each in restriction.values and not isinstance(each, Gather):
                value = WithHats(restriction.values[each], free, self._formulas.tag)
            point.append(value)
        return point

    def _explain_ratio(self) -> Step:
        at_full, at_null = (Call(ELL, *self._build_point(each)) for each in (False, True))
        members: list[Math] = [Product(2, Bracketed(Sum(at_full, Product(-1, at_null)), "[]"))]
        exact, formulas = self._test.exact, self._formulas
        if isinstance(exact, LinearModel) and exact.scale is not None:
            above, below = (WithHats(exact.variance, (exact.scale,), t) for t in (formulas.tag, ""))
            members.append(Product(exact.row_count, Log(Fraction(above, below))))
        elif not isinstance(exact, LinearModel) and (ratio := formulas.build_ratio()):
            members.append(ratio)
        elif cells := self._get_cells():
            observed, expected, axis = cells
            members.append(
                Product(2, SumOver(Product(observed, Log(Fraction(observed, expected))), axis))
            )
        text = (
            t"Let {_RATIO} be the restricted maximum of the likelihood over the unrestricted one."
        )
        text += t" Small values count against {_NULL}."
        if any(map(self._model.has_moving_support, self._model.likelihood)):
            text += t" It is zero if the data are impossible under {_NULL}, and otherwise"
        return Step("Likelihood ratio", text, (Chain(_DEVIANCE, tuple(members)),))

    def _get_cells(self) -> tuple[Expr, Math, Axis] | None:
        """Return the observed and the expected count of a cell, for a test of goodness of fit."""
        model, null = self._model, self._null
        if len(model.simplexes) != 1 or model.parameters != model.simplexes or null.equations:
            return None
        (cell,), (stage,) = model.parameters, self._test.full.stages
        if len(cell.axes) > 1 or not isinstance(stage, ClosedFormStage):
            return None
        count, total = stage.shown.as_numer_denom()
        if get_free_axes(total) or total == 1:
            return None
        return (
            count,
            Product(Subscripted(Symbol(cell.base), Items(0, cell.axes[0])), total),
            cell.axes[0],
        )

    def _describe_rejection(self, name: Math, is_symmetric: bool, direction: int = 1) -> Sentence:
        if side := self._null.side * direction:
            return t"Reject {_NULL} when {name} is {'large' if side > 0 else 'small'}"
        if is_symmetric:
            return t"Reject {_NULL} when {Bracketed(name, '||')} is large"
        return t"Reject {_NULL} when {name} is far in either tail"

    def _explain_linear(self, linear: LinearModel) -> Iterator[Step]:
        formulas, count, df = self._formulas, self._count, linear.residual_df
        wald = formulas.derive_wald() if self._null.only_equation else None
        if wald and not self._is_linear():
            wald = None
        if linear.scale is None:
            text: Sentence = (
                "The log-likelihood is quadratic, and the estimates are exactly normal."
            )
            if wald is None:
                line = Relation(_DEVIANCE, build_chi_squared(count), "~")
                yield Step(
                    "Exact test", t"{text} Under {_NULL}, for any sample size,", (line,), True
                )
                return
            name = self._make_name("Z", "z")
            exponent = formulas.add_hats(-(wald.difference**2) / (2 * wald.variance))
            ratio = Relation(Call(_EXP, exponent), Call(_EXP, -(name**2) / 2))
            yield Step(
                "Reduction", t"{text} Completing the square gives", (Relation(_RATIO, ratio),)
            )
            line = Relation(
                name, Relation(formulas.add_hats(wald.build_fraction()), STANDARD_NORMAL, "~")
            )
            text = t"{self._describe_rejection(name, True)}. Under {_NULL},"
            yield Step("Exact z test", text, (line,), boxed=True)
            return
        rows, exponent = linear.row_count, Product(-1, Fraction(linear.row_count, 2))
        full, null = (WithHats(linear.variance, (linear.scale,), t) for t in ("", formulas.tag))
        text = (
            t"By Cochran's theorem, under {_NULL} the sum of squares {Product(rows, full)} "
            t"and its increase {Product(rows, Sum(null, Product(-1, full)))}, each over the "
            t"variance, are independent and chi-squared with {df} and {count} degrees of freedom."
        )
        if wald is None:
            name = self._make_name("F", "R")
            term = Fraction(Product(count, name), df)
            line = Relation(_RATIO, Power(Bracketed(Sum(1, term)), exponent))
            yield Step(
                "Reduction", t"{text} If {name} is the ratio of their mean squares,", (line,)
            )
            value: Math = Product(Fraction(df, count), Fraction(Sum(null, Product(-1, full)), full))
            line = Relation(name, Relation(value, Subscripted(Symbol("F"), count, df), "~"))
            text = t"Reject {_NULL} when {name} is large. Under {_NULL},"
            if count == 1:
                root = self._make_name("T", "U")
                text = t"The signed root {root} of {name} is {Subscripted(Symbol('t'), df)}. "
                text = t"{text}{self._describe_rejection(root, True)}. Under {_NULL},"
            yield Step("Exact F test", text, (line,), boxed=True)
            return
        name, unbiased = self._make_name("T", "U"), self._make_name("s", "S") ** 2
        multiplier = simplify_value(
            wald.variance / linear.variance, collect_assumptions(self._model)
        )
        lines = (
            Relation(unbiased, Product(rows / df, full)),
            Relation(_RATIO, Power(Bracketed(Sum(1, Fraction(Power(name, 2), df))), exponent)),
        )
        yield Step("Reduction", t"{text} With {name**2} the ratio of their mean squares,", lines)
        value = formulas.add_hats(
            Standardized(wald.difference, unbiased * multiplier).build_fraction()
        )
        line = Relation(name, Relation(value, Subscripted(Symbol("t"), df), "~"))
        text = t"{self._describe_rejection(name, True)}. Under {_NULL},"
        yield Step("Exact t test", text, (line,), boxed=True)

    def _is_linear(self) -> bool:
        return is_affine(self._null.equations[0].residual, self._model.parameters)

    def _find_weight(self, pivot: Pivot) -> Expr | None:
        """Return w, if the profile likelihood is proportional to Q^w exp(−Q/2)."""
        if self._test.full.form != "closed":
            return None
        at_estimate = pivot.statistic.xreplace(inline_estimates(self._test.full)) / 2
        assumptions = collect_assumptions(self._model)
        reduced = reduce_sums(at_estimate, get_plates(self._model))
        weight = simplify_value(reduced, assumptions)
        return None if weight.has(Reduce) or contains_any(weight, self._model.data) else weight

    def _get_direction(self, pivot: Pivot) -> int:
        """Return the sign of the change in the statistic as the residual of the null grows."""
        slope = differentiate(self._null.equations[0].residual, pivot.parameter)
        assumptions = collect_assumptions(self._model)
        return pivot.direction * (1 if assumptions.is_negative(slope) else -1)

    def _explain_pivot(self, pivot: Pivot) -> Iterator[Step]:
        name, values = self._make_name("Q", "R"), self._test.restriction.values
        yield Step("Pivot", pivot.reason, (state_pivot(name, pivot, self._model),))
        statistic = add_nuisance_hats(pivot.statistic.xreplace(values), self._model, pivot)
        arguments = tuple(each.xreplace(values) for each in pivot.arguments)
        name = Subscripted(name, 0)
        line = Relation(
            name, Relation(statistic, build_pivot_distribution(pivot.kind, arguments), "~")
        )
        text = (
            t"{self._describe_rejection(name, False, self._get_direction(pivot))}. Under {_NULL},"
        )
        if pivot.kind == "uniform" and not self._null.side:
            text = t"Reject {_NULL} when {name} is small, or exceeds 1. Under {_NULL},"
        elif pivot.kind == "chi2" and (weight := self._find_weight(pivot)):
            power = Power(Bracketed(Fraction(name, 2 * weight)), weight)
            ratio = Product(power, Call(_EXP, Sum(weight, Product(-1, Fraction(name, 2)))))
            reduction = t"With {name} its value under {_NULL}, the ratio rises and then falls:"
            yield Step("Reduction", reduction, (Relation(_RATIO, ratio),))
        yield Step("Exact test", text, (line,), boxed=True)

    def _explain_pivot_ratio(self, exact: PivotRatio) -> Iterator[Step]:
        pivots = exact.numerator, exact.denominator
        first, second = (Subscripted(self._make_name("Q", "R"), k) for k in (1, 2))
        lines = (
            state_pivot(first, pivots[0], self._model),
            state_pivot(second, pivots[1], self._model),
        )
        yield Step("Pivots", t"{pivots[0].reason} The two samples are independent.", lines)
        left, right = map(self._find_weight, pivots)
        if left and right:
            share = self._make_name("T", "U")
            constant = Fraction(
                Power(left + right, left + right), Product(Power(left, left), Power(right, right))
            )
            ratio = Product(constant, Power(share, left), Power(1 - share, right))
            text = (
                t"Under {_NULL}, {Relation(share, Fraction(first, Sum(first, second)))} is "
                t"free of the parameters, and the ratio rises and then falls with it:"
            )
            yield Step("Reduction", text, (Relation(_RATIO, ratio),))
        name, dfs = self._make_name("F", "R"), [pivot.arguments[0] for pivot in pivots]
        statistic = add_nuisance_hats(exact.statistic, self._model, *pivots)
        line = Relation(name, Relation(statistic, Subscripted(Symbol("F"), *dfs), "~"))
        rejection = self._describe_rejection(name, False, self._get_direction(pivots[0]))
        text = t"Divide each pivot by its degrees of freedom, and take the ratio. {rejection}. "
        yield Step("Exact F test", text + t"Under {_NULL},", (line,), boxed=True)

    def _explain_large_samples(self) -> Iterator[Step]:
        formulas, tag = self._formulas, self._formulas.tag
        wald, score = (
            self._make_name("W", "V"),
            Subscripted(self._make_name("S", "R"), Word("score", "roman")),
        )
        standardized = formulas.derive_wald()
        if standardized:
            text = t"Divide the estimated departure from {_NULL} by its standard error, from the "
            text += t"inverse information at the unrestricted estimates:"
            line = Relation(Symbol("Z_W"), formulas.add_hats(standardized.build_fraction()))
            yield Step("Wald test", text, (line,), boxed=not self._test.exact)
        else:
            g, jacobian, information = (self._make_name(*each) for each in ("gh", "GD", "IJ"))
            middle = Product(jacobian, Inverse(information), Transpose(jacobian))
            text = (
                t"Write {_NULL} as {Relation(g, 0)}, with Jacobian {jacobian}, and let "
                t"{information} be the information. With all three at the unrestricted estimates,"
            )
            line = Relation(wald, Product(Transpose(g), Inverse(Bracketed(middle)), g))
            yield Step("Wald test", text, (line,))
        if rooted := formulas.derive_score():
            text = t"Standardise the slope of the log-likelihood by the information, with both "
            text += t"taken under {_NULL}:"
            line = Relation(Symbol("Z_S"), formulas.add_hats(rooted.build_fraction()))
            yield Step("Score test", text, (line,), boxed=not self._test.exact)
        else:
            u, information = (
                Subscripted(self._make_name(*each), Word(tag, "roman")) for each in ("UV", "IJ")
            )
            text = (
                t"With the score {u} and the information {information} at the restricted estimates,"
            )
            line = Relation(score, Product(Transpose(u), Inverse(information), u))
            if cells := self._get_cells():
                observed, expected, axis = cells
                term = Fraction(Power(Bracketed(Sum(observed, Product(-1, expected))), 2), expected)
                line = Relation(score, Relation(line.right, SumOver(term, axis)))
                text += (
                    t" and {expected} the count expected under {_NULL}, it is Pearson's statistic:"
                )
            yield Step("Score test", text, (line,))
        names = [
            _DEVIANCE,
            Power(Symbol("Z_W"), 2) if standardized else wald,
            Power(Symbol("Z_S"), 2) if rooted else score,
        ]
        noun = "restriction" if self._count == 1 else "independent restrictions"
        text = (
            t"The null makes {self._count} {noun}. If it holds at an interior point, then in large "
            t"samples {list_phrases(names)} each have the distribution "
            t"{build_chi_squared(self._count)}, by Wilks' theorem."
        )
        if self._null.side:
            text += t" Their roots, with the sign of the departure, are standard normal. Reject "
            text += t"{_NULL} when a root is {'large' if self._null.side > 0 else 'small'}."
        else:
            text += t" Reject {_NULL} when the statistic is large."
        yield Step("Large samples", text)


def _build_list(value: Expr | Tuple) -> Math:
    return Bracketed(Items(*map(_build_list, value))) if isinstance(value, Tuple) else value

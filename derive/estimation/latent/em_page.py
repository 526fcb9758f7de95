"""The page of an EM derivation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from sympy import Add, And, Basic, Eq, Expr, Symbol

from derive.derivation import FixedPointStage, Page, Step
from derive.display import (
    DOTS,
    ELL,
    Accented,
    Call,
    Expectation,
    Fraction,
    Given,
    Items,
    Log,
    Math,
    Product,
    Relation,
    Subscripted,
    Sum,
    SumOver,
    WholeArray,
    WithNames,
    Word,
    list_phrases,
)
from derive.estimation.explanation import opening
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.closing import build_implied_results
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.model import explain_model
from derive.estimation.latent.classes import Branch, LatentClasses
from derive.ir.axes import Axis, Position
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, Subscript, get_name
from derive.models.model import Model


def explain_bound(model: Model, latent: Gather, observed: Sequence[Symbol]) -> Step:
    hidden, density = WholeArray(latent), make_fresh_symbol(model, "p", "P", "g")
    q = make_fresh_symbol(model, "q", "s")
    guess, data = Call(q, hidden), Items(*dict.fromkeys(Symbol(get_name(s)) for s in observed))
    posterior = Call(density, Given(hidden, data))
    ratio = Fraction(Call(density, data, hidden), guess)
    bound = Call(Word("ELBO"), q)
    divergence = Call(Word("KL"), Given(guess, posterior, is_divergence=True))
    text = (
        t"For any distribution {q} of {hidden}, the log-likelihood is a lower bound plus "
        t"a divergence, which is never negative. The E step sets {q} to the posterior, so "
        t"that the divergence is zero. The M step raises the bound, and with it the likelihood."
    )
    lines = (
        Relation(bound, Expectation(Log(ratio), q)),
        Relation(Log(Call(density, data)), Sum(bound, divergence)),
    )
    return Step("Lower bound", text, lines)


class EmPage:
    def __init__(self, classes: LatentClasses, stage: FixedPointStage) -> None:
        self.classes, self.stage, self.model = classes, stage, classes.complete_model
        self.rows, self.axis = classes.rows, classes.axis
        names = dict.fromkeys(get_name(factor.variable) for factor in classes.observed)
        self.data = tuple(map(Symbol, names))
        self.hidden = WholeArray(classes.latent)
        self.density = make_fresh_symbol(self.model, "p", "P", "g")
        letter = make_fresh_symbol(self.model, "f", "h", "u").name
        self.component = Gather(letter, self.rows, self.axis)
        self.positions = classes.positions

    def build_page(self, reason: str) -> Page:
        update = self.stage.update
        steps = [
            self._explain_model(),
            self._explain_likelihood(),
            self._explain_complete_data(),
            explain_bound(
                self.model, self.classes.latent, [f.variable for f in self.classes.observed]
            ),
            *(self._explain_recursions() if self.stage.chain else [self._explain_bayes_rule()]),
            self._explain_expectation(),
            *(
                replace(step, rule=f"M step: {step.rule}", lines=self._abbreviate(step.lines))
                for step in update.page.steps
            ),
            Step("Result", self._describe_result(), self.results, boxed=True),
            Step("Convergence", reason),
        ]
        return Page(t"{opening.build_title(self.model)} by EM", tuple(steps))

    @cached_property
    def results(self) -> tuple[Math, ...]:
        total = Add(*(self._sizes[position][0] for position in self.positions))
        totals = {total if self.positions[1:] else ReduceSum(total, self.axis): self.rows.size}
        lines = self.stage.update.results + build_implied_results(self.model)
        return tuple(WithNames(line, totals) for line in self._abbreviate(lines))

    def _describe_result(self) -> str:
        verb = "are" if self.stage.update.form == "closed" else "satisfy"
        return f"Alternate the E step and the M step until convergence. The new values {verb}"

    @cached_property
    def _sizes(self) -> dict[Subscript, tuple[Expr, Gather]]:
        """For each position on the class axis, Σ_i r_ik and its name N_k."""
        letter = make_fresh_symbol(self.stage.update.model, "N", "R", "W").name
        numbered = range(self.axis.size) if self.axis.size.is_Integer else ()
        return {
            position: (
                ReduceSum(self.stage.responsibility.replace_axis(self.axis, position), self.rows),
                Gather(letter, position),
            )
            for position in (self.axis, Position(self.axis), *numbered)
        }

    def _abbreviate(self, lines: Sequence[Math]) -> tuple[Math, ...]:
        names: dict[Basic, Math] = dict(self._sizes.values())
        return tuple(WithNames(line, names) for line in lines)

    def _get_value(self, position: Axis | int) -> Expr:
        return position if isinstance(position, Axis) else self.classes.values[position]

    def _use_current_values(self, expr: Expr) -> Math:
        names = set(map(get_name, self.model.parameters))
        entries = (each for each in expr.atoms(Symbol) if get_name(each) in names)
        return WithNames(expr, {each: Accented(each, "tilde") for each in entries})

    def _explain_model(self) -> Step:
        step = explain_model(self.model)
        latent = self.classes.latent
        text = (
            t"{step.text} The {'state' if self.stage.chain else 'class'} {latent} is not observed."
        )
        if self.classes.values:
            text += t" A subscript counts its values in order, from 1."
        return replace(step, text=text)

    def _explain_likelihood(self) -> Step:
        definitions = []
        for position in self.positions:
            factors = (each.density for each in self.classes.select_branches(position))
            name = self.component.replace_axis(self.axis, position)
            definitions.append(apply_matrix_notation(Relation(name, Product(*factors)), self.model))
        if self.stage.chain:
            text = (
                t"Write {self.component} for the density of observation {self.rows} in state "
                t"{self.axis}. The likelihood sums over all {self.axis.size**self.rows.size} paths "
                t"of the chain, so its log does not split into terms."
            )
            joint = Call(self.density, *self.data, self.hidden)
            value: Math = Log(Call(self.density, *self.data))
            text += t" The log of {joint}, for one path, does."
        else:
            text = (
                t"Write {self.component} for the joint density of observation {self.rows} and "
                t"class {self.axis}. The class is not observed, so it is summed out. That sum "
                t"is inside the log, and couples all the parameters."
            )
            value = SumOver(Log(ReduceSum(self.component, self.axis)), self.rows)
        for position, is_inside in self.classes.narrow_supports.items():
            name = self.component.replace_axis(self.axis, position)
            text += t" The density {name} is zero unless {list_phrases(And.make_args(is_inside))}."
        line = Relation(opening.apply_to_parameters(ELL, self.model), value)
        return Step("Marginal likelihood", text, (*definitions, line))

    def _explain_complete_data(self) -> Step:
        classes, latent = self.classes, self.classes.latent
        terms = []
        for position in self.positions:
            logs = Add(*(b.log_density for b in self.classes.select_branches(position)))
            selected = Indicator(Eq(latent, self._get_value(position), evaluate=False))
            term: Math = Product(selected, logs)
            terms.append(SumOver(term, position) if isinstance(position, Axis) else term)
        parts: list[Math] = [SumOver(Sum(*terms), self.rows)]
        text = t"If {self.hidden} were observed, the log would act on each factor"
        if classes.initial:
            first, step = (
                Log(Call(Word("Pr"), each))
                for each in (classes.initial.variable, Given(latent, classes.previous))
            )
            parts[:0] = [first, SumOver(step, self.rows)]
            text += t". The sum over transitions starts at {Relation(self.rows, 2)}"
        line = Relation(Subscripted(ELL, Word("c", "roman")), Sum(*parts))
        rule = "Complete-data log-likelihood"
        return Step(rule, t"{text}.", (apply_matrix_notation(line, self.model),))

    def _build_posterior(self, *events: Math) -> Math:
        return Call(Word("Pr"), Given(Items(*events), Items(*self.data)))

    def _explain_bayes_rule(self) -> Step:
        axis, other, lines = self.axis, self.classes.next_axis, []
        current = Accented(self.component, "tilde")
        total = SumOver(Accented(self.component.replace_axis(axis, other), "tilde"), other)
        for position in self.positions:
            posterior = self._build_posterior(
                Relation(self.classes.latent, self._get_value(position))
            )
            joint = Accented(self.component.replace_axis(axis, position), "tilde")
            name = self.stage.responsibility.replace_axis(axis, position)
            lines.append(Relation(name, Relation(posterior, Fraction(joint, total))))
        text = (
            t"Let {current} be {self.component} at the current values of the parameters. Bayes' "
            t"rule gives the responsibility of each class for each observation."
        )
        return Step("E step", text, tuple(lines))

    def _explain_recursions(self) -> Iterator[Step]:
        classes, chain = self.classes, self.stage.chain
        assert chain
        rows, state, target = self.rows, self.axis, classes.next_axis
        forward = make_fresh_symbol(self.model, "alpha", "F")
        backward = make_fresh_symbol(self.model, "beta", "B", "G")
        letter = make_fresh_symbol(self.model, "xi", "zeta")
        previous, following = Sum(rows, -1), Sum(rows, 1)

        def build_entry(name: Symbol, time: Math, *states: Math) -> Math:
            return Call(Subscripted(name, time), *states)

        def build_emission(time: Math, index: Axis) -> Math:
            return Subscripted(Accented(Symbol(self.component.base), "tilde"), time, index)

        def build_probability(branches: Sequence[Branch], event: Math) -> Math:
            if branches[1:]:
                return Call(Word("Pr"), event)
            return self._use_current_values(branches[0].density)

        assert classes.initial
        start = build_probability(
            classes.initial_branches, Relation(classes.initial.variable, state)
        )
        events = Relation(classes.previous, state), Relation(classes.latent, target)
        transition = build_probability(classes.transition_branches, Given(events[1], events[0]))
        arrival = Product(build_entry(forward, previous, state), transition)
        departure = Product(
            transition, build_emission(following, target), build_entry(backward, following, target)
        )
        text = (
            t"A tilde marks the current values. Let {build_entry(forward, rows, state)} be the "
            t"joint density of state {state} at time {rows} and the observations up to then, and "
            t"{build_entry(backward, rows, state)} the density of the later observations given "
            t"that state. By the Markov property each follows from its neighbour."
        )
        lines = (
            Relation(build_entry(forward, 1, state), Product(start, build_emission(1, state))),
            Relation(
                build_entry(forward, rows, target),
                Product(build_emission(rows, target), SumOver(arrival, state)),
            ),
            Relation(build_entry(backward, rows.size, state), 1),
            Relation(build_entry(backward, rows, state), SumOver(departure, target)),
        )
        yield Step("Forward and backward recursions", text, lines)
        evidence = Call(self.density, *self.data)
        both = Product(build_entry(forward, rows, state), build_entry(backward, rows, state))
        path = Product(arrival, build_emission(rows, target), build_entry(backward, rows, target))
        pairs = (build_entry(letter, time, state, target) for time in (2, rows.size))
        text = (
            t"Bayes' rule gives the posterior probability of each state and of each transition. "
            t"The sum {chain.counts} of the latter is the expected number of transitions from "
            t"{state} to {target}."
        )
        single = self._build_posterior(Relation(classes.latent, state))
        lines = (
            Relation(evidence, SumOver(build_entry(forward, rows.size, state), state)),
            Relation(self.stage.responsibility, Relation(single, Fraction(both, evidence))),
            Relation(build_entry(letter, rows, state, target), Fraction(path, evidence)),
            Relation(chain.counts, Sum(next(pairs), DOTS, next(pairs))),
        )
        yield Step("E step", text, lines)

    def _explain_expectation(self) -> Step:
        update = self.stage.update
        name = opening.apply_to_parameters(make_fresh_symbol(update.model, "Q", "G"), self.model)
        sizes = [self._sizes[position] for position in self.positions]
        text = (
            t"The bound depends on the parameters through the expectation of "
            t"{Subscripted(ELL, Word('c', 'roman'))}. Each indicator becomes its posterior "
            t"probability, which the M step holds fixed."
        )
        if update.model.priors:
            text += t" The log of the prior is added, so that EM finds a mode of the posterior."
        definitions = list_phrases([Relation(size, total) for total, size in sizes])
        text += t" Write {definitions}. These add up to {self.rows.size}."
        line = Relation(name, update.log_likelihood + update.log_prior)
        lines = self._abbreviate([apply_matrix_notation(line, update.model)])
        return Step("Expected log-likelihood", text, lines)

"""A derivation, as frozen data: the steps that people read, and the solution that code runs.

Steps hold sentences and display nodes (see `derive.display`), and `derive.rendering` prints them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sympy import Basic, Expr, Symbol

from derive.display import Math, Sentence
from derive.display.notation import Detail, Notation
from derive.errors import DeriveError
from derive.ir.domains import Domain
from derive.ir.partition import Partition
from derive.ir.variables import Gather
from derive.models.model import Model

Form = Literal["closed", "implicit", "unidentifiable"]
ConditionKind = Literal["valid", "exists", "unique"]
Guarantee = Literal["global", "local", "numerical"]


@dataclass(frozen=True)
class Step:
    """One named rule: a sentence, then the lines that it gives, aligned as one display."""

    rule: str
    text: Sentence
    lines: tuple[Math, ...] = ()
    boxed: bool = False  # The lines are the answer.
    detail: Detail = "result"  # The lowest level of detail at which the step is printed.


@dataclass(frozen=True)
class Page:
    """Anything that is printed as a worked solution."""

    title: Sentence
    steps: tuple[Step, ...]
    notation: Notation = field(default_factory=Notation)


@dataclass(frozen=True)
class Condition:
    """Something that the data and constants must satisfy, beyond the model's ranges.

    `holds` is a relation, or an And or Or of them. Where it has free indices it must hold for
    every entry; a parameter in it stands for its estimate. It is tested as soon as those
    parameters are known, in the order given, and so before anything divides by zero.

    If it fails, by `kind`: the input is refused ("valid"), there is no maximum ("exists"), or the
    estimate is only one of several maxima ("unique").
    """

    holds: Basic
    kind: ConditionKind
    statement: Sentence = field(compare=False)  # "x̄ > 0"
    otherwise: Sentence = field(compare=False)  # "the likelihood keeps rising as λ → ∞"


@dataclass(frozen=True)
class ClosedFormStage:
    """An estimate in closed form, from data, constants and the estimates of earlier stages.

    A fit is refused if the value is not finite. If `between` is set, every point from its first to
    its second expression is a maximum, so the estimate is unique only if the two are equal.
    """

    parameter: Symbol
    value: Expr
    between: tuple[Expr, Expr] | None = None
    textbook: Expr | None = None  # The form to show, where `value` was rearranged to keep digits.

    @property
    def shown(self) -> Expr:
        return self.value if self.textbook is None else self.textbook

    def map_expressions(self, rewrite: Callable[[Expr], Expr]) -> ClosedFormStage:
        """With `rewrite` applied to each of its forms."""
        return ClosedFormStage(
            self.parameter,
            rewrite(self.value),
            self.between and (rewrite(self.between[0]), rewrite(self.between[1])),
            None if self.textbook is None else rewrite(self.textbook),
        )


@dataclass(frozen=True)
class OptimizationStage:
    """Estimates with no closed form: those that maximise `objective` within `ranges`.

    The objective is in the units of a log-likelihood. The parameters of later stages are
    eliminated from it, its sums are reduced to statistics as far as they go, and constant terms are
    dropped. The ends of a range may be statistics; a maximum on a closed end is an answer, and a
    divergence towards an open one is not.
    """

    parameters: tuple[Symbol, ...]
    objective: Expr
    ranges: Mapping[Symbol, Domain]
    unimodal: bool  # It is proved that any local maximum is the global one.
    requirements: tuple[Basic, ...] = ()  # Further inequalities that the parameters must meet.
    # If set, each level is searched on its own. `parameters` are then whole arrays, and the other
    # fields are those of one level.
    partition: Partition | None = None


@dataclass(frozen=True)
class ChainPosterior:
    """The transitions of a hidden Markov chain, and their posterior statistics."""

    first: Gather  # The posterior probabilities of the first state.
    counts: Gather  # The expected number of transitions between two states.
    log_initial: Expr  # Along the axis of `first`.
    log_transition: Expr  # Along the axes of `counts`.


@dataclass(frozen=True)
class FixedPointStage:
    """Estimates that are a fixed point of EM over the classes of a latent variable."""

    parameters: tuple[Symbol, ...]
    update: Derivation  # The M step, whose inputs include the posterior statistics.
    responsibility: Gather  # Along the rows and the classes.
    log_joint: Expr  # Of one row and one class. In a chain, of one row given its state.
    chain: ChainPosterior | None = None


Stage = ClosedFormStage | OptimizationStage | FixedPointStage


def get_block(stage: Stage) -> tuple[Symbol, ...]:
    """Return the parameters that `stage` estimates."""
    return (stage.parameter,) if isinstance(stage, ClosedFormStage) else stage.parameters


@dataclass(frozen=True)
class Derivation:
    """An estimator with its working. `stages` are in the order in which they are computed."""

    model: Model
    page: Page
    log_likelihood: Expr  # With every constant: a `Total` of the log density for each sample.
    log_prior: Expr  # Zero for an MLE.
    stages: tuple[Stage, ...]  # Empty if the model is unidentifiable.
    conditions: tuple[Condition, ...]
    form: Form
    guarantee: Guarantee
    reason: Sentence  # Why this is the maximum, or which combinations are determined.
    results: tuple[Math, ...]  # One equation for each estimate, or for what it solves.

    @property
    def fixed_point(self) -> FixedPointStage | None:
        """The only stage, if the estimator is EM."""
        return next((each for each in self.stages if isinstance(each, FixedPointStage)), None)

    def reject_em(self, feature: str) -> None:
        """Raise if the estimator is EM, for which `feature` is not derived."""
        if self.fixed_point:
            hint = "a fit has estimates, standard errors and Wald intervals"
            raise DeriveError(f"{feature} is not available for latent classes", hint=hint)

    # If the model states its data: the derivation with those numbers in it, which needs no data.
    instance: Derivation | None = None
    # For the method of moments: the inverse covariance of the estimates, or {} if it is unknown.
    moment_information: Mapping[tuple[Symbol, Symbol], Expr] | None = None
    omits_constant: bool = False  # The stated summaries leave a term of its log-likelihood open.
    # The posterior mean of each latent variable that was integrated out of `model`.
    latent_means: Mapping[Symbol, Expr] = field(default_factory=dict)

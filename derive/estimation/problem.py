"""What a strategy is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sympy import Basic, Expr, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.sums import reduce_sums
from derive.derivation import (
    ClosedFormStage,
    Condition,
    Form,
    Guarantee,
    OptimizationStage,
    Stage,
    Step,
)
from derive.display import Derivative, Math, Sentence, Subscripted, WithHats
from derive.estimation.objective import get_plates
from derive.estimation.score import Score
from derive.ir.variables import Indexed, contains_any
from derive.models.model import Model


def add_hats(math: Math, model: Model, *others: Symbol) -> Math:
    """Return `math` with the parameters of `model`, and `others`, as their estimates."""
    return WithHats(math, (*model.parameters, *others), "MAP" if model.method == "map" else "")


@dataclass(frozen=True)
class Problem:
    """Maximise `objective` over `unknowns`, within their ranges and the `constraints`.

    A parameter that has been `solved` stays in the objective and stands for its estimate. One whose
    best value depends on other unknowns is eliminated: `objective` is then a profile.
    """

    model: Model
    objective: Expr
    unknowns: tuple[Symbol, ...]
    constraints: tuple[Basic, ...]
    assumptions: Assumptions
    name: Math  # The name of the objective: ℓ, or ℓ_1 for its first profile.
    solved: tuple[Symbol, ...] = ()
    unprofiled: Problem | None = None  # The problem before anything was eliminated.
    _scores: dict[Symbol, Score] = field(default_factory=dict, init=False, compare=False)

    @property
    def noun(self) -> str:
        return "likelihood" if self.model.method == "mle" else "posterior"

    def score(self, parameter: Symbol) -> Score:
        """The derivative in one unknown, which several strategies look at."""
        if parameter not in self._scores:
            samples = get_plates(self.model)
            self._scores[parameter] = Score(self.objective, parameter, self.assumptions, samples)
        return self._scores[parameter]

    def reduce_sums(self, expr: Expr) -> Expr:
        return reduce_sums(expr, get_plates(self.model))

    def get_other_unknowns(self, *block: Symbol) -> tuple[Symbol, ...]:
        return tuple(unknown for unknown in self.unknowns if unknown not in block)

    def is_constrained(self, parameter: Symbol) -> bool:
        return any(contains_any(relation, {parameter}) for relation in self.constraints)

    def add_hats(self, math: Math) -> Math:
        return add_hats(math, self.model)

    def build_derivative(self, parameter: Symbol, order: int = 1) -> Math:
        """Return the left side of a derivative of the objective."""
        is_partial = len(self.model.parameters) > 1 or isinstance(parameter, Indexed)
        return Derivative(self.name, parameter, order, is_partial)

    def build_subscripted_name(self, *subscripts: Math) -> Math:
        """Return the name of an objective that is derived from this one."""
        parts = self.name.operands if isinstance(self.name, Subscripted) else (self.name,)
        return Subscripted(*parts, *subscripts)


@dataclass(frozen=True)
class Solution:
    """The best values of a block of unknowns, perhaps in terms of the others."""

    stages: tuple[Stage, ...]
    explain: Callable[[], Iterable[Step]]  # Called only for the solution that is chosen.
    reason: Sentence  # Why it is the maximum.
    conditions: tuple[Condition, ...] = ()
    guarantee: Guarantee = "global"
    constraints: tuple[Basic, ...] = ()  # What it leaves for the other unknowns to satisfy.
    # For a parameter, the lines that state its estimate, if that is not just its formula.
    results: Mapping[Symbol, tuple[Math, ...]] = field(default_factory=dict)
    remark: Callable[[], Iterable[Step]] = tuple  # What is worth saying after the result.
    # The objective with the block at these values, if that is not found by substituting them.
    profile: Callable[[], Expr] | None = None

    @property
    def block(self) -> tuple[Symbol, ...]:
        groups = (
            (s.parameter,) if isinstance(s, ClosedFormStage) else s.parameters for s in self.stages
        )
        return tuple(*group for group in groups)

    def depends_on(self, symbols: tuple[Symbol, ...]) -> bool:
        return any(
            isinstance(s, ClosedFormStage) and contains_any(s.value, symbols) for s in self.stages
        )


@dataclass(frozen=True)
class Answer:
    """The solutions of all blocks, put together. With no stages, the model is unidentifiable."""

    steps: tuple[Step, ...]
    reason: Sentence
    guarantee: Guarantee = "global"
    stages: tuple[Stage, ...] = ()
    conditions: tuple[Condition, ...] = ()
    results: tuple[Math, ...] = ()
    remarks: tuple[Step, ...] = ()

    @property
    def searched(self) -> list[Symbol]:
        return [*stage.parameters for stage in self.stages if isinstance(stage, OptimizationStage)]

    @property
    def form(self) -> Form:
        return "implicit" if self.searched else "closed" if self.stages else "unidentifiable"


# A strategy looks at the objective, starting from one unknown, and solves a block or declines.
Strategy = Callable[[Problem, Symbol], Solution | None]

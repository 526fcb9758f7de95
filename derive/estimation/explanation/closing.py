"""The result, and the conditions under which it holds."""

from collections.abc import Iterator, Mapping, Sequence

from sympy import Symbol

from derive.derivation import ClosedFormStage, Condition, Stage, Step, get_block
from derive.display import Math, Relation, WithNames, join_sentences
from derive.estimation.problem import add_hats
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin
from derive.ir.variables import Gather
from derive.models.model import Model

_CONSEQUENCES = {
    "exists": "otherwise there is no maximum: ",
    "valid": "otherwise no estimate is given: ",
    "unique": "otherwise ",
}


def build_results(
    model: Model, stages: Sequence[Stage], stated: Mapping[Symbol, tuple[Math, ...]]
) -> tuple[Math, ...]:
    """Return one line for each estimate. It names earlier ones, or has a short value such as x̄."""
    formulas = {s.parameter: s.shown for s in stages if isinstance(s, ClosedFormStage)}
    short = {
        parameter: value
        for parameter, value in formulas.items()
        if isinstance(value, ReduceMean | ReduceMax | ReduceMin)
        and isinstance(value.body, Gather)
        and not isinstance(parameter, Gather)
    }
    lines: list[Math] = []
    for parameter in (*get_block(stage) for stage in stages):
        if parameter in stated:
            lines += stated[parameter]
        else:
            line = Relation(parameter, WithNames(formulas[parameter], short))
            lines.append(add_hats(line, model))
    return tuple(dict.fromkeys(lines))


def build_implied_results(model: Model) -> tuple[Math, ...]:
    """Return the estimates of the variables that an equation such as a + b + c = 1 eliminated."""
    return tuple(
        add_hats(Relation(symbol, value), model, symbol) for symbol, value in model.implied.items()
    )


def explain_results(
    model: Model, results: tuple[Math, ...], conditions: Sequence[Condition], is_closed: bool
) -> Iterator[Step]:
    kind = "maximum-likelihood" if model.method == "mle" else "maximum a posteriori"
    several = len(model.parameters) > 1
    verb = ("are" if several else "is") if is_closed else ("satisfy" if several else "satisfies")
    yield Step("Result", f"The {kind} estimate{'s' * several} {verb}", results, boxed=True)
    if conditions:
        clauses = (t"{c.statement}; {_CONSEQUENCES[c.kind]}{c.otherwise}." for c in conditions)
        yield Step("Conditions", t"This needs {join_sentences(clauses, ' It also needs ')}")

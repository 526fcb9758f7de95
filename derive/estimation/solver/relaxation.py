"""A parameter that the objective leaves free may still be fixed by the other estimates.

For cells a, b and 1 − a − b with counts (0, 5, 0), every a is as good as any other for a given b.
But the best b is 1, which admits only a = 0.
"""

from collections.abc import Sequence

from sympy import Gt, S

from derive.algebra.assumptions import get_slack
from derive.algebra.rational import combine_fractions
from derive.derivation import ClosedFormStage, Condition, Stage
from derive.display.sentences import iter_parts
from derive.estimation.analysis.bounds import find_bounds
from derive.estimation.analysis.conditions import NotApplicableError, SideConditions
from derive.estimation.problem import Problem, Solution


def relax_conditions(
    problem: Problem, elimination: Solution, stages: Sequence[Stage]
) -> dict[Condition, Condition]:
    """For a condition that fails only where the parameter's interval is a point, a weaker one."""
    parameter, side_conditions = elimination.block[0], SideConditions(problem)
    values = {
        stage.parameter: stage.value for stage in stages if isinstance(stage, ClosedFormStage)
    }
    undetermined = side_conditions.describe_undetermined(parameter)
    candidates = [
        each
        for each in elimination.conditions
        if [*iter_parts(each.otherwise)] == [*iter_parts(undetermined)]
    ]
    if len(candidates) != 1 or not set(problem.unknowns) <= set(values):
        return {}
    try:
        low, high = (side.limit for side in find_bounds(problem, parameter).sides)
    except NotApplicableError:
        return {}
    slack = high - low
    if slack.is_number or slack.has(S.Infinity, S.NegativeInfinity):
        return {}
    for known in reversed(values):
        slack = slack.xreplace({known: values[known]})
    whole = combine_fractions(get_slack(candidates[0].holds)[0] / combine_fractions(slack))
    divisor = combine_fractions(values[parameter]).as_numer_denom()[1]
    if not (
        combine_fractions(whole / divisor).is_number
        and problem.assumptions.is_non_negative(divisor)
    ):
        return {}
    holds = Gt(divisor, 0, evaluate=False)
    return {candidates[0]: Condition(holds, "valid", t"{holds}", undetermined)}

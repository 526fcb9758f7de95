"""The stable code of each diagnostic. `docs/checking.md` lists them."""

from derive.checker.obligations.relation import CheckResult
from derive.checker.verification.predicates import UpToConstant
from derive.checker.verification.tester import TIMEOUT_MESSAGE
from derive.syntax.tree import Derivative, strip_groups

_ERROR_CODES = {
    "step": "wrong-solution",
    "multiplier": "wrong-solution",
    "estimate": "wrong-estimate",
    "likelihood": "wrong-likelihood",
    "posterior": "wrong-posterior",
    "optimum": "wrong-optimum",
    "inequality": "wrong-inequality",
    "density": "wrong-density",
    "distribution": "wrong-distribution",
    "named": "wrong-named-quantity",
}
_GIVEN_CODES = {
    "distribution": "model-statement",
    "range": "range",
    "condition": "condition",
    "equation": "condition",
    "value": "value",
    "statistic": "value",
}
_VERDICT_CODES = {
    "proved": "confirmed",
    "tested": "confirmed",
    "carried": "propagated-error",
    "conditional": "unstated-hypothesis",
}


def get_code(check_result: CheckResult) -> str:
    if check_result.verdict in _VERDICT_CODES:
        return _VERDICT_CODES[check_result.verdict]
    if check_result.code:
        return check_result.code
    if check_result.verdict == "given":
        return _GIVEN_CODES.get(check_result.role, "definition")
    if check_result.verdict == "unchecked":
        if check_result.message == TIMEOUT_MESSAGE:
            return "timeout"
        return "unreadable" if check_result.role == "unread" else "undecided"
    if check_result.role not in _ERROR_CODES and check_result.test_result:
        test_case = check_result.test_result.test_case
        if isinstance(test_case.predicate, UpToConstant):
            return "not-proportional"
        if isinstance(strip_groups(test_case.left), Derivative):
            return "wrong-derivative"
    return _ERROR_CODES.get(check_result.role, "not-equal")

"""Derive maximum-likelihood and MAP estimators, check hand derivations, export numeric code."""

from derive.errors import DeriveError, NoMaximum, VerificationWarning

# Imported on first use, so that `derive --help` does not pay for SymPy.
lazy from derive.api.comparison import Comparison, compare
lazy from derive.api.estimator import Estimator, map, mle
lazy from derive.api.fit import Fit, GroupedFit
lazy from derive.api.hypothesis import HypothesisResult, HypothesisTest, hypothesis_test
lazy from derive.api.loss import Loss, loss
lazy from derive.api.moments import moments
lazy from derive.api.report import Report, assert_valid, check
lazy from derive.api.sheet import ProblemSheet, problem_sheet

__all__ = [
    "Comparison",
    "DeriveError",
    "Estimator",
    "Fit",
    "GroupedFit",
    "HypothesisResult",
    "HypothesisTest",
    "Loss",
    "NoMaximum",
    "ProblemSheet",
    "Report",
    "VerificationWarning",
    "assert_valid",
    "check",
    "compare",
    "hypothesis_test",
    "loss",
    "map",
    "mle",
    "moments",
    "problem_sheet",
]

"""Checks a proposed estimator by comparing it with the derived one on small data sets."""

from derive.fitting.answers.verdicts import AnswerVerdict, EquationResult, check_equations

__all__ = ["AnswerVerdict", "EquationResult", "check_equations"]

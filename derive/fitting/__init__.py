"""Runs generated code on users' data: their arguments, their groups, and standard errors."""

from derive.fitting.functions import Functions

__all__ = ["Functions"]

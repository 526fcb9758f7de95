"""Scalar expressions as SQL.

Where a value does not exist it is NULL and never an error, and no operation hides a NULL.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import ClassVar

from sympy import Basic, Expr, Piecewise, Pow, S, Symbol

from derive.codegen.backends.sql.dialects import Dialect
from derive.codegen.names import Names
from derive.codegen.source.printer import Code, Precedence, Printer

_SAME = ["exp", "floor", "sign", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh"]
_LARGEST = "1.7976931348623157e308"


class All(Basic):
    """A conjunction that SymPy does not simplify."""


class Window(Expr):
    """`Window(value, *partition)` aggregates `value` over the rows that share `partition`."""

    is_commutative = True
    is_number = False


class WindowSum(Window): ...


class WindowCount(Window): ...


class WindowMax(Window): ...


class WindowMin(Window): ...


class Identifiers:
    """Names that differ in more than their case, which most databases ignore."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def reserve_name(self, name: str) -> str:
        stem, count = name, 1
        while name.lower() in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name.lower())
        return name

    def create_symbol(self, name_hint: str) -> Symbol:
        return Symbol(
            self.reserve_name(re.sub(r"\W+", "_", name_hint.replace("^", ""), flags=re.ASCII))
        )


class SqlPrinter(Printer):
    target: ClassVar[str] = "sql"
    operators: ClassVar[Mapping[str, str]] = {"==": "=", "!=": "<>", "&": "AND", "|": "OR"}
    functions: ClassVar[Mapping[str, str]] = {
        **{name: f"{name.upper()}({{0}})" for name in _SAME},
        "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
        "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
        "Pow": "POWER(CASE WHEN {0} >= 0 THEN {0} END, {1})",
        "asin": "ASIN(CASE WHEN ABS({0}) <= 1 THEN {0} END)",
        "acos": "ACOS(CASE WHEN ABS({0}) <= 1 THEN {0} END)",
        "atan2": "ATAN2({0}, {1})",
        "Abs": "ABS({0})",
        "ceiling": "CEIL({0})",
        # LEAST and GREATEST skip a NULL in some databases.
        "Min": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
        "Max": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
        "Piecewise": "CASE WHEN {0} THEN {1} WHEN NOT ({0}) THEN {2} END",
        "Indicator": "CASE WHEN {0} THEN 1e0 WHEN NOT ({0}) THEN 0e0 END",
        "Not": "(NOT ({0}))",
        "BooleanTrue": "(1 = 1)",
        "BooleanFalse": "(1 = 0)",
        "Pi": repr(math.pi),
        "Infinity": _LARGEST,
        "NegativeInfinity": f"(-{_LARGEST})",
        "NaN": "NULL",
        "ComplexInfinity": "NULL",
    }

    def __init__(self, dialect: Dialect, never_zero: Collection[Symbol]) -> None:
        super().__init__(Names(()))
        self.dialect = dialect
        self._quote_identifier = cache(dialect.quote_identifier)
        self._divisors = set(map(self, never_zero))

    def format_aliases(self, values: Mapping[Symbol, str]) -> list[str]:
        """Return the items of a SELECT list that name each value by its symbol."""
        items = ((self(symbol), text) for symbol, text in values.items())
        return [text if text == name else f"{text} AS {name}" for name, text in items]

    def format_partition(self, columns: Iterable[Symbol]) -> str:
        names = ", ".join(map(self, columns))
        return f"PARTITION BY {names}" if names else ""

    def call(self, name: str, *arguments: str) -> Code:
        if template := self.dialect.functions.get(name):
            return Code(template.format(*arguments))
        return super().call(name, *arguments)

    def format_quotient(self, dividend: str, divisor: str) -> str:
        if not (divisor.isdigit() or divisor in self._divisors):
            divisor = f"NULLIF({divisor}, 0)"
        # The cast prevents integer and fixed-point division.
        return f"{self.dialect.cast_to_double(dividend)} / {divisor}"

    def _print_Symbol(self, symbol: Symbol) -> Code:
        return Code(self._quote_identifier(symbol.name))

    def _print_Pow(self, power: Pow) -> Code:
        if power.exp.is_Integer and power.exp > 0:
            return Code(f"POWER({self(power.base)}, {power.exp})")
        return super()._print_Pow(power)

    def _print_Piecewise(self, cases: Piecewise) -> Code:
        (value, where), *others = cases.args
        if others or where is S.true:
            return super()._print_Piecewise(cases)
        return Code(f"CASE WHEN {self(where)} THEN {self(value)} END")

    def _print_Window(self, window: Window) -> Code:
        function = type(window).__name__.removeprefix("Window").upper()
        value, *partition = window.args
        return Code(f"{function}({self(value)}) OVER ({self.format_partition(partition)})")

    def _print_Finite(self, test: Basic) -> Code:
        return Code(f"ABS({self(test.args[0])}) < {_LARGEST}", Precedence.COMPARISON)

    def _print_All(self, conditions: Basic) -> Code:
        return Code(
            self._format_infix("&", conditions.args, Precedence.COMPARISON), Precedence.LOGIC
        )

    _print_And = _print_All

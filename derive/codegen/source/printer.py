"""Expressions as source text. A target subclasses `Printer` and fills in its tables."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

from sympy import Add, Basic, Expr, Mul, Piecewise, Pow, Rational, S, Symbol
from sympy.core.relational import Relational

from derive.codegen.names import Names
from derive.errors import DeriveError

_EXACT_INTEGERS = 2**53


class Precedence(IntEnum):
    """Operator precedence."""

    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


class Code(NamedTuple):
    text: str
    binding: Precedence = Precedence.ATOM

    def parenthesize(self, binding: Precedence) -> str:
        """Return the text, parenthesized if its precedence is lower than `binding`."""
        return self.text if self.binding >= binding else f"({self.text})"


class Printer:
    """Arithmetic and logic in the usual infix form; everything else comes from `functions`."""

    target: ClassVar[str]
    # A template for each function or constant, by the name of its class: "exp": "np.exp({0})".
    # It must hold together as a call does. `Min` and `Max` get two arguments at a time, `Piecewise`
    # gets a condition and two values, and "sqrt", and "Pow" if present, serve for powers.
    functions: ClassVar[Mapping[str, str]]
    # The spelling of each operator that differs from Python's "==", "!=", "&", "|" and "**".
    operators: ClassVar[Mapping[str, str]] = {}

    def __init__(self, names: Names) -> None:
        self.names = names

    def __call__(self, expr: Basic) -> str:
        return self.print_code(expr).text

    def print_code(self, expr: Basic) -> Code:
        """Dispatch to the method `_print_<class name>` for the nearest class that has one."""
        for kind in type(expr).__mro__:
            if kind.__name__ in self.functions and kind not in (Pow, Piecewise):
                return self._print_function(kind.__name__, expr)
            method: Callable[[Any], Code] | None = getattr(self, f"_print_{kind.__name__}", None)
            if method:
                return method(expr)
        raise self.build_unsupported_error(type(expr).__name__)

    def call(self, name: str, *arguments: str) -> Code:
        if name not in self.functions:
            raise self.build_unsupported_error(name)
        return Code(self.functions[name].format(*arguments))

    def build_unsupported_error(self, what: str) -> DeriveError:
        return DeriveError(f"the {self.target} target cannot express {what}, which this needs")

    def _print_function(self, name: str, expr: Basic) -> Code:
        arguments = [self(argument) for argument in expr.args]
        while name in ("Min", "Max") and len(arguments) > 2:
            arguments[-2:] = [self.call(name, *arguments[-2:]).text]
        return self.call(name, *arguments)

    def _format_infix(self, operator: str, parts: tuple[Basic, ...], around: Precedence) -> str:
        spelling = self.operators.get(operator, operator)
        return f" {spelling} ".join(self.print_code(part).parenthesize(around) for part in parts)

    def _print_Symbol(self, symbol: Symbol) -> Code:
        return Code(self.names[symbol])

    def _print_Integer(self, number: Expr) -> Code:
        if abs(number) > _EXACT_INTEGERS:
            return self._print_Float(number)
        return Code(str(number), Precedence.SUM if number < 0 else Precedence.ATOM)

    def _print_Float(self, number: Expr) -> Code:
        value = float(number)
        if abs(value) == float("inf"):
            raise DeriveError("a number in this formula is too large for floating point")
        return Code(repr(value), Precedence.SUM if value < 0 else Precedence.ATOM)

    def _print_Rational(self, number: Rational) -> Code:
        # A decimal is exact for halves and as the user typed it for tenths, and no target
        # mistakes it for a division of integers.
        return self._print_Float(number)

    def _print_Exp1(self, number: Expr) -> Code:
        return self._print_Float(number)

    def _print_Add(self, terms: Add) -> Code:
        ordered = sorted(terms.args, key=lambda term: (_is_negative(term), term.is_number))
        text = self.print_code(ordered[0]).parenthesize(Precedence.SUM)
        for term in ordered[1:]:
            sign, size = ("-", -term) if _is_negative(term) else ("+", term)
            text += f" {sign} {self.print_code(size).parenthesize(Precedence.PRODUCT)}"
        return Code(text, Precedence.SUM)

    def _print_Mul(self, product: Mul | Pow) -> Code:
        number, factors = product.as_coeff_mul()
        above = [S(abs(number.p))] * (abs(number.p) != 1)
        below = [S(number.q)] * (number.q != 1)
        for factor in factors:
            if factor.is_Pow and _is_negative(factor.exp):
                below.append(
                    factor.base if factor.exp == -1 else _make_power(factor.base, -factor.exp)
                )
            else:
                above.append(factor)
        text = self._format_infix("*", tuple(above or [S.One]), Precedence.POWER)
        if below:
            divisor = self._format_infix("*", tuple(below), Precedence.POWER)
            text = self.format_quotient(text, f"({divisor})" if len(below) > 1 else divisor)
        return Code(f"-{text}", Precedence.SUM) if number < 0 else Code(text, Precedence.PRODUCT)

    def format_quotient(self, dividend: str, divisor: str) -> str:
        return f"{dividend} / {divisor}"

    def _print_Pow(self, power: Pow) -> Code:
        if _is_negative(power.exp):
            return self._print_Mul(power)
        if power.exp is S.Half:
            return self.call("sqrt", self(power.base))
        if "Pow" in self.functions:
            return self._print_function("Pow", power)
        return Code(self._format_infix("**", power.args, Precedence.ATOM), Precedence.POWER)

    def _print_Relational(self, relation: Relational) -> Code:
        return Code(
            self._format_infix(relation.rel_op, relation.args, Precedence.SUM),
            Precedence.COMPARISON,
        )

    def _print_And(self, conditions: Basic) -> Code:
        return Code(self._format_infix("&", conditions.args, Precedence.ATOM), Precedence.LOGIC)

    def _print_Or(self, conditions: Basic) -> Code:
        return Code(self._format_infix("|", conditions.args, Precedence.ATOM), Precedence.LOGIC)

    def _print_Piecewise(self, cases: Piecewise) -> Code:
        code = self.print_code(S.NaN) if cases.args[-1].cond is not S.true else None
        for value, where in reversed(cases.args):
            if code is None:
                code = self.print_code(value)
            else:
                code = self.call("Piecewise", self(where), self(value), code.text)
        assert code is not None
        return code


def _is_negative(expr: Expr) -> bool:
    """Whether it is written with a minus sign."""
    return bool(expr.as_coeff_mul()[0] < 0)


def _make_power(base: Expr, exponent: Expr) -> Pow:
    return Pow(base, exponent, evaluate=False)

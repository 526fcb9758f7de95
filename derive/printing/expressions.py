"""Prints expressions: sums, products and powers by rule, everything else from tables."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from sympy import Add, And, Basic, Dummy, Expr, Mul, Number, Or, Piecewise, Pow, S, Symbol, exp, log
from sympy.core.relational import Relational

from derive.algebra.logs import gather_roots
from derive.algebra.rational import is_negative, multiply_factors
from derive.algebra.sums import is_column
from derive.display.order import is_wide, put_data_first, sort_factors, sort_terms
from derive.ir.axes import Axis, Count
from derive.ir.reductions import (
    Quantile,
    Reduce,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProduct,
    ReduceSum,
)
from derive.ir.substitution import reindex
from derive.ir.variables import Gather
from derive.printing.symbols import format_subscript, format_symbol, get_levels, group

_CONSTANTS = {
    S.Pi: r"\pi",
    S.Exp1: "e",
    S.EulerGamma: r"\gamma_{\mathrm{E}}",
    S.Infinity: r"\infty",
    S.NegativeInfinity: r"-\infty",
}
_RELATIONS = {"==": "=", "!=": r"\ne", "<": "<", ">": ">", "<=": r"\le", ">=": r"\ge"}
_CALLS = {
    **{name: rf"\{name}" for name in ("sin", "cos", "tan", "cot", "sinh", "cosh", "tanh")},
    **{f"a{name}": rf"\arc{name}" for name in ("sin", "cos", "tan")},
    "gamma": r"\Gamma",
    "loggamma": r"\log \Gamma",
    "Min": r"\min",
    "Max": r"\max",
    "LambertW": "W",
    "NormalCdf": r"\Phi",
    "NormalDensity": r"\phi",
    "Sigmoid": r"\operatorname{sigmoid}",
    "Softplus": r"\operatorname{softplus}",
    "GammaCdf": r"\operatorname{P}",
    "BetaCdf": r"\operatorname{betainc}",
    "BetaCdfDerivative": r"\operatorname{dbetainc}",
    "GammaCdfDerivative": r"\operatorname{dP}",
}
_TEMPLATES = {
    "binomial": r"\binom{{{0}}}{{{1}}}",
    "floor": r"\left\lfloor {0} \right\rfloor",
    "ceiling": r"\left\lceil {0} \right\rceil",
    **dict.fromkeys(("Indicator", "Mask"), r"\mathbf{{1}}\{{{0}\}}"),
}
_MAX_DECIMAL_LENGTH = 8
_NEUTRAL = {ReduceSum: S.Zero, ReduceProduct: S.One}
_TALL = re.compile(r"\\(frac|sum|prod|binom|sqrt|int|begin|left)")


def format_operator(operator: str, axis: Axis) -> str:
    """Return a big operator with the limits that make it run over `axis`."""
    if _is_labelled(axis):
        return rf"{operator}_{{{axis.letter}:\, {format_rows(axis)}}}"
    if axis.outer and not axis.selections:
        size = format_symbol(Gather("n", axis.outer))
        return f"{format_operator(operator, axis.outer)} {operator}_{{{axis.letter}=1}}^{{{size}}}"
    return f"{operator}_{{{axis.letter}=1}}^{group(ExpressionPrinter({}).format(axis.size))}"


def format_rows(axis: Axis) -> str:
    """Return the condition that selects the rows of `axis`, such as g_i = k."""
    rows = axis.parent.rename(axis.letter)
    labels = (format_symbol(reindex(each.label, axis.parent, rows)) for each in axis.selections)
    pairs = zip(labels, map(format_subscript, get_levels(axis)), strict=True)
    return r",\, ".join(f"{label} = {level}" for label, level in pairs)


def _is_labelled(axis: Axis) -> bool:
    return bool(axis.selections) and not axis.outer


def bracket(text: str, pair: str = "()") -> str:
    if _TALL.search(text):
        return rf"\left{pair[0]}{text}\right{pair[1]}"
    return f"{pair[0]}{text}{pair[1]}"


class ExpressionPrinter:
    """Prints one expression. `names` has the LaTeX to print instead of some subexpressions.

    Each subexpression that is printed is appended to `printed`. `decimals` are the fractions that
    the user typed with a decimal point.
    """

    def __init__(
        self,
        names: Mapping[Basic, str],
        printed: list[Basic] | None = None,
        decimals: frozenset[Number] = frozenset(),
    ) -> None:
        self.names, self.decimals = names, decimals
        self.printed = [] if printed is None else printed

    def expand_means(self, expr: Basic) -> Basic:
        """Write a mean that has no bar as a sum over n, so that n · mean shows as the sum."""
        if not expr.args or expr in self.names:
            return expr
        if isinstance(expr, Reduce) and expr.body is _NEUTRAL.get(type(expr)):
            return expr.body
        parts = tuple(map(self.expand_means, expr.args))
        if isinstance(expr, ReduceMean) and not _is_sample(expr):
            as_sum = ReduceSum(expr.body, expr.axis)
            return (as_sum if as_sum in self.names else ReduceSum(*parts)) / expr.axis.size
        if parts == expr.args:
            return expr
        # Only a product is rebuilt in earnest, to cancel n: anything else would rearrange itself.
        if expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
            return multiply_factors(*parts) if expr.is_Mul else expr.func(*parts)
        return Basic.__new__(expr.func, *parts) if not expr.is_Add else Add(*parts)

    def format(self, expr: Basic) -> str:
        if expr in self.names:
            return self.names[expr]
        self.printed.append(expr)
        if expr in _CONSTANTS:
            return _CONSTANTS[expr]
        rule = next((_RULES[kind] for kind in type(expr).__mro__ if kind in _RULES), None)
        return rule(self, expr) if rule else self.format_call(expr)

    def format_call(self, expr: Basic) -> str:
        name = type(expr).__name__
        if name in _SPECIAL_CALLS:
            return _SPECIAL_CALLS[name](self, *expr.args)
        if name in ("gamma", "loggamma"):  # As a value an axis counts from 0, and on a page from 1.
            axes = (term.as_coeff_Mul()[1] for term in Add.make_args(expr.args[0]))
            expr = expr.xreplace({axis: axis - 1 for axis in axes if isinstance(axis, Axis)})
        parts = [self.format(put_data_first(part) if name == "cos" else part) for part in expr.args]
        if name in _TEMPLATES:
            return _TEMPLATES[name].format(*parts)
        if name in ("sin", "cos") and expr.args[0].is_Symbol:
            return f"{_CALLS[name]} {parts[0]}"
        return _CALLS.get(name, rf"\operatorname{{{name}}}") + bracket(", ".join(parts))

    def format_number(self, number: Number) -> str:
        if not number.is_Rational:
            digits, _, exponent = f"{float(number):g}".partition("e")
            return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
        return str(number) if number.q == 1 else self.format_product(number)

    def _format_decimal(self, number: Number) -> str | None:
        """Return `number` as a decimal if it was typed so, or is a short multiple of such a one."""
        if not self.decimals or number.q == 1:
            return None
        text = format(Decimal(number.p) / Decimal(number.q), "f")
        is_derived = number.q % 5 == 0 and len(text) <= _MAX_DECIMAL_LENGTH
        return text if number in self.decimals or is_derived else None

    def _find_shared_denominator(self, terms: Add) -> int:
        """Return the number under a simple sum such as (k + 1)/2 or (θ + 2)/4, or else 1."""
        parts = [term.as_coeff_Mul(rational=True) for term in terms.args]
        denominators = [number.q for number, _ in parts]
        is_simple = all(*(f.is_Atom for f in Mul.make_args(rest)) for _, rest in parts)
        has_decimal = any(self._format_decimal(abs(number)) for number, _ in parts)
        is_shared = min(denominators) > 1 and max(denominators) == math.lcm(*denominators)
        return max(denominators) if is_simple and is_shared and not has_decimal else 1

    def format_sum(self, expr: Add) -> str:
        if (shared := self._find_shared_denominator(expr)) > 1:
            return rf"\frac{{{self.format(expr * shared)}}}{{{shared}}}"
        text = ""
        for term in sort_terms(expr):
            shown = f"({self.format(term)})" if term.is_Add else self.format(term)
            if text:
                shown = f" - {shown[1:]}" if shown.startswith("-") else f" + {shown}"
            text += shown
        return text

    def format_product(self, expr: Expr) -> str:
        named = [factor for factor in Mul.make_args(expr) if factor in self.names]
        rest, root_above, root_below = gather_roots(expr) if not named else (expr, S.One, S.One)
        number, factors = rest.as_coeff_mul(rational=True)
        above, below = [], []
        for factor in _merge_powers(factors):
            if factor.is_Add and factor not in self.names and _is_reversed(factor):
                number, factor = -number, -factor
            if (
                factor.is_Add
                and factor not in self.names
                and (shared := self._find_shared_denominator(factor)) > 1
            ):
                number, factor = number / shared, factor * shared
            if factor.is_Pow and is_negative(factor.exp) and factor not in self.names:
                below.append(Pow(factor.base, -factor.exp, evaluate=factor.exp == -1))
            else:
                above.append(factor)
        if root_above is not S.One and root_below is not S.One:
            root_above, root_below = root_above / root_below, S.One
        if root_above is not S.One:
            above.append(_build_root(root_above))
        if root_below is not S.One:
            below.append(_build_root(root_below))
        return ("-" if number.p < 0 else "") + self.format_fraction(abs(number), above, below)

    def format_fraction(self, number: Number, above: list[Expr], below: list[Expr]) -> str:
        if decimal := self._format_decimal(number):
            if not (above or below):
                return decimal
            name = Dummy()
            printer = ExpressionPrinter({**self.names, name: decimal}, self.printed, self.decimals)
            if not above:
                return printer.format_fraction(S.One, [name], below)
            rest = self.format_fraction(S.One, above, below)
            return rf"{decimal} \cdot {rest}" if rest[0].isdigit() else f"{decimal} {rest}"
        if not below and number.q == 1:
            return self.format_factors(number.p, above, alone=False)
        after = [factor for factor in above if is_wide(factor) and factor not in self.names]
        lone_root = _is_root_of_fraction(above)
        if any(
            factor.has(ReduceSum, ReduceMean, exp, log) or is_wide(factor) for factor in below
        ) or (any(factor.is_Add for factor in after) and any(factor.is_Add for factor in below)):
            after = []
        after = above if lone_root else after
        top = self.format_factors(number.p, [factor for factor in above if factor not in after])
        text = rf"\frac{{{top}}}{{{self.format_factors(number.q, below)}}}"
        return f"{text} {self.format_factors(1, after, alone=False)}" if after else text

    def format_factors(self, number: int, factors: list[Expr], alone: bool = True) -> str:
        """Factors side by side. One that is `alone` above or below a bar needs no brackets."""
        if alone and number == 1 and len(factors) == 1:
            return self.format(factors[0])
        shown = [str(number)] if number != 1 or not factors else []
        for index, factor in enumerate(sort_factors(factors), 1):
            text = self.format_factor(factor, last=index == len(factors))
            shown.append(rf"\cdot {text}" if shown and text[0].isdigit() else text)
        return " ".join(shown)

    def format_factor(self, factor: Expr, last: bool) -> str:
        if factor in self.names:
            return self.names[factor]
        if factor.is_Add or (isinstance(factor, ReduceSum | ReduceProduct) and not last):
            return bracket(self.format(factor))
        if type(factor).__name__ in ("log", "sin", "cos") and not last:
            return rf"\{type(factor).__name__}{bracket(self.format(factor.args[0]))}"
        return self.format(factor)

    def format_power(self, expr: Pow) -> str:
        base, exponent = expr.args
        if is_negative(exponent):
            return self.format_product(expr)
        if exponent is S.Half:
            return rf"\sqrt{{{self.format(base)}}}"
        if base.is_Symbol and exponent.is_Integer and base not in self.names:
            return format_symbol(base, power=int(exponent))
        raised = re.sub(r"^\\frac\{(\w+)\}\{([\w\\]+)\}$", r"\1/\2", self.format(exponent))
        return f"{self.format_operand(base)}^{group(raised)}"

    def format_operand(self, expr: Expr) -> str:
        """A base of a power or a factorial, bracketed unless it is one token or one call."""
        text = self.format(expr)
        if expr.is_Symbol or expr in self.names or _is_sample(expr):
            return bracket(text) if "^" in text else text
        closed = expr.is_Function and not isinstance(expr, exp | log) and text[-1] in ")|"
        simple = expr.is_NumberSymbol or (expr.is_Integer and expr >= 0)
        return text if closed or simple else bracket(text)

    def format_exponential(self, expr: exp) -> str:
        inside = self.format(expr.args[0])
        return rf"\exp{bracket(inside)}" if _TALL.search(inside) else f"e^{group(inside)}"

    def format_logarithm(self, expr: log) -> str:
        (inside,) = expr.args
        text = self.format(inside)
        plain = inside.is_Atom or _is_sample(inside) or isinstance(inside, ReduceSum)
        called = inside.is_Function and text.endswith((")", "}")) and not isinstance(inside, exp)
        return rf"\log {text}" if plain or called else rf"\log{bracket(text)}"

    def format_reduction(self, expr: Reduce) -> str:
        axis = expr.axis
        body = self.format(expr.body)
        if isinstance(expr, ReduceMean) and _is_sample(expr):
            return format_symbol(expr.body, "bar")
        if (
            isinstance(expr, ReduceMax | ReduceMin)
            and _is_sample(expr)
            and "_" not in expr.body.base
            and not axis.selections
        ):
            rank = self.format(axis.size) if isinstance(expr, ReduceMax) else "1"
            return f"{format_symbol(Symbol(expr.body.base))}_{{({rank})}}"
        is_sum = expr.body.is_Add and self._find_shared_denominator(expr.body) == 1
        if is_sum or body.startswith("-"):
            body = bracket(body, "[]" if re.search(r"(?<!_\{)\(", body) else "()")
        if isinstance(expr, ReduceMax | ReduceMin):
            rows = axis.letter + rf":\, {format_rows(axis)}" * _is_labelled(axis)
            return rf"\{'max' if isinstance(expr, ReduceMax) else 'min'}_{group(rows)} {body}"
        operator = r"\prod" if isinstance(expr, ReduceProduct) else r"\sum"
        return f"{format_operator(operator, axis)} {body}"

    def format_quantile(self, expr: Quantile) -> str:
        body, weight = self.format(expr.body), self.format(expr.weight)
        if _is_labelled(expr.axis):
            body += f" : {format_rows(expr.axis)}"
        name = "median" if expr.level is S.Half else "quantile"
        level = "" if expr.level is S.Half else f"_{{{self.format(expr.level)}}}"
        inside = body if expr.weight is S.One else rf"{body}; \text{{weights }} {weight}"
        return rf"\operatorname{{{name}}}{level}{bracket(inside)}"

    def format_cases(self, expr: Piecewise) -> str:
        rows = (
            f"{self.format(value)} & "
            + (r"\text{otherwise}" if where is S.true else rf"\text{{if }} {self.format(where)}")
            for value, where in expr.args
        )
        return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"

    def format_relation(self, expr: Relational) -> str:
        return f"{self.format(expr.lhs)} {_RELATIONS[expr.rel_op]} {self.format(expr.rhs)}"


def _is_sample(expr: Basic) -> bool:
    return isinstance(expr, ReduceMean | ReduceMax | ReduceMin) and is_column(expr.body, expr.axis)


def _merge_powers(factors: tuple[Expr, ...]) -> list[Expr]:
    """s^k · s as s^(k+1)."""
    exponents: dict[Expr, list[Expr]] = {}
    for factor in factors:
        base, exponent = factor.args if factor.is_Pow else (factor, S.One)
        exponents.setdefault(base, []).append(exponent)
    if len(exponents) == len(factors):
        return list(factors)
    return [base ** Add(*parts) for base, parts in exponents.items()]


def _is_reversed(terms: Add) -> bool:
    """Return whether a bracket reads better negated: −a − b, or n_0 − n."""
    counts = (each for each in terms.args if isinstance(each, Count))
    return is_negative(terms) or any(terms == count - count.axis.size for count in counts)


def _build_root(radicand: Expr) -> Expr:
    return Pow(radicand, S.Half, evaluate=False)


def _is_root_of_fraction(factors: list[Expr]) -> bool:
    if len(factors) != 1 or not (factors[0].is_Pow and factors[0].exp is S.Half):
        return False
    return any(f.is_Pow and is_negative(f.exp) for f in Mul.make_args(factors[0].base))


def _format_polygamma(printer: ExpressionPrinter, order: Expr, point: Expr) -> str:
    marks = "'" * int(order) if order < 3 else f"^{{({order})}}"
    return rf"\psi{marks}{bracket(printer.format(point))}"


_SPECIAL_CALLS: dict[str, Callable[..., str]] = {
    "Abs": lambda printer, value: bracket(printer.format(put_data_first(value)), "||"),
    "factorial": lambda printer, value: f"{printer.format_operand(value)}!",
    "besseli": lambda printer, order, z: (
        f"I_{group(printer.format(order))}{bracket(printer.format(z))}"
    ),
    "WrightOmega": lambda printer, z: f"W{bracket(printer.format(exp(z)))}",
    "LogSumExp": lambda printer, body, index: printer.format(log(ReduceSum(exp(body), index))),
    "polygamma": _format_polygamma,
}
_RULES: dict[type, Callable[[ExpressionPrinter, Any], str]] = {
    Symbol: lambda printer, symbol: format_symbol(symbol),
    Number: ExpressionPrinter.format_number,
    Add: ExpressionPrinter.format_sum,
    Mul: ExpressionPrinter.format_product,
    Pow: ExpressionPrinter.format_power,
    exp: ExpressionPrinter.format_exponential,
    log: ExpressionPrinter.format_logarithm,
    **dict.fromkeys(
        (ReduceSum, ReduceMean, ReduceProduct, ReduceMax, ReduceMin),
        ExpressionPrinter.format_reduction,
    ),
    Quantile: ExpressionPrinter.format_quantile,
    Piecewise: ExpressionPrinter.format_cases,
    Relational: ExpressionPrinter.format_relation,
    And: lambda printer, expr: r" \text{ and } ".join(map(printer.format, expr.args)),
    Or: lambda printer, expr: r" \text{ or } ".join(map(printer.format, expr.args)),
}

"""A syntax tree as a SymPy expression.

Nothing is evaluated from text. Numbers and powers are capped before they are built, because SymPy
would compute ((9^999)^999)^999 in one call that nothing can interrupt.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import sympy
from sympy import Add, And, Basic, Expr, Mul, Or, Piecewise, Pow, Rational, S, exp, gamma, log

from derive import limits
from derive.algebra.rewrites.logistic import recognize_sigmoids
from derive.errors import DeriveError, suggest_name
from derive.ir.functions import Indicator, NormalCdf, Sigmoid, Softplus, beta_function
from derive.models.binder.syntax.applications import INDICATORS
from derive.syntax import tree

Functions = Mapping[str, tuple[Callable[..., Expr], range]]

_ONE, _TWO, _SEVERAL = range(1, 2), range(2, 3), range(2, 20)
_AS_IN_SYMPY = "exp sqrt sin cos tan sinh cosh tanh asin acos atan erf erfc floor ceiling factorial"


def _build_function_table(arity: range, rows: Mapping[str, Callable[..., Expr]]) -> Functions:
    return {name: (function, arity) for names, function in rows.items() for name in names.split()}


_FUNCTIONS: Functions = {
    **_build_function_table(_ONE, {name: getattr(sympy, name) for name in _AS_IN_SYMPY.split()}),
    **_build_function_table(
        _ONE,
        {
            "abs Abs": lambda z: abs(z) if z.is_Number else sympy.Abs(z, evaluate=False),
            "sign": lambda z: sympy.sign(z, evaluate=z.is_Number),
            "cot": lambda z: 1 / sympy.tan(z),
            "sec": lambda z: 1 / sympy.cos(z),
            "csc": lambda z: 1 / sympy.sin(z),
            "sech": lambda z: 1 / sympy.cosh(z),
            "gamma Gamma": gamma,
            "lgamma loggamma gammaln": sympy.loggamma,
            "digamma": lambda z: sympy.polygamma(0, z),
            "sigmoid Sigmoid logistic expit plogis invlogit": Sigmoid,
            "logit": lambda p: log(p / (1 - p)),
            "cloglog": lambda p: log(-log(1 - p)),
            "invcloglog": lambda z: 1 - sympy.exp(-sympy.exp(z)),
            "softplus": Softplus,
            "Phi pnorm": NormalCdf,
            "I_0 I0": lambda z: sympy.besseli(0, z),
            "log1p": lambda z: log(1 + z),
        },
    ),
    **_build_function_table(
        _TWO,
        {
            "binomial binom choose comb C": sympy.binomial,
            "Beta beta B": beta_function,
            "besseli": sympy.besseli,
        },
    ),
    **_build_function_table(_SEVERAL, {"max": sympy.Max, "min": sympy.Min}),
    "log": (lambda z, base=None: log(z) if base is None else log(z) / log(base), range(1, 3)),
}
_MULTIPLIED_OUT = (gamma, sympy.factorial, sympy.loggamma, sympy.binomial)
_RELATIONS = {"=": "==", "!=": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}


class ExpressionReader:
    """Reads trees, with `resolve_symbol` for their names. Error spans refer to `source`."""

    def __init__(
        self,
        source: str,
        resolve_symbol: Callable[[tree.Symbol], Expr],
        functions: Functions | None = None,
    ) -> None:
        self.source = source
        self.resolve_symbol = resolve_symbol
        self.functions = {**_FUNCTIONS, **(functions or {})}

    def read(self, node: tree.Node) -> Expr:
        """Read a finite expression."""
        value = self.read_bound(node)
        if value.has(S.Infinity, S.NegativeInfinity):
            raise self.build_error("this is not finite", node)
        return value

    def read_bound(self, node: tree.Node) -> Expr:
        """Read an expression that may be infinite, as the bound of a domain may."""
        return recognize_sigmoids(self._read_node(node))

    def read_condition(self, node: tree.Node) -> Basic:
        """Read a chain of relations, a membership, or a list of them as a conjunction."""
        match tree.strip_groups(node):
            case tree.Blank():
                return S.true
            case tree.Collection(items):
                return And(*map(self.read_condition, items))
            case tree.Chain((member, tree.Collection() as members), ("in" | "=",)):
                return self._read_membership(self.read(member), members)
            case tree.Chain(members, signs) if set(signs) <= set(_RELATIONS):
                sides = pairwise(map(self.read_bound, members))
                return And(
                    *(_build_relation(a, s, b) for (a, b), s in zip(sides, signs, strict=True))
                )
        raise self.build_error("a condition such as 0 < x < 1 is expected here", node)

    def build_error(self, message: str, node: tree.Node, hint: str | None = None) -> DeriveError:
        return DeriveError(message, source=self.source, span=node.span, hint=hint)

    def _read_membership(self, member: Expr, members: tree.Collection) -> Basic:
        values = [self.read_bound(item) for item in members.items]
        if members.brackets in ("", "{}"):
            return Or(*(_build_relation(member, "=", value) for value in values))
        if len(values) != 2:
            raise self.build_error("an interval has two ends", members)
        below, above = ("<=" if bracket in "[]" else "<" for bracket in members.brackets)
        return And(
            _build_relation(values[0], below, member), _build_relation(member, above, values[1])
        )

    def _read_node(self, node: tree.Node) -> Expr:
        rule = _RULES.get(type(node))
        if rule is None:
            raise self.build_error(
                _UNEXPECTED.get(type(node), "this notation is not supported in a model"), node
            )
        value = rule(self, node)
        if value.has(S.NaN, S.ComplexInfinity, S.ImaginaryUnit):
            raise self.build_error("this has no real value", node)
        if _count_digits(value) > limits.NUMBER_DIGITS:
            raise self._build_digits_error(node)
        return value

    def _build_digits_error(self, node: tree.Node) -> DeriveError:
        return self.build_error(f"a number may have {limits.NUMBER_DIGITS:,} digits at most", node)

    def _read_group(self, node: tree.Group) -> Expr:
        is_condition = isinstance(node.body, tree.Chain)
        return (
            Indicator(self.read_condition(node.body))
            if is_condition
            else self._read_node(node.body)
        )

    def _read_quotient(self, node: tree.Divide) -> Expr:
        top, bottom = self._read_node(node.numerator), self._read_node(node.denominator)
        if bottom == 0:
            raise self.build_error("this divides by zero", node)
        return top / bottom

    def _read_power(self, node: tree.Power) -> Expr:
        base, exponent = self._read_node(node.base), self._read_node(node.exponent)
        if _find_largest_coefficient(exponent) * _compute_degree(base) > limits.POWER:
            raise self.build_error(f"a power may be {limits.POWER:,} at most", node)
        if _count_digits(base) * _find_largest_coefficient(exponent) > limits.NUMBER_DIGITS:
            raise self._build_digits_error(node)
        if base.is_Number and base < 0 and exponent.is_Number and not exponent.is_Integer:
            raise self.build_error("this has no real value", node)
        return Pow(base, exponent)

    def _read_call(self, node: tree.Call) -> Expr:
        name = "_".join([node.head.name, *(self._get_source_text(i) for i in node.head.indices)])
        if name in INDICATORS and any(isinstance(a, tree.Chain) for a in node.arguments[:1]):
            return Indicator(self.read_condition(tree.Collection(node.arguments + node.given)))
        if name == "pow" and len(node.arguments) == 2:
            return self._read_power(tree.Power(*node.arguments, span=node.span))
        return self._apply_function(name, node.arguments + node.given, node)

    def _apply_function(self, name: str, arguments: Sequence[tree.Node], node: tree.Node) -> Expr:
        if name not in self.functions:
            hint = suggest_name(name, self.functions) or f"for a product, write {name}*(…)"
            raise self.build_error(f"{name} is not a function that derive knows", node, hint)
        function, arity = self.functions[name]
        if len(arguments) not in arity:
            count = {_ONE: "one argument", _TWO: "two arguments"}.get(arity, "other arguments")
            raise self.build_error(f"{name} takes {count}", node)
        values = [self.read(argument) for argument in arguments]
        if self._is_too_large(function, values):
            raise self._build_digits_error(node)
        return function(*values)

    @staticmethod
    def _is_too_large(function: Callable[..., Expr], values: list[Expr]) -> bool:
        if function is exp:  # SymPy turns exp(k log 9) into 9^k.
            logs = (term for term in Add.make_args(values[0]) if term.has(log))
            return any(_find_largest_coefficient(t.as_coeff_Mul()[0]) > limits.POWER for t in logs)
        numbers = [abs(value) for value in values if value.is_Number]
        counts = function in (*_MULTIPLIED_OUT, beta_function)
        return counts and len(numbers) == len(values) and max(numbers) > limits.POWER

    def _get_source_text(self, node: tree.Node) -> str:
        return self.source[node.span.start : node.span.end]

    def _read_cases(self, node: tree.Cases) -> Expr:
        cases = zip(
            map(self.read, node.values), map(self.read_condition, node.conditions), strict=True
        )
        return Piecewise(*cases, (S.Zero, True))


_RULES: dict[type, Callable[[ExpressionReader, Any], Expr]] = {
    tree.Number: lambda reader, node: Rational(node.value.numerator, node.value.denominator),
    tree.Symbol: lambda reader, node: reader.resolve_symbol(node),
    tree.Add: lambda reader, node: Add(*map(reader._read_node, node.terms)),
    tree.Negate: lambda reader, node: -reader._read_node(node.body),
    tree.Multiply: lambda reader, node: Mul(*map(reader._read_node, node.factors)),
    tree.Divide: ExpressionReader._read_quotient,
    tree.Power: ExpressionReader._read_power,
    tree.Group: ExpressionReader._read_group,
    tree.Apply: lambda reader, node: reader._apply_function(node.function, node.arguments, node),
    tree.Call: ExpressionReader._read_call,
    tree.Cases: ExpressionReader._read_cases,
}
_UNEXPECTED = {
    tree.Collection: "one value is expected here, not a list",
    tree.Chain: "a value is expected here, not a relation",
    tree.Dots: "dots cannot stand for terms here",
    tree.BigOperator: "a model has no sums, products or limits: give the density of an observation",
}


def _build_relation(left: Expr, sign: str, right: Expr) -> Basic:
    if left.is_infinite or right.is_infinite:
        rises = left is S.NegativeInfinity or right is S.Infinity
        return S.true if sign == "!=" or sign[0] == ("<" if rises else ">") else S.false
    return sympy.Rel(left, right, _RELATIONS[sign], evaluate=left.is_Number and right.is_Number)


def _count_digits(expr: Expr) -> float:
    """Return the length of the longest number that SymPy would expand or evaluate."""
    if expr.is_number and not expr.is_Number and (rough := abs(expr.evalf())).is_Float and rough:
        return float(min(abs(log(rough)) / math.log(10), 2 * limits.NUMBER_DIGITS))
    numbers = [*Mul.make_args(term) for term in Add.make_args(expr)]
    numbers = [part.base if part.is_Pow else part for part in numbers]
    return max((math.log10(max(abs(n.p), n.q)) for n in numbers if n.is_Rational), default=0)


def _find_largest_coefficient(expr: Expr) -> float:
    sizes = (abs(term.as_coeff_Mul(rational=True)[0]) for term in Add.make_args(expr))
    return float(min(max(sizes), 10 * limits.POWER))


def _compute_degree(expr: Expr) -> float:
    """Return the degree that `expr` would have after expansion."""
    if expr.is_Pow and expr.exp.is_Number:
        return _compute_degree(expr.base) * _find_largest_coefficient(expr.exp)
    return max(map(_compute_degree, expr.args)) if expr.is_Add or expr.is_Mul else 1

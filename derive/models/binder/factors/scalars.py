"""The factor of a draw from a scalar family, which may be truncated or censored."""

import re
from collections.abc import Collection, Iterable

from sympy import (
    And,
    Dummy,
    Eq,
    Expr,
    Ge,
    Gt,
    Le,
    Lt,
    Mul,
    Ne,
    Or,
    Pow,
    Rational,
    S,
    Symbol,
    floor,
    log,
)

from derive import limits
from derive.algebra.rewrites.logistic import recognize_sigmoids
from derive.display import Relation
from derive.distributions.combinators import (
    Censored,
    IntervalCensored,
    MissingSurvivalError,
    Truncated,
)
from derive.distributions.parametric import Parametric, StatedArgument
from derive.distributions.protocol import Distribution
from derive.distributions.typed import Typed
from derive.distributions.zeros import Hurdle, ZeroInflated, ZeroModified
from derive.errors import DeriveError, Span
from derive.ir.domains import (
    BINARY,
    EXTENDED_REAL,
    INTEGER,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Domain,
)
from derive.ir.functions import NormalCdf
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.domains.solver import DomainSolver
from derive.models.binder.symbol_table import SymbolTable
from derive.models.binder.syntax.calls import (
    BoundArgument,
    CombinatorCall,
    FamilyCall,
    Wrapper,
    get_family_call,
)
from derive.models.model import Factor
from derive.syntax import tree

_EXPONENTS = ("shape", "freedom", "successes", "concentrations")
_STANDARD_DEVIATION = re.compile(r"(?:sigma|tau|sd|std|s)(?:\d*|_\w+)")
_MAX_BITS = 4 * limits.NUMBER_DIGITS


class ScalarFactorBuilder:
    def __init__(self, table: SymbolTable, solver: DomainSolver) -> None:
        self.table, self.solver = table, solver

    def build_factor(
        self, variable: Symbol, call: FamilyCall | CombinatorCall, span: Span
    ) -> Factor:
        return self._make_factor(variable, self._bind_distribution(call), span)

    def wrap_typed_factor(self, factor: Factor, wrappers: Iterable[Wrapper]) -> Factor:
        """Return the factor of a typed density inside combinators such as `Censored`."""
        distribution = factor.distribution
        if not isinstance(distribution, Typed) or factor.plate is None:
            raise DeriveError(
                "only the density of one observation can be wrapped", span=factor.span
            )
        wrapped: Distribution = distribution.derive_survival(self.solver.assumptions)
        for wrapper in wrappers:
            wrapped = self._bind_wrapper(wrapped, wrapper, "this density")
        self.solver.solve()
        return self._make_factor(factor.variable, wrapped, factor.span)

    def _make_factor(self, variable: Symbol, distribution: Distribution, span: Span) -> Factor:
        statement = Relation(variable, distribution.build_notation(), "~")
        if isinstance(distribution, IntervalCensored):
            variable = distribution.lower
        self.solver.others += distribution.build_constraints(variable)
        density = self._simplify_scales(recognize_sigmoids(distribution.build_density(variable)))
        if any(max(abs(n.p), n.q).bit_length() > _MAX_BITS for n in density.atoms(Rational)):
            raise _build_overflow_error(span)
        return Factor(
            variable,
            distribution,
            density,
            distribution.support,
            variable.axes if isinstance(variable, Gather) else (),
            statement,
            distribution.describe(),
            span,
        )

    def _read_argument(self, passed: BoundArgument) -> Expr:
        """Read an argument as given, and constrain it to the domain of its convention."""
        if passed.node is None:
            return passed.slot.default
        value, span = self.table.reader.read(passed.node), passed.node.span
        bounds, role = passed.convention.range, passed.convention.role
        validate_shape_size(value, role, span)
        require_real(value, self.solver, span)
        reason = f"the {role} must be {_describe_domain(bounds)}"
        self.solver.constrain(value, bounds, span, reason)
        if bounds == POSITIVE:
            self._require_positive_scales(value, span)
        return value

    def _simplify_scales(self, density: Expr) -> Expr:
        """Inside Φ, write √(s²) as s where s is positive."""
        powers = [*call.atoms(Pow) for call in density.atoms(NormalCdf)]
        roots = [p for p in powers if abs(p.exp) is S.Half and p.base.is_Pow and p.base.exp == 2]
        if not roots:
            return density
        self.solver.solve()
        plain = (root for root in roots if self.solver.assumptions.is_positive(root.base.base))
        return density.xreplace({root: root.base.base ** (2 * root.exp) for root in plain})

    def _require_positive_scales(self, value: Expr, span: Span) -> None:
        """A known name that occurs only squared, or an estimated σ, is a standard deviation."""
        for factor in Mul.make_args(value):
            base, exponent = factor.as_base_exp()
            is_deviation = (
                exponent == 2 and base.is_Symbol and _STANDARD_DEVIATION.fullmatch(get_name(base))
            )
            if is_deviation and base in self.solver.parameters:
                self.solver.constrain(base, POSITIVE, span, f"{base} is a standard deviation")
        for symbol in value.free_symbols - self.solver.parameters:
            if get_name(symbol) in self.table.only_squared and not value.is_Add:
                self.solver.constrain(symbol, POSITIVE, span)

    def _bind_distribution(
        self, call: FamilyCall | CombinatorCall, cut: Collection[str] = ()
    ) -> Distribution:
        if isinstance(call, FamilyCall):
            return self._bind_family(call, cut)
        family = get_family_call(call).family
        if family.takes_arrays:
            message = f"{call.kind} needs a distribution of single numbers"
            raise DeriveError(message, span=call.span)
        sides = {"Truncated": call.options, "Hurdle": ["lower"]}.get(call.kind, ())
        inner = self._bind_distribution(call.inner, {*cut, *sides})
        return self._bind_wrapper(inner, call, family.name)

    def _bind_wrapper(self, inner: Distribution, call: Wrapper, name: str) -> Distribution:
        if inner.observed is not None:
            hint = "put Censored outermost"
            raise DeriveError("this is censored already", span=call.span, hint=hint)
        binders = {
            "Truncated": self._bind_truncated,
            "IntervalCensored": self._bind_interval_censored,
            "ZeroInflated": self._bind_zero_modified,
            "Hurdle": self._bind_zero_modified,
        }
        distribution = binders.get(call.kind, self._bind_censored)(inner, call)
        try:  # The density is built here so that its errors get the span of `call`.
            distribution.build_density(Dummy("x"))
        except MissingSurvivalError:
            reason = "its distribution function has no formula"
            message = f"{name} cannot be {_describe_kind(call)} here: {reason}"
            raise DeriveError(message, span=call.span) from None
        except DeriveError as error:
            error.span = call.span
            raise
        return distribution

    def _bind_family(self, call: FamilyCall, cut: Collection[str]) -> Parametric:
        family = call.family
        given = [self._read_argument(passed) for passed in call.arguments]
        if call.integer_shape:
            reason = "an Erlang shape must be an integer; for any other, write Gamma"
            self.solver.constrain(given[0], INTEGER, call.integer_shape.span, reason)
        pairs = list(zip(call.arguments, given, strict=True))
        values = [passed.convention.standard(value, given[0]) for passed, value in pairs]
        self._require_remaining_mass(call, values, cut)
        for relation in And.make_args(family.requirement(*values)) if family.requirement else ():
            if not isinstance(relation, Ne):
                self.solver.require(relation, call.span, family.requirement_message)
            elif not contains_any(relation, self.solver.parameters):
                self.solver.others.append(relation)
        stated = (StatedArgument(passed.convention.role, value) for passed, value in pairs)
        return Parametric(family, tuple(values), stated=tuple(stated))

    def _require_remaining_mass(
        self, call: FamilyCall, values: list[Expr], cut: Collection[str]
    ) -> None:
        """Exclude an argument that puts all the mass on a truncated bound, as a rate of 0 does."""
        family, last = call.family, call.arguments[-1]
        support, bounds = family.get_support(*values), last.slot.range
        truncated_bounds = [
            end for side, end in (("lower", support.low), ("upper", support.high)) if side in cut
        ]
        inside = bounds.interior.build_relations(values[-1])
        for (end, _, _), relation in zip(bounds.finite_bounds, inside, strict=True):
            if (
                support.discrete
                and family.mean
                and family.mean(*values[:-1], end) in truncated_bounds
            ):
                self.solver.require(relation, call.span, "truncation leaves no probability mass")

    def _bind_censored(self, inner: Distribution, call: Wrapper) -> Censored:
        ((option, node),) = call.options.items()
        hint = "name a column of ones and zeros with its index, as in observed=d_i"
        flag, is_left = self._read_column(node, hint), call.kind == "LeftCensored"
        self._validate_fixed_bound(inner.support.high if is_left else inner.support.low, call)
        self.solver.constrain(flag, BINARY, node.span)
        return Censored(inner, flag, int(option != "observed"), is_left)

    def _bind_interval_censored(self, inner: Distribution, call: Wrapper) -> Distribution:
        hint = "name a column with its index, as in lower=l_i"
        lower, upper = (self._read_column(call.options[key], hint) for key in ("lower", "upper"))
        support = inner.support
        for end in (support.low, support.high):
            self._validate_fixed_bound(end, call)
        relations = [
            Le(lower, upper, evaluate=False),
            (Ge if support.low_closed else Gt)(upper, support.low, evaluate=False),
            (Le if support.high_closed else Lt)(lower, support.high, evaluate=False),
        ]
        if support.discrete:
            relations += [Eq(end, floor(end), evaluate=False) for end in (lower, upper)]
        else:  # An interval that only touches the support has no mass.
            is_exact = Eq(lower, upper, evaluate=False)
            relations += [Or(is_exact, upper > support.low)] * support.low_closed
            relations += [Or(is_exact, lower < support.high)] * support.high_closed
        self.solver.others += relations
        self.solver.ranges[upper] = EXTENDED_REAL
        return IntervalCensored(inner, lower, upper)

    def _bind_zero_modified(self, inner: Distribution, call: Wrapper) -> ZeroModified:
        low = inner.support.low
        if not (low == 0 or (inner.support.discrete and low == 1)):
            message = (
                f"{call.kind} needs a distribution whose support starts at 0, or counts from 1"
            )
            raise DeriveError(message, span=call.span)
        node = call.options["p"]
        weight = self.table.reader.read(node)
        require_real(weight, self.solver, node.span)
        reason = "the weight of zero must be between 0 and 1"
        self.solver.constrain(weight, PROBABILITY, node.span, reason)
        return (Hurdle if call.kind == "Hurdle" else ZeroInflated)(inner, weight)

    def _read_column(self, node: tree.Node, hint: str) -> Gather:
        column = self.table.reader.read(node)
        if not isinstance(column, Gather) or column in self.solver.parameters:
            raise DeriveError("this must be data", span=node.span, hint=hint)
        return column

    def _bind_truncated(self, inner: Distribution, call: Wrapper) -> Truncated:
        support = inner.support
        for option, node in call.options.items():
            support = self._truncate_support(support, 1 if option == "lower" else -1, node, call)
        if support.bounded_below and support.bounded_above:
            width = Gt(support.high, support.low, evaluate=False)
            self.solver.require(width, call.span, "the lower end must be below the upper end")
        return Truncated(inner, support)

    def _truncate_support(
        self, support: Domain, side: int, node: tree.Node, call: Wrapper
    ) -> Domain:
        """Return `support` with the bound on `side` moved inwards to `node`."""
        end, old = self.table.reader.read_bound(node), support.get_bound(side)[0]
        if end.is_infinite:
            return support
        if not old.is_infinite:
            gain = side * (end - old)
            if gain.is_number and gain <= 0:
                return support
            self._validate_fixed_bound(old, call)
            self.solver.constrain(gain, NON_NEGATIVE, node.span, "the limit must be in the support")
        if support.integer:
            reason = "the limit must be an integer"
            self.solver.constrain(end, INTEGER, node.span, reason)
        return support.replace_bound(side, end, closed=True)

    def _validate_fixed_bound(self, end: Expr, call: Wrapper) -> None:
        if contains_any(end, self.solver.parameters):
            message = (
                f"this cannot be {_describe_kind(call)}, "
                "because that end of its support is estimated"
            )
            raise DeriveError(message, span=call.span)


def validate_shape_size(value: Expr, role: str, span: Span) -> None:
    """Raise for a shape whose powers and gamma functions SymPy would expand too far."""
    if role.endswith(_EXPONENTS) and value.is_Number and value > limits.POWER:
        raise _build_overflow_error(span)


def require_real(value: Expr, solver: DomainSolver, span: Span) -> None:
    """Constrain the argument of each log and root in `value` to its real domain."""
    for part in value.atoms(log):
        solver.constrain(part.args[0], POSITIVE, span, "only a positive number has a log")
    for part in value.atoms(Pow):
        if not part.exp.is_Integer and not part.base.is_number:
            bounds = POSITIVE if part.exp.as_coeff_Mul()[0] < 0 else NON_NEGATIVE
            solver.constrain(part.base, bounds, span, "a negative number has no such power")


def _describe_kind(call: Wrapper) -> str:
    return "truncated" if call.kind == "Truncated" else "censored"


def _describe_domain(bounds: Domain) -> str:
    if bounds.integer:
        return "an integer" + f" from {bounds.low} up" * bounds.bounded_below
    if bounds.bounded_above:
        return f"between {bounds.low} and {bounds.high}"
    if bounds.low != 0 and not bounds.low_closed:
        return f"greater than {bounds.low}"
    return f"at least {bounds.low}" if bounds.low_closed else "positive"


def _build_overflow_error(span: Span) -> DeriveError:
    hint = "give the number a name, declare it known, and pass its value to the fit"
    return DeriveError(
        "the numbers in this density are too large to write out", span=span, hint=hint
    )

"""The factorization of the likelihood that proves statistics sufficient."""

from collections.abc import Iterator, Sequence

from sympy import Abs, Add, Basic, Expr, Ge, Le, Mul, S, exp, gamma, log, loggamma

from derive.algebra.sums import hoist_from_sums, make_sum, map_sums, reduce_sums
from derive.derivation import Derivation, Step
from derive.display import Call, Items, Math, Product, Relation, Subscripted, WholeArray
from derive.display.simplification import collect_terms, measure_size
from derive.estimation.explanation.common import list_variables, make_fresh_symbol
from derive.estimation.explanation.opening import build_likelihood
from derive.estimation.objective import collect_assumptions
from derive.estimation.preparation import reduce_to_statistics
from derive.inference.sufficiency import derive_sufficiency
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, select_terms
from derive.models.model import Model

_MAX_SIZE = 110


def explain_sufficiency(derivation: Derivation) -> Iterator[Step]:
    model, statistics = derivation.model, derive_sufficiency(derivation).statistics
    if not model.data:
        return
    names = list_variables(model.parameters)
    if not statistics:
        text = (
            t"The log-likelihood does not evidently split into functions of {names} times sums of "
            t"the data, so the factorisation theorem gives nothing shorter than the sample here."
        )
        yield Step("Sufficient statistics", text)
        return
    symbol, is_joint = make_fresh_symbol(model, *"TUVW"), len(statistics) > 1
    source = t"Apart from a factor that is free of {names}, the likelihood"
    if factors := _factorize_likelihood(derivation, statistics):
        first, second = make_fresh_symbol(model, *"gGu"), make_fresh_symbol(model, *"hHv")
        data = (WholeArray(each) for each in model.data)
        calls = Call(first, symbol, *map(WholeArray, model.parameters)), Call(second, *data)
        lines = (
            Relation(build_likelihood(model), Product(*calls)),
            *map(Relation, calls, factors, strict=True),
        )
        text = t"Split the likelihood into two factors, of which {second} is free of {names}."
        yield Step("Factorisation", text, lines, detail="steps")
        source = t"The factor of the likelihood that holds {names}"
    conclusion = "these are jointly sufficient" if is_joint else "it is sufficient"
    text = (
        t"{source} depends on the data only through what follows. By the factorisation theorem "
        t"{conclusion}."
    )
    shown = (reduce_sums(each, ()) if each.has(Indicator) else each for each in statistics)
    definitions = (
        Relation(_name_statistic(symbol, number if is_joint else None, statistic), statistic)
        for number, statistic in enumerate(shown, 1)
    )
    yield Step("Sufficient statistics", text, tuple(definitions))


def exponentiate(logarithm: Expr) -> Expr:
    """Return exp(`logarithm`), with each multiple of a log as a power."""
    powers, rest = [], []
    for term in Add.make_args(logarithm):
        bases = {f: base for f in Mul.make_args(term) if (base := _undo_log(f)) is not None}
        if len(bases) == 1:
            ((factor, base),) = bases.items()
            powers.append(base ** (term / factor))
        else:
            rest.append(term)
    return Mul(*powers, exp(Add(*rest)))


def _undo_log(expr: Expr) -> Expr | None:
    if isinstance(expr, log | loggamma):
        return expr.args[0] if isinstance(expr, log) else gamma(expr.args[0])
    if isinstance(expr, ReduceSum) and (base := _undo_log(expr.body)) is not None:
        return ReduceProduct(base, expr.axis)
    return None


def _name_statistic(symbol: Math, number: int | None, statistic: Expr) -> Math:
    axes = sorted(get_free_axes(statistic), key=lambda axis: axis.letter)
    subscripts = [*filter(None, [number]), *axes]
    return Subscripted(symbol, Items(*subscripts)) if subscripts else symbol


def _factorize_likelihood(
    derivation: Derivation, statistics: Sequence[Expr]
) -> tuple[Expr, Expr] | None:
    """Return g and h, if g is short and visibly a function of `statistics`."""
    model, assumptions = derivation.model, collect_assumptions(derivation.model)
    if any(factor.plate is None for factor in model.likelihood):
        return None
    reduced = reduce_to_statistics(derivation.log_likelihood, model, assumptions)
    hoisted = map_sums(
        hoist_from_sums(reduced, model.parameters, assumptions),
        lambda part: (
            make_sum(part.body, part.axis) / part.axis.size
            if isinstance(part, ReduceMean)
            else part
        ),
    )
    varying = select_terms(hoisted, model.parameters)
    first = _exponentiate_keeping_sums(collect_terms(varying, model.parameters))
    first = Mul(first, *_iter_support_indicators(model))
    drawn = [factor.variable for factor in model.likelihood]
    terms = (*Add.make_args(s.body) for s in statistics if isinstance(s, Reduce))
    known = Basic(*statistics).atoms(Reduce)
    known |= {*(ReduceSum(term, f.plate) for f in model.likelihood if f.plate) for term in terms}
    is_evident = all(part in known for part in first.atoms(Reduce) if contains_any(part, drawn))
    if not is_evident or measure_size(first) > _MAX_SIZE:
        return None
    return first, exponentiate(hoisted - varying)


def _exponentiate_keeping_sums(logarithm: Expr) -> Expr:
    """Like `exponentiate`, but Σ log x stays a sum, since it is the statistic."""
    sums = [t for t in Add.make_args(logarithm) if any(s.has(log) for s in t.atoms(ReduceSum))]
    return exponentiate(logarithm - Add(*sums)) * exp(Add(*sums))


def _iter_support_indicators(model: Model) -> Iterator[Expr]:
    for factor in filter(model.has_moving_support, model.likelihood):
        x, rows, low, high = factor.variable, factor.plate, factor.support.low, factor.support.high
        if rows is None:
            continue
        if low == -high:
            yield Indicator(Le(ReduceMax(Abs(x), rows), high, evaluate=False))
            continue
        for bound, kind, relation in ((low, ReduceMin, Ge), (high, ReduceMax, Le)):
            if contains_any(bound, model.parameters):
                gap, limit = (x - bound, S.Zero) if get_free_axes(bound) else (x, bound)
                yield Indicator(relation(kind(gap, rows), limit, evaluate=False))

"""The random number of a symbol that has no other meaning, within what is known of its values."""

from derive.checker.binding.nodes import fold_case, is_data_name
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.valuation import Atom, Interval
from derive.checker.verification.evaluation.values import Real
from derive.syntax.tree import Symbol
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_FLAGS = ("delta", "I")  # Of censoring, and of any event.


def sample_number(ev: Evaluator, atom: Atom, label: Symbol) -> Real:
    ev.trace.names.add(label)
    if (result := ev.drawn.get(atom)) is not None:
        return result
    if len(atom.indices) == 2 and ev.is_under(choices.ANY_SYMMETRY):
        atom = atom._replace(indices=tuple(sorted(atom.indices, key=str)))
    result = ev.valuation.sample_number(atom, _get_interval(ev, label))
    if label.name in ev.valuation.negative and (
        ev.valuation.seed == 1 or ev.valuation.sample_fraction(label) < 0.5
    ):
        is_mixed = (
            atom.indices
            and ev.valuation.seed > 2
            and ev.valuation.sample_fraction((atom, "sign")) < 0.4
        )
        result = result if is_mixed else -result
    if is_data_name(atom.name) and not atom.marks:
        bit = series.compute_label(ev, atom)
        is_binary = ev.scope.binary and _may_be_binary(ev, atom) and ev.query_choice(choices.BINARY)
        if is_binary or ((atom.indices or atom.name in "xy") and ev.is_under(choices.ANY_BINARY)):
            result = mp.mpf(bit)
        elif atom.name in ("y", "t") and ev.is_under(choices.ANY_SIGNS):
            result = mp.mpf(2 * bit - 1)
        elif len(atom.indices) < 2 and ev.is_under(choices.LABELS):
            result = mp.mpf(bit + 1)
        elif not (atom.indices or _is_restricted(ev, label)) and ev.query_choice(
            choices.WHOLE_NUMBERS
        ):
            result = mp.mpf(2 + (ev.valuation.seed + sum(map(ord, atom.name))) % 2)
    elif atom.name in _FLAGS and ev.is_under(choices.ANY_BINARY):
        result = mp.mpf(series.compute_label(ev, atom))
    if len(set(atom.indices)) == 2 == len(atom.indices) and ev.is_under(choices.ANY_DIAGONAL):
        result = mp.zero
    if atom.indices and atom.name in ev.context.totals and ev.query_choice(choices.TOTALS):
        result = _sample_constrained_entry(ev, atom)
    ev.trace.numbers[atom], ev.trace.labels[atom] = result, label
    return result


def _is_restricted(ev: Evaluator, label: Symbol) -> bool:
    high = ev.context.ranges.get(Symbol(label.name), (None, None))[1]
    return high is not None or ev.scope.declarations.get(label.name, "real") is not None


def _may_be_binary(ev: Evaluator, atom: Atom) -> bool:
    model_factor = ev.context.model_factors.get(fold_case(atom.name))
    return model_factor is None or model_factor.density.family == "Bernoulli"


def _sample_constrained_entry(ev: Evaluator, atom: Atom) -> Real:
    """An entry of something whose entries have a stated sum."""
    big, total = ev.context.totals[atom.name]
    positions = [
        int(position)
        for point in series.iter_index_bindings(ev, big)
        for position in point.values()
    ]
    siblings = [atom._replace(indices=(*atom.indices[:-1], position)) for position in positions]
    own, *weights = [ev.valuation.sample_number(entry, (0.2, 1.0)) for entry in (atom, *siblings)]
    if value := values.require_scalar(ev.value(total)):
        return value * own / mp.fsum(weights)
    return own - mp.fsum(weights) / len(weights)


def _get_interval(ev: Evaluator, label: Symbol) -> Interval:
    low, high = usual = ev.valuation.get_interval(label.name)
    floor, ceiling = (
        ev.context.ranges.get(Symbol(label.name), (None, None)) if not label.marks else (None, None)
    )
    if floor is not None or ceiling is not None:
        ev.trace.assumptions.add(ev.context.describe_range(label.name))
    if (floor is None or floor <= low) and (ceiling is None or high <= ceiling):
        return usual
    start = floor if floor is not None else ceiling - 3  # type: ignore[operator]
    width = 3 if ceiling is None else ceiling - start
    return start + 0.12 * width, start + 0.88 * width

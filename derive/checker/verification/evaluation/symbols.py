"""The value of a symbol: a binding, a definition, a convention, an array or a random number."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from derive.checker.binding.context import Definition, get_head_key
from derive.checker.binding.nodes import (
    contains,
    fold_case,
    get_names,
    is_data_name,
    is_estimate,
    is_literal,
    is_probability,
)
from derive.checker.binding.scope import STAR
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.atoms import build_atom, canonicalize_symbol
from derive.checker.verification.evaluation.margins import evaluate_margin
from derive.checker.verification.evaluation.numbers import sample_number
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Array, Eye, Real, UnsupportedError, Value
from derive.checker.verification.probability.statistics import (
    evaluate_conventional_moment,
    evaluate_correlation,
    evaluate_statistic,
)
from derive.syntax.tree import (
    Add,
    BigOperator,
    Collection,
    Derivative,
    Divide,
    Matrix,
    Symbol,
    strip_groups,
    walk,
)
lazy from derive.checker.verification.evaluation.arguments import (
    evaluate_arbitrary_function,
    list_argument_values,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_I, _P = Symbol("i"), Symbol("p")
_COST_OF_AN_ARRAY = 6  # Steps.

_COMPLEMENT = choices.Choice("q is 1 − p", 2, "if q = 1 − p")
_WITH_DEFINITIONS = (choices.LATER, choices.AT_ESTIMATE, choices.NUMBERS)


class _Plan:
    """The meanings that are still open for one occurrence of a symbol."""

    def __init__(self, written: Symbol, node: Symbol) -> None:
        self.written, self.node, self.meanings = written, node, _MEANINGS


def evaluate_symbol(ev: Evaluator, written: Symbol) -> Value:
    if (plan := ev.scratch.get(id(written))) is None:
        plan = ev.scratch[id(written)] = _Plan(written, canonicalize_symbol(ev, written))
    node = plan.node
    atom = build_atom(ev, node)
    if (result := _lookup_binding(ev, atom)) is not None:
        return result
    # Within one measurement, what a free symbol has added to the trace need not be added again.
    if (free := ev.scratch.get(atom)) is not None:
        return ev.drawn[atom] if atom in ev.drawn else ev.trace.numbers.setdefault(atom, free)
    is_resolved = not any(
        isinstance(d.target, Symbol) and d.target.name == node.name for d in ev.expanding
    )
    for meaning in plan.meanings:
        if (result := meaning(ev, node, atom)) is not None:
            return result
        if is_resolved:
            plan.meanings = plan.meanings[1:]
    result = sample_number(ev, atom, _get_label(ev, node))
    if is_resolved and atom not in ev.drawn:
        ev.scratch[atom] = result
    return result


def _lookup_binding(ev: Evaluator, atom: Atom) -> Value | None:
    result = ev.bound.get(atom)
    if result is None and atom.indices and ev.bound:
        for font in ("", "bold"):
            if (
                isinstance(whole := ev.bound.get(Atom(atom.name, atom.marks, font)), Array)
                and all(isinstance(i, int) and 0 < i <= len(whole.rows) for i in atom.indices)
                and ev.scope.shapes.infer_shape(Symbol(atom.name, (_I,), atom.marks, atom.font))
                is None
            ):
                return series.get_entry(whole, atom.indices)
    return result


def _get_label(ev: Evaluator, node: Symbol) -> Symbol:
    key = ev.scope.key(node)
    return Symbol(
        fold_case(key.name), key.indices, key.marks, key.font if key.font != "bold" else ""
    )


def _evaluate_defined(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    definition = _get_definition(ev, node)
    if definition is None or definition in ev.expanding:
        return None
    target = definition.target
    assert isinstance(target, Symbol)
    letters = zip(target.indices, atom.indices, strict=False)
    bindings = {
        Atom(letter.name): mp.mpf(value)
        for letter, value in letters
        if isinstance(letter, Symbol) and letter.name in ev.scope.running and isinstance(value, int)
    }
    if ev.resting is None or not (is_estimate(target) or _is_observed(ev, definition)):
        return ev.expand(definition, bindings)
    # An estimate or a response stays put while a parameter is varied.
    varied, ev.bound = ev.bound, ev.resting
    try:
        return ev.expand(definition, bindings)
    finally:
        ev.bound = varied


def _is_observed(ev: Evaluator, definition: Definition) -> bool:
    """Return whether a response y = βx + ε is data, as it is except in a derivative of y alone."""
    return definition.noisy and not any(
        isinstance(node, Derivative) and strip_groups(node.body) == definition.target
        for operand in ev.context.statement.operands
        for node in walk(operand.node)
    )


def _evaluate_entry(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    """ŷ_i, where ŷ has a definition."""
    if (
        not node.indices
        or not isinstance(atom.indices[-1], int)
        or ev.scope.shapes.infer_shape(node)
    ):
        return None
    for font in dict.fromkeys((node.font, "bold")):
        whole = Symbol(node.name, node.indices[:-1], node.marks, font)
        if ev.scope.key(whole) in ev.scope.uses and ev.scope.shapes.infer_shape(whole):
            result = _get_definition(ev, whole)
            if (
                result
                and result not in ev.expanding
                and not contains(result.body, Matrix, Collection)
            ):
                return series.get_entry(ev.expand(result, {}), atom.indices[-1:])
    return None


def _get_definition(ev: Evaluator, node: Symbol) -> Definition | None:
    if (key := ("definition", node)) not in ev.scratch:
        ev.scratch[key] = _select_definition(ev, node)
    return cast("Definition | None", ev.scratch[key])


def _select_definition(ev: Evaluator, node: Symbol) -> Definition | None:
    context = ev.context
    key = ev.scope.key(node)
    if key in context.numbers and ev.query_choice(choices.NUMBERS):
        return context.numbers[key]
    name = node
    if key in context.estimates or ev.is_under(choices.AT_ESTIMATE):
        hatted = replace(node, marks=("hat", *node.marks))
        if (
            (key in context.estimates or any(context.iter_later_definitions(hatted, Symbol)))
            and ev.query_choice(choices.AT_ESTIMATE)
            and not ev.query_choice(choices.build_opaque_choice(node.name))
        ):
            name = hatted
    result = context.get_definition(name)
    if result is None or context.is_out_of_scope(result.statement):
        later = next(context.iter_later_definitions(name, Symbol), None)
        if later and not context.depends_on(later.body, ev.scope.key(name)):
            is_number = is_literal(later.body)
            if ev.query_choice(choices.NUMBERS if is_number else choices.LATER):
                return None if ev.query_choice(choices.build_opaque_choice(node.name)) else later
    if result is None or name is not node:
        return result
    if result.noisy and not ev.query_choice(choices.NOISE):
        return None
    if ev.query_choice(choices.DEFINITIONS) or any(map(ev.is_under, _WITH_DEFINITIONS)):
        return None if ev.query_choice(choices.build_opaque_choice(node.name)) else result
    return None


def _evaluate_bare_function(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    """ℓ alone, after ℓ(θ) has been defined."""
    if is_probability(node) and node.name != "f":
        return None
    order = node.marks.count("prime")
    known = ev.context.functions.get(get_head_key(replace(node, marks=()) if order else node))
    if not known or known[-1] in ev.expanding or node.name in ev.scope.sizes:
        return None
    if ev.context.is_out_of_scope(known[-1].statement) and node.name not in (
        "ell",
        "L",
        "l",
        "LL",
        "J",
    ):
        return None
    if ev.query_choice(choices.ABSTRACT):
        return None
    target = known[-1].call
    if order:
        return ev.value(Derivative(target, target.arguments[:1] * order))
    return ev.expand(known[-1], {})


def _evaluate_dependent(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    """Return an arbitrary function of w for the L of ∂L/∂w, if the right side leaves that open."""
    if ev.resting is None or ev.scope.shapes.infer_shape(node):
        return None
    for derivative in (
        part for operand in ev.context.statement.operands[1:] for part in walk(operand.node)
    ):
        if isinstance(derivative, Derivative) and strip_groups(derivative.body) == node:
            head = ev.context.statement.operands[0].node
            if (
                isinstance(head, Derivative)
                and head.variables == derivative.variables
                and head.body != node
            ):
                ev.trace.names.add(Symbol(node.name, node.indices, ("()",)))
                return evaluate_arbitrary_function(
                    ev, atom, list_argument_values(ev, derivative.variables[0])
                )
    return None


def _evaluate_conventional(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    name = node.name
    if node.font == "prose" or name in ("partial", "*"):
        raise UnsupportedError("it has words or a lone differential in it")
    if name == "±":
        return values.build_column([-mp.one, mp.one])
    if "bar" in node.marks:
        marks = tuple(mark for mark in node.marks if mark != "bar")
        labels = tuple(
            i for i in node.indices if not (isinstance(i, Symbol) and i.name in ev.scope.sizes)
        )
        if (
            len(labels) == 1
            and isinstance(labels[0], Add)
            and get_names(labels[0]) <= ev.scope.sizes
        ):
            first = BigOperator("sum", Symbol(name, (_I,), marks, node.font), _I, labels[0])
            return ev.value(Divide(first, labels[0]))  # The mean of the first n − 1.
        if not labels and (is_data_name(name) or fold_case(name) in ev.scope.indexed):
            return _cache_statistic(
                ev, atom, lambda: series.evaluate_mean(ev, Symbol(name, (_I,), marks, node.font))
            )
    if "sorted" in atom.marks and isinstance(position := atom.indices[0], int):
        ev.trace.piecewise = True
        sample = [series.build_sample_operator(Symbol(name, (_I,)), "list")]
        ordered = _cache_statistic(
            ev, atom, lambda: values.build_column(sorted(series.list_entries(ev, sample)))
        )
        return series.get_entry(ordered, [position])
    if node.marks or node.font in ("cal", "bb"):
        return None
    if (
        name in ("delta", "I")
        and len(atom.indices) == 2
        and ev.scope.key(node).indices == (STAR, STAR)
    ):
        return mp.mpf(atom.indices[0] == atom.indices[1])
    if (
        name in ("mu", "sigma")
        and not node.indices
        and (result := evaluate_conventional_moment(ev, name)) is not None
    ):
        return result
    if (
        name in ("s", "S")
        and not node.font
        and (result := evaluate_statistic(ev, node)) is not None
    ):
        return result
    if name == "r" and (result := evaluate_correlation(ev, node)) is not None:
        return result
    if name in ev.scope.sizes and not node.font:
        if not node.indices:
            return mp.mpf(series.get_size(ev, name))
        if node in ev.scope.group_sizes:
            ev.trace.names.add(_get_label(ev, node))
            return mp.mpf(2 + int(3 * ev.valuation.sample_fraction(atom)))
    if node.indices or node.font:
        return None
    if name == "q" and _P in ev.scope.uses and ev.query_choice(_COMPLEMENT):
        return values.subtract(mp.one, ev.value(_P))
    if name in ("i", "j"):
        ev.trace.ambiguous = True  # It may be the imaginary unit.
        return mp.mpf(series.evaluate_index(ev, node))
    if (name == "pi" and "pi" not in ev.scope.random) or name == "e":
        return _evaluate_constant(ev, name)
    return mp.inf if name == "infinity" else None


def _cache_statistic(ev: Evaluator, atom: Atom, compute: Callable[[], Value]) -> Value:
    """A statistic is computed once, unless the data or their number are being varied."""
    names = {fold_case(atom.name), *ev.scope.sizes}
    if ev.drawn or ev.scope.has_moments or any(a.name in names for a in ev.bound):
        return compute()
    if (key := ("statistic", atom)) not in ev.scratch:
        ev.scratch[key] = compute()
    return ev.scratch[key]


def _evaluate_constant(ev: Evaluator, name: str) -> Real | None:
    if ev.query_choice(choices.VARIABLE[name]):
        return None
    return +mp.pi if name == "pi" else +mp.e


def _evaluate_array(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    shape = ev.scope.shapes.infer_shape(node)
    if shape is None:
        return None
    if not ev.scope.declarations.get(node.name, "matrix") and ev.query_choice(choices.SCALARS):
        return mp.one if node.name in ("I", "1") else None
    ev.trace.arrays.add(node)
    ev.budget.steps -= _COST_OF_AN_ARRAY
    if node.name == "I" and not node.marks:
        known = node.indices and isinstance(atom.indices[0], int)
        return Eye(mp.one).to_array(int(atom.indices[0])) if known else Eye(mp.one)
    height, width = (series.get_size(ev, dimension) for dimension in shape)
    if node.name == "1":
        return values.build_array(height, width, lambda i, j: mp.one)
    if width == 1 and (listed := _evaluate_by_entries(ev, node, height)) is not None:
        return listed
    own = _get_label(ev, node)
    label = Symbol(own.name, (*own.indices, STAR, *(STAR,) * (width > 1)), own.marks, own.font)
    is_square = shape[0] == shape[1] and width > 1

    def get_entry(i: int, j: int) -> Real:
        position = (i + 1,) if width == 1 else (i + 1, j + 1)
        entry = Atom(fold_case(atom.name), atom.marks, "", (*atom.indices, *position))
        if (bound := ev.bound.get(entry)) is not None and values.is_scalar(bound):
            return bound
        return (
            _sample_square_entry(ev, node.name, entry, label, height)
            if is_square
            else sample_number(ev, entry, label)
        )

    is_varied = any(a.name == fold_case(atom.name) and a.indices for a in (*ev.bound, *ev.drawn))
    if is_varied or (key := ("array", atom, height, width)) not in ev.scratch:
        ev.budget.steps -= 2 * height * width
        outer, ev.trace.numbers = ev.trace.numbers, {}
        array, numbers = values.build_array(height, width, get_entry), ev.trace.numbers
        ev.trace.numbers = outer
        if not is_varied:
            ev.scratch[key] = array, numbers
    else:
        array, numbers = ev.scratch[key]
    ev.trace.numbers.update(numbers)
    is_observation = width == 1 and node.name == "x" and node.indices
    return values.transpose(array) if is_observation and ev.query_choice(choices.ROWS) else array


def _sample_square_entry(ev: Evaluator, name: str, entry: Atom, label: Symbol, size: int) -> Real:
    """Return an entry of a square matrix. Its dominant diagonal makes the matrix invertible."""
    ev.trace.square_matrices.add(name)
    *labels, row, column = entry.indices
    if name not in ev.valuation.asymmetric:
        entry = entry._replace(indices=(*labels, *sorted((row, column), key=str)))
    return sample_number(ev, entry, label) + size * 3 * (row == column)


def _evaluate_matrix_entry(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    """Return A_ij as an entry of the square matrix A, so that the two agree."""
    if len(atom.indices) != 2 or not all(isinstance(index, int) for index in atom.indices):
        return None
    for font in ("", "bold"):
        shape = ev.scope.shapes.infer_shape(Symbol(node.name, (), node.marks, font))
        if shape and shape[0] == shape[1] != 1 and not ev.query_choice(choices.SCALARS):
            label = Symbol(fold_case(node.name), (STAR, STAR), node.marks)
            size = series.get_size(ev, shape[0])
            return _sample_square_entry(ev, node.name, atom._replace(font=""), label, size)
    return None


def _evaluate_by_entries(ev: Evaluator, vector: Symbol, length: int) -> Value | None:
    """A vector whose entries have a definition, as α_n has in α_nj = α_0j + y_j."""
    entry = Symbol(vector.name, (*vector.indices, _I), vector.marks)
    if ev.scope.key(entry) not in ev.scope.uses or ev.scope.shapes.infer_shape(entry):
        return None
    result = _get_definition(ev, entry)
    if result is None or result in ev.expanding:
        return None
    entry = ev.context.cache.setdefault(entry, entry)
    positions = ({Atom("i"): mp.mpf(k + 1)} for k in range(length))
    return values.build_column(
        [values.require_scalar(ev.at(entry, position)) for position in positions]
    )


_MEANINGS: tuple[Callable[[Evaluator, Symbol, Atom], Value | None], ...] = (
    _evaluate_defined,
    _evaluate_entry,
    _evaluate_bare_function,
    evaluate_margin,
    _evaluate_dependent,
    _evaluate_conventional,
    _evaluate_array,
    _evaluate_matrix_entry,
)

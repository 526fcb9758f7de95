"""Free axes, and substitution that never captures one."""

from collections.abc import Mapping

from sympy import Basic, Expr, Integer, Symbol

from derive.ir.axes import Axis, Count, Position, Selection
from derive.ir.reductions import Reduce
from derive.ir.variables import Gather, Indexed, Subscript, iter_references

_NO_AXES: frozenset[Axis] = frozenset()


def get_free_axes(expr: Basic) -> frozenset[Axis]:
    """Return the axes along which the value of `expr` varies."""
    if not expr.args:
        if isinstance(expr, Indexed):
            return expr.free_axes
        if isinstance(expr, Count):
            return _get_level_axes(expr.selections)
        return frozenset((expr,)) if isinstance(expr, Axis) else _NO_AXES
    axes = _NO_AXES.union(*map(get_free_axes, expr.args))
    if not isinstance(expr, Reduce):
        return axes
    axes = axes.difference(expr.binds)
    return axes | _get_level_axes(expr.axis.selections) if expr.axis.selections else axes


def _get_level_axes(selections: tuple[Selection, ...]) -> frozenset[Axis]:
    levels = (each.level for each in selections if not isinstance(each.level, int))
    return _NO_AXES.union(*map(get_free_axes, levels))


def reindex(expr: Basic, old: Axis, new: Subscript) -> Basic:
    """Return `expr` with `new` wherever the axis `old` is free."""
    return substitute(expr, {old: new}) if old in get_free_axes(expr) else expr


def substitute(expr: Basic, mapping: Mapping[Symbol, Subscript]) -> Basic:
    """Return `expr` with free axes and positions replaced at once, as `mapping` says.

    A bound axis is renamed if a replacement would otherwise be captured by it.
    """
    if isinstance(expr, Axis | Position):
        subscript = _substitute_subscript(expr, mapping)
        return Integer(subscript) if isinstance(subscript, int) else subscript
    if isinstance(expr, Indexed):
        subscripts = (_substitute_subscript(each, mapping) for each in expr.subscripts)
        return Gather(expr.base, *subscripts, lag=expr.lag)
    if isinstance(expr, Count):
        return Count(expr.axis, _substitute_selections(expr.selections, mapping))
    if isinstance(expr, Reduce):
        mapping = _enter_scope(expr, mapping)
    parts = tuple(substitute(part, mapping) for part in expr.args)
    return expr if parts == expr.args else expr.func(*parts)


def _substitute_subscript(subscript: Subscript, mapping: Mapping[Symbol, Subscript]) -> Subscript:
    if isinstance(subscript, int) or subscript in mapping:
        return mapping.get(subscript, subscript)
    if isinstance(subscript, Indexed):
        return _resolve_label(substitute(subscript, mapping))
    if isinstance(subscript, Axis) and subscript.selections:
        return subscript.replace_selections(_substitute_selections(subscript.selections, mapping))
    return subscript


def _resolve_label(label: Indexed) -> Subscript:
    """Return the level that `label` has throughout its axis, if that axis selects one."""
    for axis in label.axes:
        for selection in axis.selections:
            if label.replace_axis(axis, axis.parent) == selection.label:
                return selection.level
    return label


def _substitute_selections(
    selections: tuple[Selection, ...], mapping: Mapping[Symbol, Subscript]
) -> tuple[Selection, ...]:
    return tuple(
        each._replace(level=_substitute_subscript(each.level, mapping)) for each in selections
    )


def _enter_scope(node: Reduce, mapping: Mapping[Symbol, Subscript]) -> dict[Symbol, Subscript]:
    """Return the mapping that applies inside `node`."""
    inner = {old: new for old, new in mapping.items() if old not in node.binds}
    free = get_free_axes(node)
    incoming = [
        new
        for old, new in inner.items()
        if not isinstance(new, int) and (old in free or _contains_position(node, old))
    ]
    letters = {axis.letter for new in incoming for axis in get_free_axes(new)}
    for bound in node.binds:
        moved = bound.replace_selections(_substitute_selections(bound.selections, mapping))
        if bound.letter in letters:
            moved = make_fresh_axis(moved, node, *incoming)
            incoming.append(moved)
        if moved != bound:
            inner[bound] = moved
    return inner


def _contains_position(expr: Basic, position: Symbol) -> bool:
    return isinstance(position, Position) and position in find_subscripts(expr)


def find_subscripts(expr: Basic) -> set[Axis | Position]:
    """Return every axis and position in `expr`, free or bound."""
    found: set[Axis | Position] = set()
    pending: list[Subscript | Count] = list(expr.atoms(Axis, Position, Indexed, Count))
    while pending:
        part = pending.pop()
        if isinstance(part, Axis | Position):
            found.add(part)
        if isinstance(part, Indexed):
            pending += part.subscripts
        elif isinstance(part, Axis | Count):
            pending += (each.level for each in part.selections)
    return found


def make_fresh_axis(like: Axis, *exprs: Basic) -> Axis:
    """Return an axis over the same positions as `like`, under a letter that no `exprs` uses."""
    everything = Basic(like, *exprs)
    taken = {each.letter for each in find_subscripts(everything)}
    taken.update(symbol.name for symbol in everything.atoms(Symbol))
    return like.rename(next(letter for letter in "lmrstuvwqhgfabc" if letter not in taken))


def substitute_variables(expr: Basic, values: Mapping[Symbol, Expr]) -> Basic:
    """Return `expr` with each variable replaced by its value, under whatever subscripts it has.

    The value of an array is given for the entry at its declared axes.
    """
    arrays = {key.base: key for key in values if isinstance(key, Gather)}
    entries = {}
    for entry in iter_references(expr):
        if (declared := arrays.get(entry.base)) and entry != declared:
            mapping = dict(zip(declared.subscripts, entry.subscripts, strict=True))
            axes = {old: new for old, new in mapping.items() if isinstance(old, Axis)}
            entries[entry] = substitute(values[declared], axes)
    return expr.xreplace({**entries, **values})

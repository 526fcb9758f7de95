"""Axes, subsets and substitution."""

import pickle

import pytest
from sympy import Symbol

from derive.ir.axes import Axis, Count, Position, Selection
from derive.ir.partition import Partition
from derive.ir.reductions import Mahalanobis, ReduceSum
from derive.ir.substitution import get_free_axes, reindex, substitute, substitute_variables
from derive.ir.variables import Entry, Gather, contains_any, iter_references

i, j, k = Axis("i", "n"), Axis("j", "p"), Axis("k", "K")
column = j.rename("l")
g, y, mu = Gather("g", i), Gather("y", i), Gather("mu", k)
subset = i.select(Selection(g, k, k))


def test_a_bound_axis_is_not_substituted():
    total = ReduceSum(Gather("b", j), j)
    assert reindex(total * Gather("c", j), j, column) == total * Gather("c", column)


def test_a_bound_axis_is_renamed_instead_of_capturing_the_replacement():
    result = reindex(ReduceSum(Gather("A", j, column), column), j, column)
    assert get_free_axes(result) == {column}
    assert result.body == Gather("A", column, result.axis)
    assert (result.axis.size, result.axis == column) == (j.size, False)


def test_the_axis_of_a_label_is_not_captured():
    result = reindex(ReduceSum(y * mu, i), k, g)
    assert get_free_axes(result) == {i}
    assert result.body == Gather("y", result.axis) * Gather("mu", g)


def test_two_bound_axes_are_renamed_to_different_letters():
    first, second = j.rename("a"), j.rename("b")
    body = Gather("R", first, second, j)
    distance = Mahalanobis(body, j, column, Gather("S", j, column))
    result = substitute(distance, {first: j, second: column})
    assert get_free_axes(result) == {j, column}
    assert len({*result.binds, j, column}) == 4


def test_substitution_is_simultaneous():
    assert substitute(Gather("A", j, column), {j: column, column: j}) == Gather("A", column, j)


def test_a_subset_has_a_count_and_varies_with_its_level():
    assert (subset.parent, subset.size.rows) == (i, subset)
    assert isinstance(subset.size, Count)
    assert (
        get_free_axes(subset.size) == get_free_axes(ReduceSum(Gather("y", subset), subset)) == {k}
    )


def test_fixing_the_level_of_a_sum_over_a_subset():
    first = i.select(Selection(g, 0, k))
    mean = ReduceSum(Gather("y", subset), subset) / subset.size
    assert reindex(mean, k, 0) == ReduceSum(Gather("y", first), first) / first.size


def test_a_label_equals_its_level_on_the_subset():
    assert reindex(Gather("mu", g), i, subset) == mu


def test_a_partition_round_trips():
    partition = Partition((k,), {i: i.select(Selection(g, Position(k), k))})
    entry = partition.specialize(Gather("mu", g))
    assert isinstance(entry, Entry)
    assert partition.generalize(entry) == mu


def test_an_array_is_substituted_under_any_subscript():
    result = substitute_variables(y - Gather("mu", g), {mu: Symbol("a") + Gather("b", k)})
    assert result == y - Symbol("a") - Gather("b", g)


def test_labels_are_references():
    entry = Gather("mu", g)
    assert set(iter_references(entry)) == {entry, g}
    assert [contains_any(entry, {each}) for each in (mu, g, y)] == [True, True, False]


@pytest.mark.parametrize(
    "expr",
    [
        Gather("A", Gather("x", i, lag=1), k),
        Gather("y", Axis("j", "N", outer=i)),
        Gather("mu", Position(k)),
        ReduceSum(Gather("y", subset), subset) / subset.size,
    ],
)
def test_pickling_preserves_structure(expr):
    restored = pickle.loads(pickle.dumps(expr))
    assert restored == expr
    assert get_free_axes(restored) == get_free_axes(expr)

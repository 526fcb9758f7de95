"""Phrases that the steps of several results share."""

from collections.abc import Iterable, Mapping
from string.templatelib import Template

from sympy import Symbol

from derive.display import Sentence
from derive.estimation.explanation.common import list_variables
from derive.inference.components import Component


def group_by_reason(reasons: Mapping[Symbol, Sentence]) -> list[tuple[Sentence, list[Symbol]]]:
    """Return each distinct reason with the parameters that it applies to."""
    groups: dict[Sentence, list[Symbol]] = {}
    for parameter, reason in reasons.items():
        groups.setdefault(reason, []).append(parameter)
    return list(groups.items())


def describe_conditioning(components: Iterable[Component]) -> Template:
    """Return ", given the labels y" if results for `components` are conditional on drawn labels."""
    names = dict.fromkeys(*(label.base for label in each.drawn_labels) for each in components)
    return t", given the labels {list_variables(map(Symbol, names))}" if names else t""

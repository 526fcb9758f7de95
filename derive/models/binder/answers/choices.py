"""Enumeration of the interpretations of ambiguous notation."""

from collections.abc import Callable, Iterator

from derive.errors import DeriveError

_MAX_CHOICES = 5


class Choices:
    """One selection for each ambiguity. `assumptions` describes those that were made."""

    def __init__(self, preset: tuple[bool, ...]) -> None:
        self._preset = preset
        self.selected: dict[str, bool] = {}
        self.assumptions: list[str] = []

    def choose(self, first: str, second: str) -> bool:
        """Return whether the assumption `first` is selected, and not `second`."""
        if first not in self.selected:
            index = len(self.selected)
            self.selected[first] = index >= len(self._preset) or self._preset[index]
            self.assumptions.append(first if self.selected[first] else second)
        return self.selected[first]


def iter_interpretations[T](bind: Callable[[Choices], T]) -> Iterator[tuple[T, tuple[str, ...]]]:
    """Yield each result of `bind` with its assumptions. Raise the first error if there is none."""
    pending: list[tuple[bool, ...]] = [()]
    errors, has_result = [], False
    while pending:
        choices = Choices(preset := pending.pop())
        try:
            yield bind(choices), tuple(choices.assumptions)
            has_result = True
        except DeriveError as error:
            errors.append(error)
        made = tuple(choices.selected.values())
        if len(made) > _MAX_CHOICES:
            message = f"the answer is ambiguous in more than {_MAX_CHOICES} positions"
            raise DeriveError(message, hint="put each denominator in brackets")
        pending += [(*made[:index], False) for index in range(len(preset), len(made))]
    if not has_result:
        raise errors[0]

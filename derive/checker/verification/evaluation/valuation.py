"""A valuation gives a number to every symbol that has no other meaning, the same in every run."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from derive.checker.binding.nodes import is_data_name
from derive.checker.verification.evaluation import mp
from derive.checker.verification.evaluation.values import Real

Interval = tuple[float, float]
_UNIT, _LARGE, _LARGER = (0.12, 0.88), (1.2, 2.9), (3.1, 4.7)
_CHANCES = frozenset(["p", "q", "pi", "rho"])


class Atom(NamedTuple):
    """One number of a valuation: a symbol with its indices evaluated."""

    name: str
    marks: tuple[str, ...] = ()
    font: str = ""
    indices: tuple[int | str, ...] = ()


@dataclass(frozen=True, eq=False)
class Valuation:
    seed: int
    long: int  # The size of the sample.
    short: int  # Any other dimension.
    data: Interval
    parameters: Interval
    round: bool = False  # Its numbers are fit to be quoted.
    negative: frozenset[str] = frozenset()  # The names whose values may be negative.
    asymmetric: frozenset[str] = frozenset()  # The names of square matrices with no structure.
    is_correlated: bool = False  # The observations of a sample with no model are all equal.
    _drawn: dict[tuple[Atom, Interval], Real] = field(default_factory=dict, repr=False)
    _coefficients: dict[str, list[Real]] = field(default_factory=dict, repr=False)

    def sample_fraction(self, key: object) -> float:
        digest = blake2b(f"{self.seed}{key}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    def get_coefficients(self, name: str, count: int) -> list[Real]:
        """Return `count` coefficients of the arbitrary function `name`."""
        coefficients = self._coefficients.setdefault(name, [])
        for index in range(len(coefficients), count):
            coefficients.append(self.sample_number(Atom(name, indices=(index,)), (0.3, 1.3)))
        return coefficients[:count]

    def get_interval(self, name: str) -> Interval:
        if name in _CHANCES:
            return _UNIT
        return self.data if is_data_name(name) else self.parameters

    def sample_number(self, atom: Atom, interval: Interval) -> Real:
        if (result := self._drawn.get((atom, interval))) is None:
            low, high = interval
            result = mp.mpf(low + (high - low) * self.sample_fraction(atom))
            if self.round:
                result = _round_for_display(result, low, high)
            self._drawn[atom, interval] = result
        return result


def _round_for_display(number: Real, low: float, high: float) -> Real:
    steps = 1 if high - low > 2 else 10 if high - low > 0.5 else 1000
    return mp.nint(number * steps) / steps


def create_valuations() -> list[Valuation]:
    """The first two nearly always serve. The others are for formulas with narrower domains."""
    return [
        Valuation(1, 4, 2, _UNIT, _UNIT),
        Valuation(2, 5, 3, _LARGE, _LARGE),
        Valuation(3, 5, 3, _UNIT, _UNIT),
        Valuation(4, 4, 2, _LARGER, _LARGE),
        Valuation(5, 3, 2, _LARGE, _UNIT),
        Valuation(6, 4, 3, _UNIT, _LARGE),
        Valuation(7, 3, 2, _LARGE, _LARGER),
        Valuation(8, 4, 2, (-2.0, 2.0), _LARGE),
        Valuation(9, 3, 2, _LARGER, _UNIT),
        Valuation(10, 4, 2, _UNIT, (0.05, 0.3)),
    ]


def create_small_valuations() -> list[Valuation]:
    sizes = (3, 4, 4, 3, 2, 3, 4, 3, 3, 4)
    return [
        replace(valuation, long=size)
        for valuation, size in zip(create_valuations(), sizes, strict=True)
    ]


def create_round_valuations() -> list[Valuation]:
    small, tenths = (0.6, 4.4), (0.1, 0.9)
    styles = [(small, (1.6, 4.4)), (small, tenths), (tenths, tenths)]
    return [Valuation(seed, 3, 2, *style, round=True) for seed in (1, 2, 3) for style in styles]

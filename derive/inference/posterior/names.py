"""Names for the hyperparameters of a posterior."""

from itertools import count

from sympy import Symbol

from derive.ir.variables import Gather, Subscript, get_name
from derive.models.model import Model


class HyperparameterNames:
    """Creates symbols such as a_n that neither the model nor an earlier call uses."""

    def __init__(self, model: Model) -> None:
        self._taken = {get_name(symbol) for symbol in model.symbols}

    def create_symbol(self, letter: str, *subscripts: Subscript, tag: str = "n") -> Symbol:
        candidates = (f"{letter}_{tag}{number if number > 1 else ''}" for number in count(1))
        name = next(each for each in candidates if each not in self._taken)
        self._taken.add(name)
        return Gather(name, *subscripts) if subscripts else Symbol(name)

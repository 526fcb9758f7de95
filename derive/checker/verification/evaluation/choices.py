"""The choices by which an interpretation differs from the default one."""

from typing import NamedTuple

from derive.syntax.tree import Node


class Choice(NamedTuple):
    """Readings are tried in order of the sum of their choices' `cost`."""

    name: str
    cost: int
    note: str = ""  # What to tell the author, if a claim holds only so.
    special: bool = False  # It narrows the claim to special values, where much holds by chance.
    is_persistent: bool = False  # Once a claim has decided it, it holds for the whole scope.


Interpretation = frozenset[Choice]
DEFAULT_INTERPRETATION: Interpretation = frozenset()

DEFINITIONS = Choice("symbols stand for their definitions", 1)
LATER = Choice("and for those that come later", 1)
SAME_HATS = Choice("an estimate and its parameter are one variable", 1)
SAME_FONTS = Choice("a letter means the same in bold and in plain", 2)
NOISE = Choice("a response is its mean plus its noise", 2)
SINGLE = Choice("x is one observation, not the sample", 1)
AT_ESTIMATE = Choice("parameters are at their estimates", 3, "at the estimate", True)
NUMBERS = Choice("symbols have the values given to them", 3, "for the values given", True)
ABSTRACT = Choice("functions are arbitrary", 3)
NO_CONTEXT = Choice("conditions that are not random may be left out", 3)
PRODUCT = Choice("a(b) is a product", 3)
SAME_SIZES = Choice("all sizes are one", 3, "if the sizes that it names are the same")
BINARY = Choice("data are 0 or 1", 3, "for data that are 0 or 1", True)
TOTALS = Choice("entries have their stated sums", 2, "given what the entries sum to", True)
INSIDE = Choice("indicators are 1", 2, "on the support")
INDEPENDENT = Choice("the variables are independent", 2, "for independent variables")
FROM_ZERO = Choice(
    "a geometric count starts at 0", 2, "if the geometric count starts at 0", is_persistent=True
)
WHOLE_NUMBERS = Choice("counts are whole numbers", 3, "for whole numbers", True)
BASE_10 = Choice("log is to base 10", 3, "with logarithms to base 10", is_persistent=True)
BASE_2 = Choice("log is to base 2", 3, "with logarithms to base 2", is_persistent=True)
SAME_INDICES = Choice("free indices are equal", 2, "where the free indices are equal")
K_APART = Choice("k differs from i", 3)
INDEFINITE = Choice("an integral with no limits is an antiderivative", 2, "as an antiderivative")
ROWS = Choice("x_i is a row", 3)
POSITIVE = Choice("data are positive", 2, "for positive data")
LABELS = Choice("data are labels 1, 2, …", 1)
# Hypotheses under which a refuted claim is `conditional`.
ANY_BINARY = Choice("the data are 0 or 1", 0)
ANY_SIGNS = Choice("the labels are −1 or 1", 0)
ANY_SYMMETRY = Choice("the entries are symmetric in their two indices", 0)
ANY_DIAGONAL = Choice("the entries off the diagonal are 0", 0)
SCALARS = Choice("nothing is an array", 4)
WRITTEN = Choice("errors stand as they were written", 0)
VARIABLE = {name: Choice(f"{name} is a variable", 3) for name in ("pi", "e")}
# Worth trying for identities alone.
OF_NOTATION = frozenset([INDEFINITE, NOISE, ABSTRACT, PRODUCT, BASE_2, BASE_10, *VARIABLE.values()])


def build_parameterization_choice(family: str, role: str, argument: Node | None) -> Choice:
    """Return the choice that `argument` of `family` has `role`. None stands for every matrix."""
    note = f"if the {family} family is given by its {role}"
    return Choice(f"{family} by {role} {argument!r}", 2, note, is_persistent=True)


def build_form_choice(statement: int, position: int) -> Choice:
    return Choice(f"the definition in statement {statement} in its form {position}", 2)


def build_opaque_choice(name: str) -> Choice:
    return Choice(f"{name} is not expanded", 3)

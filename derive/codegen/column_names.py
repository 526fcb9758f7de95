"""Rules about column names that apply to both files and in-memory tables."""

import re

from derive.errors import DeriveError
from derive.ir.variables import get_name
from derive.models.model import Model

# The headings that pandas and readr give to an index column without a name.
_STORED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: \d+(\.\d+)*|level_0|\.\.\.1")


def is_stored_index(heading: object) -> bool:
    return isinstance(heading, str) and bool(_STORED_INDEX.fullmatch(heading))


def get_implicit_parameters(model: Model) -> list[str]:
    """Return the parameters that have neither an `estimate` statement nor a prior."""
    explicit = model.declared_parameters | {get_name(prior.variable) for prior in model.priors}
    return [name for name in map(get_name, model.parameters) if name not in explicit]


def build_parameter_column_error(table_name: str, heading: str, parameter: str) -> DeriveError:
    return DeriveError(
        f"{table_name} has a column {heading}, but the model estimates {parameter} as a parameter",
        hint=f"write {parameter}_i in the model to use the column, "
        f"or add `estimate {parameter}` if the parameter is meant",
    )

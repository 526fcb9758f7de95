"""The families of distributions. An entry has a density, never an estimator."""

import re

from derive.distributions.continuous import CONTINUOUS
from derive.distributions.discrete import DISCRETE
from derive.distributions.family import Family
from derive.distributions.multivariate import MULTIVARIATE
from derive.distributions.ordinal import ORDINAL

FAMILIES = (*CONTINUOUS, *DISCRETE, *ORDINAL, *MULTIVARIATE)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_BY_NAME = {
    _normalize_name(name): family for family in FAMILIES for name in (family.name, *family.aliases)
}


def find_family(name: str) -> Family | None:
    """Return the family with this name or alias, ignoring letter case and separators."""
    return _BY_NAME.get(_normalize_name(name))


def get_family(name: str) -> Family:
    """Return the family with this name, which must exist."""
    return _BY_NAME[_normalize_name(name)]

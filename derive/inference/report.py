"""The parts that can be added to the page of an estimator. `--full` adds them all."""

from collections.abc import Callable, Collection, Iterable, Iterator

from derive import limits
from derive.derivation import Derivation, Step
from derive.errors import DeriveError
from derive.inference.posterior.report import explain_posterior
from derive.inference.working.bias import explain_accuracy
from derive.inference.working.exponential_family import explain_exponential_family
from derive.inference.working.factorization import explain_sufficiency
from derive.inference.working.numbers import StatedValues
from derive.inference.working.posterior_values import explain_posterior_values
from derive.inference.working.standard_errors import explain_precision

_PARTS: dict[str, Callable[[Derivation, StatedValues], Iterable[Step]]] = {
    "sufficiency": lambda derivation, _: explain_sufficiency(derivation),
    "exponential-family": lambda derivation, _: explain_exponential_family(derivation),
    "information": explain_precision,
    "posterior": lambda derivation, values: (
        *explain_posterior(derivation),
        *explain_posterior_values(derivation, values),
    ),
    "bias": lambda derivation, _: explain_accuracy(derivation),
}
_PARTS_BY_METHOD = {
    "mle": ("sufficiency", "exponential-family", "information", "bias"),
    "map": ("sufficiency", "posterior", "bias"),
    "moments": ("sufficiency",),
}


@limits.limit_derivation_time
def build_part_steps(
    derivation: Derivation, values: StatedValues, parts: Collection[str] | None = None
) -> tuple[Step, ...]:
    """Return the steps of `parts`, or with None those of every part that applies."""
    method = derivation.model.method
    available = _PARTS_BY_METHOD[method]
    for unknown in (part for part in parts or () if part not in available):
        hint = f"the parts of {method} are {', '.join(available)}"
        raise DeriveError(f"there is no part called {unknown!r}", hint=hint)

    def iter_steps(part: str) -> Iterator[Step]:
        applies = (derivation.stages or part == "sufficiency") and not derivation.fixed_point
        steps = tuple(_PARTS[part](derivation, values)) if applies else ()
        yield from steps
        if parts is not None and not steps:
            title = part.replace("-", " ").capitalize()
            yield Step(title, "No such result is derived for this model.")

    return tuple(*iter_steps(part) for part in available if parts is None or part in parts)

"""Builds the errors for a search that ends without a maximum."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from derive.errors import DeriveError, NoMaximum
from derive.runtime.checks import Array, annotate_error
from derive.runtime.optimize.newton import Iterate, run_newton
from derive.runtime.optimize.plateaus import is_plateau
from derive.runtime.optimize.space import SearchSpace

MAX_NAMED_ENTRIES = 8


def is_rounding_dominant(space: SearchSpace, iterate: Iterate) -> bool:
    return bool(iterate.rounding.item() > 0.02 * space.size.item())


def get_limits(space: SearchSpace, direction: Array) -> dict[str, float]:
    """Map the name of each coordinate that moves to the bound that it approaches."""
    limits = {}
    for transform in space.transforms:
        components = direction[transform.indices]
        bounds = np.where(components > 0, transform.high, transform.low)
        for position in np.flatnonzero(components).tolist():
            name = transform.format_entry(position)
            # If nothing else moves, a centered intercept has the same limit as the intercept.
            if np.count_nonzero(components) == np.count_nonzero(direction):
                name = name.replace("] (at the mean covariate)", "]")
            limits[name] = float(bounds[position])
    return limits


def join_entries(entries: Sequence[str], separator: str = ", ") -> str:
    omitted = len(entries) - MAX_NAMED_ENTRIES
    return separator.join(entries[:MAX_NAMED_ENTRIES]) + f" (and {omitted} more)" * (omitted > 0)


def format_names(space: SearchSpace, direction: Array) -> str:
    return join_entries(list(get_limits(space, direction)))


def format_limits(space: SearchSpace, direction: Array) -> str:
    limits = [f"{name} → {bound:g}" for name, bound in get_limits(space, direction).items()]
    return join_entries(limits, " and ").replace("→ inf", "→ ∞").replace("→ -inf", "→ −∞")


def build_divergence_error(space: SearchSpace, iterate: Iterate, direction: Array) -> DeriveError:
    """Build the error for an objective that is verified not to decrease along `direction`."""
    limits = format_limits(space, direction)
    masks = (np.arange(len(direction)) == k for k in np.flatnonzero(direction))
    if all(is_plateau(space, iterate.point, direction * mask) for mask in masks):
        return DeriveError(
            f"these data do not determine {format_names(space, direction)}: the objective "
            f"reaches its highest value and stays there as {limits}"
        )
    error = NoMaximum(f"no maximum: the objective keeps rising as {limits}")
    return annotate_error(error, direction=direction)


def build_precision_error(space: SearchSpace, iterate: Iterate, direction: Array) -> DeriveError:
    """Build the error for iterates that diverge until rounding error dominates the objective.

    A maximum can lie beyond only if the model fits the data to many digits. Perturbing the data
    destroys such a fit, so a divergence that survives the perturbation has no maximum.
    """
    rising = (
        f"the objective keeps rising as {format_limits(space, direction)}, as far as floating "
        "point can follow it"
    )
    columns = [column for rows in space.objective.samples for column in rows.columns]
    if columns and all((column == column[0]).all() for column in columns):
        return NoMaximum(f"no maximum: the observations are all equal, and {rising}")
    outcomes = [is_divergent_along(each, iterate, direction) for each in space.list_perturbed()]
    if outcomes and all(outcomes):
        return NoMaximum(f"no maximum: {rising}")
    return DeriveError(
        f"cannot locate a maximum: {rising}; if the model fits these data almost exactly, as when "
        "they agree to many digits, one may lie beyond"
    )


def is_divergent_along(space: SearchSpace, iterate: Iterate, direction: Array) -> bool:
    """Return whether the optimizer, restarted on `space`, moves about as far along `direction` as
    `iterate` did, without converging."""
    result = run_newton(space, iterate.start)
    actual, expected = (
        (each.point - iterate.start) * np.sign(direction) for each in (result, iterate)
    )
    is_as_far = (actual >= 0.8 * expected)[..., direction != 0].all()
    return bool(is_as_far and np.isfinite(result.value).all() and not result.is_maximum.any())


def build_undecided_error(space: SearchSpace, iterate: Iterate, direction: Array) -> DeriveError:
    return DeriveError(
        f"cannot decide whether a maximum exists: the search stopped at "
        f"{format_point(space, iterate)}, and could not verify that the objective increases as "
        f"{format_limits(space, direction)}"
    )


def build_convergence_error(space: SearchSpace, iterate: Iterate, moves: Array) -> Exception:
    """Build the error for an optimizer that stalled: at a pole, or for an unknown reason."""
    # Towards a pole the objective increases at every scale; towards a jump it levels off.
    offsets = np.array([1e-9, 1e-6])[:, None, None]
    near, far = space.evaluate(space.clip(iterate.point * (1 + offsets) + 1e-300))[:, 0]
    if far > -np.inf and min(iterate.value.item() - near, near - far) > 3 * space.size.item():
        return NoMaximum(
            f"no maximum: the objective rises without bound near {format_point(space, iterate)}"
        )
    return DeriveError(
        f"the search for {format_names(space, moves)} did not converge, so there is no "
        "estimate; the objective may jump, or be flat to within rounding"
    )


def format_point(space: SearchSpace, iterate: Iterate) -> str:
    entries = []
    for transform, (values, _, _) in zip(
        space.transforms, space.decode(iterate.point), strict=True
    ):
        entries += [
            f"{transform.format_entry(k)} = {value:.6g}" for k, value in enumerate(values[0, 0])
        ]
    return join_entries(entries)

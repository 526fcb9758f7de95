"""Finds the global maximum of an objective, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from derive.errors import DeriveError, NoMaximum
from derive.runtime.checks import Array, require
from derive.runtime.estimates import Estimates
from derive.runtime.optimize.classification import confirm_maximum
from derive.runtime.optimize.curves import find_curve_starts
from derive.runtime.optimize.diagnostics import format_point
from derive.runtime.optimize.discrete import is_discrete, search_discrete
from derive.runtime.optimize.feasibility import find_feasible_start
from derive.runtime.optimize.hessians import choose_layout
from derive.runtime.optimize.maxima import (
    concatenate_iterates,
    drop_singularities,
    drop_symmetric_copies,
    is_apart,
    is_tied,
    reject_asymptotes,
    select_best,
    select_canonical,
    select_distinct,
)
from derive.runtime.optimize.newton import Iterate, refine_results, run_newton
from derive.runtime.optimize.profiles import estimate_noise
from derive.runtime.optimize.projection import has_dependent_columns
from derive.runtime.optimize.samples import perturb_rows, subsample_rows
from derive.runtime.optimize.smoothing import (
    choose_smoothing,
    compare_unsmoothed,
    find_exact_maximum,
)
from derive.runtime.optimize.space import Hints, Objective, Residual, SearchSpace
from derive.runtime.optimize.starts import (
    build_initial_guess,
    list_swapped_starts,
    run_from_given_start,
    sample_all_scales,
    sample_near,
    sample_starts,
)
from derive.runtime.optimize.symmetries import apply_symmetries, maximize_from_images
from derive.runtime.optimize.transforms import Unknown, build_transforms
from derive.runtime.rows import BLOCK_VALUES, Rows

MAX_SYMMETRY_ROUNDS = 3
PREVIEW_ROWS = 512
MAX_CANDIDATES = 4096
MAX_CANDIDATE_TERMS = 100_000_000  # Candidates times rows.


def maximize(
    objective: Objective, unknowns: Sequence[Unknown], estimates: Estimates, unimodal: bool
) -> list[Array]:
    """Return each unknown at the maximum. Non-uniqueness is recorded in `estimates`."""
    space = SearchSpace(objective, unknowns)
    if estimates.warm_starts is not None:
        return maximize_locally(space, estimates)
    return select_estimate(space, find_candidates(space, unimodal), estimates)


def maximize_over_samples(
    samples: Sequence[Rows],
    build_objective: Callable[..., Objective],
    unknowns: Sequence[Unknown],
    estimates: Estimates,
    unimodal: bool,
) -> list[Array]:
    """Like `maximize`, for an objective that reads `samples`. A subsample provides the starts."""

    def build_space(samples: Sequence[Rows]) -> SearchSpace:
        cost = sum(rows.columns[0].size for rows in samples)
        return SearchSpace(build_objective(*samples), unknowns, cost)

    # Once glibc has seen this much freed, it keeps a block's temporaries instead of handing them
    # back to the system each time, which would triple the cost of an evaluation.
    np.empty(16 * BLOCK_VALUES)
    if unknowns[-1].dimensions:
        transforms = build_transforms(unknowns)
        # Refuse before the rows are read. Each block of rows yields a partial Hessian.
        values = choose_layout(transforms, allows_arrow=True).width * transforms[-1].indices.stop
        for rows in samples if any(unknown.levels for unknown in unknowns) else ():
            rows.block_rows = rows.block_rows and max(
                rows.block_rows, values // rows.columns[0][0].size // 8
            )
    space = build_space(samples)
    space.list_perturbed = lambda: [
        build_space([perturb_rows(rows, sign) for rows in samples]) for sign in (1, -1)
    ]
    if estimates.warm_starts is not None:
        return maximize_locally(space, estimates)
    length = PREVIEW_ROWS * space.shape[1]
    small = max(len(rows.row_indices) for rows in samples) <= 4096 + 4 * length
    if small or space.stacked or space.objective.is_smoothed:
        return select_estimate(space, find_candidates(space, unimodal), estimates)
    preview = build_space([subsample_rows(rows, length) for rows in samples])
    observed = find_candidates(preview, unimodal)
    candidates = select_distinct(preview, observed, margin=4 * space.size.item() / np.sqrt(length))
    candidates = drop_symmetric_copies(preview, candidates)
    if len(candidates.point) <= 4:
        starts = np.where(candidates.is_maximum[..., None], candidates.point, candidates.start)
        results = refine_results(space, run_newton(space, starts))
        if np.isfinite(results.decrement).all():
            return select_estimate(space, results, estimates)
    return select_estimate(space, find_candidates(space, unimodal), estimates)


def maximize_locally(space: SearchSpace, estimates: Estimates) -> list[Array]:
    """Return the maximum that Newton's method reaches from the previous M step's estimate."""
    start = next(estimates.warm_starts.previous, None)
    is_regular = not (space.objective.is_smoothed or any(map(is_discrete, space.transforms)))
    if start is not None and is_regular:
        results = run_newton(space, start)
    else:
        results = run_multistart(space, unimodal=True)
    best = select_best(space, results)
    estimates.warm_starts.points.append(best.point)
    if is_regular and best.is_maximum.all():
        return space.get_parameters(space.clip(best.point + best.step)[0])
    return select_estimate(space, results, estimates)


def find_candidates(space: SearchSpace, unimodal: bool) -> Iterate:
    """Run the optimizer from multiple starts, then from the symmetric images of the best result."""
    results = run_multistart(space, unimodal)
    results = reduce(concatenate_iterates, run_from_given_start(space), results)
    for _ in range(0 if unimodal else MAX_SYMMETRY_ROUNDS):
        best = select_best(space, results)
        if not np.isfinite(best.value).any():
            break
        results = reduce(concatenate_iterates, maximize_from_images(space, best), results)
        if not (select_best(space, results).value > best.value + 1e-6 * space.size).any():
            break
    return results


def maximize_from_curve(
    space: SearchSpace, residual: Residual, hints: dict[str, Hints], guess: Array
) -> list[Iterate]:
    """Run the optimizer from the least-squares fits of a nonlinear regression, if there are any."""
    starts, is_fitted = find_curve_starts(space, residual, hints, guess)
    for _ in range(2 if space.objective.barriers else 0):
        # An ordering constraint holds for only one labelling of the components.
        if len(starts) and not np.isfinite(space.evaluate(starts[:1])).all():
            starts = np.concatenate([starts, apply_symmetries(space, starts)[0]])[:64]
    if not len(starts):
        return []
    if not is_fitted.all():
        starts = run_newton(space, starts, is_fitted).point
    return [refine_results(space, run_newton(space, starts))]


def is_conclusive(space: SearchSpace, curve_fit: Iterate) -> bool:
    """Return whether the best least-squares fit is feasible and leads to a regular maximum."""
    is_feasible = np.isfinite(curve_fit.value[0]).all()
    return bool(
        is_feasible and select_best(space, reject_asymptotes(space, curve_fit)).is_maximum.all()
    )


def run_multistart(space: SearchSpace, unimodal: bool) -> Iterate:
    """Run the optimizer from the initial guess, and from more starts while results disagree."""
    hints = space.objective.hints()
    guess = build_initial_guess(space, hints)
    if space.objective.is_smoothed:
        guess = find_feasible_start(space, hints, guess)
        choose_smoothing(space, guess)
    if unimodal:
        results = run_newton(space, guess)
        if np.isfinite(results.decrement).all():
            return results
    curve_fits = []
    if (residual := space.objective.residual) and space.stacked:
        is_simple = len(residual.nonlinear) == 1 and not residual.frequencies
        require(np.full((space.shape[0], 1), is_simple), "this group must be searched separately")
    elif residual:
        curve_fits = maximize_from_curve(space, residual, hints, guess)
        if residual.is_exact and curve_fits and is_conclusive(space, curve_fits[0]):
            return curve_fits[0]
    starts, trial_count = (3, 4) if space.stacked else (12, 8)
    pool = sample_starts(space, hints, guess, starts, trial_count)
    results = run_newton(space, np.concatenate([list_swapped_starts(space, guess), pool]))
    if space.stacked:
        return results
    results = reduce(concatenate_iterates, [*curve_fits, results])
    if space.objective.barriers or not np.isfinite(results.decrement).any():
        # A constraint such as |μ| ≥ 1 has feasible regions that contain none of the data.
        results = concatenate_iterates(results, run_newton(space, sample_all_scales(space, guess)))
    results = drop_singularities(space, hints, results)
    best_result = select_best(space, results)
    is_located = [
        transform.is_log
        or (transform.unknown.name in hints and hints[transform.unknown.name].centers)
        for transform in space.transforms
    ]
    if best_result.is_maximum.all() and not all(is_located):
        results = concatenate_iterates(
            results, run_newton(space, sample_near(space, best_result, 12))
        )
    if (
        not best_result.is_maximum.all()
        or len(select_distinct(space, results.select(results.is_maximum[:, 0])).point) > 1
    ):
        # The objective is multimodal, so sample densely: the global maximum may be narrow.
        trial_count = int(np.clip(MAX_CANDIDATE_TERMS / space.cost, 128, MAX_CANDIDATES)) // 32
        trial_count = trial_count if space.objective.broadcasts else 8
        results = concatenate_iterates(
            results, run_newton(space, sample_starts(space, hints, guess, 32, trial_count))
        )
    return drop_singularities(space, hints, results)


def select_estimate(space: SearchSpace, results: Iterate, estimates: Estimates) -> list[Array]:
    """Return the parameters at the best of `results`, after verifying that it is a maximum."""
    results = reject_asymptotes(space, results)
    best_result = select_best(space, results)
    if space.stacked:
        # A group with an unconfirmed or a second maximum is searched separately.
        has_competitor = (results.is_maximum & is_apart(space, results, best_result)).any(axis=0)
        require(
            (best_result.is_maximum & ~has_competitor).T, "this group must be searched separately"
        )
        return space.get_parameters(best_result.point[0])
    if not best_result.value.item() > -np.inf:
        names = ", ".join(transform.unknown.name for transform in space.transforms)
        residual = space.objective.residual
        if residual and residual.is_exact and not space.objective.barriers:
            raise DeriveError(
                f"found no value of {names} at which the least-squares fit is defined: the "
                "regression function is not finite, or its linear parameters are collinear"
            )
        raise DeriveError(f"found no value of {names} at which these data are possible")
    fixed_mask = space.pack([is_discrete(transform) for transform in space.transforms])[0] > 0
    if space.objective.is_constant and space.shape[1] > 1 and not fixed_mask.any():
        estimates.check_unique(False, "the objective is flat at its maximum")
        # The analytic center of the feasible set, unless that set reaches an open bound.
        point = best_result.point if best_result.is_maximum.all() else best_result.start
        return space.get_parameters(point[0])
    if fixed_mask.any():
        results = search_discrete(space, best_result, fixed_mask)
    if (
        space.objective.is_smoothed
        and len((candidates := select_distinct(space, results)).point) > 1
    ):
        results = compare_unsmoothed(space, candidates, fixed_mask)
    best_result = confirm_best(space, results, fixed_mask, estimates)
    point = (
        find_exact_maximum(space, best_result, fixed_mask, estimates)
        if space.objective.is_smoothed
        else best_result.point
    )
    return space.get_parameters(point[0])


def confirm_best(
    space: SearchSpace, results: Iterate, fixed_mask: Array, estimates: Estimates
) -> Iterate:
    best = select_canonical(space, results)
    try:
        best_result, ridge = confirm_maximum(space, best, fixed_mask)
    except NoMaximum as error:
        is_other_maximum = results.is_maximum & (
            abs(results.point - best.point) > 1e-9 * abs(best.point)
        ).any(-1)
        if not is_other_maximum.any():
            raise
        local_maximum = select_best(space, results.select(is_other_maximum[:, 0]))
        local = format_point(space, local_maximum)
        threshold = best.value - estimate_noise(space, best.point)
        if threshold <= local_maximum.value:
            if threshold <= space.evaluate((best.point + local_maximum.point) / 2):
                raise  # No valley separates them, so it is rounding noise on the same asymptote.
            raise DeriveError(
                f"cannot decide whether the local maximum at {local} is global: the objective is "
                f"equal up to rounding error at {format_point(space, best)}"
            ) from None
        raise NoMaximum(f"{error}; there is only a local maximum, at {local}") from None
    level = is_tied(space, results, best)
    moved = is_apart(space, results, best_result) | (
        (results.point != best_result.point) & fixed_mask
    ).any(axis=-1)
    # If the maximum is too ill-conditioned to be flagged as one, so are its symmetric images.
    is_distant = (abs(results.point - best_result.point) > 0.1 * abs(best_result.point)).any(
        axis=-1
    )
    tied_indices = np.flatnonzero(
        (results.is_maximum | (is_distant & ~best.is_maximum)) & level & moved
    )
    residual = space.objective.residual
    if residual and residual.is_exact and has_dependent_columns(space, residual, best_result.point):
        ridge = "the linear parameters of the regression function are collinear for these data"
    if ridge:
        estimates.check_unique(False, ridge)
    elif len(tied_indices):
        other = format_point(space, results.select(tied_indices[:1]))
        where = "near" if space.objective.is_smoothed else "at"
        estimates.check_unique(False, f"an equally high maximum lies {where} {other}")
    return best_result

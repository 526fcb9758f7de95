"""EM from several starts: the highest converged maximum without a collapsed component."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from derive.errors import DeriveError, NoMaximum
from derive.runtime.checks import Array, require
from derive.runtime.estimates import Estimates
from derive.runtime.latent.iteration import EmRun
from derive.runtime.latent.posteriors import ClassPosterior
from derive.runtime.latent.problem import EmProblem, EmState
from derive.runtime.latent.starts import (
    START_SMOOTHING,
    EmStart,
    build_start,
    iter_em_starts,
    iter_neighbor_starts,
)

MAX_EM_CYCLES = 2000
SCREENING_CYCLES = 3
SCREENING_ROWS = 2000  # With over twice as many rows, starts are compared on a subsample.
SAME_MAXIMUM = 1e-6  # Two objectives that differ by less belong to one maximum.


def run_em(problem: EmProblem, estimates: Estimates) -> dict[str, Array]:
    """Return the estimates. `estimates` receives the trace, and a note if they are not unique."""
    count = problem.class_count
    require(count <= problem.row_count, f"{count} classes need at least as many rows of data")
    failures: list[DeriveError] = []
    runs = []
    if problem.row_count > 2 * (screened := max(SCREENING_ROWS, 100 * count)):
        subsample = problem.draw_subsample(screened)
        found = search_maxima(subsample, failures, is_thorough=False)
        close = [run for run in found if run.state.objective > found[0].state.objective - 10]
        ordered = (sort_classes(subsample, run.state) for run in close[:3])
        states = (problem.run_e_step(state.parameters) for state in ordered)
        runs = [EmRun(problem, state) for state in states if state.objective > -np.inf]
        runs = finish_runs(runs, len(runs), failures)
    runs = runs or search_maxima(problem, failures, problem.steps.is_closed_form)
    if not runs:
        raise NoMaximum(
            f"no maximum with {count} classes was found from any start: {failures[-1]}; "
            "try fewer classes, a parameter that they share, or a prior"
        )
    estimates.loglik_trace = np.array(runs[0].logliks)
    state = sort_classes(problem, runs[0].state)
    estimates.check_unique(
        are_classes_distinct(problem, state), "a class is empty or equals another: use fewer"
    )
    estimates.check_unique(not runs[0].is_tied, "another start reached an equally high maximum")
    return state.parameters


def search_maxima(
    problem: EmProblem, failures: list[DeriveError], is_thorough: bool
) -> list[EmRun]:
    """Return converged runs at distinct maxima, the highest first."""
    start_count, finalist_count = (30, 5) if is_thorough else (12, 2)
    starts = itertools.islice(iter_em_starts(problem), start_count)
    runs = finish_runs(screen_starts(problem, starts, failures), finalist_count, failures)
    best = -np.inf
    while runs and runs[0].state.objective > best + 1e-3:
        best, posterior = runs[0].state.objective, runs[0].state.posterior
        neighbors = itertools.chain(
            iter_relabeled_starts(problem, runs[0].state), iter_neighbor_starts(problem, posterior)
        )
        screened = screen_starts(problem, itertools.islice(neighbors, start_count // 2), failures)
        runs = rank_runs(runs + finish_runs(screened, finalist_count // 2, failures, best))
    return runs


def screen_starts(
    problem: EmProblem, starts: Iterator[EmStart], failures: list[DeriveError]
) -> list[EmRun]:
    """Return a short run from each of `starts`. The better half runs for longer."""
    runs = []
    for start in starts:
        try:
            runs.append(EmRun(problem, problem.update_state(*start)))
        except DeriveError as error:
            failures.append(error)
    runs = advance_runs(runs, SCREENING_CYCLES, failures)
    half = (len(runs) + 1) // 2
    return advance_runs(runs[:half], 2 * SCREENING_CYCLES, failures) + runs[half:]


def advance_runs(runs: list[EmRun], cycle_count: int, failures: list[DeriveError]) -> list[EmRun]:
    survivors = []
    for run in runs:
        try:
            run.advance(cycle_count)
            survivors.append(run)
        except DeriveError as error:
            failures.append(error)
    return rank_runs(survivors)


def rank_runs(runs: list[EmRun]) -> list[EmRun]:
    """Return `runs` in decreasing order of the objective, with one for each value."""
    ranked: list[EmRun] = []
    for run in sorted(runs, key=lambda run: -run.state.objective):
        if not ranked or ranked[-1].state.objective - run.state.objective > SAME_MAXIMUM:
            ranked.append(run)
        elif run.is_converged and ranked[-1].is_converged:
            first, second = (summarize_classes(each.state) for each in (run, ranked[-1]))
            ranked[-1].is_tied |= run.is_tied or abs(first - second).max() > 0.02
    return ranked


def summarize_classes(state: EmState) -> Array:
    """Return two moments of the responsibilities of each class, whatever the order of classes."""
    responsibilities = state.posterior.responsibilities
    return np.sort([responsibilities.mean(axis=0), (responsibilities**2).mean(axis=0)])


def finish_runs(
    runs: list[EmRun], count: int, failures: list[DeriveError], best: float = -np.inf
) -> list[EmRun]:
    """Return the first `count` of `runs` that converge without a collapsed component.

    A run is skipped if it gains too slowly to catch up with `best` or with a finished run.
    """
    finished: list[EmRun] = []
    for run in runs:
        if len(finished) == count:
            break
        if run.gains and run.state.objective + 5 + 100 * run.gains[-1] < best:
            continue
        if not advance_runs([run], MAX_EM_CYCLES, failures):
            continue
        if not run.is_converged:
            failures.append(DeriveError(f"EM did not converge in {len(run.logliks)} iterations"))
        elif has_collapsed_class(run.problem, run.state):
            failures.append(DeriveError("a component collapses onto a few observations"))
        else:
            finished.append(run)
            best = max(best, run.state.objective)
    return rank_runs(finished)


def has_collapsed_class(problem: EmProblem, state: EmState) -> bool:
    """Whether a density is as narrow as rounding, or has no maximum without one of its rows."""
    if not problem.steps.is_continuous:
        return False
    if is_set_by_rounding(problem, state):
        return True
    responsibilities = state.posterior.responsibilities
    for index, size in enumerate(responsibilities.sum(axis=0)):
        if 0.5 < size < min(100, problem.row_count / 2):
            core = np.argsort(-responsibilities[:, index])[: max(round(size) - 1, 1)]
            reduced = responsibilities + START_SMOOTHING
            reduced[:, index] = 0
            reduced[core, index] = 1e100
            reduced /= reduced.sum(axis=1, keepdims=True)
            try:
                narrow = problem.update_state(state.posterior._replace(responsibilities=reduced))
            except DeriveError:
                return True
            if is_set_by_rounding(problem, narrow):
                return True
    return False


def is_set_by_rounding(problem: EmProblem, state: EmState) -> bool:
    """Whether a relative change of 1e-13 in the parameters moves a row's log density by 0.1."""
    moved = {name: value * (1 - 1e-13) for name, value in state.parameters.items()}
    after = problem.run_e_step(moved).posterior.row_logliks
    return after is not None and bool(abs(after - state.posterior.row_logliks).max() > 0.1)


def permute_classes(posterior: ClassPosterior, order: Sequence[int]) -> ClassPosterior:
    counts = posterior.transition_counts
    return ClassPosterior(
        posterior.row_logliks,
        posterior.responsibilities[:, order],
        None if counts is None else counts[np.ix_(order, order)],
    )


def relabel_state(problem: EmProblem, state: EmState, order: Sequence[int]) -> EmState | None:
    """Return `state` with its classes in `order`, or None if the model tells them apart."""
    try:
        relabeled = problem.update_state(permute_classes(state.posterior, order))
    except DeriveError:
        return None
    tolerance = 1e-11 * problem.sum_rows(abs(state.posterior.row_logliks) + 1)
    return relabeled if relabeled.objective > state.objective - tolerance else None


def iter_relabeled_starts(problem: EmProblem, state: EmState) -> Iterator[EmStart]:
    """Yield each swap of two classes that is not a symmetry of the model."""
    for first, second in itertools.islice(itertools.combinations(range(problem.class_count), 2), 6):
        order = list(range(problem.class_count))
        order[first], order[second] = second, first
        if relabel_state(problem, state, order) is None:
            yield build_start(problem, state.posterior.responsibilities[:, order])


def sort_classes(problem: EmProblem, state: EmState) -> EmState:
    """Order interchangeable classes by their mean of the first data column."""
    column = next(iter(problem.data.values()))[problem.steps.lag :]
    first = column.reshape(len(column), -1)[:, :1]
    responsibilities = state.posterior.responsibilities
    means = problem.sum_rows(responsibilities * first) / problem.sum_rows(responsibilities)
    order = np.argsort(means, kind="stable").tolist()
    return state if order == sorted(order) else relabel_state(problem, state, order) or state


def are_classes_distinct(problem: EmProblem, state: EmState) -> bool:
    """Whether each class has weight, and no two have proportional responsibilities."""
    responsibilities = state.posterior.responsibilities
    sizes = problem.sum_rows(responsibilities)
    profiles = (responsibilities / sizes).T
    pairs = itertools.combinations(profiles, 2)
    return bool(sizes.min() > 1e-3) and all(problem.sum_rows(abs(a - b)) > 1e-3 for a, b in pairs)

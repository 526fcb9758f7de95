"""One run of EM, accelerated by squared extrapolation (SQUAREM) and monotone."""

from __future__ import annotations

import numpy as np

from derive.errors import DeriveError
from derive.runtime.latent.posteriors import ClassPosterior
from derive.runtime.latent.problem import EmProblem, EmState

# A cycle has converged if it gains less than this, relative to the sum of |row log-likelihood|.
EM_TOLERANCE = 1e-13
# On a ridge the gains decay slowly, so a window of cycles may also gain this many times more.
EM_WINDOW_CYCLES = 10
EM_WINDOW_FACTOR = 1000


class EmRun:
    """`logliks` has the log-likelihood at each accepted iterate."""

    def __init__(self, problem: EmProblem, state: EmState) -> None:
        self.problem, self.state = problem, state
        self.logliks = [state.loglik]
        self.gains: list[float] = []  # Of each cycle.
        self.max_step = 4.0
        self.is_converged = False
        self.is_tied = False  # Another run has the same objective at a different point.

    def advance(self, cycle_count: int) -> None:
        """Run at most `cycle_count` cycles. Raise if a component degenerates."""
        for _ in range(cycle_count):
            if self.is_converged:
                return
            start = self.state
            scale = self.problem.sum_rows(abs(start.posterior.row_logliks) + 1)
            tolerance = EM_TOLERANCE * scale
            self.take_step(start.posterior)
            if (middle := self.state).objective - start.objective > tolerance / 100:
                self.take_step(middle.posterior)
                self.extrapolate(start, middle)
            self.gains.append(self.state.objective - start.objective)
            self.is_converged = self.gains[-1] <= tolerance or (
                len(self.gains) > EM_WINDOW_CYCLES
                and sum(self.gains[-EM_WINDOW_CYCLES:]) <= EM_WINDOW_FACTOR * tolerance
            )

    def take_step(self, posterior: ClassPosterior) -> bool:
        """Move to the M step's result for `posterior`, unless that would lower the objective."""
        state = self.problem.update_state(posterior, None, self.state.search_points)
        if state.objective < self.state.objective:
            return False
        self.state = state
        self.logliks.append(state.loglik)
        return True

    def extrapolate(self, start: EmState, middle: EmState) -> None:
        """Jump along the parabola through the last three iterates, and take one EM step there."""
        # The step length is measured in responsibilities, which have no unit.
        first, second, third = (e.posterior.responsibilities for e in (start, middle, self.state))
        velocity = second - first
        curvature = np.linalg.norm(third - second - velocity)
        step = min(np.linalg.norm(velocity) / curvature, self.max_step) if curvature else 1.0
        is_capped = step == self.max_step
        while step > 1.2:
            candidate = self.problem.run_e_step(
                {
                    name: (1 - step) ** 2 * start.parameters[name]
                    + 2 * step * (1 - step) * middle.parameters[name]
                    + step**2 * value
                    for name, value in self.state.parameters.items()
                }
            )
            try:
                is_valid = candidate.objective > -np.inf
                if is_valid and self.take_step(candidate.posterior):
                    self.max_step *= 4 if is_capped else 1
                    return
            except DeriveError:
                pass  # The jump degenerated a component, which the plain iteration may not.
            step, is_capped = (step + 1) / 3, False

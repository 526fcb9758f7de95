"""Ways to maximise over a block of parameters. Each looks at the objective, never at a name.

They are tried in this order for each unknown in turn; `solve_numerically` takes what is left.
"""

from derive.estimation.problem import Strategy
from derive.estimation.strategies.absolute_values import solve_quantile, solve_soft_threshold
from derive.estimation.strategies.angle import solve_angle
from derive.estimation.strategies.arrays.covariance import solve_covariance
from derive.estimation.strategies.arrays.least_squares import solve_least_squares
from derive.estimation.strategies.arrays.mean_vector import solve_mean_vector
from derive.estimation.strategies.arrays.simplex import solve_simplex
from derive.estimation.strategies.boundary import solve_at_boundary, solve_at_crossing
from derive.estimation.strategies.linear_system import solve_linear_system
from derive.estimation.strategies.ordered import solve_order_restriction
from derive.estimation.strategies.stationary import solve_stationary

SCALAR_STRATEGIES: tuple[Strategy, ...] = (
    solve_quantile,
    solve_soft_threshold,
    solve_angle,
    solve_at_crossing,
    solve_at_boundary,
    solve_stationary,
    solve_linear_system,
    solve_order_restriction,
)

# For a parameter that is a vector or a matrix.
ARRAY_STRATEGIES: tuple[Strategy, ...] = (
    solve_simplex,
    solve_least_squares,
    solve_mean_vector,
    solve_covariance,
)

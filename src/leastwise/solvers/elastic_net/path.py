"""The lasso and the elastic net, with penalty factors and bounds.

Minimises loss(b) + alpha * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)) subject to low <= b <= high, and
stops when the KKT conditions hold as `optimality` states them. Where their rounding could hide a better
solution, `certificate` marks the alpha as doubtful.
"""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.elastic_net.active_set import quadratic_path
from leastwise.solvers.elastic_net.certificate import uncertain
from leastwise.solvers.elastic_net.eliminated import eliminated_path
from leastwise.solvers.elastic_net.optimality import shortfall
from leastwise.solvers.elastic_net.twins import favour_earliest
from leastwise.solvers.elastic_net.working_set import rows_path
from leastwise.solvers.problem import Diagonal, Gram, Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

FEW_COLUMNS, GRAM_SHARE = 2_500, 8
"""Up to so many columns, and so many times the rows' entries, their whole Gram matrix costs less than screening."""


def elastic_net_path(
    problem: Gram | RowProblem, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats | None = None
) -> Path:
    """Solutions for descending `alphas`, each warm-started from the one before and the first from `start`."""
    alphas = np.asarray(alphas, np.float64)
    penalty = hold_idle(problem, penalty)
    start = _null_solution(problem, penalty) if start is None else np.clip(start, penalty.low, penalty.high)
    path = _solve(problem, alphas, l1_ratio, penalty, start)
    path = path.doubting(uncertain(problem, path, alphas, l1_ratio, penalty))
    return favour_earliest(problem, penalty, path) if l1_ratio == 1 else path


def top_alpha(problem: Gram | RowProblem, penalty: Penalty) -> float:
    """The least lasso alpha that keeps every penalised coefficient at 0, or at its bound nearest to 0."""
    penalty = hold_idle(problem, penalty)
    null = _null_solution(problem, penalty)
    gradient = problem.cross - problem.times(null) if null.any() else problem.cross
    movable = (penalty.factor > 0) & np.where(gradient > 0, null < penalty.high, null > penalty.low)
    return float(np.max(np.abs(gradient[movable]) / penalty.factor[movable], initial=0.0))


def hold_idle(problem: Gram | RowProblem, penalty: Penalty) -> Penalty:
    """Bound the columns that take no part to 0."""
    live = problem.diagonal > 0
    return Penalty(penalty.factor, np.where(live, penalty.low, 0.0), np.where(live, penalty.high, 0.0))


def _null_solution(problem: Gram | RowProblem, penalty: Penalty) -> Floats:
    """The solution for an infinite alpha, where only the unpenalised coefficients are fitted."""
    null = np.clip(0.0, penalty.low, penalty.high)
    if penalty.factor.all() or isinstance(problem, Diagonal):
        return null
    free = penalty.factor == 0
    held = Penalty(penalty.factor, np.where(free, penalty.low, null), np.where(free, penalty.high, null))
    return _solve(problem, np.zeros(1), 1.0, held, null).dense(len(null))[:, 0]


def _solve(problem: Gram | RowProblem, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats) -> Path:
    if isinstance(problem, RowProblem):
        if eliminated := eliminated_path(problem, alphas, l1_ratio, penalty, start):
            return eliminated
        if problem.store.columns > min(FEW_COLUMNS, (GRAM_SHARE * problem.store.entries) ** 0.5):
            return rows_path(problem, alphas, l1_ratio, penalty, start)
        problem = problem.gram()
    coefs, ratio = quadratic_path(problem.matrix, problem.cross, problem.spread, alphas, l1_ratio, penalty, start)
    return Path.trimmed(coefs.T, shortfall(ratio))

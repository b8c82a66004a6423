"""Grids of alpha derived from the data, and how they grow when the best is on an edge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.designs.columns import NUMBER
from leastwise.fitters.fold import Fold
from leastwise.fitters.method import Curve, Grid, standard_error
from leastwise.runtime.arrays import Floats
from leastwise.solvers.problem import Penalty

ALPHAS = 100
GROWTH = 25
"""Alphas added at a time."""
MANY_COLUMNS, DEAR_STRIDE = 100, 4
"""A lasso with so many columns grows by longer steps, as its last alphas are the dearest."""
STAGE, LEAST_RISE = 5, 0.001
"""The same for a planned stretch, which ends once the loss has risen by this share and by one standard error."""
PLATEAU = 1.05
"""A curve that ends within this factor of its best has not clearly begun to overfit."""
FLAT = 1e-6
"""A curve that moves by less than this share of the baseline's loss has stopped moving."""


def _geometric(top: float, ratio: float) -> Floats:
    return top * ratio ** (np.arange(ALPHAS) / (ALPHAS - 1))


def _is_wide(whole: Fold) -> bool:
    return len(whole.active) >= whole.rows


def lasso_alphas(whole: Fold, penalty: Penalty) -> Floats:
    """Down from the least alpha that keeps no column."""
    from leastwise.solvers.elastic_net.path import top_alpha

    top = top_alpha(whole.problem, penalty) if len(whole.active) else 0.0
    return _geometric(top or 1.0, 1e-2 if _is_wide(whole) else 1e-3)


def ridge_alphas(whole: Fold, penalty: Penalty) -> Floats:
    """From where every column is shrunk almost to nothing, to where numbers and common levels are hardly touched."""
    live = (whole.problem.diagonal > 0) & (penalty.factor > 0)
    if not live.any():
        return np.ones(1)
    sizes = whole.curvature * whole.problem.diagonal[live] / penalty.factor[live]
    is_number = whole.for_solver(whole.columns.role == NUMBER)[live]
    least = min(sizes[is_number].min(initial=np.inf), sizes[~is_number].max(initial=0.0) or np.inf)
    top, bottom = 1e3 * sizes.max(), (1e-3 if _is_wide(whole) else 1e-5) * least
    return _geometric(top, bottom / top)


def still_falling(curve: Curve, baseline: float) -> bool:
    """Whether the best setting is the richest one, and the loss is still moving there."""
    losses = curve.mean_loss()
    moving = np.ptp(losses[-10:]) > FLAT * baseline
    if curve.grid.planned is not None:
        moving &= np.ptp(losses[-STAGE:]) > LEAST_RISE / 4 * losses[-1]
    return bool(losses.argmin() == len(losses) - 1 and moving)


def stretch(grid: Grid, stride: int, near: float | None = None) -> Grid:
    """Every so many of a grid's alphas: the first of them, or those `near` one."""
    planned = grid.values[::stride]
    if near is not None and near < planned[-1]:
        step = planned[-1] / planned[-2]
        planned = np.append(planned, planned[-1] * step ** np.arange(1, np.log(near / planned[-1]) / np.log(step) + 3))
    first = 0 if near is None else max(int(np.count_nonzero(planned > near)) - STAGE // 2, 0)
    first = min(first, max(len(planned) - STAGE, 0))
    return replace(grid, values=planned[first : first + (2 * STAGE if near is None else STAGE)], planned=planned)


def more_alphas(curve: Curve, whole: Fold, baseline: float, gradient: Callable[[], Floats]) -> Floats:
    alphas = curve.grid.values
    planned = curve.grid.planned
    losses = curve.mean_loss()
    if np.isnan(losses).any():  # a fold has no finite optimum
        return np.empty(0)
    step = alphas[-1] / alphas[-2]
    best = curve.best
    further = np.arange(1, (GROWTH if planned is None else STAGE) + 1)
    if planned is None and curve.grid.l1_ratio and len(curve.path.support) > MANY_COLUMNS:
        step = (alphas[1] / alphas[0]) ** DEAR_STRIDE
        further = further[:STAGE]
    if planned is not None:
        if best == 0 and alphas[0] < planned[0]:
            return planned[planned > alphas[0]][-STAGE:]
        if alphas[-1] > planned[-1]:
            is_over = _turned_up(curve, best) and not _signal_remains(curve, whole, baseline, gradient())
            return np.empty(0) if is_over else planned[planned < alphas[-1]][:STAGE]
    on_plateau = losses[-1] <= PLATEAU * losses[best]
    if still_falling(curve, baseline) or (on_plateau and _signal_remains(curve, whole, baseline, gradient())):
        # On separable rows, a GLM's held-out loss would go on falling for ever.
        return np.empty(0) if whole.is_spent(baseline, gradient) else alphas[-1] * step**further
    # Only ridge grows upward: above the lasso's first alpha, the fit to all the rows no longer changes.
    if best == 0 and not curve.grid.l1_ratio and np.ptp(losses[:10]) > FLAT * baseline:
        return alphas[0] / step ** further[::-1]
    return np.empty(0)


def _turned_up(curve: Curve, best: int) -> bool:
    """Whether the loss is rising at the last setting, and is clearly above the least."""
    losses = curve.mean_loss()
    error = standard_error(curve.losses[:, [-1]] - curve.losses[:, [best]], curve.weights)[0]
    rise = losses[-1] - losses[best]
    return bool(losses[-1] >= losses[-2] and rise > LEAST_RISE * losses[best] and not rise < error)


def _signal_remains(curve: Curve, whole: Fold, baseline: float, gradient: Floats) -> bool:
    """Whether the last alpha still holds back columns that would cut the loss by far more than chance.

    Columns on a small scale, such as rare levels, enter only at a much lower alpha, and the curve is flat until then.
    With the gradient g, column j alone would cut the loss by g_j^2 / G_jj. For noise that is chi-square(1) * loss / n.
    """
    problem = whole.problem
    penalty = whole.penalty(curve.grid.penalty)
    coef = curve.path.take([-1]).dense(len(problem.diagonal))[:, 0]
    free = (problem.diagonal > 0) & np.where(gradient > 0, coef < penalty.high, coef > penalty.low)
    gains = gradient[free] ** 2 / (whole.curvature * problem.diagonal[free])
    chance = curve.mean_loss()[-1] / whole.rows
    if gains.sum() <= FLAT * baseline:
        return False
    count = len(gains)
    return bool(gains.max() > (2 * np.log(count) + 16) * chance or gains.sum() > (count + 8 * count**0.5 + 8) * chance)

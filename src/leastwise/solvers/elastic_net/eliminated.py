"""The elastic net beside a large category, whose levels are eliminated as in `diagonal_block`.

Given the other coefficients b, each level's best is a = soft_threshold(u, l1) / (D + l2), where u = c_levels - C b.
That leaves a loss in b which is convex and piecewise quadratic, with the Hessian R'R - C_F' (D + l2)^-1 C_F while the
levels F are not 0. Each Newton step solves the small elastic net with that Hessian, then searches along the step
exactly. It stops by the rule in `optimality`. No step reads the rows.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.direct.diagonal_block import DiagonalBlock, diagonal_block, large_category
from leastwise.solvers.elastic_net.active_set import quadratic_path
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE, kkt_tolerances, kkt_violations
from leastwise.solvers.problem import Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

STEPS = 60
"""Allowed for one alpha. Two or three are usual."""
DAMPING = 1e-12
"""Of R'R's diagonal, added to the Hessian's. With every level free, the lasso has no curvature in the intercept."""
MOST_SWEEPS = 4
"""C is used while it has at most this many times the rows' entries."""


def eliminable_levels(rows: RowProblem, penalty: Penalty) -> Ints | None:
    eligible = (penalty.factor > 0) & np.isneginf(penalty.low) & np.isposinf(penalty.high)
    return large_category(rows, eligible, MOST_SWEEPS * rows.store.entries)


def eliminated_path(rows: RowProblem, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats) -> Path | None:
    """None if there is no such category, or if Newton's method stalls."""
    if not (len(alphas) and alphas[-1] > 0) or (eliminated := eliminable_levels(rows, penalty)) is None:
        return None
    block = diagonal_block(rows, eliminated)
    newton = EliminatedNewton(block, penalty, rows.spread)
    newton.begin(rows.cross, start)
    coefs = np.empty((len(alphas), len(start)))
    for coef, alpha in zip(coefs, alphas, strict=True):
        if (levels := newton.solve(alpha, l1_ratio)) is None:
            return None
        coef[:] = block.joined(levels, newton.coef)
    return Path.trimmed(coefs.T)


class EliminatedNewton:
    """b is `coef` and u is `pull`."""

    def __init__(self, block: DiagonalBlock, penalty: Penalty, spread: float) -> None:
        self.block = block
        self.spread = spread
        low, high = block.on_others(penalty.low, -np.inf), block.on_others(penalty.high, np.inf)
        self.penalty = Penalty(block.on_others(penalty.factor), low, high)
        self.level_factor = penalty.factor[block.levels]
        self.sd = np.sqrt(np.abs(block.rest.diagonal()))
        self.level_sd = np.sqrt(block.diagonal)
        self.damping = DAMPING * np.diag(self.sd**2)

    def begin(self, cross: Floats, start: Floats) -> None:
        """Take c, and the coefficients to start from."""
        self.cross = self.block.on_others(cross)
        self.level_cross = cross[self.block.levels]
        self.coef = self.block.with_intercept(start)
        self.pull = self.level_cross - self.block.cross @ self.coef

    def solve(self, alpha: float, l1_ratio: float) -> Floats | None:
        """Move b to the minimum, and give a."""
        block = self.block
        penalty = self.penalty
        l1 = alpha * l1_ratio * penalty.factor
        l2 = alpha * (1 - l1_ratio) * penalty.factor
        threshold = alpha * l1_ratio * self.level_factor
        inverse = 1 / (block.diagonal + alpha * (1 - l1_ratio) * self.level_factor)
        least = np.inf
        for _ in range(STEPS):
            coef = self.coef
            pull = self.pull
            levels = (pull - pull.clip(-threshold, threshold)) * inverse
            gradient = self.cross - block.rest @ coef - levels @ block.cross
            magnitude = float(self.spread**0.5 + self.sd @ np.abs(coef) + self.level_sd @ np.abs(levels))
            violations = np.abs(kkt_violations(gradient - l2 * coef, coef, l1, penalty.low, penalty.high))
            allowed = kkt_tolerances(l1 + l2 * np.abs(coef), self.sd, magnitude)
            ratio = float(np.max(violations / np.maximum(allowed, np.finfo(float).tiny), initial=0.0))
            if ratio <= 1 or least / 2 < ratio <= ACCEPTABLE:
                return levels
            if not ratio < np.inf:
                break
            least = min(least, ratio)
            hessian = block.schur(inverse * (levels != 0)) + self.damping
            crosses = gradient + hessian @ coef
            (self.coef,), _ = quadratic_path(hessian, crosses, self.spread, np.array([alpha]), l1_ratio, penalty, coef)
            step = self.coef - coef
            self.pull = self.level_cross - block.cross @ self.coef
            slope = float(l1 @ (np.abs(self.coef) - np.abs(coef)) - (gradient - l2 * coef) @ step)
            curvature = float(step @ hessian @ step + l2 @ step**2)
            if (length := _step_length(slope, curvature, pull, self.pull, threshold, inverse)) < 1:
                self.coef = np.clip(coef + length * step, penalty.low, penalty.high)
                self.pull = self.level_cross - block.cross @ self.coef
        return None


def _step_length(slope: float, curvature: float, start: Floats, end: Floats, limit: Floats, inverse: Floats) -> float:
    """The best t up to 1, as u goes from `start` to `end`. The objective has this slope and curvature at t = 0.

    A level is held at 0 while |u| is within its `limit`, and then adds curvature. So the slope is piecewise linear.
    """
    caught = np.flatnonzero((start > limit) & (end < limit) | (start < -limit) & (end > -limit))
    if not len(caught) or not slope < 0:  # the curvature can only fall
        return 1.0
    moved = np.append(caught, np.flatnonzero((np.abs(start) <= limit) & (np.abs(end) > limit)))
    start, fall = start[moved], start[moved] - end[moved]
    edge = np.copysign(limit[moved], fall)
    gains = fall**2 * inverse[moved]
    times = np.concatenate([((start - edge) / fall)[: len(caught)], (start + edge) / fall, [0.0, 1.0]]).clip(max=1.0)
    order = np.argsort(times)
    curvatures = curvature + np.cumsum(np.concatenate([gains[: len(caught)], -gains, [0.0, 0.0]])[order])
    slopes = slope + np.append(0.0, np.cumsum(np.maximum(curvatures[:-1], 0.0) * np.diff(times[order])))
    return float(np.interp(0.0, slopes, times[order])) if slopes[-1] > 0 else 1.0

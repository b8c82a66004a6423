"""The penalised least-squares objective as descent sees it. An iterate has one column for each alpha."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.problem import Penalty, Problem


def column_dots(left: Floats, right: Floats) -> Floats:
    return np.vecdot(left.T, right.T)


@dataclass
class PenalisedLoss:
    """loss(b) + sum(l1 |b| + l2 b^2 / 2), subject to low <= b <= high. Every array has a row for each coordinate."""

    problem: Problem
    cross: Floats
    diagonal: Floats
    """G's, with 1 for a column of zeros."""
    l1: Floats
    l2: Floats
    low: Floats
    high: Floats
    """A column of zeros has both bounds at 0."""

    @classmethod
    def of(cls, problem: Problem, alphas: Floats, l1_ratio: float, penalty: Penalty) -> "PenalisedLoss":
        live = problem.diagonal > 0
        weights = np.outer(penalty.factor, alphas)
        diagonal = np.where(live, problem.diagonal, 1.0)[:, None]
        low, high = (np.where(live, bound, 0.0)[:, None] for bound in (penalty.low, penalty.high))
        return cls(problem, problem.cross[:, None], diagonal, l1_ratio * weights, (1 - l1_ratio) * weights, low, high)

    @property
    def free(self) -> Floats:
        """1 for each coordinate that can move, otherwise 0."""
        return (self.low < self.high)[:, 0].astype(np.float64)

    def only(self, alphas: list[int]) -> "PenalisedLoss":
        return replace(self, l1=self.l1[:, alphas], l2=self.l2[:, alphas])

    def start(self) -> tuple[Floats, Floats]:
        """The allowed point nearest 0, and the gradient there."""
        coef = np.clip(np.zeros_like(self.l1), self.low, self.high)
        return coef, self.gradient(coef)

    def times(self, coef: Floats) -> Floats:
        """The loss's second derivatives times `coef`."""
        if not np.count_nonzero(coef):
            return np.zeros_like(coef)
        return self.problem.times(coef[:, 0])[:, None] if coef.shape[1] == 1 else self.problem.times(coef)

    def gradient(self, coef: Floats) -> Floats:
        """Of the loss alone."""
        return self.times(coef) - self.cross

    def value(self, coef: Floats, gradient: Floats) -> Floats:
        penalty = column_dots(self.l1, np.abs(coef)) + column_dots(self.l2 * coef, coef) / 2
        return np.maximum(self.loss(coef, gradient), 0.0) + penalty

    def loss(self, coef: Floats, gradient: Floats) -> Floats:
        return (column_dots(coef, gradient - self.cross) + self.problem.spread) / 2

    def change(self, coef: Floats, gradient: Floats, after: Floats, gradient_after: Floats) -> Floats:
        """value(after) - value(coef), without the cancellation of that difference."""
        smooth = column_dots(after - coef, gradient + gradient_after + self.l2 * (coef + after)) / 2
        return smooth + column_dots(self.l1, np.abs(after) - np.abs(coef))

    def proximal(self, target: Floats, step: Floats | float, l2: Floats | float) -> Floats:
        """The allowed b that minimises (b - target)^2 / (2 step) + l1 |b| + l2 b^2 / 2."""
        threshold = step * self.l1
        shrunk = target - target.clip(-threshold, threshold)
        return np.clip(shrunk / (1 + step * l2), self.low, self.high)

    def kkt_violation(self, coef: Floats, gradient: Floats) -> Floats:
        """The objective's gradient, less what bounds, kinks and rounding account for, in the target's units."""
        best_alone = self.proximal(coef - gradient / self.diagonal, 1 / self.diagonal, self.l2)
        slope = (coef - best_alone) * (self.diagonal + self.l2)
        sd = np.sqrt(self.diagonal)
        return np.maximum(np.abs(slope) / sd - 8 * EPS * (sd.T @ np.abs(coef)), 0.0)


@dataclass
class Uncentred(PenalisedLoss):
    """The same on the raw columns, with the intercept as a last coordinate.

    With `means` ending in 1, the mean residual is offset = means'b - target_mean, and the loss gains offset^2 / 2.
    """

    means: Floats
    target_mean: float

    @classmethod
    def around(cls, centred: PenalisedLoss, means: Floats, target_mean: float) -> "Uncentred":
        def extended(array: Floats, last: float) -> Floats:
            return np.vstack([array, np.full(array.shape[1], last)])

        return cls(
            centred.problem,
            extended(centred.cross, 0),
            extended(centred.diagonal, 1),
            extended(centred.l1, 0),
            extended(centred.l2, 0),
            extended(centred.low, -np.inf),
            extended(centred.high, np.inf),
            extended(means[:, None], 1),
            target_mean,
        )

    def times(self, coef: Floats) -> Floats:
        return self._centred_times(coef) + self.means * (self.means.T @ coef)

    def gradient(self, coef: Floats) -> Floats:
        offset = self.means.T @ coef - self.target_mean
        return self._centred_times(coef) - self.cross + self.means * offset

    def loss(self, coef: Floats, gradient: Floats) -> Floats:
        return super().loss(coef, self._centred(gradient)) + gradient[-1] ** 2 / 2

    def kkt_violation(self, coef: Floats, gradient: Floats) -> Floats:
        """Judged on the centred columns: beside a large mean, the raw gradient is small far from the minimum."""
        centred = self._centred(gradient)
        centred[-1] = gradient[-1]
        return super().kkt_violation(coef, centred)

    def _centred_times(self, coef: Floats) -> Floats:
        return np.vstack([super().times(coef[:-1]), np.zeros(coef.shape[1])])

    def _centred(self, gradient: Floats) -> Floats:
        return gradient - self.means * gradient[-1]

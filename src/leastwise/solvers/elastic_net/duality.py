"""The duality gap of the elastic net, as scikit-learn reports it."""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.problem import Problem


def duality_gap(
    problem: Problem, coef: Floats, alpha: float, l1_ratio: float, mean_square_error: float, positive: bool
) -> float:
    """A bound on how far the objective at `coef` is above its minimum; with no penalty, the gradient's squared norm.

    Every penalty factor is 1, and `positive` bounds the coefficients below by 0. The dual point is the residual r,
    shrunk until it is feasible. With g = c - Gb, r'Wy is mean_square_error + b'g.
    """
    l1 = alpha * l1_ratio
    l2 = alpha * (1 - l1_ratio)
    gradient = problem.cross - problem.times(coef) - l2 * coef
    feasible = np.maximum(gradient, 0.0) if positive else np.abs(gradient)
    if not l1:
        projected = np.where(coef > 0, gradient, feasible)
        return float(projected @ projected / (2 * l2 or 1.0))
    shrink = l1 / max(feasible.max(), l1)
    smooth = (mean_square_error + l2 * coef @ coef) / 2
    gap = (1 - shrink) ** 2 * smooth + l1 * np.abs(coef).sum() - shrink * coef @ gradient
    return max(float(gap), 0.0)

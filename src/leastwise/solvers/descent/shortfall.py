"""Whether descent that met its tolerance is near the minimum, which a small gradient alone does not show."""

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.descent.objective import PenalisedLoss

GAP = 1e-4
"""The share of the objective by which a run that reports success may miss its minimum."""


def flat_columns(objective: PenalisedLoss, coef: Floats, gradient: Floats, curvature: float) -> Bools:
    """By column and alpha, where the penalty does not bound the gap: l2 is slight, and l1 near the KKT violation."""
    violation = objective.kkt_violation(coef, gradient) * np.sqrt(objective.diagonal)
    slight = (violation >= GAP / 2 * objective.l1) & (objective.l2 < curvature * objective.diagonal)
    return slight & (objective.low < objective.high)


def above_minimum(reached: Floats, least: Floats, spread: float, tol: float | None) -> str | None:
    """The warning for objectives that are too far above those of a direct solver."""
    tol = tol or 0.0
    short = np.flatnonzero(reached - least > max(tol, GAP) * least + max(tol**2, 1e-12) * spread)
    if not len(short):
        return None
    return (
        f"Gradient descent met tol at an objective of {reached[short[-1]]:.6g}, but the minimum is "
        f"{max(least[short[-1]], 0.0):.6g}. The columns are nearly dependent: use a larger alpha, or leave out solver."
    )

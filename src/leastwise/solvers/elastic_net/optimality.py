"""The elastic net's Karush-Kuhn-Tucker (KKT) conditions, one coefficient at a time.

Throughout this package the `gradient` is g = c - Gb, which points downhill, and each column has

    l1 = alpha * l1_ratio * factor,    l2 = alpha * (1 - l1_ratio) * factor,    sd = sqrt(G_jj)

A coefficient's KKT violation is the slope at which the objective falls as it moves the better way that its bounds
allow. b is optimal when every violation is 0. The solvers accept

    |violation_j| <= TOLERANCE * (l1_j + l2_j |b_j|) + ROUNDING * sd_j * (sqrt(spread) + sum_k sd_k |b_k|)

An answer is then exact for penalty factors within TOLERANCE of those given, and moments within rounding of those given.
Neither term depends on the units of a column or of the target. The *KKT ratio* is the largest left side over its right
side, so a solver stops when that is at most 1.
"""

from typing import TypeVar

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.jit import fast_kernel

TOLERANCE = 1e-9
ROUNDING = 2 * EPS
ACCEPTABLE = 100.0
"""A solver that runs out of steps within this KKT ratio still has the digits that are promised."""

Values = TypeVar("Values", float, Floats)


@fast_kernel
def kkt_violation(gradient: float, coef: float, l1: float, l2: float, low: float, high: float) -> float:
    """Positive when raising the coefficient lowers the objective, negative when lowering it does, otherwise 0."""
    smooth = gradient - l2 * coef
    up = smooth - (l1 if coef >= 0 else -l1)
    down = smooth + (l1 if coef <= 0 else -l1)
    return (up if (up > 0) & (coef < high) else 0.0) + (down if (down < 0) & (coef > low) else 0.0)


def kkt_violations(
    gradient: Floats, coef: Floats, l1: Floats, low: Floats, high: Floats, margin: Floats | float = 0.0
) -> Floats:
    """`kkt_violation` for arrays, where the gradient includes the ridge's and may be off by `margin` either way."""
    up = np.where(coef < high, gradient + margin - np.where(coef >= 0, l1, -l1), 0.0)
    down = np.where(coef > low, gradient - margin + np.where(coef <= 0, l1, -l1), 0.0)
    return np.where(up > 0, up, np.minimum(down, 0.0))


def kkt_tolerances(slope: Values, sd: Values, magnitude: float) -> Values:
    """The right side of the stopping rule. `slope` is its first bracket, and `magnitude` its last."""
    return TOLERANCE * slope + ROUNDING * magnitude * sd


kkt_tolerance = fast_kernel(kkt_tolerances)


@fast_kernel
def coordinate_minimum(
    gradient: float, coef: float, curvature: float, l1: float, l2: float, low: float, high: float
) -> float:
    """The best value of one coefficient with the others held: soft-threshold, then clip."""
    target = gradient + curvature * coef
    value = 0.0
    if target > l1:
        value = (target - l1) / (curvature + l2)
    elif target < -l1:
        value = (target + l1) / (curvature + l2)
    return min(max(value, low), high)


def shortfall(ratio: float) -> str | None:
    """The warning for a path whose worst KKT ratio was `ratio`, if it needs one."""
    if ratio <= ACCEPTABLE:
        return None
    return (
        f"The penalised fit stopped with its optimality conditions met to {ratio * TOLERANCE:.1e}, short of "
        f"{ACCEPTABLE * TOLERANCE:.0e}. The columns are nearly dependent: use a larger alpha or a smaller l1_ratio."
    )

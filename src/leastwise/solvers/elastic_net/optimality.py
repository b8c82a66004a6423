"""The elastic net's optimality conditions, one coefficient at a time.

With the gradient g = c - Gb, l1 = alpha * l1_ratio * factor and l2 = alpha * (1 - l1_ratio) * factor, a coefficient's
*pull* is the slope at which the objective falls as it moves the better way that its bounds allow. b is optimal when
every pull is 0. The solvers accept

    |pull_j| <= TOLERANCE * (l1_j + l2_j |b_j|) + ROUNDING * sd_j * (sqrt(spread) + sum_k sd_k |b_k|)

with sd = sqrt(diag G). An answer is then exact for penalty factors within TOLERANCE of those given, and moments within
rounding of those given. Neither term depends on the units of a column or of the target.
"""

from typing import Any

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.jit import fast_kernel

TOLERANCE = 1e-9
ROUNDING = 2 * EPS
GRACE = 100.0
"""A solver that runs out of steps within this multiple of the allowance still has the digits that are promised."""


@fast_kernel
def pull(gradient: float, coef: float, l1: float, l2: float, low: float, high: float) -> float:
    """Positive when raising the coefficient lowers the objective, negative when lowering it does, otherwise 0."""
    smooth = gradient - l2 * coef
    up = smooth - (l1 if coef >= 0 else -l1)
    down = smooth + (l1 if coef <= 0 else -l1)
    return (up if (up > 0) & (coef < high) else 0.0) + (down if (down < 0) & (coef > low) else 0.0)


def pulls(gradient: Floats, coef: Floats, l1: Floats, low: Floats, high: Floats, margin: Any = 0.0) -> Floats:
    """`pull` for arrays, where the gradient includes the ridge's and may be off by `margin` either way."""
    up = np.where(coef < high, gradient + margin - np.where(coef >= 0, l1, -l1), 0.0)
    down = np.where(coef > low, gradient - margin + np.where(coef <= 0, l1, -l1), 0.0)
    return np.where(up > 0, up, np.minimum(down, 0.0))


def allowed_pull(l1: Any, ridge: Any, sd: Any, size: float, tolerance: float) -> Any:
    """The right side of the stopping rule, for numbers or arrays. `ridge` is l2 |b|, and `size` is the last bracket."""
    return tolerance * (l1 + ridge) + ROUNDING * size * sd


allowance = fast_kernel(allowed_pull)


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
    return low if value < low else high if value > high else value


def trend(alphas: Floats, index: int) -> float:
    """The step to `alphas[index]` as a multiple of the step before it, within reason."""
    if index < 2:
        return float(alphas[1] / alphas[0]) if alphas[0] > 0 else 0.0
    before = alphas[index - 2] - alphas[index - 1]
    return min(float((alphas[index - 1] - alphas[index]) / before), 2.0) if before > 0 else 0.0


def shortfall(excess: float) -> str | None:
    """The warning for a path whose worst pull was `excess` times its allowance, if it needs one."""
    if excess <= GRACE:
        return None
    return (
        f"The penalised fit stopped with its optimality conditions met to {excess * TOLERANCE:.1e}, short of "
        f"{GRACE * TOLERANCE:.0e}. The columns are nearly dependent: use a larger alpha or a smaller l1_ratio."
    )

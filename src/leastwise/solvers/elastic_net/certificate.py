"""Whether an elastic net solution that passed the rule in `optimality` is really near the minimum.

That rule forgives each gradient its rounding, which grows with the coefficients. It does no harm in a column whose l1
is far above the rounding, since the answer is then exact for a penalty that close, nor in one whose ridge supplies
curvature. In the other columns the objective may be rounding^2 / eigenvalue above its minimum. So those
that are free, or that rounding alone may be holding at 0 or a bound, must be well conditioned.
"""

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.direct.conditioning import Dependence, dependence
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE, ROUNDING, TOLERANCE, kkt_violations
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

SHARP = ACCEPTABLE * TOLERANCE
"""The share of its l1 that a column's rounding may be."""
EXACT_FIT = 1e-24
"""A share of the target's variance that leaves an unpenalised loss nothing to gain."""
CANCELLATION = 100.0
"""Standardised coefficients this many times the target's sd have run along a direction that is not quite null."""


def uncertain(
    problem: Gram | RowProblem, path: Path, alphas: Floats, l1_ratio: float, penalty: Penalty
) -> Bools | None:
    """Which of the descending `alphas` double precision cannot vouch for, or None if plainly none.

    The bounds hold all-zero columns at 0.
    """
    if not len(alphas) or not len(penalty.factor):
        return None
    sd = np.sqrt(np.abs(problem.diagonal))
    target_sd = max(problem.spread, 0.0) ** 0.5
    rounding = ROUNDING * (target_sd + sd[path.support] @ np.abs(path.coef))  # of a gradient, per unit of sd
    if SHARP * alphas[-1] * l1_ratio * penalty.factor.min() >= rounding.max() * sd.max():  # the usual case
        return None
    doubtful = np.zeros(len(alphas), bool)
    verdicts = {}
    movable = penalty.low < penalty.high
    for index, alpha in enumerate(alphas):
        l1 = alpha * l1_ratio * penalty.factor
        l2 = alpha * (1 - l1_ratio) * penalty.factor
        suspect = (SHARP * l1 < rounding[index] * sd) & (l2 < CHOLESKY_LIMIT * problem.diagonal) & movable
        if not suspect.any():
            continue
        coef = path.take([index]).dense(len(sd))[:, 0]
        if (
            not alpha
            and isinstance(problem, RowProblem)
            and problem.loss(coef[:, None])[0] <= EXACT_FIT * problem.spread
        ):
            continue
        held = ((coef == 0) & (l1 > 0)) | (coef == penalty.low) | (coef == penalty.high)
        if (suspect & held).any():
            gradient = problem.cross - problem.times(coef) - l2 * coef
            margin = ACCEPTABLE * rounding[index] * sd
            suspect &= ~held | (kkt_violations(gradient, coef, l1, penalty.low, penalty.high, margin) != 0)
        if not len(columns := np.flatnonzero(suspect)):
            continue
        if (key := columns.tobytes()) not in verdicts:
            verdicts[key] = dependence(problem, columns)
        if verdicts[key] is Dependence.EXACT:  # harmless, unless a penalty decides the null directions
            ran_off = np.linalg.norm((sd * coef)[columns]) > CANCELLATION * target_sd
            doubtful[index] = ran_off or (l1 + l2)[columns].any()
        else:
            doubtful[index] = verdicts[key] is Dependence.NEAR
    return doubtful

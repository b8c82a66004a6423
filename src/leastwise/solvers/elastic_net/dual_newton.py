"""The elastic net on dense columns, when more of them are non-zero than there are rows.

Minimises |y - Ab|^2 / 2 + sum(l1 |b| + l2 b^2 / 2) within bounds, where every l2 is positive, and stops by the rule in
`optimality`. The residual r determines the coefficients, b(r) = clip(soft_threshold(A'r, l1) / l2), so it is enough
to solve the n equations r + A b(r) = y. They are the gradient of a convex function and piecewise linear, with Jacobian
I + A_F diag(1 / l2) A_F' on the free columns F, so Newton's method ends in a few steps of order n.
"""

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.runtime.blas import lapack
from leastwise.solvers.elastic_net.optimality import kkt_tolerances
from leastwise.solvers.problem import Penalty

STEPS = 50


def dual_path(
    dense: Floats, target: Floats, sd: Floats, alphas: Floats, l1_ratio: float, penalty: Penalty, guess: Floats
) -> tuple[Floats, float]:
    """The coefficients, a row for each alpha, and the worst KKT ratio. `dense` is A'."""
    newton = _DualNewton(dense, target, sd, penalty)
    coefs = np.empty((len(alphas), len(dense)))
    worst = 0.0
    residual = target - guess @ dense
    for index, alpha in enumerate(alphas):
        coefs[index], residual, ratio = newton.solve(alpha * l1_ratio, alpha * (1 - l1_ratio), residual)
        worst = max(worst, ratio)
    return coefs, worst


class _DualNewton:
    def __init__(self, dense: Floats, target: Floats, sd: Floats, penalty: Penalty) -> None:
        self.dense = dense
        self.target = target
        self.sd = sd
        self.penalty = penalty
        self.free = np.zeros(len(dense), bool)
        self.kernel = np.zeros((len(target), len(target)))  # A_F diag(1 / factor) A_F'

    def solve(self, l1: float, l2: float, residual: Floats) -> tuple[Floats, Floats, float]:
        dense = self.dense
        factor = self.penalty.factor
        order = len(residual)
        gradient = dense @ residual
        coef = self._coef(gradient, l1, l2)
        for step in range(STEPS + 1):
            error = self.target - residual - coef @ dense
            changed = self._follow(coef)
            if step == STEPS or not changed:
                # b(r) is optimal for the gradient A'r, and the true gradient differs from that by A' error.
                magnitude = float(np.linalg.norm(self.target) + self.sd @ np.abs(coef))
                allowed = kkt_tolerances(l1 * factor + l2 * factor * np.abs(coef), self.sd, magnitude)
                ratio = float(np.max(np.abs(dense @ error) / allowed))
                if step == STEPS or ratio <= 1:
                    break
            jacobian = self.kernel / l2
            direction = error.copy()
            jacobian.flat[:: order + 1] += 1
            if lapack("dposv", "L", order, 1, jacobian, order, direction, order):
                return coef, residual, np.inf
            change = dense @ direction
            # The convex function's slope along the line rises from `initial`. Secants shorten a step that overshoots.
            initial = -(error @ direction)
            length = 1.0
            for _ in range(STEPS):
                moved = self._coef(gradient + length * change, l1, l2)
                slope = initial + length * (direction @ direction) + (moved - coef) @ change
                if not slope > -0.1 * initial > 0:
                    break
                length *= max(float(initial / (initial - slope)), 0.2)
            residual = residual + length * direction
            gradient = gradient + length * change
            coef = self._coef(gradient, l1, l2)
        return coef, residual, ratio

    def _coef(self, gradient: Floats, l1: float, l2: float) -> Floats:
        penalty = self.penalty
        scaled = gradient / penalty.factor
        return np.clip((scaled - np.clip(scaled, -l1, l1)) / l2, penalty.low, penalty.high)

    def _follow(self, coef: Floats) -> bool:
        """Bring the kernel up to date with the free columns, and say whether they changed."""
        free = (coef != 0) & (self.penalty.low < coef) & (coef < self.penalty.high)
        changed = free != self.free
        for columns, combine in ((changed & free, np.add), (changed & ~free, np.subtract)):
            if columns.any():
                part = self.dense[columns]
                part /= np.sqrt(self.penalty.factor[columns, None])
                combine(self.kernel, part.T @ part, out=self.kernel)
        self.free = free
        return bool(changed.any())

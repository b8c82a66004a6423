"""Steps for a smooth objective: a Cholesky factor of one Hessian, corrected by the steps since (L-BFGS).

Besides sparing factorisations, the corrections supply the curvature that Fisher's information misses. Without them
the steps for an inverse Gaussian fit can overshoot for ever.
"""

import numpy as np
from scipy.linalg.lapack import dpotrs

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.blas import lapack

MEMORY = 8


class SecantSteps:
    """On the `free` columns of `hessian` + diag(`ridge`)."""

    def __init__(self, hessian: Floats, ridge: Floats, free: Ints) -> None:
        self.free = free
        self.ridge = ridge
        size = len(free)
        self.factor = hessian.take(free, 0).take(free, 1)
        self.factor.flat[:: size + 1] = self.factor.diagonal() * (1 + 16 * EPS) + ridge[free]
        self.definite = size > 0 and not lapack("dpotrf", "L", size, self.factor, size)
        self._pairs: list[tuple[Floats, Floats, float]] = []
        self._last: tuple[Floats, Floats] | None = None

    def step(self, coef: Floats, gradient: Floats) -> Floats:
        """`gradient` is the loss's, downhill."""
        point = coef[self.free]
        slope = (gradient - self.ridge * coef)[self.free]
        if self._last is not None:
            moved = point - self._last[0]
            change = self._last[1] - slope
            if moved @ change > 0:
                self._pairs = [*self._pairs[1 - MEMORY :], (moved, change, float(moved @ change))]
        self._last = (point, slope)
        direction = slope.copy()
        shares = []
        for moved, change, curvature in reversed(self._pairs):
            shares.append(moved @ direction / curvature)
            direction -= shares[-1] * change
        direction = dpotrs(self.factor.T, direction, lower=1)[0]
        for (moved, change, curvature), share in zip(self._pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / curvature) * moved
        step = np.zeros(len(coef))
        step[self.free] = direction
        return step

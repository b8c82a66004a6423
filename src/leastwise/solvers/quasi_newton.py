"""The objective of `newton.py` by SciPy's L-BFGS-B, where there are too many coefficients for a Hessian.

Under a lasso penalty each coefficient is the difference of two that are not negative, which makes the objective smooth.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.newton import PATH_TOLERANCE, Likelihood
from leastwise.solvers.problem import Penalty

MOST_STEPS = 20_000


class QuasiNewtonPath:
    """Like a `NewtonPath`. `diagonal` is roughly that of each problem's Hessian, and only scales the steps."""

    def __init__(
        self, likelihood: Likelihood, penalties: Sequence[Penalty], l1_ratio: float, start: Floats, diagonal: Floats
    ) -> None:
        self.likelihood = likelihood
        self.penalties = penalties
        self.l1_ratio = l1_ratio
        self.coef = start
        self.diagonal = diagonal
        self.separated, self.stalled = np.zeros((2, len(start)), dtype=bool)

    def follow(self, alphas: Floats, tolerance: float) -> Floats:
        goal = 1e-4 if tolerance >= PATH_TOLERANCE else 1e-8
        return np.array([[self._solve(place, alpha, goal) for alpha in alphas] for place in range(len(self.coef))])

    def _solve(self, problem: int, alpha: float, goal: float) -> Floats:
        from scipy.optimize import Bounds, minimize

        penalty = self.penalties[problem]
        l1, l2 = alpha * self.l1_ratio * penalty.factor, alpha * (1 - self.l1_ratio) * penalty.factor
        scale = np.maximum(self.diagonal[problem] + l2, 1e-300) ** -0.5
        signs = np.array([[1.0], [-1.0]][: 2 if self.l1_ratio else 1])
        least = 0.0 if self.l1_ratio else -np.inf
        low, high = np.sort([signs * penalty.low, signs * penalty.high], axis=0).clip(least) / scale
        live = np.arange(len(self.coef))[:, None] == problem

        def objective(flat: Floats) -> tuple[float, Floats]:
            parts = flat.reshape(len(signs), -1) * scale
            coef = self.coef[problem] = (signs * parts).sum(axis=0)
            (loss,), (downhill,) = self.likelihood.scores(self.coef[:, None], live)
            slopes = (signs * (l2 * coef - downhill) + l1) * scale
            return loss + (parts @ l1).sum() + l2 @ coef**2 / 2, slopes.ravel()

        start = (signs * self.coef[problem] / scale).clip(low, high).ravel()
        options = {"gtol": goal, "ftol": 0.0, "maxiter": MOST_STEPS, "maxfun": MOST_STEPS}
        bounds = Bounds(low.ravel(), high.ravel())
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        self.stalled[problem] |= found.nfev >= MOST_STEPS
        return (signs * found.x.reshape(len(signs), -1) * scale).sum(axis=0)

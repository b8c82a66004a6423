"""Newton steps on Hessians that are held as matrices, by the elastic net's solver."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.direct.secant import SecantSteps
from leastwise.solvers.elastic_net.active_set import quadratic_path
from leastwise.solvers.problem import Penalty

LARGE = 100
"""From this many columns, the problems are worth solving on threads."""


def _times(coefs: Floats, matrix: Floats) -> Floats:
    """Reads only the rows of the matrix that some coefficient needs."""
    used = coefs.any(axis=0)
    return coefs[:, used] @ matrix[used]


class Quadratics:
    """The part of a `Likelihood` that takes steps. A subclass fills the `hessians`."""

    def __init__(self, penalties: Sequence[Penalty], l1_ratio: float) -> None:
        self.penalties = penalties
        self.l1_ratio = l1_ratio
        self.size = len(penalties[0].factor)
        self.weights = np.ones(len(penalties))
        self.secants: dict[int, tuple[float, SecantSteps]] = {}
        """For each problem, an alpha and its steps. Renewing a Hessian must remove its entry."""

    @cached_property
    def hessians(self) -> Floats:
        return np.empty((len(self.penalties), self.size, self.size))

    def _smooth(self, problem: int, alpha: float) -> SecantSteps | None:
        """None if a coefficient has a bound, other than being held at 0, or if the Hessian is singular."""
        penalty = self.penalties[problem]
        free = np.flatnonzero((penalty.low != 0) | (penalty.high != 0))
        if penalty.take(free).bounded:
            return None
        if self.secants.get(problem, (None,))[0] != alpha:
            self.secants[problem] = alpha, SecantSteps(self.hessians[problem], alpha * penalty.factor, free)
        secants = self.secants[problem][1]
        return secants if secants.definite else None

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        ends = coef.copy()
        slopes = gradient.copy()
        size = coef.shape[2]

        def run(problem: int) -> None:
            if len(alphas) == 1 and not self.l1_ratio and (secants := self._smooth(problem, alphas[0])):
                ends[problem, 0] += secants.step(coef[problem, 0], gradient[problem, 0])
                slopes[problem, 0, secants.free] = (secants.ridge * ends[problem, 0])[secants.free]
                return
            at = np.flatnonzero(live[problem])
            matrix = self.hessians[problem]
            starts = coef[problem, at]
            crosses = gradient[problem, at] + _times(starts, matrix)
            ends[problem, at], _ = quadratic_path(
                matrix, crosses, self.weights[problem], alphas[at], self.l1_ratio, self.penalties[problem], starts[0]
            )
            slopes[problem, at] = crosses - _times(ends[problem, at], matrix)

        in_parallel(run, np.flatnonzero(live.any(axis=1)).tolist(), 30.0 * live.sum() * size**2 * (size >= LARGE))
        return ends, slopes

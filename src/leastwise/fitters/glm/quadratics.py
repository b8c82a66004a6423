"""Newton steps on Hessians that are held as matrices, by the elastic net's solver."""

from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.elastic_net.active_set import quadratic_path
from leastwise.solvers.problem import Penalty

LARGE = 100
"""From this many columns, each problem is a task of its own."""


class Quadratics:
    """The part of a `Likelihood` that takes steps. A subclass fills the `hessians`."""

    def __init__(self, penalties: Sequence[Penalty], l1_ratio: float) -> None:
        self.penalties, self.l1_ratio, size = penalties, l1_ratio, len(penalties[0].factor)
        self.hessians, self.weights = np.empty((len(penalties), size, size)), np.ones(len(penalties))

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        ends, slopes, (count, size, _) = coef.copy(), gradient.copy(), self.hessians.shape

        def run(some: slice) -> None:
            crosses = gradient[some] + coef[some] @ self.hessians[some]
            for problem, cross in enumerate(crosses, some.start):
                if len(at := live[problem].nonzero()[0]):
                    matrix, penalty, start = self.hessians[problem], self.penalties[problem], coef[problem, at[0]]
                    given = cross[at], self.weights[problem], alphas[at], self.l1_ratio, penalty, start
                    ends[problem, at] = quadratic_path(matrix, *given)[0]
            slopes[some] -= (ends[some] - coef[some]) @ self.hessians[some]

        parts = [slice(first, first + 1) for first in np.flatnonzero(live.any(axis=1)).tolist()]
        in_parallel(run, parts if size >= LARGE else [slice(0, count)], 30.0 * live.sum() * size**2 * (size >= LARGE))
        return ends, slopes

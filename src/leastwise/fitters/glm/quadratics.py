"""Newton steps on Hessians that are held as matrices, by the elastic net's solver."""

from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.direct.secant import SecantSteps
from leastwise.solvers.elastic_net.active_set import gradients_at, quadratic_path
from leastwise.solvers.problem import Penalty

LARGE = 100
"""From this many columns, each problem is a task of its own."""


class Quadratics:
    """The part of a `Likelihood` that takes steps. A subclass fills the `hessians`."""

    def __init__(self, penalties: Sequence[Penalty], l1_ratio: float) -> None:
        self.penalties, self.l1_ratio, size = penalties, l1_ratio, len(penalties[0].factor)
        self.hessians, self.weights = np.empty((len(penalties), size, size)), np.ones(len(penalties))
        self.secants: dict[int, tuple[float, SecantSteps | None]] = {}
        """For each problem, an alpha and its steps. Renewing a Hessian removes them."""

    def _smooth(self, problem: int, alpha: float) -> SecantSteps | None:
        """If the objective has no corner and no bound, but for columns that are held at 0."""
        if self.secants.get(problem, (None,))[0] != alpha:
            penalty, steps = self.penalties[problem], None
            free = np.flatnonzero((penalty.low != 0) | (penalty.high != 0))
            if not penalty.take(free).bounded:
                steps = SecantSteps(self.hessians[problem], alpha * penalty.factor, free)
            self.secants[problem] = alpha, steps if steps and steps.definite else None
        return self.secants[problem][1]

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        ends, slopes, (count, size, _) = coef.copy(), gradient.copy(), self.hessians.shape

        def run(some: slice) -> None:
            problems = (some.start + np.flatnonzero(live[some].any(axis=1))).tolist()
            smooth = [
                self._smooth(problem, alphas[0]) for problem in problems if len(alphas) == 1 and not self.l1_ratio
            ]
            if smooth and all(smooth):
                for problem, secants in zip(problems, filter(None, smooth), strict=True):
                    ends[problem, 0] += secants.step(coef[problem, 0], gradient[problem, 0])
                    slopes[problem, 0, secants.free] = (secants.ridge * ends[problem, 0])[secants.free]
                return
            for problem in problems:
                at, matrix, room = live[problem].nonzero()[0], self.hessians[problem], np.empty(size, np.uintp)
                starts, (crosses, found) = coef[problem, at], np.empty((2, len(at), size))
                gradients_at(matrix, gradient[problem, at], -starts, crosses, room)
                given = self.weights[problem], alphas[at], self.l1_ratio, self.penalties[problem], starts[0]
                ends[problem, at] = solutions = quadratic_path(matrix, crosses, *given)[0]
                gradients_at(matrix, crosses, solutions, found, room)
                slopes[problem, at] = found

        parts = [slice(first, first + 1) for first in np.flatnonzero(live.any(axis=1)).tolist()]
        in_parallel(run, parts if size >= LARGE else [slice(0, count)], 30.0 * live.sum() * size**2 * (size >= LARGE))
        return ends, slopes

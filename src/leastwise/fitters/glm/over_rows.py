"""A GLM's path on one fold of rows held in memory. A working set keeps a wide problem small."""

from dataclasses import replace

import numpy as np

from leastwise.fitters.glm.kernels import LOSS
from leastwise.fitters.glm.row_likelihoods import EliminatedLikelihood, Outcomes, RowLikelihood, SweptLikelihood
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.elastic_net.eliminated import eliminable_levels
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE
from leastwise.solvers.elastic_net.working_set import GRAM_PREFERRED, WorkingSet, rows_path
from leastwise.solvers.newton import NewtonPath
from leastwise.solvers.problem import Path, Penalty
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.problem import RowProblem

NEARER = 0.9
"""Gradients are forecast less well than those of squared loss, so the working set takes in more."""
SWEEPS = 7_000
"""Sweeping sparse columns costs about this much for each entry, where their Hessian costs 1 for each of columns^3."""


class RowNewton(WorkingSet):
    """Follows one fold's path, and can be continued. It solves the working set for `rows_path`."""

    def __init__(
        self, rows: RowProblem, outcomes: Outcomes, penalty: Penalty, l1_ratio: float, intercept: float
    ) -> None:
        super().__init__(rows, penalty, l1_ratio)
        self.outcomes = outcomes
        self.intercept = intercept
        self.tolerance = 0.0
        self.coef = np.clip(0.0, penalty.low, penalty.high)
        self.intercepts: dict[float, float] = {}
        self.separated = self.stalled = False
        is_tall_and_sparse = rows.store.sparse is not None and rows.store.columns < len(rows.used)
        self._small = None if l1_ratio or penalty.bounded or is_tall_and_sparse else compress(rows, penalty.factor)
        self._levels = None if self._small else eliminable_levels(rows, penalty)
        self._path: NewtonPath | None = None
        self._residuals = np.empty((0, 0))

    def follow(self, alphas: Floats, tolerance: float) -> tuple[Path, Floats]:
        """The slopes, and the intercepts."""
        self.tolerance = tolerance
        if self._small is not None:
            return self._compressed(alphas)
        if self._levels is not None:
            return self._eliminated(alphas, self._levels)
        path = rows_path(self.rows, alphas, self.l1_ratio, self.penalty, self.coef, self)
        self.coef = path.take([-1]).dense(len(self.coef))[:, 0]
        return replace(path, warning=None), np.array([self.intercepts[alpha] for alpha in alphas.tolist()])

    def _compressed(self, alphas: Floats) -> tuple[Path, Floats]:
        small = self._small
        assert small is not None
        if self._path is None:
            dense = np.vstack([self.rows.block(small.kept).array().T, (small.vectors * np.sqrt(small.values)).T])
            self.block = ColumnBlock(np.arange(len(dense)), dense, None, np.empty(0), self.rows.root)
            unbounded = np.full(len(dense), np.inf)
            self._path = self._new_path(Penalty(small.factor, -unbounded, unbounded), np.zeros(len(dense)))
        coefs = self._follow(self._path, alphas)
        support = np.flatnonzero(self.rows.diagonal > 0)
        return Path(support, small.lift(self.rows, coefs[:, :-1].T)[support]), coefs[:, -1]

    def _eliminated(self, alphas: Floats, levels: Ints) -> tuple[Path, Floats]:
        if self._path is None:
            self.block = self.rows.block(np.append(self.rows.live_except(levels), levels))
            self._path = self._new_path(self.penalty.take(self.block.columns), self.coef[self.block.columns])
        coefs = self._follow(self._path, alphas)
        return Path.trimmed(Path(self.block.columns, coefs.T[:-1]).dense(len(self.coef))), coefs[:, -1]

    def _likelihood(self, penalty: Penalty) -> RowLikelihood:
        block = self.block
        size = len(self.block.columns)
        given = block, self.outcomes, penalty, self.l1_ratio
        if self._levels is not None:
            return EliminatedLikelihood(*given, len(self._levels))
        is_small = block.sparse is None or size**3 <= SWEEPS * (block.dense.size + block.sparse.nnz)
        return RowLikelihood(*given) if is_small and size <= GRAM_PREFERRED else SweptLikelihood(*given)

    def _new_path(self, penalty: Penalty, start: Floats) -> NewtonPath:
        penalty = penalty.with_free_column(np.inf if self.outcomes.has_intercept else 0.0)
        likelihood = self._likelihood(penalty)
        start = np.append(start, self.intercept)
        sizes = np.append(np.ones(len(start) - 1), 0.0)
        return NewtonPath(likelihood, [penalty], self.l1_ratio, start[None], sizes[None])

    def _follow(self, path: NewtonPath, alphas: Floats) -> Floats:
        (coefs,) = path.follow(alphas, self.tolerance)
        self.separated = self.separated or path.separated[0]
        self.stalled = self.stalled or path.stalled[0]
        return coefs

    def hold(self, required: Bools, scores: Floats, threshold: float) -> None:
        super().hold(required, scores, NEARER * threshold)

    def gradient(self, coef: Floats) -> Floats:
        eta = self.rows.fitted(coef) / self.rows.root + self.intercept
        return self.rows.correlate(self.outcomes.values(LOSS, eta[None])[0][0] * self.rows.root)

    def solve(self, run: Floats, start: Floats) -> tuple[Floats, float]:
        self.intercept = self.intercepts.get(run[0], self.intercept)
        coefs = self._follow(self._new_path(self.penalty.take(self.block.columns), start), run)
        self.intercepts |= zip(run.tolist(), coefs[:, -1].tolist(), strict=True)
        self.intercept = coefs[-1, -1]
        eta = self.block.fitted(coefs[:, :-1]) / self.block.root + coefs[:, -1:]
        self._residuals = self.outcomes.values(LOSS, eta)[0] * self.block.root
        return coefs[:, :-1], ACCEPTABLE

    def residuals(self, coefs: Floats) -> Floats:
        return self._residuals

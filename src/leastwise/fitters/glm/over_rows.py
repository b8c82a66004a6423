"""The likelihood of one fold of rows held in memory. A working set keeps a wide problem small."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.fitters.glm.blocks import movement
from leastwise.fitters.glm.kernels import CURVATURE, LOSS, row_values
from leastwise.fitters.glm.quadratics import Quadratics
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.elastic_net.coordinate_descent import descent_path
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE
from leastwise.solvers.elastic_net.working_set import GRAM_PREFERRED, PATIENCE, WorkingSet, rows_path
from leastwise.solvers.newton import NewtonPath
from leastwise.solvers.problem import Path, Penalty
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.problem import RowProblem

NEARER = 0.9
"""Gradients are forecast less well than those of squared loss, so the working set takes in more."""
FORCING = 0.1
"""A step that is swept need only take its violations down to this share: the next one has other weights."""


class Outcomes(NamedTuple):
    """Of a fold's training rows."""

    power: float
    target: Floats
    offsets: Floats
    least_losses: Floats
    has_intercept: bool

    def values(self, wanted: int, eta: Floats) -> tuple[Floats, Floats]:
        """The scores and the `wanted` values, for a fit in each row of `eta`, which has no offset yet."""
        eta, (scores, out) = eta + self.offsets, np.empty((2, *eta.shape))
        for place in range(len(eta)):
            row_values(self.power, wanted, self.target, eta[place], scores[place], out[place])
        return scores, out


class RowLikelihood(Quadratics):
    """On a block of columns A = sqrt(W) Z, and last the intercept. Without one, that is bounded to 0."""

    can_share, window = False, 2

    def __init__(self, block: ColumnBlock, outcomes: Outcomes, penalty: Penalty, l1_ratio: float) -> None:
        super().__init__([penalty], l1_ratio)
        self.block, self.outcomes, self.rows = block, outcomes, len(block.root)

    def eta(self, coef: Floats) -> Floats:
        return self.block.fitted(coef[:, :-1]) / self.block.root + coef[:, -1:]

    def _correlated(self, values: Floats) -> Floats:
        """[Z, 1]' W values, for each row of `values`."""
        weighted = values * self.block.root
        return np.column_stack([self.block.transposed_times(weighted.T).T, weighted @ self.block.root])

    def scores(self, coef: Floats, live: Bools) -> tuple[Floats, Floats]:
        scores, losses = self.outcomes.values(LOSS, self.eta(coef[live]))
        return (losses - self.outcomes.least_losses) @ self.block.root**2, self._correlated(scores)

    def renew(self, coef: Floats, problems: Bools, shared: bool) -> None:
        columns = np.vstack([self.block.dense, self.block.root])
        columns *= np.sqrt(self.outcomes.values(CURVATURE, self.eta(coef))[1])
        np.matmul(columns, columns.T, out=self.hessians[0])
        self.secants.clear()
        self.weights[0] = self.hessians[0, -1, -1]

    def movement(self, problem: int, step: Floats) -> tuple[float, float]:
        return movement(self.outcomes.power, self.outcomes.target, self.eta(step[None])[0])


class SweptLikelihood(RowLikelihood):
    """For sparse or very many columns: each step is a weighted least-squares problem, solved by coordinate descent."""

    window = 1

    def __init__(self, block: ColumnBlock, outcomes: Outcomes, penalty: Penalty, l1_ratio: float) -> None:
        self.block, self.outcomes, self.l1_ratio, self.weights = block, outcomes, l1_ratio, np.ones(1)
        self.penalty, self.rows = penalty.take(np.arange(len(block.columns))), len(block.root)
        self.squares = None if block.sparse is None else block.sparse.power(2).T

    def renew(self, coef: Floats, problems: Bools, shared: bool) -> None:
        """Every step takes its own weights."""

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        (scores,), (curvatures,) = self.outcomes.values(CURVATURE, self.eta(coef[0]))
        block, slopes, shares = self.block, coef[0, 0, :-1], self.block.root**2
        curvatures = np.maximum(curvatures, 1e-8 * (shares @ curvatures))
        weighted, means, diagonal = self._weighted(curvatures)
        target = block.root * scores / np.sqrt(curvatures) + weighted.fitted(slopes[None])[0]
        given = diagonal, alphas, self.l1_ratio, self.penalty, slopes, np.zeros(len(slopes)), PATIENCE, FORCING
        (moved,), _ = descent_path(weighted, target, *given)
        rise = (shares @ scores / self.weights[0] - means @ (moved - slopes)) * self.outcomes.has_intercept
        end = np.append(moved, coef[0, 0, -1] + rise)[None]
        return end[None], self._correlated(scores - curvatures * self.eta(end - coef[0]))[None]

    def _weighted(self, curvatures: Floats) -> tuple[ColumnBlock, Floats, Floats]:
        """The block under these further weights and about its means under them; those means; and its diagonal."""
        block, root, split = self.block, np.sqrt(curvatures), len(self.block.dense)
        self.weights[0] = weight = block.root**2 @ curvatures
        means = self._correlated(curvatures[None])[0, :-1] / weight * self.outcomes.has_intercept
        dense, mean = (
            (block.dense - np.outer(means[:split], block.root)) * root,
            (block.mean + means[split:]) * weight**0.5,
        )
        sparse, diagonal = block.sparse, np.einsum("ji,ji->j", dense, dense)
        if sparse is not None and self.squares is not None:
            sparse = type(sparse)((sparse.data * root[sparse.indices], sparse.indices, sparse.indptr), sparse.shape)
            diagonal = np.append(diagonal, self.squares @ curvatures - mean**2)
        return ColumnBlock(block.columns, dense, sparse, mean, block.root * root / weight**0.5), means, diagonal


class RowNewton(WorkingSet):
    """Follows one fold's path, and can be continued. It solves the working set for `rows_path`."""

    def __init__(
        self, rows: RowProblem, outcomes: Outcomes, penalty: Penalty, l1_ratio: float, intercept: float
    ) -> None:
        super().__init__(rows, penalty, l1_ratio)
        self.outcomes, self.intercept, self.tolerance = outcomes, intercept, 0.0
        self.coef = np.clip(0.0, penalty.low, penalty.high)
        self.intercepts: dict[float, float] = {}
        self.separated = self.stalled = False
        self._small = None if l1_ratio or penalty.bounded else compress(rows, penalty.factor)
        self._path: NewtonPath | None = None
        self._residuals, self._columns = np.empty((0, 0)), self.block.columns

    def follow(self, alphas: Floats, tolerance: float) -> tuple[Path, Floats]:
        """The slopes, and the intercepts."""
        self.tolerance = tolerance
        if self._small is not None:
            return self._compressed(alphas)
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
        coefs, support = self._follow(self._path, alphas), np.flatnonzero(self.rows.diagonal > 0)
        return Path(support, small.lift(self.rows, coefs[:, :-1].T)[support]), coefs[:, -1]

    def _new_path(self, penalty: Penalty, start: Floats) -> NewtonPath:
        block, penalty = self.block, penalty.with_free_column(np.inf if self.outcomes.has_intercept else 0.0)
        kind = RowLikelihood if block.sparse is None and len(start) <= GRAM_PREFERRED else SweptLikelihood
        likelihood, start = kind(block, self.outcomes, penalty, self.l1_ratio), np.append(start, self.intercept)
        sizes = np.append(np.ones(len(start) - 1), 0.0)
        return NewtonPath(likelihood, [penalty], self.l1_ratio, start[None], sizes[None])

    def _follow(self, path: NewtonPath, alphas: Floats) -> Floats:
        (coefs,) = path.follow(alphas, self.tolerance)
        self.separated, self.stalled = self.separated or path.separated[0], self.stalled or path.stalled[0]
        return coefs

    def hold(self, required: Bools, scores: Floats, threshold: float) -> None:
        super().hold(required, scores, NEARER * threshold)

    def _take(self, wanted: Bools, scores: Floats, active: int) -> None:
        self.block = self.rows.block(np.flatnonzero(wanted))

    def gradient(self, coef: Floats) -> Floats:
        eta = self.rows.fitted(coef) / self.rows.root + self.intercept
        return self.rows.correlate(self.outcomes.values(LOSS, eta[None])[0][0] * self.rows.root)

    def solve(self, run: Floats, start: Floats, slope: Floats) -> tuple[Floats, float]:
        columns, earlier = self.block.columns, self._path
        self.intercept = self.intercepts.get(run[0], self.intercept)
        self._path = path = self._new_path(self.penalty.take(columns), start)
        if earlier is not None and earlier.history[-1].alpha > run[0]:
            path.resume(earlier, partial(_renumbered, self._columns, columns, len(self.coef)))
        coefs, self._columns = self._follow(path, run), columns
        self.intercepts |= zip(run.tolist(), coefs[:, -1].tolist(), strict=True)
        self.intercept = coefs[-1, -1]
        eta = self.block.fitted(coefs[:, :-1]) / self.block.root + coefs[:, -1:]
        self._residuals = self.outcomes.values(LOSS, eta)[0] * self.block.root
        return coefs[:, :-1], ACCEPTABLE

    def residuals(self, coefs: Floats) -> Floats:
        return self._residuals


def _renumbered(old: Ints, new: Ints, count: int, values: Floats, unknown: Floats) -> Floats:
    """Values for the `old` columns and the intercept, as those for the `new` ones."""
    full = np.empty(count + 1)
    full[np.append(new, count)], full[np.append(old, count)] = unknown[0], values[0]
    return full[np.append(new, count)][None]

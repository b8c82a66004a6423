"""The likelihood of one fold of rows held in memory, with three ways of taking Newton's steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.fitters.glm.blocks import movement
from leastwise.fitters.glm.kernels import CURVATURE, LOSS, kernels_of
from leastwise.fitters.glm.quadratics import Quadratics
from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.direct.diagonal_block import DiagonalBlock
from leastwise.solvers.elastic_net.coordinate_descent import descent_path
from leastwise.solvers.elastic_net.eliminated import EliminatedNewton
from leastwise.solvers.elastic_net.working_set import PATIENCE
from leastwise.solvers.problem import Penalty
from leastwise.solvers.rows.block import ColumnBlock

FORCING = 0.1
"""A step that is swept need only take its violations down to this share: the next one has other weights."""


class Outcomes(NamedTuple):
    """Of a fold's training rows."""

    family: Family
    target: Floats
    offsets: Floats
    least_losses: Floats
    has_intercept: bool

    def values(self, wanted: int, eta: Floats) -> tuple[Floats, Floats]:
        """The scores and the `wanted` values, for a fit in each row of `eta`, which has no offset yet."""
        eta, (scores, out) = eta + self.offsets, np.empty((2, *eta.shape))
        row_values = kernels_of(self.family.formulas, self.family.link).row_values
        for place in range(len(eta)):
            row_values(self.family.parameter, wanted, self.target, eta[place], scores[place], out[place])
        return scores, out


class RowLikelihood(Quadratics):
    """On a block of columns A = sqrt(W) Z, and last the intercept. Without one, that is bounded to 0."""

    can_share = False
    window = 2

    def __init__(self, block: ColumnBlock, outcomes: Outcomes, penalty: Penalty, l1_ratio: float) -> None:
        super().__init__([penalty], l1_ratio)
        self.block = block
        self.outcomes = outcomes
        self.rows = len(block.root)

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
        hessian = self.hessians[0]
        self.secants.clear()
        weighted, means = self._weighted(self._working(coef)[1])
        np.outer(np.append(means, 1.0), np.append(means, 1.0) * self.weights[0], out=hessian)
        hessian[:-1, :-1] += weighted.gram()

    def _weighted(self, curvatures: Floats) -> tuple[ColumnBlock, Floats]:
        """The block under these further weights and about its means under them; and those means."""
        block = self.block
        root = np.sqrt(curvatures)
        split = len(self.block.dense)
        self.weights[0] = weight = block.root**2 @ curvatures
        means = self._correlated(curvatures[None])[0, :-1] / weight * self.outcomes.has_intercept
        dense = (block.dense - np.outer(means[:split], block.root)) * root
        sparse = block.sparse
        if sparse is not None:
            sparse = type(sparse)((sparse.data * root[sparse.indices], sparse.indices, sparse.indptr), sparse.shape)
        mean = (block.mean + means[split:]) * weight**0.5
        return ColumnBlock(block.columns, dense, sparse, mean, block.root * root / weight**0.5), means

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        """One fit's scores, and its curvatures with a floor."""
        (scores,), (curvatures,) = self.outcomes.values(CURVATURE, self.eta(coef))
        return scores, np.maximum(curvatures, 1e-8 * (self.block.root**2 @ curvatures))

    def movement(self, problem: int, step: Floats) -> tuple[float, float]:
        return movement(self.outcomes.family, self.outcomes.target, self.eta(step[None])[0])


class SweptLikelihood(RowLikelihood):
    """For sparse or very many columns: each step is a weighted least-squares problem, solved by coordinate descent."""

    window = 1

    def __init__(self, block: ColumnBlock, outcomes: Outcomes, penalty: Penalty, l1_ratio: float) -> None:
        self.block = block
        self.outcomes = outcomes
        self.l1_ratio = l1_ratio
        self.weights = np.ones(1)
        self.penalty = penalty.take(np.arange(len(block.columns)))
        self.rows = len(block.root)
        self.squares = None if block.sparse is None else block.sparse.power(2).T

    def renew(self, coef: Floats, problems: Bools, shared: bool) -> None:
        """Every step takes its own weights."""

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        scores, curvatures = self._working(coef[0])
        block = self.block
        slopes = coef[0, 0, :-1]
        shares = self.block.root**2
        weighted, means = self._weighted(curvatures)
        diagonal = np.einsum("ji,ji->j", weighted.dense, weighted.dense)
        if self.squares is not None:
            diagonal = np.append(diagonal, self.squares @ curvatures - weighted.mean**2)
        target = block.root * scores / np.sqrt(curvatures) + weighted.fitted(slopes[None])[0]
        target -= weighted.root * (weighted.root @ target) * self.outcomes.has_intercept  # as sparse sweeps assume
        (moved,), _ = descent_path(
            weighted, target, diagonal, alphas, self.l1_ratio, self.penalty, slopes, PATIENCE, FORCING
        )
        rise = (shares @ scores / self.weights[0] - means @ (moved - slopes)) * self.outcomes.has_intercept
        end = np.append(moved, coef[0, 0, -1] + rise)[None]
        return end[None], self._correlated(scores - curvatures * self.eta(end - coef[0]))[None]


class EliminatedLikelihood(SweptLikelihood):
    """For a block that ends in so many `levels` of one category. Its Hessian is held as cross-tables."""

    def __init__(self, block: ColumnBlock, outcomes: Outcomes, penalty: Penalty, l1_ratio: float, levels: int) -> None:
        super().__init__(block, outcomes, penalty, l1_ratio)
        self.levels = levels

    def renew(self, coef: Floats, problems: Bools, shared: bool) -> None:
        weighted, self.means = self._weighted(self._working(coef)[1])
        size = len(weighted.columns)
        others, own = replace(weighted, columns=np.arange(size)).split(self.levels)
        self.newton = EliminatedNewton(DiagonalBlock(own, others, size), self.penalty, self.weights[0])

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        newton = self.newton
        tables = self.newton.block
        slopes = coef[0, 0, :-1]
        mean_score = gradient[0, 0, -1] * self.outcomes.has_intercept
        cross = gradient[0, 0, :-1] - self.means * mean_score + tables.times(slopes)
        newton.begin(cross, slopes)
        if not alphas[0] or (levels := newton.solve(alphas[0], self.l1_ratio)) is None:
            return super().steps(alphas, coef, gradient, live)
        moved = tables.joined(levels, newton.coef)
        rise = mean_score / newton.spread - self.means @ (moved - slopes)
        end = np.append(moved, coef[0, 0, -1] + rise)
        slope = np.append(cross - tables.times(moved), 0.0)
        return end[None, None], slope[None, None]

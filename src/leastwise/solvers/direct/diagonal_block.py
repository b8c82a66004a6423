"""Ridge on rows where most columns are the levels of one category.

No two of those share a row, so their block of G is a diagonal D, and is eliminated exactly. With C their products with
the other columns R, each alpha leaves the small system R'R + alpha F_R - C' (D + alpha F)^-1 C. Sparse columns are not
centred, so an intercept joins R. Levels with equal D / F, as those with equal counts have, share one product C'C.
"""

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.direct.shifted import ShiftedSystem
from leastwise.solvers.problem import Path
from leastwise.solvers.rows.problem import RowProblem

LEAST_LEVELS, MOST_OTHERS = 500, 600
MOST_ENTRIES = 1 << 24


def disjoint_columns(rows: RowProblem, factor: Floats) -> Ints | None:
    """The levels to eliminate. None if that would not repay the trouble."""
    live = rows.diagonal > 0
    levels = np.arange(*rows.store.longest_disjoint_run)
    is_rare = (rows.centre[levels] * rows.inverse_scale[levels]) ** 2 <= 16 * rows.diagonal[levels]
    levels = levels[live[levels] & (factor[levels] > 0) & is_rare]
    others = np.count_nonzero(live) - len(levels)
    suits = len(levels) >= LEAST_LEVELS and others <= min(MOST_OTHERS, len(levels), MOST_ENTRIES / len(levels))
    return levels if suits else None


class DiagonalBlock:
    def __init__(self, rows: RowProblem, factor: Floats, levels: Ints) -> None:
        self.levels = rows.block(levels, np.where(factor > 0, factor, 1.0) ** -0.5)
        self.scale, sparse = factor[levels] ** -0.5, self.levels.sparse
        assert sparse is not None
        self.others = others = rows.block(np.setdiff1d(np.flatnonzero(rows.diagonal > 0), levels))
        self.diagonal = sparse.power(2).sum(axis=0)
        products, self.matrix, self.factor = [sparse.T @ others.dense.T], others.gram(), factor[others.columns]
        totals = sparse.T @ rows.root
        if others.sparse is not None:
            products.append((sparse.T @ others.sparse).toarray() - np.outer(totals, others.mean))
        if self.levels.mean.any():  # the other columns are centred, so the intercept is orthogonal to them
            products.append(totals[:, None])
            self.matrix, self.factor = np.pad(self.matrix, (0, 1)), np.append(self.factor, 0.0)
            self.matrix[-1, -1] = 1.0
        self.products = np.hstack(products)
        self.values, groups = np.unique(self.diagonal, return_inverse=True)
        self.by_group = None
        if 8 * len(self.values) < len(levels) and len(self.values) * self.matrix.size <= MOST_ENTRIES:
            parts = np.split(self.products[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1])
            self.by_group = np.array([part.T @ part for part in parts])

    def path(self, alphas: Floats, targets: Floats) -> Path:
        """`targets` has a column for each."""
        count = len(self.others.columns)
        for_levels, for_others = self.levels.transposed_times(targets), np.zeros((len(self.matrix), targets.shape[1]))
        for_others[:count] = self.others.transposed_times(targets)
        columns = np.append(self.others.columns, self.levels.columns)
        coef = np.empty((len(columns), targets.shape[1], len(alphas)))
        doubtful: Bools = np.zeros(coef.shape[1:], dtype=bool)
        for place, alpha in enumerate(alphas):
            inverse, ridge = 1 / (self.diagonal + alpha)[:, None], alpha * self.factor
            system = ShiftedSystem(self._schur(alpha) + np.diag(ridge), self.matrix.diagonal() + ridge)
            found, doubtful[:, place] = system.solve(
                (for_others - self.products.T @ (inverse * for_levels)).T, np.zeros(1)
            )
            coef[:count, :, place] = found[:, 0, :count].T
            coef[count:, :, place] = (for_levels - self.products @ found[:, 0].T) * inverse * self.scale[:, None]
        order = np.argsort(columns)
        return Path(columns[order], coef.reshape(len(columns), -1)[order]).doubting(doubtful.ravel())

    def _schur(self, alpha: float) -> Floats:
        if self.by_group is not None:
            return self.matrix - np.tensordot(1 / (self.values + alpha), self.by_group, 1)
        scaled = self.products / np.sqrt(self.diagonal + alpha)[:, None]
        return self.matrix - scaled.T @ scaled

"""Rows where most columns are the levels of one category, as cross-tables, and ridge on those.

No two levels share a row, so their block of G is a diagonal D, and is eliminated exactly. With C their products with
the other columns R, each alpha leaves the small system R'R + alpha F_R - C' (D + alpha F)^-1 C. Sparse columns are not
centred, so an intercept joins R. Many levels with equal D / F, as equal counts give, share one product C'C.
"""

from collections.abc import Callable, Iterator

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT, ShiftedSystem
from leastwise.solvers.problem import Path
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.problem import RowProblem

LEAST_LEVELS, MOST_OTHERS = 500, 600
MOST_ENTRIES, MOST_GROUPS = 1 << 24, 100


def large_category(rows: RowProblem, eligible: Bools, most_entries: float = MOST_ENTRIES) -> Ints | None:
    """The `eligible` columns that are its levels. None if eliminating them would not repay the trouble."""
    live = rows.diagonal > 0
    levels = np.arange(*rows.store.longest_disjoint_run)
    is_rare = (rows.centre[levels] * rows.inverse_scale[levels]) ** 2 <= 16 * rows.diagonal[levels]
    levels = levels[live[levels] & eligible[levels] & is_rare]
    others = np.count_nonzero(live) - len(levels)
    suits = len(levels) >= LEAST_LEVELS and others <= min(MOST_OTHERS, len(levels), most_entries / len(levels))
    return levels if suits else None


def diagonal_block(rows: RowProblem, levels: Ints) -> "DiagonalBlock":
    """It stays on `rows` for the next call."""
    if (key := levels.tobytes()) not in rows.cross_tables:
        others = np.setdiff1d(np.flatnonzero(rows.diagonal > 0), levels, True)
        rows.cross_tables[key] = DiagonalBlock(rows.block(levels), rows.block(others), len(rows.diagonal))
    return rows.cross_tables[key]


class DiagonalBlock:
    """D is `diagonal`, C is `products` and R'R is `matrix`. Where there is an intercept, it is R's last column."""

    def __init__(self, own: ColumnBlock, others: ColumnBlock, size: int) -> None:
        """`own` has the levels, and `size` counts the problem's columns."""
        assert own.sparse is not None
        self.levels, self.others, self.matrix = own.columns, others.columns, others.gram()
        self.diagonal: Floats = own.sparse.power(2).sum(axis=0)
        products, totals = [own.sparse.T @ others.dense.T], own.sparse.T @ own.root
        if others.sparse is not None:
            products.append((own.sparse.T @ others.sparse).toarray() - np.outer(totals, others.mean))
        self.size, self.mean = size, own.mean
        if own.mean.any():  # the other columns are centred, so the intercept is orthogonal to them
            products.append(totals[:, None])
            self.matrix = np.pad(self.matrix, (0, 1))
            self.matrix[-1, -1] = 1.0
        self.products = np.hstack(products)
        self._grouped: dict[bytes, tuple[Floats, Floats, Ints]] = {}

    def on_others(self, values: Floats, for_intercept: float = 0.0) -> Floats:
        """An entry for each column of R, given one for each of the problem's."""
        return np.append(values[self.others], for_intercept)[: len(self.matrix)]

    def with_intercept(self, coef: Floats) -> Floats:
        """The coefficients of R, given those of the problem's centred columns."""
        return self.on_others(coef, -float(self.mean @ coef[self.levels]))

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector."""
        on_others, on_levels, product = self.with_intercept(coef), coef[self.levels], np.zeros(self.size)
        product[self.others] = (self.matrix @ on_others + on_levels @ self.products)[: len(self.others)]
        product[self.levels] = self.products @ on_others + self.diagonal * on_levels
        return product

    def path(self, on_others: Floats, on_levels: Floats) -> Path:
        """From coefficients with a column for each setting."""
        columns = np.append(self.others, self.levels)
        order = np.argsort(columns, kind="stable")
        return Path(columns[order], np.vstack([on_others[: len(self.others)], on_levels])[order])

    def ridge(self, alphas: Floats, factor: Floats, crosses: Floats) -> Path:
        """`crosses` has a row for each target."""
        inverse = 1 / (self.diagonal[:, None] + np.outer(factor[self.levels], alphas))
        for_levels, other_factors = crosses[:, self.levels, None], self.on_others(factor)
        rights = np.array([self.on_others(cross) for cross in crosses])[:, :, None]
        rights = rights - self.products.T @ (inverse * for_levels)
        found, doubtful = np.empty(rights.shape), np.zeros((len(crosses), len(alphas)), dtype=bool)
        for place, eliminated in enumerate(self._eliminated(alphas, factor[self.levels])):
            ridge = alphas[place] * other_factors
            system = ShiftedSystem(self.matrix - eliminated + np.diag(ridge), self.matrix.diagonal() + ridge)
            solutions, doubts = system.solve(rights[:, :, place], np.zeros(1))
            found[:, :, place], doubtful[:, place] = solutions[:, 0], doubts[0]
        on_levels = (for_levels - self.products @ found) * inverse
        return self.path(np.hstack(list(found)), np.hstack(list(on_levels))).doubting(doubtful.ravel())

    def pseudo_inverse(self) -> tuple[Callable[[Floats], Floats], Floats]:
        """What gives a solution of G b = c, and columns that span the directions too weak for that to determine."""
        scaled, sd = self.products / np.sqrt(self.diagonal)[:, None], np.sqrt(self.matrix.diagonal())
        values, vectors = np.linalg.eigh((self.matrix - scaled.T @ scaled) / np.outer(sd, sd))
        vectors, is_clear = vectors / sd[:, None], values > CHOLESKY_LIMIT * values.max(initial=1.0)
        root, weak = vectors[:, is_clear] / np.sqrt(values[is_clear]), vectors[:, ~is_clear]

        def with_levels(on_others: Floats, for_levels: Floats | float) -> Floats:
            on_levels = (for_levels - self.products @ on_others) / self.diagonal[:, None]
            return self.path(on_others, on_levels).dense(self.size)

        def solve(cross: Floats) -> Floats:
            right = self.on_others(cross) - (cross[self.levels] / self.diagonal) @ self.products
            return with_levels(root @ (right @ root)[:, None], cross[self.levels, None])[:, 0]

        return solve, with_levels(weak, 0.0)

    def _eliminated(self, alphas: Floats, factor: Floats) -> Iterator[Floats]:
        """C' (D + alpha F)^-1 C for each alpha."""
        if (key := factor.tobytes()) not in self._grouped:
            self._grouped[key] = self._groups(factor)
        values, by_group, alone = self._grouped[key]
        products, diagonal, factor = self.products[alone], self.diagonal[alone], factor[alone]
        for alpha in alphas:
            scaled = products / np.sqrt(diagonal + alpha * factor)[:, None]
            yield scaled.T @ scaled + (1 / (values + alpha) @ by_group).reshape(self.matrix.shape)

    def _groups(self, factor: Floats) -> tuple[Floats, Floats, Ints]:
        """The common values of D / F, a flattened C'C / F for each, and the levels that have none of them."""
        values, groups, counts = np.unique(self.diagonal / factor, return_inverse=True, return_counts=True)
        is_common = counts > max(len(self.matrix) // 4, len(groups) // MOST_GROUPS)
        by_group = np.empty((np.count_nonzero(is_common), self.matrix.size))
        for product, group in zip(by_group, np.flatnonzero(is_common), strict=True):
            members = np.flatnonzero(groups == group)
            scaled = self.products[members] / np.sqrt(factor[members, None])
            product[:] = (scaled.T @ scaled).ravel()
        return values[is_common], by_group, np.flatnonzero(~is_common[groups])

"""Rows where most columns are the levels of one category, as cross-tables, and ridge on those.

No two levels share a row, so their block of G is a diagonal D, and is eliminated exactly. With C their products with
the other columns R, each alpha leaves the small system R'R + alpha F_R - C' (D + alpha F)^-1 C. Sparse columns are not
centred, so an intercept joins R. Many levels with equal D / F, as equal counts give, share one product C'C.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.conjugate_gradients import Operator
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT, ShiftedSystem
from leastwise.solvers.elimination import CrossTables, eliminate
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.problem import RowProblem

LEAST_LEVELS, MOST_OTHERS = 500, 600
MOST_ENTRIES, MOST_GROUPS = 1 << 24, 100


def large_category(rows: RowProblem, eligible: Bools, most_entries: float = MOST_ENTRIES) -> Ints | None:
    """The `eligible` columns that are the largest category's levels. None if eliminating them would not pay."""
    live = rows.diagonal > 0
    levels = np.arange(*rows.store.longest_disjoint_run)
    levels = levels[live[levels] & eligible[levels] & ~rows.is_nearly_full(levels)]
    others = np.count_nonzero(live) - len(levels)
    suits = len(levels) >= LEAST_LEVELS and others <= min(MOST_OTHERS, len(levels), most_entries / len(levels))
    return levels if suits else None


def diagonal_block(rows: RowProblem, levels: Ints) -> "DiagonalBlock":
    """The cross-tables of these `levels` with the other columns. They stay on `rows` for the next call."""
    if (key := levels.tobytes()) not in rows.cross_tables:
        others = rows.block(rows.live_except(levels))
        rows.cross_tables[key] = DiagonalBlock(rows.block(levels), others, len(rows.diagonal))
    return rows.cross_tables[key]


class DiagonalBlock(CrossTables):
    """G for a category's levels and the other columns. Where there is an intercept, it is the last of the others."""

    def __init__(self, own: ColumnBlock, others: ColumnBlock, size: int) -> None:
        """`own` has the levels, and `size` counts the problem's columns."""
        assert own.sparse is not None
        self.levels = own.columns
        self.others = others.columns
        self.size = size
        self.mean = own.mean
        self._grouped: dict[bytes, tuple[Floats, Floats, Bools]] = {}
        rest = others.gram()
        totals = own.sparse.T @ own.root
        cross = [own.sparse.T @ others.dense.T]
        if others.sparse is not None:
            cross.append((own.sparse.T @ others.sparse).toarray() - np.outer(totals, others.mean))
        if own.mean.any():  # the other columns are centred, so the intercept is orthogonal to them
            cross.append(totals[:, None])
            rest = np.pad(rest, (0, 1))
            rest[-1, -1] = 1.0
        super().__init__(own.sparse.power(2).sum(axis=0), np.hstack(cross), rest)

    def on_others(self, values: Floats, for_intercept: float = 0.0) -> Floats:
        """An entry for each of the other columns, given one for each of the problem's."""
        return np.append(values[self.others], for_intercept)[: len(self.rest)]

    def with_intercept(self, coef: Floats) -> Floats:
        """The coefficients of the other columns, given those of the problem's centred ones."""
        return self.on_others(coef, -float(self.mean @ coef[self.levels]))

    def joined(self, on_levels: Floats, on_others: Floats) -> Floats:
        """A row for each of the problem's columns, from those for the two blocks."""
        whole = np.zeros((self.size, *on_levels.shape[1:]))
        whole[self.levels] = on_levels
        whole[self.others] = on_others[: len(self.others)]
        return whole

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector."""
        return self.joined(*self.products(coef[self.levels], self.with_intercept(coef)))

    def ridge(self, alphas: Floats, factor: Floats, crosses: Floats) -> tuple[Floats, Bools]:
        """Coefficients as in a `Path`, and which are doubtful. `crosses` has a row for each target."""
        inverse = 1 / (self.diagonal[:, None] + np.outer(factor[self.levels], alphas))
        doubtful = np.zeros((len(crosses), len(alphas)), dtype=bool)

        def solve_schur(rights: Floats) -> Floats:
            """Indexed by target, column and alpha."""
            for place, schur in enumerate(self._schur_complements(alphas, factor[self.levels])):
                ridge = alphas[place] * self.on_others(factor)
                system = ShiftedSystem(schur + np.diag(ridge), self.rest.diagonal() + ridge)
                solutions, doubtful[:, place] = system.solve(rights[:, :, place], np.zeros(1))
                rights[:, :, place] = solutions[:, 0]
            return rights

        second = np.array([self.on_others(cross) for cross in crosses])[:, :, None]
        parts = eliminate(inverse.__mul__, self.cross, solve_schur, crosses[:, self.levels, None], second)
        return self.joined(*(np.hstack(list(part)) for part in parts)), doubtful

    def pseudo_inverse(self) -> tuple[Operator, Floats]:
        """What gives a solution of G b = c, and columns that span the directions too weak for that to determine."""
        inverse = 1 / self.diagonal
        sd = np.sqrt(self.rest.diagonal())
        values, vectors = np.linalg.eigh(self.schur(inverse) / np.outer(sd, sd))
        vectors /= sd[:, None]
        is_clear = values > CHOLESKY_LIMIT * values.max(initial=1.0)
        root = vectors[:, is_clear] / np.sqrt(values[is_clear])
        weak = vectors[:, ~is_clear]

        def solve(cross: Floats) -> Floats:
            sides = cross[self.levels], self.on_others(cross)
            return self.joined(*eliminate(inverse.__mul__, self.cross, lambda right: root @ (right @ root), *sides))

        return solve, self.joined(-inverse[:, None] * (self.cross @ weak), weak)

    def _schur_complements(self, alphas: Floats, factor: Floats) -> Iterator[Floats]:
        """For each alpha, with its ridge on the levels."""
        if (key := factor.tobytes()) not in self._grouped:
            self._grouped[key] = self._groups(factor)
        values, by_group, is_alone = self._grouped[key]
        for alpha in alphas:
            of_groups = (1 / (values + alpha) @ by_group).reshape(self.rest.shape)
            yield self.schur(is_alone / (self.diagonal + alpha * factor)) - of_groups

    def _groups(self, factor: Floats) -> tuple[Floats, Floats, Bools]:
        """The common values of D / F, a flattened C'C / F for each, and which levels have none of them."""
        values, groups, counts = np.unique(self.diagonal / factor, return_inverse=True, return_counts=True)
        is_common = counts > max(len(self.rest) // 4, len(groups) // MOST_GROUPS)
        by_group = np.empty((np.count_nonzero(is_common), self.rest.size))
        for product, group in zip(by_group, np.flatnonzero(is_common), strict=True):
            scaled = self.cross[groups == group] / np.sqrt(factor[groups == group, None])
            product[:] = (scaled.T @ scaled).ravel()
        return values[is_common], by_group, ~is_common[groups]

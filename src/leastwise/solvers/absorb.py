"""Least squares on the levels of several categories, for many right sides at once.

With indicators [A B], where A is the largest category's, D = A'WA is diagonal and is eliminated exactly. The others'
effects solve S u = B'Wy - C' D^-1 A'Wy, with the cross-table C = A'WB and the sparse Schur complement
S = B'WB - C' D^-1 C. It is singular, and any solution serves. Conjugate gradients stop when r' diag(S)^-1 r is below
TOLERANCE^2 of a column's sum of squares. They are slow only where few rows link the groups, and just then S has a
sparse factorisation, which takes over as the preconditioner.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import block_array, csr_array, diags_array

from leastwise.runtime.arrays import Bools, Floats, Ints, group_sums, reciprocal
from leastwise.runtime.jit import kernel
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.conjugate_gradients import Iterate, conjugate_gradients
from leastwise.solvers.elimination import CrossTables, eliminate

TOLERANCE = 1e-12
PATIENCE, MOST_STEPS = 300, 5_000
EXPLICIT = 40
"""S is formed if that takes at most this many operations for each entry of C."""


@kernel
def _components(first: Ints, count: int, second: Ints, other_count: int, weights: Floats) -> int:
    """How many groups the levels of two categories form, where a row links its two levels."""
    parents = np.arange(count + other_count, dtype=np.int32)
    seen = np.zeros(count + other_count, np.bool_)
    groups = 0
    for row in range(len(first)):
        if weights[row] > 0:
            a, b = first[row], np.int32(count + second[row])
            groups += (not seen[a]) + (not seen[b])
            seen[a] = seen[b] = True
            while parents[a] != a:
                parents[a] = a = parents[parents[a]]
            while parents[b] != b:
                parents[b] = b = parents[parents[b]]
            groups -= a != b
            parents[min(a, b)] = max(a, b)
    return groups


@kernel
def _peel(codes: Ints, sizes: Ints, kept: Bools) -> None:
    """Clear `kept` for each row that is alone in a level, until no row is. `sizes` starts as zeros."""
    row_sums = np.zeros(sizes.shape, np.int64)  # in a level of one row, this is that row
    for place in range(len(codes)):
        for row in range(len(kept)):
            sizes[place, codes[place, row]] += kept[row]
            row_sums[place, codes[place, row]] += kept[row] * row
    alone = list(row_sums.ravel()[sizes.ravel() == 1])
    while alone:
        row = alone.pop()
        for place in range(len(codes) if kept[row] else 0):
            level = codes[place, row]
            sizes[place, level] -= 1
            row_sums[place, level] -= row
            if sizes[place, level] == 1:
                alone.append(row_sums[place, level])
        kept[row] = False


def drop_singletons(codes: Ints, counts: Sequence[int], used: Bools) -> Ints:
    """The `used` rows that are alone in a level, or come to be once others are dropped."""
    kept = used.copy()
    _peel(codes, np.zeros((len(counts), max(counts) + 1), np.int32), kept)
    return np.flatnonzero(used & ~kept)


def redundancies(codes: Ints, counts: Sequence[int], weights: Floats) -> list[int]:
    """For each category, how many of its levels the earlier ones make redundant. It is a lower bound past two."""
    pairs = list(combinations(range(len(counts)), 2))

    def groups(pair: tuple[int, int]) -> int:
        return _components(codes[pair[0]], counts[pair[0]], codes[pair[1]], counts[pair[1]], weights)

    found = dict(zip(pairs, in_parallel(groups, pairs, 10.0 * len(pairs) * len(weights)), strict=True))
    return [max((found[earlier, own] for earlier in range(own)), default=0) for own in range(len(counts))]


class LevelSystem(CrossTables):
    """`codes` has a row for each category, largest first. Levels are numbered through them all, from `starts`."""

    def __init__(self, codes: Ints, counts: Sequence[int], weights: Floats) -> None:
        self.starts = np.cumsum([0, *counts])
        self.converged = True
        self.weights = np.concatenate([group_sums(own, weights, n) for own, n in zip(codes, counts, strict=True)])
        """Of each level."""
        diagonal, self._rest_weights = np.split(self.weights, counts[:1])
        self.inverse = reciprocal(diagonal)

        def table(pair: tuple[int, int]) -> Any:
            """The weight that each level of one category shares with each level of another."""
            first, second = pair
            return csr_array((weights, (codes[first], codes[second])), (counts[first], counts[second]))

        pairs = list(combinations(range(len(counts)), 2))
        tables = dict(zip(pairs, in_parallel(table, pairs, 10.0 * codes.size), strict=True))
        blocks = [
            [tables.get((i, j), csr_array((height, width))) for j, width in enumerate(counts)]
            for i, height in enumerate(counts)
        ]
        upper = block_array(blocks, format="csr")[:, counts[0] :]
        others = upper[counts[0] :]
        super().__init__(diagonal, upper[: counts[0]], others + others.T + diags_array(self._rest_weights))

    def times(self, effects: Floats) -> Floats:
        """The weighted sums, by level, of what these effects give each row."""
        return np.concatenate(self.products(*np.split(effects, self.starts[1:2])))

    def solve(self, sums: Floats, squares: Floats) -> Floats:
        """The effects, for each column of weighted `sums` by level, whose values have these sums of `squares`."""
        solve_schur = partial(self._solve_schur, TOLERANCE * np.sqrt(squares))
        return np.vstack(eliminate(self._solve_pivot, self.cross, solve_schur, *np.split(sums, self.starts[1:2])))

    def _solve_pivot(self, sums: Floats) -> Floats:
        return sums * self.inverse[:, None]

    def _solve_schur(self, goals: Floats, right: Floats) -> Floats:
        cross = self.cross
        weights = self._rest_weights
        is_cheap = np.square(np.diff(cross.indptr), dtype=np.float64).sum() <= EXPLICIT * cross.nnz
        schur = self.schur(self.inverse) if is_cheap else None
        # Less than this share of a level's weight is rounding: nothing links the level.
        jacobi = reciprocal(weights - self.inverse @ cross.power(2), 1e-11 * weights)[:, None]

        def times(vectors: Floats) -> Floats:
            if schur is None:
                return self.rest @ vectors - cross.T @ self._solve_pivot(cross @ vectors)
            return schur @ vectors

        def run(columns: Ints) -> Iterate:
            return conjugate_gradients(times, right.take(columns, 1), jacobi.__mul__, jacobi, goals[columns], PATIENCE)

        halves = in_parallel(run, np.array_split(np.arange(len(goals)), 2), 20.0 * cross.nnz)
        found = np.hstack([half.solution for half in halves])
        if all(half.converged for half in halves):
            return found
        from scipy.sparse.linalg import splu

        linked = jacobi > 0
        matrix = self.schur(self.inverse) + diags_array(1e-10 * weights + ~linked[:, 0])
        factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})

        def precondition(residuals: Floats) -> Floats:
            return linked * factor.solve(linked * residuals)

        step, _, self.converged = conjugate_gradients(
            times, right - times(found), precondition, jacobi, goals, MOST_STEPS
        )
        return found + step

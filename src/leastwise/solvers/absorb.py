"""Least squares on the levels of several categories, for many right sides at once.

With indicators [A B], where A is the largest category's, D = A'WA is diagonal and is eliminated exactly. The others'
effects solve S u = B'Wy - C' D^-1 A'Wy, with the cross-table C = A'WB and the sparse Schur complement
S = B'WB - C' D^-1 C. It is singular, and any solution serves. Conjugate gradients stop when r' diag(S)^-1 r is below
TOLERANCE^2 of a column's sum of squares. They are slow only where few rows link the groups, and just then S has a
sparse factorisation, which takes over as the preconditioner.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from leastwise.runtime.arrays import Floats, Ints, group_sums
from leastwise.runtime.jit import kernel
from leastwise.runtime.threads import in_parallel

TOLERANCE = 1e-12
PATIENCE, MOST_STEPS = 300, 5_000
EXPLICIT = 40
"""S is formed if that takes at most this many operations for each entry of C."""


@kernel
def _cross_table(first: Ints, count: int, others: Ints, offsets: Ints, weights: Floats) -> tuple[Floats, Ints, Ints]:
    """The weight that each level of `first` shares with each level of the `others`, as CSR arrays."""
    starts, width = np.zeros(count + 2, np.int64), len(others)
    for row in range(len(first)):
        starts[first[row] + 2] += width * (weights[row] > 0)
    for level in range(count):
        starts[level + 2] += starts[level + 1]
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for row in range(len(first)):
        if weights[row] > 0:
            at = starts[first[row] + 1]
            starts[first[row] + 1] += width
            for other in range(width):
                columns[at + other], values[at + other] = others[other, row] + offsets[other], weights[row]
    places, size, stop = np.full(offsets[-1], -1, np.int64), 0, 0
    for level in range(count):  # add up repeats, in place
        start, stop, starts[level] = stop, starts[level + 1], size
        for entry in range(start, stop):
            column = columns[entry]
            if places[column] >= starts[level]:
                values[places[column]] += values[entry]
            else:
                places[column], columns[size], values[size] = size, column, values[entry]
                size += 1
    starts[count] = size
    return values[:size], columns[:size], starts[: count + 1].astype(np.int32)


@kernel
def _components(first: Ints, count: int, second: Ints, other_count: int, weights: Floats) -> int:
    """How many groups the levels of two categories form, where a row links its two levels."""
    parents, seen, groups = np.arange(count + other_count, dtype=np.int32), np.zeros(count + other_count, np.bool_), 0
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
def _peel(codes: Ints, starts: Ints, used: np.ndarray) -> Ints:
    """A level keeps the exclusive or of its rows' numbers, which names its last row."""
    sizes, rows = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.int64)
    for place in range(len(codes)):
        for row in range(len(used)):
            if used[row]:
                sizes[starts[place] + codes[place, row]] += 1
                rows[starts[place] + codes[place, row]] ^= row
    waiting, dropped, count, found = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64), 0, 0
    for level in range(starts[-1]):
        waiting[count] = level
        count += sizes[level] == 1
    while count:
        count -= 1
        if sizes[waiting[count]] == 1:
            row = dropped[found] = rows[waiting[count]]
            found += 1
            for place in range(len(codes)):
                level = starts[place] + codes[place, row]
                sizes[level] -= 1
                rows[level] ^= row
                if sizes[level] == 1:
                    waiting[count] = level
                    count += 1
    return dropped[:found]


def drop_singletons(codes: Ints, counts: Sequence[int], used: np.ndarray) -> Ints:
    """The `used` rows that are alone in a level, or come to be once others are dropped."""
    return _peel(codes, np.cumsum([0, *counts]), used)


def redundancies(codes: Ints, counts: Sequence[int], weights: Floats) -> list[int]:
    """For each category, how many of its levels the earlier ones make redundant. It is a lower bound past two."""
    pairs = list(combinations(range(len(counts)), 2))

    def groups(pair: tuple[int, int]) -> int:
        return _components(codes[pair[0]], counts[pair[0]], codes[pair[1]], counts[pair[1]], weights)

    found = dict(zip(pairs, in_parallel(groups, pairs, 10.0 * len(pairs) * len(weights)), strict=True))
    return [max((found[earlier, own] for earlier in range(own)), default=0) for own in range(len(counts))]


class LevelSystem:
    """`codes` has a row for each category, largest first. Levels are numbered through them all, from `starts`."""

    def __init__(self, codes: Ints, counts: Sequence[int], weights: Floats) -> None:
        self.starts, self.split, self.converged = np.cumsum([0, *counts]), counts[0], True
        rest, work = int(self.starts[-1]) - counts[0], 10.0 * codes.size

        def table(place: int) -> Any:
            offsets = self.starts[place + 1 :] - self.split
            arrays = _cross_table(codes[place], counts[place], codes[place + 1 :], offsets, weights)
            return csr_array(arrays, (counts[place], rest))

        tasks: list[Callable[[], Any]] = [partial(table, place) for place in range(len(counts) - 1)]
        tasks += [partial(group_sums, own, weights, count) for own, count in zip(codes, counts, strict=True)]
        found = in_parallel(lambda task: task(), tasks, work)
        self.weights = np.concatenate(found[len(counts) - 1 :])
        """Of each level."""
        self.inverse = _reciprocal(self.weights[: self.split], 0.0)
        if rest:
            self.cross, upper = found[0], vstack([*found[1 : len(counts) - 1], csr_array((counts[-1], rest))], "csr")
            self.within = upper + upper.T + diags_array(self.weights[self.split :])

    @cached_property
    def _scaled(self) -> Any:
        """D^-1 C."""
        cross = self.cross
        return csr_array(
            (cross.data * self.inverse.repeat(np.diff(cross.indptr)), cross.indices, cross.indptr), cross.shape
        )

    @cached_property
    def _schur(self) -> Any:
        transposed = self.cross.T.tocsr()
        edges = np.searchsorted(transposed.indptr, np.linspace(0, transposed.nnz, 5)[1:-1])
        parts = [slice(*ends) for ends in zip([0, *edges], [*edges, None], strict=True)]
        scaled = self._scaled
        products = in_parallel(lambda part: transposed[part] @ scaled, parts, 100.0 * transposed.nnz)
        return self.within - vstack(products, "csr")

    def times(self, effects: Floats) -> Floats:
        """The weighted sums, by level, of what these effects give each row."""
        first, rest = effects[: self.split], effects[self.split :]
        return np.append(
            self.weights[: self.split] * first + self.cross @ rest, first @ self.cross + self.within @ rest
        )

    def solve(self, sums: Floats, squares: Floats) -> Floats:
        """The effects, for each column of weighted `sums` by level, whose values have these sums of `squares`."""
        first = sums[: self.split] * self.inverse[:, None]
        if self.split == len(sums):
            return first
        rest = self._solve_rest(sums[self.split :] - self.cross.T @ first, TOLERANCE**2 * squares)
        return np.vstack([first - self._scaled @ rest, rest])

    def _solve_rest(self, right: Floats, goals: Floats) -> Floats:
        cross, scaled, weights = self.cross, self._scaled, self.weights[self.split :]
        if np.square(np.diff(cross.indptr), dtype=np.float64).sum() <= EXPLICIT * cross.nnz:
            schur = self._schur
            times, diagonal = schur.__matmul__, schur.diagonal()
        else:
            diagonal = weights - group_sums(cross.indices, cross.data * scaled.data, len(weights))

            def times(vectors: Floats) -> Floats:
                return self.within @ vectors - cross.T @ (scaled @ vectors)

        inverse = _reciprocal(diagonal, 1e-11 * weights)[:, None]  # what is less is rounding: nothing links the level

        def run(columns: Ints) -> tuple[Floats, bool]:
            given = right.take(columns, axis=1), goals[columns], inverse
            return _conjugate_gradients(times, *given, inverse.__mul__, PATIENCE)

        halves = np.array_split(np.arange(len(goals)), min(2, len(goals)))
        parts, converged = zip(*in_parallel(run, halves, 20.0 * cross.nnz), strict=True)
        found = np.hstack(parts)
        if all(converged):
            return found
        from scipy.sparse.linalg import splu

        matrix = (self._schur + diags_array(1e-10 * weights + (inverse[:, 0] == 0))).tocsc()
        factor, linked = splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}), inverse > 0
        more, self.converged = _conjugate_gradients(
            times,
            right - times(found),
            goals,
            inverse,
            lambda vectors: linked * factor.solve(linked * vectors),
            MOST_STEPS,
        )
        return found + more


def _reciprocal(values: Floats, least: Floats | float) -> Floats:
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > least)


def _conjugate_gradients(
    times: Callable[[Floats], Floats],
    right: Floats,
    goals: Floats,
    inverse: Floats,
    precondition: Callable[[Floats], Floats],
    steps: int,
) -> tuple[Floats, bool]:
    """Each column stops on its own, before rounding can lead it off along the null space."""
    found, residuals, directions = np.zeros(right.shape), right.copy(), np.zeros(right.shape)
    energies, live = np.ones(len(goals)), np.ones(len(goals), dtype=bool)
    for _ in range(steps):
        live &= np.einsum("ij,ij->j", residuals, residuals * inverse) > goals
        if not live.any():
            return found, True
        solved = precondition(residuals)
        energies, before = np.where(live, np.einsum("ij,ij->j", residuals, solved), 1.0), energies
        directions = (solved + energies / before * directions) * live
        image = times(directions)
        lengths = energies * _reciprocal(np.einsum("ij,ij->j", directions, image), 0.0)
        found += lengths * directions
        residuals -= lengths * image
    return found, False

"""Accumulated local effects (Apley and Zhu, 2020).

Each value has a parent: the value before it, or for a level or a gap the commonest value. Its step is the change in the
prediction from the parent to it, averaged over the rows at both. The steps are summed, and then centred.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.effects.dependence import PartialDependence
from leastwise.effects.sweeps import Sweep, nearest
from leastwise.effects.ties import Tie
from leastwise.runtime.arrays import Floats, Ints, group_sums

OPERATIONS, LEAST_ROWS, MOST_ROWS = 2e7, 1000, 32_000
"""For one curve. Past that, it is averaged over fewer rows."""
CHUNK_NUMBERS = 1 << 21


class _Moves(NamedTuple):
    """Rows to be moved, each for the average of one group."""

    groups: Ints
    rows: Ints
    weights: Floats


class Accumulation:
    """One variable's effect among some rows. If the function has a further axis, so does the effect."""

    def __init__(self, sweep: Sweep, dependence: PartialDependence, ties: Sequence[Tie], rows: Ints) -> None:
        self.sweep = sweep
        self.dependence = dependence
        self.ties = ties
        self.rows = rows[np.argsort(sweep.places[rows], kind="stable")]
        self.sizes = np.bincount(sweep.places[rows], minlength=len(sweep.axis))
        self.further = dependence.function.base.shape
        self.width = dependence.cost + 20 * dependence.function.base.size
        self.most_rows = int(np.clip(OPERATIONS / self.width, LEAST_ROWS, MOST_ROWS))
        self.ordered = int(np.count_nonzero(~sweep.axis.gaps)) if sweep.is_stepped else 0
        """How many of the values follow one another."""

    def centred(self) -> Floats:
        sweep = self.sweep
        if not len(self.rows):
            return np.full((len(self.sizes), *self.further), np.nan)
        effect = self._accumulated()
        places = sweep.places[self.rows]
        weights = self.dependence.weights[self.rows]
        effect -= np.tensordot(group_sums(places, weights, len(effect)), effect, 1) / weights.sum()
        if self.ordered and (np.abs(sweep.numbers[self.rows] - sweep.axis.numbers[places]) > 0).any():
            some = slice(None, None, 1 + len(places) // self.most_rows)  # the rest of the way to each row's own value
            effect -= self._mean_changes(
                _Moves(0 * places[some], self.rows[some], weights[some]), places[some], None, 1
            )
        return effect

    def _accumulated(self) -> Floats:
        ordered = self.ordered
        points = np.arange(len(self.sizes))
        sizes = self.sizes.copy()
        sizes[[self.sweep.places[tie.row] for tie in self.ties]] = 0  # the members have no values to move these to
        filled = np.flatnonzero(sizes if sizes.any() else self.sizes)
        commonest = filled[(sizes * (points < (ordered or len(points))))[filled].argmax()]
        parents = np.where(points < ordered, (points - 1).clip(0), commonest)
        closest = filled[nearest(filled.astype(np.float64), points.astype(np.float64) - 0.4)]
        sources = np.where(sizes + sizes[parents], parents, closest)  # a step with no rows borrows the closest
        moves = _Moves._make(map(np.append, self._rows_at(points, sizes), self._rows_at(sources, self.sizes)))
        effect = self._mean_changes(moves, parents[moves.groups], moves.groups, len(points))
        effect[:ordered] = np.cumsum(effect[:ordered], axis=0)
        effect[ordered:] += effect[commonest] if commonest < ordered else 0.0
        return effect

    def _rows_at(self, points: Ints, sizes: Ints) -> _Moves:
        """A group for each of the points, of evenly spaced rows from those at it."""
        most = max(self.most_rows // len(points), 8) if self.dependence.interacts else 1
        taken = np.minimum(sizes[points], most)
        groups = np.repeat(np.arange(len(points)), taken)
        strides = sizes[points][groups] / taken[groups]
        within = np.arange(len(groups)) - np.repeat(np.cumsum(taken) - taken, taken)
        firsts = np.cumsum(self.sizes) - self.sizes
        rows = self.rows[firsts[points][groups] + (within * strides).astype(np.intp)]
        return _Moves(groups, rows, self.dependence.weights[rows] * strides)

    def _at(self, rows: Ints, points: Ints | None) -> Floats:
        """What the terms add in these rows, at these points or as they are. A tied level brings its members along."""
        dependence = self.dependence
        values = dependence.column.take(rows)
        if points is not None:
            for tie in self.ties:
                donors = np.where(points == self.sweep.places[tie.row], tie.row, rows)
                values = values.updated(dependence.column.take(donors, tie.members))
            values = values.updated(self.sweep.column.take(points))
        return (dependence.at(rows, values).T + dependence.of_repeated(values)).T

    def _mean_changes(self, moves: _Moves, start: Ints, end: Ints | None, count: int) -> Floats:
        """For each group, over those of its rows where the change is defined."""
        groups, rows, weights = moves
        totals = np.zeros((count, *self.further))
        shares = np.zeros(count)
        for some in np.array_split(np.argsort(groups, kind="stable"), 1 + len(rows) * self.width // CHUNK_NUMBERS):
            changes = self._at(rows[some], None if end is None else end[some]) - self._at(rows[some], start[some])
            own = weights[some] * np.isfinite(changes.reshape(len(some), -1)).all(axis=1)
            found, firsts = np.unique(groups[some], return_index=True)
            totals[found] += np.add.reduceat((np.nan_to_num(changes, posinf=0, neginf=0).T * own).T, firsts)
            shares += group_sums(groups[some], own, count)
        return (totals.T / np.where(shares > 0, shares, 1.0)).T

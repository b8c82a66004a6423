"""Leave-one-out for fits that are linear in the target: with leverage h, the held-out residual is r / (1 - h).

Losses are summed in groups of rows, which play the part of folds. On small data each row is its own group.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Partition, Split
from leastwise.designs.expressions import in_own_units, untransformed
from leastwise.designs.linear import CodedPart, Linear, PlainPart
from leastwise.designs.spec import categories
from leastwise.fitters.fold import Fold
from leastwise.fitters.method import Smoother
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.tables.source import Batch

MAX_REFITS = 2_000
PURPOSE = "Leave-one-out"


class RowGroups:
    """The groups of rows that stand in for folds: each one's weight, and its left-out loss from the mean alone."""

    def __init__(self, dataset: Dataset, target: Expression) -> None:
        self.rows = int(dataset.storage.counts[list(dataset.fitted)].sum())
        self.groups = MAX_REFITS if self.rows <= MAX_REFITS else 200
        weight, total, _ = dataset.target_sums(target, [dataset.fitted])[:, 0]
        mean = dataset.storage.shift[dataset.encoder.targets[target]] + total / weight
        weights, squares, self.positions = dataset.reduce(
            partial(_count, target, mean, weight, self.groups), PURPOSE, 1
        )
        self.filled = weights > 0
        self.weights = weights[self.filled]
        self.baseline = squares[self.filled]


def _count(
    target: Expression, mean: float, weight: float, groups: int, rows: FittedRows
) -> tuple[Floats, Floats, list[int]]:
    residuals = np.where(rows.used, rows.evaluate(target) - mean, 0.0) / np.maximum(1 - rows.weights / weight, 1e-150)
    positions = (rows.batch.start + np.flatnonzero(rows.used)).tolist() if groups == MAX_REFITS else []
    sums = _group_sums(np.column_stack([rows.weights, rows.weights * residuals**2]), rows.batch.start, groups)
    return sums[:, 0], sums[:, 1], positions


def _group_sums(values: Floats, start: int, groups: int) -> Floats:
    """Sum rows that begin at position `start`. The row at position i belongs to group i mod `groups`."""
    sums = np.zeros((groups, *values.shape[1:]))
    places = np.arange(start, start + groups) % groups
    for first in range(0, len(values), groups):
        run = values[first : first + groups]
        sums[places[: len(run)]] += run
    return sums


class ClosedForm:
    """Left-out residuals of a linear smoother, with no refit. It is small enough to send to a worker.

    With a row's scores q = D'z, its fit is sum(shrinkage * q * D'c), and h = w (1 + sum(shrinkage * q^2)) / sum(w).
    """

    def __init__(self, whole: Fold, smoother: Smoother) -> None:
        self.scores = whole.scores(smoother.directions)
        self.rarity = _rarity(whole)
        self.shrinkage = smoother.shrinkage
        self.resolution = smoother.resolution
        fits = smoother.shrinkage[:, :, None] * smoother.projections[:, None, :]
        self.fits = fits.reshape(len(fits), fits.shape[1] * fits.shape[2])
        self.width = max(self.fits.shape)
        self.targets = whole.columns.spec.targets
        self.intercept = whole.columns.spec.intercept
        self.spec = whole.columns.spec
        self.weight = whole.weight
        self.origins = rounded(whole.transform.target_origin)

    def residuals(self, rows: FittedRows) -> tuple[Floats, Bools]:
        """Held-out residuals by row, setting and target; and the rows that need a refit instead."""
        scores = rows.apply(self.scores)
        shares = rows.weights[:, None] / self.weight
        scores[~rows.used] = 0.0
        centred = self._values(rows) - self.origins
        centred[~rows.used] = 0.0
        residuals = (scores @ self.fits).reshape(len(scores), -1, len(self.targets))
        np.subtract(centred[:, None], residuals, out=residuals)

        slack = np.square(scores, out=scores) @ self.shrinkage  # becomes 1 - h
        slack *= -shares
        slack += 1 - shares * self.intercept
        refit = slack.min(axis=1) < self.resolution
        if self.rarity is not None:  # leaving out a level's only row makes it unseen, which is not linear
            refit |= rows.apply(self.rarity).max(axis=1) * shares[:, 0] > 1 - 1e-9
        slack[refit] = 1.0
        residuals *= np.reciprocal(slack, out=slack)[:, :, None]
        return residuals, refit

    def losses(self, groups: int, own_units: bool, rows: FittedRows) -> tuple[Floats, list[int]]:
        """Each group's weighted squared residuals, and the positions of the rows that they leave to be refitted."""
        residuals, refit = self.residuals(rows)
        if own_units:
            target = self.spec.outcome
            offsets = rows.offsets(self.spec)[:, None]
            predicted = in_own_units(target, (self._values(rows) + offsets)[:, None] - residuals)
            residuals = rows.evaluate(untransformed(target))[:, None, None] - predicted
        residuals[refit | ~rows.used] = 0.0
        squares = np.square(residuals, out=residuals)
        if rows.weighted:
            squares *= rows.weights[:, None, None]
        sums = _group_sums(squares, rows.batch.start, groups).swapaxes(1, 2).reshape(groups, -1)
        return sums, (rows.batch.start + np.flatnonzero(refit)).tolist()

    def held_out(self, rows: FittedRows, place: int) -> HeldOut:
        """The first target's left-out predictions at one setting, without the rows that need a refit."""
        residuals, refit = self.residuals(rows)
        target = self._values(rows)[:, 0]
        return HeldOut(target[~refit], (target - residuals[:, place, 0])[~refit])

    def _values(self, rows: FittedRows) -> Floats:
        return np.column_stack([rows.evaluate(target) for target in self.targets])


def _rarity(whole: Fold) -> Linear | None:
    """For each category, one over the share of the weight that the row's level has."""
    spans = whole.columns.level_spans
    none = np.empty(0)
    parts = []
    for place, span in enumerate(spans):
        table = np.zeros((len(span.levels) + 1, 1, len(spans)))
        table[:-1, 0, place] = 1 / np.maximum(whole.transform.raw_means[span.counters], 1e-300)
        parts.append(CodedPart(categories(span.term), span.levels, table, none))
    return Linear(np.zeros(len(spans)), PlainPart([], none, none, none), [], parts) if spans else None


def refit_partition(partition: Partition, positions: Ints) -> Partition:
    """Each of these rows in a cell of its own, held out in turn. The other rows are cell 0."""
    cells = range(len(positions) + 1)
    splits = [Split(tuple(other for other in cells if other != cell), (cell,)) for cell in cells[1:]]
    return replace(partition, scheme="given", folds=len(cells), rule=partial(_own_cells, positions), given=splits)


def _own_cells(positions: Ints, batch: Batch) -> Ints:
    cells = np.zeros(batch.rows, dtype=np.int32)
    inside = np.flatnonzero((positions >= batch.start) & (positions < batch.start + batch.rows))
    cells[positions[inside] - batch.start] = inside + 1
    return cells

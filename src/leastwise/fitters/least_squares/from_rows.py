"""A fold of rows held in memory. It is a set of weights, so nothing is copied unless gaps or bases need it."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from leastwise.data.held import HeldRows
from leastwise.designs.columns import Columns
from leastwise.designs.transform import Coding, Transform
from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import TILE, RowStore, spans


class RowFolds:
    """Makes each fold's problem for one set of model columns, which it reorders to put the dense ones first."""

    def __init__(self, held: HeldRows, columns: Columns) -> None:
        self.held = held
        self.columns = columns
        self.order = np.argsort(columns.raw > columns.encoder.one, kind="stable")
        self.store = RowStore(*held.take(columns.raw[self.order])) if columns.count else None
        self.targets = held.targets[:, columns.targets - held.dense.shape[1]].T

    def fold(self, cells: Sequence[int], coding: Coding, shared: Transform | None) -> Fold:
        held = self.held
        columns = self.columns
        order = self.order
        store = self.store
        count = columns.count
        raw_sums = held.raw_sums(cells)
        weight = float(raw_sums[columns.encoder.one])
        weights = held.weights_in(cells) / weight
        raw_means = raw_sums / weight

        mean, variance = np.empty((2, len(columns.index)))
        if store is not None:
            mean[order], variance[order] = store.column_moments(weights)
        mean[count:] = _anchored_means(self.targets, weights)
        variance[count:] = np.square(self.targets - mean[count:, None]) @ weights
        mean[columns.gappy] = self._known_means(mean, variance, raw_means, weights)
        shift = columns.shifts(held.shift)
        transform = Transform.centring(columns, coding, shift, raw_means, mean, shared.fill if shared else None)

        if store is not None and (len(columns.gappy) or columns.changes(coding.form, "stable")):
            store = self._filled_and_rebased(store, transform)
            variance[order] = store.column_moments(weights)[1]
        transform.set_scales(variance, shared.scale if shared else None)

        centre = rounded(transform.centre)
        scale = transform.scale
        if not columns.spec.intercept:
            centre = centre - transform.level
        targets = (self.targets - centre[count:, None]) * scale[count:, None]
        problem: Gram | RowProblem
        if store is None:
            problem = Gram(np.empty((0, 0)), np.empty((len(targets), 0)), np.square(targets) @ weights)
        else:
            problem = RowProblem(store, weights, targets, centre[order], scale[order])
        rows = int(held.counts[list(cells)].sum())
        in_order = bool((np.diff(order) > 0).all())
        return Fold(transform, problem, rows, weight, EPS * scale, order=None if in_order else order)

    def _known_means(self, mean: Floats, variance: Floats, raw_means: Floats, weights: Floats) -> Floats:
        """The means of the columns with gaps over their other rows, from their moments with 0 in the gaps."""
        columns = self.columns
        gappy = self.columns.gappy
        known_share = 1 - raw_means[columns.gap[gappy]]
        known = mean[gappy] / (known_share + (known_share <= 0))
        # That division rounds. A column that is constant where it is known must stay exactly constant once filled.
        square = variance[gappy] + mean[gappy] ** 2
        nearly_constant = square - known * mean[gappy] < 1e-6 * square
        doubtful = np.flatnonzero((nearly_constant | (known_share < 1e-3)) & (square > 0))
        for span in spans(len(doubtful), TILE // len(weights)):
            some = gappy[doubtful[span]]
            is_known = self.held.values(columns.gap[some]) == 0
            known[doubtful[span]] = _anchored_means(self.held.values(columns.raw[some]), weights * is_known)
        return known

    def _filled_and_rebased(self, store: RowStore, transform: Transform) -> RowStore:
        """A copy of the rows, with gaps filled and polynomials in the fold's own basis."""
        columns = self.columns
        split = store.dense_columns
        dense = store.dense.astype(np.float64)
        sparse = store.sparse
        place: Ints = np.argsort(self.order)
        if len(gappy := columns.gappy):
            indicators = columns.gap[gappy] - columns.encoder.one - 1
            shape = (self.held.sparse.shape[1], columns.count)
            filling = self.held.sparse @ csr_array((rounded(transform.fill)[gappy], (indicators, place[gappy])), shape)
            entries = filling[:, :split].tocoo()
            dense[entries.row, entries.col] += entries.data
            sparse = None if sparse is None else sparse + filling[:, split:]
        for at, change in columns.changes(transform.coding.form, "stable"):
            dense[:, place[at]] = dense[:, place[at]] @ change.high[1:]
        return RowStore(dense, sparse)


def _anchored_means(values: Floats, weights: Floats) -> Floats:
    """The weighted mean of each row of `values`. It is taken about one of them, so a constant comes back exactly."""
    weights = np.broadcast_to(weights, values.shape)
    anchor = values[np.arange(len(values)), weights.argmax(axis=1)]
    return anchor + (weights * (values - anchor[:, None])).sum(axis=1) / weights.sum(axis=1)

"""Training problems and held-out errors from rows held in memory. A fold is a set of weights, so nothing is copied."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.features.columns import Columns
from leastwise.moments.held import Held
from leastwise.runtime.arrays import EPS, Bools, Floats, Ints
from leastwise.selection.route import Route
from leastwise.selection.training import Statistics, Training, View, inverse_scales
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import TILE, RowStore, spans


class RowRoute(Route):
    final = True

    def __init__(self, held: Held) -> None:
        self.held, self.encoding, self.shift, self.counts = held, held.encoding, held.shift, held.counts
        self.one = len(held.shift)
        self._stores: dict[bytes, RowStore] = {}

    def _members(self, cells: Sequence[int]) -> Bools:
        chosen = np.zeros(len(self.counts) + 1, dtype=bool)
        chosen[list(cells)] = True
        return chosen[self.held.cells]

    def raw_sums(self, cells: Sequence[int]) -> Floats:
        """Dense predictors are left at 0: their means come with their variances, from the store."""
        held, weights = self.held, self.held.weights * self._members(cells)
        sums = np.zeros(self.encoding.size)
        sums[held.dense.shape[1] : self.one], sums[self.one] = weights @ held.targets, weights.sum()
        if held.sparse is not None:
            sums[self.one + 1 :] = weights @ held.sparse
        return sums

    def target_sums(self, target: int) -> Floats:
        held = self.held
        values = held.targets[:, target - held.dense.shape[1]]
        sums = [np.bincount(held.cells + 1, held.weights * values**power, len(self.counts) + 1) for power in range(3)]
        return np.array(sums, dtype=np.float64)[:, 1:]

    def work(self) -> float:
        return 1e3 * (self.held.dense.size + (0 if self.held.sparse is None else self.held.sparse.nnz))

    def squared_errors(self, index: Ints, weights: Floats, cells: Sequence[int]) -> tuple[Floats, Floats]:
        held, width = self.held, self.held.dense.shape[1]
        dense, sparse = index < width, index > self.one
        target = ~dense & (index < self.one)
        members = self._members(cells)
        if weights.shape[1] == 1 and held.dense.dtype == np.float64 and members.mean() > 0.5:  # one pass in place
            runs: list[Any] = [slice(None)]
            products = [held.dense @ np.bincount(index[dense], weights[dense, 0], width)[:, None]]
        else:
            rows, step = np.flatnonzero(members), max(64, (1 << 18) // (int(dense.sum()) + weights.shape[1]))
            runs, columns, own = np.split(rows, range(step, len(rows), step)), index[dense], weights[dense]
            products = (held.dense[np.ix_(run, columns)] @ own for run in runs)  # type: ignore[assignment]
        total, sparse_weights = np.zeros(weights.shape[1]), weights[sparse]
        for run, errors in zip(runs, products, strict=True):
            errors += held.targets[run][:, index[target] - width] @ weights[target] + weights[index == self.one].sum(0)
            if len(sparse_weights):
                errors += held.sparse[run][:, index[sparse] - self.one - 1] @ sparse_weights
            total += (held.weights[run] * members[run]) @ np.square(errors, out=errors)
        return total, np.zeros(len(total))

    def train(self, columns: Columns, view: View, cells: Sequence[int], shared: Statistics | None = None) -> Training:
        held, raw_sums = self.held, self.raw_sums(cells)
        index, shift = self.layout(columns)
        weight = float(raw_sums[self.one])
        weights = held.weights * self._members(cells) / weight
        is_dense = columns.raw < self.one
        order = np.argsort(~is_dense, kind="stable")
        mean, variance = np.empty((2, columns.count + 1))
        if columns.count:
            store = self._store(columns.raw[order])
            mean[order], variance[order] = store.column_moments(weights)
        y = held.targets[:, index[-1] - held.dense.shape[1]] if index[-1] < self.one else np.zeros(len(weights))
        anchor = y[weights.argmax()]
        mean[-1] = anchor + weights @ (y - anchor)
        variance[-1] = weights @ np.square(y - mean[-1])
        fill = mean.copy() if shared is None else shared.fill
        gappy = np.flatnonzero(columns.gap >= 0)
        changes = columns.changes(view.form, "stable")
        centre, level = mean.copy(), mean + shift
        if len(gappy) or changes:
            absent = raw_sums[columns.gap[gappy]] / weight
            if shared is None:
                fill[gappy] = mean[gappy] / (1 - absent + (absent >= 1))
                square = variance[gappy] + mean[gappy] ** 2
                nearly_constant = square - fill[gappy] * mean[gappy] < 1e-6 * square
                doubtful = gappy[(nearly_constant | (absent > 0.999)) & (square > 0)]
                fill[doubtful] = self._known_means(columns.raw[doubtful], columns.gap[doubtful], weights)
            mean[gappy] += fill[gappy] * absent
            dense, sparse = self._filled(columns, store, order, fill)
            level, place = mean + shift, np.cumsum(is_dense) - 1
            for at, change in changes:
                own = slice(place[at.start], place[at.stop - 1] + 1)
                dense[:, own] = dense[:, own] @ change.high[1:]
                level[at] = level[at] @ change.high[1:] + change.high[0]
            store = RowStore(dense, sparse)
            centre[order], variance[order] = store.column_moments(weights)

        scale = inverse_scales(columns, view, variance, level, variance <= 0)
        if shared is not None:
            scale = np.where(scale > 0, shared.inverse_scale, 0.0)
        if not columns.design.intercept:
            centre = centre - level if len(gappy) or changes else -shift
        rows = int(self.counts[list(cells)].sum())
        statistics = Statistics(raw_sums, weight, rows, shift, fill, mean, level, variance, scale)
        y = (y - centre[-1]) * scale[-1]
        problem: Any = Gram(np.empty((0, 0)), np.empty(0), float(weights @ y**2))
        if columns.count:
            problem = RowProblem(store, weights, y, centre[order], scale[order])
        in_order = bool((np.diff(order) > 0).all())
        return Training(columns, view, statistics, problem, True, EPS * scale, order=None if in_order else order)

    def _known_means(self, raw: Ints, gaps: Ints, weights: Floats) -> Floats:
        """Each column's mean where it has no gap. Taken about one of its values, so a constant comes back exactly."""
        held, means = self.held, np.empty(len(raw))
        for span in spans(len(raw), TILE // len(weights)):
            is_dense = raw[span] < self.one
            values = np.empty((len(weights), len(is_dense)))
            values[:, is_dense] = held.dense[:, raw[span][is_dense]]
            values[:, ~is_dense] = held.sparse[:, raw[span][~is_dense] - self.one - 1].toarray()
            known = weights[:, None] * (held.sparse[:, gaps[span] - self.one - 1].toarray() == 0)
            anchor = values[known.argmax(axis=0), np.arange(len(is_dense))]
            means[span] = anchor + (known * (values - anchor)).sum(axis=0) / known.sum(axis=0)
        return means

    def _store(self, raw: Ints) -> RowStore:
        """The raw columns `raw`, where the dense ones come first."""
        if (key := raw.tobytes()) not in self._stores:
            dense = _chosen(self.held.dense, raw[raw < self.one])
            self._stores[key] = RowStore(dense, _chosen(self.held.sparse, raw[raw > self.one] - self.one - 1))
        return self._stores[key]

    def _filled(self, columns: Columns, store: RowStore, order: Ints, fill: Floats) -> tuple[Any, Any]:
        """A copy of the store's matrices, with `fill` in their gaps."""
        dense = None if store.dense is None else store.dense.astype(np.float64)
        gaps, sparse = columns.gap[order], store.sparse
        if not len(gappy := np.flatnonzero(gaps >= 0)):
            return dense, sparse
        import scipy.sparse

        entries = (fill[order[gappy]], (gaps[gappy] - self.one - 1, gappy))
        filling = self.held.sparse @ scipy.sparse.csr_array(entries, (self.held.sparse.shape[1], len(order)))
        width = 0 if dense is None else dense.shape[1]
        if dense is not None:
            found = filling[:, :width].tocoo()
            dense[found.row, found.col] += found.data
        return dense, None if sparse is None else sparse + filling[:, width:]


def _chosen(matrix: Any, columns: Ints) -> Any:
    if not len(columns):
        return None
    return matrix if np.array_equal(columns, np.arange(matrix.shape[1])) else matrix[:, columns]

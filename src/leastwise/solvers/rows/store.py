"""The columns of a wide or sparse table, shared by every fold, and the passes over them."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel
from leastwise.solvers.rows.quick_product import Sketch

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array, sparray

TILE = 1 << 18
"""Entries converted at a time: few enough to stay in cache."""


class RowStore:
    """X = [dense, sparse]. Either part may be None, and neither is ever modified."""

    def __init__(self, dense: np.ndarray | None, sparse: "sparray | None" = None) -> None:
        either = sparse if dense is None else dense
        assert either is not None
        self.rows: int = either.shape[0]
        self.dense = np.empty((self.rows, 0)) if dense is None else _read_only(dense)
        self.dense_columns: int = self.dense.shape[1]
        self.sparse: csc_array | None = None if sparse is None or not sparse.shape[1] else _canonical(sparse)
        self.columns: int = self.dense_columns + (0 if self.sparse is None else self.sparse.shape[1])
        self.entries: int = self.dense.size + (0 if self.sparse is None else self.sparse.nnz)
        self._lock = threading.Lock()
        self._sketch: Sketch | None = None
        self._recent = threading.local()

    def column_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Weighted means and variances. A column that is constant where weights are positive has variance 0 exactly."""
        recent = self._recent  # a fold asks twice: to choose its scales, and for the diagonal of G
        if not np.array_equal(getattr(recent, "weights", ()), weights):
            shares = np.asarray(weights, np.float64) / weights.sum()
            means, variances = np.zeros((2, self.columns))
            split = self.dense_columns
            if split:
                means[:split], variances[:split] = _dense_moments(self.dense, shares)
            if self.sparse is not None:
                _sparse_moments(*compressed(self.sparse), shares, means[split:], variances[split:])
            recent.weights = weights.copy()
            recent.moments = (means, variances)
        return recent.moments[0].copy(), recent.moments[1].copy()

    @cached_property
    def longest_disjoint_run(self) -> tuple[int, int]:
        """The range of neighbouring sparse columns, as long as can be, of which no two share a row."""
        if self.sparse is None:
            return 0, 0
        by_row = self.sparse.tocsr()
        starts = np.zeros(self.sparse.shape[1], np.int64)
        by_row.sort_indices()
        follows = np.ones(by_row.nnz + 1, dtype=bool)
        follows[by_row.indptr] = False
        entries = np.flatnonzero(follows)
        np.maximum.at(starts, by_row.indices[entries], by_row.indices[entries - 1].astype(np.int64) + 1)
        starts = np.maximum.accumulate(starts)
        last = int((np.arange(len(starts)) - starts).argmax())
        return self.dense_columns + int(starts[last]), self.dense_columns + last + 1

    def times(self, coef: Floats) -> Floats:
        """X @ coef, for a vector or a matrix."""
        split = self.dense_columns
        product = np.zeros((self.rows, *coef.shape[1:])) if self.sparse is None else self.sparse @ coef[split:]
        for down, across, tile in self._tiles():
            product[down] += tile @ coef[:split][across]
        return product

    def transposed_times(self, vectors: Floats) -> Floats:
        """X' @ vectors, for a vector or a matrix."""
        split = self.dense_columns
        product = np.zeros((self.columns, *vectors.shape[1:]))
        for down, across, tile in self._tiles():
            product[:split][across] += tile.T @ vectors[down]
        if self.sparse is not None:
            product[split:] = self.sparse.T @ vectors
        return product

    def _tiles(self) -> Iterator[tuple[slice, slice, Floats]]:
        """The dense part in pieces that BLAS can take, each with its place."""
        dense = self.dense
        whole = slice(None)
        if not self.dense_columns:
            return
        if dense.dtype == np.float64 and dense.flags.forc:
            for across in spans(self.dense_columns, 4096):
                yield whole, across, dense[:, across]
            return
        height = max(1, min(self.rows, max(512, TILE // self.dense_columns)))
        for down in spans(self.rows, height):
            for across in spans(self.dense_columns, TILE // height):
                yield down, across, np.ascontiguousarray(dense[down, across], float)

    def gather(self, columns: Ints, rows: Ints, centre: Floats, scale: Floats, root: Floats) -> Floats:
        """(x - centre) * scale * root on `rows`, with a row of the result for each of the dense `columns`."""
        out = np.empty((len(columns), len(rows)))
        if len(columns):
            _gather(self.dense, columns.astype(np.uintp), rows.astype(np.uintp), centre, scale, root, out)
        return out

    def sparse_columns(self, columns: Ints) -> "csc_array":
        assert self.sparse is not None
        return self.sparse[:, columns - self.dense_columns]

    def sketch(self) -> Sketch:
        """A 16-bit copy of the dense part, made when first wanted."""
        with self._lock:
            if self._sketch is None:
                self._sketch = Sketch(self.dense)
            return self._sketch


def spans(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def compressed(matrix: "csc_array | csr_array") -> tuple[Ints, Ints, Floats]:
    """A compressed matrix's starts, indices and values, in the types that the kernels take."""
    indices = matrix.indices.view(np.uint32 if matrix.indices.itemsize == 4 else np.uint64)
    return matrix.indptr.astype(np.uintp), _read_only(indices), _read_only(matrix.data)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _canonical(sparse: "sparray") -> "csc_array":
    from scipy.sparse import csc_array

    matrix = csc_array(sparse, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def _dense_moments(dense: np.ndarray, shares: Floats) -> tuple[Floats, Floats]:
    """One pass about the heaviest row, and a second for the few columns in which that row is an outlier."""
    shift = dense[np.argmax(shares)].astype(np.float64)
    first, second = np.zeros((2, len(shift)))
    _shifted_sums(dense, shares, shift, first, second)
    means = shift + first
    variances = second - first**2
    outlying = np.flatnonzero(first**2 > 1e3 * variances)
    for span in spans(len(outlying), TILE // len(shares)):
        columns = outlying[span]
        used = np.flatnonzero(shares)
        variances[columns] = shares[used] @ (dense[np.ix_(used, columns)] - means[columns]) ** 2
    return means, variances


@fast_kernel
def _shifted_sums(dense: np.ndarray, shares: Floats, shift: Floats, first: Floats, second: Floats) -> None:
    for start in range(0, len(shift), 1024):  # so that the running sums stay in the nearest cache
        left = np.uintp(start)
        right = np.uintp(min(start + 1024, len(shift)))
        for i in range(len(shares)):
            share = shares[i]
            if share > 0:
                for j in range(left, right):
                    gap = dense[i, j] - shift[j]
                    first[j] += share * gap
                    second[j] += share * gap * gap


@fast_kernel
def _sparse_moments(
    starts: Ints, indices: Ints, values: Floats, shares: Floats, means: Floats, variances: Floats
) -> None:
    used = np.count_nonzero(shares)
    for j in range(len(means)):
        count = 0
        covered = 0.0
        mean = 0.0
        low = np.inf
        high = -np.inf
        for k in range(starts[j], starts[j + 1]):
            share = shares[indices[k]]
            value = values[k]
            count += share > 0
            covered += share
            mean += share * value
        if count == used:
            for k in range(starts[j], starts[j + 1]):
                if shares[indices[k]] > 0:
                    low, high = min(low, values[k]), max(high, values[k])
            mean = low if low == high else mean
        variance = (1 - covered) * mean * mean if count < used and covered < 1 else 0.0
        for k in range(starts[j], starts[j + 1]):
            variance += shares[indices[k]] * (values[k] - mean) * (values[k] - mean)
        means[j] = mean
        variances[j] = variance


@fast_kernel
def _gather(
    dense: np.ndarray, columns: Ints, rows: Ints, centre: Floats, scale: Floats, root: Floats, out: Floats
) -> None:
    for start in range(0, len(rows), 16):  # a band of rows suits either memory order
        top = np.uintp(start)
        bottom = np.uintp(min(start + 16, len(rows)))
        for k in range(len(columns)):
            for i in range(top, bottom):
                out[k, i] = (dense[rows[i], columns[k]] - centre[k]) * scale[k] * root[i]

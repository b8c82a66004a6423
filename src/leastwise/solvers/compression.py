"""A small Gram problem with the same ridge, PCR and minimum-norm solutions as a `Rows` problem.

With few columns that is their own Gram matrix. With few rows, those solutions lie in the span of the rows: if the
columns A, each divided by the root of its penalty factor, have the kernel AA' = U L U', then the at most n columns
U sqrt(L) stand in for them all, and coefficients x on the stand-ins mean A' U x / sqrt(L). Unpenalised columns stay as
they are. So do those so much larger than the rest that they would drown them in the kernel.
"""

import numpy as np

from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows import Rows
from leastwise.solvers.spectrum import above_rounding
from leastwise.solvers.store import TILE, spans

SMALL = 2500
"""The order of matrix that is always affordable. A larger one must have no more entries than the data."""
HEAVY = 1e4


class Compression:
    """`gram` and `factor` state the small problem, and `lift` turns its coefficients into those of `rows`."""

    def __init__(self, rows: Rows, factor: Floats, kept: Ints, merged: Ints) -> None:
        block = rows.block(kept)
        self.kept, self.merged, self.merged_factor = block.columns, merged, factor[merged]
        self.values, self.vectors = np.empty(0), np.empty((len(rows.used), 0))
        matrix = block.gram()
        if len(merged):
            self.values, self.vectors = above_rounding(_kernel(rows, merged, factor))
            overlap = block.transposed_times(self.vectors) * np.sqrt(self.values)
            matrix = np.block([[matrix, overlap], [overlap.T, np.diag(self.values)]])
        self.gram = Gram(matrix, self.correlate(rows, rows.target), rows.spread)
        self.factor = np.concatenate([factor[self.kept], np.ones(len(self.values))])

    def correlate(self, rows: Rows, residual: Floats) -> Floats:
        """The small problem's gradient for a residual on the rows."""
        kept = rows.correlate(residual)[self.kept] if len(self.kept) else np.empty(0)
        return np.concatenate([kept, residual @ self.vectors * np.sqrt(self.values)])

    def lift(self, rows: Rows, small: Floats) -> Floats:
        """Coefficients on all the columns, for each column of `small`."""
        split = len(self.kept)
        if len(self.merged):
            coef = rows.correlate(self.vectors @ (small[split:] / np.sqrt(self.values)[:, None]))
            scale = np.zeros(len(coef))
            scale[self.merged] = 1 / self.merged_factor
            coef *= scale[:, None]
        else:
            coef = np.zeros((len(rows.cross), small.shape[1]))
        coef[self.kept] = small[:split]
        return coef


def compress(rows: Rows, factor: Floats, needed: bool = False) -> Compression | None:
    """None if there are too many rows and columns to repay it or, if it is `needed`, to fit in memory.

    The result stays on `rows` for the next call.
    """
    key = ("compression", factor.tobytes())
    if key not in rows.cache or (needed and rows.cache[key] is None):
        live, count = np.flatnonzero(rows.diagonal > 0), len(rows.used)
        keep = np.ones(len(live), bool)
        if len(live) > 1.25 * count:
            with np.errstate(divide="ignore"):
                sizes = rows.diagonal[live] / factor[live]
            keep = (sizes > HEAVY * np.partition(sizes, -count - 1)[-count - 1]) | (factor[live] == 0)
        order = max(int(keep.sum()), 0 if keep.all() else count)
        affordable = order <= max(SMALL, rows.store.entries**0.5)
        affordable |= needed and 40 * order * (order + len(factor)) < memory.budget()
        rows.cache[key] = Compression(rows, factor, live[keep], live[~keep]) if affordable else None
    return rows.cache[key]


def _kernel(rows: Rows, columns: Ints, factor: Floats) -> Floats:
    scale = np.zeros(len(factor))
    scale[columns] = factor[columns] ** -0.5
    dense, sparse = np.split(columns, [np.searchsorted(columns, rows.store.dense_columns)])
    matrix = rows.block(sparse, scale).kernel()
    for span in spans(len(dense), max(1024, 2 * TILE // len(matrix))):
        matrix += rows.block(dense[span], scale).kernel()
    return matrix

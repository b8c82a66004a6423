"""A small Gram problem with the same ridge, PCR and minimum-norm solutions as a `RowProblem`.

With few columns that is their own Gram matrix. With few rows, those solutions lie in the span of the rows: if the
columns A, each divided by the root of its penalty factor, have the kernel AA' = U L U', then the at most n columns
U sqrt(L) stand in for them all, and coefficients x on the stand-ins mean A' U x / sqrt(L). Unpenalised columns stay as
they are. So do those so much larger than the rest that they would drown them in the kernel.

Both matrices square the singular values, so those below about 1e-7 of the largest are lost in rounding. Only the rows
can tell such a direction from a null one, so a random combination of the columns is tried on them.
"""

from copy import copy

import numpy as np

from leastwise.runtime import memory
from leastwise.runtime.arrays import EPS, Bools, Floats, Ints
from leastwise.solvers.direct.spectrum import MOST_CONDITION, above_rounding, conditions
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import TILE, spans

FEW, SMALL, STEPS = 1000, 2500, 2000
"""The order of matrix that is always affordable, and that is unless iteration, at so many steps, would cost less.
A larger one must have no more entries than the data."""
HEAVY = 1e4
LEAK = 16 * EPS
"""Times the condition number, how much of a unit vector rounding may put among the null directions."""


class Compression:
    """`gram` and `factor` state the small problem, and `lift` turns its coefficients into those of `rows`."""

    def __init__(self, rows: RowProblem, factor: Floats, kept: Ints, merged: Ints) -> None:
        block = rows.block(kept)
        self.kept = block.columns
        self.merged = merged
        self.merged_factor = factor[merged]
        self.values = np.empty(0)
        self.vectors = np.empty((len(rows.used), 0))
        self.lost = 0.0
        """The norm of the singular values that the kernel has lost."""
        matrix = block.gram()
        if len(merged):
            self.values, self.vectors = above_rounding(_kernel(rows, merged, factor))
            self.lost = self._outside_kernel(rows)
            overlap = block.transposed_times(self.vectors) * np.sqrt(self.values)
            matrix = np.block([[matrix, overlap], [overlap.T, np.diag(self.values)]])
        self.gram = Gram(matrix, self.correlate(rows, rows.targets), rows.spreads)
        self.factor = np.concatenate([factor[self.kept], np.ones(len(self.values))])

    def with_targets(self, rows: RowProblem) -> "Compression":
        """For a problem that differs only in its targets."""
        other = copy(self)
        other.gram = self.gram.with_targets(self.correlate(rows, rows.targets), rows.spreads)
        return other

    def _outside_kernel(self, rows: RowProblem) -> float:
        missing = len(rows.used) - len(self.values)
        if not missing or (missing == 1 and np.abs(rows.root @ self.vectors).max() < 1e-12):  # centring takes one
            return 0.0
        probe = np.zeros(len(rows.diagonal))
        probe[self.merged] = np.random.default_rng(0).standard_normal(len(self.merged)) / np.sqrt(self.merged_factor)
        image = rows.fitted(probe)
        outside = float(np.linalg.norm(image - self.vectors @ (image @ self.vectors)))
        rounding = LEAK * (self.values[0] / self.values[-1]) ** 0.5 * np.linalg.norm(probe * rows.magnitudes)
        # A spectrum that runs down to rounding has probably been cut short there.
        return outside if outside > rounding or self.values[0] > MOST_CONDITION * self.values[-1] else 0.0

    def faint(self, values: Floats, vectors: Floats) -> Bools:
        """Which eigenpairs of `gram` have fewer than eight digits."""
        from_kernel = self.values.max(initial=0.0) * np.square(vectors[len(self.kept) :]).sum(axis=0) / values
        return np.maximum(conditions(self.gram.diagonal, values, vectors), from_kernel) > MOST_CONDITION

    def complete(self, rows: RowProblem, values: Floats, vectors: Floats) -> bool:
        """Whether these eigenpairs of `gram` leave out only directions that are null on the rows too."""
        if self.lost or len(values) == len(vectors):
            return not self.lost
        probe = (np.random.default_rng(0).standard_normal(len(vectors)) / np.sqrt(self.gram.diagonal))[:, None]
        null = probe - vectors @ (vectors.T @ self.gram.times(probe) / values[:, None])
        whole, null = self.lift(rows, np.hstack([probe, null])).T
        condition = conditions(self.gram.diagonal, values, vectors).max() ** 0.5
        return bool(np.linalg.norm(rows.fitted(null)) <= LEAK * condition * np.linalg.norm(whole * rows.magnitudes))

    def correlate(self, rows: RowProblem, residuals: Floats) -> Floats:
        """The small problem's c for a residual on the rows, or for each row of a matrix of them."""
        merged = residuals @ self.vectors * np.sqrt(self.values)
        if not len(self.kept):
            return merged
        return np.concatenate([rows.correlate(residuals.T)[self.kept].T, merged], axis=-1)

    def lift(self, rows: RowProblem, small: Floats) -> Floats:
        """Coefficients on all the columns, for each column of `small`."""
        split = len(self.kept)
        if len(self.merged):
            coef = rows.correlate(self.vectors @ (small[split:] / np.sqrt(self.values)[:, None]))
            scale = np.zeros(len(coef))
            scale[self.merged] = 1 / self.merged_factor
            coef *= scale[:, None]
        else:
            coef = np.zeros((len(rows.diagonal), small.shape[1]))
        coef[self.kept] = small[:split]
        return coef


def compress(rows: RowProblem, factor: Floats, needed: bool = False) -> Compression | None:
    """None if there are too many rows and columns to repay it or, if it is `needed`, to fit in memory.

    The result stays on `rows` for the next call.
    """
    key = ("compression", factor.tobytes())
    if key in rows.factorisations:
        return rows.factorisations[key].with_targets(rows)
    live = np.flatnonzero(rows.diagonal > 0)
    count = len(rows.used)
    keep = np.ones(len(live), bool)
    if len(live) > 1.25 * count:
        with np.errstate(divide="ignore"):
            sizes = rows.diagonal[live] / factor[live]
        keep = (sizes > HEAVY * np.partition(sizes, -count - 1)[-count - 1]) | (factor[live] == 0)
    order = max(int(keep.sum()), 0 if keep.all() else count)
    affordable = min(SMALL, (STEPS * rows.store.entries) ** (1 / 3)) if keep.all() and order > FEW else SMALL
    cheap = order <= max(affordable, rows.store.entries**0.5)
    if not (cheap or (needed and 40 * order * (order + len(factor)) < memory.budget())):
        return None
    rows.factorisations[key] = Compression(rows, factor, live[keep], live[~keep])
    return rows.factorisations[key]


def _kernel(rows: RowProblem, columns: Ints, factor: Floats) -> Floats:
    scale = np.zeros(len(factor))
    scale[columns] = factor[columns] ** -0.5
    dense, sparse = np.split(columns, [np.searchsorted(columns, rows.store.dense_columns)])
    matrix = rows.block(sparse, scale).kernel()
    for span in spans(len(dense), max(1024, 2 * TILE // len(matrix))):
        matrix += rows.block(dense[span], scale).kernel()
    return matrix

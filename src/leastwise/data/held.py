"""The raw columns of every row, held in memory, for tables too wide or sparse for moments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from leastwise.data.kept import Reservoir
from leastwise.data.moments.gather import middle, sample_rows
from leastwise.data.partition import membership
from leastwise.data.passes import Gatherer
from leastwise.designs.blocks import Block, encode
from leastwise.designs.encoder import Encoder
from leastwise.designs.selector import Selector
from leastwise.errors import LimitError
from leastwise.runtime import memory
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.tables import Batch, count_codes
from leastwise.tables.batches import Joined

FAR = 100.0
"""A column this many times its range from 0 is shifted, since implicit centring would cost it digits."""


@dataclass
class HeldRows:
    """The same raw columns as `Moments`, by row. A row that is left out has cell -1 and weight 0."""

    encoder: Encoder
    shift: Floats
    dense: np.ndarray
    """The dense predictors: the user's own array where it needs no change."""
    targets: Floats
    sparse: Any
    """The sparse raw columns as a CSR array, or None."""
    cells: Ints
    weights: Floats
    counts: Ints
    reservoir: Reservoir | None = None

    def weights_in(self, cells: Sequence[int]) -> Floats:
        """Each row's weight, or 0 if it is in another cell."""
        return self.weights * membership(len(self.counts) + 1, [cells])[self.cells, 0]

    def take(self, raw: Ints) -> tuple[np.ndarray | None, Any]:
        """The dense and the sparse predictors among these raw columns. All of either kind are not copied."""
        one = self.encoder.one
        return _chosen(self.dense, raw[raw < one]), _chosen(self.sparse, raw[raw > one] - one - 1)

    def values(self, raw: Ints) -> Floats:
        """A dense row for each of these raw columns."""
        values = np.empty((len(raw), len(self.cells)))
        dense, sparse = self.take(raw)
        if dense is not None:
            values[raw < self.encoder.one] = dense.T
        if sparse is not None:
            values[raw > self.encoder.one] = sparse.T.toarray()
        return values

    def raw_sums(self, cells: Sequence[int]) -> Floats:
        """The weighted sum of each raw column but the dense predictors, whose means come with their variances."""
        weights = self.weights_in(cells)
        sparse = () if self.sparse is None else weights @ self.sparse
        return np.hstack([np.zeros(self.encoder.predictors), weights @ self.targets, weights.sum(), sparse])

    def target_sums(self, target: int) -> Floats:
        """For each cell, the sums of w, w y and w y^2 as three rows."""
        values = self.targets[:, target - self.encoder.predictors]
        sums = [np.bincount(self.cells + 1, self.weights * values**power, len(self.counts) + 1) for power in range(3)]
        return np.array(sums, dtype=np.float64)[:, 1:]

    def work(self) -> float:
        """Roughly the operations in solving one fold."""
        return 1e3 * (self.dense.size + (0 if self.sparse is None else self.sparse.nnz))

    def sums_of_squares(self, index: Ints, weights: Floats, cells: Sequence[int]) -> tuple[Floats, Floats]:
        """sum(w (u'v)^2) for each column v of `weights` on the raw columns `index`; and 0, as nothing cancels."""
        row_weights = self.weights_in(cells)
        total = np.zeros(weights.shape[1])
        for run, values in self.products(index, weights, np.flatnonzero(row_weights)):
            total += row_weights[run] @ np.square(values, out=values)
        return total, np.zeros(len(total))

    def products(self, index: Ints, weights: Floats, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Runs of the `rows`, each with u'v for each column v of `weights` on the raw columns `index`."""
        width = self.encoder.predictors
        one = self.encoder.one
        is_dense = index < width
        is_sparse = index > one
        is_target = ~is_dense & (index < one)
        constant = weights[index == one].sum(axis=0)
        on_sparse = weights[is_sparse]
        for run, values in self._dense_products(index[is_dense], weights[is_dense], rows):
            values += self.targets[run][:, index[is_target] - width] @ weights[is_target] + constant
            if len(on_sparse):
                sparse = self.sparse if len(run) == len(self.cells) else self.sparse[run]
                values += sparse[:, index[is_sparse] - one - 1] @ on_sparse
            yield run, values

    def _dense_products(self, columns: Ints, weights: Floats, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Runs of the `rows`, each with dense[run, columns] @ weights."""
        if weights.shape[1] == 1 and self.dense.dtype == np.float64 and 2 * len(rows) > len(self.cells):
            yield rows, (self.dense @ np.bincount(columns, weights[:, 0], self.dense.shape[1]))[rows, None]
            return
        step = max(64, (1 << 18) // sum(weights.shape))
        for run in np.split(rows, range(step, len(rows), step)):
            yield run, self.dense[np.ix_(run, columns)] @ weights


def _chosen(matrix: Any, columns: Ints) -> Any:
    if not len(columns):
        return None
    return matrix if np.array_equal(columns, np.arange(matrix.shape[1])) else matrix[:, columns]


def too_large(encoder: Encoder, needed: float, allowed: float) -> LimitError:
    name, columns = encoder.widest_term()
    return LimitError(
        f"This design needs about {needed / 2**30:,.1f} GB, over the {allowed / 2**30:,.1f} GB that it may use here. "
        f"Most of that is for {name}, with {columns:,} columns. Leave it out of the formula, or make it smaller."
    )


@dataclass
class Holder(Gatherer):
    """Gathers `HeldRows`. It chooses the `shift` of the dense columns, unless that is given."""

    encoder: Encoder
    selector: Selector
    expected_rows: int | None
    shift: Floats | None = None
    reservoir: Reservoir | None = None

    def __post_init__(self) -> None:
        self.encoder = self.encoder.fresh()
        self.blocks: list[Block] = []
        self.rows = 0
        self.clean = True
        """The dense predictors are the user's own matrix, with no gap in it."""

    def add(self, batch: Batch) -> None:
        encoder = self.encoder
        self.rows += batch.rows
        matrix: Any = batch.matrix(encoder.plain) if encoder.plain else None
        borrowed = isinstance(matrix, np.ndarray) and encoder.predictors == len(encoder.plain)
        self._check_memory(borrowed)
        trust = borrowed and _finite(matrix)
        self.clean &= trust
        for block in encode(encoder, batch, self.selector, trust):
            self.reservoir = self.reservoir and self.reservoir.with_block(block, self.selector, borrowed)
            self.blocks.append(replace(block, batch=Joined([], 0)))  # so that a file's text is let go
            self._check_memory(borrowed)

    def _check_memory(self, borrowed: bool) -> None:
        encoder = self.encoder
        per_row = (0 if borrowed else 32 * encoder.one) + 64 * sum(encoder.coded.values())
        needed = per_row * max(self.rows, self.expected_rows or 0) + 3000 * encoder.size
        if needed > memory.budget():
            raise too_large(encoder, needed, memory.budget())

    def finish(self) -> HeldRows:
        encoder = self.encoder
        blocks = self.blocks
        cells = np.concatenate([np.empty(0, np.int32), *(block.rows.cells for block in blocks)])
        counts = count_codes(cells, self.selector.assignment.cells)
        weights = (cells >= 0).astype(np.float64)
        shift = np.zeros(encoder.one)
        if not counts.any():
            return HeldRows(
                encoder, shift, np.empty((0, encoder.predictors)), np.empty((0, 0)), None, cells, weights, counts
            )
        if self.selector.weights is not None:
            weights *= np.concatenate([block.rows.weights for block in blocks])
        sample = sample_rows(next(block for block in blocks if block.rows.cells.max(initial=-1) >= 0))
        shift = middle(sample) if self.shift is None else self.shift
        width = encoder.predictors
        pieces = int(np.searchsorted(np.cumsum([piece.shape[1] for piece in blocks[0].dense]), width, "right"))
        targets = _stack([block.dense[pieces:] for block in blocks], shift[width:], cells)
        spread = (sample[-1] - sample[0])[:width]
        near = self.shift is None and not (np.abs(shift[:width]) > FAR * spread)[spread > 0].any()
        if self.clean and len(blocks) == 1 and near:
            shift[:width] = 0.0
            dense = blocks[0].dense[0]
        else:
            dense = _stack([block.dense[:pieces] for block in blocks], shift[:width], cells)
        if not encoder.sparse and self.shift is None:
            plain = slice(len(encoder.plain))
            fitted = self.selector.fitted(cells)
            encoder.widen(plain, _extremes(dense, fitted)[:, plain])
            encoder.ranges[:, plain] += shift[plain]
        return HeldRows(encoder, shift, dense, targets, self._sparse(), cells, weights, counts, self.reservoir)

    def _sparse(self) -> Any:
        first = self.encoder.one + 1
        size = self.encoder.size
        if size == first:
            return None
        import scipy.sparse

        parts = []
        for block in self.blocks:
            count, rows = block.coded.shape
            pointer, columns, values = block.scattered
            shape = (rows, size - first)
            found = []
            if count:
                coded_values = np.ones((rows, count))
                coded_values[:, : len(block.coded_values)] = block.coded_values.T
                coded = np.maximum(block.coded.T - first, 0).ravel()  # rows left out have no level
                found.append(scipy.sparse.csr_array((coded_values.ravel(), coded, np.arange(rows + 1) * count), shape))
            if len(pointer):
                found.append(scipy.sparse.csr_array((values, columns - first, pointer), shape))
            parts.append(sum(found[1:], found[0]) if found else scipy.sparse.csr_array(shape))
        return parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, format="csr")


def _finite(matrix: np.ndarray) -> bool:
    def check(run: np.ndarray) -> np.bool_:
        with np.errstate(all="ignore"):
            return np.isfinite(run @ np.ones(run.shape[1], run.dtype)).all()

    return all(in_parallel(check, np.array_split(matrix, 8), matrix.size))


def _extremes(matrix: np.ndarray, chosen: Bools) -> Floats:
    """Rows that hold each column's least and greatest value over the `chosen` rows. No value is NaN."""

    def of_run(first: int) -> list[Floats]:
        run = matrix[first : first + step]
        if not (own := chosen[first : first + step]).all():
            run = run[own]
        if run.flags.c_contiguous and len(run) == step:  # NumPy reduces long rows several times quicker
            run = run.reshape(-1, fold * width)
        return [extreme(run, 0).reshape(-1, width) for extreme in (np.min, np.max) if len(run)]

    if not (width := matrix.shape[1]):
        return np.empty((0, 0))
    fold = max(1024 // width, 1)
    step = fold * max((1 << 17) // (fold * width), 64)
    found = in_parallel(of_run, range(0, len(matrix), step), 2.0 * matrix.size)
    return np.vstack([np.empty((0, width)), *chain.from_iterable(found)])


def _stack(blocks: list[list[np.ndarray]], shift: Floats, cells: Ints) -> Floats:
    """The blocks' pieces as one shifted matrix, with 0 in gaps and in rows that are left out."""
    out = np.empty((len(cells), len(shift)))
    first = 0
    for pieces in blocks if len(shift) else ():
        np.concatenate(pieces, axis=1, out=out[first : first + len(pieces[0])])
        first += len(pieces[0])
    out -= shift
    out[cells < 0] = 0.0
    out[np.isnan(out)] = 0.0
    return out

"""The raw columns of every row, held in memory, for tables too wide or sparse for moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import LimitError
from leastwise.features.encoding import Block, Encoding
from leastwise.features.passes import Gatherer
from leastwise.features.recipe import Recipe
from leastwise.features.selector import Selector
from leastwise.moments.gather import middle, sample_rows
from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.tables.source import Batch

FAR = 100.0
"""A column this many times its range from 0 is shifted, since implicit centring would cost it digits."""


@dataclass
class Held:
    """The same raw columns as `Moments`, by row. A row that is left out has cell -1 and weight 0."""

    encoding: Encoding
    shift: Floats
    dense: np.ndarray
    """The dense predictors: the user's own array where it needs no change."""
    targets: Floats
    sparse: Any
    """The sparse raw columns as a CSR array, or None."""
    cells: Ints
    weights: Floats
    counts: Ints


def too_large(encoding: Encoding, needed: float, allowed: float) -> LimitError:
    name, columns = encoding.widest_term()
    return LimitError(
        f"This design needs about {needed / 2**30:,.1f} GB, over the {allowed / 2**30:,.1f} GB that it may use here. "
        f"Most of that is for {name}, with {columns:,} columns. Leave it out of the formula, or make it smaller."
    )


class Holder(Gatherer):
    def __init__(self, recipe: Recipe, selector: Selector, expected_rows: int | None, shifts: bool = True) -> None:
        self.encoding, self.selector = Encoding(recipe), selector
        self.blocks: list[Block] = []
        self.expected_rows, self.rows = expected_rows or 0, 0
        self.shifts, self.clean = shifts, True

    def add(self, batch: Batch) -> None:
        recipe = self.encoding.recipe
        self.rows += batch.rows
        matrix: Any = batch.matrix(recipe.plain) if len(recipe.plain) else None
        borrowed = isinstance(matrix, np.ndarray) and recipe.predictors == len(recipe.plain)
        self._check_memory(borrowed)
        trust = borrowed and _finite(matrix)
        self.clean &= trust
        for block in self.encoding.blocks(batch, self.selector, trust):
            self.blocks.append(block)
            self._check_memory(borrowed)

    def _check_memory(self, borrowed: bool) -> None:
        recipe = self.encoding.recipe
        per_row = (0 if borrowed else 32 * recipe.one) + 64 * sum(recipe.coded.values())
        needed = per_row * max(self.rows, self.expected_rows) + 3000 * self.encoding.size
        if needed > memory.budget():
            raise too_large(self.encoding, needed, memory.budget())

    def finish(self) -> Held:
        recipe, blocks = self.encoding.recipe, self.blocks
        cells = np.concatenate([np.empty(0, np.int32), *(block.rows.cells for block in blocks)])
        counts = np.bincount(cells + 1, minlength=self.selector.assignment.cells + 1)[1:]
        weights = (cells >= 0).astype(np.float64)
        shift = np.zeros(recipe.one)
        if not counts.any():
            return Held(
                self.encoding, shift, np.empty((0, recipe.predictors)), np.empty((0, 0)), None, cells, weights, counts
            )
        if self.selector.weights is not None:
            weights *= np.concatenate([block.rows.weights for block in blocks])
        sample = sample_rows(next(block for block in blocks if block.rows.cells.max(initial=-1) >= 0))
        shift, width = middle(sample) * self.shifts, recipe.predictors
        pieces = len(blocks[0].dense) - len(recipe.targets)
        targets = _stack([block.dense[pieces:] for block in blocks], shift[width:], cells)
        spread = (sample[-1] - sample[0])[:width]
        if self.clean and len(blocks) == 1 and not (np.abs(shift[:width]) > FAR * spread)[spread > 0].any():
            shift[:width], dense = 0.0, blocks[0].dense[0]
        else:
            dense = _stack([block.dense[:pieces] for block in blocks], shift[:width], cells)
        return Held(self.encoding, shift, dense, targets, self._sparse(), cells, weights, counts)

    def _sparse(self) -> Any:
        first, size = self.encoding.recipe.one + 1, self.encoding.size
        if size == first:
            return None
        import scipy.sparse

        parts = []
        for block in self.blocks:
            (count, rows), (pointer, columns, values) = block.coded.shape, block.scattered
            shape, found = (rows, size - first), []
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
    def check(first: int) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(matrix[first : first + step] @ np.ones(matrix.shape[1], matrix.dtype)).all())

    step = len(matrix) // 8 + 1
    return all(in_parallel(check, range(0, len(matrix), step), matrix.size))


def _stack(blocks: list[list[np.ndarray]], shift: Floats, cells: Ints) -> Floats:
    out = np.empty((len(cells), len(shift)))
    first = 0
    for pieces in blocks if len(shift) else ():
        np.concatenate(pieces, axis=1, out=out[first : first + len(pieces[0])])
        first += len(pieces[0])
    out -= shift
    out[cells < 0] = 0.0
    np.copyto(out, 0.0, where=np.isnan(out))
    return out

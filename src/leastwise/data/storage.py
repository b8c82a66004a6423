"""Moments or rows: the one place where the storage is picked."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

from leastwise.data.held import HeldRows, Holder, too_large
from leastwise.data.kept import Reservoir
from leastwise.data.moments.gather import TooWide, gather_moments
from leastwise.data.moments.moments import Moments
from leastwise.data.passes import Passes
from leastwise.designs.encoder import Encoder
from leastwise.designs.selector import Selector
from leastwise.errors import LimitError
from leastwise.runtime import memory

ALWAYS_MOMENTS = 300
LEAST_SPARSE_COLUMNS = 600
MOST_SPARSE_COLUMNS = 2_500
MOST_LEVEL_COLUMNS = {"few levels": 1_000, "more levels": 2_500}
STEPS = 2_000
"""Solving on rows costs about this much for each of their entries, where moments cost 1 for each of size^3."""
MOST_MOMENT_BYTES = 4 << 30
WORKING_COPIES = 8
Need = Literal["either", "gram", "few levels", "more levels", "moments", "rows"]
"""What the caller needs of the storage. "gram" prefers moments, where "moments" insists on them.

Those in `MOST_LEVEL_COLUMNS` are "gram", but raise `TooWide` on meeting more columns than that.
"""


@dataclass
class Shape:
    rows: int | None
    dense: int
    cells: int
    wants_gram: bool
    """Inference needs the whole matrix, so sparsity alone is no reason to give it up."""
    must_merge: bool
    """Rows on a cluster, or in a scan, cannot be held."""

    def moment_bytes(self, size: int) -> int:
        return 8 * (self.cells + WORKING_COPIES) * size**2

    def suits_moments(self, size: int) -> bool:
        """Whether moments of this many raw columns fit in memory, and are likely to be quicker than held rows.

        Moments cost size^2 a cell, and about size^3 a fold to solve. Rows cost their non-zeros at every step.
        """
        if size > ALWAYS_MOMENTS and not self.must_merge:
            wide = self.rows is not None and size > self.rows + 2
            sparse = not self.wants_gram and self._is_sparse(size)
            if wide or sparse or self.moment_bytes(size) > MOST_MOMENT_BYTES:
                return False
        return self.moment_bytes(size) <= memory.budget()

    def _is_sparse(self, size: int) -> bool:
        levels = size - self.dense
        if self.rows is None or not LEAST_SPARSE_COLUMNS < levels <= MOST_SPARSE_COLUMNS:
            return levels > MOST_SPARSE_COLUMNS
        return levels > 2 * self.dense and size**3 > STEPS * self.rows * (self.dense + 1)


def collect(
    passes: Passes, encoder: Encoder, selector: Selector, need: Need = "either", reservoir: Reservoir | None = None
) -> Moments | HeldRows:
    """The main pass, for an encoder that has met no rows yet."""
    rows = passes.source.expected_rows()
    must_merge = need == "moments" or passes.remote
    shape = Shape(rows, encoder.one, selector.assignment.cells, need in ("gram", *MOST_LEVEL_COLUMNS), must_merge)
    if need == "rows" and must_merge:
        raise LimitError("Minibatch descent needs the rows in this process. Leave out batch_size, or the cluster.")
    if need != "rows" and shape.suits_moments(encoder.size):
        most = encoder.size + MOST_LEVEL_COLUMNS.get(need, math.inf)
        try:
            return gather_moments(
                passes, encoder, selector, lambda size: size <= most and shape.suits_moments(size), reservoir
            )
        except TooWide as stop:
            if need in MOST_LEVEL_COLUMNS:
                raise
            (encoder,) = stop.args
    if must_merge:
        raise too_large(encoder, shape.moment_bytes(encoder.size), memory.budget())
    return passes.gather(selector.columns, partial(Holder, encoder, selector, rows, reservoir=reservoir), "Reading")

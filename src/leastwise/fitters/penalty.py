"""A penalty is a list of blocks of columns. Where blocks overlap the later one holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.problem import Penalty


class PenaltyBlock(NamedTuple):
    """Some model columns with their penalty factor, and bounds in the data's units. None leaves a value as it was."""

    columns: slice | Ints
    factor: float | Floats | None = None
    low: float | Floats | None = None
    high: float | Floats | None = None


def by_column(blocks: Sequence[PenaltyBlock], count: int) -> Penalty:
    """A column that is in no block has factor 1 and no bounds."""
    vectors = np.ones(count), np.full(count, -np.inf), np.full(count, np.inf)
    for block in blocks:
        for vector, value in zip(vectors, (block.factor, block.low, block.high), strict=True):
            if value is not None:
                vector[block.columns] = value
    return Penalty(*vectors)

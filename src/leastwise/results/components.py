"""Principal components, and the scores of new rows on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.linear import Linear
from leastwise.runtime.arrays import Floats
from leastwise.tables import open_table
from leastwise.tables.source import ColumnType, Source, slices


@dataclass(repr=False, eq=False)
class Components:
    columns: list[str]
    variances: Floats
    """Of each component's scores, with divisor n - 1."""
    shares: Floats
    """Each component's share of the total variance."""
    loadings: Floats
    """A row for each of `columns`, and a unit-length column for each component."""
    notes: list[str]
    types: dict[str, ColumnType]
    scores: Linear
    source: Source

    def transform(self, data: Any) -> Floats:
        """A row of scores for each row, which is NaN if the row has a gap."""
        source, evaluator = open_table(data, self.types), Evaluator(self.types, {}, Bases())
        parts = (part for batch in source.batches(self.columns) for part in slices(batch, 1 << 14))
        scores = [self.scores.apply(part, evaluator, source.locate) for part in parts]
        return np.concatenate([np.empty((0, len(self.variances))), *scores])

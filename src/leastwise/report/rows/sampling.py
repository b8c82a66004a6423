"""A bounded, repeatable sample of a table's rows that also keeps the extreme ones."""

from collections.abc import Sequence

import numpy as np

from leastwise.data.draw import GOLDEN, Draw, lowest
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.batches import Joined
from leastwise.tables.excerpt import Excerpt, Wanted, number_block
from leastwise.tables.source import Batch

SAMPLE_ROWS = 20_000
EXTREME_ROWS = 50
"""At each end of each measure."""
RANKED = 3
UNIFORM = Draw(salt=GOLDEN)
"""Any salt would do: a plot has no seed, and shows the same rows every time."""


class RowSample:
    """Every row up to `SAMPLE_ROWS`. Past that, a uniform choice made by position, and the ends of each measure.

    Any measures after the first `RANKED` are only carried along.
    """

    def __init__(
        self, measures: int, numbers: Sequence[str] = (), coded: Sequence[str] = (), dates: Sequence[str] = ()
    ) -> None:
        self._numbers = numbers
        self._coded = coded
        self._dates = dates
        self.total = 0
        self.positions: Ints = np.empty(0, np.int64)
        self.measures = np.empty((measures, 0))
        self.fit_weights: Floats = np.empty(0)
        """Each row's weight in the fit, which is 0 if it was not fitted."""
        self.extreme: Bools = np.empty(0, bool)
        self.frame = self._take(Joined([], 0), self.positions)

    def add(self, batch: Batch, rows: Ints, measures: Sequence[Floats], fit_weights: Floats | None = None) -> None:
        """Offer these rows of a batch, with a value of each measure for each."""
        held = len(self.positions)
        positions = np.append(self.positions, batch.start + rows)
        values = np.hstack([self.measures, measures])
        self.total += len(rows)
        extreme = np.zeros(len(positions), dtype=bool)
        if self.partial:
            for measure in values[:RANKED]:
                extreme |= lowest(measure, EXTREME_ROWS) | lowest(-measure, EXTREME_ROWS)
        kept = np.flatnonzero(extreme | UNIFORM.by_count(positions, SAMPLE_ROWS))
        both = [self._take(self.frame, kept[kept < held]), self._take(batch, rows[kept[kept >= held] - held])]
        self.frame = self._take(Joined(both, 0), np.arange(len(kept)))
        self.fit_weights = np.append(self.fit_weights, np.ones(len(rows)) if fit_weights is None else fit_weights)[kept]
        self.positions = positions[kept]
        self.measures = values[:, kept]
        self.extreme = extreme[kept]

    def _take(self, batch: Batch, rows: Ints) -> Excerpt:
        taken = Excerpt.of(batch, rows, Wanted((), self._coded, self._dates))
        taken.values = dict(zip(self._numbers, number_block(batch, self._numbers, rows), strict=True))
        return taken

    @property
    def partial(self) -> bool:
        return self.total > SAMPLE_ROWS

    @property
    def weights(self) -> Floats:
        """How many of the table's rows each kept row stands for."""
        certain = np.count_nonzero(self.extreme)
        return np.where(self.extreme, 1.0, (self.total - certain) / (len(self.extreme) - certain))

    def describe(self) -> str:
        return f"{SAMPLE_ROWS:,} of {self.total:,} rows, and the extremes" if self.partial else f"{self.total:,} rows"

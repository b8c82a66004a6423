"""Exact counts of rows by level, which a sample could only estimate."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Ints
from leastwise.tables.source import Batch

MOST_LEVELS = 100_000


class LevelCounts:
    """Counts `coded` columns by key, and `numbers` by value while they have at most two. None is a gap."""

    def __init__(self, coded: Sequence[str], numbers: Sequence[str]) -> None:
        self._coded = set(coded)
        self.counts: dict[str, Counter[str | float | None]] = {name: Counter() for name in [*coded, *numbers]}

    def add(self, batch: Batch, rows: Ints) -> None:
        for name, counts in list(self.counts.items()):
            if name in self._coded:
                codes, _, keys = batch.codes(name)
                sizes = np.bincount(codes[rows].astype(np.int64) + 1)
                for place in np.flatnonzero(sizes).tolist():
                    counts[keys[place - 1] if place else None] += int(sizes[place])
            else:
                rest = (values := batch.numbers(name)[rows])[~np.isnan(values)]
                counts += {None: len(values) - len(rest)}
                for _ in range(3):  # a third value is enough to stop counting
                    if len(rest):
                        counts[float(rest[0])] += int(np.count_nonzero(same := rest == rest[0]))
                        rest = rest[~same]
            if len(counts) - (None in counts) > (MOST_LEVELS if name in self._coded else 2):
                del self.counts[name]

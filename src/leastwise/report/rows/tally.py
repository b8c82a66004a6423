"""Exact counts of rows by level, which a sample could only estimate."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import Batch

MOST_LEVELS = 100_000


def number_keys(numbers: Floats) -> list[str | float | None]:
    return [None if np.isnan(number) else number for number in numbers]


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
                values, sizes = np.unique(batch.numbers(name)[rows], return_counts=True)
                counts.update(dict(zip(number_keys(values[:3]), sizes, strict=False)))  # a third stops the count
            if len(counts) - (None in counts) > (MOST_LEVELS if name in self._coded else 2):
                del self.counts[name]

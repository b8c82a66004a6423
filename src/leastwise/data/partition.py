"""Cells of rows, and the splits made from them. A row's cell depends on its position and its own values alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from leastwise.data.draw import Draw
from leastwise.errors import DataError
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.jit import kernel
from leastwise.tables import Batch
from leastwise.tables.excerpt import Excerpt


class Split(NamedTuple):
    train: tuple[int, ...]
    test: tuple[int, ...]


@dataclass
class Partition:
    scheme: Literal["none", "random", "labels", "groups", "time", "loo", "given"]
    folds: int = 1
    """The number of cells that are fitted. A test cell follows them."""
    rule: Callable[[Batch], Ints] | None = None
    has_test: bool = False
    test_rule: Callable[[Batch], Bools] | None = None
    """Marks test rows, unless `rule` places them itself."""
    columns: Sequence[str] = ()
    given: Sequence[Split] = ()
    labels: Sequence[str] = ()
    rows: int | None = None
    """The number of rows that a vector of fold labels describes."""
    groups: int | None = None
    """Under `ByGroup`, the number of groups that are fitted."""
    horizon: float | None = None
    """Under `ByTime`, the length of each fold, if one was given."""
    originals: Ints | None = None
    """If copies are fitted: for each row, the position of the first that it is a copy of, or else its own."""

    @property
    def cells(self) -> int:
        return self.folds + self.has_test

    @property
    def test_cell(self) -> int | None:
        return self.folds if self.has_test else None

    def assign(self, batch: Batch) -> Ints:
        cells = np.zeros(batch.rows, np.int32) if self.rule is None else self.rule(batch)
        if self.test_rule is not None:
            cells[self.test_rule(batch)] = self.folds
        return cells

    def fitted(self, counts: Ints) -> tuple[int, ...]:
        return tuple(cell for cell, count in enumerate(counts[: self.folds].tolist()) if count)

    def splits(self, counts: Ints) -> list[Split]:
        """The splits that have rows on both sides."""
        cells = self.fitted(counts)
        if self.scheme in ("none", "loo"):
            return []
        if self.scheme == "time":
            return [Split(cells[:place], (cells[place],)) for place in range(1, len(cells))]
        if self.scheme == "given":
            splits = (Split(*(tuple(cell for cell in side if counts[cell]) for side in split)) for split in self.given)
            return [split for split in splits if split.train and split.test]
        return [
            Split(cells[:place] + cells[place + 1 :], (cell,)) for place, cell in enumerate(cells) if len(cells) > 1
        ]

    def with_copies(self, originals: Ints) -> "Partition":
        """Where rows are placed at random, each copy goes with its original."""
        if self.scheme not in ("random", "none", "loo"):
            return replace(self, originals=originals)
        cells = self.assign(Excerpt(len(originals), {}, {}))[originals]
        return replace(self, rule=partial(listed_cells, cells), test_rule=None, originals=originals)

    def only(self, split: Split) -> "Partition":
        """One split's training rows as the only fitted cell, and its test rows as the test cell."""
        sides = np.full(self.cells + 1, -1, dtype=np.int32)
        sides[list(split.train)], sides[list(split.test)] = 0, 1
        return Partition("none", 1, lambda batch: sides[self.assign(batch)], True, columns=self.columns)


def membership(cells: int, cell_sets: Sequence[Sequence[int]]) -> Floats:
    """A matrix with a row for each cell and a column for each set, which is 1 where the set has the cell."""
    members = np.zeros((cells, len(cell_sets)))
    for place, own in enumerate(cell_sets):
        members[own, place] = 1.0
    return members


@kernel
def _shuffle_runs(key: np.uint64, first_run: int, runs: Ints) -> None:
    """Fill each row of `runs` with its own permutation, by Fisher-Yates on a generator seeded from the run's number."""
    for run in range(len(runs)):
        state = key + np.uint64(first_run + run) * np.uint64(0x9E3779B97F4A7C15)
        for shift, multiplier in ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB))):
            state = (state ^ (state >> np.uint64(shift))) * multiplier
        for place in range(runs.shape[1]):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = ((state >> np.uint64(32)) * np.uint64(place + 1)) >> np.uint64(32)
            runs[run, place] = runs[run, other]
            runs[run, other] = place


def random_folds(folds: int, seed: int, rows_before: int, batch: Batch) -> Ints:
    """Each row's fold. Every run of `folds` positions gets a seeded permutation of them, so their sizes are even."""
    first_run, offset = divmod(rows_before + batch.start, folds)
    runs = np.empty((-(-(offset + batch.rows) // folds), folds), np.int32)
    _shuffle_runs(np.uint64(Draw.seeded(seed, 0).salt), first_run, runs)
    return runs.reshape(-1)[offset : offset + batch.rows]


def random_share(share: float, seed: int, rows_before: int, batch: Batch) -> Bools:
    """Marks the test rows: one seeded position in each stretch of 1 / share, so the share is met to within a row."""
    start = rows_before + batch.start
    stop = start + batch.rows
    stretches = np.arange(max(int(start * share) - 1, 0), int(stop * share) + 2)
    firsts, stops = (np.ceil(edge / share - 1e-9).astype(np.int64) for edge in (stretches, stretches + 1))
    draws = Draw.seeded(seed, 1).tickets(stretches) >> 1
    picks = firsts + draws.astype(np.int64) % np.maximum(stops - firsts, 1)
    return np.isin(np.arange(start, stop), picks)


def listed_cells(cells: Ints, batch: Batch) -> Ints:
    if batch.start + batch.rows > len(cells):
        raise label_count_error(len(cells), f"at least {batch.start + batch.rows:,}")
    return cells[batch.start : batch.start + batch.rows].copy()


def label_count_error(labels: int, rows: str) -> DataError:
    return DataError(f"cv has {labels:,} fold labels, and the data has {rows} rows. Give one label for each row.")

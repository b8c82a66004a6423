"""Some rows and columns of a table, copied into memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.batches import Joined
from leastwise.tables.source import Batch, Codes
from leastwise.tables.sources.partitions import concatenate


class Wanted(NamedTuple):
    """The columns that an excerpt keeps, by how they will be read."""

    numbers: Sequence[str] = ()
    coded: Sequence[str] = ()
    dates: Sequence[str] = ()
    """Those of the numbers whose clock is read too."""
    plain: Sequence[str] = ()
    """Further numbers, which stay one matrix if the table has them so."""


@dataclass
class Excerpt(Batch):
    rows: int
    values: dict[str, Floats]
    levels: dict[str, Codes]
    clocks: dict[str, Floats] = field(default_factory=dict)
    block: Any = None
    """The `plain` columns as a dense or CSR matrix, unless they are among the `values`."""
    plain: Sequence[str] = ()
    start: int = 0

    @classmethod
    def of(cls, batch: Batch, rows: Ints, wanted: Wanted, borrows: bool = False) -> "Excerpt":
        """These rows of a batch's `wanted` columns. If it `borrows`, a matrix that is wanted whole is not copied."""
        block = batch.matrix(wanted.plain) if len(wanted.plain) else None
        numbers = wanted.numbers
        if block is None:
            numbers = [*numbers, *wanted.plain]
        elif not (borrows and len(rows) == batch.rows):
            block = block[rows]
        return cls(
            len(rows),
            {name: batch.numbers(name)[rows] for name in numbers},
            {name: batch.codes_at(name, rows) for name in wanted.coded},
            {name: batch.clock(name)[rows] for name in wanted.dates},
            block,
            wanted.plain,
        )

    @classmethod
    def whole(cls, batch: Batch, wanted: Wanted) -> "Excerpt":
        """All of a batch's rows, in their place in the table."""
        return replace(cls.of(batch, np.arange(batch.rows), wanted, borrows=True), start=batch.start)

    @classmethod
    def joined(cls, parts: Sequence["Excerpt"]) -> "Excerpt":
        """Excerpts of the same columns, end to end."""
        first = parts[0]
        whole = Joined(parts, 0)
        block = None if first.block is None else concatenate(*(part.block for part in parts))
        values = {name: whole.numbers(name) for name in first.values}
        levels = {name: whole.codes(name) for name in first.levels}
        return cls(whole.rows, values, levels, {name: whole.clock(name) for name in first.clocks}, block, first.plain)

    def take(self, rows: Ints, names: Sequence[str] | None = None) -> "Excerpt":
        """These rows, which may repeat, of all the columns or of some."""
        if names is None:
            plain = () if self.block is None else self.plain
            return Excerpt.of(self, rows, Wanted(list(self.values), list(self.levels), list(self.clocks), plain))
        numbers = [name for name in names if name in self.values or name in self.plain]
        coded, dates = ([name for name in names if name in own] for own in (self.levels, self.clocks))
        return Excerpt.of(self, rows, Wanted(numbers, coded, dates))

    def updated(self, other: "Excerpt") -> "Excerpt":
        """With the columns of `other`, which has as many rows, in place of its own. Neither may have a block."""
        return Excerpt(self.rows, self.values | other.values, self.levels | other.levels, self.clocks | other.clocks)

    def numbers(self, name: str) -> Floats:
        if name in self.values or self.block is None:
            return self.values[name]
        column = self.block[:, [self.plain.index(name)]]
        return np.asarray(column if isinstance(column, np.ndarray) else column.toarray(), np.float64)[:, 0]

    def clock(self, name: str) -> Floats:
        return self.clocks[name] if name in self.clocks else self.numbers(name)

    def codes(self, name: str) -> Codes:
        return self.levels[name]

    def matrix(self, names: Sequence[str]) -> Any:
        return self.block if names is self.plain or names == self.plain else None


def tried_at(real: Excerpt, rows: int, values: dict[str, Floats]) -> Excerpt:
    """A table of made-up rows, at which to evaluate a model.

    Dates among the `values` are local times. Each gets the zone offset of the `real` row that is next in time.
    """
    clocks = {name: clock for name, clock in values.items() if name in real.clocks}
    instants = {}
    for name, clock in clocks.items():
        known = ~np.isnan(real.clocks[name])
        times, first = np.unique(real.clocks[name][known], return_index=True)
        offsets = times - real.values[name][known][first]
        instants[name] = clock - offsets[np.searchsorted(times[:-1], clock)] if len(times) else clock
    return Excerpt(rows, values | instants, {}, clocks)


def number_block(batch: Batch, names: Sequence[str], rows: Ints | slice) -> Floats:
    """These columns' values in these rows, transposed. A sparse matrix is cut once, not once for each column."""
    matrix = batch.matrix(names) if names else None
    if matrix is None:
        return np.array([batch.numbers(name)[rows] for name in names])
    return np.asarray(matrix[rows] if isinstance(matrix, np.ndarray) else matrix[rows].toarray(), np.float64).T

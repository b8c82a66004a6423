"""Batches over chunks: each column is converted once, however many threads and slices ask for it."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from leastwise.errors import DataError
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.kinds.columns import Unusable, Usable
from leastwise.tables.kinds.convert import (
    BadCell,
    Reading,
    explain,
    on_clock_of,
    to_clock,
    to_codes,
    to_numbers,
    whole_codes,
)
from leastwise.tables.options import quoted
from leastwise.tables.reader import Chunk
from leastwise.tables.source import Batch, Codes, Slice
from leastwise.tables.vectors.series import as_series

if TYPE_CHECKING:
    import polars as pl

Converted = TypeVar("Converted")


class Field(NamedTuple):
    """Where one file keeps a column, and how to read it there."""

    stored_as: str
    reading: Reading
    imposed: bool


@dataclass
class ChunkBatch(Batch):
    chunk: Chunk
    start: int
    field: Callable[[str], Field]
    locate: Callable[[int], str]
    """Says in words where a row of the chunk is."""

    def __post_init__(self) -> None:
        self.rows = self.chunk.rows
        self._converted: dict[tuple[str, Callable[..., Any]], Any] = {}
        self._locks: dict[str, threading.Lock] = {}

    def _check(self, name: str, column: Usable) -> None:
        """Raise if a column is not to be used, although each of its cells may be readable."""

    def _convert(self, name: str, converter: Callable[[Usable, Reading], Converted]) -> Converted:
        with self._locks.setdefault(name, threading.Lock()):
            if (name, converter) not in self._converted:
                stored_as, reading, imposed = self.field(name)
                column = self.chunk.column(stored_as)
                if isinstance(column, Unusable):
                    raise DataError(
                        f"Column {quoted(name)} holds {column.holds}, which a regression cannot use. "
                        "Turn it into numbers or labels, or leave it out."
                    )
                self._check(name, column)
                try:
                    self._converted[name, converter] = converter(on_clock_of(reading.type, column), reading)
                except BadCell as bad:
                    problem = explain(bad.cell, stored_as, reading, imposed)
                    raise DataError(f"In {self.locate(bad.place)}, column {quoted(stored_as)}: {problem}") from None
            return self._converted[name, converter]

    def numbers(self, name: str) -> Floats:
        return self._convert(name, to_numbers)

    def clock(self, name: str) -> Floats:
        return self._convert(name, to_clock)

    def codes(self, name: str) -> Codes:
        return self._convert(name, to_codes)

    def codes_at(self, name: str, rows: Ints) -> Codes:
        """Of whole numbers, only these rows' are spelt, since a column of codes may have very many."""
        is_number = self.field(name).reading.type.kind == "number" and (name, to_codes) not in self._converted
        return (is_number and whole_codes(self.numbers(name)[rows])) or super().codes_at(name, rows)

    def original(self, name: str) -> "pl.Series":
        return as_series(name, self.chunk.fetch(self.field(name).stored_as))


class OnClock(Slice):
    """A batch in which the numbers of one date column are those of its clock."""

    def __init__(self, whole: Batch, name: str) -> None:
        super().__init__(whole.whole if isinstance(whole, OnClock) else whole, 0, whole.rows)
        self.name = name

    def numbers(self, name: str) -> Floats:
        return self.whole.clock(name) if name == self.name else self.whole.numbers(name)


class Joined(Batch):
    """Batches end to end, or none: the head of a table whose first rows lie in several files or chunks."""

    def __init__(self, batches: Sequence[Batch], start: int) -> None:
        self.batches = batches
        self.start = start
        self.rows = sum(batch.rows for batch in batches)

    def numbers(self, name: str) -> Floats:
        return np.concatenate([np.empty(0), *(batch.numbers(name) for batch in self.batches)])

    def clock(self, name: str) -> Floats:
        return np.concatenate([np.empty(0), *(batch.clock(name) for batch in self.batches)])

    def codes(self, name: str) -> Codes:
        places: dict[tuple[str, str], int] = {}
        parts = [np.empty(0, np.int32)]
        for batch in self.batches:
            codes, labels, keys = batch.codes(name)
            moves = [places.setdefault(level, len(places)) for level in zip(labels, keys, strict=True)]
            parts.append(np.array([*moves, -1], np.int32)[codes])
        return Codes(np.concatenate(parts), [label for label, _ in places], [key for _, key in places])

    def original(self, name: str) -> "pl.Series":
        import polars as pl

        frames = [batch.original(name).to_frame() for batch in self.batches]
        return pl.concat(frames, how="vertical_relaxed").to_series() if frames else pl.Series(name, dtype=pl.String)

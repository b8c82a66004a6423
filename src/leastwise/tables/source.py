"""What every input becomes: a re-readable source of batches of typed columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from leastwise.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["number", "boolean", "category", "date"]
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

HEAD_ROWS = 10_000
"""Rows at the top of a table from which its columns are understood."""


class ColumnType(msgspec.Struct, frozen=True):
    """How a column is understood. A saved model keeps this, and new data is read by it."""

    kind: Kind
    order: tuple[str, ...] = ()
    """The declared order of a category's levels, if it has one."""
    cased: bool = False
    """Letter case is a code: `A` and `a` are two levels."""
    padded: bool = False
    """Zeros are a code: `1` and `01`, or `1.1` and `1.10`, are two levels."""
    date_format: str = ""
    """How the dates were written, if they were text and that is known."""
    na: tuple[str, ...] = ()
    """Values that mark a gap, besides the usual ones."""
    decimal: str = ""
    """The decimal mark of numbers that were text, if the user gave it or it was a comma."""
    clock: Literal["local", "utc"] = "local"
    """Where a zoned time gets its calendar parts: from the clock that it was written in, or from UTC."""
    widths: bool = False
    """Full-width letters and digits are levels apart from the usual ones."""
    first_year: int | None = None
    """The earliest year that two digits stand for; 0 if the column leaves it open, and None if none were seen."""
    dressed: bool = False
    """Numbers with a decimal point were text such as `1,200`, `$5` or `12%`."""


NUMBER = ColumnType("number")
Types = Mapping[str, ColumnType] | None
"""The columns of a model, by which new data is read; None if the table is to be judged afresh."""


def row_number(position: int) -> str:
    """A row's place in words, where there is no file and line to name."""
    return f"row {position + 1}"


def count_codes(codes: Ints, count: int = 0) -> Ints:
    """How often each code occurs, for at least `count` codes. The code -1, for a gap, is not counted."""
    return np.bincount(codes + 1, minlength=count + 1)[1:]


class Codes(NamedTuple):
    """A category column of one batch. The levels are the batch's own, and some may be unused."""

    codes: Ints
    """int32 indices into `labels`; -1 for a gap."""
    labels: Sequence[str]
    keys: Sequence[str]
    """For each label, what identifies its level in any batch or file. Spellings of one level share a key."""

    def take(self, rows: Ints) -> "Codes":
        """These rows. Unused labels are dropped once there are more labels than rows."""
        codes, labels, keys = self
        if len(labels) <= len(rows):
            return Codes(codes[rows], labels, keys)
        used, places = np.unique(np.append(codes[rows], -1), return_inverse=True)
        return Codes(places[:-1] - 1, [labels[code] for code in used[1:]], [keys[code] for code in used[1:]])


class Batch(ABC):
    """Consecutive rows of a table. Arrays may be views of the user's data, so they are never written to."""

    start: int
    """Position of the first row in the whole input."""
    rows: int

    @abstractmethod
    def numbers(self, name: str) -> Floats:
        """A number, boolean (0 or 1) or date (days since 1970) column, with NaN for gaps."""

    @abstractmethod
    def codes(self, name: str) -> Codes:
        """A column of any kind as levels. Equal numbers get one spelling: 1 and 1.0 are both "1"."""

    def codes_at(self, name: str, rows: Ints) -> Codes:
        return self.codes(name).take(rows)

    def positions(self) -> Ints:
        """Each row's position in the whole input."""
        return np.arange(self.start, self.start + self.rows)

    def slice(self, first: int, stop: int) -> "Batch":
        """Rows `first` to `stop` of this batch, or to its end, without a copy."""
        return Slice(self, first, stop)

    def clock(self, name: str) -> Floats:
        """A date column as its calendar parts see it: days since 1970 on the clock of the column's type."""
        return self.numbers(name)

    def matrix(self, names: Sequence[str]) -> Any:
        """These columns as one float32 or float64 array, or a CSR array, if they are stored so; otherwise None."""
        return None

    def stacked(self, names: Sequence[str]) -> Floats | None:
        """These attached columns as one finite array, if they were given so; otherwise None."""
        return None

    def original(self, name: str) -> "pl.Series":
        """A column as the user wrote it: "007" stays "007"."""
        import polars as pl

        return pl.Series(name, self.numbers(name), nan_to_null=True)


class Slice(Batch):
    def __init__(self, whole: Batch, first: int, stop: int) -> None:
        self.whole = whole
        self.span = slice(first, stop)
        self.start = whole.start + first
        self.rows = min(stop, whole.rows) - first

    def numbers(self, name: str) -> Floats:
        return self.whole.numbers(name)[self.span]

    def clock(self, name: str) -> Floats:
        return self.whole.clock(name)[self.span]

    def codes(self, name: str) -> Codes:
        codes, labels, keys = self.whole.codes(name)
        return Codes(codes[self.span], labels, keys)

    def codes_at(self, name: str, rows: Ints) -> Codes:
        return self.whole.codes_at(name, rows + self.span.start)

    def matrix(self, names: Sequence[str]) -> Any:
        matrix = self.whole.matrix(names)
        return None if matrix is None else matrix[self.span]

    def original(self, name: str) -> "pl.Series":
        return self.whole.original(name)[self.span]


def slices(batch: Batch, rows: int) -> list[Batch]:
    if batch.rows <= rows:
        return [batch]
    return [batch.slice(first, first + rows) for first in range(0, batch.rows, rows)]


class Source(ABC):
    """A table that can be read any number of times."""

    names: Sequence[str]
    types: Mapping[str, ColumnType]
    rows: int | None
    """None until a file has been read to its end."""
    in_memory: bool
    sparse: bool = False
    label: str
    """What a message calls the table: a file's name, or "the table"."""
    notes: Sequence[str] = ()
    """What the user should know about how it was read. It grows as columns are understood and rows are read."""
    paths: Sequence[str] = ()
    """The files that it reads."""
    distributed: bool = False
    """The rows are a Dask collection."""
    client: Any = None
    """Where a Dask collection is computed; by default, on Dask's own scheduler."""
    revisable: bool = False
    """Its columns are judged by their cells, and it can `revise` a verdict when all the rows have been tallied."""
    has_order: bool = True
    """False if the order of the rows is ours, and not one that the user knows."""
    start: int = 0
    """For one of `parts()`, the position of its first row in the whole input."""

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Every row in order, with at least these columns. With no names, the batches still count the rows."""

    @abstractmethod
    def head(self) -> Batch:
        """The first `HEAD_ROWS` rows, however the table is stored or split."""

    @abstractmethod
    def parts(self, mapper: Mapper = map) -> "list[Source]":
        """Picklable pieces that cover the rows in order. Files are first counted, each by a call through `mapper`."""

    @abstractmethod
    def retyped(self, types: Mapping[str, ColumnType]) -> "Source":
        """The same rows, with these columns found and read as these types."""

    def provisional(self) -> list[str]:
        """The columns that have been judged, but not by all their rows."""
        return []

    def expected_rows(self) -> int | None:
        """The number of rows or a cheap estimate of it, for a progress bar."""
        return self.rows

    def locate(self, position: int) -> str:
        """Where a row is, in words for a message."""
        return row_number(position)

"""What a format provides: names, and chunks of columns that are not yet understood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from leastwise.runtime.arrays import Ints
from leastwise.tables.kinds.columns import Column
from leastwise.tables.names import find_column, fold_name
from leastwise.tables.source import row_number
from leastwise.tables.vectors.libraries import cut
from leastwise.tables.vectors.series import as_column, as_declared

UNNAMED = "the table"


@dataclass
class Chunk:
    """Consecutive rows of one reader."""

    rows: int
    fetch: Callable[[str], Any]
    """Gives a column by name, as its own library holds it."""
    lines: Ints | None = None
    """The line of its file on which each row starts."""
    orders: dict[str, list[Any]] = field(default_factory=dict)
    """The columns that the file declares to be categories, each with its levels in order if that is known."""

    def __post_init__(self) -> None:
        self._columns: dict[str, Column] = {}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._column(name)
        return self._columns[name]

    def _column(self, name: str) -> Column:
        values = self.fetch(name)
        return as_declared(values, self.orders[name]) if name in self.orders else as_column(values)

    def top(self, rows: int) -> "Chunk":
        return (
            self if rows >= self.rows else replace(self, rows=rows, fetch=lambda name: cut(self.fetch(name), 0, rows))
        )


class Reader(ABC):
    """One file or frame, or a piece of one."""

    names: Sequence[str]
    named: bool = True
    """False for a file with no header, whose columns are called x0, x1, ... as an array's are."""
    label: str = UNNAMED
    notes: Sequence[str] = ()
    rows: int | None = None
    size: float = 0
    """Roughly the bytes that reading everything would add to memory."""
    separator: str | None = None
    """What stands between the cells, if this is delimited text."""
    is_sheet: bool = False
    decimal: str = "."
    """The decimal mark of text cells that do not show their own; "" if it would be a guess."""
    whole: "Reader | None" = None
    """For a piece of a text file, the file. Its top decides how all of it is read."""
    has_order: bool = True
    skipped: int = 0
    """For a piece, the rows of the whole that come before it."""

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Generator[Chunk]:
        """Every row in order, in chunks that are never empty."""

    def split(self, least: int) -> "list[Reader]":
        """Picklable pieces that know their `rows`. A file gives at `least` so many, if it is long enough."""
        return [self]

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _unambiguous(self) -> dict[str, str | None]:
        spellings: dict[str, str | None] = {}
        for name in self.names:
            spellings[fold_name(name)] = None if fold_name(name) in spellings else name
        return spellings

    def has(self, name: str) -> bool:
        return name in self.places or self._unambiguous.get(fold_name(name)) is not None

    def find(self, name: str) -> str:
        """The reader's own spelling of a name, as `find_column` gives it, but without searching all the columns."""
        if name in self.places:
            return name
        return self._unambiguous.get(fold_name(name)) or find_column(name, self.names, self.label)

    def expected_rows(self) -> int | None:
        return self.rows

    def locate(self, chunk: Chunk, place: int, before: int) -> str:
        """Where a row of a chunk is, given the rows of its file or frame that come before the chunk."""
        row = row_number(before + place) if chunk.lines is None else f"line {chunk.lines[place]}"
        return row if self.label == UNNAMED else f"{row} of {self.label}"

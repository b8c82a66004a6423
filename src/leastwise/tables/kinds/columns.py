"""The forms in which a column's cells are held: stored values, labels or Polars text."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.kinds.levels import spell_level
from leastwise.tables.kinds.stored import DATES, as_label
from leastwise.tables.source import Kind, count_codes

if TYPE_CHECKING:
    import polars as pl

GLANCE = 100
"""Cells that are looked at one by one before a column is judged in bulk."""
FEW_ROWS = 64
"""Rows below which plain Python finds the labels, so that a forked server can predict without Polars' threads."""


class Values(NamedTuple):
    """Stored as numbers, with NaN for gaps. Dates are days since 1970."""

    array: NDArray[Any]
    kind: Kind = "number"
    local: Floats | None = None
    """For times with a zone, days since 1970 on their own clock."""
    exact: Callable[[], "Labels | None"] | None = None
    """Gives the values as labels, if `array` may have rounded two of them to one."""


class Labels(NamedTuple):
    """Text, or a declared category, as indices into its trimmed, distinct cells. A gap is -1."""

    codes: Ints
    labels: list[str]
    declared: bool = False
    ordered: bool = False
    stored: list[str] | None = None
    """A declared category's labels are plain text. These are the same, with the values that they stand for."""

    @property
    def counts(self) -> Ints:
        """How often each label occurs."""
        return count_codes(self.codes, len(self.labels))


class Unusable(NamedTuple):
    holds: str


class Strings:
    """Polars text, which may hold too many distinct numbers to go through them in Python."""

    def __init__(self, series: "pl.Series") -> None:
        self.series = series
        self._plain: dict[str, tuple[Floats, Ints]] = {}

    @cached_property
    def first_cells(self) -> list[str]:
        cells = [cell for cell in self.series.slice(0, GLANCE).to_list() if cell]
        return cells or self.series.drop_nulls().slice(0, GLANCE).to_list()

    def plain_numbers(self, decimal: str) -> tuple[Floats, Ints]:
        """The cells that are bare numbers under this decimal mark, and the places of the other filled cells."""
        if decimal not in self._plain:
            import polars as pl

            text = self.series
            if decimal != ".":
                text = text.str.replace(".", "_", literal=True)
            if decimal == ",":
                text = text.str.replace(",", ".", literal=True)
            numbers = text.cast(pl.Float64, strict=False)
            if numbers.null_count() > text.null_count() and self.first_cells[0] != self.first_cells[0].strip():
                numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
            others = np.flatnonzero((numbers.is_null() & text.is_not_null()).to_numpy())
            self._plain[decimal] = numbers.to_numpy(), others
        return self._plain[decimal]

    @cached_property
    def labels(self) -> Labels:
        import polars as pl

        if len(self.series) < FEW_ROWS:
            return from_objects(self.series.to_list())
        require_polars_threads()
        categories = pl.Categories.random()
        coded = self.series.cast(pl.Categorical(categories))
        return relabel(physical_codes(coded), map(str.strip, categories.to_series().to_list()))

    def labels_at(self, places: Ints) -> Labels:
        """The labels of the cells at these distinct, ascending places."""
        return self.labels if len(places) == len(self.series) else Strings(self.series.gather(places)).labels


class BareNumbers(Strings):
    """Text whose cells were all parsed as numbers with a decimal point. The text is read only if it is needed."""

    def __init__(self, values: Floats, text: Callable[[], "pl.Series"], first_cells: Callable[[], list[str]]) -> None:
        self._plain = {".": (values, np.empty(0, np.intp))}
        self._text = text
        self._first_cells = first_cells

    @cached_property
    def series(self) -> "pl.Series":  # type: ignore[override]
        return self._text().alias("")

    @cached_property
    def first_cells(self) -> list[str]:
        return self._first_cells() or super().first_cells


Usable = Values | Labels | Strings
Column = Usable | Unusable


def relabel(codes: Ints, labels: Iterable[str]) -> Labels:
    """Merge equal labels, and turn empty ones into gaps."""
    labels = list(labels)
    distinct = dict.fromkeys(filter(None, labels))
    if len(distinct) < len(labels):
        places = {label: place for place, label in enumerate(distinct)}
        codes = np.array([*(places.get(label, -1) for label in labels), -1], np.int32)[codes]
    return Labels(codes.astype(np.int32, copy=False), list(distinct))


def from_objects(values: Sequence[Any]) -> Labels:
    if any(issubclass(each, (bool, np.bool_, *DATES)) for each in set(map(type, values))):
        values = [as_label(value) for value in values]  # True equals 1, and one instant equals itself in any zone
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return relabel(np.fromiter(map(places.__getitem__, values), np.int32, len(values)), map(as_label, places))


def physical_codes(series: "pl.Series") -> Ints:
    codes = series.to_physical().to_numpy()  # floats, if there are gaps
    return (np.fmax(codes, -1) if series.null_count() else codes).astype(np.int32)


def labels_of(column: Usable) -> Labels:
    """The distinct values of a column as they are stored. A time is spelt as its own clock shows it."""
    if isinstance(column, Strings):
        return column.labels
    if isinstance(column, Labels):
        return column
    if column.exact and (labels := column.exact()) is not None:
        return labels
    distinct, codes = np.unique(column.array if column.local is None else column.local, return_inverse=True)
    return relabel(codes, spell_values(distinct, column.kind))


def spell_values(values: np.ndarray, kind: Kind) -> list[str]:
    def spell(value: float) -> str:
        if kind != "date":
            return spell_level(bool(value) if kind == "boolean" else value)
        milliseconds = round(value * 86_400e3)
        if abs(milliseconds / 86_400e3 - value) <= math.ulp(value):
            return spell_level(np.datetime64(milliseconds, "ms"))
        return spell_level(np.datetime64(round(value * 86_400e6), "us"))  # as fine as days in a double resolve

    return [spell(value) if value == value else "" for value in (values if values.itemsize < 8 else values.tolist())]

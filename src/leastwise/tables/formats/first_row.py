"""Tell whether the first row of a table names its columns or is a row of data, by comparing it with those below."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from leastwise.tables.formats.lines import Row
from leastwise.tables.kinds.dates import formats_of
from leastwise.tables.kinds.numerals import is_gap, read_either_mark

Role = Literal["names", "data", "unclear"]
_COLUMNS = 40
"""Cells from each end of a row that are enough to judge it by."""


class _Numeral(NamedTuple):
    """A number in the first row, and those below it, with NaN for any other cell."""

    value: float
    below: np.ndarray

    @property
    def column(self) -> np.ndarray:
        return self.below[~np.isnan(self.below)]

    @property
    def far(self) -> bool:
        """It is above words, or of another size than its column."""
        column = self.column
        if not len(column):
            return True
        distance = max(column.min() - self.value, self.value - column.max())
        much_larger = abs(self.value) > 5 * np.abs(column).max() > 0
        return much_larger or (len(column) > 4 and distance > 10 * np.ptp(column) > 0)

    @property
    def foreign(self) -> bool:
        """It is far, or a whole number above fractions that do not simply rise or fall from it."""
        column = self.column
        if self.far or self.value % 1:
            return self.far
        # A few short fractions may follow a whole number by chance.
        fractions = (column.round(0 if len(column) > 3 else 3) != column).mean() > 0.9
        return bool(fractions) and not (len(column) > 1 and _sorted(np.append(self.value, column)))


def _number(cell: str) -> float | None:
    value = read_either_mark(cell)
    return value if value is not None and math.isfinite(value) else None


def _is_value(cell: str) -> bool:
    return _number(cell) is not None or bool(formats_of(cell))


def _sorted(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(np.allclose(steps, steps[:1]))


def _years(values: np.ndarray) -> bool:
    return bool(((values % 1 == 0) & (values >= 1800) & (values <= 2200)).all())


def _columns(row: Row, body: Sequence[Row], na: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each filled cell, and those below it, with "" for a gap."""
    places = [place for place, cell in enumerate(row.cells) if cell and cell not in na]
    columns = []
    for place in places if len(places) <= 2 * _COLUMNS else places[:_COLUMNS] + places[-_COLUMNS:]:
        cells = (other.cells[place] if place < len(other.cells) else "" for other in body)
        columns.append((row.cells[place], ["" if is_gap(cell) or cell in na else cell for cell in cells]))
    return columns


def _heads(cell: str, below: Sequence[str]) -> bool:
    """Whether it is a word above numbers or dates, or a date above numbers."""
    if (is_gap(cell) and cell != "Na") or _number(cell) is not None:  # sodium
        return False
    filled = [other for other in below if other][:5]
    values = [_number(other) is not None if formats_of(cell) else _is_value(other) for other in filled]
    return any(values) and 2 * sum(values) >= len(values)


def heads_values(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row has a word above a column of numbers or dates."""
    return any(_heads(cell, below) for cell, below in _columns(row, body[:5], ()))


def _numbers_are_names(numerals: Sequence[_Numeral]) -> bool:
    """Whether the first row's numbers are names, such as years or wavelengths: in order, and unlike those below."""
    values = np.array([numeral.value for numeral in numerals])
    rows = np.array([numeral.below for numeral in numerals]).T
    count = len(values)
    foreign = sum(numeral.foreign for numeral in numerals)
    all_far = all(numeral.far for numeral in numerals)
    if not _sorted(values):
        return all_far and len(set(values)) == count
    if _years(values) and (np.abs(np.diff(values)) <= 10).all() and 2 * sum(map(_years, rows)) <= len(rows):
        return count > 1 or foreign > 0
    only_sorted_row = not any(map(_sorted, rows))
    if (values == np.arange(count)).all():  # as pandas names an array's columns
        return foreign > 0 or (count > 4 and only_sorted_row)
    if count > 2 and (_even(values) or count > 7) and 2 * foreign > count:
        return True
    return (count > 1 and all_far) or (count > 7 and only_sorted_row)


def _numbers_are_data(numerals: Sequence[_Numeral]) -> bool:
    values = np.array([numeral.value for numeral in numerals])
    if any(numeral.far for numeral in numerals if len(numeral.column)):
        return False
    if not _sorted(values):
        return True
    rows = np.array([numeral.below for numeral in numerals]).T
    measured = (values.round(4) != values).any() or 2 * sum(map(_sorted, rows)) > len(rows)
    return bool((values % 1).any() and (len(values) < 3 or (measured and not _even(values))))


def _gap_above_value(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row has a gap above a number or date. The first column is passed over: an index often has no name."""
    pairs = (pair for other in body[:3] for pair in zip(row.cells[1:], other.cells[1:], strict=False))
    return any(is_gap(cell) and _is_value(below) for cell, below in pairs)


def role_of(row: Row, body: Sequence[Row], na: Sequence[str] = ()) -> Role:
    columns = _columns(row, body, na)
    numerals = [
        _Numeral(value, np.array([_number(other) for other in below], float))
        for cell, below in columns
        if (value := _number(cell)) is not None and (any(below) or not body)
    ]
    if any(_heads(cell, below) for cell, below in columns):
        values = np.array([numeral.value for numeral in numerals])
        stray_word = (values % 1).any() and not _sorted(values) and _numbers_are_data(numerals)
        return "unclear" if stray_word else "names"
    if any(formats_of(cell) and any(map(formats_of, below)) for cell, below in columns):
        return "data"
    words = [(cell, below) for cell, below in columns if not is_gap(cell) and _number(cell) is None]
    recurring = sum(cell in below for cell, below in words)
    if numerals:
        if body and not recurring and _numbers_are_names(numerals):
            return "names"
        if len(words) > len(numerals) and body and not recurring and not any(len(each.column) for each in numerals):
            return "names"  # a table of words, with a number among its names
        return "data" if _numbers_are_data(numerals) else "unclear"
    if not words:
        return "unclear"
    return "unclear" if 2 * recurring >= len(words) or _gap_above_value(row, body) else "names"

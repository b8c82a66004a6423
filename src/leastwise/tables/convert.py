"""Read a column as the type that it was understood to have."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import dates
from leastwise.tables.columns import Labels, Text, Values, relabel
from leastwise.tables.levels import level_key, spell_level
from leastwise.tables.numerals import TRUTH, is_gap, is_number, read_number
from leastwise.tables.options import DMY, option, quoted
from leastwise.tables.source import Codes, ColumnType, Kind


class Reading(NamedTuple):
    """A column's type, as one file spells it."""

    type: ColumnType
    decimal: str = "."


class Strays(NamedTuple):
    """Cells that do not suit their column."""

    places: Ints
    cells: list[str]


class BadCell(Exception):
    """Whoever knows the file and the line turns this into a message."""

    def __init__(self, place: int, cell: str) -> None:
        self.place, self.cell = place, cell


def labels_of(column: Values | Labels | Text) -> Labels:
    """The distinct values of a column as they are stored."""
    if isinstance(column, Text):
        return column.labels
    if isinstance(column, Labels):
        return column
    distinct, codes = np.unique(column.array, return_inverse=True)
    return relabel(codes, spell_values(distinct, column.kind))


def spell_values(values: np.ndarray, kind: Kind) -> list[str]:
    def spell(value: float) -> str:
        if kind == "date":  # days in a double resolve about a microsecond
            return spell_level(np.datetime64(round(value * 86_400e3), "ms"))
        return spell_level(bool(value) if kind == "boolean" else value)

    return [spell(value) if value == value else "" for value in (values if values.itemsize < 8 else values.tolist())]


def _parser(reading: Reading) -> Callable[[Sequence[str]], Floats]:
    """A function from trimmed cells to their values, or NaN."""
    if reading.type.kind == "date":
        return lambda cells: dates.read_dates(cells, reading.type.date_format)
    if reading.type.kind == "boolean":
        return lambda cells: np.array([TRUTH.get(cell.lower(), _bit(cell)) for cell in cells], np.float64)
    return lambda cells: np.array([read_number(cell, reading.decimal) for cell in cells], np.float64)


def _bit(cell: str) -> float | None:
    value = read_number(cell, "")
    return value if value in (0, 1) else None


def parse(column: Labels | Text, reading: Reading) -> tuple[Floats, Strays]:
    """The values in a column of text, with NaN for gaps and strays. Only distinct, unusual cells go through Python."""
    type = reading.type
    if isinstance(column, Text) and (type.kind == "number" or (type.kind == "date" and type.date_format)):
        if type.kind == "number":
            values, others = column.plain_numbers(reading.decimal)
        else:
            values = dates.parse_exactly(column.series, type.date_format)
            others = np.flatnonzero(np.isnan(values) | column.series.is_in(type.na).fill_null(False).to_numpy())
        if not len(others):
            return values, Strays(others, [])
        values = values.copy()
        rest = column if len(others) == len(values) else Text(column.series.gather(others))
        values[others], strays = parse(rest.labels, reading)
        return values, Strays(others[strays.places], strays.cells)
    codes, labels, *_ = labels_of(column)
    parsed = np.append(_parser(reading)(labels), np.nan)
    if type.na:
        parsed[[place for place, label in enumerate(labels) if label in type.na]] = np.nan
    stray = np.zeros(len(parsed), bool)
    for place in np.flatnonzero(np.isnan(parsed[:-1])).tolist():
        stray[place] = not (is_gap(labels[place]) or labels[place] in type.na)
    places = np.flatnonzero(stray[codes])
    return parsed[codes], Strays(places, [labels[code] for code in codes[places].tolist()])


def to_numbers(column: Values | Labels | Text, reading: Reading) -> Floats:
    type = reading.type
    if isinstance(column, Values) and (column.kind == "date") == (type.kind == "date"):
        values = np.asarray(column.array, np.float64)
        if type.kind == "boolean" and column.kind != "boolean":
            wrong = np.flatnonzero((values != 0) & (values != 1) & (values == values))
            if len(wrong):
                raise BadCell(wrong[0], spell_level(values[wrong[0]]))
    else:
        if type.kind == "category":
            reading = reading._replace(type=ColumnType("number", na=type.na))
        values, strays = parse(labels_of(column) if isinstance(column, Values) else column, reading)
        if strays.cells:
            raise BadCell(strays.places[0], strays.cells[0])
    if type.na and type.kind != "date":
        marks = [read_number(mark, ".") for mark in type.na]
        values = np.where(np.isin(values, [mark for mark in marks if mark is not None]), np.nan, values)
    return values


def to_codes(column: Values | Labels | Text, reading: Reading) -> Codes:
    type = reading.type
    codes, labels, *_ = labels_of(column)
    if len(labels) > len(codes):  # a few rows of a category with many declared levels
        used, codes = np.unique(codes, return_inverse=True)
        codes, labels, *_ = relabel(codes, [labels[code] if code >= 0 else "" for code in used.tolist()])
    if type.kind != "category":
        values = np.full(len(labels) + 1, np.nan)
        values[codes] = to_numbers(column, reading)
        spelt = spell_values(values[:-1], type.kind)
        for place in np.flatnonzero(np.abs(values) >= 2.0**53):  # long identifiers keep every digit
            if labels[place].isdecimal():
                spelt[place] = labels[place].lstrip("0")
        codes, labels, *_ = relabel(codes, spelt)
    keys = [level_key(label, type) for label in labels]
    if type.na and type.kind == "category":
        gaps = {level_key(mark, type) for mark in type.na}
        codes, labels, *_ = relabel(
            codes, ["" if key in gaps else label for label, key in zip(labels, keys, strict=True)]
        )
        keys = [key for key in keys if key not in gaps]
    return Codes(codes, labels, keys)


def explain(cell: str, name: str, reading: Reading, imposed: bool) -> str:
    """Why a cell cannot be read, and the option that settles it. An `imposed` type comes from a model."""
    kind, shown = reading.type.kind, quoted(cell)
    if kind == "number" and is_number(cell):
        if not reading.decimal:
            point, comma = (spell_level(read_number(cell, mark)) for mark in ".,")
            return (
                f"{shown} may be {point} or {comma}, and the file does not settle it. "
                f"For the first use {option('decimal', '.')} (a point); for the second, ','."
            )
        other = option("decimal", "." if reading.decimal == "," else ",")
        return f"{shown} does not suit the decimal mark {reading.decimal!r}. Correct it, or use {other} for the file."
    formats = dates.formats_of(cell) if kind == "date" else ()
    if len(formats) == 2 and dates.day_first(reading.type.date_format) is None:
        return (
            f"{shown} may have the day or the month first, and the column does not settle it. "
            f"For day first use {option('date_format', formats[0])}; for month first, {formats[1]!r}."
        )
    expected = {"date": "a date", "boolean": "true or false"}.get(kind, "a number")
    if kind == "date" and reading.type.date_format:
        expected += f" of the form {reading.type.date_format}"
    advice = [f"{shown} is not {expected}."]
    if kind == "date":
        advice.append(f"Give the format as in {option('date_format', DMY)}.")
    advice.append(f"Correct or delete it, or if it marks a gap, use {option('na', cell[:60])}.")
    if not imposed:
        advice.append(f"If the column holds categories, use {option('categorical', name)}.")
    return " ".join(advice)

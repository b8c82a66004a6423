"""Read a column as the type that it was understood to have."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.kinds import centuries, dates, zones
from leastwise.tables.kinds.columns import Labels, Strings, Usable, Values, labels_of, relabel, spell_values
from leastwise.tables.kinds.levels import level_key, spell_level
from leastwise.tables.kinds.numerals import TRUTH, is_gap, is_number, marked_numbers, read_number
from leastwise.tables.kinds.stored import Stored, any_stored, as_label, date_days, shown
from leastwise.tables.options import DMY, option, quoted
from leastwise.tables.source import Codes, ColumnType

_WHOLE = re.compile(r"(?:\+|(-))?0*([0-9]+)(?:[.,]0{0,2})?")


class Reading(NamedTuple):
    """A column's type, as one file spells it."""

    type: ColumnType
    decimal: str = "."
    local: bool = False
    """Times with a zone are wanted on their own clock, rather than as instants."""

    @property
    def rules(self) -> dates.Rules:
        zoned = self.type.clock == "local"
        return dates.Rules(self.type.first_year or centuries.OPEN, zoned, zoned and self.local)


def on_clock_of(type: ColumnType, column: Usable) -> Usable:
    """The column with its stored times as the type's clock shows them. In UTC they lose their zones."""
    if type.clock == "local":
        return column
    if isinstance(column, Values) and column.kind == "date":
        return Values(column.array, "date", exact=lambda: labels_of(Values(_to_milliseconds(column.array), "date")))
    if isinstance(column, Labels) and any_stored(labels := column.stored or column.labels):
        in_utc = list(map(_without_zone, labels))
        return column._replace(labels=list(map(shown, in_utc)), stored=in_utc)
    return column


def _without_zone(label: str) -> str:
    if isinstance(label, Stored) and label.kind == "date":
        return as_label(np.datetime64(spell_level(label.value)))
    return label


def _to_milliseconds(days: Floats) -> Floats:
    return np.round(days * 86_400e3) / 86_400e3


def is_instant(time: datetime.datetime, type: ColumnType) -> bool:
    """Whether a quoted time is compared with a column's instants. Otherwise it is compared with its clock."""
    return time.tzinfo is not None and type.clock == "local"


@dataclass
class BadCell(Exception):
    """A cell that cannot be read. Whoever knows the file and the line turns this into a message."""

    place: int
    cell: str


def _bit(cell: str) -> float | None:
    value = read_number(cell, "")
    return value if value in (0, 1) else None


def _read_labels(labels: Sequence[str], reading: Reading) -> Floats:
    """The value of each label, or NaN. Text is parsed, and a stored label has its own value."""
    kind = reading.type.kind
    cells = ["" if isinstance(label, Stored) else label for label in labels]
    if kind == "date":
        values = dates.read_dates(cells, reading.type.date_format, reading.rules)
    elif kind == "boolean":
        values = np.array([TRUTH.get(cell.lower(), _bit(cell)) for cell in cells], float)
    else:
        values = np.array([read_number(cell, reading.decimal) for cell in cells], float)
    for place, label in enumerate(labels):
        if isinstance(label, Stored) and label.kind == kind:
            values[place] = date_days(label.value, reading.local) if kind == "date" else label.value
    return values


def _parse(column: Labels | Strings, reading: Reading) -> Floats:
    """The values in a column of text, with NaN for gaps. Only distinct, unusual cells go through Python."""
    type = reading.type
    if isinstance(column, Strings) and (type.kind == "number" or (type.kind == "date" and type.date_format)):
        if type.kind == "number":
            values, others = column.plain_numbers(reading.decimal)
        else:
            values = dates.parse_exactly(column.series, type.date_format, reading.rules)
            others = np.flatnonzero(np.isnan(values) | column.series.is_in(type.na).fill_null(False).to_numpy())
        if len(others):
            values = values.copy()
            try:
                values[others] = _parse(column.labels_at(others), reading)
            except BadCell as bad:
                raise BadCell(others[bad.place], bad.cell) from None
        return values
    codes, labels, _, _, stored = labels_of(column)
    parsed = np.append(_read_labels(stored or labels, reading), np.nan)
    unread = np.flatnonzero(np.isnan(parsed[:-1])).tolist()
    strays = [code for code in unread if not (is_gap(labels[code]) or shown(labels[code]) in type.na)]
    if (is_stray := np.isin(codes, strays)).any():
        place = int(is_stray.argmax())
        raise BadCell(place, shown(labels[codes[place]]))
    if type.na:
        parsed[[code for code, label in enumerate(labels) if shown(label) in type.na]] = np.nan
    return parsed[codes]


def to_numbers(column: Usable, reading: Reading) -> Floats:
    type = reading.type
    if isinstance(column, Values) and (column.kind == "date") == (type.kind == "date"):
        values = np.asarray(column.local if reading.local and column.local is not None else column.array, np.float64)
        if type.na:
            values = np.where(_marked(column, type), np.nan, values)
        if type.kind == "boolean" and column.kind != "boolean":
            wrong = np.flatnonzero((values != 0) & (values != 1) & (values == values))
            if len(wrong):
                raise BadCell(wrong[0], spell_level(values[wrong[0]]))
        return values
    if type.kind == "category":
        reading = reading._replace(type=ColumnType("number", na=type.na))
    values = _parse(labels_of(column) if isinstance(column, Values) else column, reading)
    if type.na and type.kind != "date":
        values = np.where(np.isin(values, marked_numbers(type.na)), np.nan, values)
    return values


def _marked(column: Values, type: ColumnType) -> Bools:
    if column.kind != "date":
        return np.isin(column.array, marked_numbers(type.na, column.array.dtype))
    codes, labels, *_ = labels_of(column)
    return np.array([*(shown(label) in type.na for label in labels), False])[codes]


def to_clock(column: Usable, reading: Reading) -> Floats:
    return to_numbers(column, reading._replace(local=True))


def _levels_of_values(column: Usable, reading: Reading, codes: Ints, labels: list[str]) -> list[str]:
    """For each label of a column that is not a category, the one spelling of its value."""
    values = np.full(len(labels) + 1, np.nan)
    values[codes] = to_clock(column, reading)
    if reading.type.clock == "utc":
        return spell_values(_to_milliseconds(values[:-1]), "date")
    spelt = spell_values(values[:-1], reading.type.kind)
    for place in np.flatnonzero(np.abs(values[:-1]) >= 2.0**53).tolist():  # long identifiers keep every digit
        if whole := _WHOLE.fullmatch(labels[place]):
            spelt[place] = "".join(whole.groups(""))
    return [
        shown(label) if isinstance(label, Stored) and own else own for label, own in zip(labels, spelt, strict=True)
    ]


def _spelt_marks(column: Usable, type: ColumnType) -> list[str]:
    """The labels that the marks have among stored numbers: `1e-5` is `1e-05` there."""
    if isinstance(column, Values):
        return list(map(spell_level, marked_numbers(type.na, column.array.dtype)))
    return list(map(spell_level, marked_numbers(type.na))) if isinstance(column, Labels) and column.stored else []


def whole_codes(values: Floats) -> Codes | None:
    """None unless they are whole numbers that a float holds exactly. Each is its own label and key."""
    distinct, codes = np.unique(values, return_inverse=True)
    known = distinct[~np.isnan(distinct)]
    if (np.abs(known) >= 2.0**53).any() or (known % 1).any():
        return None
    labels = list(map(str, known.astype(np.int64).tolist()))
    return Codes(np.where(codes < len(known), codes, -1).astype(np.int32), labels, labels)


def to_codes(column: Usable, reading: Reading) -> Codes:
    type = reading.type
    if type.kind == "number" and isinstance(column, Values) and (whole := whole_codes(to_numbers(column, reading))):
        return whole
    found = labels_of(column)
    codes, labels = found.codes, found.stored or found.labels
    if type.kind != "category":
        codes, labels, *_ = relabel(codes, _levels_of_values(column, reading, codes, labels))
    elif any_stored(labels):
        codes, labels, *_ = relabel(codes, map(shown, labels))
    keys = [level_key(label, type) for label in labels]
    if type.na and type.kind == "category":
        gaps = {level_key(mark, type) for mark in (*type.na, *_spelt_marks(column, type))}
        labels = ["" if key in gaps else label for label, key in zip(labels, keys, strict=True)]
        codes, labels, *_ = relabel(codes, labels)
        keys = [key for key in keys if key not in gaps]
    return Codes(codes, labels, keys)


def explain(cell: str, name: str, reading: Reading, imposed: bool) -> str:
    """Why a cell cannot be read, and the option that settles it. An `imposed` type comes from a model."""
    kind = reading.type.kind
    written = quoted(cell)
    if kind == "number" and is_number(cell):
        if not reading.decimal:
            point, comma = (spell_level(read_number(cell, mark)) for mark in ".,")
            return (
                f"{written} may be {point} or {comma}, and the file does not settle it. "
                f"For the first use {option('decimal', '.')} (a point); for the second, ','."
            )
        other = option("decimal", "." if reading.decimal == "," else ",")
        return f"{written} does not suit the decimal mark {reading.decimal!r}. Correct it, or use {other} for the file."
    formats = dates.formats_of(cell) if kind == "date" else ()
    if len(formats) == 2 and dates.day_first(reading.type.date_format) is None:
        return (
            f"{written} may have the day or the month first, and the column does not settle it. "
            f"For day first use {option('date_format', formats[0])}; for month first, {formats[1]!r}."
        )
    if kind == "date" and np.isfinite(dates.read_dates([cell], reading.type.date_format)[0]):
        if reading.rules.first_year == centuries.OPEN and dates.short_years([cell], reading.type.date_format):
            return (
                f"{written} has a two-digit year, and the column does not settle its century. "
                f"Give the earliest year that it may hold, as in {option('first_year', 1930)}."
            )
        if zones.names_zone(reading.type.date_format):
            return (
                f"{written} names a time zone that is unknown or, like CST and IST, has several meanings. Write an "
                "offset such as -06:00. If all times are in one zone, put its name in date_format in place of %Z."
            )
    expected = {"date": "a date", "boolean": "true or false"}.get(kind, "a number")
    if kind == "date" and reading.type.date_format:
        expected += f" of the form {reading.type.date_format}"
    advice = [f"{written} is not {expected}."]
    if kind == "date":
        advice.append(f"Give the format as in {option('date_format', DMY)}.")
    advice.append(f"Correct or delete it, or if it marks a gap, use {option('na', cell[:60])}.")
    if not imposed:
        advice.append(f"If the column holds categories, use {option('categorical', name)}.")
    return " ".join(advice)

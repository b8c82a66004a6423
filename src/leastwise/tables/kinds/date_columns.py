"""Decide whether a column holds dates, and how they are written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from leastwise.tables.kinds import centuries, dates
from leastwise.tables.kinds.columns import Labels, Strings
from leastwise.tables.kinds.numerals import is_gap
from leastwise.tables.kinds.samples import Sample, Verdict, count_cells, few
from leastwise.tables.kinds.stored import Stored
from leastwise.tables.options import Table, option
from leastwise.tables.source import ColumnType


def _written(cells: Iterable[str]) -> list[str]:
    """The cells that are text. Only they say how dates are written."""
    return [cell for cell in cells if not (isinstance(cell, Stored) or is_gap(cell))]


def _stored_dates(cells: Counter[str]) -> int:
    return sum(count for cell, count in cells.items() if isinstance(cell, Stored) and cell.kind == "date")


def in_given_format(samples: Sequence[Sample], options: Table) -> Verdict | None:
    """The verdict on a column whose cells are all in the user's `date_format`."""
    text = [sample for sample in samples if isinstance(sample.column, Labels | Strings)]
    if options.date_format and (text or "%Y%m" in options.date_format):
        filled = _written(count_cells(samples, options.na))
        if filled and not np.isnan(dates.parse_exactly(filled, options.date_format)).any():
            return _in_century(ColumnType("date", na=options.na), options.date_format, filled, options)
    return None


def _shaped_like_dates(cells: Counter[str]) -> bool:
    """A quick way past a column of words, which needs only a twentieth of it to be looked at."""
    others, total = 0, cells.total()
    for cell, count in cells.items():
        if not (isinstance(cell, Stored) or dates.formats_of(cell) or is_gap(cell)):
            others += count
            if not few(others, total - others):
                return False
    return True


def as_dates(samples: Sequence[Sample], cells: Counter[str], options: Table) -> Verdict | None:
    """The verdict on a column of text, if nearly all of its `cells` are dates."""
    if not options.date_format and not _shaped_like_dates(cells):
        return None
    written, stored = _written(cells), _stored_dates(cells)
    if not stored and not any(map(dates.formats_of, written)):
        return None
    verdict = date_verdict(ColumnType("date", na=options.na), samples, options)
    read = np.isfinite(dates.read_either_way(written, verdict.type.date_format))
    found = stored + sum(cells[cell] for cell in compress(written, read))
    filled = sum(count for cell, count in cells.items() if not is_gap(cell))
    return verdict if few(filled - found, found) else None


def date_verdict(type: ColumnType, samples: Sequence[Sample], options: Table) -> Verdict:
    """A date column's type, with the format that these rows are in."""
    text = [sample for sample in samples if isinstance(sample.column, Labels | Strings)]
    if not (text or options.date_format or options.first_year):
        return Verdict(type)
    cells = _written(count_cells(text, type.na))
    if options.date_format and (not cells or dates.day_first(options.date_format) is not None):
        format = options.date_format
    else:
        format = dates.choose_format(cells, options.date_format or type.date_format)
        if {dates.day_first(format or ""), dates.day_first(type.date_format)} == {True, False}:
            misfits = int(np.isnan(dates.read_dates(cells, type.date_format)).sum())
            if few(misfits, len(cells) - misfits):  # a slip must not swap day and month in the other rows
                format = type.date_format
    return _in_century(type, format, cells, options)


def _in_century(type: ColumnType, format: str, cells: Sequence[str], options: Table) -> Verdict:
    """The type with this format, and with the century of its two-digit years unless that is known already."""
    first_year = options.first_year or centuries.known_first_year(type)
    type = replace(type, date_format=format, first_year=None if first_year is None else int(first_year))
    if first_year is not None:
        return Verdict(type, settled=bool(format))
    years = dates.short_years(cells, format)
    if not years and not centuries.is_short(format):
        return Verdict(type, settled=bool(format))
    span = centuries.span_of(years) if years else None
    if span is None or not centuries.agrees(span, dates.full_years(cells, format)):
        return Verdict(replace(type, first_year=centuries.OPEN), settled=False)
    note = ""
    if span[0] < centuries.USUAL_FIRST_YEAR:
        note = (
            f"has two-digit years, which are read as {span[0]} to {span[1]}. "
            f"If that is wrong, give the earliest year, as in {option('first_year', 1930)}."
        )
    return Verdict(replace(type, first_year=centuries.first_year_around(*span)), settled=False, note=note)

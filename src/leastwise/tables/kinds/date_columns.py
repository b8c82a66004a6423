"""Decide whether a column holds dates, and how they are written."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress

import numpy as np
from msgspec.structs import replace

from leastwise.tables.kinds import centuries, dates
from leastwise.tables.kinds.columns import Column, Labels, Strings, labels_of
from leastwise.tables.kinds.convert import Reading
from leastwise.tables.kinds.numerals import is_gap
from leastwise.tables.kinds.stored import Stored
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.kinds.verdicts import Verdict, few
from leastwise.tables.options import Table, option
from leastwise.tables.source import ColumnType


def in_given_format(tally: Tally, filled: int) -> Verdict | None:
    """The verdict on a column, if nearly all of its `filled` cells are in the user's `date_format`."""
    options = tally.options
    fitting = tally.counts["given format"]
    if not options.date_format or not few(filled - fitting, fitting):
        return None
    files = tally.in_given_format.by_file()
    cells = _written(chain.from_iterable(files.values()))
    if not cells:
        return None
    verdict = _in_century(ColumnType("date", na=options.na), options.date_format, cells, options)
    return _with_readings(verdict, files, options)


def as_dates(tally: Tally, filled: int) -> Verdict | None:
    """The verdict on a column, if nearly all of its `filled` cells are dates."""
    options = tally.options
    files = tally.days.by_file()
    stored = tally.counts["stored date"]
    cells: Counter[str] = Counter()
    for own in files.values():
        cells.update(own)
    shaped = stored + cells.total()
    if not few(filled - shaped, shaped):
        return None
    verdict = _with_format(ColumnType("date", na=options.na), list(cells), options)
    readable = np.isfinite(dates.read_either_way(list(cells), verdict.type.date_format))
    found = stored + sum(compress(cells.values(), readable))
    return _with_readings(verdict, files, options) if few(filled - found, found) else None


def date_verdict(type: ColumnType, columns: Iterable[Column], options: Table) -> Verdict:
    """A known date column's type, with the format that these rows of it are in."""
    text = [labels_of(column).labels for column in columns if isinstance(column, Labels | Strings)]
    if not (text or options.date_format or options.first_year):
        return Verdict(type)
    cells = [cell for cell in _written(chain.from_iterable(text)) if cell not in type.na]
    return _with_format(type, cells, options)


def _written(cells: Iterable[str]) -> list[str]:
    """The distinct cells that are text. Only they say how dates are written."""
    return [cell for cell in dict.fromkeys(cells) if not (isinstance(cell, Stored) or is_gap(cell))]


def _with_readings(verdict: Verdict, files: Mapping[str, Iterable[str]], options: Table) -> Verdict:
    """The verdict with a date format for each file, since they may differ."""
    types = {file: _with_format(verdict.type, _written(cells), options).type for file, cells in files.items()}
    return verdict._replace(readings={file: Reading(type) for file, type in types.items()})


def _with_format(type: ColumnType, cells: Sequence[str], options: Table) -> Verdict:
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
    first_year = options.first_year or type.first_year
    type = replace(type, date_format=format, first_year=None if first_year is None else int(first_year))
    years = dates.short_years(cells, format) if first_year is None else ()
    if first_year is not None or not (years or centuries.is_short(format)):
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

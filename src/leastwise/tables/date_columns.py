"""Decide whether a column holds dates, and how they are written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from leastwise.tables import dates
from leastwise.tables.columns import Labels, Text
from leastwise.tables.numerals import is_gap
from leastwise.tables.options import DMY, Table
from leastwise.tables.samples import Sample, Verdict, count_cells, few
from leastwise.tables.source import ColumnType
from leastwise.tables.stored import Stored


def _written(cells: Iterable[str]) -> list[str]:
    """The cells that are text. Only they say how dates are written."""
    return [cell for cell in cells if not (isinstance(cell, Stored) or is_gap(cell))]


def _stored_dates(cells: Counter[str]) -> int:
    return sum(count for cell, count in cells.items() if isinstance(cell, Stored) and cell.kind == "date")


def in_given_format(samples: Sequence[Sample], options: Table) -> Verdict | None:
    """The verdict on a column whose cells are all in the user's `date_format`."""
    text = [sample for sample in samples if isinstance(sample.column, Labels | Text)]
    if options.date_format and (text or "%Y%m" in options.date_format):
        filled = _written(count_cells(samples, options.na))
        if filled and not np.isnan(dates.parse_exactly(filled, options.date_format)).any():
            return Verdict(ColumnType("date", date_format=options.date_format, na=options.na))
    return None


def as_dates(samples: Sequence[Sample], cells: Counter[str], options: Table) -> Verdict | None:
    """The verdict on a column of text, if nearly all of its `cells` are dates."""
    filled, stored = _written(cells), _stored_dates(cells)
    if stored or any(map(dates.formats_of, filled[:10])):
        verdict = date_verdict(ColumnType("date", na=options.na), samples, options)
        trials = [verdict.type.date_format] if verdict.settled else [DMY, "%m/%d/%Y"]
        read = np.any([np.isfinite(dates.read_dates(filled, format)) for format in trials], axis=0)
        found = stored + sum(cells[cell] for cell in compress(filled, read))
        if few(sum(count for cell, count in cells.items() if not is_gap(cell)) - found, found):
            return verdict
    return None


def date_verdict(type: ColumnType, samples: Sequence[Sample], options: Table) -> Verdict:
    """A date column's type, with the format that these rows are in."""
    text = [sample for sample in samples if isinstance(sample.column, Labels | Text)]
    if not text and not options.date_format:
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
    return Verdict(replace(type, date_format=format), settled=bool(format))

"""One sheet of a workbook. It is read whole. Stored values are kept, and text follows the rules of a text file."""

import datetime as dt
import io
import zipfile
from collections.abc import Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from leastwise.errors import DataError
from leastwise.tables.formats.headers import find_header, total_label, totals_error
from leastwise.tables.formats.lines import SAMPLE_ROWS, Row
from leastwise.tables.formats.merges import Merge, header_rows, spread, stacked_names
from leastwise.tables.formats.office_xml import uncalculated, without_styles
from leastwise.tables.formats.open_document import merged_ranges, read_duration
from leastwise.tables.formats.paths import File
from leastwise.tables.kinds.levels import spell_level
from leastwise.tables.names import ArrayNames, distinct_names, find_column, similar_names
from leastwise.tables.options import Table, option, quoted
from leastwise.tables.reader import Reader
from leastwise.tables.sources.frames import FrameReader

LONGEST_TIME = 366
"""In days. A larger number that is shown as a date or time is a date."""
_DAY_ZERO = {1900: dt.datetime(1899, 12, 31), 1904: dt.datetime(1904, 1, 1)}
"""By the year that Excel counts from."""


def _cells(sheet: CalamineSheet) -> np.ndarray:
    return np.array(sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True), object, ndmin=2)


def _load(book: CalamineWorkbook, name: str, data: bytes, label: str) -> tuple[np.ndarray, list[Merge], list[str]]:
    """Every cell from A1 on, the merged ranges, and notes."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        ranges = sheet.merged_cell_ranges
        cells = _cells(sheet)
        notes = _restore_numbers(cells, data, name, label)
    except MergedCellsNotSupported:  # OpenDocument
        ranges = list(merged_ranges(data, name))
        cells = _cells(book.get_sheet_by_name(name, load_merged_cells=False))
        cells.flat[:] = np.array([read_duration(cell) if type(cell) is str else cell for cell in cells.flat], object)
        notes = []
    height, width = cells.shape
    merges = [
        Merge(range(top, min(bottom + 1, height)), range(left, min(right + 1, width)))
        for (top, left), (bottom, right) in ranges
        if top < height and left < width
    ]
    return cells, merges, notes


def _choose(book: CalamineWorkbook, wanted: str | int | None, label: str) -> tuple[str, list[str]]:
    """The sheet to read, and notes."""
    names = book.sheet_names
    if wanted is None:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if len(visible) > 1:
            visible = [name for name in visible if book.get_sheet_by_name(name, load_merged_cells=False).width]
        first, *others = visible or names[:1]
        if not others:
            return first, []
        return first, [f"Read sheet {quoted(first)} of {label}. For another, use {option('sheet', others[0])}."]
    if not (isinstance(wanted, str) and similar_names(wanted, names)):
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1], []
        raise DataError(f"There is no sheet {wanted!r} in {label}. Its sheets are {', '.join(map(quoted, names))}.")
    return find_column(wanted, names), []


def _spell(cell: Any) -> str:
    if cell is None:
        return ""
    return cell.value if isinstance(cell, CellError) else spell_level(cell).strip()


def _row(cells: Sequence[Any] | np.ndarray) -> Row:
    """A row as text, by which to tell titles, names and totals from data. A duration counts as a number."""
    cells = [_duration(cell) if isinstance(cell, dt.time) else cell for cell in cells]
    return Row([_spell(cell / dt.timedelta(1) if isinstance(cell, dt.timedelta) else cell) for cell in cells])


def _is_filled(cell: Any) -> bool:
    return cell is not None and (type(cell) is not str or bool(cell.strip()))


def _duration(cell: Any) -> Any:
    """A time of day as the time since midnight. One of 24 hours or more is shown as a day of Excel's first January."""
    if isinstance(cell, dt.time):
        return dt.datetime.combine(dt.date.min, cell) - dt.datetime.min
    if isinstance(cell, dt.date) and cell.year in _DAY_ZERO and cell.month == 1:
        return (cell if isinstance(cell, dt.datetime) else dt.datetime.combine(cell, dt.time())) - _DAY_ZERO[cell.year]
    return cell


def _restore_numbers(cells: np.ndarray, data: bytes, sheet: str, label: str) -> list[str]:
    """Put Excel's stored numbers back in columns of times, and in those of dates that go below 0. Gives notes.

    Calamine makes a time of day of any number under 1, negative ones too, and a date of any other.
    """
    notes = []
    stored = None
    for place, column in enumerate(cells.T):
        years = {cell.year for cell in column if isinstance(cell, dt.date)}
        if dt.time not in map(type, column) and years.isdisjoint(_DAY_ZERO):
            continue
        if not data.startswith(b"PK"):
            return [f"If {label} has negative times or dates before 1900, save it as .xlsx: an .xls file hides them."]
        if stored is None:
            unstyled = CalamineWorkbook.from_filelike(io.BytesIO(without_styles(data)))
            stored = _cells(unstyled.get_sheet_by_name(sheet, load_merged_cells=False))
        rows = [row for row, cell in enumerate(column) if isinstance(cell, dt.time | dt.date)]
        days = stored[rows, place]
        if set(map(type, days)) <= {int, float} and (days.min() < 0 or days.max() <= LONGEST_TIME):
            column[rows] = days
            if np.abs(days).max() > LONGEST_TIME:
                notes.append(f"Column {place + 1} of {label} is read as numbers of days, as it has dates before 1900.")
    return notes


def _column(cells: list[Any]) -> list[Any]:
    """A column's values: errors as gaps, times as durations, and whole numbers as integers, so that 7 is not 7.0."""
    cells = [None if isinstance(cell, CellError) else cell for cell in cells]
    if dt.time in map(type, cells):
        cells = list(map(_duration, cells))
    if all(cell.is_integer() and abs(cell) < 2**53 for cell in cells if type(cell) is float):
        cells = [int(cell) if type(cell) is float else cell for cell in cells]
    return cells


def _calculated(columns: list[list[Any]], unknown: dict[int, str], place: int) -> list[Any]:
    """A column, unless it is among those with an `unknown` result. The others can still be used."""
    if place in unknown:
        raise DataError(
            f"In {unknown[place]} has a formula that was never calculated. "
            "Open and save the workbook in a spreadsheet program, or leave the column out."
        )
    return columns[place]


def read_workbook(file: File, options: Table) -> Reader:
    try:
        with file.reading() as read:
            data = read(-1)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet, notes = _choose(book, options.sheet, file.label)
        cells, merges, cell_notes = _load(book, sheet, data, file.label)
        formulas = uncalculated(data, sheet)
    except (CalamineError, ParseError, zipfile.BadZipFile) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"Cannot read {file.label} as a workbook: {reason}. If it is an archive, unpack it.") from None
    filled = np.vectorize(_is_filled, [bool])(cells)
    places = np.flatnonzero(filled.any(axis=1))
    if not len(places):
        raise DataError(f"Sheet {quoted(sheet)} of {file.label} is empty. Choose another with {option('sheet', '2')}.")
    top = [_row(row) for row in cells[: places[:SAMPLE_ROWS][-1] + 1]]
    header = find_header(top, options, file.label)
    above = range(0) if header.place is None else header_rows(header.place, top, merges)
    places = places[places >= max(header.start, above.stop)]
    used = np.flatnonzero(filled[[*above, *places]].any(axis=0))
    if len(used) == 1 and len(places):  # a blank cell is then a gap, as in a text file
        places = np.arange(max(header.start, above.stop), places[-1] + 1)
    last = _row(cells[places[-1], used]) if len(places) else Row([])
    spread(cells, merges, used)
    heading = stacked_names([list(map(_spell, cells[place, used])) for place in above])
    names, name_notes = distinct_names(heading or ArrayNames(len(used)), file.label)
    columns = [_column(cells[places, place].tolist()) for place in used]
    total = total_label(last.cells, names, options.categorical)
    if total is not None and list(map(_spell, columns[total])).count(last.cells[total]) == 1:
        raise totals_error(f"line {places[-1] + 1} of {file.label}", names[total], last.cells[total])
    lines = {column: row + 1 for row, column in reversed(formulas) if len(places) and row >= places[0]}
    unknown = {
        place: f"line {lines[column]} of {file.label}, column {quoted(names[place])}"
        for place, column in enumerate(used.tolist())
        if column in lines
    }
    reader = FrameReader(names, partial(_calculated, columns, unknown), len(places), file.label, places + 1)
    reader.named = bool(above)
    reader.notes = [*notes, *cell_notes, *header.notes, *name_notes]
    reader.is_sheet = True
    return reader

"""One sheet of a workbook. It is read whole, and its cells then follow the rules of a text file."""

from collections.abc import Generator, Sequence

import fastexcel
import numpy as np
import polars as pl

from leastwise.errors import DataError
from leastwise.runtime.arrays import Ints
from leastwise.tables.frames import FrameReader
from leastwise.tables.layout import Row, find_header, header_names, total_label, totals_error
from leastwise.tables.names import find_column, similar_names
from leastwise.tables.options import Table, option, quoted
from leastwise.tables.paths import File
from leastwise.tables.reader import Chunk, Reader


class SheetReader(FrameReader):
    def __init__(self, columns: list[pl.Series], lines: Ints, label: str) -> None:
        self.label, self.lines = label, lines
        super().__init__([column.name for column in columns], columns.__getitem__, len(lines))

    def chunks(self, names: Sequence[str]) -> Generator[Chunk, None, None]:
        if self.rows:
            yield Chunk(self.rows, lambda name: self.column_at(self.places[name]), self.lines)

    def split(self) -> list[Reader]:
        return [self]


def _load(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds a number that it spells, so the digits come from a second reading."""
    text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for cells, exact in zip(text, numbers, strict=True):
        rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(rounded, cells))
    return pl.DataFrame(columns)


def _choose(book: fastexcel.ExcelReader, wanted: str | int | None, label: str) -> tuple[str, list[str]]:
    """The sheet to read, and notes."""
    names = book.sheet_names
    if wanted is None:
        sheets = (book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
        first, *others = [sheet.name for sheet in sheets if sheet.width and sheet.visible == "visible"] or names[:1]
        if not others:
            return first, []
        return first, [f"Read sheet {quoted(first)} of {label}. For another, use {option('sheet', others[0])}."]
    if not (isinstance(wanted, str) and similar_names(wanted, names)):
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1], []
        raise DataError(f"There is no sheet {wanted!r} in {label}. Its sheets are {', '.join(map(quoted, names))}.")
    return find_column(wanted, names), []


def read_workbook(file: File, options: Table) -> Reader:
    try:
        with file.reading() as read:
            book = fastexcel.read_excel(read(-1))
        sheet, notes = _choose(book, options.sheet, file.label)
        cells = _load(book, sheet)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"Cannot read {file.label} as a workbook: {reason}. If it is an archive, unpack it.") from None
    filled = [column.str.strip_chars().ne("").fill_null(False).to_numpy() for column in cells]
    places = np.flatnonzero(np.any(filled, axis=0)) if filled else np.empty(0, np.intp)
    if not len(places):
        raise DataError(f"Sheet {quoted(sheet)} of {file.label} is empty. Choose another with {option('sheet', '2')}.")
    top = [_row(row) for row in cells[places[0] : places[:100][-1] + 1].iter_rows()]
    header = find_header(top)
    places = places[places > places[0] + header]
    used = [place for place, name in enumerate(top[header].cells) if name or filled[place][places].any()]
    heading = Row([top[header].cells[place] or f"column_{index}" for index, place in enumerate(used, 1)])
    names, name_notes = header_names(heading, [], file.label)
    columns = [cells.to_series(place).gather(places).alias(name) for place, name in zip(used, names, strict=True)]
    if len(places):
        last = _row([column[-1] for column in columns]).cells
        place = total_label(last, names, options.categorical)
        if place is not None and (columns[place].str.strip_chars() == last[place]).sum() == 1:
            raise totals_error(f"line {places[-1] + 1} of {file.label}", names[place], last[place])
    reader = SheetReader(columns, places + 1, file.label)
    reader.notes = notes + name_notes
    return reader


def _row(cells: Sequence[str | None]) -> Row:
    return Row([(cell or "").strip() for cell in cells])

"""Find a text file's separator and header from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from statistics import median_low
from typing import NamedTuple

from leastwise.errors import DataError, LimitError
from leastwise.tables.names import distinct_names, limit_columns, similar_names
from leastwise.tables.numerals import is_gap, is_number, marks_shown
from leastwise.tables.options import Table, option, quoted
from leastwise.tables.paths import File

MAX_LINE = 1 << 24
"""The most bytes in one row."""
NO_SEPARATOR = "\x1f"
_SAMPLE_ROWS = 100
_TOTAL = re.compile(r"((grand|overall) )?(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme)\s*:?", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    separator: str
    decimal: str
    offset: int
    """Where the rows start, in bytes of UTF-8."""
    line: int
    """The line on which they start."""
    carriage_returns: bool
    """Lines end in CR alone."""
    row_bytes: float
    notes: list[str]


class Row(NamedTuple):
    cells: list[str]
    """Trimmed and unquoted."""
    text: str = ""
    end: int = 0

    @property
    def reach(self) -> int:
        """The cells up to the last that is filled."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1]), 0)

    @property
    def comment(self) -> bool:
        return self.cells[0].startswith("#") and not is_gap(self.cells[0]) and not self.text.startswith('"')


def quoted_cell(separator: str) -> str:
    """A pattern for a quoted cell and any spaces around it. Its group is what lies between the quotes."""
    spaces = "[{}]*+".format(" \t\r".replace(separator, ""))
    return rf'{spaces}"((?:[^"]++|"")*+)"{spaces}(?=[{re.escape(separator)}\n])'


@cache
def _cell(separator: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{quoted_cell(separator)}|([^{re.escape(separator)}\n]*+))(.)", re.DOTALL)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows of a few lines, each ended by a newline."""
    start = 0
    while end := text.find("\n", start) + 1:
        if '"' not in text[start:end] or text.startswith("# ", start):
            cells = text[start : end - 1].split(separator)
        else:
            cells = []
            for cell in _cell(separator).finditer(text, start):
                cells.append(cell[2] if cell[1] is None else cell[1].replace('""', '"'))
                if cell[3] == "\n":
                    end = cell.end()
                    break
        yield Row([cell.strip() for cell in cells], text[start:end], end)
        start = end


def line_too_long(label: str, line: int) -> LimitError:
    return LimitError(
        f"The row at line {line} of {label} is longer than the limit of {MAX_LINE >> 20} MB. "
        "Check that the file is a table, and that no quotation mark is left open."
    )


def decode(data: bytes, label: str, line: int) -> str:
    try:
        text = data.decode()
        if "\0" not in text:
            return text
        place = data.index(0)
    except UnicodeDecodeError as error:
        place = error.start
    line += data.count(b"\n", 0, place)
    raise DataError(
        f"Line {line} of {label} is not UTF-8 text. Name the file's encoding, as in {option('encoding', 'cp1252')} "
        "for Western Windows, or utf-16 for Excel's Unicode Text."
    )


def _sample(file: File, options: Table) -> tuple[str, bool]:
    """The first lines, and whether they end in CR alone."""
    with file.reading(options.encoding) as read:
        data, size = b"", 1 << 16
        while True:
            data += (fresh := read(size))
            ended = len(fresh) < size
            lines = max(data.count(b"\n"), data.count(b"\r")) - data.count(b"\n#")
            if ended or lines > (_SAMPLE_ROWS if len(data) < 1 << 20 else 5) or len(data) > 2 * MAX_LINE:
                break
            size = len(data)
    lone_returns = data.count(b"\r") - data.count(b"\r\n") - data.count(b"\r\r\n")
    if carriage_returns := lone_returns > data.count(b"\n"):
        data = data.replace(b"\r", b"\n")
    if len(data) > MAX_LINE:
        for line, length in enumerate(map(len, data.split(b"\n", 1000)[:1000]), 1):
            if length > MAX_LINE:
                raise line_too_long(file.label, line)
    data = data + b"\n" if ended else data[: data.rfind(b"\n") + 1]
    return decode(data, file.label, 1), carriage_returns


def _first_rows(text: str, separator: str) -> list[Row]:
    rows, wanted = [], _SAMPLE_ROWS
    for row in split_rows(text, separator):
        rows.append(row)
        wanted -= bool(row.reach) and not row.comment
        if not wanted:
            break
    return rows


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells from the first row that has several, and how many rows have it."""
    widths = [len(row.cells) for row in rows if row.reach and not row.comment]
    first = next((place for place, width in enumerate(widths[:-1]) if width > 1), 0)
    count, width = max(((count, width) for width, count in Counter(widths[first:]).items()), default=(0, 1))
    if width == 1 and widths and widths[0] > 1 and count <= 2:
        return widths[0], 1
    return width, count


def _separator(text: str) -> str:
    """The separator under which most rows are equally wide. A comma loses ties, as it may be a decimal mark."""
    lines = [row.cells[0] for row in _first_rows(text, NO_SEPARATOR) if row.reach and not row.comment]
    if len(lines) > 1 and not re.search("[,;\t|]", lines[0]) and all(is_gap(x) or is_number(x) for x in lines[1:]):
        return NO_SEPARATOR
    best, most = NO_SEPARATOR, 0
    for separator in "\t;|,":
        if separator in text:
            rows = _first_rows(text, separator)
            width, count = _usual_width(rows)
            if width > 1 and count > most and (separator != "\t" or max(row.reach for row in rows) > 1):
                best, most = separator, count
    return best


def _like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has numbers, and no word above a number."""
    under = below[0].cells if below else []
    heads = any(not is_gap(a) and not is_number(a) and is_number(b) for a, b in zip(row.cells, under, strict=False))
    return not heads and any(map(is_number, row.cells))


def find_header(rows: Sequence[Row]) -> int:
    """The place of the header among a table's first rows, below any titles, comments and blank rows."""
    places = [place for place, row in enumerate(rows) if row.reach]
    filled = [rows[place] for place in places]
    width, _ = _usual_width(filled)
    reach = median_low([row.reach for row in filled if len(row.cells) == width] or [1])
    for index, row in enumerate(filled):
        below = filled[index + 1 : index + 4]
        numbered = row.cells[0] == "#" and row.reach == width > 1
        if not numbered and (row.comment or not reach <= row.reach <= width):
            continue
        set_apart = len(below) > 1 and places[index + 1] > places[index] + 1
        if set_apart and not any(map(is_number, below[0].cells)) and below[0].reach >= reach:
            pairs = zip(below[0].cells, below[1].cells, strict=False)
            if any(not is_gap(above) and is_number(cell) for above, cell in pairs):
                continue
        # If the first full row is data, then what looked like a title was the header.
        if index and _like_data(row, below):
            for earlier in range(index - 1, -1, -1):
                above = filled[earlier]
                fits = above.reach == row.reach if above.comment else above.reach > 1
                if fits and not _like_data(above, [row]):
                    return places[earlier]
        return places[index]
    return places[0]


def header_names(header: Row, body: Sequence[Row], label: str) -> tuple[list[str], list[str]]:
    """Names and notes. Unnamed, empty columns at the end are no part of the table."""
    width = max([header.reach, *(row.reach for row in body if row.reach <= len(header.cells))])
    cells = header.cells[:width]
    limit_columns(width, label)
    if header.text.startswith("# ") and cells[0] != "#":
        cells[0] = cells[0][1:].strip()
    if body and all(len(row.cells) == width + 1 and row.text[:1] == '"' for row in body) and body[0].reach > width:
        cells.insert(0, "")  # R writes quoted row names without a heading
    names, notes = distinct_names(cells, label)
    if all(map(is_number, cells)):
        notes.append(f"The first row of {label} holds numbers, and is taken as the column names.")
    return names, notes


def find_layout(file: File, options: Table) -> Layout:
    whole, carriage_returns = _sample(file, options)
    declared = re.match(r'\ufeff*(?:"?sep=([^\r\n"])"?[,;\t]*\r?\n)?', whole, re.IGNORECASE)
    assert declared is not None
    text = whole[declared.end() :]
    separator = options.separator or (declared[1] if declared[1] and declared[1].isascii() else _separator(text))
    rows = _first_rows(text, separator)
    if not any(row.reach for row in rows) or not text.strip(" \t\r\n,;|"):
        raise DataError(f"{file.label} is empty. A table needs a line of column names, and rows below it.")
    place = find_header(rows)
    header, body = rows[place], [row for row in islice(rows, place + 1, None) if row.reach]
    names, notes = header_names(header, body, file.label)
    marks = marks_shown(cell for row in body for cell in row.cells[:200])
    if separator == ",":
        decimal = "," if marks == [","] else "."
    elif marks:
        decimal = marks[0] if len(marks) == 1 else ""
    else:  # 1.234 is in doubt only where semicolons suggest that the file is European
        decimal = "" if separator == ";" or any("," in row.text for row in body) else "."
    above = whole[: declared.end() + header.end]
    row_bytes = (rows[-1].end - header.end) / len(body) if body else 1.0
    offset, line = len(above.encode()), above.count("\n") + 1
    return Layout(names, separator, decimal, offset, line, carriage_returns, row_bytes, notes)


def total_label(cells: Sequence[str], names: Sequence[str], categorical: Sequence[str]) -> int | None:
    """The place of the word "Total", in a row that has only numbers besides. A `categorical` column may hold it."""
    words = [place for place, cell in enumerate(cells) if not is_gap(cell) and not is_number(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(cells[words[0]]) or similar_names(names[words[0]], categorical):
        return None
    return words[0]


def totals_error(where: str, name: str, cell: str) -> DataError:
    return DataError(
        f"In {where}, column {quoted(name)}: {quoted(cell)} marks a row of totals, which is not data. "
        f"Delete that row, or if it is data, use {option('categorical', name)}."
    )

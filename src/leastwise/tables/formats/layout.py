"""Work out how a text file is laid out, from its first lines."""

import re
from typing import NamedTuple

from leastwise.errors import DataError, LimitError
from leastwise.tables.formats.headers import column_names, find_header
from leastwise.tables.formats.lines import SAMPLE_ROWS, without_end_mark
from leastwise.tables.formats.paths import File
from leastwise.tables.formats.separators import split_sample
from leastwise.tables.kinds.numerals import marks_shown
from leastwise.tables.options import Table, option

MAX_LINE = 1 << 24
"""The most bytes in one row."""
_BARE_NUMBERS = re.compile(r"(?=[NA\n]*+[^NA\n])(?:(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?|NA)?\n)*+")


class TextLayout(NamedTuple):
    names: list[str]
    named: bool
    """The file has a header."""
    separator: str
    spaces: int
    """For lined-up columns, the fewest spaces that part two cells; otherwise 0."""
    decimal: str
    offset: int
    """Where the rows start, in bytes of UTF-8."""
    line: int
    """The line on which they start."""
    carriage_returns: bool
    """Lines end in CR alone."""
    row_bytes: float
    notes: list[str]
    first_rows: list[list[str]]

    def bare_numbers(self) -> set[int]:
        """The places of the columns that begin with nothing but plain numbers and the commonest marks of a gap."""
        columns = zip(*self.first_rows, strict=False) if self.decimal == "." else ()
        return {place for place, cells in enumerate(columns) if _BARE_NUMBERS.fullmatch("\n".join([*cells, ""]))}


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
        data = b""
        size = 1 << 16
        while True:
            data += (fresh := read(size))
            ended = len(fresh) < size
            lines = max(data.count(b"\n"), data.count(b"\r")) - data.count(b"\n#")
            if ended or lines > (SAMPLE_ROWS if len(data) < 1 << 20 else 5) or len(data) > 2 * MAX_LINE:
                break
            size = len(data)
    lone_returns = data.count(b"\r") - data.count(b"\r\n") - data.count(b"\r\r\n")
    if carriage_returns := lone_returns > data.count(b"\n"):
        data = data.replace(b"\r", b"\n")
    if len(data) > MAX_LINE:
        for line, length in enumerate(map(len, data.split(b"\n", 1000)[:1000]), 1):
            if length > MAX_LINE:
                raise line_too_long(file.label, line)
    data = without_end_mark(data) + b"\n" if ended else data[: data.rfind(b"\n") + 1]
    return decode(data, file.label, 1), carriage_returns


def find_layout(file: File, options: Table) -> TextLayout:
    whole, carriage_returns = _sample(file, options)
    declared = re.match(r'\ufeff*(?:"?sep=([^\r\n"])"?[,;\t]*\r?\n)?', whole, re.IGNORECASE)
    assert declared is not None
    text = whole[declared.end() :]
    given = options.separator or (declared[1] if declared[1] and declared[1].isascii() else None)
    separator, spaces, rows = split_sample(text, given, options.decimal, file.label)
    if not any(row.reach for row in rows) or not text.strip(" \t\r\n,;|"):
        raise DataError(f"{file.label} is empty. A table needs a line of column names, and rows below it.")
    first_line = 1 + declared[0].count("\n")
    place, start, notes = find_header(rows, options, file.label, first_line)
    body = [row for row in rows[start:] if row.reach]
    names, name_notes = column_names(None if place is None else rows[place], body, file.label)
    telling = body if separator != "," or '"' in text else ()  # beside commas, only a quoted cell can hold one
    marks = marks_shown(cell for row in telling for cell in row.cells[:200])
    if separator == ",":
        decimal = "," if marks == [","] else "."
    elif marks:
        decimal = marks[0] if len(marks) == 1 else ""
    else:  # 1.234 is in doubt only where semicolons suggest that the file is European
        decimal = "" if separator == ";" or any("," in row.text for row in body) else "."
    # Bytes are counted in the file's own lines, as those of lined-up columns have been shortened.
    above, within = (sum(row.text.count("\n") for row in part) for part in (rows[:start], rows[start:]))
    lengths = [len(line) + 1 for line in text.encode().split(b"\n", above + within)]
    offset = len(declared[0].encode()) + sum(lengths[:above])
    row_bytes = sum(lengths[above:-1]) / len(body) if body else 1.0
    return TextLayout(
        names,
        place is not None,
        separator,
        spaces,
        decimal,
        offset,
        first_line + above,
        carriage_returns,
        row_bytes,
        [*notes, *name_notes],
        [row.cells for row in body],
    )

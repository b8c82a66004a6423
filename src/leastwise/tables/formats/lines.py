"""Lines of delimited text as rows of cells."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from leastwise.tables.kinds.numerals import is_gap

NEWLINE, RETURN, QUOTE, SPACE, TAB = b'\n\r" \t'
SAMPLE_ROWS = 100
_RULE = re.compile(r"[+:| ]*+[-=_–—─][-=_–—─+:| ]*+")


class Row(NamedTuple):
    cells: list[str]
    """Trimmed and unquoted."""
    text: str = ""

    @property
    def reach(self) -> int:
        """The cells up to the last that is filled."""
        reach = len(self.cells)
        while reach and not self.cells[reach - 1]:
            reach -= 1
        return reach

    @property
    def comment(self) -> bool:
        return self.cells[0].startswith("#") and not is_gap(self.cells[0]) and not self.text.startswith('"')

    @property
    def rule(self) -> bool:
        """A line drawn with dashes or the like. One short dash is a gap."""
        drawn = "".join(self.cells)
        return bool(_RULE.fullmatch(drawn)) and (len(drawn) > 2 or self.reach > 1)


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
        yield Row(list(map(str.strip, cells)), text[start:end])
        start = end


def first_rows(text: str, separator: str) -> list[Row]:
    rows = []
    wanted = SAMPLE_ROWS
    for row in split_rows(text, separator):
        rows.append(row)
        if row.reach and not row.comment:
            wanted -= 1
        if not wanted:
            break
    return rows


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells from the first row that has several, and how many rows have it."""
    widths = [len(row.cells) for row in rows if row.reach and not row.comment and not row.rule]
    first = next((place for place, width in enumerate(widths[:-1]) if width > 1), 0)
    count, width = max(((count, width) for width, count in Counter(widths[first:]).items()), default=(0, 1))
    if width == 1 and widths and widths[0] > 1 and count <= 2:
        return widths[0], 1
    return width, count


def close_up(data: bytes, spaces: int) -> bytes:
    """Lines of lined-up columns, with one tab in place of each run of at least so many `spaces`, or with a tab in it.

    Blanks at the ends of a line go, and every newline stays.
    """
    data = data.replace(b'\\"', b'""')  # as R escapes a quote
    text = np.frombuffer(data, np.uint8).copy()
    blank = (text == SPACE) | (text == TAB) | (text == RETURN)
    if QUOTE in data:
        blank &= ~_within_quotes(text)
    starts, stops = np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2).T
    # The text ends in a newline, so index -1 stands in for one before the first line.
    inner = (text[starts - 1] != NEWLINE) & (text[stops] != NEWLINE)
    blank[starts[inner]] = False
    text[starts[inner & (stops - starts >= spaces)]] = TAB
    return text[~blank].tobytes()


def _within_quotes(text: np.ndarray) -> np.ndarray:
    """Marks the bytes within quotes. Each line starts afresh, so that the odd quote of 5" spoils no other line."""
    odd = np.logical_xor.accumulate(text == QUOTE)
    ends = np.flatnonzero(text == NEWLINE)
    return odd ^ np.repeat(np.append(False, odd[ends[:-1]]), np.diff(ends, prepend=-1))


def without_end_mark(data: bytes) -> bytes:
    """The end of a file, less the Ctrl-Z with which DOS programs close it."""
    return data.rstrip(b"\r\n").rstrip(b"\x1a") if b"\x1a" in data[-3:] else data

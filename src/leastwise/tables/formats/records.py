"""Cut a text file into blocks of whole rows, and check that each row has the right number of cells.

Polars pads a short row, keeps a blank one, and overlooks a long one when it reads only some columns.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from leastwise.errors import DataError
from leastwise.runtime.arrays import Bools, Ints
from leastwise.tables.formats.layout import MAX_LINE, TextLayout, decode, line_too_long
from leastwise.tables.formats.lines import NEWLINE, QUOTE, RETURN, close_up, quoted_cell, split_rows, without_end_mark
from leastwise.tables.options import option, quoted


class TextBlock(NamedTuple):
    data: bytes | memoryview
    """Regular CSV with no blank rows."""
    lines: Ints
    """The line on which each row starts."""
    size: int
    """The bytes of the file that it stands for."""
    next_line: int
    bare: int
    """Rows of bare separators that were left out."""
    last_row: bytes


class RowEnds(NamedTuple):
    text: np.ndarray
    ends: Ints
    """The place of each row's newline."""
    newlines: Ints
    """Which of the block's newlines that is: a quoted cell may hold others."""
    separators: Bools
    """Marks those that are not within quotes."""


def _among(values: np.ndarray, characters: bytes) -> Bools:
    table = np.zeros(256, bool)
    table[list(characters)] = True
    return table[values]


@cache
def _cells_with_quotes(separator: str) -> re.Pattern[bytes]:
    """A quoted cell; one that is still open at the end; or a bare cell with a quote in it."""
    inner = rf"[^{re.escape(separator)}\n]"
    still_open = r' *+"(?:[^"]++|"")*+\Z'
    bare = rf'[^{re.escape(separator)}\n"]*+"{inner}*+'
    return re.compile(rf"(?<!{inner})(?:{quoted_cell(separator)}|({still_open})|{bare})".encode())


def _requote(cell: re.Match[bytes]) -> bytes:
    if cell[2] is not None:
        return cell[2].lstrip()
    return b'"%s"' % (cell[0].rstrip(b"\r").replace(b'"', b'""') if cell[1] is None else cell[1])


def _find_rows(data: bytes, stop: int, separator: str) -> RowEnds:
    """Rows in `data[:stop]`. Quoting that the standard forbids (`5" pipe`, spaces around quotes) is made regular."""
    text = np.frombuffer(data, np.uint8, stop)
    mark = separator.encode()
    if data.find(QUOTE, 0, stop) < 0:
        ends = np.flatnonzero(text == NEWLINE)
        return RowEnds(text, ends, np.arange(len(ends)), text == mark[0])
    quotes = np.flatnonzero(text == QUOTE)
    before, after = text[quotes[::2] - 1], text[quotes[1::2] + 1]
    if not (_among(before, mark + b'\n"').all() and _among(after, mark + b'\r\n"').all()):
        text = np.frombuffer(_cells_with_quotes(separator).sub(_requote, data[:stop]), np.uint8)
    inside = np.logical_xor.accumulate(text == QUOTE)
    breaks = np.flatnonzero(text == NEWLINE)
    newlines = np.flatnonzero(~inside[breaks])
    return RowEnds(text, breaks[newlines], newlines, (text == mark[0]) & ~inside)


def _marks_before(marks: Bools, places: Ints) -> Ints:
    """How many marks precede each place. They are counted 64 at a time, several times quicker than listing them."""
    packed = np.packbits(marks, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    word, bit = np.divmod(places.astype(np.uint64), 64)
    return np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - np.bitwise_count(words[word] >> bit)


def _blank(rows: RowEnds, starts: Ints, filler: bytes) -> Bools:
    """Which rows hold only filler from `starts` on."""
    text = rows.text
    ends = rows.ends
    blank = np.zeros(len(ends), bool)
    maybe = _among(text[starts], filler) & (_among(text[ends - 1], filler) | (starts == ends))
    if QUOTE in filler:
        maybe &= _among(text[np.minimum(starts + 1, ends)], filler)
    for row in np.flatnonzero(maybe).tolist():
        blank[row] = not text[starts[row] : ends[row]].tobytes().strip(filler)
    return blank


def _wrong_width(row: bytes, line: int, layout: TextLayout, label: str) -> DataError:
    cells = next(split_rows(row.decode(), layout.separator)).cells
    names = layout.names
    separator = " " if layout.spaces else layout.separator
    if len(cells) < len(names):
        problem = f"it ends with {quoted(cells[-1])}, before column {quoted(names[len(cells)])}"
        advice = "Complete the row, or delete it if it is not data."
        if layout.spaces:
            advice += " Write NA for a gap."
    else:
        extra = next(filter(None, cells[len(names) :]), "")
        problem = f"{quoted(extra)} comes after the last column, {quoted(names[-1])}"
        advice = f"Put quotes around any cell that holds {separator!r}."
    other = option("separator", ";" if layout.separator == "," else ",")
    count = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
    return DataError(
        f"In line {line} of {label}, the row has {count} and the "
        f"{'header' if layout.named else 'first row'} has {len(names):,}: {problem}. {advice} "
        f"If the separator is not {separator!r}, name it as in {other}."
    )


def _block(data: bytes, stop: int, line: int, layout: TextLayout, label: str, final: bool) -> TextBlock | None:
    """The complete rows at the start of `data[:stop]`, if there are any."""
    if not data.isascii():
        decode(data[:stop], label, line)
    regular = close_up(data[:stop], layout.spaces) if layout.spaces else data
    rows = _find_rows(regular, len(regular) if layout.spaces else stop, layout.separator)
    text, ends, newlines, separators = rows
    if final and (not len(ends) or ends[-1] + 1 < len(text)):
        line += int(newlines[-1]) + 1 if len(ends) else 0
        raise DataError(f"A quotation mark in line {line} of {label} is never closed. Close it, or delete it.")
    if not len(ends):
        return None
    starts = np.append(0, ends[:-1] + 1)
    lines = line + np.append(0, newlines[:-1] + 1)
    if (too_long := ends - starts > MAX_LINE).any():
        raise line_too_long(label, lines[too_long.argmax()])
    width = len(layout.names)
    filler = b" \t\r\n" + layout.separator.encode()
    passed = _marks_before(separators, ends)
    counts = np.diff(passed, prepend=0)
    blank = _blank(rows, starts, filler + b'"' if width > 1 else filler)
    if width == 1:  # a blank line is then a gap, unless no row follows it
        blank = np.logical_and.accumulate(blank[::-1])[::-1]
    wrong = ~blank & (counts != width - 1)
    if (long := wrong & (counts >= width)).any():
        surplus = ends.copy()
        surplus[long] = np.flatnonzero(separators)[(passed - counts)[long] + width - 1]
        bare = ends - surplus - (text[ends - 1] == RETURN) == counts - width + 1
        surplus[bare] = starts[bare]
        wrong &= ~(long & (bare | _blank(rows, surplus, filler + b'"')))
    if wrong.any():
        row = wrong.argmax()
        raise _wrong_width(text[starts[row] : ends[row] + 1].tobytes(), lines[row], layout, label)
    kept = np.flatnonzero(~blank)
    last = len(ends) - 1
    if width == 1 and not final:  # the next block will show whether blank lines at the end of this one are gaps
        if not len(kept):
            return None
        last = kept[-1]
    size = ends[last] + 1
    body = text[:size] if len(kept) == last + 1 else text[:size][np.repeat(~blank, ends - starts + 1)[:size]]
    if text.base is not data:  # requoting and closing up move bytes, but keep every newline
        size = np.flatnonzero(np.frombuffer(data, np.uint8, stop) == NEWLINE)[newlines[last]] + 1
    last_row = text[starts[kept[-1]] : ends[kept[-1]] + 1].tobytes() if len(kept) else b""
    bare_rows = np.count_nonzero(blank & (counts > 0))
    return TextBlock(body.data, lines[kept], int(size), line + int(newlines[last]) + 1, int(bare_rows), last_row)


def blocks(
    read: Callable[[int], bytes], size: int, skip: int, line: int, layout: TextLayout, label: str
) -> Iterator[TextBlock]:
    """Blocks of about `size` bytes. The first row is `skip` bytes in, on this `line`."""
    pending = b""
    final = False
    while not final:
        fresh = read(size + skip)
        final = len(fresh) < size + skip
        data = pending + (fresh.replace(b"\r", b"\n") if layout.carriage_returns else fresh)[skip:]
        skip = 0
        data = without_end_mark(data) if final else data
        if final and data and data[-1] != NEWLINE:
            data += b"\n"
        stop = data.rfind(NEWLINE) + 1
        block = _block(data, stop, line, layout, label, final) if stop else None
        if block is None:
            pending = data
        else:
            pending = data[block.size :]
            line = block.next_line
            yield block
        if len(pending) > MAX_LINE:
            raise line_too_long(label, line)

"""Delimited text, read a checked block at a time."""

from collections.abc import Generator, Iterator, Sequence
from copy import copy

from leastwise.errors import DataError
from leastwise.tables.formats.headers import total_label, totals_error
from leastwise.tables.formats.layout import find_layout
from leastwise.tables.formats.lines import split_rows
from leastwise.tables.formats.paths import File
from leastwise.tables.formats.records import TextBlock, blocks
from leastwise.tables.formats.text_chunks import BlockParser
from leastwise.tables.options import Table
from leastwise.tables.reader import Chunk, Reader

BLOCK_BYTES = 1 << 23
PART_BYTES = 1 << 26


class TextReader(Reader):
    def __init__(self, file: File, options: Table) -> None:
        self.file = file
        self.label = file.label
        self.encoding = options.encoding
        self.layout = layout = find_layout(file, options)
        self.names = layout.names
        self.notes = layout.notes
        self.decimal = layout.decimal
        self.named = layout.named
        self.separator = layout.separator
        self._bytes = file.uncompressed_size(BLOCK_BYTES)
        self.size = self._bytes * max(1, 8 * len(self.names) / layout.row_bytes)
        self._categorical = options.categorical
        repays = self._bytes > BLOCK_BYTES >> 4 and options.decimal != ","
        self._parser = BlockParser(layout.separator, self.places, layout.bare_numbers() if repays else set())
        self._span: tuple[int, int, int] | None = None
        """For a piece: its first byte, the byte after its last, and its first line."""

    def _blocks(self) -> Iterator[TextBlock]:
        # A wide file needs larger blocks, or the cost of each column's few cells would be all overhead.
        size = min(max(BLOCK_BYTES, len(self.names) * (BLOCK_BYTES >> 10)), 16 * BLOCK_BYTES)
        if self._span is not None:
            first, stop, line = self._span
            with self.file.reading(span=(first, stop)) as read:
                yield from blocks(read, size, 0, line, self.layout, self.label)
            return
        rows = bare = 0
        latest: list[TextBlock] = []
        with self.file.reading(self.encoding) as read:
            for block in blocks(read, size, self.layout.offset, self.layout.line, self.layout, self.label):
                rows += len(block.lines)
                bare += block.bare
                if len(block.lines):
                    latest = [*latest[-1:], block]
                yield block
        if latest:
            self._refuse_totals(latest)
        self.rows = rows
        if bare:
            count = "1 row" if bare == 1 else f"{bare:,} rows"
            self.notes = [*self.layout.notes, f"Skipped {count} of {self.label} with every cell empty."]

    def _refuse_totals(self, latest: Sequence[TextBlock]) -> None:
        cells = next(split_rows(latest[-1].last_row.decode(), self.layout.separator)).cells
        place = total_label(cells, self.names, self._categorical)
        if place is None:
            return
        name = self.names[place]
        columns = [self._parse(block, [name]).fetch(name).str.strip_chars() for block in latest]
        if sum((column == cells[place]).sum() for column in columns) == 1:
            raise totals_error(f"line {latest[-1].lines[-1]} of {self.label}", name, cells[place])

    def _parse(self, block: TextBlock, names: Sequence[str]) -> Chunk:
        chunk = self._parser.parse(block, names)
        if chunk.rows != len(block.lines):
            raise DataError(
                f"The rows of {self.label} cannot be told apart after line {block.lines[0]}. Check its quotes."
            )
        return chunk

    def chunks(self, names: Sequence[str]) -> Generator[Chunk]:
        for block in self._blocks():
            if len(block.lines):
                yield self._parse(block, names)

    def split(self, least: int) -> list[Reader]:
        if self.file.opener or self.encoding not in (None, "utf-8") or self._span:
            self.rows = sum(len(block.lines) for block in self._blocks())
            return [self]
        share = min(PART_BYTES, self.file.size // least)
        pieces: list[Reader] = []
        first = stop = self.layout.offset
        line = self.layout.line
        rows = 0
        for block in self._blocks():
            stop += block.size
            rows += len(block.lines)
            if stop - first >= share:
                pieces.append(self._piece(first, stop, line, rows))
                first = stop
                line = block.next_line
                rows = 0
        pieces.append(self._piece(first, stop, line, rows))
        pieces = [piece for piece in pieces if piece.rows]
        return [self] if len(pieces) == 1 else pieces

    def _piece(self, first: int, stop: int, line: int, rows: int) -> Reader:
        piece = copy(self)
        piece.whole = self
        piece.rows = rows
        piece._span = first, stop, line
        return piece

    def expected_rows(self) -> int | None:
        if self.rows is not None or self.file.opener:
            return self.rows
        return round((self._bytes - self.layout.offset) / self.layout.row_bytes)

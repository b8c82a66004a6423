"""Parse one checked block of delimited text with Polars.

Cells are left as text for their column's type to read. Columns that look like bare numbers are parsed as such at once,
which is quicker, and are parsed again if their text turns out to be wanted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import polars as pl

from leastwise.tables.formats.lines import split_rows
from leastwise.tables.formats.records import TextBlock
from leastwise.tables.kinds.columns import GLANCE, BareNumbers, Column
from leastwise.tables.reader import Chunk
from leastwise.tables.vectors.libraries import cut

GLANCE_BYTES = 1 << 17


@dataclass
class BlockParser:
    separator: str
    places: Mapping[str, int]
    numeric: set[int]
    """The places of the columns to try as numbers. It shrinks as they disappoint."""

    def frame(self, block: TextBlock, wanted: Sequence[int], numeric: set[int]) -> pl.DataFrame:
        # With a header of our own, Polars draws no conclusions from the block's first bytes or first row.
        schema = {f"c{place}": pl.Float64 if place in numeric else pl.String for place in range(len(self.places))}
        return pl.read_csv(
            b"".join([self.separator.join(f'"{name}"' for name in schema).encode(), b"\n", block.data]),
            separator=self.separator,
            schema=schema,
            columns=None if len(wanted) == len(schema) else list(wanted),
            null_values={f"c{place}": "NA" for place in numeric} or None,
            truncate_ragged_lines=True,
            extra_columns="ignore",
        )

    def parse(self, block: TextBlock, names: Sequence[str]) -> Chunk:
        wanted = sorted({self.places[name] for name in names})
        if not wanted:
            return Chunk(len(block.lines), pl.DataFrame().get_column, block.lines)
        numeric = self.numeric.intersection(wanted)
        try:
            frame = self.frame(block, wanted, numeric)
        except pl.exceptions.ComputeError:
            if not numeric:
                raise
            self.numeric = set()
            numeric = set()
            frame = self.frame(block, wanted, numeric)
        block = block if numeric else block._replace(data=b"")  # it will not be parsed again
        return TextChunk(frame.height, _Cells(self, block, frame, numeric))


@dataclass
class _Cells:
    """A parsed block, in which the `numeric` columns are floats."""

    parser: BlockParser
    block: TextBlock
    frame: pl.DataFrame
    numeric: set[int]

    def text(self, rows: int, name: str) -> pl.Series:
        frame = self.frame
        place = self.parser.places[name]
        if place in self.numeric:
            frame = self._as_text
            self.parser.numeric = self.parser.numeric - {place}
        return cut(frame.get_column(f"c{place}"), 0, rows)

    @cached_property
    def _as_text(self) -> pl.DataFrame:
        return self.parser.frame(self.block, sorted(self.numeric), set())

    @cached_property
    def _first_rows(self) -> list[list[str]]:
        """The cells of the block's first rows, less one that the limit on bytes may have cut short."""
        text = bytes(self.block.data[:GLANCE_BYTES]).decode(errors="ignore")
        rows = islice(split_rows(text, self.parser.separator), GLANCE)
        return [row.cells for row in rows if len(row.cells) >= len(self.parser.places)]

    def first_cells(self, place: int) -> list[str]:
        return [row[place] for row in self._first_rows if row[place]]


class TextChunk(Chunk):
    def __init__(self, rows: int, cells: _Cells) -> None:
        super().__init__(rows, partial(cells.text, rows), cells.block.lines)
        self._cells = cells

    def _column(self, name: str) -> Column:
        cells = self._cells
        place = self._cells.parser.places[name]
        if place not in cells.numeric:
            return super()._column(name)
        values = cells.frame.get_column(f"c{place}").slice(0, self.rows).to_numpy()
        return BareNumbers(values, partial(self.fetch, name), partial(cells.first_cells, place))

    def top(self, rows: int) -> Chunk:
        return self if rows >= self.rows else TextChunk(rows, self._cells)

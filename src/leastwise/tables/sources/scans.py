"""Tables that Polars can stream: lazy frames, Parquet and Arrow IPC."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import polars as pl

from leastwise.errors import DataError
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.formats import columnar
from leastwise.tables.formats.paths import File
from leastwise.tables.names import distinct_names, limit_columns
from leastwise.tables.reader import UNNAMED, Chunk, Reader
from leastwise.tables.source import HEAD_ROWS
from leastwise.tables.sources import plans
from leastwise.tables.sources.frames import PART_CELLS, FrameReader

BATCH_CELLS = 1 << 21


@contextmanager
def _polars_failures(label: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise DataError(f"Cannot read {label}: {reason}. Check that it is complete and undamaged.") from None


class ScanReader(Reader):
    size = float("inf")
    offsets = False
    """The file has a zone such as +05:30."""

    def __init__(self, scan: pl.LazyFrame, file: File | None = None) -> None:
        require_polars_threads()
        self.file = file
        self.label = file.label if file else UNNAMED
        self.orders: dict[str, list[Any]] = {}
        with self._reading():
            stored = scan.collect_schema().names()
            limit_columns(len(stored), self.label)
            self.names, self.notes = distinct_names(stored, self.label)
            self.scan = scan if stored == self.names else scan.rename(dict(zip(stored, self.names, strict=True)))
        if file:  # it stores the number of its rows
            self.rows = self._count()
            self.size = max(file.size, 8 * self.rows * len(stored))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if self.offsets:
            columnar.allow_offsets()  # this may be a worker
        self._check_unchanged()
        try:
            with _polars_failures(self.label):
                yield
        finally:  # a change also explains a failure to read
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        if self.file is not None:
            self.file.check_unchanged()

    def _count(self) -> int:
        with self._reading():
            return self.scan.select(pl.len()).collect(engine="streaming").item()

    def chunks(self, names: Sequence[str]) -> Generator[Chunk]:
        chosen = self.scan.select(pl.selectors.by_name(names or self.names[:1]))
        rows = min(max(HEAD_ROWS, BATCH_CELLS // max(1, len(names))), 1 << 18)
        with self._reading():
            for frame in chosen.collect_batches(chunk_size=rows, engine="streaming"):
                self._check_unchanged()
                if frame.height:
                    yield Chunk(frame.height, frame.get_column, orders=self.orders)

    def split(self, least: int) -> list[Reader]:
        if self.rows is None:  # without stored counts, a piece could only be found by reading up to it
            whole = copy(self)
            whole.rows = self._count()
            return [whole]
        step = max(HEAD_ROWS, min(4 * PART_CELLS // len(self.names), -(-self.rows // least)))
        pieces: list[Reader] = []
        for first in range(0, self.rows, step):
            piece = copy(self)
            piece.scan = self.scan.slice(first, step)
            piece.rows = min(step, self.rows - first)
            piece.skipped = self.skipped + first
            pieces.append(piece)
        return pieces


def scan_columnar(file: File) -> Reader:
    """A reader for a Parquet or Arrow IPC file."""
    with _polars_failures(file.label):
        footer = columnar.read_footer(file)
        if footer.offsets:
            columnar.allow_offsets()
        open_scan = pl.scan_parquet if columnar.is_parquet(file) else pl.scan_ipc
        scan = open_scan(file.path, glob=False, hive_partitioning=False)
        if (table := columnar.read_if_polars_cannot(file, scan, footer)) is not None:
            file.check_unchanged()
            return FrameReader(table.schema.names, table.column, table.num_rows, file.label)
        reader = ScanReader(scan, file)
        schema = scan.collect_schema()
        orders, notes = columnar.declared_orders(file, schema, footer)
    reader.orders = {own: orders[name] for own, name in zip(reader.names, schema, strict=True) if name in orders}
    reader.offsets = footer.offsets
    reader.notes = [*reader.notes, *notes]
    return reader


def read_query(query: pl.LazyFrame) -> Reader:
    """A lazy frame is streamed if every run gives the same rows. Otherwise it is run once, and held."""
    require_polars_threads()
    with _polars_failures(UNNAMED):
        if plans.is_repeatable(query):
            return ScanReader(query)
        frame, sorted_here = plans.run_once(query)
    reader = FrameReader(frame.columns, frame.to_series, frame.height)
    if sorted_here:
        note = "The lazy query gives its rows in no fixed order, so they were sorted by their columns."
        reader.notes = [*reader.notes, note]
        reader.has_order = False
    return reader

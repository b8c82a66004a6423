"""Tables that Polars can stream: lazy frames, Parquet, Arrow IPC and JSON lines."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from copy import copy

import polars as pl

from leastwise.errors import DataError
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.frames import PART_CELLS
from leastwise.tables.names import distinct_names, limit_columns
from leastwise.tables.paths import File
from leastwise.tables.reader import Chunk, Reader
from leastwise.tables.source import HEAD_ROWS

BATCH_CELLS = 1 << 21


@contextmanager
def polars_failures(label: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise DataError(f"Cannot read {label}: {reason}. Check that it is complete and undamaged.") from None


class ScanReader(Reader):
    size = float("inf")

    def __init__(self, scan: pl.LazyFrame, file: File | None = None, counted: bool = False) -> None:
        """`counted` says that the number of rows is stored, and so costs nothing."""
        require_polars_threads()
        self.label = file.label if file else self.label
        with polars_failures(self.label):
            stored = scan.collect_schema().names()
            limit_columns(len(stored), self.label)
            self.names, self.notes = distinct_names(stored, self.label)
            self.scan = scan if stored == self.names else scan.rename(dict(zip(stored, self.names, strict=True)))
        if counted and file:
            self.rows = self._count()
            self.size = max(file.size, 8 * self.rows * len(stored))

    def _count(self) -> int:
        with polars_failures(self.label):
            return self.scan.select(pl.len()).collect(engine="streaming").item()

    def _chunk(self, frame: pl.DataFrame) -> Chunk:
        return Chunk(frame.height, frame.get_column)

    def chunks(self, names: Sequence[str]) -> Generator[Chunk, None, None]:
        chosen = self.scan.select(pl.selectors.by_name(names or self.names[:1]))
        rows = min(max(HEAD_ROWS, BATCH_CELLS // max(1, len(names))), 1 << 18)
        with polars_failures(self.label):
            for frame in chosen.collect_batches(chunk_size=rows, engine="streaming"):
                if frame.height:
                    yield self._chunk(frame)

    def top(self) -> Generator[Chunk, None, None]:
        with polars_failures(self.label):
            frame = self.scan.head(HEAD_ROWS).collect(engine="streaming")
        if frame.height:
            yield self._chunk(frame)

    def split(self) -> list[Reader]:
        if self.rows is None:  # without stored counts, a piece could only be found by reading up to it
            whole = copy(self)
            whole.rows = self._count()
            return [whole]
        step = max(HEAD_ROWS, min(4 * PART_CELLS // len(self.names), -(-self.rows // 8)))
        pieces: list[Reader] = []
        for first in range(0, self.rows, step):
            piece = copy(self)
            piece.scan, piece.rows = self.scan.slice(first, step), min(step, self.rows - first)
            piece.skipped = self.skipped + first
            pieces.append(piece)
        return pieces


def scan_columnar(file: File) -> Reader:
    """Parquet or Arrow IPC."""
    with polars_failures(file.label):
        scan = pl.scan_parquet if file.magic.startswith(b"PAR1") else pl.scan_ipc
        return ScanReader(scan(file.path, glob=False, hive_partitioning=False), file, counted=True)

"""Write a table as it is produced."""

import gzip
import io
import os
import sys
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import polars as pl

from leastwise.errors import OptionError
from leastwise.runtime.files import Path, atomic_write

# A spreadsheet runs a cell that starts like this as a formula. A signed number, or a lone sign, is harmless.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*[+\-]([$€£]?[0-9.,' ]*([eE][+\-]?[0-9]+)?\s*[%€]?|-*)$"


def write_table(frames: Iterable[pl.DataFrame], path: Path | None = None) -> None:
    """Write frames with the same columns as one table: to a file, whole or not at all, or else to standard output.

    The name chooses Parquet or TSV, and `.gz` compression. Anything else is CSV. NaN is written as a gap.
    """
    frames = (frame.fill_nan(None) for frame in frames)
    if path is None or path == "-":
        _write_standard_output(frames)
        return
    name = os.fspath(path).lower()
    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    if name.endswith((".xlsx", ".xls", ".json", ".jsonl", ".arrow", ".feather")):
        raise OptionError(f"Cannot write {os.fspath(path)} in that format. End the name in .csv, .tsv or .parquet.")
    with atomic_write(path) as file:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(frames, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 4, file, mtime=0) as compressed:
                _write_text(frames, compressed, separator)
        else:
            _write_text(frames, file, separator)


def _write_standard_output(frames: Iterable[pl.DataFrame]) -> None:
    try:
        sys.stdout.flush()
        _write_text(frames, getattr(sys.stdout, "buffer", sys.stdout), ",")
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OptionError(f"Cannot write to standard output: {error.strerror}.") from None


def _as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run."""
    cells = cells.cast(pl.String)
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def _write_text(frames: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
    for index, frame in enumerate(frames):
        columns = [_writable(column.alias(f"c{place}")) for place, column in enumerate(frame)]
        if index == 0:
            header = _as_text(pl.Series(frame.columns)).to_frame().transpose()
            file.write(_csv(header, separator, file))
        file.write(_csv(pl.DataFrame(columns), separator, file))


def _writable(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        column = pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    return _as_text(column) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column


def _csv(frame: pl.DataFrame, separator: str, file: Any) -> bytes | str:
    # Alone on its line, a gap is quoted: most readers would skip a blank line and shift the rows below it.
    text = frame.write_csv(include_header=False, separator=separator, null_value='""' if frame.width == 1 else "")
    return text if isinstance(file, io.TextIOBase) else text.encode()


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the frames as one Parquet file. Polars cannot append to one, so they first wait on disk."""
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        scans = []
        for index, frame in enumerate(frames):
            frame.write_ipc(path := os.path.join(folder, f"{index}.arrow"))
            scans.append(pl.scan_ipc(path, glob=False))
        try:
            pl.concat(scans or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error)) from None

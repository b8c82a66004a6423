"""Tables that are already in memory: frames and dicts of columns."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.errors import DataError
from leastwise.runtime.arrays import Ints
from leastwise.tables.names import distinct_names
from leastwise.tables.reader import UNNAMED, Chunk, Reader
from leastwise.tables.vectors.libraries import comes_from, cut

BATCH_ROWS = 1 << 20
PART_CELLS = 1 << 22


class FrameReader(Reader):
    """Columns that `column_at(place)` gives when they are first needed."""

    rows: int

    def __init__(
        self,
        header: Iterable[Any],
        column_at: Callable[[int], Any],
        rows: int,
        label: str = UNNAMED,
        lines: Ints | None = None,
    ) -> None:
        """`lines` are the rows' numbers in a sheet."""
        self.names, self.notes = distinct_names(header, label)
        self.rows = rows
        self.column_at = column_at
        self.label = label
        self.lines = lines

    def _fetch(self, first: int, stop: int, name: str) -> Any:
        return cut(self.column_at(self.places[name]), first, stop)

    def chunks(self, names: Sequence[str]) -> Generator[Chunk]:
        for first in range(0, self.rows, BATCH_ROWS):
            stop = min(first + BATCH_ROWS, self.rows)
            lines = None if self.lines is None else self.lines[first:stop]
            yield Chunk(stop - first, partial(self._fetch, first, stop), lines)

    def split(self, least: int) -> list[Reader]:
        if self.lines is not None:
            return [self]
        step = max(1, PART_CELLS // len(self.names))
        pieces: list[Reader] = []
        for first in range(0, self.rows, step):
            piece = from_columns({name: self._fetch(first, first + step, name) for name in self.names}, self.label)
            piece.skipped = self.skipped + first
            pieces.append(piece)
        return pieces


def as_vector(name: str, values: Any) -> Any:
    """Something with one value a row and positional slices; None for a scalar."""
    if isinstance(values, np.ndarray):
        if values.ndim == 2 and values.shape[1] == 1:
            return np.asarray(values)[:, 0] if isinstance(values, np.matrix) else values[:, 0]
        if values.ndim > 1:
            raise DataError(f"{name} must have one value for each row, but its shape is {values.shape}.")
        return values if values.ndim else None
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return None
    if (frame := frame_reader(values)) is not None:
        if len(frame.names) != 1:
            raise DataError(f"{name} must have one value for each row, but it has {len(frame.names)} columns.")
        return frame.column_at(0)
    if comes_from(values, "pandas", "Index") or comes_from(values, "pandas.api.extensions", "ExtensionArray"):
        import pandas as pd

        return pd.Series(values)
    if isinstance(values, set | frozenset | Mapping):
        raise DataError(
            f"{name} must be a list or an array with one value for each row, not a {type(values).__name__}."
        )
    if isinstance(values, list | tuple) or type(values).__name__ in ("Series", "ChunkedArray"):
        return values
    return values if comes_from(values, "pyarrow", "Array") else list(values)


def from_columns(columns: Mapping[Any, Any], label: str = UNNAMED) -> FrameReader:
    """A dict of vectors. A scalar is repeated in every row, so a dict of scalars is one row."""
    vectors = {name: as_vector(f"Column {name!r}", values) for name, values in columns.items()}
    lengths = {len(vector): name for name, vector in vectors.items() if vector is not None}
    if len(lengths) > 1:
        (rows, name), (other_rows, other) = list(lengths.items())[:2]
        raise DataError(
            f"Columns must be equally long, but {name!r} has {rows:,} values and {other!r} has {other_rows:,}."
        )
    rows = next(iter(lengths), 1)
    stored = [[_scalar(columns[name])] * rows if vector is None else vector for name, vector in vectors.items()]
    return FrameReader(vectors, stored.__getitem__, rows, label)


def from_records(records: Sequence[Mapping[Any, Any]]) -> FrameReader:
    """A dict for each row. An absent key is a gap."""
    names = dict.fromkeys(name for record in records for name in record)
    return from_columns({name: [record.get(name) for record in records] for name in names})


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) else value


def frame_reader(data: Any) -> FrameReader | None:
    """A reader, if `data` is a pandas, Polars or Arrow table."""
    if comes_from(data, "polars", "DataFrame"):
        return FrameReader(data.columns, data.to_series, data.height)
    if comes_from(data, "pandas", "DataFrame"):
        header = data.columns.tolist()
        if data.columns.is_unique and all(type(name) is str for name in header):
            return FrameReader(header, lambda place: data[header[place]], len(data))
        return FrameReader(header, lambda place: data.iloc[:, place], len(data))
    if comes_from(data, "pyarrow", "Table", "RecordBatch"):
        return FrameReader(data.schema.names, data.column, data.num_rows)
    return None

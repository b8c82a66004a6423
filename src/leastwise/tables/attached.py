"""Vectors such as a target, weights or fold labels, attached to a source by row position."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from leastwise.errors import DataError
from leastwise.runtime.arrays import Floats
from leastwise.tables.batches import ChunkBatch, Field
from leastwise.tables.columns import Values, as_column, comes_from, cut
from leastwise.tables.convert import Reading
from leastwise.tables.frames import as_vector, from_columns
from leastwise.tables.options import Table
from leastwise.tables.reader import Chunk
from leastwise.tables.source import NUMBER, Batch, Codes, ColumnType, Mapper, Source, row_number
from leastwise.tables.typed import Contents, TypedSource

if TYPE_CHECKING:
    import polars as pl


def with_columns(source: Source, extra: Mapping[str, Any]) -> Source:
    """`source` with more columns, one value a row. They are in its `types`, but not in its `names`."""
    if not extra:
        return source
    vectors = {name: _vector(name, values, source.distributed) for name, values in extra.items()}
    for name, vector in vectors.items():
        if vector is None:
            raise DataError(f"{name} must have one value for each row, not the single value {extra[name]!r}.")
        if isinstance(vector, list | tuple) and isinstance(column := as_column(vector), Values):
            vectors[name] = column.array if column.kind == "number" else vector  # converted once, not in every pass
    fields = {name: _field(name, vector) for name, vector in vectors.items()}
    if isinstance(source, Attached):
        return Attached(source.base, source.vectors | vectors, source.fields | fields)
    return Attached(source, vectors, fields)


def check_aligned(table: Any, vector: Any, name: str) -> None:
    """Vectors are paired with rows by position, so refuse one whose index shows the same rows in another order."""
    table = table.path if isinstance(table, Table) else table
    if all(comes_from(value, "pandas", "DataFrame", "Series") for value in (table, vector)):
        ours, theirs = table.index, vector.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
            raise DataError(
                f"{name} has the table's index in another order. Use {name}.loc[table.index] to pair them by index, "
                f"or {name}.to_numpy() to pair them by position."
            )


def is_lazy(vector: Any) -> bool:
    return comes_from(vector, "dask.array", "Array")


def _vector(name: str, values: Any, distributed: bool) -> Any:
    """A Dask vector of numbers stays on the cluster if the table is there too."""
    if comes_from(values, "dask.dataframe", "Series"):
        values = values.to_dask_array(lengths=True)
    if not is_lazy(values):
        return as_vector(name, values)
    if distributed and values.ndim == 1 and values.dtype.kind in "fiu" and not np.isnan(values.shape[0]):
        return values
    return as_vector(name, values.compute())


def _field(name: str, vector: Any) -> Field:
    if (isinstance(vector, np.ndarray) or is_lazy(vector)) and vector.dtype.kind in "fiu":
        return Field(name, Reading(NUMBER), imposed=True)
    alone = TypedSource(Contents([from_columns({name: vector})]), Table(None))
    head = alone.head([name])
    field = head.field(name) if isinstance(head, ChunkBatch) else Field(name, Reading(NUMBER), imposed=True)
    return field._replace(imposed=True)


class AttachedBatch(Batch):
    def __init__(self, base: Batch, extra: Batch, names: Mapping[str, Any]) -> None:
        self.base, self.extra, self.names = base, extra, names
        self.start, self.rows = base.start, base.rows

    def _holder(self, name: str) -> Batch:
        return self.extra if name in self.names else self.base

    def numbers(self, name: str) -> Floats:
        return self._holder(name).numbers(name)

    def clock(self, name: str) -> Floats:
        return self._holder(name).clock(name)

    def codes(self, name: str) -> Codes:
        return self._holder(name).codes(name)

    def original(self, name: str) -> "pl.Series":
        return self._holder(name).original(name)

    def slice(self, first: int, stop: int) -> Batch:
        return AttachedBatch(self.base.slice(first, stop), self.extra.slice(first, stop), self.names)

    def matrix(self, names: Sequence[str]) -> Any:
        return None if any(name in names for name in self.names) else self.base.matrix(names)


class Attached(Source):
    def __init__(self, base: Source, vectors: dict[str, Any], fields: dict[str, Field]) -> None:
        self.base, self.vectors, self.fields = base, vectors, fields
        self.names, self.label, self.paths, self.start = base.names, base.label, base.paths, base.start
        self.in_memory, self.sparse, self.distributed = base.in_memory, base.sparse, base.distributed
        extra = {name: field.reading.type for name, field in fields.items()}
        self.types = ChainMap(extra, base.types)  # type: ignore[arg-type]
        if base.rows is not None:
            self.check_rows(base.rows)

    @property
    def rows(self) -> int | None:  # type: ignore[override]
        return self.base.rows

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self.base.notes

    def check_rows(self, rows: int) -> None:
        for name, vector in self.vectors.items():
            if len(vector) != rows:
                self._mismatch(name, f"{rows:,}")

    def _mismatch(self, name: str, rows: str) -> NoReturn:
        raise DataError(
            f"{name} has {len(self.vectors[name]):,} values, but {self.label} has {rows} rows. Give one for each row."
        )

    def run(self, start: int, rows: int) -> dict[str, Any]:
        """The vectors' values for these rows."""
        first = start - self.start
        for name, vector in self.vectors.items():
            if len(vector) < first + rows:
                self._mismatch(name, f"at least {first + rows:,}")
        return {name: cut(vector, first, first + rows) for name, vector in self.vectors.items()}

    def _attach(self, batch: Batch) -> Batch:
        runs = self.run(batch.start, batch.rows)
        runs |= {name: run.compute() for name, run in runs.items() if is_lazy(run)}
        chunk = Chunk(batch.rows, runs.__getitem__)
        extra = ChunkBatch(chunk, batch.start, self.fields.__getitem__, partial(_row, batch.start))
        return AttachedBatch(batch, extra, self.vectors)

    def _own(self, names: Sequence[str]) -> Sequence[str]:
        return names if names is self.names else [name for name in names if name not in self.vectors]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        rows = 0
        for batch in self.base.batches(self._own(names)):
            rows += batch.rows
            yield self._attach(batch)
        self.check_rows(rows)

    def head(self, names: Sequence[str]) -> Batch:
        return self._attach(self.base.head(self._own(names)))

    def parts(self, mapper: Mapper = map) -> list[Source]:
        parts = self.base.parts(mapper)
        self.check_rows(sum(part.rows or 0 for part in parts))
        return [Attached(part, self.run(part.start, part.rows or 0), self.fields) for part in parts]

    def retyped(self, types: Mapping[str, ColumnType]) -> Source:
        own = types
        if any(name in types for name in self.vectors):
            own = {name: type for name, type in types.items() if name not in self.vectors}
        fields = {
            name: field._replace(reading=field.reading._replace(type=types.get(name, field.reading.type)))
            for name, field in self.fields.items()
        }
        return Attached(self.base.retyped(own), self.vectors, fields)

    def expected_rows(self) -> int | None:
        return len(next(iter(self.vectors.values())))

    def locate(self, position: int) -> str:
        return self.base.locate(position)

    def __reduce__(self) -> tuple[Any, ...]:
        return Attached, (self.base, self.vectors, self.fields)


def _row(start: int, place: int) -> str:
    return row_number(start + place)

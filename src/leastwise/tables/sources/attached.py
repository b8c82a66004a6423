"""Vectors such as a target, weights or fold labels, attached to a source by row position."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import DataError
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.batches import ChunkBatch, Field
from leastwise.tables.kinds.convert import Reading
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.options import Table
from leastwise.tables.reader import Chunk
from leastwise.tables.source import NUMBER, Batch, Codes, ColumnType, Mapper, Source, row_number
from leastwise.tables.sources.frames import as_vector, from_columns
from leastwise.tables.sources.objects import open_object
from leastwise.tables.sources.partitions import Partitions, check_paired
from leastwise.tables.typed import Contents, TypedBatch, TypedSource
from leastwise.tables.vectors.libraries import comes_from, cut

if TYPE_CHECKING:
    import polars as pl


def with_columns(source: Source, extra: Mapping[str, Any]) -> Source:
    """`source` with more columns, one value a row. They are in its `types`, but not in its `names`."""
    if not extra:
        return source
    vectors = {name: _vector(name, values, source) for name, values in extra.items()}
    fields = {name: _field(name, vector) for name, vector in vectors.items()}
    if isinstance(source, Attached):
        return Attached(source.base, source.vectors | vectors, source.fields | fields)
    return Attached(source, vectors, fields)


def with_matrix(source: Source, names: Sequence[str], matrix: Floats) -> Source:
    """`with_columns` for a matrix of numbers, and a source with nothing attached yet."""
    fields = {name: Field(name, Reading(NUMBER), imposed=True) for name in names}
    matrix = np.ascontiguousarray(matrix, np.float64)
    stacked = matrix if np.isfinite(matrix).all() else None
    return Attached(source, dict(zip(names, matrix.T, strict=True)), fields, stacked)


def repeated(source: Source, rows: Ints, replaced: Mapping[str, Floats]) -> Source:
    """These rows, which may repeat, of a table that its head holds whole. Some columns' values are `replaced`."""
    head = source.head()
    attached = source.vectors if isinstance(source, Attached) else {}
    columns = {
        name: replaced[name] if name in replaced else head.original(name).gather(rows)
        for name in (*source.names, *attached)
    }
    own = {name: columns.pop(name) for name in source.names}
    table = open_object(own, Table(None), {name: source.types[name] for name in own})
    table.paths = source.paths
    return with_columns(table, columns)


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


def base_of(source: Source) -> Source:
    return source.base if isinstance(source, Attached) else source


def _partitions(name: str, values: Any, source: Source) -> Partitions | None:
    """A Dask vector's partitions, once its rows are known to come in the table's order."""
    base = base_of(source)
    if not base.has_order:
        raise DataError(
            f"The lazy query gives its rows in no fixed order, so {name} cannot be paired with them. "
            "Make it a column of the query, end the query with sort(), or collect it first."
        )
    in_dask = is_lazy(values) or comes_from(values, "dask.dataframe", "Series", "DataFrame", "Index")
    own = Partitions.of(values, base.client) if in_dask else None
    check_paired(name, getattr(base, "layout", None), own)
    return own


def fetched(name: str, values: Any, source: Source) -> Any:
    """A vector that goes with the rows of `source`, in this process's memory."""
    partitions = _partitions(name, values, source)
    return values if partitions is None else partitions.fetch()


def _vector(name: str, values: Any, source: Source) -> Any:
    """The values as a vector. Dask numbers stay on the cluster if the table is there too."""
    if partitions := _partitions(name, values, source):
        if (
            source.distributed
            and values.ndim == 1
            and isinstance(values.dtype, np.dtype)
            and values.dtype.kind in "fiu"
        ):
            return partitions.as_array(values.dtype)
        values = partitions.fetch()
    if (vector := as_vector(name, values)) is None:
        raise DataError(f"{name} must have one value for each row, not the single value {values!r}.")
    return vector


def _field(name: str, vector: Any, categorical: bool = False) -> Field:
    """How to read a vector, which is judged as a table of one column."""
    if (isinstance(vector, np.ndarray) or is_lazy(vector)) and vector.dtype.kind in "fiu":
        return Field(name, Reading(NUMBER), imposed=True)
    contents = Contents([from_columns({name: vector})])
    contents.kept = list(contents.read())  # so that a long vector is judged by all its values too
    alone = TypedSource(contents, Table(None, categorical=name if categorical else None))
    if alone.types.verdict(name).problem:  # no numbers, but good as the labels of groups or clusters
        return _field(name, vector, categorical=True)
    first = next(alone.batches([name]), None)
    reading = first.field(name).reading if isinstance(first, ChunkBatch) else Reading(NUMBER)
    return Field(name, reading, imposed=True)


@dataclass
class AttachedBatch(Batch):
    """A table's batch, and the same rows of the `extra` columns."""

    base: Batch
    extra: Batch
    names: Mapping[str, Any]
    all_rows: Floats | None
    """The extra columns of the whole table, if they are one finite matrix."""

    def __post_init__(self) -> None:
        self.start = self.base.start
        self.rows = self.base.rows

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
        return replace(self, base=self.base.slice(first, stop), extra=self.extra.slice(first, stop))

    def stacked(self, names: Sequence[str]) -> Floats | None:
        if self.all_rows is None or names != list(self.names):
            return None
        return self.all_rows[self.start : self.start + self.rows]

    def matrix(self, names: Sequence[str]) -> Any:
        return None if any(name in names for name in self.names) else self.base.matrix(names)


def add_to_tally(tally: Tally, batch: Batch, name: str) -> None:
    """Add a column of a batch to its tally, as the cells are stored. An array's columns need none."""
    batch = batch.base if isinstance(batch, AttachedBatch) else batch
    if isinstance(batch, TypedBatch):
        stored_as, reading, _ = batch.field(name)
        tally.readings.add((batch.file, reading))
        tally.add(batch.chunk.column(stored_as), batch.file, reading.decimal)


@dataclass(eq=False)
class Attached(Source):
    base: Source
    vectors: dict[str, Any]
    fields: dict[str, Field]
    stacked: Floats | None = None
    """The vectors side by side, if they were given as one finite matrix."""

    def __post_init__(self) -> None:
        base = self.base
        self.names = base.names
        self.label = base.label
        self.paths = base.paths
        self.start = base.start
        self.in_memory = base.in_memory
        self.sparse = base.sparse
        self.distributed = base.distributed
        self.client = base.client
        self._extra = {name: field.reading.type for name, field in self.fields.items()}
        if base.rows is not None:
            self._check_rows(base.rows)

    @property
    def types(self) -> Mapping[str, ColumnType]:  # type: ignore[override]
        return ChainMap(self._extra, self.base.types)  # type: ignore[arg-type]

    @property
    def rows(self) -> int | None:  # type: ignore[override]
        return self.base.rows

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self.base.notes

    def _check_rows(self, rows: int, at_least: bool = False) -> None:
        """Raise unless each vector has so many values."""
        for name, vector in self.vectors.items():
            if len(vector) < rows or (len(vector) > rows and not at_least):
                count = f"at least {rows:,}" if at_least else f"{rows:,}"
                raise DataError(
                    f"{name} has {len(vector):,} values, but {self.label} has {count} rows. Give one for each row."
                )

    def run(self, start: int, rows: int) -> dict[str, Any]:
        """The vectors' values for these rows."""
        first = start - self.start
        self._check_rows(first + rows, at_least=True)
        return {name: cut(vector, first, first + rows) for name, vector in self.vectors.items()}

    def _attach(self, batch: Batch) -> Batch:
        runs = {name: run.compute() if is_lazy(run) else run for name, run in self.run(batch.start, batch.rows).items()}
        chunk = Chunk(batch.rows, runs.__getitem__)
        extra = ChunkBatch(chunk, batch.start, self.fields.__getitem__, lambda place: row_number(batch.start + place))
        return AttachedBatch(batch, extra, self.vectors, self.stacked)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        rows = 0
        own = names if names is self.names else [name for name in names if name not in self.vectors]
        for batch in self.base.batches(own):
            rows += batch.rows
            yield self._attach(batch)
        self._check_rows(rows)

    def head(self) -> Batch:
        return self._attach(self.base.head())

    def parts(self, mapper: Mapper = map) -> list[Source]:
        parts = self.base.parts(mapper)
        self._check_rows(sum(part.rows or 0 for part in parts))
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

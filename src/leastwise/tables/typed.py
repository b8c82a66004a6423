"""A source over one or more readers: it turns their chunks into batches of typed columns."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any

from leastwise.errors import DataError
from leastwise.tables.batches import ChunkBatch, Field, Joined
from leastwise.tables.forks import require_polars_threads
from leastwise.tables.kinds.columns import Usable, Values
from leastwise.tables.kinds.convert import Reading
from leastwise.tables.kinds.date_columns import date_verdict
from leastwise.tables.kinds.marks import decimal_mark, remembered_mark
from leastwise.tables.kinds.tally import Tally, currencies_in
from leastwise.tables.kinds.verdicts import Verdict
from leastwise.tables.options import Table, quoted
from leastwise.tables.prefetch import prefetch
from leastwise.tables.reader import UNNAMED, Chunk, Reader
from leastwise.tables.schema import Schema
from leastwise.tables.source import HEAD_ROWS, Batch, ColumnType, Mapper, Source, Types
from leastwise.tables.sources.frames import BATCH_ROWS

KEEP_BYTES = 1 << 26
"""Files up to this size in all are parsed once and kept."""
PARTS = 16
"""Enough for the workers of a cluster to share. Each part costs a merge."""


def _total(counts: Sequence[int | None]) -> int | None:
    """None if any count is unknown."""
    return None if None in counts else sum(filter(None, counts))


class Contents:
    """The readers of one table, and the chunks of theirs that are worth keeping."""

    def __init__(self, readers: Sequence[Reader], keep: bool = True) -> None:
        self.readers = readers
        size = sum(reader.size for reader in readers)
        self.in_memory = size <= (KEEP_BYTES if keep else 0)
        self.kept: list[tuple[Reader, Chunk]] = []
        """All the rows, or else none."""
        self.rows = _total([reader.rows for reader in readers])
        if keep and self.in_memory and (size or (self.rows or 0) <= BATCH_ROWS):
            self.kept = list(self.read())

    def read(
        self, names_in: Callable[[Reader], Sequence[str]] = attrgetter("names")
    ) -> Generator[tuple[Reader, Chunk]]:
        """Every chunk, read afresh, with the columns that `names_in` gives for its reader."""
        if not self.in_memory:
            require_polars_threads()
        rows = 0
        for reader in self.readers:
            with closing(reader.chunks(names_in(reader))) as chunks:
                for chunk in chunks:
                    rows += chunk.rows
                    yield reader, chunk
        self.rows = rows

    @cached_property
    def top(self) -> list[tuple[Reader, Chunk]]:
        """The first `HEAD_ROWS` rows. If there are no others, as in many wide files, they need no second reading."""
        top = []
        wanted = HEAD_ROWS
        with closing(self.read()) as chunks:
            for reader, chunk in self.kept or chunks:
                top.append((reader, chunk.top(wanted)))
                wanted -= chunk.rows
                if wanted <= 0:
                    return top
        self.kept = top
        return top


@dataclass
class TypedBatch(ChunkBatch):
    """A batch that knows its file, and refuses a column that has a problem."""

    file: str
    schema: Schema

    def _check(self, name: str, column: Usable) -> None:
        stored_as, reading, imposed = self.field(name)
        if imposed and reading.type.kind == "number" and (found := currencies_in(column, reading)):
            self.schema.add_currencies(name, found)
        if problem := self.schema.verdict(name).problem:
            raise DataError(f"Column {quoted(stored_as)} of {self.file} {problem}")


class TypedSource(Source):
    types: Schema
    revisable = True

    def __init__(self, contents: Contents, options: Table, imposed: Types = None) -> None:
        self._contents = contents
        self._readers = contents.readers
        self.options = replace(options, path=None)
        first, *others = self._readers
        if not first.names:
            raise DataError(f"There are no columns in {first.label}.")
        self.label = f"{first.label} and {len(others):,} more" if others else first.label
        self.types = Schema(self._readers, self.options, imposed or {}, lambda: contents.top, lambda: contents.kept)
        self.names = list(self.types)
        self.in_memory = contents.in_memory
        self.from_model = imposed is not None
        self.has_order = first.has_order
        self._head: Batch | None = None
        self._pieces: list[Reader] = []

    @property
    def rows(self) -> int | None:  # type: ignore[override]
        return self._contents.rows

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        first, *others = self._readers
        notes = [note for reader in self._readers for note in reader.notes]
        if extra := list(dict.fromkeys(name for reader in others for name in reader.names if not first.has(name))):
            notes.append(f"Columns that {first.label} lacks are ignored: {', '.join(map(quoted, extra[:8]))}.")
        return notes[:10] + self.types.notes()

    def _fields(self, reader: Reader, first: Chunk) -> Callable[[str], Field]:
        """How this reader's columns are read: files may differ in order, decimal mark and date format."""
        schema = self.types
        options = self.options
        from_model = self.from_model
        whole = reader.whole
        top = (next(whole.chunks(whole.names)) if whole else first).top(HEAD_ROWS)
        is_at_hand = self.in_memory and whole is None

        @cache
        def field(name: str) -> Field:
            stored_as = schema.stored_as(name, reader)
            verdict = schema.verdict(name)
            type = verdict.type
            decimal = options.decimal or "."
            if reader.label in verdict.readings:
                type, decimal, _ = verdict.readings[reader.label]
            elif type.kind == "date":
                type = date_verdict(type, [top.column(stored_as)], options).type
            elif type.kind != "category" and not (is_at_hand and isinstance(first.column(stored_as), Values)):
                if from_model:
                    alone = len(reader.names) == 1 or reader.label == UNNAMED
                    decimal = remembered_mark(type, top.column(stored_as), reader.decimal, options, alone)
                else:
                    decimal = decimal_mark(top.column(stored_as), reader.decimal, options)
            return Field(stored_as, Reading(type, decimal), from_model)

        return field

    def _typed(self, chunks: Iterable[tuple[Reader, Chunk]]) -> Generator[ChunkBatch]:
        start = self.start
        current = None
        for reader, chunk in chunks:
            if reader is not current:
                current = reader
                fields = self._fields(reader, chunk)
                before = start if reader.label == UNNAMED else reader.skipped
            locate = partial(reader.locate, chunk, before=before)
            yield TypedBatch(chunk, start, fields, locate, reader.label, self.types)
            start += chunk.rows
            before += chunk.rows

    def _chunks(self, names: Sequence[str]) -> Generator[tuple[Reader, Chunk]]:
        return self._contents.read(lambda reader: [self.types.stored_as(name, reader) for name in dict.fromkeys(names)])

    def _converted(self, names: Sequence[str]) -> Generator[Batch]:
        """Batches whose columns are ready. A bad cell raises again if its column is really asked for."""
        needed = self.types.imposed or self.types
        types = {name: self.types[name] for name in names if name in needed}
        with closing(prefetch(self._chunks(names))) as chunks:
            for batch in self._typed(chunks):
                for name, type in types.items():
                    with suppress(DataError):
                        convert = batch.codes if type.kind == "category" else batch.numbers
                        convert(name)
                yield batch

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        if self._contents.kept:
            return iter(self._kept)
        return self._typed(self._chunks(names)) if self.in_memory else prefetch(self._converted(names))

    @cached_property
    def _kept(self) -> list[ChunkBatch]:
        return list(self._typed(self._contents.kept))

    def head(self) -> Batch:
        if self._head is None:
            batches = list(self._typed(self._contents.top))
            self._head = batches[0] if len(batches) == 1 else Joined(batches, self.start)
        return self._head

    def provisional(self) -> list[str]:
        return self.types.provisional()

    def revise(self, tallies: Mapping[str, Tally]) -> bool:
        self._head = None
        return self.types.revise(tallies)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {name: self.types.verdict(name) for name in self.types}

    def expected_rows(self) -> int | None:
        return self.rows or _total([reader.expected_rows() for reader in self._readers])

    def locate(self, position: int) -> str:
        with closing(self._typed(self._chunks(self.names[:1]))) as batches:
            for batch in batches:
                if position < batch.start + batch.rows:
                    return batch.locate(position - batch.start)
        return super().locate(position)

    def retyped(self, types: Mapping[str, ColumnType]) -> Source:
        source = TypedSource(self._contents, self.options, types)
        source.paths = self.paths
        source.start = self.start
        return source

    def parts(self, mapper: Mapper = map) -> list[Source]:
        if not self._pieces:
            split = methodcaller("split", min(-(-PARTS // len(self._readers)), PARTS // 2))
            splits = (map if self.in_memory else mapper)(split, self._readers)
            self._pieces = [piece for pieces in splits for piece in pieces]
        parts: list[Source] = []
        start = self.start
        verdicts = self.verdicts
        for piece in self._pieces:
            own = {name: piece.find(stored) for name, stored in self.types.own.items() if piece.has(stored)}
            parts.append(_part(piece, self.options, verdicts, own, start, self.from_model))
            start += piece.rows or 0
        self._contents.rows = start - self.start
        return parts

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self._readers) > 1:
            raise TypeError("Only the parts of a source can be pickled.")
        return _part, (self._readers[0], self.options, self.verdicts, self.types.own, self.start, self.from_model)


def _part(
    piece: Reader, options: Table, verdicts: Mapping[str, Verdict], own: dict[str, str], start: int, from_model: bool
) -> TypedSource:
    """A piece, read with the types of the whole. Nothing is read until its batches are."""
    source = TypedSource(Contents([piece], keep=False), replace(options, categorical=()))
    source.types.inherit(verdicts, own)
    source.names = list(own)
    source.start = start
    source.from_model = from_model
    return source

"""The names and types of a table's columns, each decided when it is first asked for."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace

from leastwise.errors import DataError
from leastwise.tables.date_columns import date_verdict
from leastwise.tables.names import ArrayNames, named_as_array
from leastwise.tables.options import Table, quoted
from leastwise.tables.reader import Chunk, Reader
from leastwise.tables.samples import Sample, Verdict
from leastwise.tables.source import HEAD_ROWS, ColumnType
from leastwise.tables.understand import understand


def _match(types: Mapping[str, ColumnType], reader: Reader) -> dict[str, str]:
    """The reader's own name for each of a model's columns. A model of an array takes a table's columns in order."""
    if types and named_as_array(types) and not any(name in types for name in reader.names):
        if len(reader.names) != len(types):
            raise DataError(
                f"The model was fitted on an array of {len(types):,} columns, but {reader.label} has "
                f"{len(reader.names):,}. Give the same columns in the same order, or name them x0, x1 and so on."
            )
        return dict(zip(ArrayNames(len(types)), reader.names, strict=True))
    matches = {name: reader.find(name) for name in types}
    uses = Counter(matches.values())
    for name, own in matches.items():
        if uses[own] > 1 and name != own:
            raise DataError(f"There is no column {quoted(name)} in {reader.label}, and {quoted(own)} is another one.")
    return matches


class Schema(Mapping[str, ColumnType]):
    """`imposed` types are taken as given. The others come from the rows that `top` gives."""

    def __init__(
        self,
        readers: Sequence[Reader],
        options: Table,
        imposed: Mapping[str, ColumnType],
        top: Callable[[], Sequence[tuple[Reader, Chunk]]],
    ) -> None:
        self.readers, self.options, self.imposed, self._top = readers, options, imposed, top
        first = readers[0]
        renamed = {own: name for name, own in _match(imposed, first).items()}
        self.own = {renamed.get(own, own): own for own in first.names}
        self._categorical = set(map(first.find, options.categorical))
        self._verdicts: dict[str, Verdict] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.own)

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __contains__(self, name: object) -> bool:
        return name in self.own

    def __getitem__(self, name: str) -> ColumnType:
        if name not in self.own:
            raise KeyError(name)
        with self._lock:
            if not self._verdict(name).settled and sum(chunk.rows for _, chunk in self._top()) == HEAD_ROWS:
                self._read_on(name)
            return self._verdicts[name].type

    def inherit(self, types: Mapping[str, ColumnType], own: dict[str, str]) -> None:
        """Take over what was decided for the table of which this is a part."""
        self.own, self._verdicts = own, {name: Verdict(types[name]) for name in own}

    def stored_as(self, name: str, reader: Reader) -> str:
        return reader.find(self.own.get(name, name))

    def notes(self) -> list[str]:
        verdicts = list(self._verdicts.items())
        return [f"Column {quoted(name)} {verdict.note}" for name, verdict in verdicts if verdict.note]

    def _samples(self, name: str, chunks: Sequence[tuple[Reader, Chunk]]) -> list[Sample]:
        """A file that lacks the column is passed over here, and refused if the column is read."""
        own = self.own[name]
        return [Sample(chunk.column(reader.find(own)), reader.decimal) for reader, chunk in chunks if reader.has(own)]

    def _verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = self._judge(name, self._top, self.imposed.get(name))
        return self._verdicts[name]

    def _judge(
        self, name: str, chunks: Callable[[], Sequence[tuple[Reader, Chunk]]], known: ColumnType | None
    ) -> Verdict:
        if known is None:
            return understand(self._samples(name, chunks()), self.options, self.own[name] in self._categorical)
        if self.options.na:
            known = replace(known, na=tuple(dict.fromkeys(known.na + self.options.na)))
        if known.kind == "date":
            return date_verdict(known, self._samples(name, chunks()), self.options)
        return Verdict(known)

    def _read_on(self, name: str) -> None:
        """Look past the head for what it left open: an empty column's kind, or the order of day and month."""
        together = not self.imposed and any(reader.size for reader in self.readers)  # so that a file is read once
        pending = [other for other in (self if together else [name]) if not self._verdict(other).settled]
        for reader in self.readers:
            present = {other: self.stored_as(other, reader) for other in pending if reader.has(self.own[other])}
            with closing(reader.chunks(list(present.values()))) as chunks:
                while pending and (chunk := next(chunks, None)):
                    for other in [other for other in pending if other in present]:
                        type = self._verdicts[other].type
                        found = [(reader, chunk)]
                        self._verdicts[other] = self._judge(other, found.copy, type if type.kind == "date" else None)
                        if self._verdicts[other].settled:
                            pending.remove(other)
        for other in pending:
            self._verdicts[other] = self._verdicts[other]._replace(settled=True)

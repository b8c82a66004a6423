"""The names and types of a table's columns, each decided when it is first asked for."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from leastwise.errors import DataError
from leastwise.tables.kinds.columns import Column, Strings, Values
from leastwise.tables.kinds.date_columns import date_verdict
from leastwise.tables.kinds.marks import decimal_mark
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.kinds.understand import mixed_currencies, overturns, understand
from leastwise.tables.kinds.verdicts import Verdict, verdict_notes
from leastwise.tables.names import ArrayNames, is_whole_array, named_as_array
from leastwise.tables.options import Table, quoted
from leastwise.tables.reader import Chunk, Reader
from leastwise.tables.source import HEAD_ROWS, ColumnType

Chunks = Sequence[tuple[Reader, Chunk]]


def _match(types: Mapping[str, ColumnType], reader: Reader) -> dict[str, str]:
    """The reader's own name for each of a model's columns. A model of an array takes a table's columns in order."""
    unnamed = not reader.named and not is_whole_array(types, len(reader.names))
    if types and named_as_array(types) and (unnamed or not any(name in types for name in reader.names)):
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


@dataclass(eq=False)
class Schema(Mapping[str, ColumnType]):
    """`imposed` types are taken as given. The others come from all the rows if those are `kept`.

    Otherwise they come from the rows that `top` gives, and are provisional until `revise` is shown all of them.
    """

    readers: Sequence[Reader]
    options: Table
    imposed: Mapping[str, ColumnType]
    top: Callable[[], Chunks]
    kept: Callable[[], Chunks]

    def __post_init__(self) -> None:
        first = self.readers[0]
        renamed = {own: name for name, own in _match(self.imposed, first).items()}
        self.own = {renamed.get(own, own): own for own in first.names}
        """For each column, its name in the first reader."""
        self._categorical = set(map(first.find, self.options.categorical))
        self._verdicts: dict[str, Verdict] = {}
        self._tallies: dict[str, Tally] = {}
        self._currencies: dict[str, dict[str, str]] = {}
        self._provisional: set[str] = set()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self.own)

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __contains__(self, name: object) -> bool:
        return name in self.own

    def __getitem__(self, name: str) -> ColumnType:
        return self.verdict(name).type

    def verdict(self, name: str) -> Verdict:
        if name not in self.own:
            raise KeyError(name)
        with self._lock:
            verdict = self._verdict(name)
            if not verdict.settled and (name in self._provisional or (name in self.imposed and self._head_is_full)):
                self._read_on(name)
            return self._verdicts[name]

    def inherit(self, verdicts: Mapping[str, Verdict], own: dict[str, str]) -> None:
        """Take over what was decided for the table of which this is a part."""
        self.own = own
        self._verdicts = {name: verdicts[name]._replace(settled=True) for name in own}

    def provisional(self) -> list[str]:
        """The columns that have been judged, but not by all their rows."""
        return [name for name in self._verdicts if name in self._provisional]

    def revise(self, tallies: Mapping[str, Tally]) -> bool:
        """Judge columns again by tallies of all their rows. Gives whether the rows must then be read again."""
        with self._lock:
            self._tallies |= tallies
            overturned = False
            for name, tally in tallies.items():
                verdict = self._understand(name, tally)._replace(settled=True)
                overturned |= overturns(verdict, self._verdicts[name], tally)
                self._verdicts[name] = verdict
                if tally.suffices(verdict.type):
                    self._provisional.discard(name)
                tally.levels = set()
            return overturned

    def add_currencies(self, name: str, found: Mapping[str, str]) -> None:
        """Count these currencies for a column that a model's type spares from being judged."""
        with self._lock:
            seen = self._currencies[name] = {**found, **self._currencies.get(name, {})}
            if problem := mixed_currencies(seen.values()):
                self._verdicts[name] = self._verdicts[name]._replace(problem=problem)

    def stored_as(self, name: str, reader: Reader) -> str:
        return reader.find(self.own.get(name, name))

    def notes(self) -> list[str]:
        return verdict_notes(self._verdicts)

    @cached_property
    def _head_is_full(self) -> bool:
        return sum(chunk.rows for _, chunk in self.top()) == HEAD_ROWS

    @cached_property
    def _files(self) -> dict[str, Reader]:
        return {reader.label: reader for reader in self.readers}

    def _columns(self, name: str, chunks: Chunks) -> list[tuple[Reader, Column]]:
        """The column in each chunk. A file that lacks it is passed over here, and refused if the column is read."""
        own = self.own[name]
        return [(reader, chunk.column(reader.find(own))) for reader, chunk in chunks if reader.has(own)]

    def _verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            if name in self.imposed:
                self._verdicts[name] = self._impose(name)
            elif not self._head_is_full:
                self._verdicts[name] = self._judge(name, self.top())
            elif self.kept():
                self._verdicts[name] = self._judge(name, self.kept(), self._expected(name))
            else:
                self._judge_provisionally(name, self.top())
        return self._verdicts[name]

    def _impose(self, name: str) -> Verdict:
        type = self.imposed[name]
        if self.options.na:
            type = replace(type, na=tuple(dict.fromkeys(type.na + self.options.na)))
        if type.kind != "date":
            return Verdict(type)
        return date_verdict(type, [column for _, column in self._columns(name, self.top())], self.options)

    def _expected(self, name: str) -> ColumnType | None:
        """The type that the head suggests, if the column is Polars text, which is cheaper to tally with a guess."""
        if any(type(column) is Strings for _, column in self._columns(name, self.kept())):
            return self._judge(name, self.top()).type
        return None

    def _judge(self, name: str, chunks: Chunks, expected: ColumnType | None = None) -> Verdict:
        """The verdict on these rows. They are tallied again if what was skipped turns out to matter."""
        if self._is_stored_number(name, chunks):
            return Verdict(ColumnType("number", na=self.options.na))
        thorough = False
        while True:
            tally = self._tally(name, chunks, expected, thorough)
            if not tally.mixed:
                verdict = self._understand(name, tally)
                if tally.suffices(verdict.type):
                    tally.levels = set()
                    self._tallies[name] = tally
                    return verdict
                expected = verdict.type
            thorough = True

    def _is_stored_number(self, name: str, chunks: Chunks) -> bool:
        """Whether the column is stored as numbers and starts with one, as is usual in a frame. It needs no tally."""
        match self._columns(name, chunks):
            case [(_, Values(array, "number"))] if array[0] == array[0]:
                return not (self.options.date_format or self.own[name] in self._categorical)
        return False

    def _judge_provisionally(self, name: str, chunks: Chunks) -> None:
        verdict = self._judge(name, chunks)
        settled = verdict.settled or bool(verdict.type.date_format)  # what is left open can wait for `revise`
        self._verdicts[name] = verdict._replace(readings={}, settled=settled)
        self._provisional.add(name)

    def _tally(self, name: str, chunks: Chunks, expected: ColumnType | None = None, thorough: bool = False) -> Tally:
        tally = Tally(self.options, expected, thorough)
        for reader, column in self._columns(name, chunks):
            tally.add(column, reader.label, decimal_mark(column, reader.decimal, self.options, quick=True))
        return tally

    def _understand(self, name: str, tally: Tally) -> Verdict:
        return understand(tally, self.own[name], self.own[name] in self._categorical, self._file_mark)

    def _file_mark(self, file: str) -> str:
        """The decimal mark that the number columns of a text file or a sheet show, or "" if they show both."""
        reader = self._files[file]
        if reader.separator is None and not reader.is_sheet:
            return reader.decimal
        marks = {","} if reader.decimal == "," else set()
        for name in self:
            if name not in self._tallies:
                self._tallies[name] = self._tally(name, self.kept() or self.top())
            counts = self._tallies[name].counts
            if 2 * counts["number"] > counts.total():
                marks.update(self._tallies[name].marks.get(file, ()))
        if len(marks) == 2:
            return "." if reader.separator == "," else ""
        return marks.pop() if marks else reader.decimal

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
                        if type.kind == "date":
                            self._verdicts[other] = date_verdict(type, [chunk.column(present[other])], self.options)
                        else:
                            self._judge_provisionally(other, [(reader, chunk)])
                        if self._verdicts[other].settled:
                            pending.remove(other)
        for other in pending:
            self._verdicts[other] = self._verdicts[other]._replace(settled=True)

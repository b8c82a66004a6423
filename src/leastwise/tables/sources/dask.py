"""Run a task where the rows are: on the partitions of a Dask collection, or on the parts of files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np

from leastwise.tables.batches import Field
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.kinds.understand import overturns, understand
from leastwise.tables.kinds.verdicts import Verdict, verdict_notes
from leastwise.tables.names import ArrayTypes, find_column
from leastwise.tables.options import Table
from leastwise.tables.source import HEAD_ROWS, Batch, ColumnType, Mapper, Source, Types
from leastwise.tables.sources.attached import Attached, is_lazy
from leastwise.tables.sources.objects import open_object
from leastwise.tables.sources.partitions import Partitions, compute, concatenate, later
from leastwise.tables.typed import TypedSource

Result = TypeVar("Result")

_FAN_IN = 4


def _top(rows: int, partition: Any) -> Any:
    return getattr(partition, "iloc", partition)[:rows]


def _open(options: Table, types: Types, verdicts: Mapping[str, Verdict], start: int, partition: Any) -> Source:
    """Read by the whole table's `verdicts`, if there are any, or else by a model's `types`."""
    source = open_object(partition, options, None if verdicts else types)
    if verdicts and isinstance(source, TypedSource):
        source.types.inherit(verdicts, source.types.own)
    source.start = start
    return source


def _learn(head: Source) -> tuple[Sequence[str], Types, dict[str, Verdict], Sequence[str], bool]:
    """The names, types, revisable verdicts, notes and sparsity of a table's first rows, as plain values."""
    notes = list(head.notes)  # before any column is judged, since a verdict's note goes if it is revised
    if isinstance(head, TypedSource) and not head.from_model:
        return head.names, dict(head.types), head.verdicts, notes, head.sparse
    types = head.types if isinstance(head.types, ArrayTypes) else dict(head.types)
    return head.names, types, {}, head.notes, head.sparse


class DaskSource(Source):
    """A Dask DataFrame or array. `batches` and `head` fetch rows; `Parts` and `on_head` do not."""

    in_memory = False
    distributed = revisable = True
    label = "the Dask table"
    rows: int

    def __init__(self, collection: Any, options: Table, types: Types, client: Any) -> None:
        self.options = replace(options, path=None)
        self.client = client
        self.layout = Partitions.of(collection, client)
        pairs = list(zip(self.layout.delayed, self.layout.lengths, strict=True))
        self._partitions = [(partition, rows) for partition, rows in pairs if rows] or pairs[:1]
        self.rows = sum(self.layout.lengths)
        self._understand(types)

    def _understand(self, types: Types) -> None:
        self._verdicts: dict[str, Verdict] = {}
        (learnt,) = compute(self.client, [later(_learn)(self.opened(HEAD_ROWS, types))])
        self.names, self.types, self._verdicts, self._notes, self.sparse = learnt
        self._provisional = list(self._verdicts) if self.rows > HEAD_ROWS else []

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [*self._notes, *verdict_notes(self._verdicts)]

    def provisional(self) -> list[str]:
        return self._provisional

    def revise(self, tallies: Mapping[str, Tally]) -> bool:
        categorical = {find_column(name, self.names) for name in self.options.categorical}
        old = self._verdicts
        new = {name: understand(tally, name, name in categorical, lambda _: ".") for name, tally in tallies.items()}
        final = {name for name, tally in tallies.items() if tally.suffices(new[name].type)}
        self._verdicts = old | new
        self._provisional = [name for name in self._provisional if name not in final]
        self.types = {name: verdict.type for name, verdict in self._verdicts.items()}
        return any(overturns(new[name], old[name], tally) for name, tally in tallies.items())

    def opened(self, rows: int, types: Types) -> Any:
        """The first `rows` rows, as a delayed source."""
        tops: list[Any] = []
        for partition, length in self._partitions:
            if rows > 0 or not tops:
                tops.append(partition if length <= rows else later(_top, rows)(partition))
            rows -= length
        stacked = tops[0] if len(tops) == 1 else later(concatenate)(*tops)
        return later(_open, self.options, types, self._verdicts, self.start)(stacked)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        start = self.start
        for delayed, rows in self._partitions:
            (partition,) = compute(self.client, [delayed])
            yield from _open(self.options, self.types, self._verdicts, start, partition).batches(names)
            start += rows

    def head(self) -> Batch:
        return compute(self.client, [self.opened(HEAD_ROWS, self.types)])[0].head()

    def parts(self, mapper: Mapper = map) -> list[Source]:
        parts: list[Source] = []
        start = self.start
        for partition, rows in self._partitions:
            part = copy(self)
            part._partitions = [(partition, rows)]
            part.start = start
            part.rows = rows
            part.client = None
            parts.append(part)
            start += rows
        return parts

    def retyped(self, types: Mapping[str, ColumnType]) -> Source:
        source = copy(self)
        source._understand(types)
        return source


def _attach(vectors: dict[str, Any], fields: dict[str, Field], base: Source, blocks: dict[str, list[Any]]) -> Source:
    return Attached(base, vectors | {name: np.concatenate(own) for name, own in blocks.items()}, fields)


def _on_worker(source: Source, rows: int) -> Any:
    """A delayed source of this one's first `rows` rows, which for a part of a file are all of them."""
    if isinstance(source, DaskSource):
        return source.opened(rows, source.types)
    if isinstance(source, Attached) and source.distributed:
        vectors = source.run(source.start, rows)
        lazy = {name: vectors.pop(name) for name in list(vectors) if is_lazy(vectors[name])}
        # Optimised apart, two parts' fused tasks can get one name, and then one part is given the other's values.
        blocks = {name: list(vector.to_delayed(optimize_graph=False)) for name, vector in lazy.items()}
        return later(_attach, vectors, source.fields)(_on_worker(source.base, rows), blocks)
    return later(lambda: source)()


@dataclass
class Parts:
    """A value for each part of a table, in row order: one value in this process, or delayed ones if `remote`."""

    values: list[Any]
    remote: bool = False
    client: Any = None

    @classmethod
    def of(cls, source: Source, client: Any) -> Self:
        """The table itself, as a source for each part."""
        if client is None and not source.distributed:
            return cls([source])
        client = client or source.client
        parts = source.parts(lambda function, items: compute(client, [later(function, item)() for item in items]))
        return cls([_on_worker(part, part.rows or 0) for part in parts or [source]], True, client)

    def map(self, task: Callable[[Any], Any]) -> Self:
        return replace(self, values=list(map(later(task) if self.remote else task, self.values)))

    def persisted(self) -> Self:
        """The same values, computed once and kept by the workers for as long as these are referred to."""
        if not self.remote:
            return self
        if hasattr(self.client, "persist"):
            return replace(self, values=self.client.persist(self.values))
        import dask

        return replace(self, values=list(dask.persist(*self.values, scheduler=self.client)))

    def reduce(self, task: Callable[[Any], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """`task` on each value, merged in row order as a tree. Only the final result leaves the cluster.

        `merge(earlier, later)` must leave its arguments as they were, since Dask repeats the work of a lost worker.
        """
        results = self.map(task).values
        if not self.remote:
            return results[0]
        combine = later(reduce, merge)
        while len(results) > 1:
            results = [combine(results[first : first + _FAN_IN]) for first in range(0, len(results), _FAN_IN)]
        return compute(self.client, results)[0]


def on_head(source: Source, task: Callable[[Batch], Result]) -> Result:
    """`task` on the source's head, run where its rows are."""

    def run(top: Source) -> Result:
        return task(top.head())

    if not source.distributed:
        return run(source)
    top = _on_worker(source, min(HEAD_ROWS, source.rows or 0))
    return compute(source.client, [later(run)(top)])[0]

"""Run a task where the rows are: on the partitions of a Dask collection, or on the parts of files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from leastwise.errors import OptionError
from leastwise.tables.attached import Attached, is_lazy
from leastwise.tables.columns import comes_from, cut
from leastwise.tables.names import ArrayTypes
from leastwise.tables.opening import open_table
from leastwise.tables.options import Table
from leastwise.tables.source import HEAD_ROWS, Batch, ColumnType, Mapper, Source

Result = TypeVar("Result")
Types = Mapping[str, ColumnType] | None

_FAN_IN = 4


def _later(function: Callable[..., Any], *fixed: Any) -> Any:
    """A delayed call. Dask neither hashes nor looks inside the `fixed` leading arguments."""
    try:
        import dask
    except ImportError:
        raise OptionError("A cluster needs Dask. Install it with: pip install 'leastwise[dask]'") from None
    return dask.delayed(partial(function, *fixed), pure=False, traverse=False)


def _compute(client: Any, values: Sequence[Any]) -> Sequence[Any]:
    import dask

    return dask.compute(*values, scheduler=client)


def _length(partition: Any) -> int:
    return partition.shape[0]


def _top(rows: int, partition: Any) -> Any:
    return partition[:rows] if comes_from(partition, "scipy.sparse", "sparray", "spmatrix") else cut(partition, 0, rows)


def _stack(*partitions: Any) -> Any:
    if isinstance(partitions[0], np.ndarray):
        return np.concatenate(partitions)
    if comes_from(partitions[0], "pandas", "DataFrame"):
        import pandas as pd

        return pd.concat(partitions)
    from scipy import sparse

    return sparse.vstack(partitions)


def _open(options: Table, types: Types, start: int, partition: Any) -> Source:
    source = open_table(replace(options, path=partition), types)
    source.start = start
    return source


def _learn(head: Source) -> tuple[Sequence[str], Types, Sequence[str], bool]:
    types = head.types if isinstance(head.types, ArrayTypes) else dict(head.types)
    return head.names, types, head.notes, head.sparse


class DaskSource(Source):
    """A Dask DataFrame or array. `batches` and `head` fetch rows; `reduce_on_cluster` and `on_head` do not."""

    in_memory = False
    distributed = True
    label = "the Dask table"
    rows: int

    def __init__(self, collection: Any, options: Table, types: Types, client: Any) -> None:
        self.options, self.client = replace(options, path=None), client
        lengths = None
        if comes_from(collection, "dask.array", "Array"):
            partitions = list((collection.rechunk({1: -1}) if collection.ndim == 2 else collection).to_delayed().flat)
            lengths = None if np.isnan(collection.shape[0]) else collection.chunks[0]
        else:
            partitions = collection.to_delayed()
        lengths = lengths or _compute(client, [_later(_length)(partition) for partition in partitions])
        filled = [(partition, rows) for partition, rows in zip(partitions, lengths, strict=True) if rows]
        self._partitions = filled or [(partitions[0], 0)]
        self.rows = sum(lengths)
        self._understand(types)

    def _understand(self, types: Types) -> None:
        (learnt,) = _compute(self.client, [_later(_learn)(self.opened(HEAD_ROWS, types))])
        self.names, self.types, self.notes, self.sparse = learnt

    def opened(self, rows: int, types: Types) -> Any:
        """The first `rows` rows, as a delayed source."""
        tops: list[Any] = []
        for partition, length in self._partitions:
            if rows > 0 or not tops:
                tops.append(partition if length <= rows else _later(_top, rows)(partition))
            rows -= length
        return _later(_open, self.options, types, self.start)(tops[0] if len(tops) == 1 else _later(_stack)(*tops))

    def _fetched(self, partition: Any, start: int) -> Source:
        return _open(self.options, self.types, start, _compute(self.client, [partition])[0])

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        for part in self._parts():
            yield from self._fetched(part._partitions[0][0], part.start).batches(names)

    def head(self, names: Sequence[str]) -> Batch:
        return _compute(self.client, [self.opened(HEAD_ROWS, self.types)])[0].head(names)

    def _parts(self) -> "Iterator[DaskSource]":
        starts = accumulate((rows for _, rows in self._partitions), initial=self.start)
        for (partition, rows), start in zip(self._partitions, starts, strict=False):
            part = copy(self)
            part._partitions, part.rows, part.start, part.client = [(partition, rows)], rows, start, None
            yield part

    def parts(self, mapper: Mapper = map) -> list[Source]:
        return list(self._parts())

    def retyped(self, types: Mapping[str, ColumnType]) -> Source:
        source = copy(self)
        source._understand(types)
        return source


def _same(value: Any) -> Any:
    return value


def _attach(vectors: Any, fields: Any, base: Source, computed: Any) -> Source:
    return Attached(base, vectors | computed, fields)


def _on_worker(source: Source, rows: int) -> Any:
    """A delayed source of this one's first `rows` rows, which for a part of a file are all of them."""
    if isinstance(source, DaskSource):
        return source.opened(rows, source.types)
    if isinstance(source, Attached) and source.distributed:
        vectors = source.run(source.start, rows)
        lazy = {name: vectors.pop(name) for name in list(vectors) if is_lazy(vectors[name])}
        return _later(_attach, vectors, source.fields)(_on_worker(source.base, rows), lazy)
    return _later(_same, source)()


def _client(source: Source) -> Any:
    return getattr(source.base if isinstance(source, Attached) else source, "client", None)


def _merge_all(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)


def reduce_on_cluster(
    source: Source, client: Any, task: Callable[[Source], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`task` on each part, merged in row order as a tree. Only the final value comes back.

    `merge(earlier, later)` must leave its arguments as they were, since Dask repeats the work of a lost worker.
    """
    client = client or _client(source)
    parts = source.parts(lambda function, items: _compute(client, [_later(function, item)() for item in items]))
    if not parts:
        return task(source)
    run, combine = _later(task), _later(_merge_all, merge)
    results = [run(_on_worker(part, part.rows or 0)) for part in parts]
    while len(results) > 1:
        results = [combine(*results[first : first + _FAN_IN]) for first in range(0, len(results), _FAN_IN)]
    return _compute(client, results)[0]


def _head_task(task: Callable[[Batch], Result], source: Source) -> Result:
    return task(source.head(source.names))


def on_head(source: Source, task: Callable[[Batch], Result]) -> Result:
    """`task` on the source's head, run where its rows are."""
    if not source.distributed:
        return _head_task(task, source)
    head = _on_worker(source, min(HEAD_ROWS, source.rows or 0))
    return _compute(_client(source), [_later(_head_task, task)(head)])[0]

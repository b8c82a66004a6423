"""What a pass leaves where the rows are, so that later passes need not parse or encode them again."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, Generic, TypeVar

from leastwise.data.passes import Gatherer, Passes, gather_batches, merge_gathered
from leastwise.designs.spec import union
from leastwise.runtime.spool import Spool
from leastwise.tables.excerpt import Excerpt, Wanted
from leastwise.tables.source import Batch, Source

Item = TypeVar("Item")
Other = TypeVar("Other")


def new_token() -> str:
    return secrets.token_hex(8)


@dataclass
class RowCache(Generic[Item]):
    """Items in the order of the rows: in one spool here, or in one for each of a cluster's partitions."""

    spools: list[Any]
    remote: bool = False
    client: Any = None

    def reduce(self, task: Callable[[Iterable[Item]], Other], merge: Callable[[Other, Other], Other]) -> Other:
        if not self.remote:
            return task(self.spools[0])
        from leastwise.tables.sources.dask import merge_on_cluster, on_each

        return merge_on_cluster(self.client, on_each(task, self.spools), merge)

    def mapped(self, function: Callable[[Item], Iterable[Other]]) -> "RowCache[Other]":
        """With the items that `function` makes of each of ours."""
        task = partial(_mapped, function, new_token())
        if not self.remote:
            return RowCache([task(self.spools[0])])
        from leastwise.tables.sources.dask import on_each, persist

        return RowCache(persist(self.client, on_each(task, self.spools)), True, self.client)


def _mapped(function: Callable[[Item], Iterable[Other]], token: str, spool: Spool[Item]) -> Spool[Other]:
    return Spool(spool.token and token, (made for item in spool for made in function(item)))


@dataclass
class Recording(Passes):
    """Each pass also caches the `wanted` columns of its batches, until it `replays`: then passes read those."""

    wanted: Wanted = field(default_factory=Wanted)
    cache: RowCache[Batch] | None = None
    replays: bool = False

    def gather(self, names: Sequence[str], start: Callable[[], Gatherer], label: str) -> Any:
        if self.replays and self.cache is not None:
            rows = None if self.remote else self.source.rows
            task = partial(gather_batches, start, label, False if self.remote else self.progress, rows)
            return self.cache.reduce(task, merge_gathered)
        token, shown = None if self.source.in_memory and not self.remote else new_token(), self.progress
        record = partial(_record, names, self.wanted, token, start, label, False if self.remote else shown)
        if not self.remote:
            result, spool = record(self.source)
            self.cache = RowCache([spool])
            return result
        from leastwise.tables.sources.dask import merge_on_cluster, on_each, on_parts, persist

        client = self.client or self.source.client
        both = persist(client, on_parts(self.source, client, record))
        self.cache = RowCache(on_each(itemgetter(1), both), True, client)
        return merge_on_cluster(client, on_each(itemgetter(0), both), merge_gathered)


def _record(
    names: Sequence[str],
    wanted: Wanted,
    token: str | None,
    start: Callable[[], Gatherer],
    label: str,
    shown: bool | None,
    source: Source,
) -> tuple[Any, Spool[Batch]]:
    spool: Spool[Batch] = Spool(token)
    extra = [name for name in (*wanted.numbers, *wanted.coded) if name not in names]

    def batches() -> Iterable[Batch]:
        for batch in source.batches(union([names, extra])):
            yield batch
            spool.append(Excerpt.whole(batch, wanted) if token else batch)

    return gather_batches(start, label, shown, source.expected_rows(), batches()), spool

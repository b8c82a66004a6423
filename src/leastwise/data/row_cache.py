"""What a pass leaves where the rows are, so that later passes need not parse or encode them again."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any

from leastwise.data.passes import Passes, Starter, merge_gathered
from leastwise.designs.spec import union
from leastwise.runtime.spool import Spool
from leastwise.tables import Batch, Source
from leastwise.tables.excerpt import Excerpt, Wanted
from leastwise.tables.sources.dask import Parts


def new_token() -> str:
    return secrets.token_hex(8)


class RowCache(Parts):
    """Items in the order of the rows: in one spool here, or in one for each of a cluster's partitions."""

    @property
    def spools(self) -> list[Any]:
        return self.values

    def mapped(self, function: Callable[[Any], Iterable[Any]]) -> "RowCache":
        """A new cache, of the items that `function` makes of each of ours."""
        token = new_token()
        return self.map(
            lambda spool: Spool(spool.token and token, chain.from_iterable(map(function, spool)))
        ).persisted()


@dataclass
class Recording(Passes):
    """Each pass also caches the `wanted` columns of its batches, until it `replays`: then passes read those."""

    wanted: Wanted = field(default_factory=Wanted)
    cache: RowCache | None = None
    replays: bool = False

    def gather(self, names: Sequence[str], start: Starter, label: str) -> Any:
        feed = self._feeder(start, label)
        if self.replays and self.cache is not None:
            rows = self.source.rows
            return self.cache.reduce(lambda spool: feed(spool, rows), merge_gathered)
        wanted = self.wanted
        columns = union([names, [name for name in (*wanted.numbers, *wanted.coded) if name not in names]])
        token = None if self.source.in_memory and not self.remote else new_token()

        def record(part: Source) -> tuple[Any, Spool[Batch]]:
            spool: Spool[Batch] = Spool(token)

            def batches() -> Iterable[Batch]:
                for batch in part.batches(columns):
                    yield batch
                    spool.append(Excerpt.whole(batch, wanted) if token else batch)

            return feed(batches(), part.expected_rows()), spool

        both = RowCache.of(self.source, self.client).map(record).persisted()
        self.cache = both.map(itemgetter(1))
        return both.reduce(itemgetter(0), merge_gathered)

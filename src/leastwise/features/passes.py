"""One way to go through a table's rows, here or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from leastwise.runtime.progress import Stage
from leastwise.tables.source import Batch, Source


class Gatherer(ABC):
    """Collects something from rows. The result must not depend on how the rows were batched."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    def finish(self) -> Any:
        """The result. On a cluster, `earlier.merge(later)` combines the results for consecutive rows."""
        return self


@dataclass
class Passes:
    source: Source
    client: Any = None
    progress: bool | None = None

    @property
    def remote(self) -> bool:
        return self.client is not None or self.source.distributed

    def gather(self, names: Sequence[str], start: Callable[[], Gatherer], label: str) -> Any:
        if self.remote:
            from leastwise.tables.sources.dask import reduce_on_cluster

            return reduce_on_cluster(self.source, self.client, partial(_gather, names, start, label, False), _merge)
        return _gather(names, start, label, self.progress, self.source)


def _gather(names: Sequence[str], start: Callable[[], Gatherer], label: str, shown: bool | None, source: Source) -> Any:
    gatherer = start()
    with Stage(shown, label, source.expected_rows(), "rows") as stage:
        for batch in source.batches(names):
            gatherer.add(batch)
            stage.advance(batch.rows)
    return gatherer.finish()


def _merge(earlier: Any, later: Any) -> Any:
    return earlier.merge(later)


def slices(batch: Batch, rows: int) -> list[Batch]:
    if batch.rows <= rows:
        return [batch]
    return [batch.slice(first, min(first + rows, batch.rows)) for first in range(0, batch.rows, rows)]

"""One way to go through a table's rows, here or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from leastwise.runtime.progress import Stage
from leastwise.tables.source import Batch, Source

Sum = TypeVar("Sum")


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

            return reduce_on_cluster(
                self.source, self.client, partial(_gather, names, start, label, False), merge_gathered
            )
        return _gather(names, start, label, self.progress, self.source)

    def on_head(self, names: Sequence[str], task: Callable[[Batch], Sum]) -> Sum:
        """`task` on the table's first rows, run where they are."""
        if not self.source.distributed:
            return task(self.source.head(names))
        from leastwise.tables.sources.dask import on_head

        return on_head(self.source, task)

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Batch], Sum], merge: Callable[[Sum, Sum], Sum], label: str
    ) -> Sum | None:
        """Each batch's summary, merged in row order. `merge` must leave its arguments as they were."""
        return self.gather(names, partial(Reduction, summarise, merge), label).total


class Reduction(Gatherer, Generic[Sum]):
    def __init__(self, summarise: Callable[[Batch], Sum], merge: Callable[[Sum, Sum], Sum]) -> None:
        self.summarise, self.combine = summarise, merge
        self.total: Sum | None = None

    def add(self, batch: Batch) -> None:
        self._include(self.summarise(batch))

    def merge(self, later: "Reduction[Sum]") -> "Reduction[Sum]":
        merged = copy(self)
        merged._include(later.total)
        return merged

    def _include(self, summary: Sum | None) -> None:
        if summary is not None:
            self.total = summary if self.total is None else self.combine(self.total, summary)


def _gather(names: Sequence[str], start: Callable[[], Gatherer], label: str, shown: bool | None, source: Source) -> Any:
    return gather_batches(start, label, shown, source.expected_rows(), source.batches(names))


def gather_batches(
    start: Callable[[], Gatherer], label: str, shown: bool | None, rows: int | None, batches: Iterable[Batch]
) -> Any:
    gatherer = start()
    with Stage(shown, label, rows, "rows") as stage:
        for batch in batches:
            gatherer.add(batch)
            stage.advance(batch.rows)
    return gatherer.finish()


def merge_gathered(earlier: Any, later: Any) -> Any:
    return earlier.merge(later)

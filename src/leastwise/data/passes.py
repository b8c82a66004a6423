"""One way to go through a table's rows, here or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from leastwise.runtime.progress import Stage
from leastwise.tables import Batch, Source
from leastwise.tables.sources.dask import Parts, on_head

Sum = TypeVar("Sum")


class Gatherer(ABC):
    """Collects something from rows. The result must not depend on how the rows were batched."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    def finish(self) -> Any:
        """The result. On a cluster, `earlier.merge(later)` combines the results for consecutive rows."""
        return self


Starter = Callable[[], Gatherer]
"""Makes a new gatherer. On a cluster it is called for each part of the table."""


def merge_gathered(earlier: Any, later: Any) -> Any:
    return earlier.merge(later)


class Findings(dict[Any, Any]):
    """Several results of one pass, such as one for each column. They merge key by key."""

    def merge(self, later: "Findings") -> "Findings":
        return Findings({key: found.merge(later[key]) for key, found in self.items()})


@dataclass
class Passes:
    source: Source
    client: Any = None
    progress: bool | None = None

    @property
    def remote(self) -> bool:
        return self.client is not None or self.source.distributed

    def gather(self, names: Sequence[str], start: Starter, label: str) -> Any:
        """Show every row, with these columns, to a gatherer that `start` makes. `label` is for the progress bar."""
        feed = self._feeder(start, label)
        parts = Parts.of(self.source, self.client)
        return parts.reduce(lambda part: feed(part.batches(names), part.expected_rows()), merge_gathered)

    def _feeder(self, start: Starter, label: str) -> Callable[[Iterable[Batch], int | None], Any]:
        """A function that gathers from one part's batches. It holds no table, so it can be sent to a worker."""
        shown = False if self.remote else self.progress

        def feed(batches: Iterable[Batch], rows: int | None) -> Any:
            gatherer = start()
            with Stage(shown, label, rows, "rows") as stage:
                for batch in batches:
                    gatherer.add(batch)
                    stage.advance(batch.rows)
            return gatherer.finish()

        return feed

    def on_head(self, task: Callable[[Batch], Sum]) -> Sum:
        """`task` on the table's first rows, run where they are."""
        return on_head(self.source, task)

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Batch], Sum], merge: Callable[[Sum, Sum], Sum], label: str
    ) -> Sum | None:
        """Each batch's summary, merged in row order. `merge` must leave its arguments as they were."""
        return self.gather(names, partial(Reduction, summarise, merge), label).total


@dataclass
class Reduction(Gatherer):
    """The batches' summaries, combined into a `total`. A summary of None is skipped."""

    summarise: Callable[[Batch], Any]
    combine: Callable[[Any, Any], Any]
    total: Any = None

    def add(self, batch: Batch) -> None:
        self.total = self._with(self.summarise(batch))

    def merge(self, later: "Reduction") -> "Reduction":
        return replace(self, total=self._with(later.total))

    def _with(self, summary: Any) -> Any:
        if summary is None:
            return self.total
        return summary if self.total is None else self.combine(self.total, summary)

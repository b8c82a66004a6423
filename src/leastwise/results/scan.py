"""A table's moments as a value that can be added to others."""

from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from leastwise.data.moments.levels import joint_types, with_types
from leastwise.data.moments.moments import Moments
from leastwise.data.partition import Partition
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.formula import columns_of, spell
from leastwise.tables.names import similar_names
from leastwise.tables.source import ColumnType


class ScanSettings(msgspec.Struct, frozen=True):
    """How a scan weighed and divided its rows."""

    weighted: bool
    weights: str | None
    """Their column, unless they were a vector."""
    seed: int
    test: float | None
    intercept: bool
    """As the argument was given. The formula may also remove the intercept."""
    rows_read: int
    """Those left out included."""


@dataclass(repr=False, eq=False)
class ScanData:
    """`a + b` is the scan of both tables, with every row in the fold that it had."""

    formula: str
    spec: Spec
    vector_target: bool
    missing: str
    notes: list[str]
    settings: ScanSettings
    partition: Partition
    moments: Moments

    @property
    def rows(self) -> int:
        return int(self.moments.counts.sum())

    @property
    def types(self) -> dict[str, ColumnType]:
        names = [*self.spec.inputs(), *([] if self.vector_target else columns_of(self.spec.targets[0]))]
        return {name: self.moments.encoder.types[name] for name in names}

    def predicts(self, target: Any) -> bool:
        """Whether `target` is this scan's formula, or the name of its target."""
        names = [self.formula, spell(self.spec.outcome)]
        return isinstance(target, str) and bool(similar_names(target, names))

    def __repr__(self) -> str:
        return f"Scan({self.formula!r}, {self.rows:,} rows, {self.moments.encoder.size - 2:,} columns)"

    def __radd__(self, other: Any) -> Self:
        return self if other == 0 else NotImplemented  # lets sum() start

    def __add__(self, other: "ScanData") -> Self:
        if not isinstance(other, ScanData):
            return NotImplemented
        self._check_alike(other)
        labels = list(dict.fromkeys([*self.partition.labels, *other.partition.labels]))
        folds = len(labels) or max(self.partition.folds, other.partition.folds)
        partition = replace(self.partition, folds=folds, labels=labels)
        types = joint_types(self.moments.encoder, other.moments.encoder)
        ours, theirs = (with_types(scan._in_cells(partition), types) for scan in (self, other))
        settings = msgspec.structs.replace(self.settings, rows_read=self.settings.rows_read + other.settings.rows_read)
        notes = list(dict.fromkeys(self.notes + other.notes))
        return replace(self, settings=settings, partition=partition, moments=ours.merge(theirs), notes=notes)

    def _check_alike(self, other: "ScanData") -> None:
        def traits(scan: ScanData) -> dict[str, Any]:
            encoder = scan.moments.encoder
            partition = scan.partition
            return {
                "columns": (list(encoder.plain), encoder.derived, encoder.coded, encoder.targets, encoder.sparse),
                "intercepts": scan.spec.intercept,
                "column types": {name: own.kind for name, own in scan.types.items()},
                "clocks": {name: own.clock for name, own in scan.types.items() if own.kind == "date"},
                "weights": scan.settings.weighted,
                "bases": encoder.evaluator.bases,
                "rules for gaps": scan.spec.gaps,
                "folds": (partition.scheme, partition.has_test, bool(partition.labels) or partition.folds),
            }

        for (name, ours), theirs in zip(traits(self).items(), traits(other).values(), strict=True):
            if ours != theirs:
                raise DataError(
                    f"These scans have different {name}, so they cannot be added. "
                    "Scan the second table with like=first_scan, and no other setting."
                )
        if self.partition.scheme in ("groups", "time"):
            raise DataError(
                "Scans with ByGroup or ByTime folds cannot be added, as each placed its own groups or periods. "
                "Scan the files together, or give fold labels."
            )

    def _in_cells(self, partition: Partition) -> Moments:
        own = self.partition
        moments = self.moments
        places = [partition.labels.index(label) for label in own.labels] or list(range(own.folds))
        if own.has_test:
            places.append(partition.folds)
        gram = np.zeros((partition.cells, *moments.gram.shape[1:]))
        counts = np.zeros(partition.cells, dtype=np.int64)
        gram[places] = moments.gram
        counts[places] = moments.counts
        return Moments(moments.encoder, moments.shift, gram, counts)


def rows_read(moments: Moments) -> int:
    left_out = moments.encoder.left_out
    return int(moments.counts.sum()) + sum(left_out[reason] for reason in ("time", "weight", "target", "gaps"))

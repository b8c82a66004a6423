"""How each column of a table is understood, from one pass over it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import DataError
from leastwise.tables.kinds.columns import spell_values
from leastwise.tables.options import quoted
from leastwise.tables.source import Batch, Kind, Source, count_codes

COUNTED_LEVELS = 10_000
"""Levels of one column beyond which no more are told apart, so that memory stays bounded."""
_SCHEMA = {
    "column": pl.String,
    "kind": pl.String,
    "gaps": pl.Int64,
    "levels": pl.Int64,
    "values": pl.String,
    "problem": pl.String,
}


@dataclass
class _Summary:
    name: str
    kind: Kind
    gaps: int = 0
    low: float = np.nan
    high: float = np.nan
    counts: Counter[str] = field(default_factory=Counter)
    labels: dict[str, str] = field(default_factory=dict)
    more: bool = False
    problem: str | None = None

    def add(self, batch: Batch) -> None:
        if self.kind != "category":
            values = batch.numbers(self.name)
            self.gaps += int(np.isnan(values).sum())
            self.low, self.high = np.fmin.reduce(values, initial=self.low), np.fmax.reduce(values, initial=self.high)
            return
        codes, labels, keys = batch.codes(self.name)
        self.gaps += int((codes < 0).sum())
        for label, key, count in zip(labels, keys, count_codes(codes).tolist(), strict=False):
            if count and (key in self.counts or len(self.counts) < COUNTED_LEVELS):
                self.counts[key] += count
                self.labels.setdefault(key, label)
            elif count:
                self.more = True

    def _values(self) -> str:
        if self.kind == "category":
            commonest = sorted(self.counts, key=lambda key: (-self.counts[key], key))[:5]
            shown = ", ".join(quoted(self.labels[key])[1:-1] for key in commonest)
            if self.more:
                return f"{shown}, ... (over {COUNTED_LEVELS:,})"
            return f"{shown}, ..." if len(self.counts) > 5 else shown
        ends = np.array([self.low, self.high])
        spelt = [f"{end:.10g}" for end in ends] if self.kind == "number" else spell_values(ends, self.kind)
        return "" if np.isnan(self.low) else " to ".join(dict.fromkeys(spelt))

    def row(self) -> tuple[Any, ...]:
        if self.problem:
            return self.name, "unreadable", None, None, "", self.problem
        levels = len(self.counts) if self.kind == "category" else None
        return self.name, self.kind, self.gaps, levels, self._values(), None


def describe(source: Source, also: Callable[[Batch], None] | None = None) -> pl.DataFrame:
    """A row for each `column`: its `kind`, `gaps`, number of `levels`, and range or commonest levels as `values`.

    A column that cannot be read has the kind "unreadable", and the reason as its `problem`.
    `also` is shown each batch.
    """
    summaries = [_Summary(name, source.types[name].kind) for name in source.names]
    for batch in source.batches(source.names):
        if also is not None:
            also(batch)
        for summary in summaries:
            try:
                if summary.problem is None:
                    summary.add(batch)
            except DataError as error:
                summary.problem = str(error)
    return pl.DataFrame([summary.row() for summary in summaries], _SCHEMA, orient="row")

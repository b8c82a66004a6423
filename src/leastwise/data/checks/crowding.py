"""Refuse a term with too many levels by counting them, which is far quicker than giving each a column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from leastwise.data.checks.sketch import DistinctCount
from leastwise.data.draw import scramble
from leastwise.data.passes import Gatherer, Passes, Starter
from leastwise.designs.encoder import MAX_LEVELS, Encoder, too_many_levels
from leastwise.designs.levels import factor_codes
from leastwise.designs.selector import Selector
from leastwise.designs.spec import categories
from leastwise.formula.terms import Category, Column, Factor, Term
from leastwise.tables import Batch

SHARE = 20
"""A term that passes one part in this many of the limit has its levels counted before the work goes on."""
MARGIN = 1.05
"""An estimate must pass the limit by this factor. Nearer the limit, the encoder refuses as it numbers the levels."""


@dataclass
class _Count(Gatherer):
    """Counts each term's levels by their hashes, until one has over `limit`. It calls `crowded` with that term.

    With no `selector`, the count is rough: it takes in rows that are not used, and skips batches with few levels.
    """

    encoder: Encoder
    selector: Selector | None
    limit: int
    crowded: Callable[[Term], None]

    def __post_init__(self) -> None:
        self.found = dict.fromkeys(self.encoder.coded, DistinctCount(np.empty(0, np.uint64)))

    def add(self, batch: Batch) -> None:
        used = None if self.selector is None else self.selector.select(batch).used
        for term, earlier in self.found.items():
            factors = [self._hashes(factor, batch) for factor in categories(term)]
            if self.selector is None and prod(len(hashes) for _, hashes in factors) < self.limit // 100:
                continue
            joint = np.zeros(batch.rows, np.uint64)
            for codes, hashes in factors:
                joint = scramble(joint + hashes[codes])
            self.found[term] = sketch = earlier.merge(DistinctCount(joint if used is None else joint[used]))
            if sketch.distinct > self.limit * (1 if sketch.is_exact else MARGIN):
                self.crowded(term)
                self.found = {}
                return

    def _hashes(self, factor: Factor, batch: Batch) -> tuple[np.ndarray | slice, np.ndarray]:
        """An index and hashes, such that `hashes[index]` has each row's level. A number's bits are its hash."""
        match factor:
            case Category(Column(name)) if self.encoder.types[name].kind != "category":
                return slice(None), (batch.numbers(name) + 0.0).view(np.uint64)
        codes, _, keys = factor_codes(factor, batch, self.encoder.evaluator)
        return codes, np.fromiter(map(hash, [*keys, None]), np.int64).view(np.uint64)


def _refuse(term: Term) -> None:
    raise too_many_levels(term)


@dataclass
class LevelCheck:
    """Watches a pass in this process. On a cluster, far fewer levels are already too many for the moments."""

    passes: Passes
    encoder: Encoder
    selector: Selector

    def __post_init__(self) -> None:
        rows = self.passes.source.expected_rows()
        possible = self.encoder.coded and not self.passes.remote and (rows is None or rows > MAX_LEVELS // 2)
        self.names = self.selector.columns if possible else []

    def starter(self) -> Starter:
        return partial(_Count, self.encoder, None, MAX_LEVELS // SHARE, self._count)

    def _count(self, _term: Term) -> None:
        start = partial(_Count, self.encoder, self.selector, MAX_LEVELS, _refuse)
        self.passes.gather(self.names, start, "Counting levels")
        self.names = []

    def overturned_by(self, found: _Count) -> bool:
        return False

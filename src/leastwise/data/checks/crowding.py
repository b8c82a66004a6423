"""Refuse a term with too many levels by counting them, which is far quicker than giving each a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from leastwise.data.checks.identifiers import sorted_distinct
from leastwise.data.draw import scramble
from leastwise.data.passes import Gatherer, Passes
from leastwise.designs.encoder import MAX_LEVELS, Encoder, too_many_levels
from leastwise.designs.levels import factor_codes
from leastwise.designs.selector import Selector
from leastwise.designs.spec import categories
from leastwise.formula.terms import Category, Column, Factor, Term
from leastwise.tables.source import Batch

SHARE = 20
"""A term that passes one part in this many of the limit has its levels counted before the work goes on."""


@dataclass
class _Count(Gatherer):
    """The distinct levels of each term, by their hashes. It calls `crowded` with a term that has over `limit`."""

    encoder: Encoder
    selector: Selector | None
    limit: int
    crowded: Callable[[Term], None]

    def __post_init__(self) -> None:
        self.found: dict[Term, list[np.ndarray]] = {term: [] for term in self.encoder.coded}

    def add(self, batch: Batch) -> None:
        used = None if self.selector is None else self.selector.select(batch).used
        for term, found in list(self.found.items()):
            factors = [self._hashes(factor, batch) for factor in categories(term)]
            if self.selector is None and prod(len(hashes) for _, hashes in factors) < self.limit // 100:
                continue
            joint = np.zeros(batch.rows, np.uint64)
            for codes, hashes in factors:
                joint = scramble(joint) + hashes[codes]
            found.append(sorted_distinct(joint if used is None else joint[used]))
            if sum(map(len, found)) > max(self.limit, 1.25 * len(found[0]) * (len(found) > 1)):
                self._settle(term)

    def _settle(self, term: Term) -> None:
        found = self.found.get(term, [])
        found[:] = [sorted_distinct(np.concatenate(found))] if found else []
        if found and len(found[0]) > self.limit:
            self.crowded(term)

    def finish(self) -> None:
        for term in list(self.found):
            self._settle(term)

    def _hashes(self, factor: Factor, batch: Batch) -> tuple[np.ndarray | slice, np.ndarray]:
        """Each row's place among some hashes, and those. Spelling out numbers as labels would take most of the time."""
        match factor:
            case Category(Column(name)) if self.encoder.types[name].kind != "category":
                return slice(None), (batch.numbers(name) + 0.0).view(np.uint64)
        codes, _, keys = factor_codes(factor, batch, self.encoder.evaluator)
        return codes, np.fromiter(map(hash, [*keys, None]), np.int64).view(np.uint64)


def _refuse(term: Term) -> None:
    raise too_many_levels(term)


class LevelCheck:
    """Watches a pass in this process. On a cluster, far fewer levels are already too many for the moments."""

    def __init__(self, passes: Passes, encoder: Encoder, selector: Selector) -> None:
        self.passes, self.encoder, self.selector = passes, encoder, selector
        rows = passes.source.expected_rows()
        possible = encoder.coded and not passes.remote and (rows is None or rows > MAX_LEVELS // 2)
        self.names: Sequence[str] = selector.columns if possible else []
        self._watch: _Count | None = None

    def starter(self) -> Callable[[], Gatherer]:
        self._watch = watch = _Count(self.encoder, None, MAX_LEVELS // SHARE, self._count)
        return lambda: watch

    def _count(self, _term: Term) -> None:
        if self.names and self._watch is not None:
            start = partial(_Count, self.encoder, self.selector, MAX_LEVELS, _refuse)
            self.passes.gather(self.names, start, "Counting levels")
            self.names, self._watch.found = [], {}

    def overturned_by(self, found: None) -> bool:
        return False

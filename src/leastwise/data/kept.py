"""Some thousands of the fitted rows, kept as the main pass goes by, for intervals, checks and effects.

An even `Draw` keeps the share of the rows that there is room for, which falls as more are seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.data.checks.comparisons import compared_levels
from leastwise.data.draw import Draw
from leastwise.designs.blocks import Block
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Column
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import ColumnType
from leastwise.tables.excerpt import Excerpt, Wanted

MOST_ROWS, LEAST_ROWS = 32_000, 1_000
MOST_NUMBERS = 1 << 19
FOR_EVENTS = 4
"""Times as many are kept of counts and classes, where a row says less, and the fit costs more."""
CHECKED_ROWS = 4_000
"""Intervals and checks, which every fit pays for, take no more."""
EVENLY = Draw(even=True)


class KeptRows(NamedTuple):
    table: Excerpt
    positions: Ints
    cells: Ints
    weights: Floats

    def take(self, rows: Ints) -> "KeptRows":
        return KeptRows(self.table.take(rows), self.positions[rows], self.cells[rows], self.weights[rows])


def wanted_columns(specs: Sequence[Spec], types: Mapping[str, ColumnType], plain: Sequence[str]) -> Wanted:
    """The columns that evaluating these specs reads, by whether as numbers, levels or dates."""
    factors = tuple(factor for spec in specs for term in (spec.factors, *spec.absorbed) for factor in term)
    nodes = (*factors, *(target for spec in specs for target in spec.targets))
    names = dict.fromkeys(name for node in nodes for name in columns_of(node))
    coded = {name for name, _ in compared_levels(nodes, types)}
    coded.update(f.expression.name for f in factors if isinstance(f, Category) and isinstance(f.expression, Column))
    return Wanted(
        [name for name in names if types[name].kind != "category"],
        [name for name in names if name in coded or types[name].kind == "category"],
        [name for name in names if types[name].kind == "date"],
        plain,
    )


@dataclass(frozen=True)
class Reservoir:
    """The rows sampled so far in a pass. Adding a batch gives a new reservoir."""

    wanted: Wanted
    room: int
    checked: int
    seen: int = 0
    pieces: tuple[KeptRows, ...] = ()

    @classmethod
    def of(cls, specs: Sequence[Spec], types: Mapping[str, ColumnType], selector: Selector) -> "Reservoir":
        wanted = wanted_columns(specs, types, selector.plain)
        width = len({*wanted.numbers, *wanted.coded}) + len(wanted.plain)
        room = min(MOST_ROWS, max(MOST_NUMBERS // width, LEAST_ROWS))
        checked = min(max(room // 2, LEAST_ROWS), CHECKED_ROWS)
        return cls(wanted, room if specs[0].family.has_dispersion else FOR_EVENTS * room, checked)

    def with_block(self, block: Block, selector: Selector, borrows: bool = False) -> "Reservoir":
        """With the winners among a block's fitted rows. If it `borrows`, a matrix that is kept whole is not copied."""
        batch = block.batch
        cells, weights, _, _ = block.rows
        fitted = selector.fitted(cells)
        seen = self.seen + int(np.count_nonzero(fitted))
        rows = np.flatnonzero(fitted & EVENLY.by_chance(batch.positions(), self.room / max(seen, 1)))
        table = Excerpt.of(batch, rows, self.wanted, borrows)
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        return self._with(seen, KeptRows(table, batch.start + rows, cells[rows], weights))

    def merge(self, later: "Reservoir") -> "Reservoir":
        return self._with(self.seen + later.seen, *later.pieces)

    def _with(self, seen: int, *pieces: KeptRows) -> "Reservoir":
        grown = replace(self, seen=seen, pieces=self.pieces + pieces)
        crowded = sum(len(piece.cells) for piece in grown.pieces) > 3 * self.room
        return replace(grown, pieces=(grown.rows(),)) if crowded else grown

    def rows(self) -> KeptRows:
        """The winners among all the rows seen. Earlier pieces were drawn at a higher chance, so they are thinned."""
        return self.pieces[0] if len(self.pieces) == 1 else self._thinned(self.room)

    def checked_rows(self) -> KeptRows:
        return self.rows() if self.seen <= self.checked else self._thinned(self.checked)

    def _thinned(self, room: int) -> KeptRows:
        chance = room / max(self.seen, 1)
        thinned = (piece.take(np.flatnonzero(EVENLY.by_chance(piece.positions, chance))) for piece in self.pieces)
        tables, *vectors = zip(*thinned, strict=True)
        return KeptRows(Excerpt.joined(tables), *map(np.concatenate, vectors))

"""Batches become blocks of raw columns. Categories stay integer codes, and the user's numbers stay where they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.designs.encoder import Encoder, GapOwner, widened
from leastwise.designs.evaluator import infinite_value
from leastwise.designs.levels import Levels, term_levels
from leastwise.designs.selector import Selected, Selector, not_finite
from leastwise.designs.spec import categories, numerics, plain_name
from leastwise.formula.terms import Term, Value
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import Double, Reals, rounded
from leastwise.tables.source import Batch, slices

BLOCK_NUMBERS = 1 << 22


@dataclass
class Block:
    batch: Batch
    rows: Selected
    dense: list[np.ndarray]
    """The dense columns side by side, as matrices of any strides with NaN for gaps. Nothing is copied or shifted."""
    dense_low: list[np.ndarray | None]
    """In an exact block, what rounding took from each matrix."""
    coded: Ints
    """int32 raw columns, one row for each column of each term with categories."""
    coded_values: Floats
    """The values for the first rows of `coded`. The rest are 1."""
    scattered: tuple[Ints, Ints, Floats]
    """A sparse matrix's entries and the gap indicators, in CSR form. The row pointer is empty if there are none."""

    @property
    def sparse(self) -> tuple[np.ndarray, ...]:
        return self.coded, self.coded_values, *self.scattered


def encode(
    encoder: Encoder, batch: Batch, selector: Selector, trust_plain: bool, exact: bool = False
) -> Iterator[Block]:
    """`trust_plain` skips the search of plain dense columns for gaps and infinities, which then reach the sums."""
    trust_plain &= not encoder.sparse
    made = encoder.one + 1 + sum(encoder.coded.values()) - (len(encoder.plain) if trust_plain else 0)
    for part in slices(batch, max(4096, BLOCK_NUMBERS // made)):
        yield _BlockBuilder(encoder, part, selector, trust_plain, exact).block()


@dataclass
class _BlockBuilder:
    encoder: Encoder
    batch: Batch
    selector: Selector
    trust_plain: bool
    exact: bool

    def __post_init__(self) -> None:
        self.rows = self.selector.select(self.batch, self.trust_plain)
        self.gaps: list[tuple[Ints, Ints]] = []
        """Rows, and the raw columns of their gap indicators."""

    def block(self) -> Block:
        encoder = self.encoder
        rows = self.rows
        encoder.left_out.update(rows.left_out)
        if rows.weights is not None:
            encoder.log_weights += float(np.log(rows.weights[self._fitted]).sum())
        dense, matrix = self._plain()
        low: list[np.ndarray | None] = [None] * len(dense)
        made = [self._numbers(term, first) for term, first in encoder.derived.items()]
        for offset in encoder.offsets:  # so that an error names it alone
            term = (Value(offset),)
            encoder.evaluator.columns(term, self.batch, rows.used, self.selector.locate)
        if (stacked := self.batch.stacked(self.selector.targets)) is not None:
            made.append(stacked.T)
        else:
            made += [self._target((Value(target),), column) for target, column in encoder.targets.items()]
        for values in made:
            dense.append(rounded(values).T)
            low.append(values.low.T if isinstance(values, Double) else None)
        coded, coded_values = self._coded()
        for place, name in enumerate(encoder.numbers, len(encoder.plain)):
            encoder.widen(place, self.batch.numbers(name)[self._fitted])
        for outcome, ends in encoder.target_ranges.items():
            ends[:] = widened(ends, encoder.evaluator.evaluate(outcome, self.batch)[self._fitted])
        return Block(self.batch, rows, dense, low, coded, coded_values, self._scattered(matrix))

    @cached_property
    def _fitted(self) -> Bools | slice:
        everything = self.rows.used is None and self.selector.assignment.test_cell is None
        return slice(None) if everything else self.selector.fitted(self.rows.cells)

    def _numbers(self, term: Term, owner: GapOwner) -> Reals:
        values, missing = self.encoder.evaluator.columns(
            term, self.batch, self.rows.used, self.selector.locate, self.exact
        )
        if missing is not None and len(found := np.flatnonzero(missing)):
            self.gaps.append((found, np.full(len(found), self.encoder.gap_column(owner, len(found)))))
        return values

    def _target(self, term: Term, column: int) -> Reals:
        if (name := plain_name(term)) is not None and np.isfinite(values := self.batch.numbers(name)).all():
            return values[None]
        return self._numbers(term, column)

    def _coded(self) -> tuple[Ints, Floats]:
        encoder = self.encoder
        batch = self.batch
        valued = [term for term in encoder.coded if numerics(term)]
        coded = np.empty((sum(encoder.coded.values()), batch.rows), dtype=np.int32)
        values = np.empty((sum(encoder.coded[term] for term in valued), batch.rows))
        found: dict[Term, tuple[Levels, Ints]] = {}
        place = 0
        for term in dict.fromkeys([*valued, *encoder.coded]):
            count = encoder.coded[term]
            factors = categories(term)
            if factors not in found:
                levels = term_levels(factors, batch, encoder.evaluator)
                found[factors] = levels, levels.occurring(self.rows.used)
            levels, occurring = found[factors]
            encoder.level_columns(term, levels, occurring).take(levels.codes, out=coded[place], mode="wrap")
            coded[place + 1 : place + count] = coded[place] + np.arange(1, count, dtype=np.int32)[:, None]
            if term != factors:
                values[place : place + count] = np.nan_to_num(rounded(self._numbers(term, term)))
            place += count
        return coded, values

    def _plain(self) -> tuple[list[np.ndarray], Any]:
        """The plain columns as dense matrices, or as one sparse matrix."""
        names = self.encoder.plain
        batch = self.batch
        if not len(names):
            return [], None
        matrix = batch.matrix(names)
        pieces = [batch.numbers(name)[:, None] for name in names] if matrix is None else [matrix]
        if not self.trust_plain:
            for first, piece in enumerate(pieces):
                self._mark_gaps(piece, first)
        if not self.encoder.sparse:
            return pieces, None
        if (bad := ~np.isfinite(matrix.data)).any():
            matrix = matrix.copy()
            matrix.data[bad] = 0.0
        fitted = matrix if isinstance(self._fitted, slice) else matrix[self._fitted]
        np.fmin.at(self.encoder.ranges[0], fitted.indices, fitted.data)
        np.fmax.at(self.encoder.ranges[1], fitted.indices, fitted.data)
        self.encoder.widen(slice(len(names)), np.zeros((1, 1)))
        return [], matrix

    def _mark_gaps(self, piece: Any, first: int) -> None:
        """In a matrix of the plain columns from `first` on, NaN is a gap and infinity an error."""
        encoder = self.encoder
        at, columns, values = not_finite(piece)
        if self.rows.used is not None:
            kept = self.rows.used[at]
            at = at[kept]
            columns = columns[kept]
            values = values[kept]
        if not len(at):
            return
        if (infinite := np.isinf(values)).any():
            entry = infinite.argmax()
            where = self.selector.locate(self.batch.start + int(at[entry]))
            raise infinite_value(encoder.plain[first + columns[entry]], where)
        counts = enumerate(np.bincount(columns).tolist(), encoder.first_plain + first)
        indicators = [encoder.gap_column(column, count) if count else 0 for column, count in counts]
        self.gaps.append((at, np.array(indicators)[columns]))

    def _scattered(self, matrix: Any) -> tuple[Ints, Ints, Floats]:
        rows = self.batch.rows
        entries = [(at, columns, np.ones(len(at))) for at, columns in self.gaps]
        if matrix is not None:
            raw = np.add(matrix.indices, self.encoder.first_plain, dtype=np.int32)
            if not entries:
                return matrix.indptr.astype(np.int64), raw, np.require(matrix.data, np.float64, ["C", "W"])
            entries.append((np.repeat(np.arange(rows), np.diff(matrix.indptr)), raw, matrix.data))
        if not entries:
            return np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        at, columns, values = (np.concatenate(parts) for parts in zip(*entries, strict=True))
        order = np.argsort(at, kind="stable")
        pointer = np.append(0, np.cumsum(np.bincount(at, minlength=rows)))
        return pointer, columns[order].astype(np.int32), values[order]

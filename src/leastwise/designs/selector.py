"""Which rows take part, with what weight, and in which cell."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from leastwise.designs.evaluator import Locate
from leastwise.designs.expressions import outcome_values
from leastwise.designs.spec import GapPolicy, Spec, number_inputs, union
from leastwise.errors import DataError
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Outcome, walk
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.source import Batch, ColumnType


class Assignment(Protocol):
    """Puts each row in a cell. A validation split is a set of cells to train on and a set to test on."""

    @property
    def cells(self) -> int: ...

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def test_cell(self) -> int | None:
        """The cell that takes no part in fitting or choosing."""

    def assign(self, batch: Batch) -> Ints:
        """A new int32 array, with -1 for a row that belongs nowhere."""


class Selected(NamedTuple):
    cells: Ints
    """-1 for a row that is left out."""
    weights: Floats | None
    used: Bools | None
    """None when every row is."""
    left_out: Counter[str]


def not_finite(matrix: Any) -> tuple[Ints, Ints, Floats]:
    """The row, column and value of each NaN or infinity in a dense or CSR matrix."""
    if isinstance(matrix, np.ndarray):
        rows, columns = np.divmod(np.flatnonzero(~np.isfinite(matrix)), matrix.shape[1])
        return rows, columns, matrix[rows, columns]
    entries = np.flatnonzero(~np.isfinite(matrix.data))
    return np.searchsorted(matrix.indptr, entries, side="right") - 1, matrix.indices[entries], matrix.data[entries]


class OneCell:
    cells = 1
    columns = ()
    test_cell = None

    def assign(self, batch: Batch) -> Ints:
        return np.zeros(batch.rows, dtype=np.int32)


@dataclass(frozen=True)
class Selector:
    assignment: Assignment
    weights: str | None
    targets: Sequence[str]
    plain: Sequence[str]
    numbers: Sequence[str]
    """Other columns used as numbers."""
    categories: Sequence[str]
    policy: GapPolicy
    locate: Locate
    outcomes: Sequence[tuple[Outcome, ColumnType]] = ()
    """Targets of classes."""
    copies: Bools | None = None
    """By position, the rows that are left out as copies of earlier ones."""
    further: Sequence[str] = ()
    """Columns that are only read, for the kept rows."""

    @classmethod
    def of(
        cls, specs: Sequence[Spec], types: Mapping[str, ColumnType], weights: str | None, locate: Locate
    ) -> "Selector":
        """For the columns of these specs, which share a gap policy. Every row is in one cell."""
        factors = [factor for spec in specs for factor in spec.factors]
        numbers = dict.fromkeys(number_inputs([f for f in factors if not isinstance(f, Category)], types))
        expressions = [target for spec in specs for target in spec.targets]
        targets = dict.fromkeys(number_inputs(expressions, types))
        others = dict.fromkeys(name for name in columns_of(factors) if name not in numbers)
        others |= dict.fromkeys(name for name in columns_of(expressions) if name not in targets)
        plain = union([spec.plain for spec in specs])
        nodes = dict.fromkeys(walk(expressions) if others else ())
        outcomes = [(node, types[node.name]) for node in nodes if isinstance(node, Outcome)]
        return cls(
            OneCell(), weights, list(targets), plain, list(numbers), list(others), specs[0].gaps, locate, outcomes
        )

    @cached_property
    def columns(self) -> Sequence[str]:
        weights = [] if self.weights is None else [self.weights]
        others = [self.numbers, self.categories, self.targets, weights, self.assignment.columns, self.further]
        return union([self.plain, *others])

    def select(self, batch: Batch, trust_plain: bool = False) -> Selected:
        """`trust_plain` skips the search for gaps in plain columns, for callers that would notice them anyway."""
        cells = self.assignment.assign(batch)
        left_out: Counter[str] = Counter()
        if self.assignment.columns and (unplaced := int(np.count_nonzero(cells < 0))):
            left_out["time"] = unplaced

        def leave_out(rows: Bools, *reasons: str) -> None:
            if rows.any():
                left_out.update(dict.fromkeys(reasons, int(np.count_nonzero(cells[rows] >= 0))))
                cells[rows] = -1

        def meet_gaps(name: str, gaps: Bools, *reasons: str) -> None:
            if self.policy == "error" and (found := gaps & (cells >= 0)).any():
                where = self.locate(batch.start + int(found.argmax()))
                raise DataError(
                    f'Column {name!r} has a gap at {where}, and missing is "error". Fill it, or use "fill" or "drop".'
                )
            leave_out(gaps, *reasons)

        if self.copies is not None:
            leave_out(self.copies[batch.start : batch.start + batch.rows])
        weights = None
        if self.weights is not None:
            weights = self._weights(self.weights, batch)
            leave_out(weights == 0, "weight")
        if batch.stacked(self.targets) is None:
            for name in self.targets:
                meet_gaps(name, np.isnan(batch.numbers(name)), "target")
        for outcome, type in self.outcomes:
            meet_gaps(outcome.name, np.isnan(outcome_values(outcome, type, batch)), "target")
        if self.policy != "fill":
            for name, gaps in self._gaps(batch, trust_plain):
                meet_gaps(name, gaps, "gaps", f"gaps in {name}")
        return Selected(cells, weights, cells >= 0 if cells.min(initial=0) < 0 else None, left_out)

    def fitted(self, cells: Ints) -> Bools:
        test_cell = self.assignment.test_cell
        return cells >= 0 if test_cell is None else (cells >= 0) & (cells != test_cell)

    def _weights(self, name: str, batch: Batch) -> Floats:
        weights = np.array(batch.numbers(name))
        bad = ~(np.isfinite(weights) & (weights >= 0))
        if bad.any():
            row = int(bad.argmax())
            found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
            raise DataError(
                f"The weight at {self.locate(batch.start + row)} is {found}. "
                "Weights must be finite and not negative; use 0 to leave a row out."
            )
        return weights

    def _gaps(self, batch: Batch, trust_plain: bool) -> Iterator[tuple[str, Bools]]:
        names = self.numbers
        if not trust_plain and len(self.plain):
            matrix = batch.matrix(self.plain)
            if matrix is None or self.policy == "error":
                names = [*self.plain, *names]
            else:
                rows, _, values = not_finite(matrix)
                yield "the array", np.bincount(rows[np.isnan(values)], minlength=batch.rows) > 0
        for name in names:
            yield name, np.isnan(batch.numbers(name))
        if self.policy != "drop_numbers":
            for name in self.categories:
                yield name, batch.codes(name).codes < 0

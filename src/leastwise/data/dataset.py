"""One table's rows, read once into cells, and ready for any number of specs and methods."""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.data.held import HeldRows
from leastwise.data.held_out import kept_selector
from leastwise.data.kept import KeptRows
from leastwise.data.moments.gather import refine
from leastwise.data.moments.moments import Moments
from leastwise.data.partition import Partition, Split, membership
from leastwise.data.passes import Passes
from leastwise.data.storage import Need, collect
from leastwise.data.survey import highest_degrees, place_axes, survey
from leastwise.designs.encoder import Encoder
from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.linear import Linear, Stack
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec, union
from leastwise.errors import DataError
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.threads import in_parallel, quiet_blas
from leastwise.tables.source import Batch, slices

SLICE_NUMBERS = 1 << 17


@dataclass
class FittedRows:
    """A slice of the table, as `Dataset.reduce` hands it to a function."""

    batch: Batch
    cells: Ints
    used: Bools
    """The rows that are fitted."""
    weights: Floats
    """0 on the other rows."""
    selector: Selector
    evaluator: Evaluator

    @property
    def weighted(self) -> bool:
        return self.selector.weights is not None

    def evaluate(self, expression: Expression) -> Floats:
        return self.evaluator.evaluate(expression, self.batch)

    def offsets(self, spec: Spec) -> Floats:
        return self.evaluate(spec.offset) if spec.offset else np.zeros(self.batch.rows)

    def apply(self, function: Linear | Stack, rows: Bools | None = None) -> Floats:
        """Its values on every row. They mean something only on the `rows`, which by default are the used ones."""
        return function.apply(self.batch, self.evaluator, self.selector.locate, self.used if rows is None else rows)

    def eta(self, function: Linear | Stack, spec: Spec) -> Floats:
        """With any offset."""
        return self.apply(function) + self.offsets(spec) if spec.offset else self.apply(function)


Sums = tuple[Any, ...]


class Dataset:
    """The stored cells of one table and their splits. `rows` says how to read the table again; a scan has none."""

    def __init__(
        self, storage: Moments | HeldRows, partition: Partition, rows: tuple[Passes, Selector] | None = None
    ) -> None:
        self.storage = storage
        self.encoder = storage.encoder
        self.partition = partition
        self._rows = rows
        self.fitted = partition.fitted(storage.counts)
        self.splits = partition.splits(storage.counts)
        self.has_rows = rows is not None
        self.streamed = rows is not None and not rows[0].source.in_memory
        self.progress = rows[0].progress if rows else None
        self.lacked_digits = False
        """Refinement was asked for, and there were no rows to do it with."""
        self._refined: Moments | None = None
        if isinstance(storage, Moments) and self.fitted:
            storage.remember(self.fitted)

    def rows(self, purpose: str) -> tuple[Passes, Selector]:
        if self._rows is None:
            raise DataError(f"{purpose} needs the rows, and a scan holds only their moments. Fit on the data itself.")
        return self._rows

    @property
    def selector(self) -> Selector:
        return self.rows("This")[1]

    @cached_property
    def kept(self) -> KeptRows | None:
        reservoir = self.storage.reservoir
        return reservoir.checked_rows() if reservoir and self.has_rows else None

    @property
    def rows_fitted(self) -> int:
        return int(self.storage.counts[list(self.fitted)].sum())

    @property
    def keeps_all(self) -> bool:
        return self.kept is not None and self.kept.table.rows == self.rows_fitted

    def kept_rows(self) -> FittedRows | None:
        """The kept rows, in the form that `reduce` hands to its function. Nothing is read again."""
        if (kept := self.kept) is None:
            return None
        selector = kept_selector(kept, self.selector)
        used = np.ones(kept.table.rows, dtype=bool)
        return FittedRows(kept.table, kept.cells, used, kept.weights, selector, self.encoder.evaluator)

    def quiet_blas(self) -> AbstractContextManager[object]:
        return quiet_blas(self.storage.work())

    def target_sums(self, target: Expression, cell_sets: Sequence[Sequence[int]]) -> Floats:
        """For each set of cells, the sums of w, w y and w y^2 as three rows, where y is the shifted target."""
        return _of_cells(self.storage.target_sums(self.encoder.targets[target]), cell_sets)

    def baseline(self, target: Expression, splits: Sequence[Split]) -> Floats:
        """For each split, the held-out sum of squares of predicting its training mean."""
        return mean_losses(self.storage.target_sums(self.encoder.targets[target]), splits)

    def tested_rows(self, splits: Sequence[Split]) -> int | None:
        """How many rows these splits hold out. None with no splits."""
        return int(self.storage.counts[list({cell for split in splits for cell in split.test})].sum()) or None

    def refined(self) -> Moments | HeldRows:
        """The storage with the most digits that can be had: moments are summed again in double-double."""
        if isinstance(self.storage, HeldRows):
            return self.storage
        if self._rows is None:
            self.lacked_digits = True
            return self.storage
        if self._refined is None:
            self._refined = refine(*self._rows, self.storage)
            self._refined.remember(self.fitted)
        return self._refined

    def repartitioned(self, partition: Partition, rebased: Spec | None = None) -> "Dataset":
        """The rows read again into other cells. A `rebased` spec gets polynomial bases placed on its fitted rows."""
        passes, selector = self.rows("Refitting")
        selector = replace(selector, assignment=partition)
        encoder = self.encoder.fresh()
        if rebased is not None:
            degrees = highest_degrees([rebased])
            old = encoder.evaluator
            axes = place_axes(survey(passes, list(degrees), selector, old), degrees, not rebased.intercept)
            evaluator = Evaluator(old.types, old.functions, Bases(axes, old.bases.knots))
            encoder = Encoder([rebased], evaluator, encoder.sparse)
        reservoir = self.storage.reservoir and replace(self.storage.reservoir, seen=0, pieces=())
        need: Need = "rows" if isinstance(self.storage, HeldRows) else "moments"
        storage = collect(passes, encoder, selector, need, reservoir)
        return Dataset(storage, partition, (passes, selector))

    def reduce(
        self,
        function: Callable[[FittedRows], Sums],
        purpose: str,
        width: int,
        extra: Sequence[str] = (),
        slice_rows: int | None = None,
        test_rows: bool = False,
    ) -> Sums:
        """Another pass, on threads or Dask workers: the sum over slices of rows of each value that `function` gives.

        It works with about `width` numbers a row, and may read the `extra` columns. One with large results asks for
        long `slice_rows`. Slices are added in order, so the number of threads changes no bit. With `test_rows`, the
        rows that are used are those of the test fraction.
        """
        passes, selector = self.rows(purpose)
        evaluator = self.encoder.evaluator
        trust_plain = not self.encoder.left_out["gaps"]
        # Wide results make each slice's own sums costly, so slices grow with them, and fewer are held at once.
        at_once = 4 if slice_rows else 64 if width < 512 else 8
        rows = slice_rows or max(SLICE_NUMBERS // width, min(2 * width, 1024), 256)

        # These two may be sent to workers, so they do not refer to `self`.
        def on_slice(batch: Batch) -> Sums | None:
            cells, weights, _, _ = selector.select(batch, trust_plain)
            used = cells == selector.assignment.test_cell if test_rows else selector.fitted(cells)
            if not used.any():
                return None
            weights = used.astype(np.float64) if weights is None else weights * used
            return function(FittedRows(batch, cells, used, weights, selector, evaluator))

        def on_batch(batch: Batch) -> Sums | None:
            parts = slices(batch, rows)
            work = batch.rows * width * (width + 50)
            total = None
            for first in range(0, len(parts), at_once):
                for sums in filter(None, in_parallel(on_slice, parts[first : first + at_once], work)):
                    total = tuple(map(operator.iadd, total, sums)) if total else sums
            return total

        columns = union([selector.columns, self.encoder.absorbed, extra])
        return passes.reduce(columns, on_batch, lambda *both: tuple(map(operator.add, *both)), purpose) or ()


def _of_cells(by_cell: Floats, cell_sets: Sequence[Sequence[int]]) -> Floats:
    return by_cell @ membership(by_cell.shape[1], cell_sets)


def mean_losses(by_cell: Floats, splits: Sequence[Split]) -> Floats:
    """Each split's held-out sum of squares about its training mean, from each cell's sums of w, w y and w y^2."""
    weight, total, squares = _of_cells(by_cell, [split.test for split in splits])
    train_weight, train_total, _ = _of_cells(by_cell, [split.train for split in splits])
    mean = train_total / train_weight
    return np.maximum(squares - mean * (2 * total - mean * weight), 0.0)

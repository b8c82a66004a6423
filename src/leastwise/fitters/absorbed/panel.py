"""The rows of an absorbed fit: their codes in memory, and their columns in a spool that a large table keeps on disk."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.row_cache import new_token
from leastwise.designs.spec import Spec, union
from leastwise.errors import DataError
from leastwise.fitters.absorbed.codes import CodedTerm, FactorCoder, InexactNumbers
from leastwise.fitters.fold import Fold
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Column, Factor
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.runtime.progress import Stage
from leastwise.runtime.spool import Spool
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.absorb import drop_singletons
from leastwise.tables.source import Batch, slices

Result = TypeVar("Result")
SLICE_NUMBERS, HELD_NUMBERS = 1 << 19, 1 << 27
AT_ONCE = 8


class PanelChunk(NamedTuple):
    at: slice
    """Its rows in the table."""
    values: Floats
    """For each row, the centred model columns and then the centred target. They are 0 on a row that is left out."""


class PanelRows:
    """Rows with a gap in an absorbed category, and those alone in a level, are left out if it `prunes`."""

    def __init__(self, dataset: Dataset, spec: Spec, fold: Fold, clusters: Sequence[str], prunes: bool) -> None:
        self.dataset = dataset
        self.spec = spec
        self.fold = fold
        ways = [Category(Column(name)) for name in clusters]
        factors = list(dict.fromkeys([*(factor for term in spec.absorbed for factor in term), *ways]))
        by_text: set[Factor] = set()
        while True:
            coders = {factor: FactorCoder(factor, dataset.encoder.evaluator, factor in by_text) for factor in factors}
            self._read(coders)
            try:
                finished = in_parallel(FactorCoder.finish, list(coders.values()), 10.0 * len(self.cells))
                break
            except InexactNumbers as inexact:
                by_text.update(inexact.args)
        coded = dict(zip(coders, finished, strict=True))
        terms = [CodedTerm.of([coders[f] for f in term], [coded[f] for f in term]) for term in spec.absorbed]
        self.unplaced = self.singletons = 0
        if prunes:
            self._prune(terms, [coded[factor] for term in spec.absorbed for factor in term])
        used = self.fitted(self.cells)
        self.rows = int(np.count_nonzero(used))
        if not self.rows:
            raise DataError("Every row is alone in a level of an absorbed category, so none is left. Absorb fewer.")
        self.terms = [term.on(self.cells >= 0) for term in terms]
        self.order: list[int] = np.argsort([-term.count for term in self.terms], kind="stable").tolist()
        """The terms, largest first."""
        self.codes = np.array([self.terms[place].codes for place in self.order], np.int32)
        self.counts = [self.terms[place].count for place in self.order]
        for place, codes in zip(self.order, self.codes, strict=True):
            self.terms[place].codes = codes
        self.clusters = [coded[way] for way in ways]

    def fitted(self, cells: Ints) -> Bools:
        return self.dataset.selector.fitted(cells)

    def _read(self, coders: dict[Factor, FactorCoder]) -> None:
        passes, selector = self.dataset.rows("Absorbing")
        source = passes.source
        width = self.fold.columns.count + 1
        is_held = source.in_memory and self.fold.rows * width <= HELD_NUMBERS
        self.spool: Spool[PanelChunk] = Spool(None if is_held else new_token())
        cells = []
        weights = []
        encode = self._encoder()
        with Stage(passes.progress, "Absorbing", source.expected_rows(), "rows") as stage:
            for batch in source.batches(union([selector.columns, *map(columns_of, coders)])):
                parts = slices(batch, max(SLICE_NUMBERS // width, 256))
                for first in range(0, len(parts), AT_ONCE):
                    for item, own_cells, own_weights in in_parallel(
                        encode, parts[first : first + AT_ONCE], 30.0 * batch.rows * width
                    ):
                        self.spool.append(item)
                        cells.append(own_cells)
                        weights += [] if own_weights is None else [own_weights]
                for coder in coders.values():
                    coder.add(batch)
                stage.advance(batch.rows)
        self.cells: Ints = np.concatenate(cells)
        self.weights: Floats | None = None if selector.weights is None else np.concatenate(weights)

    def _encoder(self) -> Callable[[Batch], tuple[PanelChunk, Ints, Floats | None]]:
        (_, selector) = self.dataset.rows("")
        encoder = self.dataset.encoder
        transform = self.fold.transform
        count = self.fold.columns.count
        (target,) = self.spec.targets
        origins = rounded(transform.origin) + transform.shift
        is_plain = len(self.fold.columns.plain) == count and not encoder.gaps and not encoder.sparse
        function = None if is_plain else transform.function(np.eye(count, count + 1) * self.fold.scale[:, None], 0.0)

        def encode(batch: Batch) -> tuple[PanelChunk, Ints, Floats | None]:
            cells, weights, used, _ = selector.select(batch, not encoder.left_out["gaps"])
            if function is None:
                values = np.empty((batch.rows, count + 1))
                for place, name in enumerate(self.spec.plain):
                    np.subtract(batch.numbers(name), origins[place], out=values[:, place])
            else:
                values = function.apply(batch, encoder.evaluator, selector.locate, used)
            values[:, -1] = encoder.evaluator.evaluate(target, batch) - origins[-1]
            if used is not None:
                values[~used] = 0.0
            return PanelChunk(slice(batch.start, batch.start + batch.rows), values), cells, weights

        return encode

    def _prune(self, terms: Sequence[CodedTerm], factors: Sequence[tuple[Ints, int]]) -> None:
        """A row alone in a level is fitted exactly, and dropping it may leave another alone."""
        for codes, gap in factors if self.spec.gaps != "fill" else ():
            if len(rows := np.flatnonzero(codes == gap)) and len(rows := rows[self.cells[rows] >= 0]):
                if self.spec.gaps == "error":
                    where = self.dataset.selector.locate(int(rows[0]))
                    raise DataError(f'An absorbed category has a gap at {where}, and missing is "error". Fill it.')
                self.unplaced += len(rows)
                self.cells[rows] = -1
        used = self.fitted(self.cells)
        alone = drop_singletons(
            np.array([term.codes for term in terms], np.int32), [term.count for term in terms], used
        )
        self.singletons = len(alone)
        self.cells[alone] = -1

    def weights_in(self, cells: Sequence[int]) -> Floats:
        chosen = np.zeros(self.dataset.partition.cells + 1)
        chosen[list(cells)] = 1.0
        return chosen[self.cells] if self.weights is None else chosen[self.cells] * self.weights

    def each(self, task: Callable[[PanelChunk], Result]) -> Iterator[Result]:
        """In the order of the rows, a few slices at a time."""
        items = iter(self.spool)
        while some := [item for _, item in zip(range(AT_ONCE), items, strict=False)]:
            yield from in_parallel(task, some, 20.0 * len(some) * some[0].values.size)

"""The kept rows, as the folds that never saw them predict them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise.data.held import HeldRows, Holder
from leastwise.data.kept import KeptRows
from leastwise.data.moments.moments import Moments
from leastwise.data.partition import Partition, listed_cells
from leastwise.designs.selector import Selector
from leastwise.runtime.arrays import Floats, Ints


class HeldOut(NamedTuple):
    """Rows with a prediction from a fit that never saw them. `predicted` may have a column for each setting."""

    target: Floats
    predicted: Floats

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        return cls(*(np.concatenate([np.empty(0), *(part[field] for part in parts)]) for field in range(2)))

    def at(self, place: int) -> "HeldOut":
        return self._replace(predicted=self.predicted[:, place])


@dataclass
class KeptColumns:
    """The raw columns of the kept rows, numbered and shifted as the storage has them."""

    kept: KeptRows
    storage: Moments | HeldRows
    selector: Selector

    @cached_property
    def _held(self) -> tuple[HeldRows, Ints]:
        """Held rows that include the kept ones, and the places of those among them."""
        if isinstance(self.storage, HeldRows):
            return self.storage, self.kept.positions
        encoder = self.storage.encoder
        holder = Holder(encoder, kept_selector(self.kept, self.selector), None, self.storage.shift)
        holder.encoder = encoder.numbered_alike()
        holder.add(self.kept.table)
        return holder.finish(), np.arange(self.kept.table.rows)

    def held_out(self, index: Ints, weights: Floats, cells: Sequence[int], target: int) -> HeldOut:
        """The kept rows of these cells, with a prediction of the raw column `target` for each column of `weights`.

        Applied to the raw columns `index`, such a column gives the error of its prediction.
        """
        held, places = self._held
        tested = np.isin(self.kept.cells, cells)
        rows = places[tested]
        truth = held.targets[rows, target - held.encoder.predictors] + held.shift[target]
        errors = np.concatenate([values for _, values in held.products(index, weights, rows)])
        return HeldOut(truth, truth[:, None] + errors)


def kept_selector(kept: KeptRows, selector: Selector) -> Selector:
    """A selector for the kept rows as a table of their own. It uses them all, unweighted and in the same cells."""
    partition = Partition("given", selector.assignment.cells, partial(listed_cells, kept.cells))
    return replace(selector, assignment=partition, weights=None, policy="fill", copies=None)

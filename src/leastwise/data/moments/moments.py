"""The moments of each cell of rows, and how they merge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.data.kept import Reservoir
from leastwise.designs.encoder import Encoder
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import Double, like, rounded

SAFE_SHARE = 1e-2
"""A sum found by subtraction is kept if it is at least this share of the total, so it loses at most two digits."""


def resolution(sums: Any) -> float:
    """The share of a sum of squares below which a difference from it may be rounding alone."""
    return 1e-28 if isinstance(sums, Double) else 1e-13


@dataclass
class Moments:
    """gram[c] = sum of w u u' over cell c, where u is a row's raw columns: dense ones less `shift`, and 0 in a gap.

    The column of ones makes the weights and sums part of the same matrix. It is a `Double` after an exact pass.
    """

    encoder: Encoder
    shift: Floats
    gram: Any
    counts: Ints
    reservoir: Reservoir | None = None
    _totals: dict[tuple[int, ...], Any] = field(default_factory=dict, repr=False)

    def total(self, cells: Sequence[int]) -> Any:
        """The matrix for these cells together. It may be shared, so it is not to be changed."""
        key = tuple(cells)
        if len(key) == 1:
            return self.gram[key[0]]
        if key in self._totals:
            return self._totals[key]
        for whole, total in self._totals.items():
            if len(whole) == len(key) + 1 and len(left := set(whole) - set(key)) == 1:
                return self._without(total, left.pop(), key)
        total = self.gram[key[0]] + self.gram[key[1]]
        for cell in key[2:]:
            total += self.gram[cell]
        return total

    def raw_sums(self, cells: Sequence[int]) -> Floats:
        """The weighted sum of each raw column."""
        return rounded(self.total(cells))[self.encoder.one]

    def target_sums(self, target: int) -> Floats:
        """For each cell, the sums of w, w y and w y^2 as three rows."""
        one = self.encoder.one
        return rounded(self.gram)[:, [one, one, target], [one, target, target]].T

    def work(self) -> float:
        """Roughly the operations in solving one fold."""
        return 1e3 * self.encoder.size**2

    def sums_of_squares(self, index: Ints, weights: Floats, cells: Sequence[int]) -> tuple[Floats, Floats]:
        """v'Mv for each column v of `weights` on the raw columns `index`, and its likely rounding error."""
        sums = self.total(cells)
        if isinstance(sums, Double):
            products = (sums.take(index, 0).take(index, 1) @ weights) * weights
            return np.maximum(rounded(np.ones((1, len(index))) @ products)[0], 0.0), np.zeros(weights.shape[1])
        rounding = 4 * EPS * (sums.diagonal()[index] @ np.square(weights))
        if 2 * len(index) > len(sums):  # cheaper to spread the weights than to gather the matrix
            weights = _spread(index, weights, len(sums))
        else:
            sums = sums.take(index, 0).take(index, 1)
        return np.maximum(np.einsum("ij,ij->j", sums @ weights, weights), 0.0), rounding

    def remember(self, cells: Sequence[int]) -> None:
        """Keep this total, so that all of its cells but one cost one subtraction."""
        self._totals[tuple(cells)] = self.total(cells)

    def _without(self, total: Any, cell: int, rest: tuple[int, ...]) -> Any:
        result = total - self.gram[cell]
        swamped = rounded(result).diagonal() < SAFE_SHARE * rounded(total).diagonal()
        if swamped.any():  # the cell holds an outlier, or all of a level
            columns = np.flatnonzero(swamped)
            rows: Any = sum(self.gram[other][columns] for other in rest)
            result[columns] = rows
            result[:, columns] = rows.T
        return result

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, cell by cell."""
        encoder, places = self.encoder.merge(other.encoder)
        shift = np.where(self.known_weights() >= other.known_weights(), self.shift, other.shift)
        gram = like(self.gram, np.zeros((len(self.counts), encoder.size, encoder.size)))
        gram[:, : self.encoder.size, : self.encoder.size] = self.shifted_to(shift)
        gram[:, places[:, None], places] += other.shifted_to(shift)
        reservoir = self.reservoir.merge(other.reservoir) if self.reservoir and other.reservoir else None
        return Moments(encoder, shift, gram, self.counts + other.counts, reservoir)

    def known_weights(self) -> Floats:
        """For each dense column, the weight of the rows where it has no gap."""
        sums = rounded(self.gram)[:, len(self.shift)].sum(axis=0)
        gaps = self.encoder.dense_gaps()
        return sums[len(self.shift)] - np.where(gaps >= 0, sums[gaps], 0.0)

    def shifted_to(self, shift: Floats) -> Any:
        """The matrices for another shift: a dense column gains the difference wherever it is not missing."""
        step = self.shift - shift
        if not step.any():
            return self.gram
        gram = self.gram.copy()
        one = len(shift)
        gaps = self.encoder.dense_gaps()
        for matrix in (view for cell in range(len(gram)) for view in (gram[cell], gram[cell].T)):
            known = matrix[one]
            if gaps.max() >= 0:
                known = known - matrix[gaps] * (gaps >= 0)[:, None]
            matrix[:one] += step[:, None] * known
        # Where a cell's values are all missing or equal to the new shift, what is left of their sums is rounding.
        squares = rounded(gram).diagonal(axis1=1, axis2=2)
        cells, columns = np.nonzero(squares[:, :one] < resolution(gram) * step**2 * squares[:, [one]])
        gram[cells, columns] = gram[cells, :, columns] = 0.0
        return gram


def _spread(index: Ints, weights: Floats, size: int) -> Floats:
    full = np.zeros((size, weights.shape[1]))
    if np.bincount(index).max() > 1:
        np.add.at(full, index, weights)
    else:
        full[index] = weights
    return full

"""A problem held as its rows, for tables too wide or too sparse for a p x p matrix."""

from collections.abc import Hashable
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.problem import Gram
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.quick_product import LANES
from leastwise.solvers.rows.store import TILE, RowStore, spans

if TYPE_CHECKING:
    from scipy.sparse import csc_array


class RowProblem:
    """Z = (X - centre) * inverse_scale, never formed.

    `weights` sum to 1 and are 0 on held-out rows. `y` is centred, and `centre` holds the weighted means; with no
    intercept, `y` is as given and `centre` is 0. An inverse scale of 0 marks a column that takes no part.
    `y` is a vector, or has a row for each target.
    """

    def __init__(self, store: RowStore, weights: Floats, y: Floats, centre: Floats, inverse_scale: Floats) -> None:
        self.store = store
        self.weights = weights
        self.centre = centre
        self.used = np.flatnonzero(weights > 0)
        self.root = np.sqrt(weights[self.used])
        self._set_targets(self.root * np.atleast_2d(y).take(self.used, axis=1))
        means, variances = store.column_moments(weights)
        self.diagonal = (variances + (means - centre) ** 2) * inverse_scale**2
        self.inverse_scale = np.where(self.diagonal > 0, inverse_scale, 0.0)
        self.factorisations: dict[Hashable, Any] = {}
        """Work that depends on Z and W alone, shared by the problems of `by_target`."""
        self.cross_tables: dict[Hashable, Any] = {}
        """The same, where it is small enough to keep for every fold."""

    def _set_targets(self, targets: Floats, crosses: Floats | None = None) -> None:
        self.targets = targets
        """sqrt(W) y on the used rows, a row for each target. Like it, every residual here is multiplied by `root`."""
        self.spreads: Floats = np.einsum("ti,ti->t", targets, targets)
        self._crosses = crosses
        self.cache: dict[Hashable, Any] = {}
        """Work on these targets that a solver keeps for its next call."""

    @property
    def crosses(self) -> Floats:
        """A row c for each target."""
        if self._crosses is None:
            self._crosses = np.ascontiguousarray(self.correlate(self.targets.T).T)
        return self._crosses

    @property
    def cross(self) -> Floats:
        assert len(self.spreads) == 1
        return self.crosses[0]

    @property
    def spread(self) -> float:
        return self.spreads.item()

    @property
    def target(self) -> Floats:
        assert len(self.spreads) == 1
        return self.targets[0]

    def with_target(self, target: Floats) -> "RowProblem":
        """For another y, given on the used rows."""
        return self._with_targets((self.root * target)[None])

    def by_target(self) -> list["RowProblem"]:
        if len(self.spreads) == 1:
            return [self]
        return [self._with_targets(self.targets[own], self.crosses[own]) for own in spans(len(self.spreads), 1)]

    def _with_targets(self, targets: Floats, crosses: Floats | None = None) -> "RowProblem":
        other = copy(self)
        other._set_targets(targets, crosses)
        return other

    @property
    def magnitudes(self) -> Floats:
        """The size that each column's rounding is relative to. Centring leaves the rounding of a large mean."""
        return np.sqrt(self.diagonal) + np.abs(self.centre * self.inverse_scale) / 8

    def live_except(self, columns: Ints) -> Ints:
        """The other columns that take part."""
        return np.setdiff1d(np.flatnonzero(self.diagonal > 0), columns, True)

    def is_nearly_full(self, columns: Ints) -> Bools:
        """Whether each sparse column's mean dwarfs its sd, so that implicit centring would cancel digits."""
        return (self.centre[columns] * self.inverse_scale[columns]) ** 2 > 16 * self.diagonal[columns]

    def times(self, coef: Floats) -> Floats:
        """G @ coef, for a vector or a matrix of them."""
        return self.correlate(self.fitted(coef))

    def gram(self) -> Gram:
        """The same problem as its moments."""
        if "gram" not in self.factorisations:
            block = self.block(np.arange(self.store.columns))
            matrix = block.gram()
            order = np.argsort(block.columns)
            self.factorisations["gram"] = matrix.take(order, 0).take(order, 1)
        return Gram(self.factorisations["gram"], self.crosses, self.spreads)

    def loss(self, coef: Floats) -> Floats:
        """For each column of `coef`."""
        return np.square(self.target[:, None] - self.fitted(coef)).sum(axis=0) / 2

    def fitted(self, coef: Floats) -> Floats:
        """sqrt(W) Z @ coef on the used rows."""
        raw = (coef.T * self.inverse_scale).T
        return ((self.store.times(raw)[self.used] - self.centre @ raw).T * self.root).T

    def correlate(self, residuals: Floats) -> Floats:
        """Z' sqrt(W) @ residuals: the transpose of `fitted`."""
        weighted = np.zeros((self.store.rows, *residuals.shape[1:]))
        weighted[self.used] = (residuals.T * self.root).T
        product = self.store.transposed_times(weighted)
        totals = self.root @ residuals
        for span in spans(len(product), TILE // max(totals.size, 1)):
            product[span] -= np.multiply.outer(self.centre[span], totals)
        np.multiply(product.T, self.inverse_scale, out=product.T)
        return product

    def estimate(self, residuals: Floats, gradients: Floats) -> Floats:
        """A quick `correlate` of each row of `residuals`, written to the first of the LANES rows of `gradients`.

        Gives, for each column, a bound on its error per unit of the residual's norm.
        """
        store = self.store
        split = self.store.dense_columns
        count = len(residuals)
        weighted = np.zeros((LANES, store.rows))
        weighted[:count, self.used] = residuals * self.root
        error = np.zeros(store.columns)
        offset = self.centre.copy()
        if split:
            sketch = store.sketch()
            sketch.multiply(weighted, gradients)
            offset[:split] -= sketch.shift
            error[:split] = sketch.error() * self.root.max()
        if store.sparse is not None:
            gradients[:count, split:] = weighted[:count] @ store.sparse
        for gradient, total in zip(gradients[:count], residuals @ self.root, strict=True):
            gradient -= total * offset
            gradient *= self.inverse_scale
        return error * self.inverse_scale

    def block(self, columns: Ints, scale: Floats | None = None) -> ColumnBlock:
        """A copy of some columns. `scale`, with an entry for every column, multiplies them further."""
        store = self.store
        scale = self.inverse_scale if scale is None else self.inverse_scale * scale
        first = columns[columns < store.dense_columns]
        stored = columns[columns >= store.dense_columns]
        dense = store.gather(first, self.used, self.centre[first], scale[first], self.root)
        full = self.is_nearly_full(stored)
        filled = stored[full]
        stored = stored[~full]
        if len(filled):
            values = store.sparse_columns(filled).toarray()[self.used] - self.centre[filled]
            dense = np.vstack([dense, (values * scale[filled]).T * self.root])
        sparse = self._sparse_block(stored, scale[stored]) if len(stored) else None
        return ColumnBlock(
            np.concatenate([first, filled, stored]), dense, sparse, self.centre[stored] * scale[stored], self.root
        )

    def _sparse_block(self, columns: Ints, scale: Floats) -> "csc_array":
        part = self.store.sparse_columns(columns)
        values = part.data * np.repeat(scale, np.diff(part.indptr)) * np.sqrt(self.weights).take(part.indices)
        position = np.zeros(self.store.rows, part.indices.dtype)
        position[self.used] = np.arange(len(self.used))
        block = type(part)((values, position.take(part.indices), part.indptr), shape=(len(self.used), len(columns)))
        block.eliminate_zeros()
        return block

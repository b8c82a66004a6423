"""Some columns of a `RowProblem`, copied out as A = sqrt(W) Z on the rows that have weight, so that G = A'A."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csc_array


@dataclass
class ColumnBlock:
    """A = [dense', sparse - root mean']. Where `mean` is not 0, root'A = 0 and root'sparse = mean."""

    columns: Ints
    """Their numbers in the problem, in the order held here."""
    dense: Floats
    """A row for each column, centred."""
    sparse: "csc_array | None"
    """Not centred."""
    mean: Floats
    root: Floats
    """The square roots of the weights: a unit vector."""

    def fitted(self, coefs: Floats) -> Floats:
        """(A b)' for each row b of `coefs`."""
        split = len(self.dense)
        fitted = coefs[:, :split] @ self.dense
        if self.sparse is not None:
            fitted += (self.sparse @ coefs[:, split:].T).T
            fitted -= np.outer(coefs[:, split:] @ self.mean, self.root)
        return fitted

    def transposed_times(self, vectors: Floats) -> Floats:
        """A' @ vectors."""
        if self.sparse is None:
            return self.dense @ vectors
        return np.vstack([self.dense @ vectors, self.sparse.T @ vectors - np.outer(self.mean, self.root @ vectors)])

    def split(self, last: int) -> tuple["ColumnBlock", "ColumnBlock"]:
        """The earlier columns, and the `last` so many, which are sparse."""
        assert self.sparse is not None
        earlier = self.sparse[:, :-last] if self.sparse.shape[1] > last else None
        return (
            ColumnBlock(self.columns[:-last], self.dense, earlier, self.mean[:-last], self.root),
            ColumnBlock(self.columns[-last:], self.dense[:0], self.sparse[:, -last:], self.mean[-last:], self.root),
        )

    def array(self) -> Floats:
        """A itself."""
        if self.sparse is None:
            return self.dense.T
        return np.hstack([self.dense.T, self.sparse.toarray() - np.outer(self.root, self.mean)])

    def gram(self) -> Floats:
        """A'A."""
        if self.sparse is None:
            return self.dense @ self.dense.T
        split = len(self.dense)
        matrix = np.empty((len(self.columns), len(self.columns)))
        matrix[:, :split] = self.transposed_times(self.dense.T)
        matrix[:split, split:] = matrix[split:, :split].T
        matrix[split:, split:] = (self.sparse.T @ self.sparse).toarray()
        matrix[split:, split:] -= np.outer(self.mean, self.mean)
        return matrix

    def kernel(self) -> Floats:
        """AA'."""
        matrix = self.dense.T @ self.dense
        if self.sparse is not None:
            matrix += (self.sparse @ self.sparse.T).toarray()
            half = np.outer(self.sparse @ self.mean - self.root * (self.mean @ self.mean / 2), self.root)
            matrix -= half
            matrix -= half.T
        return matrix

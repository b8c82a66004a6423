"""Eigenvectors of a Gram matrix, without its null directions, whatever the scales of its columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from leastwise.runtime.arrays import EPS, Bools, Floats
from leastwise.runtime.blas import lapack
from leastwise.solvers.problem import Gram

GRADED = 1e7
"""A ratio between diagonal entries past which an ordinary decomposition loses the small columns."""
MOST_CONDITION = 1e8
"""Past this, an eigenpair has fewer than eight digits."""
UNEXPLAINED = 1e-12
"""A relative gradient that is more than the rounding of the moments."""


class Spectrum(NamedTuple):
    """Directions D with D'GD = I, in which ridge regression is a shrinkage of each coordinate."""

    values: Floats
    """Descending. Unpenalised directions have the value infinity, and null directions are left out."""
    directions: Floats
    projection: Floats
    """D'c, the coordinates of least squares, with a column for each target."""

    def shrinkage(self, alphas: Floats) -> Floats:
        return 1 / (1 + alphas / self.values[:, None])

    def inflation(self, diagonal: Floats, alphas: Floats) -> float:
        """The largest variance inflation that the ridge leaves in any direction: about the condition number of G."""
        sizes = np.einsum("j,jk,jk->k", diagonal, self.directions, self.directions)
        return float(np.max(sizes[:, None] * self.shrinkage(alphas), initial=1.0))

    def ridge(self, alphas: Floats) -> Floats:
        """A column for each target and alpha, as in a `Path`."""
        shrunk = self.projection[:, :, None] * self.shrinkage(alphas)[:, None, :]
        return self.directions @ shrunk.reshape(len(shrunk), self.projection.shape[1] * len(alphas))


def eigenpairs(matrix: Floats, sizes: Floats | None = None) -> tuple[Floats, Floats]:
    """The eigenvalues that stand above rounding, descending, and their vectors as columns.

    Entry (j, k) is taken to be right to about eps * sqrt(sizes[j] * sizes[k]). `sizes` is the diagonal, unless the
    matrix is what was left after a subtraction.
    """
    sizes = matrix.diagonal() if sizes is None else sizes
    live = np.flatnonzero(sizes > 0)
    if len(live) < len(sizes):
        values, part = eigenpairs(matrix[np.ix_(live, live)], sizes[live])
        vectors = np.zeros((len(sizes), len(values)))
        vectors[live] = part
        return values, vectors
    if len(sizes) and sizes.max() > GRADED * sizes.min():
        sd = np.sqrt(sizes)
        values, vectors = above_rounding(matrix / np.outer(sd, sd), 1.0)
        return _jacobi(vectors * np.sqrt(values) * sd[:, None])
    return above_rounding(matrix, sizes.max(initial=0.0))


def above_rounding(matrix: Floats, size: float = 0.0) -> tuple[Floats, Floats]:
    """As `eigenpairs`, for a matrix whose entries are all right to about eps times `size` or its own norm."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > noise_level(len(values), values.max(initial=size)))[::-1]
    return values[kept], vectors[:, kept]


def conditions(sizes: Floats, values: Floats, vectors: Floats) -> Floats:
    """The relative error of each of `eigenpairs`, in units of eps."""
    live = sizes[sizes > 0]
    graded = len(live) and live.max() > GRADED * live.min()
    return (sizes @ vectors**2 if graded else values.max(initial=0.0)) / values


def leaves_gradient(gram: Gram, directions: Floats) -> Bools:
    """For each target, whether least squares along `directions`, with D'GD = I, stops short of the minimum.

    If it does, the directions that were left out are not all null.
    """
    crosses = gram.crosses.T
    sd = np.sqrt(np.abs(gram.diagonal))[:, None]
    coef = directions @ (directions.T @ crosses)
    coef += directions @ (directions.T @ (crosses - gram.times(coef)))  # takes out the error of the directions
    sizes = np.sqrt(np.abs(gram.spreads)) + np.linalg.norm(sd * coef, axis=0)
    return np.any(np.abs(crosses - gram.times(coef)) > UNEXPLAINED * sizes * sd, axis=0)


def noise_level(order: int, largest: float) -> float:
    """The size of an eigenvalue that rounding alone could produce."""
    return (16 + 2 * order**0.5) * EPS * largest


def _jacobi(root: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs of root @ root.T by one-sided Jacobi rotations, which keep small values to full precision."""
    rows, rank = root.shape
    if not rank:
        return np.empty(0), root
    # Rotations from the right, like this pivoted triangulation that hastens them, never mix rows of different scales.
    triangle, order = qr(root.T, mode="r", pivoting=True)
    left = np.array(triangle.T, order="F")
    singular = np.empty(rank)
    work = np.ones(rows + rank + 6)
    lapack("dgesvj", "G", "U", "N", rows, rank, left, rows, singular, 0, np.empty(1), 1, work, len(work))
    vectors = left[np.argsort(order)].T.copy()
    # A small value's vector has entries far below eps in the large rows, which matter once multiplied by those rows.
    # Rotations leave them as noise; making each vector G-orthogonal to the earlier ones determines them.
    singular *= work[0]
    images = np.empty((rank, rank))
    for index, vector in enumerate(vectors):
        for _ in range(3):
            vector -= (images[:index] @ (vector @ root) / singular[:index]) @ vectors[:index]
        images[index] = vector @ root / singular[index]
    return singular**2, vectors.T

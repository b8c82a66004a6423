"""Eigenvectors of a Gram matrix, without its null directions, whatever the scales of its columns."""

import numpy as np
from scipy.linalg import qr

from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.blas import lapack

GRADED = 1e7
"""A ratio between diagonal entries past which an ordinary decomposition loses the small columns."""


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
    left, singular, work = np.array(triangle.T, order="F"), np.empty(rank), np.ones(rows + rank + 6)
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

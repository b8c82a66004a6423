"""Eigenvectors of a Gram matrix, without its null directions, whatever the scales of its columns."""

import numpy as np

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
    singular, left = np.empty(rank), np.empty((rows, rank), order="F")
    work = np.ones(2 * rows + 70 * rank + 2 * rank * rank + 7)
    lapack(
        "dgejsv", *"FUNNNN", rows, rank, np.array(root, order="F"), rows, singular, left, rows,
        np.empty((rank, rank)), max(rank, 1), work, len(work), np.empty(2 * rows + 3 * rank + 3, np.intc),
    )  # fmt: skip
    return (singular * (work[0] / work[1])) ** 2, left

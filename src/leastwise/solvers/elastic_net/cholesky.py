"""A Cholesky factor that follows a changing set of columns.

`upper[:size, :size]` holds R with R'R = (G + diag(added))[order, order], where `order[:size]` lists the columns.
LAPACK sees the same memory as the lower factor R'.
"""

import math

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, by_reference, dpotrf, dsyrk, dtrsm, dtrsv
from leastwise.runtime.jit import fast_kernel

ONE = np.uintp(1)  # unsigned indices spare Numba its check for negative ones, which would stop a loop vectorising


def empty_factor(columns: int) -> Floats:
    """Room for a factor. Rows are an odd number of cache lines apart, so that they do not compete for cache sets."""
    return np.empty((columns, 8 * ((columns + 7) // 8 | 1)))


@fast_kernel
def extend(upper: Floats, order: Ints, held: int, size: int, matrix: Floats, added: Floats) -> bool:
    """Grow the factor from `held` columns to `size`. False if the result is not positive definite."""
    for new in range(held, size):
        column = order[new]
        for row in range(new + 1):
            upper[row, new] = matrix[column, order[row]]
        upper[new, new] += added[column]
    start = upper.ctypes.data
    width = upper.shape[1]
    edge = start + np.uintp(8 * held)
    corner = start + np.uintp(8 * held * (width + 1))
    lower = by_reference(LOWER)
    plain = by_reference(PLAIN)
    stride = by_reference(width)
    old = by_reference(held)
    fresh = by_reference(size - held)
    one = by_reference(1.0)
    if held:
        dtrsm(by_reference(RIGHT), lower, by_reference(TRANSPOSED), plain, fresh, old, one, start, stride, edge, stride)
        dsyrk(lower, plain, fresh, old, by_reference(-1.0), edge, stride, one, corner, stride)
    dpotrf(lower, fresh, corner, stride, by_reference(0))
    definite = True
    for new in range(held, size):  # a failure leaves its pivot on the diagonal
        definite &= upper[new, new] > 0
    return definite


@fast_kernel
def delete(upper: Floats, size: int, position: int, spare: Floats) -> None:
    """Take out the column at `position`: close the gap, and fold its row into the later ones by Givens rotations."""
    first, last = np.uintp(position), np.uintp(size - 1)
    for column in range(first, last):
        spare[column] = upper[first, column + ONE]
    for row in range(first):
        line = upper[row]
        for column in range(first, last):
            line[column] = line[column + ONE]
    for row in range(first, last):
        line = upper[row]
        below = upper[row + ONE]
        pivot = math.sqrt(below[row + ONE] * below[row + ONE] + spare[row] * spare[row])
        cosine = below[row + ONE] / pivot
        sine = spare[row] / pivot
        for column in range(row, last):
            kept = below[column + ONE]
            folded = spare[column]
            line[column] = cosine * kept + sine * folded
            spare[column] = cosine * folded - sine * kept


@fast_kernel
def solve(upper: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` with the solution of R'R x = vector."""
    lower = by_reference(LOWER)
    plain = by_reference(PLAIN)
    count = by_reference(size)
    stride = by_reference(upper.shape[1])
    step = by_reference(1)
    dtrsv(lower, plain, plain, count, upper.ctypes.data, stride, vector.ctypes.data, step)
    dtrsv(lower, by_reference(TRANSPOSED), plain, count, upper.ctypes.data, stride, vector.ctypes.data, step)

"""X'V for up to eight vectors at once, the product that screening repeats most.

It is limited by memory, not arithmetic. So eight vectors share each pass, and dense columns are read from a 16-bit
copy, with a bound on what that costs in accuracy.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel, kernel

LANES = 8
LARGEST = 32767


def aligned_zeros(rows: int, columns: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    room: np.ndarray = np.zeros(rows * columns + 64, dtype)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


class Sketch:
    """Dense columns as `codes * unit + shift`, right to half a unit, with a row of codes for each column."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows = rows
        self.codes = aligned_zeros(columns, -(-rows // 16) * 16, np.int16)
        self.shift, self.unit = np.empty((2, columns))

    def fill(self, span: slice, columns: Floats) -> None:
        low, high = columns.min(axis=1), columns.max(axis=1)
        self.shift[span], self.unit[span] = low / 2 + high / 2, (high - low) / (2 * LARGEST - 2)
        _encode(columns, self.shift[span], self.unit[span], self.codes[span])

    def multiply(self, vectors: Floats, out: Floats) -> None:
        """out[:, :columns] = vectors' @ (X - shift), for LANES columns of `vectors`."""
        singles, sizes = aligned_zeros(LANES, self.codes.shape[1], np.float32), np.empty(LANES)
        _to_singles(vectors, sizes, singles)
        _dense_product(self.codes, self.unit, singles, sizes, out)

    def error(self) -> Floats:
        """For each column, a bound on the error per unit of a vector's norm: the codes', and that of float32 sums."""
        rows = self.rows
        return self.unit * (rows**0.5 * (0.5 + LARGEST * 2.0**-24 * (4 + min(rows, 8 * rows**0.5))))


@fast_kernel
def _encode(columns: Floats, shift: Floats, unit: Floats, codes: np.ndarray) -> None:
    for j in range(len(columns)):
        centre, inverse = shift[j], 1 / unit[j] if unit[j] > 0 else 0.0
        for i in range(columns.shape[1]):
            codes[j, i] = np.int32(np.rint((columns[j, i] - centre) * inverse))


@fast_kernel
def _to_singles(vectors: Floats, sizes: Floats, singles: np.ndarray) -> None:
    """Transpose, and divide each vector by its largest entry so that single precision has the range for it."""
    for lane in range(LANES):
        sizes[lane] = 1e-300
    for i in range(len(vectors)):
        for lane in range(LANES):
            size = abs(vectors[i, lane])
            sizes[lane] = size if size > sizes[lane] else sizes[lane]
    for i in range(len(vectors)):
        for lane in range(LANES):
            singles[lane, i] = vectors[i, lane] / sizes[lane]


@fast_kernel
def _dense_product(codes: np.ndarray, unit: Floats, v: np.ndarray, sizes: Floats, out: Floats) -> None:
    for j in range(len(codes)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
        for i in range(codes.shape[1]):
            x = np.float32(codes[j, i])
            s0, s1, s2, s3 = s0 + x * v[0, i], s1 + x * v[1, i], s2 + x * v[2, i], s3 + x * v[3, i]
            s4, s5, s6, s7 = s4 + x * v[4, i], s5 + x * v[5, i], s6 + x * v[6, i], s7 + x * v[7, i]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for lane in range(LANES):
            out[lane, j] = sums[lane] * sizes[lane] * unit[j]


@kernel  # reordering the sums would bring in gather instructions, which are slower here
def sparse_product(starts: Ints, indices: Ints, values: Floats, v: Floats, first: int, out: Floats) -> None:
    """out[:, first:] = v' @ X, for a CSC matrix and LANES columns of `v`."""
    for j in range(len(starts) - 1):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for k in range(starts[j], starts[j + 1]):
            x, i = values[k], indices[k]
            s0, s1, s2, s3 = s0 + x * v[i, 0], s1 + x * v[i, 1], s2 + x * v[i, 2], s3 + x * v[i, 3]
            s4, s5, s6, s7 = s4 + x * v[i, 4], s5 + x * v[i, 5], s6 + x * v[i, 6], s7 + x * v[i, 7]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for lane in range(LANES):
            out[lane, first + j] = sums[lane]

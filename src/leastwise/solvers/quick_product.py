"""X'V for up to eight vectors at once, the product that screening repeats most.

It is limited by memory, not arithmetic. So eight vectors share each pass, and dense columns are read from a 16-bit
copy, with a bound on what that costs in accuracy.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel

LANES = 8
LARGEST = 32767


def lanes(rows: int) -> Floats:
    """Zeros for LANES vectors side by side, placed so that each row is one cache line."""
    room = np.zeros((rows + 1) * LANES)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * LANES].reshape(rows, LANES)


class Sketch:
    """Dense columns as `codes * unit + shift`, right to half a unit, with a row of codes for each column."""

    def __init__(self, rows: int, columns: int) -> None:
        self.codes = np.empty((columns, rows), np.int16)
        self.shift, self.unit = np.empty((2, columns))

    def fill(self, span: slice, columns: Floats) -> None:
        low, high = columns.min(axis=1), columns.max(axis=1)
        self.shift[span], self.unit[span] = low / 2 + high / 2, (high - low) / (2 * LARGEST - 2)
        _encode(columns, self.shift[span], self.unit[span], self.codes[span])

    def multiply(self, vectors: Floats, out: Floats) -> None:
        """out[:, :columns] = vectors @ (X - shift), for LANES rows of `vectors`."""
        sizes = np.abs(vectors).max(axis=1)
        sizes[sizes == 0] = 1.0
        _dense_product(self.codes, self.unit, (vectors / sizes[:, None]).astype(np.float32), sizes, out)

    def error(self) -> Floats:
        """For each column, a bound on the error per unit of a vector's norm: the codes', and that of float32 sums."""
        rows = self.codes.shape[1]
        return self.unit * (rows**0.5 * (0.5 + LARGEST * 2.0**-24 * (4 + min(rows, 8 * rows**0.5))))


@fast_kernel
def _encode(columns: Floats, shift: Floats, unit: Floats, codes: np.ndarray) -> None:
    for j in range(len(columns)):
        centre, inverse = shift[j], 1 / unit[j] if unit[j] > 0 else 0.0
        for i in range(columns.shape[1]):
            codes[j, i] = np.int32(np.rint((columns[j, i] - centre) * inverse))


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


@fast_kernel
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

"""X'V for up to eight vectors at once, the product that screening repeats most.

It is limited by memory, not arithmetic. So eight vectors share each pass, and dense columns are read from a 16-bit
copy, with a bound on what that costs in accuracy.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, reciprocal
from leastwise.runtime.jit import fast_kernel

LANES = 8
LARGEST = 32767


def _aligned_zeros(rows: int, columns: int, dtype: type) -> np.ndarray:
    """They start on a cache line, so that no vector load straddles two."""
    room: np.ndarray = np.zeros(rows * columns + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][: rows * columns].reshape(rows, columns)


class Sketch:
    """Dense columns as `codes * unit + shift`, right to half a unit, with a row of codes for each column."""

    def __init__(self, dense: np.ndarray) -> None:
        self.rows, columns = dense.shape
        low, high = np.array([dense.min(axis=0), dense.max(axis=0)], np.float64)
        self.shift = low / 2 + high / 2
        self.unit = (high - low) / (2 * LARGEST - 2)
        self.codes = _aligned_zeros(columns, -(-self.rows // 16) * 16, np.int16)  # whole vectors, for the product
        _encode(dense, self.shift, reciprocal(self.unit), self.codes)

    def multiply(self, vectors: Floats, out: Floats) -> None:
        """out[:, :columns] = vectors @ (X - shift), for LANES rows of `vectors`."""
        sizes = np.abs(vectors).max(axis=1, initial=1e-300)  # dividing by them gives single precision the range
        singles = _aligned_zeros(LANES, self.codes.shape[1], np.float32)
        singles[:, : self.rows] = vectors / sizes[:, None]
        _dense_product(self.codes, self.unit, singles, sizes, out)

    def error(self) -> Floats:
        """For each column, a bound on the error per unit of a vector's norm: the codes', and that of float32 sums."""
        rows = self.rows
        return self.unit * (rows**0.5 * (0.5 + LARGEST * 2.0**-24 * (4 + min(rows, 8 * rows**0.5))))


@fast_kernel
def _encode(dense: np.ndarray, shift: Floats, inverse: Floats, codes: np.ndarray) -> None:
    for j in range(len(codes)):
        for i in range(len(dense)):
            codes[j, i] = np.rint((dense[i, j] - shift[j]) * inverse[j])


@fast_kernel
def _dense_product(codes: np.ndarray, unit: Floats, v: np.ndarray, sizes: Floats, out: Floats) -> None:
    for j in range(len(codes)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
        for i in range(codes.shape[1]):
            x = np.float32(codes[j, i])
            s0 += x * v[0, i]
            s1 += x * v[1, i]
            s2 += x * v[2, i]
            s3 += x * v[3, i]
            s4 += x * v[4, i]
            s5 += x * v[5, i]
            s6 += x * v[6, i]
            s7 += x * v[7, i]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for lane in range(LANES):
            out[lane, j] = sums[lane] * sizes[lane] * unit[j]

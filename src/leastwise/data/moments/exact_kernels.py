"""The pass again, in double-double, for data whose digits are at risk.

A dense sum of products starts from a bias above twice its bound by Cauchy-Schwarz, so every partial sum s stays within
a factor of two of the last. Then t = fma(a, b, s) leaves s - t exact, and fma(a, b, s - t) is the rounding error:
four operations a product, where the textbook form takes ten.
"""

from typing import Any

import numpy as np

from leastwise.data.moments.kernels import sort_by_cell
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import PLAIN, TRANSPOSED, by_reference, dgemm
from leastwise.runtime.double_kernels import add_multiple, exact_product, exact_sum, fma
from leastwise.runtime.jit import kernel
from leastwise.runtime.strided import copy_shifted

RUN = 128
"""Rows summed from one bias."""


@kernel
def _two_steps(s: float, error: float, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    t = fma(a, b, s)
    u = fma(c, d, t)
    return u, error + (fma(a, b, s - t) + fma(c, d, t - u))


@kernel
def _add_products(a: Floats, b: Floats, rows: int, width: int, work: Floats, high: Floats, low: Floats) -> None:
    """(high, low) += a'b in the lower triangle. `a` and `b` are padded with zeros to multiples of 4 both ways."""
    a_norms = work[0]
    b_norms = work[1]
    s0 = work[2]
    e0 = work[3]
    s1 = work[4]
    e1 = work[5]
    work[:2].fill(0.0)
    for k in range(rows):
        for j in range(width):
            a_norms[j] += a[k, j] * a[k, j]
            b_norms[j] += b[k, j] * b[k, j]
    for j in range(width):
        a_norms[j] = 4.0 * np.sqrt(a_norms[j])
        b_norms[j] = np.sqrt(b_norms[j])
    for i in range(0, width, 2):
        reach = (i + 5) // 4 * 4
        for j in range(reach):
            s0[j] = a_norms[i] * b_norms[j]
            s1[j] = a_norms[i + 1] * b_norms[j]
            e0[j] = e1[j] = 0.0
        for k in range(0, rows, 4):
            p0, p1, p2, p3 = a[k, i], a[k + 1, i], a[k + 2, i], a[k + 3, i]
            q0, q1, q2, q3 = a[k, i + 1], a[k + 1, i + 1], a[k + 2, i + 1], a[k + 3, i + 1]
            b0, b1, b2, b3 = b[k], b[k + 1], b[k + 2], b[k + 3]
            for j in range(reach):
                x0, x1, x2, x3 = b0[j], b1[j], b2[j], b3[j]
                s, e = _two_steps(s0[j], e0[j], p0, x0, p1, x1)
                t, f = _two_steps(s1[j], e1[j], q0, x0, q1, x1)
                s0[j], e0[j] = _two_steps(s, e, p2, x2, p3, x3)
                s1[j], e1[j] = _two_steps(t, f, q2, x2, q3, x3)
        for row in range(i, min(i + 2, width)):
            sums = work[2 + 2 * (row - i)]
            errors = work[3 + 2 * (row - i)]
            bias = a_norms[row]
            for j in range(row + 1):
                sums[j] -= bias * b_norms[j]
            add_multiple(1.0, 0.0, sums[: row + 1], errors, high[row], low[row])


@kernel
def _add_cross(a: Floats, b: Floats, rows: int, width: int, out: Floats) -> None:
    """out += a'b in plain arithmetic, which is enough for a product with a low part."""
    size = by_reference(width)
    step = by_reference(a.shape[1])
    one = by_reference(1.0)
    dgemm(
        by_reference(PLAIN),
        by_reference(TRANSPOSED),
        size,
        size,
        by_reference(rows),
        one,
        b.ctypes.data,
        step,
        a.ctypes.data,
        step,
        one,
        out.ctypes.data,
        by_reference(len(out)),
    )


@kernel
def sparse_entries(row: int, sparse: tuple, columns: Ints, values: Floats) -> int:
    """Copy one row's sparse entries out of a block, and count them."""
    coded, coded_values, pointer, scattered_columns, scattered_values = sparse
    count = len(coded)
    for entry in range(count):
        columns[entry] = coded[entry, row]
        values[entry] = coded_values[entry, row] if entry < len(coded_values) else 1.0
    if len(pointer):
        for entry in range(pointer[row], pointer[row + 1]):
            columns[count] = scattered_columns[entry]
            values[count] = scattered_values[entry]
            count += 1
    return count


@kernel
def _add_sparse(
    weight: float, columns: Ints, values: Floats, row: Floats, row_low: Floats, high: Floats, low: Floats
) -> None:
    for a in range(len(columns)):
        scaled, scaled_low = exact_product(weight, 0.0, values[a], 0.0)
        add_multiple(scaled, scaled_low, row, row_low, high[columns[a]], low[columns[a]])
        for b in range(a + 1):
            i, j = max(columns[a], columns[b]), min(columns[a], columns[b])
            product, error = exact_product(scaled, scaled_low, values[b], 0.0)
            total, carry = exact_sum(high[i, j], product)
            high[i, j], low[i, j] = exact_sum(total, low[i, j] + (carry + error))


@kernel
def accumulate_exactly(
    pieces: Ints,
    low_pieces: Ints,
    shift: Floats,
    sparse: tuple,
    cells: Ints,
    weights: Floats,
    share: tuple,
    high: Floats,
    low: Floats,
) -> None:
    """As `accumulate`. `low_pieces` is empty when the dense columns have no low parts."""
    first, stop, chunk, group, groups = share
    width = len(shift) + 1
    size = high.shape[1]
    padded = (width + 3) // 4 * 4
    buffer, buffer_low = np.zeros((chunk, padded)), np.zeros((chunk, padded))
    runs = np.zeros((4, RUN, padded))
    work = np.empty((6, padded))
    no_shift = np.zeros(len(shift))
    a = runs[0]
    a_low = runs[1]
    b = runs[2]
    b_low = runs[3]
    starts = np.empty(len(high) + 2, np.int64)
    places = np.empty(chunk, np.int64)
    order = np.empty(chunk, np.int64)
    columns = np.empty(size, np.int64)
    values = np.empty(size)
    trusted: Any = np.int64(0)  # a literal would compile the callee a second time
    for start in range(first, stop, chunk):
        own = places[: min(chunk, stop - start)]
        sort_by_cell(cells, start, group, groups, starts, own, order)
        copy_shifted(pieces, start, own, shift, trusted, buffer)
        copy_shifted(low_pieces, start, own, no_shift, trusted, buffer_low)
        for cell in range(group, len(high), groups):
            for run in range(starts[cell], starts[cell + 1], RUN):
                rows = min(RUN, starts[cell + 1] - run)
                for k in range(rows):
                    row, row_low = buffer[run + k], buffer_low[run + k]
                    row[width - 1] = 1.0
                    weight = weights[order[run + k]] if len(weights) else 1.0
                    for j in range(padded):
                        b[k, j] = row[j]
                        a[k, j] = weight * row[j]
                    if len(weights) or len(low_pieces):
                        for j in range(padded):
                            b_low[k, j] = row_low[j]
                            a_low[k, j] = fma(weight, row_low[j], fma(weight, row[j], -a[k, j]))
                    count = sparse_entries(order[run + k], sparse, columns, values)
                    _add_sparse(weight, columns[:count], values, row[:width], row_low, high[cell], low[cell])
                a[rows:].fill(0.0)
                if len(weights) or len(low_pieces):
                    _add_cross(a_low, b, rows, width, low[cell])
                if len(low_pieces):
                    _add_cross(a, b_low, rows, width, low[cell])
                _add_products(a, b, rows, width, work, high[cell], low[cell])

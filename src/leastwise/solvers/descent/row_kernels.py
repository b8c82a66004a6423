"""Compiled loops over the rows of X = [dense | sparse], where `sparse` is a CSR matrix's (starts, columns, values).

Dense entries are centred one by one, so a large offset costs no digits. Sparse columns are centred through totals, so a
row costs only its stored entries.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel, inline_kernel

Sparse = tuple[Ints, Ints, Floats]

_AHEAD = 4
"""Rows are asked for this many places before they are used, so that the wait for memory overlaps with arithmetic."""


@intrinsic
def _prefetch(_context: Any, _address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(types.intp), generate


@inline_kernel
def _ask_ahead(dense: np.ndarray, rows: Ints, position: int) -> None:
    if position + _AHEAD < len(rows):
        width = dense.shape[1] * dense.itemsize
        address = np.intp(dense.ctypes.data) + np.intp(rows[position + _AHEAD]) * width
        for offset in range(0, width if width < 2048 else 2048, 64):  # the processor follows a longer row by itself
            _prefetch(address + offset)


@fast_kernel
def accumulate(
    dense: np.ndarray,
    sparse: Sparse,
    centre: Floats,
    rows: Ints,
    weights: Floats,
    first: int,
    last: int,
    coef: Floats,
    out: Floats,
) -> None:
    """out = sum of weight * x * (x'coef) over `rows[first:last]`, for centred x."""
    starts, columns, values = sparse
    split = dense.shape[1]
    shift = 0.0
    total = 0.0
    for j in range(len(out)):
        out[j] = 0.0
    for j in range(np.uintp(split), np.uintp(len(out))):
        shift += centre[j] * coef[j]
    for position in range(first, last):
        _ask_ahead(dense, rows, position)
        i = rows[position]
        fitted = -shift
        for j in range(split):
            fitted += (dense[i, j] - centre[j]) * coef[j]
        for k in range(starts[i], starts[i + np.uintp(1)]):
            fitted += values[k] * coef[columns[k]]
        fitted *= weights[position]
        total += fitted
        for j in range(split):
            out[j] += fitted * (dense[i, j] - centre[j])
        for k in range(starts[i], starts[i + np.uintp(1)]):
            out[columns[k]] += fitted * values[k]
    for j in range(np.uintp(split), np.uintp(len(out))):
        out[j] -= total * centre[j]


@fast_kernel
def survey(
    dense: np.ndarray,
    sparse: Sparse,
    centre: Floats,
    rows: Ints,
    targets: Floats,
    precision: Floats,
    lengths: Floats,
    out: Floats,
) -> None:
    """For each centred x of `rows`, add target * x to `out` and set its length to sum(precision * x^2)."""
    starts, columns, values = sparse
    split = dense.shape[1]
    empty = 0.0
    total = 0.0
    for j in range(np.uintp(split), np.uintp(len(out))):
        empty += precision[j] * centre[j] * centre[j]
    for position in range(len(rows)):
        _ask_ahead(dense, rows, position)
        i = rows[position]
        target = targets[position]
        length = empty
        for j in range(split):
            x = dense[i, j] - centre[j]
            length += precision[j] * x * x
            out[j] += target * x
        for k in range(starts[i], starts[i + np.uintp(1)]):
            column = columns[k]
            length += precision[column] * values[k] * (values[k] - 2 * centre[column])
            out[column] += target * values[k]
        lengths[position] = length
        total += target
    for j in range(np.uintp(split), np.uintp(len(out))):
        out[j] -= total * centre[j]


@fast_kernel
def minibatches(
    dense: np.ndarray,
    sparse: Sparse,
    centre: Floats,
    rows: Ints,
    weights: Floats,
    size: int,
    momentum: float,
    rule: tuple[Floats, ...],
    coef: Floats,
    average: Floats,
) -> None:
    """Take a proximal step for each `size` of `rows`, and average the iterates after the first quarter.

        b <- clip(soft_threshold(b - step * estimated gradient, threshold) * shrink, low, high)

    The gradient at b is estimated as the exact one at the anchor, plus G_batch (b - anchor). `rule` holds contiguous
    vectors, of which `scale` leads from the centred columns to Z. `coef` starts at the anchor, and `average` is
    measured from it.
    """
    scale, anchor, gradient, step, threshold, shrink, low, high = rule
    stride = np.zeros(len(coef))
    offset = np.zeros(len(coef))
    product = np.zeros(len(coef))
    count = len(rows) // size
    for batch in range(count):
        accumulate(dense, sparse, centre, rows, weights, batch * size, (batch + 1) * size, offset, product)
        share = 1 / (count - count // 4) if batch >= count // 4 else 0.0
        for j in range(len(coef)):
            value = coef[j] - step[j] * (gradient[j] + scale[j] * product[j]) + momentum * stride[j]
            kink = threshold[j] if value > threshold[j] else -threshold[j] if value < -threshold[j] else value
            value = (value - kink) * shrink[j]
            value = low[j] if value < low[j] else high[j] if value > high[j] else value
            stride[j] = value - coef[j]
            coef[j] = value
            offset[j] = (value - anchor[j]) * scale[j]
            average[j] += share * (value - anchor[j])

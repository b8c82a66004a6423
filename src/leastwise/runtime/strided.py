"""Read users' float matrices in place from kernels.

A matrix is described by its address and strides, so one compiled kernel serves every memory order, float32 and float64,
and any number of separate columns. The caller keeps the arrays alive while a description is in use.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import inline_kernel, kernel

TILE = 32
"""Rows handled together when reading by columns, so that the rows being written stay in the first-level cache."""


def describe(matrices: Sequence[np.ndarray]) -> Ints:
    """For each matrix: its address, its steps between rows and columns, its width, and the bytes of a number."""
    rows = [(part.__array_interface__["data"][0], *part.strides, part.shape[1], part.itemsize) for part in matrices]
    return np.array(rows, dtype=np.int64).reshape(-1, 5)


def _loader(stored: Any) -> Any:
    @intrinsic
    def load(_context: Any, _address: Any, _index: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_value_type(types.CPointer(stored)))
            value = builder.load(builder.gep(pointer, [arguments[1]]), align=1)
            return context.cast(builder, value, stored, types.float64)

        return types.float64(types.int64, types.int64), generate

    return load


_double, _single = _loader(types.float64), _loader(types.float32)


@intrinsic
def _pointer(_context: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.uintp), generate


@kernel
def borrowed(matrix: Floats) -> Floats:
    """A view of a C-ordered matrix whose references are not counted, so that tuples of its rows pass cheaply."""
    return carray(_pointer(matrix.ctypes.data), matrix.shape)


@inline_kernel
def _value(address: int, item: int) -> float:
    """The float of `item` bytes at this address."""
    return _double(address, 0) if item == 8 else _single(address, 0)


@kernel
def copy_shifted(pieces: Ints, first: int, places: Ints, shift: Floats, trusted: int, out: Floats) -> None:
    """out[places[i]] = row `first + i` less `shift`. A negative place skips the row.

    NaN becomes 0, except in the first `trusted` columns.
    """
    for start in range(0, len(places), TILE):
        stop = min(start + TILE, len(places))
        column = 0
        for piece in range(len(pieces)):
            address, row_step, step, width, item = pieces[piece]
            address += first * row_step
            gap = np.nan if column < trusted else 0.0
            if step == item and width > 1:
                offsets = shift[column:]
                for i in range(start, stop):
                    if places[i] >= 0:
                        row = out[places[i], column:]
                        source = address + i * row_step
                        if item == 8:
                            for j in range(width):
                                value = _double(source, j) - offsets[j]
                                row[j] = value if value == value else gap
                        else:
                            for j in range(width):
                                value = _single(source, j) - offsets[j]
                                row[j] = value if value == value else gap
            else:
                for j in range(width):
                    offset = shift[column + j]
                    for i in range(start, stop):
                        if places[i] >= 0:
                            source = address + i * row_step + j * step
                            value = _value(source, item) - offset
                            out[np.uint64(places[i]), np.uint64(column + j)] = value if value == value else gap
            column += width


@kernel
def add_weighted_columns(pieces: Ints, shift: Floats, coef: Floats, out: Floats) -> None:
    """out += (column - shift) * coef, with each row's terms added in the order of the columns."""
    column = 0
    for piece in range(len(pieces)):
        address, row_step, step, width, item = pieces[piece]
        offsets = shift[column:]
        weights = coef[column:]
        tile = 8 if abs(step) < abs(row_step) and width > 1 else 2048
        for start in range(0, len(out), tile):
            totals = out[start : start + tile]
            for j in range(width):
                offset = offsets[j]
                weight = weights[j]
                source = address + start * row_step + j * step
                for i in range(len(totals)):
                    value = _double(source, i) if row_step == item == 8 else _value(source + i * row_step, item)
                    totals[i] += (value - offset) * weight
        column += width


@kernel
def count_outside(pieces: Ints, rows: int, low: Floats, high: Floats, counts: Ints) -> None:
    """For each column, add up how many of its values are NaN, below `low` or above `high`."""
    column = 0
    for piece in range(len(pieces)):
        address, row_step, step, width, item = pieces[piece]
        lows = low[column:]
        highs = high[column:]
        own = counts[column:]
        by_rows = step == item and width > 1
        column += width
        for i in range(rows if by_rows else 0):
            for j in range(width):
                value = _double(address + i * row_step, j) if item == 8 else _single(address + i * row_step, j)
                own[j] += 1 - ((value >= lows[j]) & (value <= highs[j]))
        for j in range(0 if by_rows else width):
            count = 0
            source = address + j * step
            least = lows[j]
            most = highs[j]
            for i in range(rows):
                value = _double(source, i) if row_step == item == 8 else _value(source + i * row_step, item)
                count += 1 - ((value >= least) & (value <= most))
            own[j] += count

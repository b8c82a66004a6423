"""The pass: add rows' weighted outer products to the lower triangle of their cells' matrices."""

import numpy as np

from leastwise.features.strided import copy_shifted
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import PLAIN, UPPER, by_reference, dsyrk
from leastwise.runtime.jit import kernel


@kernel
def sort_by_cell(cells: Ints, first: int, group: int, groups: int, starts: Ints, places: Ints, order: Ints) -> None:
    """Counting sort of `len(places)` rows from `first`, keeping only the cells equal to `group` modulo `groups`.

    Cell c gets places `starts[c]` to `starts[c + 1]`, and `order` maps places back to rows.
    """
    for cell in range(len(starts)):
        starts[cell] = 0
    for i in range(len(places)):
        starts[cells[first + i] + 2] += 1
    starts[1] = 0
    for cell in range(len(starts) - 2):
        starts[cell + 2] = starts[cell + 1] + (starts[cell + 2] if cell % groups == group else 0)
    for i in range(len(places)):
        cell = cells[first + i]
        places[i] = -1
        if cell >= 0 and (groups == 1 or cell % groups == group):
            places[i] = starts[cell + 1]
            order[places[i]] = first + i
            starts[cell + 1] += 1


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
            columns[count], values[count] = scattered_columns[entry], scattered_values[entry]
            count += 1
    return count


@kernel
def accumulate(
    pieces: Ints, shift: Floats, trusted: int, sparse: tuple, cells: Ints, weights: Floats, share: tuple, gram: Floats
) -> None:
    """`share` is (first row, stop row, rows per chunk, group, groups). `weights` is empty when they are all 1."""
    first, stop, chunk, group, groups = share
    width, size = len(shift) + 1, gram.shape[1]
    buffer, starts = np.empty((chunk, width)), np.empty(len(gram) + 2, np.int64)
    places, order = np.empty(chunk, np.int64), np.empty(chunk, np.int64)
    columns, values = np.empty(size, np.int64), np.empty(size)
    has_sparse = len(sparse[0]) > 0 or len(sparse[2]) > 0
    for start in range(first, stop, chunk):
        own = places[: min(chunk, stop - start)]
        sort_by_cell(cells, start, group, groups, starts, own, order)
        copy_shifted(pieces, start, own, shift, trusted, buffer)
        for cell in range(group, len(gram), groups):
            total = gram[cell]
            for place in range(starts[cell], starts[cell + 1]):
                row = buffer[place]
                row[width - 1] = 1.0
                weight = weights[order[place]] if len(weights) else 1.0
                for a in range(sparse_entries(order[place], sparse, columns, values) if has_sparse else 0):
                    scaled, sums = weight * values[a], total[columns[a]]
                    for j in range(width):
                        sums[j] += scaled * row[j]
                    for b in range(a + 1):
                        high, low = max(columns[a], columns[b]), min(columns[a], columns[b])
                        total[np.uint64(high), np.uint64(low)] += scaled * values[b]
                if len(weights):
                    root = np.sqrt(weight)
                    for j in range(width):
                        row[j] *= root
            if starts[cell + 1] > starts[cell]:
                dsyrk(
                    by_reference(UPPER),
                    by_reference(PLAIN),
                    by_reference(width),
                    by_reference(starts[cell + 1] - starts[cell]),
                    by_reference(1.0),
                    buffer[starts[cell]].ctypes.data,
                    by_reference(width),
                    by_reference(1.0),
                    total.ctypes.data,
                    by_reference(size),
                )


@kernel
def mirror(gram: Floats, first: int, stop: int) -> None:
    """Copy each cell's lower triangle to its upper one, in tiles."""
    size = gram.shape[1]
    for cell in range(first, stop):
        matrix = gram[cell]
        for top in range(0, size, 16):
            for j in range(top + 1, size):
                for i in range(top, min(top + 16, j)):
                    matrix[np.uint64(i), np.uint64(j)] = matrix[np.uint64(j), np.uint64(i)]

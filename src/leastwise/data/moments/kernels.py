"""The pass: add rows' weighted outer products to the lower triangle of their cells' matrices."""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import PLAIN, UPPER, by_reference, dsyrk
from leastwise.runtime.jit import kernel
from leastwise.runtime.strided import copy_shifted


@kernel
def sort_by_cell(cells: Ints, first: int, group: int, groups: int, starts: Ints, places: Ints, order: Ints) -> None:
    """Counting sort of `len(places)` rows from `first`, keeping only the cells equal to `group` modulo `groups`.

    Cell c gets places `starts[c]` to `starts[c + 1]`, and `order` maps places back to rows.
    """
    starts.fill(0)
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
def _add_coded(coded: Ints, coded_values: Floats, rows: Ints, weights: Floats, dense: Floats, total: Floats) -> None:
    """Group sums and cross-tables, one table at a time, so that it stays in cache and its misses overlap."""
    columns = np.empty((len(coded), len(rows)), np.uint64)
    values = np.empty((len(coded), len(rows)))
    for a in range(len(coded)):
        for i in range(len(rows)):
            columns[a, i] = coded[a, rows[i]]
            values[a, i] = coded_values[a, rows[i]] if a < len(coded_values) else 1.0
        for i in range(len(rows)):
            column = columns[a, i]
            scaled = weights[i] * values[a, i]
            for j in range(np.uint64(dense.shape[1])):
                total[column, j] += scaled * dense[i, j]
        for b in range(a + 1):
            for i in range(len(rows)):
                high, low = max(columns[a, i], columns[b, i]), min(columns[a, i], columns[b, i])
                total[high, low] += weights[i] * values[a, i] * values[b, i]


@kernel
def _add_scattered(sparse: tuple, rows: Ints, weights: Floats, dense: Floats, total: Floats) -> None:
    """Each scattered entry times the dense columns, the coded ones and the entries before it."""
    coded, coded_values, pointer, columns, values = sparse
    for i in range(len(rows)):
        row = rows[i]
        for a in range(pointer[row], pointer[row + 1]):
            column = np.uint64(columns[a])
            scaled = weights[i] * values[a]
            for j in range(np.uint64(dense.shape[1])):
                total[column, j] += scaled * dense[i, j]
            for b in range(len(coded)):
                other = np.uint64(coded[b, row])
                value = coded_values[b, row] if b < len(coded_values) else 1.0
                total[max(column, other), min(column, other)] += scaled * value
            for b in range(pointer[row], a + 1):
                other = np.uint64(columns[b])
                total[max(column, other), min(column, other)] += scaled * values[b]


@kernel
def _widen(dense: Floats, low: Floats, high: Floats) -> None:
    """Widen each column's `low` and `high` to these rows. Taking four at a time spares stores; the last may repeat."""
    last = len(dense) - 1
    for i in range(0, len(dense), 4):
        a, b, c, d = dense[i], dense[min(i + 1, last)], dense[min(i + 2, last)], dense[min(i + 3, last)]
        for j in range(len(low)):
            least, most = low[j], high[j]
            for value in (a[j], b[j], c[j], d[j]):
                least, most = value if value < least else least, value if value > most else most
            low[j], high[j] = least, most


@kernel
def _add_products(dense: Floats, total: Floats) -> None:
    """total += dense' dense, in the lower triangle."""
    rows = by_reference(len(dense))
    width = by_reference(dense.shape[1])
    upper = by_reference(UPPER)
    plain = by_reference(PLAIN)
    one = by_reference(1.0)
    dsyrk(upper, plain, width, rows, one, dense.ctypes.data, width, one, total.ctypes.data, by_reference(len(total)))


@kernel
def accumulate(
    pieces: Ints,
    shift: Floats,
    trusted: int,
    sparse: tuple,
    cells: Ints,
    weights: Floats,
    share: tuple,
    gram: Floats,
    ranges: Floats,
) -> None:
    """Add one share of a block's rows to the matrices of their cells.

    `share` is (first row, stop row, rows per chunk, group, groups). `weights` is empty when they are all 1.
    `ranges` has, for each cell, the least and the greatest shifted value of the leading columns.
    """
    first, stop, chunk, group, groups = share
    width = len(shift) + 1
    buffer = np.empty((chunk, width))
    starts = np.empty(len(gram) + 2, np.int64)
    own_weights = np.empty(chunk)
    places = np.empty(chunk, np.int64)
    order = np.empty(chunk, np.int64)
    for start in range(first, stop, chunk):
        own = places[: min(chunk, stop - start)]
        sort_by_cell(cells, start, group, groups, starts, own, order)
        copy_shifted(pieces, start, own, shift, trusted, buffer)
        for cell in range(group, len(gram), groups):
            rows = order[starts[cell] : starts[cell + 1]]
            dense = buffer[starts[cell] : starts[cell + 1]]
            if not len(rows):
                continue
            for i in range(len(rows)):
                dense[i, width - 1] = 1.0
                own_weights[i] = weights[rows[i]] if len(weights) else 1.0
            _widen(dense, ranges[cell, 0], ranges[cell, 1])
            if len(sparse[0]):
                _add_coded(sparse[0], sparse[1], rows, own_weights, dense, gram[cell])
            if len(sparse[2]):
                _add_scattered(sparse, rows, own_weights, dense, gram[cell])
            for i in range(len(rows) if len(weights) else 0):
                root = np.sqrt(own_weights[i])
                for j in range(width):
                    dense[i, j] *= root
            _add_products(dense, gram[cell])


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

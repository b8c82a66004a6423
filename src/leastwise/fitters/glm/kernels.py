"""One pass over a block for many fits at once: their losses and gradients, or some of their rows' values.

A tile of rows has a linear predictor for each fit, E = U V. The gradients on the raw columns are then U'(w r), where r
holds the rows' scores. A family is given by its Tweedie power, or by `LOGISTIC`.
"""

from typing import Any, cast

import numpy as np

from leastwise.designs.family import LARGEST_EXPONENT
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import PLAIN, TRANSPOSED, by_reference, dgemm
from leastwise.runtime.elementary import exp, log1p
from leastwise.runtime.jit import fast_kernel
from leastwise.runtime.strided import copy_shifted

LOGISTIC = -1.0
LOSS, SQUARES, CURVATURE, INFORMATION, ETA = range(5)
"""What can be asked of each row besides its score. The curvature is the observed second derivative, where that is
sure to be positive, and otherwise the information."""
LEAST_WEIGHT = 1e-15
TILE_NUMBERS = 1 << 14
NO, YES, UNTRUSTED = cast(Any, (np.False_, np.True_, np.int64(0)))  # a literal would compile its callee again


@fast_kernel
def row_values(power: float, wanted: int, target: Floats, eta: Floats, scores: Floats, out: Floats) -> None:
    """Each entry's score, and the value that is `wanted`. The loss is the negative log likelihood."""
    if power == LOGISTIC:
        for i in range(len(eta)):
            out[i] = exp(-abs(eta[i]))
        for i in range(len(eta)):
            scores[i] = target[i] - 1.0 if eta[i] > 0 else target[i]
        for i in range(len(eta)):  # in a loop of its own, so that the two are not added in another order
            scores[i] += (out[i] if eta[i] > 0 else -out[i]) / (1 + out[i])
        if wanted == LOSS:
            for i in range(len(eta)):
                out[i] = log1p(out[i]) + eta[i] * ((eta[i] > 0) - target[i])
        elif wanted == SQUARES:
            for i in range(len(eta)):
                out[i] = scores[i] * scores[i]
        else:
            for i in range(len(eta)):
                out[i] = out[i] / (1 + out[i]) ** 2 + LEAST_WEIGHT
    elif power == 1:
        for i in range(len(eta)):
            mean = exp(eta[i] if eta[i] < LARGEST_EXPONENT else LARGEST_EXPONENT)
            scores[i] = target[i] - mean
            out[i] = mean - target[i] * eta[i] if wanted == LOSS else scores[i] ** 2 if wanted == SQUARES else mean
    else:
        first, second = 1 - power, 2 - power
        observed = wanted == CURVATURE and power <= 2
        for i in range(len(eta)):
            lower = target[i] * exp(first * eta[i] if first * eta[i] < LARGEST_EXPONENT else LARGEST_EXPONENT)
            upper = exp(second * eta[i] if second * eta[i] < LARGEST_EXPONENT else LARGEST_EXPONENT)
            scores[i] = lower - upper
            loss = (upper * (1 / second) if second else eta[i]) - lower * (1 / first)
            out[i] = loss if wanted == LOSS else second * upper - first * lower if observed else upper
        for i in range(len(eta) if wanted == SQUARES else 0):
            out[i] = (target[i] - exp(eta[i] if eta[i] < LARGEST_EXPONENT else LARGEST_EXPONENT)) ** 2
    for i in range(len(eta) if wanted == ETA else 0):
        out[i] = eta[i]


@fast_kernel
def _add_sparse(sparse: tuple, rows: Ints, by_column: Floats, by_row: Floats, forward: bool) -> None:
    """by_row += S by_column for the sparse raw columns S of these rows; or, backward, by_column += S' by_row."""
    coded, coded_values, pointer, columns, values = sparse
    fits = np.uintp(by_row.shape[1])
    for a in range(len(coded)):
        for i in range(len(rows)):
            column, value = np.uintp(coded[a, rows[i]]), coded_values[a, rows[i]] if a < len(coded_values) else 1.0
            if fits == 1 and forward:
                by_row[i, 0] += value * by_column[column, 0]
                continue
            if fits == 1:
                by_column[column, 0] += value * by_row[i, 0]
                continue
            source, total = (by_column[column], by_row[i]) if forward else (by_row[i], by_column[column])
            for k in range(fits):
                total[k] += value * source[k]
    for i in range(len(rows) if len(pointer) else 0):
        for entry in range(pointer[rows[i]], pointer[rows[i] + 1]):
            column, value = np.uintp(columns[entry]), values[entry]
            source, total = (by_column[column], by_row[i]) if forward else (by_row[i], by_column[column])
            for k in range(fits):
                total[k] += value * source[k]


@fast_kernel
def _multiply(first: Floats, second: Floats, transposed: bool, out: Floats) -> None:
    """out += first @ second, or with `first` transposed. All are C-ordered, and may have further rows."""
    if out.shape[1] == 1:  # BLAS would spend its time packing
        vector, total = second.reshape(-1), out.reshape(-1)
        for i in range(len(first)):
            if transposed:
                for j in range(first.shape[1]):
                    total[j] += vector[i] * first[i, j]
            else:
                product = 0.0
                for j in range(first.shape[1]):
                    product += first[i, j] * vector[j]
                total[i] += product
        return
    rows, inner = (first.shape[1], len(first)) if transposed else first.shape
    dgemm(
        by_reference(PLAIN),
        by_reference(TRANSPOSED if transposed else PLAIN),
        by_reference(out.shape[1]),
        by_reference(rows),
        by_reference(inner),
        by_reference(1.0),
        second.ctypes.data,
        by_reference(out.shape[1]),
        first.ctypes.data,
        by_reference(first.shape[1]),
        by_reference(1.0),
        out.ctypes.data,
        by_reference(out.shape[1]),
    )


@fast_kernel
def add_scores(
    pieces: Ints,
    shift: Floats,
    sparse: tuple,
    cells: Ints,
    outcomes: Floats,
    span: tuple,
    power: float,
    coef: Floats,
    members: Floats,
    wanted: Ints,
    totals: Floats,
    gradient: Floats,
    by_row: Floats,
) -> None:
    """For the rows from `span[0]` to `span[1]`, and a fit in each column of `coef`.

    `outcomes` has the rows' targets, weights, offsets and least losses. A fit counts a cell's rows if it is 1 in
    `members`. `totals` gets the weighted sum of each `wanted` value, and `by_row` has each row's last, unweighted.
    That and `gradient` may be empty.
    """
    width, fits = len(shift) + 1, coef.shape[1]
    tile = max(16, min(256, TILE_NUMBERS // (width // 2 + 2 * fits)))
    buffer, room, counted = np.empty((tile, width)), np.empty((4, tile * fits)), np.empty(len(members) + 1)
    places, order = np.empty(16 * tile, np.int64), np.empty(tile, np.int64)
    for i in range(tile):
        buffer[i, width - 1] = 1.0
    for cell in range(len(counted)):
        counted[cell] = 0.0
        for k in range(fits if cell < len(members) else 0):
            counted[cell] += members[cell, k] != 0
    target, weights, offsets, least = outcomes[0], outcomes[1], outcomes[2], outcomes[3]
    start, stop = span
    while start < stop:
        count = seen = 0
        while count < tile and seen < len(places) and start + seen < stop:
            places[seen], order[count] = count if counted[cells[start + seen]] else -1, start + seen
            count, seen = count + (places[seen] >= 0), seen + 1
        copy_shifted(pieces, start, places[:seen], shift, UNTRUSTED, buffer)
        start += seen
        if not count:
            continue
        rows, dense, size = order[:count], buffer[:count], count * fits
        eta, targets = room[0, :size].reshape(count, fits), room[1, :size].reshape(count, fits)
        scores, values = room[2, :size].reshape(count, fits), room[3, :size].reshape(count, fits)
        for i in range(count):
            y, offset = target[rows[i]], offsets[rows[i]]
            for k in range(fits):
                eta[i, k], targets[i, k] = offset, y
        _multiply(dense, coef, NO, eta)
        _add_sparse(sparse, rows, coef, eta, YES)
        for place in range(len(wanted)):
            row_values(power, wanted[place], room[1, :size], room[0, :size], room[2, :size], room[3, :size])
            total, last = totals[place], place == len(wanted) - 1
            for i in range(count):
                weight, member = weights[rows[i]], members[cells[rows[i]]]
                floor = least[rows[i]] if wanted[place] == LOSS else 0.0
                for k in range(fits):
                    total[k] += weight * member[k] * (values[i, k] - floor)
                    scores[i, k] *= weight * member[k]
                for k in range(fits if last and len(by_row) else 0):
                    by_row[k, rows[i]] = values[i, k]
        if len(gradient):
            _multiply(dense, scores, YES, gradient)
            _add_sparse(sparse, rows, gradient, scores, NO)


@fast_kernel
def transformed(moments: Floats, starts: Ints, rows: Ints, values: Floats, out: Floats) -> None:
    """out = T' M T, where T is in compressed columns."""
    line = np.empty(len(moments))
    for i in range(len(out)):
        for k in range(len(line)):
            line[k] = 0.0
        for a in range(starts[i], starts[i + 1]):
            source, value = moments[rows[a]], values[a]
            for k in range(len(line)):
                line[k] += value * source[k]
        for j in range(len(out)):
            total = 0.0
            for b in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                total += line[np.uintp(rows[b])] * values[b]
            out[i, j] = total

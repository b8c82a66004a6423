"""One pass over a block for many fits at once: their losses and gradients, or some of their rows' values.

A tile of rows has a linear predictor for each fit, E = U V. The gradients on the raw columns are then U'(w r), where r
holds the rows' scores. These kernels are templates: `kernels_of` compiles them with a family's own formulas.
"""

from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from leastwise.families.family import LARGEST_EXPONENT, Formulas
from leastwise.families.links import Link, Softmax
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import PLAIN, TRANSPOSED, by_reference, dgemm
from leastwise.runtime.elementary import exp, log1p
from leastwise.runtime.jit import fast_kernel, inline_kernel, rebound
from leastwise.runtime.strided import copy_shifted

LOSS, SQUARES, CURVATURE, INFORMATION, ETA = range(5)
"""What can be asked of each row besides its score."""
TILE_NUMBERS = 1 << 14
NO, YES, UNTRUSTED = cast(Any, (np.False_, np.True_, np.int64(0)))  # a literal would compile its callee again


mean: Any = None
loss: Any = None
slopes: Any = None
"""A family's own, in the copies that are compiled."""


class FamilyKernels(NamedTuple):
    row_values: Any
    add_scores: Any


@cache
def kernels_of(formulas: Formulas, link: Link) -> FamilyKernels:
    if isinstance(link, Softmax):
        return FamilyKernels(class_values, fast_kernel(rebound(add_scores, "classes", row_values=class_values)))
    label = formulas.loss.__module__.rpartition(".")[2] + formulas.loss.__name__
    on_numbers = {"exp": exp, "log1p": log1p, "where": _where, "minimum": _minimum}
    named = {"mean": link.mean, **formulas._asdict()}
    own = {name: inline_kernel(rebound(formula, label, **on_numbers)) for name, formula in named.items()}
    for_rows = fast_kernel(rebound(row_values, label, **own))
    return FamilyKernels(for_rows, fast_kernel(rebound(add_scores, label, row_values=for_rows)))


@inline_kernel
def _where(condition: bool, chosen: float, otherwise: float) -> float:
    return chosen if condition else otherwise


@inline_kernel
def _minimum(first: float, second: float) -> float:
    return first if first < second else second


def row_values(parameter: float, wanted: int, target: Floats, eta: Floats, scores: Floats, out: Floats) -> None:
    """Each entry's score, and the value that is `wanted`."""
    if wanted == LOSS:
        for i in range(len(eta)):
            scores[i] = slopes(target[i], eta[i], parameter)[0]
            out[i] = loss(target[i], eta[i], parameter)
        return
    for i in range(len(eta)):
        scores[i], information, curvature = slopes(target[i], eta[i], parameter)
        out[i] = curvature if wanted == CURVATURE else information if wanted == INFORMATION else eta[i]
    for i in range(len(eta) if wanted == SQUARES else 0):
        out[i] = (target[i] - mean(_minimum(eta[i], LARGEST_EXPONENT))) ** 2


@fast_kernel
def class_values(parameter: float, wanted: int, target: Floats, eta: Floats, scores: Floats, out: Floats) -> None:
    """The same where each fit has a run of `parameter` entries. Their values add up to the row's."""
    count = int(parameter)
    for first in range(0, len(eta), count):
        top = eta[first]
        for i in range(first + 1, first + count):
            top = max(top, eta[i])
        for i in range(first, first + count):
            out[i] = eta[i] - top
    for i in range(len(eta)):
        scores[i] = exp(out[i])
    for first in range(0, len(eta), count):
        total = 0.0
        for i in range(first, first + count):
            total += scores[i]
        own = first + int(target[first])
        lost = np.log(total) - out[own]
        for i in range(first, first + count):
            scores[i] *= -1 / total
            out[i] = 0.0
        scores[own] += 1.0
        out[own] = lost
    for i in range(len(eta) if wanted != LOSS else 0):
        size = abs(scores[i])
        out[i] = size * size / 2 if wanted == SQUARES else eta[i] if wanted == ETA else size * (1 - size) / 2


@fast_kernel
def _add_sparse(sparse: tuple, rows: Ints, by_column: Floats, by_row: Floats, forward: bool) -> None:
    """by_row += S by_column for the sparse raw columns S of these rows; or, backward, by_column += S' by_row."""
    coded, coded_values, pointer, columns, values = sparse
    fits = np.uintp(by_row.shape[1])
    for a in range(len(coded)):
        for i in range(len(rows)):
            column = np.uintp(coded[a, rows[i]])
            value = coded_values[a, rows[i]] if a < len(coded_values) else 1.0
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
            column = np.uintp(columns[entry])
            value = values[entry]
            source, total = (by_column[column], by_row[i]) if forward else (by_row[i], by_column[column])
            for k in range(fits):
                total[k] += value * source[k]


def raw_columns(pieces: Ints, shift: Floats, sparse: tuple, rows: Ints, size: int) -> Floats:
    """All `size` of them, for some rows in ascending order."""
    places = np.full(rows[-1] + 1 - rows[0], -1)
    places[rows - rows[0]] = np.arange(len(rows))
    dense = np.ones((len(rows), len(shift) + 1))
    copy_shifted(pieces, rows[0], places, shift, UNTRUSTED, dense)
    columns = np.pad(dense, ((0, 0), (0, size - dense.shape[1])))
    if size > dense.shape[1]:
        _add_sparse(sparse, rows, np.eye(size), columns, YES)
    return columns


@fast_kernel
def _multiply(first: Floats, second: Floats, transposed: bool, out: Floats) -> None:
    """out += first @ second, or with `first` transposed. All are C-ordered, and may have further rows."""
    if out.shape[1] == 1:  # BLAS would spend its time packing
        vector = second.reshape(-1)
        total = out.reshape(-1)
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


def add_scores(
    pieces: Ints,
    shift: Floats,
    sparse: tuple,
    cells: Ints,
    outcomes: Floats,
    span: tuple,
    parameter: float,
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
    width = len(shift) + 1
    fits = coef.shape[1]
    tile = max(16, min(256, TILE_NUMBERS // (width // 2 + 2 * fits)))
    buffer = np.empty((tile, width))
    room = np.empty((4, tile * fits))
    counted = np.empty(len(members) + 1)
    places = np.empty(16 * tile, np.int64)
    order = np.empty(tile, np.int64)
    for i in range(tile):
        buffer[i, width - 1] = 1.0
    for cell in range(len(counted)):
        counted[cell] = 0.0
        for k in range(fits if cell < len(members) else 0):
            counted[cell] += members[cell, k] != 0
    target = outcomes[0]
    weights = outcomes[1]
    offsets = outcomes[2]
    least = outcomes[3]
    start, stop = span
    while start < stop:
        count = seen = 0
        while count < tile and seen < len(places) and start + seen < stop:
            places[seen] = count if counted[cells[start + seen]] else -1
            order[count] = start + seen
            count += places[seen] >= 0
            seen += 1
        copy_shifted(pieces, start, places[:seen], shift, UNTRUSTED, buffer)
        start += seen
        if not count:
            continue
        rows = order[:count]
        dense = buffer[:count]
        size = count * fits
        eta = room[0, :size].reshape(count, fits)
        targets = room[1, :size].reshape(count, fits)
        scores = room[2, :size].reshape(count, fits)
        values = room[3, :size].reshape(count, fits)
        for i in range(count):
            y = target[rows[i]]
            offset = offsets[rows[i]]
            for k in range(fits):
                eta[i, k] = offset
                targets[i, k] = y
        _multiply(dense, coef, NO, eta)
        _add_sparse(sparse, rows, coef, eta, YES)
        for place in range(len(wanted)):
            row_values(parameter, wanted[place], room[1, :size], room[0, :size], room[2, :size], room[3, :size])
            total = totals[place]
            last = place == len(wanted) - 1
            for i in range(count):
                weight = weights[rows[i]]
                member = members[cells[rows[i]]]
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
            source = moments[rows[a]]
            value = values[a]
            for k in range(len(line)):
                line[k] += value * source[k]
        for j in range(len(out)):
            total = 0.0
            for b in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                total += line[np.uintp(rows[b])] * values[b]
            out[i, j] = total

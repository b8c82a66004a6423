"""Evaluate a `Tensor` a tile of rows at a time, so that its features stay in cache."""

from typing import Any

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import kernel

TILE = 128


@kernel
def _locate(tensor: Any, values: Floats, first: int, rows: int, slot: Ints, past: Floats) -> None:
    """Each value's slot, and the share of the way to the next. Beyond the end knots a value stands on them."""
    for variable in range(len(values)):
        start, stop = tensor.knot_starts[variable], tensor.knot_starts[variable + 1]
        for i in range(rows):
            value, low, share = values[variable, first + i], start, 0.0
            if value != value:
                low += tensor.slots[variable] - 1
            elif start == stop:
                low += int(value)
            elif value >= tensor.knots[stop - 1]:
                low = stop - 1
            elif value > tensor.knots[start]:
                high = stop - 1
                while high - low > 1:
                    middle = (low + high) >> 1
                    low, high = (middle, high) if tensor.knots[middle] <= value else (low, middle)
                share = (value - tensor.knots[low]) / (tensor.knots[high] - tensor.knots[low])
            slot[variable, i], past[variable, i] = low - start, share


@kernel
def _features(tensor: Any, values: Floats, first: int, rows: int, slot: Ints, past: Floats, out: Floats) -> None:
    _locate(tensor, values, first, rows, slot, past)
    for i in range(rows):
        out[0, i] = 1.0
    for feature in range(len(tensor.owners)):
        variable, start = tensor.owners[feature], tensor.table_starts[feature]
        for i in range(rows):
            at, share = np.uint64(start + slot[variable, i]), past[variable, i]
            out[feature + 1, i] = tensor.tables[at] * (1 - share) + tensor.tables[at + np.uint64(1)] * share


@kernel
def fill_columns(tensor: Any, values: Floats, scales: Floats, out: np.ndarray) -> None:
    tile = min(TILE, max(len(scales), 1))
    slot, past = np.empty((len(values), tile), np.int64), np.empty((len(values), tile))
    features = np.empty((len(tensor.owners) + 1, tile))
    for first in range(0, len(scales), tile):
        rows, own = min(tile, len(scales) - first), scales[first:]
        _features(tensor, values, first, rows, slot, past, features)
        for column in range(len(out)):
            a, b, c = tensor.columns[column, 0], tensor.columns[column, 1], tensor.columns[column, 2]
            row = out[column, first:]
            for i in range(rows):
                row[i] = features[a, i] * features[b, i] * features[c, i] * own[i]


@kernel
def add_columns(tensor: Any, values: Floats, coef: Floats, out: Floats) -> None:
    tile = min(TILE, max(len(out), 1))
    slot, past = np.empty((len(values), tile), np.int64), np.empty((len(values), tile))
    features = np.empty((len(tensor.owners) + 1, tile))
    for first in range(0, len(out), tile):
        rows, totals = min(tile, len(out) - first), out[first:]
        _features(tensor, values, first, rows, slot, past, features)
        for column in range(len(coef)):
            a, b, c, weight = (
                tensor.columns[column, 0],
                tensor.columns[column, 1],
                tensor.columns[column, 2],
                coef[column],
            )
            for i in range(rows):
                totals[i] += features[a, i] * features[b, i] * features[c, i] * weight

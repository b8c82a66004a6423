"""Evaluate a `Tensor` a tile of rows at a time, so that its features stay in cache."""

from typing import Any

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import kernel

TILE = 128


@kernel
def _locate(knots: Floats, slots: int, values: Floats, slot: Ints, past: Floats) -> None:
    """Each value's slot, and the share of the way to the next. Beyond the end knots a value stands on them."""
    for i in range(len(values)):
        value = values[i]
        low, high = 0, len(knots) - 1
        past[i] = 0.0
        if value != value:
            low = slots - 1
        elif high < 0:  # a category
            low = int(value)
        elif value >= knots[high]:
            low = high
        elif value > knots[0]:
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if knots[middle] <= value else (low, middle)
            past[i] = (value - knots[low]) / (knots[high] - knots[low])
        slot[i] = low


@kernel
def add_columns(tensor: Any, values: Floats, scales: Floats, coef: Floats, targets: Ints, out: np.ndarray) -> None:
    """Add each column, times its `coef` and the rows' `scales`, to the row of `out` that is its target."""
    tile = min(TILE, max(len(scales), 1))
    slot = np.empty((len(values), tile), np.int64)
    past = np.empty((len(values), tile))
    features = np.empty((len(tensor.owners) + 1, tile))
    features[0] = 1.0
    for first in range(0, len(scales), tile):
        own = scales[first : first + tile]
        for variable in range(len(values)):
            knots = tensor.knots[tensor.knot_starts[variable] : tensor.knot_starts[variable + 1]]
            _locate(
                knots, tensor.slots[variable], values[variable, first : first + tile], slot[variable], past[variable]
            )
        for feature in range(len(tensor.owners)):
            variable = tensor.owners[feature]
            start = tensor.table_starts[feature]
            for i in range(len(own)):
                at = np.uint64(start + slot[variable, i])
                share = past[variable, i]
                features[feature + 1, i] = tensor.tables[at] * (1 - share) + tensor.tables[at + np.uint64(1)] * share
        for column in range(len(coef)):
            a, b, c = tensor.columns[column]
            weight = coef[column]
            row = out[targets[column], first:]
            for i in range(len(own)):
                row[i] += features[a, i] * features[b, i] * features[c, i] * own[i] * weight

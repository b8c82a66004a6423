"""The sums that one step of iterative refinement needs, from residuals found on the rows in double-double."""

from typing import Any

import numpy as np

from leastwise.data.dataset import FittedRows
from leastwise.data.moments.exact_kernels import sparse_entries
from leastwise.data.moments.gather import low_parts
from leastwise.designs.blocks import encode
from leastwise.designs.encoder import Encoder
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double
from leastwise.runtime.double_kernels import add_multiple, exact_product, exact_sum
from leastwise.runtime.jit import kernel
from leastwise.runtime.strided import copy_shifted, describe

CHUNK = 256


@kernel
def _add_gradient(
    pieces: Ints, low_pieces: Ints, shift: Floats, sparse: tuple, weights: Floats, vector: Floats, sums: Floats
) -> None:
    """sums += w r u for each row u, where r = u . vector. Row 0 of both holds high parts, and row 1 low ones."""
    width = len(shift) + 1
    high = np.ones((CHUNK, width))
    low = np.zeros((CHUNK, width))
    no_shift = np.zeros(len(shift))
    columns = np.empty(vector.shape[1], np.int64)
    values = np.empty(vector.shape[1])
    trusted: Any = np.int64(0)
    for start in range(0, len(weights), CHUNK):
        places = np.arange(min(CHUNK, len(weights) - start))
        copy_shifted(pieces, start, places, shift, trusted, high)
        copy_shifted(low_pieces, start, places, no_shift, trusted, low)
        for i in range(len(places)):
            if weights[start + i] == 0:
                continue
            count = sparse_entries(start + i, sparse, columns, values)
            total = 0.0
            rest = 0.0
            for j in range(width + count):
                at, value, value_low = (
                    (j, high[i, j], low[i, j]) if j < width else (columns[j - width], values[j - width], 0.0)
                )
                product, error = exact_product(value, value_low, vector[0, at], vector[1, at])
                total, carry = exact_sum(total, product)
                rest += carry + error
            total, rest = exact_sum(total, rest)
            scaled, scaled_low = exact_product(weights[start + i], 0.0, total, rest)
            add_multiple(scaled, scaled_low, high[i], low[i], sums[0], sums[1])
            for j in range(count):
                add_multiple(
                    scaled, scaled_low, values[j : j + 1], no_shift, sums[0, columns[j] :], sums[1, columns[j] :]
                )


def correlate_residuals(vector: Double, encoder: Encoder, shift: Floats, rows: FittedRows) -> tuple[Double]:
    """sum(w r u) over the rows' raw columns u, where r = u . vector."""
    encoder = encoder.numbered_alike()
    parts = np.stack([vector.high, vector.low])
    total = Double(np.zeros(len(vector)))
    first = 0
    for block in encode(encoder, rows.batch, rows.selector, trust_plain=False, exact=True):
        weights = rows.weights[first : first + len(block.rows.cells)]
        sums = np.zeros(parts.shape)
        lows = low_parts(block)
        _add_gradient(describe(block.dense), describe(lows), shift, block.sparse, weights, parts, sums)
        total = total + Double(*sums)
        first += len(weights)
    return (total,)

"""The sums that one step of iterative refinement needs, from residuals found on the rows in double-double."""

from copy import copy
from typing import Any

import numpy as np

from leastwise.features.encoding import Encoding
from leastwise.features.passes import Gatherer
from leastwise.features.selector import Selector
from leastwise.features.strided import copy_shifted, describe
from leastwise.moments.exact_kernels import sparse_entries
from leastwise.moments.gather import low_parts
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double
from leastwise.runtime.double_kernels import add_multiple, exact_product, exact_sum
from leastwise.runtime.jit import kernel
from leastwise.tables.source import Batch

CHUNK = 256


@kernel
def _add_pulls(
    pieces: Ints, low_pieces: Ints, shift: Floats, sparse: tuple, weights: Floats, vector: Floats, sums: Floats
) -> None:
    """sums += w r u for each row u, where r = u . vector. Row 0 of both holds high parts, and row 1 low ones."""
    width = len(shift) + 1
    high, low, no_shift = np.ones((CHUNK, width)), np.zeros((CHUNK, width)), np.zeros(len(shift))
    columns, values = np.empty(vector.shape[1], np.int64), np.empty(vector.shape[1])
    trusted: Any = np.int64(0)
    for start in range(0, len(weights), CHUNK):
        places = np.arange(min(CHUNK, len(weights) - start))
        copy_shifted(pieces, start, places, shift, trusted, high)
        copy_shifted(low_pieces, start, places, no_shift, trusted, low)
        for i in range(len(places)):
            if weights[start + i] == 0:
                continue
            count, total, rest = sparse_entries(start + i, sparse, columns, values), 0.0, 0.0
            for j in range(width + count):
                at, value, value_low = (
                    (j, high[i, j], low[i, j]) if j < width else (columns[j - width], values[j - width], 0.0)
                )
                product, error = exact_product(value, value_low, vector[0, at], vector[1, at])
                total, carry = exact_sum(total, product)
                rest += carry + error
            total, rest = exact_sum(total, rest)
            pull, pull_low = exact_product(weights[start + i], 0.0, total, rest)
            add_multiple(pull, pull_low, high[i], low[i], sums[0], sums[1])
            for j in range(count):
                add_multiple(pull, pull_low, values[j : j + 1], no_shift, sums[0, columns[j] :], sums[1, columns[j] :])


class ResidualSums(Gatherer):
    """For each raw column u, the sum over fitted rows of w u r, where r is the raw columns weighed by `vector`."""

    def __init__(self, encoding: Encoding, shift: Floats, selector: Selector, vector: Double) -> None:
        self.encoding = encoding.merge(Encoding(encoding.recipe))[0]  # a copy, which numbers columns the same way
        self.shift, self.selector, self.vector = shift, selector, np.stack([vector.high, vector.low])
        self.sums = Double(np.zeros(encoding.size))

    def add(self, batch: Batch) -> None:
        for block in self.encoding.blocks(batch, self.selector, trust_plain=False, exact=True):
            weights = self.selector.fitted(block.rows.cells) * (
                1.0 if block.rows.weights is None else block.rows.weights
            )
            weights = np.asarray(weights, np.float64)
            lows, sums = low_parts(block), np.zeros(self.vector.shape)
            _add_pulls(describe(block.dense), describe(lows), self.shift, block.sparse, weights, self.vector, sums)
            self.sums = self.sums + Double(*sums)

    def merge(self, later: "ResidualSums") -> "ResidualSums":
        merged = copy(self)
        merged.sums = self.sums + later.sums
        return merged

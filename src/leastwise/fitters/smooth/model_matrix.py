"""A sample's model matrix and its Gram matrix, to which columns can be added and from which they can be dropped.

They are held in single precision, which is plenty for choosing. Coefficients are found afterwards in double.
"""

import numpy as np

from leastwise.fitters.smooth.layout import LargeCategories
from leastwise.runtime.arrays import Bools, Floats
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.variance_components import LevelBlock, NormalEquations

BLOCK_COLUMNS = 256


class ModelMatrix:
    """Blocks of columns, centred and times the `root` of the weights. The `large` categories are sparse."""

    def __init__(self, large: LargeCategories, values: Floats, root: Floats) -> None:
        self.root = root
        self.rows = len(root)
        self.blocks: list[np.ndarray] = []
        self.gram = np.empty((0, 0), np.float32)
        self.set_levels(large, values)

    def set_levels(self, large: LargeCategories, values: Floats) -> None:
        self.levels = large.levels
        self.indicators = large.indicators(values, self.root)
        self.pairs = large.pairs(self.indicators)
        self.by_level = np.vstack([np.empty((0, self.levels), np.float32), *map(self._by_level, self.blocks)])

    def _by_level(self, block: np.ndarray) -> np.ndarray:
        indicators = self.indicators.astype(np.float32)
        return np.array([indicators @ column for column in block] if self.levels else (), np.float32).reshape(
            len(block), self.levels
        )

    def append(self, *new: np.ndarray) -> None:
        """Centre these blocks in place, and border the Gram matrix, a pair of blocks at a time."""
        root = self.root.astype(np.float32)
        old = len(self.blocks)
        for block in new:
            for column, mean in zip(block, block @ root / self.rows, strict=True):
                column -= mean * root
        self.blocks += new
        edges = np.cumsum([0, *map(len, self.blocks)])
        gram = np.empty((edges[-1], edges[-1]), np.float32)
        gram[: edges[old], : edges[old]] = self.gram

        def fill(pair: tuple[int, int]) -> None:
            down, across = (slice(*edges[place : place + 2]) for place in pair)
            gram[down, across] = product = self.blocks[pair[0]] @ self.blocks[pair[1]].T
            gram[across, down] = product.T

        pairs = [(late, early) for late in range(old, len(self.blocks)) for early in range(late + 1)]
        in_parallel(fill, pairs, 0.1 * self.rows * edges[-1] * (edges[-1] - edges[old]))
        self.gram = gram
        self.by_level = np.vstack([self.by_level, *map(self._by_level, new)])

    def keep(self, kept: Bools) -> None:
        old = self.blocks
        self.blocks = []
        for own in np.split(kept, np.cumsum(list(map(len, old)))[:-1]):
            block = old.pop(0)  # a block at a time, so that the columns are never held twice
            block = block if own.all() else block[own]
            if self.blocks and len(self.blocks[-1]) + len(block) <= 3 * BLOCK_COLUMNS // 2:
                block = np.concatenate([self.blocks.pop(), block])
            self.blocks.append(block)
        self.gram = self.gram.compress(kept, 0).compress(kept, 1)
        self.by_level = self.by_level[kept]

    def equations(self, target: Floats) -> NormalEquations:
        levels = None
        if self.levels:
            levels = LevelBlock(self.by_level, self.indicators @ self.root, self.pairs, self.indicators @ target)
        single = target.astype(np.float32)
        cross = np.concatenate([block @ single for block in self.blocks], dtype=np.float64)
        return NormalEquations(self.gram, cross, float(target @ target), self.rows, self.rows, levels)

    def times(self, coef: Floats) -> Floats:
        """`coef` covers the columns and then the levels."""
        fitted = coef[len(self.gram) :] @ self.indicators
        for block in self.blocks:
            fitted += coef[: len(block)].astype(np.float32) @ block
            coef = coef[len(block) :]
        return fitted

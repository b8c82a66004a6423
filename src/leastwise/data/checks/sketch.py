"""Count distinct values in bounded memory, from the least few of their hashes."""

import numpy as np

from leastwise.data.draw import scramble

SKETCH = 1 << 15


class DistinctCount:
    """The number of distinct 64-bit values: exact below `SKETCH` of them, and then within about 1%."""

    def __init__(self, hashes: np.ndarray) -> None:
        hashes = np.sort(hashes)  # np.unique is many times slower when it uses a hash table
        self.least = hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]][:SKETCH].copy()
        self.is_exact = len(self.least) < SKETCH
        self.distinct = len(self.least) if self.is_exact else (SKETCH - 1) * 2.0**64 / float(self.least[-1])

    @classmethod
    def of(cls, values: np.ndarray) -> "DistinctCount":
        return cls(scramble(values.view(np.uint64)))

    def merge(self, other: "DistinctCount") -> "DistinctCount":
        return DistinctCount(np.append(self.least, other.least))

"""Which rows a sample keeps. Each row holds a 64-bit ticket, and the lowest tickets win.

A ticket depends only on a seed and the row's position. So any batch, thread or worker can draw on its own, and drawing
again among the winners of several parts gives the winners of the whole table.
"""

from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import EPS, Bools, Floats, Ints

GOLDEN = 0x9E3779B97F4A7C15
"""2^64 divided by the golden ratio."""


def scramble(values: np.ndarray) -> np.ndarray:
    """A fixed one-to-one mixing of unsigned 64-bit integers (SplitMix64's finaliser)."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> shift)) * multiplier
    return values ^ (values >> 31)


def lowest(values: np.ndarray, count: int) -> Bools:
    """Marks the `count` lowest values. Ties go to the earlier one, so that batching does not change the choice."""
    if len(values) <= count:
        return np.ones(len(values), dtype=bool)
    bound = np.partition(values, count - 1)[count - 1]
    chosen = values < bound
    chosen[np.flatnonzero(values == bound)[: count - np.count_nonzero(chosen)]] = True
    return chosen


class Draw(NamedTuple):
    """One way to deal the tickets. Draws with different salts are independent, unless they are `even`."""

    salt: int = 0
    even: bool = False
    """Tickets are multiples of the golden ratio, modulo 1. The winners are then evenly spaced, but have no period."""

    @classmethod
    def seeded(cls, seed: int, purpose: int) -> "Draw":
        """The draw that a user's seed gives. Each `purpose`, such as folds or test rows, has its own number."""
        return cls(scramble(np.array([(2 * seed + purpose + 1) % 2**64], np.uint64)).item())

    def tickets(self, positions: Ints) -> np.ndarray:
        tickets = np.asarray(positions, np.int64).view(np.uint64)
        return tickets * GOLDEN if self.even else scramble(tickets + self.salt)

    def by_chance(self, positions: Ints, chance: Floats | float) -> Bools:
        """Marks each row with this chance, which may differ by row. A lower chance marks only some of the same rows."""
        return self.tickets(positions) < (np.minimum(chance, 1 - EPS) * 2.0**64).astype(np.uint64)

    def by_count(self, positions: Ints, count: int) -> Bools:
        """Marks exactly `count` of the rows, or all if there are fewer."""
        return lowest(self.tickets(positions), count)

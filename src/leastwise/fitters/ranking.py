"""How well scores put the positive rows above the negative ones."""

from dataclasses import dataclass

import numpy as np

from leastwise.runtime.arrays import Floats, group_sums

MOST_SCORES = 1 << 19
FINEST = 2.0**-12
"""Past `MOST_SCORES` distinct log odds they are rounded to this, so that memory stays flat."""


@dataclass
class Ranking:
    """Pieces of rows, each as three rows of an array: scores, and positive and negative weights. They add up."""

    pieces: list[Floats]

    @classmethod
    def of(cls, scores: Floats, target: Floats, weights: Floats) -> "Ranking":
        return cls([np.array([scores, weights * target, weights * (1 - target)])])

    def __add__(self, other: "Ranking") -> "Ranking":
        both = Ranking(self.pieces + other.pieces)
        if sum(piece.shape[1] for piece in both.pieces) <= 2 * MOST_SCORES:
            return both
        table = both.table()
        return Ranking([_merged(table, FINEST) if table.shape[1] > MOST_SCORES else table])

    def table(self) -> Floats:
        """With each distinct score once, ascending."""
        return _merged(np.hstack([np.empty((3, 0)), *self.pieces]))

    def auc(self) -> float | None:
        """The chance that a positive row scores above a negative one, with ties counting half."""
        _, positive, negative = self.table()
        pairs = positive.sum() * negative.sum()
        return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else None


def _merged(table: Floats, step: float = 0.0) -> Floats:
    scores, places = np.unique(
        np.round(np.clip(table[0], -50, 50) / step) * step if step else table[0], return_inverse=True
    )
    return np.array([scores, *(group_sums(places, weights, len(scores)) for weights in table[1:])])

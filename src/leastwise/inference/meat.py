"""The meat of a sandwich covariance, summed a slice of rows at a time. Each row has scores s."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.designs.levels import distinct
from leastwise.runtime.arrays import Floats, Ints


class Groups(NamedTuple):
    """Sums by cluster, or by each combination of clusters that occurs."""

    keys: list[np.ndarray]
    """For each way of clustering, each group's cluster."""
    sums: Floats

    @classmethod
    def of(cls, codes: Sequence[Ints], values: Floats) -> "Groups":
        """`codes` are not negative, and become the keys."""
        from scipy.sparse import csc_array

        joint = codes[0] if len(codes) == 1 else codes[0].astype(np.int64) * (int(codes[1].max()) + 1) + codes[1]
        found, places = distinct(joint, int(joint.max()) + 1)
        summing = csc_array((np.ones(len(places)), places, np.arange(len(places) + 1)), (len(found), len(places)))
        keys = [found] if len(codes) == 1 else list(np.divmod(found, int(codes[1].max()) + 1))
        return cls(keys, summing @ values)

    def merged(self, ways: Sequence[int]) -> "Groups":
        """With one group for each combination of the clusters of these ways."""
        labels, codes = zip(*(np.unique(self.keys[way], return_inverse=True) for way in ways), strict=True)
        groups = Groups.of(codes, self.sums)
        return Groups([own[found] for own, found in zip(labels, groups.keys, strict=True)], groups.sums)


@dataclass
class ClusterSums:
    pieces: list[Groups]

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.pieces + other.pieces)
        sizes = [piece.sums.size for piece in both.pieces]
        return ClusterSums([both.groups()]) if sum(sizes) > max(1 << 22, 3 * max(sizes, default=0)) else both

    def groups(self) -> Groups:
        keys = [np.concatenate(own) for own in zip(*(piece.keys for piece in self.pieces), strict=True)]
        return Groups(keys, np.concatenate([piece.sums for piece in self.pieces])).merged(range(len(keys)))

    def meat(self) -> tuple[Floats, list[int]]:
        """And the number of clusters each way. Two ways give the sum of their meats, less that of both together."""
        finest = self.groups()
        if len(finest.keys) == 1:
            return finest.sums.T @ finest.sums, [len(finest.sums)]
        first, second = (finest.merged([way]).sums for way in range(2))
        return first.T @ first + second.T @ second - finest.sums.T @ finest.sums, [len(first), len(second)]


@dataclass
class LagSums:
    """Of consecutive rows: the sum of (1 - |i - j| / (lags + 1)) s_i s_j' over rows at most `lags` apart."""

    lags: int
    meat: Floats
    head: Floats
    tail: Floats
    """The first and the last `lags` rows, which meet those of other slices."""

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "LagSums":
        return cls(lags, _bartlett(scores, lags), scores[:lags].copy(), scores[max(len(scores) - lags, 0) :].copy())

    def __add__(self, later: "LagSums") -> "LagSums":
        lags, meat = self.lags, self.meat + later.meat
        if lags:
            meat += _bartlett(np.vstack([self.tail, later.head]), lags)
            meat -= _bartlett(self.tail, lags) + _bartlett(later.head, lags)
        tail = np.vstack([self.tail, later.tail])
        return LagSums(lags, meat, np.vstack([self.head, later.head])[:lags], tail[max(len(tail) - lags, 0) :])


def _bartlett(scores: Floats, lags: int) -> Floats:
    """Two rows share as many windows of lags + 1 rows as their weight asks for."""
    if not lags:
        return scores.T @ scores
    totals, ends = np.vstack([np.zeros(scores.shape[1]), scores.cumsum(axis=0)]), np.arange(1, len(scores) + lags + 1)
    windows = totals[np.minimum(ends, len(scores))] - totals[np.maximum(ends - lags - 1, 0)]
    return windows.T @ windows / (lags + 1)

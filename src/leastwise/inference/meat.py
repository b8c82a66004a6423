"""The meat of a sandwich covariance: an estimate of the variance of the total score.

Row i has a score s_i, which is its contribution to the gradient of the log likelihood. A meat is found for each slice
of rows, and the slices' meats are added with `+`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.designs.levels import distinct
from leastwise.runtime.arrays import Floats, Ints


class ClusterTotals(NamedTuple):
    """The total score of each cluster or, with two ways of clustering, of each pair of clusters that occurs."""

    labels: Sequence[np.ndarray]
    """For each way of clustering, the cluster that each row of `totals` belongs to."""
    totals: Floats

    @classmethod
    def of(cls, codes: Sequence[Ints], scores: Floats) -> "ClusterTotals":
        """`codes` numbers the rows' clusters from 0, once for each way. Those numbers become the labels."""
        from scipy.sparse import csc_array

        shape = [int(way.max(initial=0)) + 1 for way in codes]
        found, places = distinct(np.ravel_multi_index(tuple(codes), shape), math.prod(shape))
        indicators = csc_array((np.ones(len(places)), places, np.arange(len(places) + 1)), (len(found), len(places)))
        return cls(np.unravel_index(found, shape), indicators @ scores)


def _totals_by(labels: Sequence[np.ndarray], scores: Floats) -> ClusterTotals:
    """As `ClusterTotals.of`, for labels of any type."""
    names, codes = zip(*(np.unique(way, return_inverse=True) for way in labels), strict=True)
    found, totals = ClusterTotals.of(codes, scores)
    return ClusterTotals(list(map(np.take, names, found)), totals)


@dataclass
class ClusteredMeat:
    """The sum of t t' over the clusters, where t is a cluster's total score."""

    slices: list[ClusterTotals]
    """A cluster may have rows in several. They are pooled when they grow large, which bounds the memory."""

    def __add__(self, other: "ClusteredMeat") -> "ClusteredMeat":
        both = ClusteredMeat(self.slices + other.slices)
        sizes = [each.totals.size for each in both.slices]
        return ClusteredMeat([both.pooled()]) if sum(sizes) > max(1 << 22, 3 * max(sizes, default=0)) else both

    def pooled(self) -> ClusterTotals:
        labels, totals = zip(*self.slices, strict=True)
        return _totals_by([np.concatenate(way) for way in zip(*labels, strict=True)], np.concatenate(totals))

    def matrix(self) -> tuple[Floats, list[int]]:
        """The meat, and the number of clusters each way.

        With two ways it is the sum of the one-way meats, less the meat of the pairs (Cameron, Gelbach and Miller).
        """
        labels, totals = self.pooled()
        if len(labels) == 1:
            return totals.T @ totals, [len(totals)]
        first, second = (_totals_by([way], totals).totals for way in labels)
        return first.T @ first + second.T @ second - totals.T @ totals, [len(first), len(second)]


@dataclass
class NeweyWestMeat:
    """The sum of (1 - |i - j| / (lags + 1)) s_i s_j' over rows at most `lags` apart. With no lags it is White's."""

    lags: int
    matrix: Floats
    head: Floats
    tail: Floats
    """The scores of the first and the last `lags` rows, which have neighbours in other slices."""

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "NeweyWestMeat":
        return cls(lags, _bartlett(scores, lags), scores[:lags].copy(), _last(scores, lags))

    def __add__(self, later: "NeweyWestMeat") -> "NeweyWestMeat":
        lags = self.lags
        matrix = self.matrix + later.matrix
        if lags:  # add the pairs that have a row in each slice
            matrix += _bartlett(np.vstack([self.tail, later.head]), lags)
            matrix -= _bartlett(self.tail, lags) + _bartlett(later.head, lags)
        head = np.vstack([self.head, later.head])[:lags]
        return NeweyWestMeat(lags, matrix, head, _last(np.vstack([self.tail, later.tail]), lags))


def _last(scores: Floats, count: int) -> Floats:
    return scores[max(len(scores) - count, 0) :].copy()


def _bartlett(scores: Floats, lags: int) -> Floats:
    """Newey and West's meat, from moving sums of lags + 1 scores: rows k apart share lags + 1 - k of those."""
    if not lags:
        return scores.T @ scores
    totals = np.pad(scores, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    windows = totals[lags + 1 :] - totals[: -lags - 1]
    return windows.T @ windows / (lags + 1)

"""Values of a number that recur, and have effects of their own.

Whole numbers match exactly. Others match to six significant digits, or to the nearest whole number if that is finer.
"""

from functools import cached_property

import msgspec
import numpy as np

from leastwise.runtime.arrays import Floats, Ints


def _resolution(values: Floats) -> Floats:
    """The unit of the last digit that counts."""
    return 10.0 ** np.clip(np.floor(np.log10(np.maximum(np.abs(values), 1e-200))) - 5, None, 0)


def recurring(values: Floats, least_rows: int, most: int) -> Floats:
    """The rounded values that occur in so many rows, ascending. Of too many, the commonest."""
    units = _resolution(values)
    found, counts = np.unique(np.rint(values / units) * units, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:most]
    return np.sort(found[commonest[(counts[commonest] >= least_rows) & ~np.isnan(found[commonest])]])


def edges_of(values: Floats) -> Floats:
    """Each of the ascending `values` is matched from one edge up to the next, and nothing between those pairs."""
    reach = _resolution(values) / 2
    pairs = np.column_stack([values - reach, np.nextafter(values + reach, np.inf)])
    return np.maximum.accumulate(pairs.ravel())


def matches(edges: Floats, numbers: Floats) -> Ints:
    """Each number's place among the values with these edges, or -1."""
    found = np.searchsorted(edges, numbers, "right")
    return np.where(found % 2, found // 2, -1)


class RepeatedValues(msgspec.Struct, dict=True):
    """What each value adds, beside the variable's line and curve. Any other value adds nothing."""

    values: np.ndarray
    effects: np.ndarray
    errors: np.ndarray
    """Their posterior standard deviations."""

    @cached_property
    def edges(self) -> Floats:
        return edges_of(self.values)

    def at(self, numbers: Floats) -> Floats:
        return np.append(self.effects, 0.0)[matches(self.edges, numbers)]

    def error_at(self, numbers: Floats) -> Floats:
        return np.append(self.errors, 0.0)[matches(self.edges, numbers)]

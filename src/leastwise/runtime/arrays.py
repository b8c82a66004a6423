"""Names for the array types that pass between stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

EPS = 2.0**-52


def group_sums(groups: Ints, values: Floats, count: int = 0) -> Floats:
    """The sum of the values in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, values, count), np.float64)


def reciprocal(values: Floats, least: Floats | float = 0.0) -> Floats:
    """1 / values, and 0 where they are not above `least`."""
    return 1 / np.where(values > least, values, np.inf)


def has_value(fitted: Floats) -> Bools:
    """The rows that have a prediction, for one linear predictor or several."""
    return ~np.isnan(fitted if fitted.ndim == 1 else fitted[:, 0])

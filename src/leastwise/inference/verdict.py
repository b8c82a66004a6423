"""Whether a model's gain over predicting the mean is more than luck."""

import math

import numpy as np

from leastwise.runtime.arrays import Floats, group_sums

MOST_PARTS = 10
STANDARD_ERRORS = 1.5


def beats_chance(loss: float, baseline: float, rows: int, grids: int) -> bool:
    """From mean held-out losses on so many `rows`, where the winner was picked along so many `grids` of settings.

    n / 2 log(baseline / loss) is a log likelihood ratio, which on pure noise would pass c with a chance below exp(-c).
    It is halved because folds train on one another's rows, and a grid counts as four tries.
    """
    return loss == 0 or rows / 4 * math.log(baseline / loss) > 2 + math.log(1 + 4 * grids)


def is_steady(losses: Floats, baselines: Floats) -> bool:
    """Whether the gain stands clear of how it varies between splits, given each one's sums of losses.

    It is taken as a log ratio, so that one wild row cannot make a large gain look unsure.
    """
    parts = np.arange(len(losses)) % MOST_PARTS
    losses, baselines = group_sums(parts, losses), group_sums(parts, baselines)
    if len(losses) < 2:
        return True
    floor = 1e-3 * baselines.mean() or 1.0
    gains = np.log((baselines + floor) / (np.minimum(losses, 1e300) + floor))
    return bool(gains.mean() > STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

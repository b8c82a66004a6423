"""Whether a model's gain over predicting the mean is more than luck."""

import math

import numpy as np

from leastwise.runtime.arrays import Floats, group_sums

MOST_PARTS = 10
STANDARD_ERRORS = 1.5


def beats_chance(loss: float, baseline: float, rows: int, grids: int) -> bool:
    """Whether a mean held-out `loss` on so many `rows` is too far below the `baseline` loss to be luck.

    n / 2 log(baseline / loss) is a log likelihood ratio, which on pure noise would pass c with a chance below exp(-c).
    It is halved because folds train on one another's rows. Each of the `grids` of settings that the model was picked
    from counts as four tries.
    """
    return loss == 0 or rows / 4 * math.log(baseline / loss) > 2 + math.log(1 + 4 * grids)


def is_steady(losses: Floats, baselines: Floats) -> bool:
    """Whether the mean gain over the baseline is well above its standard error, given each split's total losses.

    A gain is taken as a log ratio, so that one wild row cannot make a large gain look unsure.
    """
    parts = np.arange(len(losses)) % MOST_PARTS
    losses = group_sums(parts, losses)
    baselines = group_sums(parts, baselines)
    if len(losses) < 2:
        return True
    floor = 1e-3 * baselines.mean() or 1.0
    gains = np.log((baselines + floor) / (np.minimum(losses, 1e300) + floor))
    return bool(gains.mean() > STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

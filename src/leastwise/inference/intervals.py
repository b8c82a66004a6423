"""Prediction intervals from held-out residuals.

A residual is taken as a scale, which depends on the prediction, times a draw from one distribution. The scale joins the
mean absolute residuals of a few bins of predictions, and the distribution is that of the scaled residuals.
Each row counts once, whatever its weight, as it will when coverage is counted.
"""

import numpy as np

from leastwise.data.held_out import HeldOut
from leastwise.families import Family
from leastwise.inference.records import LOG_ODDS, ErrorQuantiles
from leastwise.runtime.arrays import Floats, group_sums

MOST_BINS = 8
BIN_ROWS = 40
TAIL_SHARE = 0.1


def error_quantiles(held_out: HeldOut, family: Family, factors: Floats | float = 1.0) -> ErrorQuantiles | None:
    """The distribution of the residuals over their `factors`, or None if there are fewer than two."""
    known = np.isfinite(held_out.predicted)
    if np.count_nonzero(known) < 2:
        return None
    predicted = held_out.predicted[known]
    residuals = ((held_out.target - held_out.predicted) / factors)[known]
    is_whole = family.counts and not (held_out.target % 1).any()
    found = ErrorQuantiles(*_scales(predicted, np.abs(residuals)), np.empty(0), is_whole)
    found.quantiles = _quantiles(np.sort(residuals / found.scale(predicted)))
    return found


def _scales(predicted: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Bin the predictions, with ties together. Gives each bin's mean prediction and mean absolute residual."""
    rows = len(sizes)
    count = int(np.clip(rows // BIN_ROWS, 2, MOST_BINS)) if rows >= BIN_ROWS else 1
    bins = ((np.searchsorted(np.sort(predicted), predicted) + 0.5) * (count / rows)).astype(np.intp)
    counts, centres, scales = (group_sums(bins, values) for values in (np.ones(rows), predicted, sizes))
    filled = counts > 0
    centres, first = np.unique(centres[filled] / counts[filled], return_index=True)
    scales = ((scales + sizes.mean()) / (counts + 1))[filled][first]  # as if each had one more, typical, row
    return centres, np.maximum(scales, np.finfo(float).tiny)


def _quantiles(values: Floats) -> Floats:
    """Of sorted values, at the probabilities whose log odds are `LOG_ODDS`.

    The k-th of n values has the plotting position k / (n + 1). Past both ends the tails are exponential, with the mean
    excess of the outermost tenth of the values.
    """
    ranks = np.arange(1, len(values) + 1)
    odds = np.log(ranks / ranks[::-1])
    inner = np.interp(LOG_ODDS, odds, values)
    count = min(max(int(TAIL_SHARE * len(values)), 5), len(values) - 1)
    lower = values[count] - values[:count].mean()
    upper = values[-count:].mean() - values[-count - 1]
    return inner - lower * np.maximum(odds[0] - LOG_ODDS, 0.0) + upper * np.maximum(LOG_ODDS - odds[-1], 0.0)

"""Prediction intervals from held-out residuals.

A residual is taken as a scale, which depends on the prediction, times a draw from one distribution. The scale joins the
mean absolute residuals of a few bins of predictions, and the distribution is that of the scaled residuals.
"""

import numpy as np

from leastwise.data.held_out import HeldOut
from leastwise.inference.records import LOG_ODDS, ErrorQuantiles
from leastwise.runtime.arrays import Floats, group_sums

MOST_BINS = 8
BIN_ROWS = 40
TAIL_SHARE = 0.1


def error_quantiles(held_out: HeldOut) -> ErrorQuantiles | None:
    """The weighted distribution of the held-out residuals, or None if there are fewer than two."""
    known = np.isfinite(held_out.predicted)
    if np.count_nonzero(known) < 2:
        return None
    order = np.argsort(held_out.predicted[known], kind="stable")
    target, predicted, weights = (values[known][order] for values in held_out)
    residuals = target - predicted
    shares = weights / weights.sum()
    rows = 1 / (shares @ shares)  # Kish's effective sample size
    found = ErrorQuantiles(*_scales(predicted, np.abs(residuals), shares, rows), np.empty(0))
    found.quantiles = _quantiles(residuals / found.scale(predicted), shares, rows)
    return found


def _scales(predicted: Floats, sizes: Floats, shares: Floats, rows: float) -> tuple[Floats, Floats]:
    """Bin the sorted predictions, with ties together. Gives each bin's mean prediction and mean absolute residual."""
    count = int(np.clip(rows // BIN_ROWS, 2, MOST_BINS)) if rows >= BIN_ROWS else 1
    midranks = np.cumsum(shares) - shares / 2
    bins = (midranks * count).astype(np.intp)[np.searchsorted(predicted, predicted)]
    weight, centres, scales = (group_sums(bins, shares * values) for values in (1.0, predicted, sizes))
    filled = weight > 0
    overall = float(shares @ sizes)
    centres, first = np.unique(centres[filled] / weight[filled], return_index=True)
    scales = ((scales + overall / rows) / (weight + 1 / rows))[filled][first]  # as if each had one more, typical, row
    return centres, np.maximum(scales, np.finfo(float).tiny)


def _quantiles(values: Floats, shares: Floats, rows: float) -> Floats:
    """Weighted quantiles at the probabilities whose log odds are `LOG_ODDS`.

    The k-th of n values has the plotting position k / (n + 1). Past both ends the tails are exponential, with the mean
    excess of the outermost tenth of the values.
    """
    order = np.argsort(values)
    values = values[order]
    shares = shares[order]
    chances = ((np.cumsum(shares) - shares / 2) * rows + 0.5) / (rows + 1)
    odds = np.log(chances / (1 - chances))
    inner = np.interp(LOG_ODDS, odds, values)
    count = min(max(int(TAIL_SHARE * len(values)), 5), len(values) - 1)
    lower = values[count] - values[:count].mean()
    upper = values[-count:].mean() - values[-count - 1]
    return inner - lower * np.maximum(odds[0] - LOG_ODDS, 0.0) + upper * np.maximum(LOG_ODDS - odds[-1], 0.0)

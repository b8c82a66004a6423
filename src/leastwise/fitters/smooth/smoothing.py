"""Exponential smoothing of sums by period, with the half-life chosen by forecasts from earlier periods."""

from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats

HALF_LIVES = 2.0 ** np.arange(-1, 8)
"""In periods."""
SLOPE_MEMORY = 8
"""A slope's half-life, as a multiple of the level's."""
SLOPE_GAIN, SERIES_GAIN = 0.2, 0.02
"""The shares of the squared error that a slope must remove, and that a level for each series must."""
SIDE_BY_SIDE = 1.7
"""Series run together, so a period has this many on average. A flag for holidays has fewer."""
TINY = 1e-300


class Smoothing(NamedTuple):
    """A way to forecast, and its squared error."""

    error: float
    half_life: float
    slope: float = 0.0
    """For each period."""


def _smoothed(sums: Floats, half_life: float) -> Floats:
    """Running sums along the last axis, in which earlier periods fade."""
    periods = np.arange(sums.shape[-1])
    return sums @ np.triu(0.5 ** (np.abs(periods - periods[:, None]) / half_life))


class Backtest(NamedTuple):
    """Weighted sums of a signal and their weights, with periods along the last axis."""

    sums: Floats
    weights: Floats
    horizon: int

    def _ahead(self, values: Floats) -> Floats:
        """The sum over the periods that follow each one, up to the horizon."""
        totals = np.cumsum(values, axis=-1)
        count = values.shape[-1]
        return totals[..., np.minimum(np.arange(count) + self.horizon, count - 1)] - totals

    def _mean_ahead(self, sums: Floats) -> Floats:
        return self._ahead(sums) / np.maximum(self._ahead(self.weights), TINY)

    def _error(self, forecasts: Floats) -> float:
        """Of a forecast from the end of each period after the first quarter, against the mean of those that follow."""
        misses = self._ahead(self.weights) * np.square(self._mean_ahead(self.sums) - forecasts)
        return float(misses[..., misses.shape[-1] // 4 :].sum())

    def common_level(self) -> Smoothing:
        sums, weights, _ = self
        periods = np.arange(len(sums))
        moments = np.array([weights, weights * periods, sums, weights * periods**2, sums * periods])
        reached = self._mean_ahead(weights * periods)
        flat = []
        sloped = []
        for half_life in HALF_LIVES:
            recent = _smoothed(moments[:3], half_life)
            centre, level = recent[1:] / np.maximum(recent[0], TINY)
            flat.append(Smoothing(self._error(level), half_life))
            for memory in (max(SLOPE_MEMORY * half_life, len(sums) / 8), np.inf):
                weight, first, total, second, product = _smoothed(moments, memory)
                slopes = (weight * product - first * total) / np.maximum(
                    weight * second - first**2, 1e-9 * weight**2 + TINY
                )
                sloped.append(Smoothing(self._error(level + slopes * (reached - centre)), half_life, slopes[-1]))
        return min(sloped) if min(sloped).error < (1 - SLOPE_GAIN) * min(flat).error else min(flat)

    @property
    def prior_weight(self) -> float:
        """Shrinks a series' own level towards the common one, as half a period at that level would."""
        return float(self.weights[self.weights > 0].mean() / 2)

    def about_common(self) -> "Backtest":
        """With a row for each series: less the mean of each period."""
        means = self.sums.sum(axis=0) / np.maximum(self.weights.sum(axis=0), TINY)
        return self._replace(sums=self.sums - self.weights * means)

    def own_levels(self, half_life: float) -> Floats:
        return _smoothed(self.sums, half_life) / (_smoothed(self.weights, half_life) + self.prior_weight)

    def gain_of_own_levels(self) -> tuple[float, float]:
        """The squared error that they remove, if it is enough, and their best half-life."""
        if np.count_nonzero(self.weights) < SIDE_BY_SIDE * np.count_nonzero(self.weights.any(axis=0)):
            return 0.0, 0.0
        error, half_life = min((self._error(self.own_levels(life)), life) for life in HALF_LIVES)
        without = self._error(0 * self.sums)
        return (without - error if error < (1 - SERIES_GAIN) * without else 0.0), half_life

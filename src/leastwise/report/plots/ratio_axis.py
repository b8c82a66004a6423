"""An axis whose positions are logs and whose labels are ratios, so that doubling and halving look the same size."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator

from leastwise.report.wording import figure

LARGEST = 690.0


class _RoundRatios(Locator):
    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = np.clip(sorted(self.axis.get_view_interval()), -LARGEST, LARGEST)
        if high - low < 1.7:
            ratios = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(math.exp(low), math.exp(high)))
            return np.log(ratios[ratios > 0]).tolist()
        first, last = low / math.log(10), high / math.log(10)
        if last - first < 3.2:
            steps = [1, 2, 5] if last - first < 2.1 else [1, 3]
            return np.log(np.outer(10.0 ** np.arange(math.floor(first), last), steps).ravel()).tolist()
        return (np.asarray(MaxNLocator(5, integer=True).tick_values(first, last)) * math.log(10)).tolist()


def ratio_scale(axis: Axis) -> None:
    axis.set_major_locator(_RoundRatios())
    axis.set_major_formatter(FuncFormatter(lambda log, _: f"×{_ratio(log)}"))


def _ratio(log: float) -> str:
    ratio = math.exp(min(log, LARGEST))
    return f"{ratio:.0e}" if ratio > 5e5 else figure(ratio, 4 if ratio > 100 else 10)

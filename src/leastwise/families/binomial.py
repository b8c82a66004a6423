"""Chances, by the logit link."""

from typing import Any

import numpy as np
from numpy import exp, log1p, where

from leastwise.families.family import Dispersion, Family, Formulas, times_log
from leastwise.families.links import Logit
from leastwise.runtime.arrays import Bools, Floats, Ints

LEAST_CURVATURE = 1e-15
CUTOFFS = np.append(np.arange(100) / 10_000, np.arange(10, 1001) / 1000)


def _loss(target: Any, eta: Any, _parameter: float) -> Any:
    return log1p(exp(-abs(eta))) + abs(eta) * where(eta < 0, target, 1 - target)


def _slopes(target: Any, eta: Any, _parameter: float) -> Any:
    small = exp(-abs(eta))
    yes = where(eta < 0, small, 1.0) / (1 + small)
    no = where(eta > 0, small, 1.0) / (1 + small)
    return target * no - (1 - target) * yes, yes * no, yes * no + LEAST_CURVATURE


class Binomial(Family, names=("binomial",)):
    """A target between 0 and 1 is a share of trials, whose number is the weight."""

    name = "binomial"
    title = "logistic"
    link = Logit()
    metrics = ("rmse", "deviance", "auc")
    events = "of the rarer class"
    at_limit = "a chance of 0 or 1"
    one_sided = "has only one class"
    has_intervals = False
    leak_share = 0.01
    most_knots = 32  # a yes or no says too little to place more
    formulas = Formulas(_loss, _slopes)

    def variance(self, mean: float) -> float:
        return mean * (1 - mean)

    def least_loss(self, target: Floats) -> Floats:
        return -times_log(target) - times_log(1 - target)

    def decisions(self, target: Floats, eta: Floats) -> Ints:
        """By class, and by the highest of the `CUTOFFS` that a row's chance reaches."""
        places = np.searchsorted(CUTOFFS, self.mean(eta), "right") - 1
        return np.bincount(places + len(CUTOFFS) * (target > 0), minlength=2 * len(CUTOFFS)).reshape(2, -1)

    def saturated(self, target: Floats, weights: Floats) -> float:
        from scipy.special import gammaln

        ways = gammaln(weights + 1) - gammaln(weights * target + 1) - gammaln(weights * (1 - target) + 1)
        return float(ways.sum() - weights @ self.least_loss(target))

    def first_guess(self, target: Floats, weights: Floats, offsets: Floats) -> Floats:
        mean = np.clip(np.average(target, weights=weights, keepdims=True), 1e-6, 1 - 1e-6)
        return np.full(len(target), self.link.eta(mean) - offsets.mean())

    def dispersion(self, target: Floats, weights: Floats, has_spare_rows: bool) -> Dispersion:
        if not (target % 1).any():
            return "fixed"
        return "nominal" if (weights % 1 == 0).all() and weights.max() > 1 else "estimated"

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return (target < 0) | (target > 1), "from 0 to 1"

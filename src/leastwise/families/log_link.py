"""Counts and amounts, whose effects multiply."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy import exp, minimum

from leastwise.errors import OptionError
from leastwise.families.family import LARGEST_EXPONENT, Family, Formulas, times_log
from leastwise.runtime.arrays import Bools, Floats


class LogLinked(Family):
    link = "log"
    limits = (0.0, math.inf)

    def linked(self, mean: Floats) -> Floats:
        return np.log(mean)

    def least_loss(self, target: Floats) -> Floats:
        eta = np.log(np.where(target > 0, target, 1.0))
        return np.where(target > 0, self.formulas.loss(target, eta, self.parameter), 0.0)

    def first_guess(self, target: Floats, weights: Floats, offsets: Floats) -> Floats:
        """Halfway from one rate for all to each row's target."""
        expected = np.exp(offsets - offsets.max())
        expected *= max(np.average(target, weights=weights), 1e-300) / np.average(expected, weights=weights)
        return np.log((target + expected) / 2) - offsets

    def are_counts(self, target: Floats, weights: Floats, has_spare_rows: bool) -> bool:
        events = weights * target
        return not (self.has_dispersion or has_spare_rows) and np.allclose(events, events.round(), 1e-9, 1e-6)

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return target < 0, "of at least 0"


def _mean(eta: Any) -> Any:
    return exp(eta)


def _poisson_loss(target: Any, eta: Any, _power: float) -> Any:
    return exp(minimum(eta, LARGEST_EXPONENT)) - target * eta


def _poisson_slopes(target: Any, eta: Any, _power: float) -> Any:
    mean = exp(minimum(eta, LARGEST_EXPONENT))
    return target - mean, mean, mean


def _tweedie_loss(target: Any, eta: Any, power: float) -> Any:
    lower = exp(minimum((1 - power) * eta, LARGEST_EXPONENT))
    upper = exp(minimum((2 - power) * eta, LARGEST_EXPONENT))
    return (eta if power == 2 else upper / (2 - power)) - target * (lower / (1 - power))


def _tweedie_slopes(target: Any, eta: Any, power: float) -> Any:
    lower = target * exp(minimum((1 - power) * eta, LARGEST_EXPONENT))
    upper = exp(minimum((2 - power) * eta, LARGEST_EXPONENT))
    return lower - upper, upper, (2 - power) * upper - (1 - power) * lower if power <= 2 else upper


@dataclass(frozen=True)
class Tweedie(LogLinked, names=("poisson", "gamma", "tweedie")):
    """A variance of mu^power. Power 1 is Poisson, 2 is Gamma, and between lie amounts with zeros."""

    power: float

    def __post_init__(self) -> None:
        if isinstance(self.power, bool) or not isinstance(self.power, Real) or not 1 <= self.power < math.inf:
            raise OptionError(f"A Tweedie power must be a number of at least 1, such as 1.5; got {self.power!r}.")
        object.__setattr__(self, "power", float(self.power))

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def title(self) -> str:
        return f"Tweedie (power {self.power:.4g})" if self.name == "tweedie" else self.name.title()

    @property
    def as_argument(self) -> str | Family:
        return self if self.name == "tweedie" else self.name

    @property
    def has_dispersion(self) -> bool:
        return self.power != 1

    @property
    def formulas(self) -> Formulas:
        if self.power == 1:
            return Formulas(_mean, _poisson_loss, _poisson_slopes)
        return Formulas(_mean, _tweedie_loss, _tweedie_slopes)

    @property
    def parameter(self) -> float:
        return self.power

    def variance(self, mean: float) -> float:
        return mean**self.power

    def saturated(self, target: Floats, weights: Floats) -> float:
        from scipy.special import gammaln

        return float(weights @ (times_log(target) - target - gammaln(target + 1))) if self.power == 1 else math.nan

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return super().outside(target) if self.power < 2 else (target <= 0, "above 0")


NAMED: list[Family] = [Tweedie(1), Tweedie(2)]
"""Those that a name alone asks for."""

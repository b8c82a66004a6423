"""Counts and amounts, whose effects multiply."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy import exp, log1p, minimum, where

from leastwise.errors import OptionError
from leastwise.families.family import LARGEST_EXPONENT, Dispersion, Family, Formulas, Total, times_log
from leastwise.families.links import Log
from leastwise.runtime.arrays import Bools, Floats

LEAST_THETA, MOST_THETA = 1e-6, 1e6
"""Bounds on an estimate. Counts that vary no more than Poisson's reach the upper one."""
MOST_THETA_STEPS = 50


class LogLinked(Family):
    link = Log()

    def least_loss(self, target: Floats) -> Floats:
        eta = np.log(np.where(target > 0, target, 1.0))
        return np.where(target > 0, self.formulas.loss(target, eta, self.parameter), 0.0)

    def first_guess(self, target: Floats, weights: Floats, offsets: Floats) -> Floats:
        """Halfway from one rate for all to each row's target."""
        expected = np.exp(offsets - offsets.max())
        expected *= max(np.average(target, weights=weights), 1e-300) / np.average(expected, weights=weights)
        return np.log((target + expected) / 2) - offsets

    def dispersion(self, target: Floats, weights: Floats, has_spare_rows: bool) -> Dispersion:
        events = weights * target
        are_counts = not self.has_dispersion and np.allclose(events, events.round(), 1e-9, 1e-6)
        return "nominal" if are_counts and not has_spare_rows else "estimated"

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return target < 0, "of at least 0"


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
            return Formulas(_poisson_loss, _poisson_slopes)
        return Formulas(_tweedie_loss, _tweedie_slopes)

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


@dataclass(frozen=True)
class Multiplicative(Tweedie, names=("multiplicative",)):
    """The Poisson model that a search may choose for a number. It is still judged by squared error."""

    power: float = 1.0

    kind = "multiplicative"
    metrics = ("rmse",)
    error = "rmse"
    error_power = 0.5
    deviance = Family.squares

    def dispersion(self, target: Floats, weights: Floats, has_spare_rows: bool) -> Dispersion:
        return "estimated"


def _negbin_loss(target: Any, eta: Any, theta: float) -> Any:
    """That of `target` successes and `theta` failures, at odds of mu to theta."""
    log_odds = eta - np.log(theta)
    return (target + theta) * log1p(exp(-abs(log_odds))) + abs(log_odds) * where(log_odds < 0, target, theta)


def _negbin_slopes(target: Any, eta: Any, theta: float) -> Any:
    mean = exp(minimum(eta, LARGEST_EXPONENT))
    success = mean / (mean + theta)
    failure = theta / (mean + theta)
    return target * failure - theta * success, theta * success, (target + theta) * success * failure


def _theta_slopes(theta: float, target: Floats, eta: Floats, weights: Floats) -> Floats:
    """The first and second derivative of the log likelihood in log theta, and the rows' weight."""
    from scipy.special import digamma, polygamma

    mean = np.exp(np.minimum(eta, LARGEST_EXPONENT))
    excess = (target - mean) / (mean + theta)
    counts, places = np.unique(target, return_inverse=True)
    first = (digamma(counts + theta) - digamma(theta))[places] - np.log1p(mean / theta) - excess
    second = (polygamma(1, counts + theta) - polygamma(1, theta))[places] + (mean / theta + excess) / (mean + theta)
    return np.stack([theta * first, theta * first + theta**2 * second, np.ones(len(target))]) @ weights


@dataclass(frozen=True)
class NegativeBinomial(LogLinked, names=("negbin",)):
    """Counts with a variance of mu + mu^2 / theta. This fixes theta, and `family="negbin"` estimates it."""

    theta: float
    theta_estimated: bool = field(default=False, kw_only=True, repr=False)

    name = "negbin"
    formulas = Formulas(_negbin_loss, _negbin_slopes)

    def __post_init__(self) -> None:
        if isinstance(self.theta, bool) or not isinstance(self.theta, Real) or not 0 < self.theta < math.inf:
            raise OptionError(f'theta must be a number above 0; got {self.theta!r}. family="negbin" estimates it.')
        object.__setattr__(self, "theta", float(self.theta))

    @property
    def title(self) -> str:
        return f"negative binomial (theta {self.theta:.4g})"

    @property
    def as_argument(self) -> str | Family:
        return self.name if self.theta_estimated else self

    @property
    def parameter(self) -> float:
        return self.theta

    @property
    def estimated_parameters(self) -> int:
        return int(self.theta_estimated)

    def refitted(self, total: Total) -> Family:
        """By Newton's method in log theta."""
        theta = self.theta
        for _ in range(MOST_THETA_STEPS if self.theta_estimated else 0):
            slope, bend, weight = total(partial(_theta_slopes, theta))
            step = -slope / bend if bend < 0 else math.copysign(1.0, slope)
            moved = float(np.clip(theta * math.exp(np.clip(step, -1.5, 1.5)), LEAST_THETA, MOST_THETA))
            if moved == theta or abs(slope * step) < 1e-17 * weight:
                break
            theta = moved
        return replace(self, theta=theta)

    def variance(self, mean: float) -> float:
        return mean + mean**2 / self.theta

    def saturated(self, target: Floats, weights: Floats) -> float:
        from scipy.special import betaln

        ways = -betaln(target + 1, self.theta) - np.log(target + self.theta)
        return float(weights @ (ways - self.least_loss(target)))


NAMED: list[Family] = [Tweedie(1), Tweedie(2), NegativeBinomial(1, theta_estimated=True)]
"""Those that a name alone asks for."""

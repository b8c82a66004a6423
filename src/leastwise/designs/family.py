"""How a prediction is made and judged: a link, and a deviance. Selection sees only the mean deviance.

eta is the linear predictor with any offset, and mu the mean. A row's loss is half its unit deviance. Its *score* is the
slope at which that falls with eta, and its *information* the expected second derivative.
"""

import difflib
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from leastwise.errors import OptionError
from leastwise.runtime.arrays import Bools, Floats

LARGEST_EXPONENT = 300.0
"""While fitting, means stop growing here, so that every sum stays finite."""


class Family(ABC):
    link: ClassVar[str]
    has_dispersion = True
    """Its variance has a scale that must be estimated."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def linked(self, mean: Floats) -> Floats:
        """The eta of a mean."""

    @abstractmethod
    def deviance(self, target: Floats, eta: Floats) -> Floats:
        """Each row's unit deviance."""

    @abstractmethod
    def scores(self, target: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information."""

    def outside(self, target: Floats) -> tuple[Bools, str]:
        """The values that the family cannot have, and in words those that it can."""
        return np.zeros(len(target), dtype=bool), ""


@dataclass(frozen=True)
class Gaussian(Family):
    """The identity link and squared error. Its working weights are the rows' own, so one pass of moments is enough."""

    name, link = "gaussian", "identity"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def linked(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, target: Floats, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.square(target - eta)

    def scores(self, target: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return target - eta, np.ones(len(eta))


@dataclass(frozen=True)
class Binomial(Family):
    """The logit link. A target between 0 and 1 is a share of trials, whose number is the weight."""

    name, link, has_dispersion = "binomial", "logit", False

    def mean(self, eta: Floats) -> Floats:
        small = np.exp(-np.abs(eta))
        return np.where(eta < 0, small, 1.0) / (1 + small)

    def linked(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def deviance(self, target: Floats, eta: Floats) -> Floats:
        loss = np.log1p(np.exp(-np.abs(eta))) + np.abs(eta) * np.where(eta < 0, target, 1 - target)
        return 2 * np.maximum(loss - self.least_loss(target), 0.0)

    def least_loss(self, target: Floats) -> Floats:
        """Of the negative log likelihood, where the mean is the target."""
        return -_times_log(target) - _times_log(1 - target)

    def scores(self, target: Floats, eta: Floats) -> tuple[Floats, Floats]:
        yes, no = self.mean(eta), self.mean(-eta)
        return target * no - (1 - target) * yes, yes * no

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return (target < 0) | (target > 1), "from 0 to 1"


@dataclass(frozen=True)
class Tweedie(Family):
    """The log link, and a variance of mu^power. Power 1 is Poisson, 2 is Gamma, and between lie amounts with zeros."""

    power: float

    link = "log"

    def __post_init__(self) -> None:
        if isinstance(self.power, bool) or not isinstance(self.power, Real) or not 1 <= self.power < math.inf:
            raise OptionError(f"A Tweedie power must be a number of at least 1, such as 1.5; got {self.power!r}.")
        object.__setattr__(self, "power", float(self.power))

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def has_dispersion(self) -> bool:  # type: ignore[override]
        return self.power != 1

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def linked(self, mean: Floats) -> Floats:
        return np.log(mean)

    def _integral(self, exponent: float, eta: Floats) -> Floats:
        """Of exp(exponent * eta)."""
        return np.exp(np.minimum(exponent * eta, LARGEST_EXPONENT)) / exponent if exponent else eta

    def _loss(self, target: Floats, eta: Floats) -> Floats:
        return self._integral(2 - self.power, eta) - target * self._integral(1 - self.power, eta)

    def deviance(self, target: Floats, eta: Floats) -> Floats:
        return 2 * np.maximum(self._loss(target, eta) - self.least_loss(target), 0.0)

    def least_loss(self, target: Floats) -> Floats:
        """Of the negative log likelihood, where the mean is the target."""
        return np.where(target > 0, self._loss(target, np.log(np.where(target > 0, target, 1.0))), 0.0)

    def scores(self, target: Floats, eta: Floats) -> tuple[Floats, Floats]:
        lower, upper = (np.exp(np.minimum((order - self.power) * eta, LARGEST_EXPONENT)) for order in (1, 2))
        return target * lower - upper, upper

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return (target < 0, "of at least 0") if self.power < 2 else (target <= 0, "above 0")


GAUSSIAN, BINOMIAL = Gaussian(), Binomial()
FAMILIES: dict[str, Family] = {family.name: family for family in (GAUSSIAN, BINOMIAL, Tweedie(1), Tweedie(2))}


def _times_log(values: Floats) -> Floats:
    return values * np.log(np.where(values > 0, values, 1.0))


def read_family(family: Any) -> Family | None:
    """None stands for "auto"."""
    if isinstance(family, Family):
        return family
    name = family.strip().lower() if isinstance(family, str) else ""
    if name == "auto" or name in FAMILIES:
        return FAMILIES.get(name)
    near = {"logistic": "binomial", "logit": "binomial", "normal": "gaussian"}.get(name)
    near = near or next(iter(difflib.get_close_matches(name, FAMILIES, 1)), None)
    raise OptionError(
        f"There is no family {family!r:.40}. Use auto, {', '.join(FAMILIES)}, or a Tweedie with its power: "
        "lw.Tweedie(1.5), or on the command line tweedie:1.5." + (f" Did you mean {near!r}?" if near else "")
    )

"""A link maps the mean to the linear predictor eta, and so makes an effect a step, a ratio or an odds ratio."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy import exp, where

from leastwise.runtime.arrays import Floats


class Link(ABC):
    name: ClassVar[str]
    limits: ClassVar[tuple[float, float]]
    """Of the mean."""
    doubling: ClassVar[float] = math.inf
    """The rise in eta that doubles any mean, if there is one."""

    @staticmethod
    @abstractmethod
    def mean(eta: Any) -> Any:
        """The inverse link. It is compiled too, like a family's `formulas`."""

    @abstractmethod
    def eta(self, mean: Floats) -> Floats: ...


class Identity(Link):
    name = "identity"
    limits = (-math.inf, math.inf)

    @staticmethod
    def mean(eta: Any) -> Any:
        return eta

    def eta(self, mean: Floats) -> Floats:
        return mean


class Log(Link):
    name = "log"
    limits = (0.0, math.inf)
    doubling = math.log(2)

    @staticmethod
    def mean(eta: Any) -> Any:
        return exp(eta)

    def eta(self, mean: Floats) -> Floats:
        return np.log(mean)


class Logit(Link):
    name = "logit"
    limits = (0.0, 1.0)

    @staticmethod
    def mean(eta: Any) -> Any:
        small = exp(-abs(eta))
        return where(eta < 0, small, 1.0) / (1 + small)

    def eta(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

"""Chances of several classes. A target is a class's place among them, and eta has a last axis over the classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.families.binomial import Binomial
from leastwise.families.family import Family, Formulas
from leastwise.families.links import Softmax
from leastwise.runtime.arrays import Bools, Floats, Ints


def _indicators(target: Floats, count: float) -> Floats:
    return 1.0 * (target[:, None] == np.arange(count))


def _loss(target: Any, eta: Any, count: float) -> Any:
    gaps = eta - (_indicators(target, count) * eta).sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.logaddexp.reduce(gaps, axis=1)


def _slopes(target: Any, eta: Any, count: float) -> Any:
    chances = Softmax.mean(eta)
    return _indicators(target, count) - chances, chances * (1 - chances), None


@dataclass(frozen=True)
class Multinomial(Family, names=("multinomial",)):
    count: float = 0
    """Of classes, once they are known."""

    name = title = "multinomial"
    link = Softmax()
    events = "of the rarest class"
    at_limit = "a chance of 0 or 1"
    one_sided = "has a class with no usable row"
    has_intervals = False
    formulas = Formulas(_loss, _slopes)

    @property
    def parameter(self) -> float:
        return float(self.count)

    @property
    def predictors(self) -> int:
        return int(self.count)

    def observed(self, target: Floats) -> Floats:
        return _indicators(target, self.count)

    def squares(self, target: Floats, eta: Floats) -> Floats:
        """Half the Brier score, which for two classes is the binomial's squared error."""
        return super().squares(target, eta).sum(axis=1) / 2

    def decisions(self, target: Floats, eta: Floats) -> Ints:
        """With over two classes, by actual and likeliest class."""
        count = self.predictors
        if count == 2:
            return Binomial().decisions(target, eta[:, 1] - eta[:, 0])
        return np.bincount(target.astype(np.intp) * count + eta.argmax(axis=1), minlength=count**2).reshape(count, -1)

    def outside(self, target: Floats) -> tuple[Bools, str]:
        return target >= self.count, "that is one of its classes"

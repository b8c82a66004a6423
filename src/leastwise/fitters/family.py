"""How a prediction is judged. Selection sees only the mean deviance that a family defines."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leastwise.runtime.arrays import Floats


class Family(ABC):
    @abstractmethod
    def deviance(self, target: Floats, mean: Floats) -> Floats:
        """Each row's unit deviance."""

    @abstractmethod
    def metrics(self, train: float, null: float, held_out: float, baseline: float) -> dict[str, float | None]:
        """The figures that users see, from mean deviances of the model and of the intercept alone.

        `train` and `null` are on the fitted rows, and `held_out` and `baseline` on the others. NaN means not validated.
        """


class Gaussian(Family):
    """The identity link and squared error. Its working weights are the rows' own, so one pass of moments is enough."""

    def deviance(self, target: Floats, mean: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.square(target - mean)

    def metrics(self, train: float, null: float, held_out: float, baseline: float) -> dict[str, float | None]:
        return {
            "r2": 1 - train / null if null else None,
            "train_rmse": math.sqrt(train),
            "cv_rmse": math.sqrt(held_out) if math.isfinite(held_out) else None,
            "baseline_rmse": math.sqrt(baseline),
        }

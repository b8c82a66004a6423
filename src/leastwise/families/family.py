"""What every family provides: a link, a likelihood, and the names of its figures.

eta is the linear predictor with any offset, and mu the mean. A row's *loss* is its negative log likelihood, less what
does not depend on eta. Its *score* is the slope at which that falls with eta, its *information* the expected second
derivative, and its *curvature* the observed one where that is sure to be positive.

A family's `formulas` are written once. NumPy runs them on arrays, and `fitters/glm/kernels.py` compiles them for
single numbers, so they use only arithmetic and the NumPy functions that it lists.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from leastwise.errors import DataError
from leastwise.families.links import Link
from leastwise.runtime.arrays import Bools, Floats, Ints

LARGEST_EXPONENT = 300.0
"""While fitting, means stop growing here, so that every sum stays finite."""
KINDS: dict[str, Callable[..., "Family"]] = {}
"""By name, what makes a family from its saved `parameters`."""

Total = Callable[[Callable[[Floats, Floats, Floats], Floats]], Floats]
"""Adds up, over slices of the fitted rows, a function of their targets, eta and weights."""
Dispersion = Literal["estimated", "nominal", "fixed"]
"""A nominal one is 1 unless the rows vary far more than that. A fixed one is always 1, as for a yes or no."""


class Formulas(NamedTuple):
    """Each takes a target, eta and one parameter of the family's own."""

    loss: Callable[..., Any]
    slopes: Callable[..., Any]
    """The score, the information and the curvature."""


@dataclass(frozen=True)
class Family(ABC):
    """Its fields are its parameters. A subclass is registered under the `names` in its class statement."""

    link: ClassVar[Link]
    metrics: ClassVar[tuple[str, ...]] = ("rmse", "deviance")
    """What held-out rows are scored by."""
    error: ClassVar[str] = "deviance"
    error_power: ClassVar[float] = 1.0
    """The metric that chooses among models is this power of the mean deviance."""
    unpenalised: ClassVar[str] = "mle"
    """The name of its method with no penalty."""
    events: ClassVar[str] = "above 0"
    """The rows that it learns most from."""
    at_limit: ClassVar[str] = "a mean of 0"
    """What separated rows are predicted to have."""
    one_sided: ClassVar[str] = "is 0 in every row"
    """What is wrong with a target that is always at a limit."""

    has_intervals: ClassVar[bool] = True
    """A range for a new row's target says something."""
    negligible: ClassVar[float] = 0.03
    """A root mean deviance below this share of the baseline's is no sign of overfitting."""
    leak_share: ClassVar[float] = 0.0
    """A fit that leaves less than this share of the null deviance suggests that the target has leaked into it."""
    most_knots: ClassVar[float] = math.inf
    """For a curve, unless the dispersion is estimated."""

    def __init_subclass__(cls, names: tuple[str, ...] = ()) -> None:
        KINDS.update(dict.fromkeys(names, cls))

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def kind(self) -> str:
        """Its name among the `KINDS`."""
        return self.name

    @property
    def title(self) -> str:
        """The words before "regression" in a heading."""
        return self.name.title()

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def as_argument(self) -> "str | Family":
        """As `fit` takes it."""
        return self.name

    def as_json(self, positive: Any) -> dict[str, Any]:
        """For the command line: its name, the modelled class, and the parameters that the name does not imply."""
        is_implied = self.as_argument == self.name and not self.estimated_parameters
        return {"family": self.name, "power": None, "positive": positive} | ({} if is_implied else self.parameters)

    @property
    def has_dispersion(self) -> bool:
        """Whether its variance has a scale that Pearson's statistic estimates."""
        return False

    @property
    def counts(self) -> bool:
        """Whether its targets are counts."""
        return self.has_intervals and not self.has_dispersion

    @property
    def estimated_parameters(self) -> int:
        """How many of its own are found by maximum likelihood."""
        return 0

    def refitted(self, total: Total) -> "Family":
        """With those at their best for a fitted function."""
        return self

    @property
    @abstractmethod
    def formulas(self) -> Formulas: ...

    @property
    def parameter(self) -> float:
        """What its `formulas` are given."""
        return 0.0

    @property
    def predictors(self) -> int:
        """How many linear predictors it takes."""
        return 1

    def observed(self, target: Floats) -> Floats:
        """The target in the shape of the mean."""
        return target

    def squares(self, target: Floats, eta: Floats) -> Floats:
        """Each row's squared error."""
        return np.square(self.observed(target) - self.mean(eta))

    def decisions(self, target: Floats, eta: Floats) -> Ints:
        """For classes, counts of these rows from which mistakes can be told. Those of other rows can be added."""
        return np.empty(0, np.intp)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.link.mean(eta)

    def variance(self, mean: float) -> float:
        """For a dispersion of 1."""
        return 1.0

    def least_loss(self, target: Floats) -> Floats:
        """The loss where the mean is the target."""
        return np.zeros(len(target))

    def deviance(self, target: Floats, eta: Floats) -> Floats:
        """What each row's prediction is judged by."""
        return self.unit_deviance(target, eta)

    def unit_deviance(self, target: Floats, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 2 * np.maximum(self.formulas.loss(target, eta, self.parameter) - self.least_loss(target), 0.0)

    def scores(self, target: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information."""
        return self.formulas.slopes(target, eta, self.parameter)[:2]

    def saturated(self, target: Floats, weights: Floats) -> float:
        """The log likelihood where each mean is its target. NaN if it would depend on a dispersion."""
        return math.nan

    def first_guess(self, target: Floats, weights: Floats, offsets: Floats) -> Floats:
        """Where Fisher scoring starts, without the offset."""
        return offsets

    def dispersion(self, target: Floats, weights: Floats, has_spare_rows: bool) -> Dispersion:
        """How smoothing should treat the scale of the variance, for these rows."""
        return "estimated"

    def outside(self, target: Floats) -> tuple[Bools, str]:
        """The values that the family cannot have, and in words those that it can."""
        return np.zeros(len(target), dtype=bool), ""

    def check(self, target: Floats) -> None:
        outside, allowed = self.outside(target)
        if outside.any():
            found = target[outside.argmax()]
            raise DataError(f"The {self.name} family needs a target {allowed}, and one is {found:g}. Correct it.")


def times_log(values: Floats) -> Floats:
    return values * np.log(np.where(values > 0, values, 1.0))

"""What selection asks of any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from leastwise.data.dataset import Dataset
from leastwise.data.partition import Split
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.fitters.family import Family
from leastwise.fitters.fold import Fold
from leastwise.fitters.method import Curve, Grid, PathMethod, Settings, pooled
from leastwise.fitters.scoring import Errors
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.direct.least_squares import Solution
from leastwise.solvers.problem import Path


@dataclass
class Estimate:
    """One setting for each target, fitted to all the rows. Arrays have a last axis for the targets."""

    fold: Fold
    path: Path
    solution: Solution | None
    """The factorisation, for OLS on a Gram matrix."""
    stable: Floats
    """The coefficients with polynomials in the stable basis."""
    coef: Floats
    intercept: Floats
    loss: Floats
    """The mean deviance on the fitted rows."""
    refined: bool
    """Double precision was not enough, so it was solved again."""

    def function(self) -> Linear:
        """The fitted function of the first target."""
        return self.fold.transform.function(self.stable[:, 0], self.fold.at_origin(self.path)[0])


class Fitter(ABC):
    """One spec on one dataset."""

    family: Family

    def __init__(self, dataset: Dataset, spec: Spec, settings: Settings) -> None:
        self.dataset, self.spec, self.settings = dataset, spec, settings

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """The weight of each split's test rows. It is empty if nothing is validated."""

    @property
    @abstractmethod
    def baseline_losses(self) -> Floats:
        """Each split's held-out sum of losses from predicting its training mean."""

    @cached_property
    def baseline(self) -> float:
        """Their mean. NaN if nothing is validated."""
        return float(pooled(self.baseline_losses[:, None], self.weights)[0])

    @property
    @abstractmethod
    def validates_any_method(self) -> bool:
        """False if the splits are too many to refit, so that a method needs a closed form."""

    @abstractmethod
    def whole(self, method: PathMethod) -> Fold:
        """The problem on all the fitted rows."""

    @abstractmethod
    def evaluate(self, grids: Sequence[Grid]) -> list[Curve]:
        """Solve each grid on all the rows and on each split."""

    @abstractmethod
    def estimate(self, grid: Grid, places: int | Ints, path: Path | None = None) -> Estimate:
        """The final fit at one place in the grid, or at one for each target. `path` is its curve's, if it has one."""

    @abstractmethod
    def refit(self, grid: Grid, splits: Sequence[Split]) -> tuple[float, list[Linear]]:
        """For one setting on any splits: the pooled held-out loss, and the function that each fitted."""

    @abstractmethod
    def test_loss(self, estimate: Estimate) -> float:
        """On the rows of the test fraction."""

    @abstractmethod
    def errors_in_own_units(self, grid: Grid) -> Errors:
        """For one setting and a transformed target, once its predictions are inverted."""

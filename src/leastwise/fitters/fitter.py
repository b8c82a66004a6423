"""What selection asks of any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from leastwise.data.dataset import Dataset
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.fitters.fold import Fold
from leastwise.fitters.method import Curve, Grid, PathMethod, Settings, pooled
from leastwise.fitters.scoring import Errors, Losses, NullLosses, Test, errors_in_own_units
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.direct.least_squares import Solution
from leastwise.solvers.problem import Path


class Information(NamedTuple):
    """Of an unpenalised GLM, for a unit of weight. Arrays have a row for the intercept, then for each column."""

    matrix: Floats
    """The expected Hessian, with the intercept taken at the columns' means."""
    root: Floats
    """Its columns span the directions that have a finite optimum, and root' matrix root = I."""
    unbounded: Bools
    """The coefficients, as they are reported, that have none."""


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
    squares: Floats | None = None
    """The mean squared error, where the deviance is something else."""
    separated: bool = False
    """Some coefficients have no finite optimum. These ones are far enough along the way to predict its limit."""
    information: Information | None = None
    classes: Sequence["Estimate"] = ()
    """With several predictors, each one's. The fields above are then the last one's."""

    @property
    def by_predictor(self) -> Sequence["Estimate"]:
        return self.classes or [self]

    def function(self) -> Linear:
        """The fitted function of the first target."""
        return self.fold.transform.function(self.stable[:, 0], self.fold.at_origin(self.path)[0])


class Fitter(ABC):
    """One spec on one dataset."""

    is_costly = False
    """A full search of every method's grid would take long enough to notice."""
    has_cheap_paths = False
    """Filling in a stretch of a path costs little, and the end of ridge's shows how the unpenalised fit would do."""
    why_unusable: str | None = None
    """Why the dataset's splits cannot be used, if they cannot."""
    has_classes = False
    """Every target is one of some classes."""

    def __init__(self, dataset: Dataset, spec: Spec, settings: Settings) -> None:
        self.dataset = dataset
        self.spec = spec
        self.settings = settings
        self.splits: Sequence[Split] = dataset.splits

    @property
    @abstractmethod
    def test_weights(self) -> Floats:
        """The weight of each split's test rows. It is empty if nothing is validated."""

    @property
    @abstractmethod
    def baseline_losses(self) -> Floats:
        """Each split's held-out sum of losses from predicting its training mean."""

    @cached_property
    def baseline(self) -> float:
        """Their mean. NaN if nothing is validated."""
        return float(pooled(self.baseline_losses[:, None], self.test_weights)[0])

    @property
    @abstractmethod
    def validates_any_method(self) -> bool:
        """False if the splits are too many to refit, so that a method needs a closed form."""

    def on_split(self, split: Split) -> "Fitter":
        """One that validates on this split alone, if that saves time."""
        return self

    def solves_at_once(self, grid: Grid) -> bool:
        """Whether its whole path costs little more than a few of its settings."""
        return False

    def can_fit(self, method: PathMethod, is_asked: bool = True) -> bool:
        return True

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
    def refit(self, grid: Grid, splits: Sequence[Split]) -> tuple[float, list[Test]]:
        """For one setting on any splits: the pooled held-out loss, and each one's function with its test cells."""

    @abstractmethod
    def gradient(self, curve: Curve) -> Floats:
        """Of the loss on all the rows, downhill and on the solver's scale, at the curve's last setting."""

    @abstractmethod
    def held_out(self, curve: Curve, place: int) -> HeldOut:
        """The kept rows' held-out predictions at one setting."""

    @abstractmethod
    def null_losses(self, fold: Fold, splits: Sequence[Split]) -> NullLosses:
        """Of an intercept alone, where `fold` holds all the fitted rows."""

    @abstractmethod
    def losses(self, estimate: Estimate, curve: Curve, place: int) -> Losses:
        """Of the estimate at one setting."""

    def errors_in_own_units(self, grid: Grid) -> Errors:
        """For one setting and a transformed target, once its predictions are inverted."""
        fitted = self.dataset.fitted
        (whole, _), *tests = self.refit(grid, [Split(fitted, fitted), *self.splits])[1]
        return errors_in_own_units(self.dataset, self.spec, whole, tests, self.splits)

    def test_loss(self, estimate: Estimate) -> float | None:
        """The mean squared error on the rows of a test fraction, if that is all it needs and takes no pass."""
        return None

    def usable(self, splits: Sequence[Split]) -> tuple[list[Split], str | None]:
        """The splits that can be fitted; or none, and why."""
        return list(splits), None

    def events(self, cells: Sequence[int]) -> int:
        """How many rows of these cells there are to learn from."""
        return int(self.dataset.storage.counts[list(cells)].sum())

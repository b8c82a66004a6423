"""What a fitter asks of a method, and the settings that pass between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from leastwise.data.held_out import HeldOut
from leastwise.designs.transform import Coding
from leastwise.fitters.fold import Fold
from leastwise.fitters.penalty import PenaltyBlock
from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.descent.settings import GradientDescent
from leastwise.solvers.problem import Path


@dataclass(frozen=True)
class Settings:
    """What holds for every method in one call."""

    standardize: bool = True
    solver: GradientDescent | None = None
    seed: int = 0
    minimum_norm: bool = False
    """OLS gives the solution of least norm in the data's units whenever columns are dependent."""
    summed_loss: bool = False
    """Alpha is set against the sum of squared errors, and not their mean."""


@dataclass
class Grid:
    """One method along one sequence of settings, from the simplest model to the richest."""

    method: "PathMethod"
    values: Floats
    """Alphas or numbers of components. OLS has the single value 0."""
    l1_ratio: float | None = None
    penalty: Sequence[PenaltyBlock] = ()
    grows: bool = False
    """The sequence is ours, and not the user's, so it may be extended."""
    planned: Floats | None = None
    """If `values` are a stretch of a longer sequence, all of it. The rest is tried only where it may win."""

    def only(self, places: Sequence[int] | Ints) -> "Grid":
        return replace(self, values=self.values[places], grows=False)


@dataclass
class Curve:
    """A grid, solved and validated. There is a column for each setting, and with several targets a run for each."""

    grid: Grid
    path: Path
    """On all the fitted rows."""
    losses: Floats
    """The weighted sum of held-out deviances, with a row for each split."""
    weights: Floats
    """The weight of each split's test rows."""
    warnings: list[str] = field(default_factory=list)
    held_out: list[Callable[[], HeldOut]] = field(default_factory=list)
    """For each setting, what gives the kept rows' held-out predictions. Empty if there are none."""
    squares: Floats | None = None
    """Like `losses`, of squared errors, where the deviance is something else."""
    separated: bool = False
    """The fit to all the rows has no finite optimum."""

    def mean_loss(self) -> Floats:
        return pooled(self.losses, self.weights)

    @property
    def best(self) -> int:
        """The place of the least held-out loss."""
        return int(np.nan_to_num(self.mean_loss(), nan=np.inf).argmin())

    @property
    def least_loss(self) -> float:
        """Infinite if no setting has a held-out loss."""
        return float(np.fmin.reduce(self.mean_loss(), initial=np.inf))

    def standard_error(self) -> Floats:
        return standard_error(self.losses, self.weights)


def pooled(losses: Floats, weights: Floats) -> Floats:
    return losses.sum(axis=0) / weights.sum() if len(weights) else np.full(losses.shape[1], np.nan)


def standard_error(losses: Floats, weights: Floats) -> Floats:
    """Of the pooled loss, from how the splits' mean losses vary."""
    if len(weights) < 2:
        return np.full(losses.shape[1], np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        variance = weights @ np.square(losses / weights[:, None] - pooled(losses, weights)) / weights.sum()
    return np.sqrt(variance / (len(weights) - 1))


class Setting(NamedTuple):
    """One point of a grid, as users see it."""

    alpha: float | None = None
    l1_ratio: float | None = None
    components: int | None = None


class Smoother(NamedTuple):
    """Fits that are linear in the target: b = D (shrinkage * D'c), where D'GD = I."""

    directions: Path
    """D."""
    projections: Floats
    """D'c, with a column for each target."""
    shrinkage: Floats
    """A column for each setting."""
    resolution: float
    """The least 1 - leverage that the directions are accurate enough for."""


class Method:
    """A way to fit, as a user names it."""

    name: ClassVar[str]
    unpenalised: ClassVar[bool] = False
    """It has standard errors, so it wants the whole Gram matrix, and no filled numbers."""


class PathMethod(Method, ABC):
    """One whose setting is chosen along a grid: its coding of the columns, its grids, and its path on one fold."""

    tuned: ClassVar[str] = ""
    """The settings that validation chooses, for a message."""

    def coding(self, settings: Settings, has_gram: bool) -> Coding:
        return Coding(False, "standard" if settings.standardize else "raw", settings.standardize)

    @abstractmethod
    def grids(self, whole: Fold, settings: Settings) -> list[Grid]:
        """The settings to try first. `whole` holds all the fitted rows."""

    @abstractmethod
    def path(self, fold: Fold, grid: Grid, settings: Settings, start: Floats | None) -> Path | None:
        """The solutions, continuing from `start`. None if the fold is `refinable` and they need more digits."""

    def rescaled(self, grid: Grid, ratio: float) -> Grid:
        """The grid that gives the same fits when the loss is multiplied by `ratio`."""
        return grid

    def extension(self, curve: Curve, whole: Fold, baseline: float, gradient: Callable[[], Floats]) -> Floats:
        """Further values for a grid that `grows`, if its best setting may lie beyond an edge.

        `gradient` gives that of the loss on all the rows, at the last setting.
        """
        return np.empty(0)

    def preferred(self, curve: Curve, best: int) -> int:
        """The place to choose in the grid, given that of the least loss."""
        return best

    def smoother(self, whole: Fold, grid: Grid, settings: Settings) -> Smoother | None:
        """What gives leave-one-out a closed form, if anything does."""
        return None

    def setting(self, grid: Grid, place: int) -> Setting:
        return Setting()

    def notes(self, curve: Curve, whole: Fold, baseline: float) -> Iterator[str]:
        """What the user should know when this method is chosen."""
        return iter(())

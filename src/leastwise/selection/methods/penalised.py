"""Ridge, the lasso and the elastic net: loss + alpha * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2))."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, cast

import numpy as np

from leastwise.errors import OptionError
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.ols import solve_ols
from leastwise.fitters.least_squares.penalised import ridge_smoother, solve_elastic_net, solve_ridge
from leastwise.fitters.method import Curve, Grid, PathMethod, Setting, Settings, Smoother
from leastwise.fitters.penalty import PenaltyBlock
from leastwise.runtime.arrays import Floats
from leastwise.selection.alphas import lasso_alphas, more_alphas, ridge_alphas
from leastwise.selection.methods.descent import descent_path
from leastwise.selection.methods.registry import GridSetting, grid_values, registered
from leastwise.selection.penalties import ByTerm, read_penalty
from leastwise.solvers.problem import Path

L1_RATIOS = (0.1, 0.5, 0.9)
"""Searched on y / sd(y)."""


@dataclass(frozen=True)
class Penalised(PathMethod):
    """A new penalised method extends this, and gives its `name` and `l1_ratios`. It may also change the `penalty`."""

    tuned = "alpha"

    alpha: GridSetting | Literal["1se"] = None
    penalty_factor: ByTerm = field(default=None, kw_only=True)
    bounds: tuple[ByTerm, ByTerm] | Mapping[str, tuple[float | None, float | None]] | None = field(
        default=None, kw_only=True
    )

    def __post_init__(self) -> None:
        self._alphas()

    @property
    def _cautious(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha.strip().lower() == "1se"

    def _alphas(self) -> Floats | None:
        return None if self._cautious else grid_values(cast(GridSetting, self.alpha), "alpha", 0, also='"1se", ')

    @abstractmethod
    def l1_ratios(self, whole: Fold) -> list[float]:
        """One for each grid."""

    def penalty(self, whole: Fold, settings: Settings) -> list[PenaltyBlock]:
        return read_penalty(self.penalty_factor, self.bounds, whole.columns, settings.standardize)

    def grids(self, whole: Fold, settings: Settings) -> list[Grid]:
        blocks = self.penalty(whole, settings)
        ratios = self.l1_ratios(whole)
        if (alphas := self._alphas()) is not None:
            return [Grid(self, alphas[::-1].copy(), ratio, blocks) for ratio in ratios]
        penalty = whole.penalty(blocks)
        for_lasso = lasso_alphas(whole, penalty) if any(ratios) else np.empty(0)
        return [
            Grid(self, for_lasso / ratio if ratio else ridge_alphas(whole, penalty), ratio, blocks, grows=True)
            for ratio in ratios
        ]

    def path(self, fold: Fold, grid: Grid, settings: Settings, start: Floats | None) -> Path | None:
        if settings.solver is not None:
            return descent_path(fold, grid, settings)
        penalty = fold.penalty(grid.penalty)
        alphas = grid.values
        l1_ratio = grid.l1_ratio or 0.0
        if alphas[-1] == 0 and not penalty.bounded:  # the grid ends at OLS
            ols = solve_ols(fold, settings)
            if ols is None or len(alphas) == 1:
                return ols[0] if ols else None
            before = self.path(fold, replace(grid, values=alphas[:-1]), settings, start)
            return Path.joined([before, ols[0]], len(fold.columns.spec.targets)) if before else None
        if l1_ratio or penalty.bounded:
            return solve_elastic_net(fold, alphas, l1_ratio, penalty, start)
        return solve_ridge(fold, alphas, penalty.factor)

    def rescaled(self, grid: Grid, ratio: float) -> Grid:
        return replace(grid, values=grid.values * ratio)

    def extension(self, curve: Curve, whole: Fold, baseline: float, gradient: Callable[[], Floats]) -> Floats:
        return more_alphas(curve, whole, baseline, gradient)

    def preferred(self, curve: Curve, best: int) -> int:
        """Under "1se", the largest alpha whose loss is within one standard error of the least."""
        if not self._cautious:
            return best
        if len(curve.weights) < 2:
            raise OptionError('alpha="1se" needs a standard error, and so at least two splits. Use more folds.')
        return int(np.argmax(curve.mean_loss() <= curve.mean_loss()[best] + curve.standard_error()[best]))

    def smoother(self, whole: Fold, grid: Grid, settings: Settings) -> Smoother | None:
        penalty = whole.penalty(grid.penalty)
        if grid.l1_ratio or penalty.bounded or not len(whole.active):
            return None
        return ridge_smoother(whole, grid.values, penalty.factor)

    def setting(self, grid: Grid, place: int) -> Setting:
        return Setting(float(grid.values[place]), grid.l1_ratio)


@registered
@dataclass(frozen=True)
class Ridge(Penalised):
    """A penalty of alpha * sum(b^2) / 2 on half the mean squared error."""

    name = "ridge"

    def l1_ratios(self, whole: Fold) -> list[float]:
        return [0.0]


@registered
@dataclass(frozen=True)
class Lasso(Penalised):
    """A penalty of alpha * sum(|b|) on half the mean squared error."""

    name = "lasso"

    def l1_ratios(self, whole: Fold) -> list[float]:
        return [1.0]


@registered
@dataclass(frozen=True)
class ElasticNet(Penalised):
    """The lasso's penalty with weight `l1_ratio`, and ridge's with the rest."""

    name = "elastic_net"
    tuned = "alpha and l1_ratio"

    l1_ratio: GridSetting = None

    def __post_init__(self) -> None:
        super().__post_init__()
        grid_values(self.l1_ratio, "l1_ratio", 0, 1)

    def l1_ratios(self, whole: Fold) -> list[float]:
        if (given := grid_values(self.l1_ratio, "l1_ratio", 0, 1)) is not None:
            return given.tolist()
        unit = whole.predictor_unit
        return [ratio * unit / (ratio * unit + (1 - ratio)) for ratio in L1_RATIOS]

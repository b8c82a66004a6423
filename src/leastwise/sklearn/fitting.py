"""Ridge, lasso and elastic net fits at the alphas that a caller of an estimator gives."""

import numpy as np

from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.runtime.arrays import Floats, Ints
from leastwise.selection.methods import ElasticNet, Ridge
from leastwise.selection.methods.penalised import Penalised


def penalised(alphas: Floats | None, l1_ratio: float, positive: bool) -> Penalised:
    bounds = (0.0, None) if positive else None
    return ElasticNet(alphas, l1_ratio, bounds=bounds) if l1_ratio else Ridge(alphas, bounds=bounds)


class Trial:
    """A curve, indexed as the caller's alphas are: in any order, and with repeats."""

    def __init__(self, fitter: Fitter, alphas: Floats, l1_ratio: float = 0.0, positive: bool = False) -> None:
        method = penalised(alphas, l1_ratio, positive)
        self.fitter = fitter
        (self.curve,) = fitter.evaluate(method.grids(fitter.whole(method), fitter.settings))
        self.grid = self.curve.grid
        self.places = np.searchsorted(-self.grid.values, -alphas)

    def by_alpha(self, columns: Floats) -> Floats:
        """Split a last axis over the curve's columns into two, for the targets and the caller's alphas."""
        return columns.reshape(*columns.shape[:-1], -1, len(self.grid.values))[..., self.places]

    def mean_squares(self) -> Floats:
        """The weighted mean squared error, by split, target and alpha."""
        return self.by_alpha(self.curve.losses / self.curve.weights[:, None])

    def estimate(self, place: int | Ints = 0) -> Estimate:
        """At one of the alphas, or at one for each target."""
        return self.fitter.estimate(self.grid, self.places[place], self.curve.path)

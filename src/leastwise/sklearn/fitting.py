"""The pipeline as the estimators use it: columns are never scaled, a gap is an error, and all targets are one fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.api.options import Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request
from leastwise.data.dataset import Dataset
from leastwise.data.storage import Need
from leastwise.designs.spec import Plain, Spec
from leastwise.errors import DataError
from leastwise.families import Family
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.method import Curve, Settings
from leastwise.formula.terms import Column
from leastwise.runtime.arrays import Floats, Ints
from leastwise.selection.methods import ElasticNet, Ridge
from leastwise.selection.methods.penalised import Penalised
from leastwise.tables.sources.attached import with_matrix

SETTINGS = Settings(standardize=False, minimum_norm=True)


def read_arrays(
    X: Any, targets: Floats, weights: Floats | None, intercept: bool, family: Family, cv: Any, need: Need
) -> tuple[Dataset, Spec]:
    request = Request(X, Options(weights, cv, standardize=False, intercept=intercept, progress=False))
    names = [f"y{place}" for place in range(targets.shape[1])]
    request.source = with_matrix(request.source, names, targets)
    spec = Spec(tuple(map(Column, names)), [Plain(request.source.names)], bool(intercept), "error", family=family)
    dataset, _ = read(request, lambda: [ModelStatement("", spec)], need)
    partition = dataset.partition
    if len(dataset.splits) < len(partition.given) or (partition.labels and not dataset.storage.counts.all()):
        raise DataError("A split has no row of weight above 0 to train on, or none to test on. Use other folds.")
    return dataset, spec


def penalised(alphas: Floats | None, l1_ratio: float, positive: bool) -> Penalised:
    bounds = (0.0, None) if positive else None
    return ElasticNet(alphas, l1_ratio, bounds=bounds) if l1_ratio else Ridge(alphas, bounds=bounds)


@dataclass
class Trial:
    """A curve, indexed as the caller's alphas are: in any order, and with repeats."""

    fitter: Fitter
    curve: Curve
    places: Ints

    @classmethod
    def of(cls, fitter: Fitter, alphas: Floats, l1_ratio: float = 0.0, positive: bool = False) -> "Trial":
        method = penalised(alphas, l1_ratio, positive)
        (curve,) = fitter.evaluate(method.grids(fitter.whole(method), fitter.settings))
        return cls(fitter, curve, np.searchsorted(-curve.grid.values, -alphas))

    def by_alpha(self, columns: Floats) -> Floats:
        """Split a last axis over the curve's columns into two, for the targets and the caller's alphas."""
        return columns.reshape(*columns.shape[:-1], -1, len(self.curve.grid.values))[..., self.places]

    def mean_squares(self) -> Floats:
        """The weighted mean squared error, by split, target and alpha."""
        return self.by_alpha(self.curve.losses / self.curve.weights[:, None])

    def estimate(self, place: int | Ints) -> Estimate:
        """At one of the alphas, or at one for each target."""
        return self.fitter.estimate(self.curve.grid, self.places[place], self.curve.path)

"""Counts and amounts, with an elastic net penalty."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import d2_tweedie_score

from leastwise.errors import DataError, OptionError
from leastwise.families import FAMILIES, GAUSSIAN, Family, Tweedie
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import LinearRegressor, parameters, solves, warn_if_separated
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.inputs import checked, non_negative
from leastwise.sklearn.parameters import NEWTON_SOLVERS, check_parameters, one_of


@parameters
class _Generalised(LinearRegressor):
    """Minimises sum(w * unit deviance) / (2 sum(w)) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2)."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "auto"
    max_iter: int = 100
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int = 0

    _many_targets = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_parameters(self, solver=one_of(*NEWTON_SOLVERS))
        family = self._family
        inputs = checked(self, X, y, sample_weight)
        outside, allowed = family.outside(inputs.y)
        if outside.any():
            raise DataError(
                f"Some value(s) of y are out of the valid range of the loss: the {family.name} family needs values "
                f"{allowed}; got {inputs.y[outside][0]:g}."
            )
        estimate = Trial(inputs.fitter_of(family), non_negative(self.alpha, "alpha"), self.l1_ratio).estimate()
        warn_if_separated(estimate.separated, "an alpha above 0")
        self._keep_estimate(inputs, estimate)
        self.n_iter_ = solves(estimate)
        self.solver_ = "leastwise"
        return self

    def predict(self, X: Any) -> Floats:
        """The expected value of y."""
        linear = self._linear_predictor(X)
        return np.exp(linear) if self.power else linear

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance about the mean of y that the model explains."""
        return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self.power)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.power != 0
        return tags


class PoissonRegressor(_Generalised):
    """Counts, with the log link. `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect."""

    power = 1
    _family = FAMILIES["poisson"]


class GammaRegressor(_Generalised):
    """Amounts above 0, with the log link. `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect."""

    power = 2
    _family = FAMILIES["gamma"]


@parameters
class TweedieRegressor(_Generalised):
    """A power of at least 1 with the log link, or power 0 with the identity link, which is least squares.

    `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect.
    """

    power: float = 0.0
    link: str = "auto"

    @property
    def _family(self) -> Family:
        link = self.link
        if link == "auto":
            link = "log" if self.power > 0 else "identity"
        if link == "identity" and self.power == 0:
            return GAUSSIAN
        if link == "log" and self.power >= 1:
            return Tweedie(self.power)
        if 0 < self.power < 1:
            raise OptionError(f"No Tweedie distribution has a power between 0 and 1; got {self.power:g}. Use 0 or 1.")
        raise OptionError(
            f"leastwise has no family with power={self.power:g} and the {link} link. It fits power 0 with the identity "
            "link, and powers of at least 1 with the log link. For others, use scikit-learn's TweedieRegressor."
        )

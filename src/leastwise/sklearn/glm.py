"""Counts and amounts, with a ridge penalty."""

from typing import Any, Self

from sklearn import linear_model

from leastwise.designs.family import FAMILIES, GAUSSIAN, Family, Tweedie
from leastwise.errors import DataError, OptionError
from leastwise.sklearn.base import Adapter, solves, validates_parameters, warn_if_separated
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.inputs import checked, non_negative


class _Generalised(Adapter):
    """Minimises sum(w * unit deviance) / (2 sum(w)) + alpha * sum(b^2) / 2."""

    alpha: float
    _family: Any
    _get_loss: Any

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        family, inputs = self._family, checked(self, X, y, sample_weight, one_target=True)
        outside, allowed = family.outside(inputs.y)
        if outside.any():
            raise DataError(
                f"Some value(s) of y are out of the valid range of the loss: the {family.name} family needs values "
                f"{allowed}; got {inputs.y[outside][0]:g}."
            )
        estimate = Trial.of(inputs.fitter_of(family), non_negative(self.alpha, "alpha")).estimate(0)
        warn_if_separated(estimate.separated, "an alpha above 0")
        self._keep_estimate(inputs, estimate)
        self.n_iter_, self._base_loss = solves(estimate), self._get_loss()  # `predict` and `score` read the loss
        return self


class PoissonRegressor(_Generalised, linear_model.PoissonRegressor):
    """Counts, with the log link. `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect."""

    _family = FAMILIES["poisson"]


class GammaRegressor(_Generalised, linear_model.GammaRegressor):
    """Amounts above 0, with the log link. `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect."""

    _family = FAMILIES["gamma"]


class TweedieRegressor(_Generalised, linear_model.TweedieRegressor):
    """A power of at least 1 with the log link, or power 0 with the identity link, which is ridge regression.

    `solver`, `tol`, `max_iter`, `warm_start` and `verbose` have no effect.
    """

    @property
    def _family(self) -> Family:
        link = self.link if self.link != "auto" else "log" if self.power > 0 else "identity"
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

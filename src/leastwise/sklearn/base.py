"""What the namesakes share: their tags, and the shapes of their fitted attributes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import _fit_context

from leastwise import errors
from leastwise.fitters.fitter import Estimate
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.inputs import Inputs

validates_parameters = _fit_context(prefer_skip_nested_validation=True)


class EstimatorConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter on either library's warning applies to this one."""


def warn_if_unconverged(warnings: Iterable[str | None]) -> None:
    if (warning := next(filter(None, warnings), None)) is not None:
        errors.warn(warning, EstimatorConvergenceWarning)


def warn_if_separated(separated: bool, remedy: str) -> None:
    if separated:
        errors.warn(
            "The columns separate the target: they predict some rows perfectly, so some coefficients have no finite "
            f"optimum, and their sizes mean nothing. Use {remedy}.",
            EstimatorConvergenceWarning,
        )


def solves(estimate: Estimate) -> int:
    """What `n_iter_` counts: 2 if double precision was not enough."""
    return 1 + estimate.refined


class Adapter:
    """Goes before the namesake among a class's bases."""

    fit_intercept: bool

    def _keep_estimate(self, inputs: Inputs, estimate: Estimate, flat: bool | None = None) -> None:
        warn_if_unconverged([estimate.path.warning])
        self._keep(inputs, estimate.coef, estimate.intercept, flat)

    def _keep(self, inputs: Inputs, coef: Floats, intercepts: Floats, flat: bool | None = None) -> None:
        """`flat` makes `coef_` a vector, as it is by default for one target. The namesakes disagree on that."""
        flat = len(intercepts) == 1 if flat is None else flat
        coef, intercepts = np.array(coef.T, inputs.dtype, order="C"), intercepts.astype(inputs.dtype)
        self.coef_ = coef[0] if flat else coef
        self.intercept_ = 0.0 if not self.fit_intercept else intercepts[0] if inputs.y.ndim == 1 else intercepts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

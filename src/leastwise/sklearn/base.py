"""What the namesakes share: prediction, tags, metadata routing, and the shapes of their fitted attributes."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn import exceptions, get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from leastwise import errors
from leastwise.fitters.fitter import Estimate
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.inputs import Inputs

Class = TypeVar("Class", bound=type)


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def parameters(estimator: Class) -> Class:
    """Give the class an `__init__` that stores its annotated attributes, and its bases', as keyword arguments."""
    return dataclass(estimator, kw_only=True, eq=False, repr=False)  # type: ignore[return-value]


class EstimatorConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter on either library's warning applies to this one."""


def warn_if_unconverged(warnings: Iterable[str | None]) -> None:
    if warning := next(filter(None, warnings), None):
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
    return 2 if estimate.refined else 1


def is_routing(metadata: Mapping[str, Any]) -> bool:
    """Whether scikit-learn's metadata routing is on, as it must be for there to be any `metadata`."""
    enabled = get_config()["enable_metadata_routing"]
    if metadata and not enabled:
        raise errors.OptionError(
            f"Extra arguments ({', '.join(metadata)}) need sklearn.set_config(enable_metadata_routing=True)."
        )
    return enabled


def router(estimator: Any) -> Any:
    """Sends metadata from the estimator's `fit` to its splitter."""
    own = MetadataRouter(owner=estimator).add_self_request(estimator)
    return own.add(splitter=estimator.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))


def takes(scorer: Any, name: str) -> bool:
    """Whether the metric of a scorer, or else a plain function, has this parameter."""
    if hasattr(scorer, "get_metadata_routing"):
        return name in get_routing_for_object(scorer).score.requests
    return name in inspect.signature(scorer).parameters


@parameters
class LinearEstimator(BaseEstimator):
    fit_intercept: bool = True

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearEstimator):
    _many_targets = True

    def predict(self, X: Any) -> Floats:
        return self._linear_predictor(X)

    def _keep_estimate(self, inputs: Inputs, estimate: Estimate) -> None:
        warn_if_unconverged([estimate.path.warning])
        self._keep(inputs, estimate.coef, estimate.intercept)

    def _keep(self, inputs: Inputs, coef: Floats, intercepts: Floats) -> None:
        coef = np.array(coef.T, inputs.dtype, order="C")
        intercepts = intercepts.astype(inputs.dtype)
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_: Any = 0.0
        if self.fit_intercept:
            self.intercept_ = intercepts[0] if inputs.y.ndim == 1 else intercepts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        return tags

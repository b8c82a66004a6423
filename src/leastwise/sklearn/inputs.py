"""The arguments of `fit`, checked as scikit-learn checks them, but with no copy of X and no pass over it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from leastwise.api.options import Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request
from leastwise.data.dataset import Dataset
from leastwise.data.storage import Need
from leastwise.designs.spec import Plain, Spec
from leastwise.errors import DataError, OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.fitters.fitter import Fitter
from leastwise.fitters.least_squares.fitter import LeastSquares
from leastwise.fitters.method import Settings
from leastwise.formula.terms import Column
from leastwise.routes.choice import new_fitter
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.sources.attached import with_matrix

SETTINGS = Settings(standardize=False, minimum_norm=True)


@dataclass
class Inputs:
    X: Any
    y: Floats
    """A vector or a matrix, as it was given."""
    weights: Floats | None
    owner: str
    intercept: bool

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def targets(self) -> Floats:
        """A column for each target."""
        return self.y.reshape(self.rows, -1)

    @property
    def dtype(self) -> Any:
        """Of the fitted arrays. The arithmetic is in double precision either way."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    def take(self, rows: Ints) -> "Inputs":
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=None if self.weights is None else self.weights[rows]
        )

    def fitter(self, cv: Any = None, summed_loss: bool = False, need: Need = "either") -> LeastSquares:
        return LeastSquares(*self._read(GAUSSIAN, cv, need), replace(SETTINGS, summed_loss=summed_loss))

    def fitter_of(self, family: Family) -> Fitter:
        """With no validation."""
        return new_fitter(*self._read(family, None, "either"), SETTINGS)

    def _read(self, family: Family, cv: Any, need: Need) -> tuple[Dataset, Spec]:
        """The pass notices what is not finite, and only then is X searched, to raise scikit-learn's own error."""
        names = [f"y{place}" for place in range(self.targets.shape[1])]
        options = Options(self.weights, cv, standardize=False, intercept=self.intercept, progress=False)
        try:
            request = Request(self.X, options)
            request.source = with_matrix(request.source, names, self.targets)
            spec = Spec(
                tuple(map(Column, names)), [Plain(request.source.names)], bool(self.intercept), "error", family=family
            )
            dataset, _ = read(request, lambda: [ModelStatement("", spec)], need)
            partition = dataset.partition
            if len(dataset.splits) < len(partition.given) or (partition.labels and not dataset.storage.counts.all()):
                raise DataError(
                    "A split has no row of weight above 0 to train on, or none to test on. Use other folds."
                )
            return dataset, spec
        except DataError as error:
            failure = error
        self.check_finite()
        raise failure

    def check_finite(self) -> None:
        assert_all_finite(self.X, estimator_name=self.owner, input_name="X")


def checked(estimator: Any, X: Any, y: Any, sample_weight: Any, least_rows: int = 1) -> Inputs:
    """Also records `n_features_in_` and `feature_names_in_` on the estimator."""
    if _are_plain(X, y) and len(y) >= least_rows:
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        for_x = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": least_rows}
        if not (isinstance(X, np.ndarray) and X.dtype.kind in "iub"):  # the pass converts those a batch at a time
            for_x["dtype"] = [np.float64, np.float32]
        X, y = validate_data(estimator, X, y, validate_separately=(for_x, {"ensure_2d": False, "dtype": np.float64}))
        check_consistent_length(X, y)
    name = type(estimator).__name__
    if y.ndim > 1 and not estimator._many_targets:
        if y.shape[1] > 1:
            raise OptionError(f"{name} takes one target. For several, wrap it in MultiOutputRegressor.")
        y = column_or_1d(y, warn=True)
    inputs = Inputs(X, y, checked_weights(sample_weight, y), name, estimator.fit_intercept)
    if inputs.weights is not None and not inputs.weights.all():  # the pass does not look at rows of weight 0
        inputs.check_finite()
    return inputs


def checked_weights(sample_weight: Any, y: Floats) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.full(len(y), sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight")
    if weights.shape != (len(y),):
        raise DataError(f"sample_weight has shape {weights.shape}. Give one number, or {len(y):,}: one for each row.")
    if weights.min() < 0:
        raise DataError(f"Negative values in sample_weight, such as {weights.min():g}. Give weights of at least 0.")
    if not weights.any():
        raise DataError("Every sample weight is zero. Give at least one non-zero number.")
    return weights


def non_negative(given: Any, name: str) -> Floats:
    """A parameter that holds one number or several, as a vector."""
    alphas = np.ravel(given)
    if not isinstance(given, int | float):
        alphas = check_array(alphas, ensure_2d=False, input_name=name)
    if alphas.min() < 0:
        raise OptionError(f"{name} must not be negative; got {alphas.min():g}.")
    return alphas.astype(np.float64)


def _are_plain(X: Any, y: Any) -> bool:
    """Whether there is nothing to convert or refuse. On small data the general checks cost as much as the fit."""
    return (
        type(X) is type(y) is np.ndarray
        and X.ndim == 2
        and X.size > 0
        and y.shape == X.shape[:1]
        and X.dtype in (np.float64, np.float32)
        and y.dtype == np.float64
        and bool(np.isfinite(y).all())
    )

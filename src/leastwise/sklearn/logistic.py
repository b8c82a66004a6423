"""Logistic regression with a given penalty, and what it shares with the validated one: labels, weights, prediction."""

from dataclasses import field, replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from leastwise.api.classes import MOST_CLASSES
from leastwise.errors import DataError, OptionError, warn
from leastwise.families import BINOMIAL, Multinomial
from leastwise.fitters.glm.paths import LinkedFold
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import LinearEstimator, parameters, warn_if_separated, warn_if_unconverged
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.inputs import Inputs, checked
from leastwise.sklearn.parameters import MARK, NEWTON_SOLVERS, NONE, SHARE, UNSET, check_parameters, one_of

SOLVERS = one_of(*NEWTON_SOLVERS, "liblinear", "sag", "saga")
NAMED_RATIOS = {"l2": 0.0, "l1": 1.0}
"""The values of `penalty` that overrule l1_ratio."""


@parameters
class Logistic(ClassifierMixin, LinearEstimator):
    """Minimises sum(w * log loss) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2). C is 1 / alpha."""

    penalty: str | None = UNSET
    dual: bool = False
    tol: float = 1e-4
    intercept_scaling: float = 1.0
    class_weight: Any = None
    random_state: Any = None
    solver: str = "auto"
    max_iter: int = 100
    verbose: int = 0
    n_jobs: int | None = None

    def decision_function(self, X: Any) -> Floats:
        """Each class's score; or of two, the log odds of the later."""
        scores = self._linear_predictor(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _scores(self, X: Any) -> Floats:
        scores = self._linear_predictor(X)
        return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> Floats:
        return log_softmax(self._scores(X), axis=1)

    def sparsify(self) -> Self:
        """Make `coef_` a sparse array."""
        check_is_fitted(self)
        self.coef_: Any = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        self.coef_ = self.sparsify().coef_.toarray()
        return self

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> Inputs:
        """The target is each row's place among `classes_`."""
        y = validate_data(self, y=y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        inputs = checked(self, X, codes.astype(np.float64), sample_weight)
        if len(classes) > MOST_CLASSES:
            raise DataError(f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES}. Merge the rarer ones.")
        if len(classes) > 2 and self.solver == "liblinear":
            raise OptionError("The 'liblinear' solver does not support multiclass classification. Leave out solver.")
        if len(classes) < 2:
            raise DataError(f"{inputs.owner} needs rows of 2 classes, but y has only one class: {classes[0]}.")
        self.classes_ = classes
        self.solver_ = "leastwise"
        return inputs

    def _weighted(self, inputs: Inputs) -> Inputs:
        """With each row's weight multiplied by its class's."""
        if self.class_weight is None:
            return inputs
        codes = inputs.y.astype(np.intp)
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_[codes], sample_weight=inputs.weights
        )
        if not (np.isfinite(by_class) & (by_class > 0)).all():
            raise DataError(f"Every class needs a finite weight above 0; class_weight gives {by_class.tolist()}.")
        return replace(inputs, weights=by_class[codes] * (1.0 if inputs.weights is None else inputs.weights))

    def _lines(self, inputs: Inputs, alphas: Floats, l1_ratios: list[float]) -> Floats:
        """By alpha, ratio and linear predictor, the coefficients and then the intercept."""
        weights = np.ones(inputs.rows) if inputs.weights is None else inputs.weights
        count = len(self.classes_)
        if (present := np.count_nonzero(np.bincount(inputs.y.astype(np.intp), weights))) < count:
            which = "one class" if present == 1 else f"{present} of {count} classes"
            raise DataError(f"The rows to train on have only {which} with a weight above 0. Check weights and folds.")
        as_column = self.solver == "liblinear" and inputs.intercept  # liblinear penalises the intercept
        scaling = 1.0 if MARK.allows(self.intercept_scaling) else float(self.intercept_scaling)
        if as_column:
            parts = [inputs.X, np.full((inputs.rows, 1), scaling)]
            X = sparse.hstack(parts, "csr") if sparse.issparse(inputs.X) else np.hstack(parts)
            inputs = replace(inputs, X=X, intercept=False)
        family = BINOMIAL if count == 2 else Multinomial(count)
        fitter = inputs.fitter_of(family)
        lines = []
        for l1_ratio in l1_ratios:
            trial = Trial(fitter, alphas / weights.sum(), l1_ratio)
            warn_if_separated(trial.curve.separated, "an alpha above 0, which is a finite C")
            warn_if_unconverged(trial.curve.warnings)
            fold, path = cast(LinkedFold, fitter.whole(trial.grid.method)).by_predictor(trial.curve.path)
            line = fold.reported(path).reshape(-1, len(trial.grid.values), family.predictors)[:, trial.places]
            if family.predictors > 1:  # what a penalty leaves undetermined sums to 0 over the classes
                is_free = (np.arange(len(line)) == 0)[:, None] | (alphas == 0)
                line -= line.mean(axis=2, keepdims=True) * is_free[..., None]
            lines.append(np.vstack([line[1:-1], line[-1:] * scaling] if as_column else [line[1:], line[:1]]))
        return np.transpose(lines, (2, 0, 3, 1)) + 0.0

    def _keep_line(self, line: Floats, dtype: Any = np.float64) -> None:
        self.coef_ = line[:, :-1].astype(dtype)
        self.intercept_ = line[:, -1].astype(dtype)


@parameters
class LogisticRegression(Logistic):
    """Minimises sum(w * log loss) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2).

    `C`, which is 1 / alpha, may be given instead. It is always solved to optimality, so `tol`, `max_iter`, `dual`,
    `random_state`, `warm_start`, `n_jobs` and `verbose` have no effect. Nor has `solver`, except that "liblinear"
    penalises the intercept, as it does in scikit-learn.
    """

    penalty: str | None = field(default=UNSET, kw_only=False)
    alpha: float = 1.0
    C: float = UNSET
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_parameters(self, l1_ratio=SHARE | NONE, solver=SOLVERS)
        alpha, l1_ratio = self._setting()
        inputs = self._weighted(self._checked(X, y, sample_weight))
        self._keep_line(self._lines(inputs, np.array([alpha]), [l1_ratio])[0, 0], inputs.dtype)
        self.n_iter_ = np.ones(1, np.int32)
        return self

    def _setting(self) -> tuple[float, float]:
        """alpha and l1_ratio, unless `C` or `penalty` overrules them."""
        alpha = self.alpha
        if not MARK.allows(self.C):
            if alpha != 1:
                raise OptionError("C is 1 / alpha. Give one of them, but not both.")
            alpha = 1 / self.C
        if self.penalty is None:
            if alpha != 1:
                warn("Setting penalty=None will ignore the alpha, C and l1_ratio parameters.")
            return 0.0, 0.0
        if (named := NAMED_RATIOS.get(self.penalty)) is not None:
            if self.l1_ratio != named:
                warn(f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. Use l1_ratio only.")
            return alpha, named
        if self.l1_ratio is None and self.penalty == "elasticnet":
            raise OptionError("l1_ratio must be specified when penalty is elasticnet.")
        return alpha, float(self.l1_ratio or 0)

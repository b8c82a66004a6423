"""Logistic regression with a given penalty, and what it shares with the validated one: labels, weights, prediction."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from leastwise.errors import DataError, OptionError, warn
from leastwise.families import BINOMIAL
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import LinearEstimator, parameters, warn_if_separated, warn_if_unconverged
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.inputs import Inputs, checked
from leastwise.sklearn.parameters import MARK, NEWTON_SOLVERS, NONE, SHARE, UNSET, check_parameters, one_of

SOLVERS = one_of(*NEWTON_SOLVERS, "liblinear", "sag", "saga")
NAMED_RATIOS = {"l2": 0.0, "l1": 1.0}
"""The values of `penalty` that overrule l1_ratio."""


@parameters
class TwoClasses(ClassifierMixin, LinearEstimator):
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
        """The log odds of the later of `classes_`."""
        return self._linear_predictor(X)[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        is_later = self.decision_function(X) > 0
        return self.classes_[is_later.astype(np.intp)]

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict_log_proba(self, X: Any) -> Floats:
        log_odds = self.decision_function(X)
        return log_expit(np.column_stack([-log_odds, log_odds]))

    def sparsify(self) -> Self:
        """Make `coef_` a sparse array."""
        check_is_fitted(self)
        self.coef_: Any = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        self.coef_ = self.sparsify().coef_.toarray()
        return self

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> Inputs:
        """The target is 1 for the later of `classes_`, and 0 for the other."""
        y = validate_data(self, y=y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        inputs = checked(self, X, codes.astype(np.float64), sample_weight)
        if len(classes) > 2:
            raise DataError(
                f"Only binary classification is supported. y has {len(classes):,} classes: wrap {inputs.owner} in "
                "OneVsRestClassifier, or use scikit-learn's own for a multinomial model."
            )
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
            raise DataError(f"Both classes need a finite weight above 0; class_weight gives {by_class.tolist()}.")
        return replace(inputs, weights=by_class[codes] * (1.0 if inputs.weights is None else inputs.weights))

    def _lines(self, inputs: Inputs, alphas: Floats, l1_ratios: list[float]) -> Floats:
        """By alpha and ratio, the coefficients and then the intercept."""
        weights = np.ones(inputs.rows) if inputs.weights is None else inputs.weights
        if not (weights @ inputs.y and weights @ (1 - inputs.y)):
            raise DataError("The rows to train on have only one class with a weight above 0. Check weights and folds.")
        as_column = self.solver == "liblinear" and inputs.intercept  # liblinear penalises the intercept
        scaling = 1.0 if MARK.allows(self.intercept_scaling) else float(self.intercept_scaling)
        if as_column:
            parts = [inputs.X, np.full((inputs.rows, 1), scaling)]
            X = sparse.hstack(parts, "csr") if sparse.issparse(inputs.X) else np.hstack(parts)
            inputs = replace(inputs, X=X, intercept=False)
        fitter = inputs.fitter_of(BINOMIAL)
        lines = []
        for l1_ratio in l1_ratios:
            trial = Trial(fitter, alphas / weights.sum(), l1_ratio)
            warn_if_separated(trial.curve.separated, "an alpha above 0, which is a finite C")
            warn_if_unconverged(trial.curve.warnings)
            line = trial.by_alpha(fitter.whole(trial.grid.method).reported(trial.curve.path))[:, 0]
            lines.append(np.vstack([line[1:-1], line[-1] * scaling] if as_column else [line[1:], line[0]]))
        return np.transpose(lines, (2, 0, 1)) + 0.0

    def _keep_line(self, line: Floats, dtype: Any = np.float64) -> None:
        self.coef_ = line[None, :-1].astype(dtype)
        self.intercept_ = line[-1:].astype(dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@parameters
class LogisticRegression(TwoClasses):
    """For two classes. Minimises sum(w * log loss) + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2).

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

"""Logistic regression with a given penalty."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from leastwise.errors import OptionError, warn
from leastwise.sklearn.base import validates_parameters
from leastwise.sklearn.two_classes import NAMED_RATIOS, TwoClasses, deprecated


class LogisticRegression(TwoClasses, linear_model.LogisticRegression):
    """For two classes. Minimises C * sum(w * log loss) + l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b^2) / 2.

    It is always solved to optimality, so `tol`, `max_iter`, `dual`, `random_state`, `warm_start` and `verbose` have no
    effect. Nor has `solver`, except that "liblinear" penalises the intercept, as it does in scikit-learn.
    """

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        C, l1_ratio = self._setting()
        if self.n_jobs is not None:
            deprecated("'n_jobs' has no effect since 1.8 and will be removed in 1.10. Leave it out.")
        inputs = self._weighted(self._checked(X, y, sample_weight))
        self._keep_line(self._lines(inputs, np.array([C]), [l1_ratio])[0, 0], inputs.dtype)
        self.n_iter_ = np.ones(1, np.int32)
        return self

    def _setting(self) -> tuple[float, float]:
        """C and l1_ratio, unless `penalty` overrules them."""
        self._warn_of_penalty("'l1_ratio' and 'C'")
        if self.penalty is None:
            if self.C != 1:
                warn("Setting penalty=None will ignore the C and l1_ratio parameters.")
            return np.inf, 0.0
        if (named := NAMED_RATIOS.get(self.penalty)) is not None:
            if self.l1_ratio != named:
                warn(f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. Use l1_ratio only.")
            return self.C, named
        if self.l1_ratio is None:
            if self.penalty == "elasticnet":
                raise OptionError("l1_ratio must be specified when penalty is elasticnet.")
            deprecated("'l1_ratio=None' was deprecated in version 1.8 and will trigger an error in 1.10. Use 0.")
        return self.C, float(self.l1_ratio or 0)

"""Logistic regression with a given penalty."""

from dataclasses import field
from typing import Any, Self

import numpy as np

from leastwise.errors import OptionError, warn
from leastwise.sklearn.base import parameters
from leastwise.sklearn.parameters import MARK, NONE, SHARE, UNSET, check_parameters
from leastwise.sklearn.two_classes import NAMED_RATIOS, SOLVERS, TwoClasses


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

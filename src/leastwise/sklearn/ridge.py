"""Ridge regression with a given penalty."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from leastwise.errors import OptionError
from leastwise.routes.choice import new_fitter
from leastwise.sklearn.base import LinearRegressor, parameters, solves, warn_if_unconverged
from leastwise.sklearn.fitting import Trial
from leastwise.sklearn.inputs import checked, non_negative
from leastwise.sklearn.parameters import NON_NEGATIVE, SEVERAL, check_parameters, one_of

SOLVERS = one_of("auto", "cholesky", "lbfgs", "lsqr", "sag", "saga", "sparse_cg", "svd")
TARGETS_AT_ONCE = 32
"""When each has its own alpha. Targets that are solved together are solved at all of their alphas."""


@parameters
class Ridge(LinearRegressor):
    """Minimises sum(w r^2) + alpha * sum(b^2). `alpha` may hold a value for each target.

    `solver`, `tol`, `max_iter`, `copy_X` and `random_state` have no effect. `n_iter_` counts each target's solves.
    """

    alpha: Any = field(default=1.0, kw_only=False)
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_parameters(self, alpha=NON_NEGATIVE | SEVERAL, solver=SOLVERS)
        inputs = checked(self, X, y, sample_weight)
        alphas = non_negative(self.alpha, "alpha")
        count = inputs.targets.shape[1]
        if len(alphas) not in (1, count):
            raise OptionError(f"alpha has {len(alphas)} values for {count} targets. Give one, or one for each.")
        fitter = inputs.fitter(summed_loss=True)
        estimates = []
        step = count if len(alphas) == 1 else TARGETS_AT_ONCE
        for first in range(0, count, step):
            spec = replace(fitter.spec, targets=fitter.spec.targets[first : first + step])
            own = new_fitter(fitter.dataset, spec, fitter.settings)
            trial = Trial(own, alphas[first : first + step], positive=self.positive)
            estimates.append(trial.estimate(np.arange(len(trial.places))))
        warn_if_unconverged(estimate.path.warning for estimate in estimates)
        coef = np.hstack([estimate.coef for estimate in estimates])
        self._keep(inputs, coef, np.hstack([estimate.intercept for estimate in estimates]))
        self.n_iter_ = np.full(count, max(map(solves, estimates)))
        self.solver_ = "leastwise"
        return self

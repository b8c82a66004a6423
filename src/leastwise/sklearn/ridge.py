"""Ridge regression with a given penalty."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from leastwise.errors import OptionError
from leastwise.fitting.arrays import Objective
from leastwise.sklearn.base import Adapter, Line, validates_parameters
from leastwise.sklearn.inputs import checked, non_negative


class Ridge(Adapter, linear_model.Ridge):
    """Minimises sum(w r^2) + alpha * sum(b^2). `alpha` may hold a value for each target.

    `solver`, `tol`, `max_iter`, `copy_X` and `random_state` have no effect. `n_iter_` counts each target's solves.
    """

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        inputs, alphas = checked(self, X, y, sample_weight), non_negative(self.alpha, "alpha")
        count = inputs.targets.shape[1]
        if len(alphas) not in (1, count):
            raise OptionError(f"alpha has {len(alphas)} values for {count} targets. Give one, or one for each.")
        targets = inputs.read(Objective(self.fit_intercept, self.positive, summed=True))
        lines = [
            Line.of(target.trial(alphas[[place % len(alphas)]], 0.0).answer(0)) for place, target in enumerate(targets)
        ]
        self._keep(inputs, lines, flat=count == 1)
        self.n_iter_, self.solver_ = np.array([line.solves for line in lines]), "leastwise"
        return self

"""Ordinary least squares."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from leastwise.fitting.arrays import Objective, Spectrum
from leastwise.runtime.arrays import Floats
from leastwise.sklearn.base import Adapter, Line, validates_parameters
from leastwise.sklearn.inputs import checked


class LinearRegression(Adapter, linear_model.LinearRegression):
    """Minimises sum(w r^2). Of the solutions that dependent columns allow, it gives the one of least norm.

    `tol`, `copy_X` and `n_jobs` have no effect, so no small singular value is cut off. `rank_` and `singular_` are
    worked out when first read, and exist for dense X without `positive`.
    """

    @validates_parameters
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        inputs = checked(self, X, y, sample_weight)
        lines = []
        for target in inputs.read(Objective(self.fit_intercept, self.positive)):
            answer = target.least_squares()
            lines.append(Line.of(answer))
        self._keep(inputs, lines, flat=inputs.y.ndim == 1)
        self._spectrum = answer.spectrum() if isinstance(inputs.X, np.ndarray) and not self.positive else None
        self._most_rank = min(inputs.X.shape)
        return self

    def _singular_values(self, name: str) -> Floats:
        spectrum: Spectrum | None = getattr(self, "_spectrum", None)
        if spectrum is None:
            raise AttributeError(f"{name} exists after a fit on dense X without positive=True.")
        return spectrum.values

    @property
    def rank_(self) -> int:
        """The number of independent columns of X, centred if there is an intercept."""
        return len(self._singular_values("rank_"))

    @property
    def singular_(self) -> Floats:
        """The singular values of X, centred and weighted. Those past `rank_` are 0."""
        values = self._singular_values("singular_")
        return np.pad(values, (0, self._most_rank - len(values))).astype(self.coef_.dtype)

"""Ordinary least squares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double
from leastwise.selection.methods import OLS
from leastwise.sklearn.base import LinearRegressor, parameters
from leastwise.sklearn.fitting import penalised
from leastwise.sklearn.inputs import checked
from leastwise.sklearn.parameters import check_parameters
from leastwise.solvers.direct.compression import compress
from leastwise.solvers.direct.exact_least_squares import exact_least_squares
from leastwise.solvers.direct.spectrum import eigenpairs
from leastwise.solvers.problem import Gram


@parameters
class LinearRegression(LinearRegressor):
    """Minimises sum(w r^2). Of the solutions that dependent columns allow, it gives the one of least norm.

    `tol`, `copy_X` and `n_jobs` have no effect, so no small singular value is cut off. `rank_` and `singular_` are
    worked out when first read, and exist for dense X without `positive`.
    """

    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_parameters(self)
        inputs = checked(self, X, y, sample_weight)
        fitter = inputs.fitter()
        method = penalised(np.zeros(1), 0.0, True) if self.positive else OLS()
        (grid,) = method.grids(fitter.whole(method), fitter.settings)
        estimate = fitter.estimate(grid, 0)
        self._keep_estimate(inputs, estimate)
        self.coef_ = self.coef_.reshape(*inputs.y.shape[1:], -1)  # unlike the others, it keeps a lone target's axis
        has_spectrum = isinstance(inputs.X, np.ndarray) and not self.positive
        self._spectrum = _spectrum(estimate.fold) if has_spectrum else None
        self._most_rank = min(inputs.X.shape)
        return self

    def _singular_values(self, name: str) -> Floats:
        if (spectrum := getattr(self, "_spectrum", None)) is None:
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


@dataclass
class _SingularValues:
    """Of sqrt(W) X, centred if there is an intercept. It holds no rows, and waits to be asked."""

    find: Callable[[], Floats]
    weight: float

    @cached_property
    def values(self) -> Floats:
        """Descending, with one for each independent column."""
        return self.find() * self.weight**0.5

    def __getstate__(self) -> dict[str, Floats]:
        return {"values": self.values}  # and not the matrix


def _spectrum(fold: Fold) -> _SingularValues | None:
    """None if the matrix has both too many rows and too many columns to have been factorised."""
    if fold.exact is not None:
        find = partial(_from_factor, fold.exact, fold.noise, fold.active, len(fold.problem.spreads))
        return _SingularValues(find, fold.weight)
    if isinstance(fold.problem, Gram):
        matrix = fold.problem.matrix
    elif small := compress(fold.problem, np.ones(fold.columns.count)):
        matrix = small.gram.matrix
    else:
        return None
    return _SingularValues(lambda: np.sqrt(eigenpairs(matrix)[0]), fold.weight)


def _from_factor(moments: Double, noise: Floats, active: Ints, targets: int) -> Floats:
    """The triangular factor's condition number is that of X, and not its square."""
    upper = exact_least_squares(moments, noise, active, targets)[1]
    return np.linalg.svdvals(upper[:, :-targets])

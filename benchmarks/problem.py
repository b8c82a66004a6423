"""One regression problem as both sides are given it, and an answer to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import kl_div, logsumexp

HALF_DEVIANCES = {
    "gaussian": lambda y, eta: (y - eta) ** 2 / 2,
    "binomial": lambda y, eta: np.logaddexp(0, eta) - y * eta,
    "poisson": lambda y, eta: kl_div(y, np.exp(eta)),
    "multinomial": lambda y, eta: logsumexp(eta, axis=1) - eta[np.arange(len(y)), y.astype(int)],
}


@dataclass
class Fit:
    """A side fills in what it has. `coef` follows the problem's columns, with a row for each of several classes.

    `alpha` is on leastwise's scale.
    """

    coef: Any = None
    intercept: float = 0.0
    alpha: float = 0.0
    cv_mse: float | None = None
    """The mean held-out deviance, which for squared loss is the mean squared error."""
    curve: dict[int, float] = field(default_factory=dict)
    """The validation error for each number of components."""
    std_errors: Any = None
    train_mse: float | None = None


@dataclass(frozen=True)
class Problem:
    X: Any
    """The design in numbers, dense or sparse."""
    y: np.ndarray
    folds: np.ndarray
    names: list[str]
    """What leastwise calls the columns of X."""
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    standardize: bool = False
    depth: float = 1e-3
    """The lasso's last alpha over its first."""
    family: str = "gaussian"
    offset: Any = 0.0
    l1_ratio: float = 0.0
    alphas: np.ndarray | None = None
    given: tuple[Any, Any] | None = None
    """The data and target that leastwise gets, if not X and y."""
    reader: Callable[[], tuple[Any, Any]] | None = None
    """How a peer turns `given` into its own input, on its clock."""

    @property
    def inputs(self) -> tuple[Any, Any]:
        return self.given or (self.X, self.y)

    def read(self) -> tuple[Any, Any]:
        return self.reader() if self.reader else (self.X, self.y)

    @property
    def shares(self) -> np.ndarray:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / weights.sum()

    def scales(self) -> Any:
        """What each coefficient is multiplied by in the penalty."""
        if not self.standardize:
            return 1.0
        return np.sqrt(self.shares @ (self.X * self.X) - (self.shares @ self.X) ** 2)

    def penalised(self, l1_ratio: float) -> "Problem":
        """With the grid of 100 alphas that both sides search."""
        if not l1_ratio:
            return replace(self, alphas=np.geomspace(1e3, 1e-5, 100))
        scales, exposure = self.scales(), np.exp(self.offset)
        y = self.y == np.unique(self.y)[:, None] if self.family == "multinomial" else self.y
        residuals = y - exposure * (y @ self.shares)[..., None] / exposure.mean()
        slopes = (self.shares * residuals) @ self.X / np.where(scales > 0, scales, 1)
        alphas = np.abs(slopes).max() / l1_ratio * np.geomspace(1, self.depth, 100)
        return replace(self, l1_ratio=l1_ratio, alphas=alphas)

    def objective(self, fit: Fit, alpha: float = 0.0) -> float:
        coef = np.asarray(fit.coef, float)
        eta = self.X @ coef.T + np.asarray(fit.intercept, float) + self.offset
        b = coef * self.scales()
        penalty = self.l1_ratio * np.abs(b).sum() + (1 - self.l1_ratio) * np.square(b).sum() / 2
        return float(self.shares @ HALF_DEVIANCES[self.family](self.y, eta) + alpha * penalty)


def deal_folds(rows: int, folds: int = 10) -> np.ndarray:
    return np.random.default_rng(1).permutation(rows) % folds

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from leastwise.solvers.problem import Gram, Penalty
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore


@dataclass
class Table:
    """A regression, in each form that the solvers take, with its objective worked out from the rows."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray = None

    def __post_init__(self):
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        self.weights = weights / weights.sum()
        self.means, self.target_mean = self.weights @ self.X, self.weights @ self.y
        self.live = np.ptp(self.X[self.weights > 0], axis=0) > 0
        self.Z, self.centred = (self.X - self.means) * self.live, self.y - self.target_mean
        size = self.X.shape[1]
        self.penalty = Penalty(np.ones(size), np.full(size, -np.inf), np.full(size, np.inf))

    @property
    def gram(self):
        weighted = self.Z.T * self.weights
        return Gram(weighted @ self.Z, weighted @ self.centred, self.weights @ self.centred**2)

    def rows(self, split=None, order="C", dtype=np.float64):
        """The first `split` columns are dense and the rest sparse."""
        dense = np.array(self.X[:, :split], dtype, order=order) if split != 0 else None
        store = RowStore(dense, None if split is None else sparse.csr_array(self.X[:, split:]))
        return RowProblem(store, self.weights, self.centred, self.means, self.live.astype(float))

    def objective(self, coef, alpha=0.0, l1_ratio=0.0):
        penalty = self.penalty.factor @ (l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2)
        return self.weights @ (self.centred - self.Z @ coef) ** 2 / 2 + alpha * penalty

    def solve(self, alpha=0.0, l1_ratio=0.0):
        """By least squares on the rows, or by plain coordinate descent when there are kinks or bounds."""
        ridge = alpha * (1 - l1_ratio) * self.penalty.factor
        if not (alpha * l1_ratio or self.penalty.bounded):
            root = np.sqrt(self.weights)
            design = np.vstack([self.Z * root[:, None], np.diag(np.sqrt(ridge))])
            norms = np.where(self.live, np.linalg.norm(design, axis=0), 1.0)
            return np.linalg.lstsq(design / norms, np.append(root * self.centred, 0 * ridge))[0] / norms * self.live
        gram, coef = self.gram, np.zeros(len(ridge))
        for _ in range(20_000):
            before = coef.copy()
            for j in np.flatnonzero(self.live):
                slope = gram.cross[j] - gram.matrix[j] @ coef + gram.matrix[j, j] * coef[j]
                size = max(abs(slope) - alpha * l1_ratio * self.penalty.factor[j], 0) / (gram.matrix[j, j] + ridge[j])
                coef[j] = min(max(np.copysign(size, slope), self.penalty.low[j]), self.penalty.high[j])
            if np.allclose(coef, before, rtol=1e-11, atol=0):
                return coef
        raise AssertionError("the reference did not converge")


@pytest.fixture
def table():
    return Table


@pytest.fixture
def awkward():
    """Correlated columns in wild units with offsets, a rare level, a constant, an outlier and uneven weights."""

    def make(seed, rows=300):
        rng = np.random.default_rng(seed)
        X = (rng.normal(size=(rows, 6)) + 1.5 * rng.normal(size=(rows, 1)) + 5) * 10.0 ** rng.integers(-3, 4, 6)
        X[2, 0] *= 20
        X = np.column_stack([X, np.arange(rows) == 1, np.full(rows, 7.0), rng.random(rows) < 0.2])
        X = X.astype(np.float32).astype(float)
        y = X @ (rng.normal(size=9) / (X.std(axis=0) + 1e-3)) + rng.normal(size=rows)
        weights = rng.exponential(size=rows) * ((rng.random(rows) < 0.9) | (np.arange(rows) < 3))
        return Table(X, y, weights)

    return make

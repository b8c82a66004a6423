"""Slow, plain answers to test against. Nothing here uses leastwise."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNet


def messy_table(seed=0, rows=120):
    """Numbers on unlike scales, gaps, a level that occurs once, weights and fold labels."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(50, 10, rows),
            "b": rng.lognormal(0, 1, rows),
            "c": rng.normal(0, 1e-3, rows),
            "g": rng.choice(["red", "green", "blue"], rows, p=[0.5, 0.3, 0.2]).astype(object),
            "h": rng.choice(["up", "down"], rows).astype(object),
        }
    )
    table["y"] = 0.2 * table.a - table.b + 900 * table.c + 2 * (table.g == "red") + rng.normal(0, 1, rows)
    table.loc[rng.choice(rows, rows // 8, replace=False), "a"] = np.nan
    table.loc[rng.choice(rows, rows // 10, replace=False), "h"] = None
    table.loc[3, "g"] = "violet"
    table.loc[5, "b"] = np.nan
    return table, rng.uniform(0.2, 3, rows), rng.permutation(rows) % 5


def awkward_table(seed=0, rows=60):
    """Columns that are nearly empty, or constant within a fold, on any scale. Also weights and fold labels."""
    rng = np.random.default_rng(seed)
    folds = rng.permutation(rows) % 4
    table = pd.DataFrame({"a": rng.normal(5, 2, rows).round(3), "g": rng.choice(list("pqr"), rows).astype(object)})
    for name, known, distinct in (("once", 1, 1), ("same", 3, 1), ("twice", 2, 2), ("few", 6, 6)):
        values = (rng.lognormal(size=distinct) * 10.0 ** rng.integers(-3, 7)).round(6)
        table[name] = pd.Series(np.resize(values, known), rng.choice(rows, known, replace=False))
    table["in_one_fold"] = np.where(folds == 1, rng.normal(size=rows).round(3), 0.1)
    table["y"] = (table.a + (table.g == "p") + table.in_one_fold + rng.normal(size=rows)).round(3)
    return table, rng.uniform(0.2, 3, rows).round(3), folds


@dataclass
class Naive:
    """Dense dummies, mean filling, scaling and an off-the-shelf solver, all learnt from the training rows."""

    method: str
    alpha: float = 0.0
    l1_ratio: float = 0.0
    components: int = 0
    standardize: bool = True
    intercept: bool = True

    def fit(self, table, y, weights=None, reference=None):
        """`reference` is (table, weights) to take fills, scales and the loss's divisor from."""
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        source, source_weights = reference or (table, weights)
        self.numbers = [name for name in table if pd.api.types.is_numeric_dtype(table[name])]
        known = {name: source[name].notna().to_numpy() for name in self.numbers}
        self.fills = {name: _mean(source[name].to_numpy()[rows], source_weights[rows]) for name, rows in known.items()}
        self.gappy = [name for name in self.numbers if table[name].isna().any()]
        self.shares = {
            name: pd.Series(weights).groupby(table[name].fillna("~").to_numpy()).sum() / weights.sum()
            for name in table
            if name not in self.numbers
        }
        scale = np.ones(self.matrix(table).shape[1])
        if self.standardize:
            filled = self.matrix(source)[:, : len(self.numbers)]
            spread = np.average((filled - np.average(filled, 0, source_weights)) ** 2, 0, source_weights)
            scale[: len(self.numbers)] = np.where(np.ptp(filled, axis=0) > 0, np.sqrt(spread), np.inf)
        x, y = self.matrix(table), np.asarray(y, float)
        centre, mean = (np.average(values, 0, weights) * self.intercept for values in (x, y))
        if self.intercept:
            scale[np.ptp(x, axis=0) == 0] = np.inf
        root = np.sqrt(weights / source_weights.sum())
        self.coef = self.solve((x - centre) / scale * root[:, None], (y - mean) * root) / scale
        self.constant = mean - centre @ self.coef
        return self

    def solve(self, z, y):
        if self.method == "ols" or not z.shape[1]:
            return np.linalg.lstsq(z, y, rcond=1e-11)[0]
        if self.method == "ridge":
            return np.linalg.solve(z.T @ z + self.alpha * np.eye(z.shape[1]), z.T @ y)
        if self.method == "pcr":
            directions = np.linalg.svd(z, full_matrices=False)[2][: self.components].T
            return directions @ np.linalg.lstsq(z @ directions, y)[0]
        if self.method == "pls":  # mirrored rows have mean 0, so scikit-learn's own centring changes nothing
            return PLSRegression(self.components, scale=False).fit(np.vstack([z, -z]), np.append(y, -y)).coef_.ravel()
        solver = ElasticNet(self.alpha / len(y), l1_ratio=self.l1_ratio, fit_intercept=False, tol=1e-14, max_iter=10**6)
        return solver.fit(z, y).coef_

    def matrix(self, table):
        parts = [table[name].fillna(self.fills[name]).to_numpy(float) for name in self.numbers]
        parts += [table[name].isna().to_numpy(float) for name in self.gappy]
        for name, shares in self.shares.items():
            values = table[name].fillna("~").to_numpy()
            parts += [
                np.where(np.isin(values, shares.index), values == level, share) for level, share in shares.items()
            ]
        return np.column_stack(parts) if parts else np.empty((len(table), 0))

    def predict(self, table):
        return self.constant + self.matrix(table) @ self.coef


def _mean(values, weights):
    """Exact for a constant."""
    return values[0] + np.average(values - values[0], weights=weights) if len(values) else 0.0


def refit_mse(naive, table, y, splits, weights=None, shared=False, score=None):
    """The weighted mean squared error over (train, test) pairs of row masks."""
    y, weights = np.asarray(y, float), np.ones(len(y)) if weights is None else weights
    total = weight = 0.0
    for train, test in splits:
        naive.fit(table[train], y[train], weights[train], (table, weights) if shared else None)
        predicted = naive.predict(table[test])
        errors = y[test] - predicted if score is None else score(y[test]) - score(predicted)
        total, weight = total + weights[test] @ errors**2, weight + weights[test].sum()
    return total / weight


def label_splits(labels):
    return [(labels != label, labels == label) for label in np.unique(labels)]


def exact_ols(columns, y, weights=None, ridge=None):
    """Coefficients, standard errors and residual SD from 120-digit arithmetic."""
    with mpmath.workdps(120):
        roots = [mpmath.sqrt(mpmath.mpf(float(w))) for w in (np.ones(len(y)) if weights is None else weights)]
        x = mpmath.matrix([[mpmath.mpf(column[i]) * roots[i] for column in columns] for i in range(len(y))])
        target = mpmath.matrix([mpmath.mpf(float(value)) * root for value, root in zip(y, roots, strict=True)])
        inverse = (x.T * x + mpmath.diag(ridge or [0] * x.cols)) ** -1
        coef = inverse * (x.T * target)
        sd = mpmath.norm(target - x * coef) / mpmath.sqrt(max(x.rows - x.cols, 1))
        return list(coef), np.array([float(sd * mpmath.sqrt(inverse[j, j])) for j in range(x.cols)]), float(sd)


def exact_powers(x, degree, first=0):
    with mpmath.workdps(120):
        return [[mpmath.mpf(float(value)) ** power for value in x] for power in range(first, degree + 1)]


def exact_predictions(columns, coef):
    with mpmath.workdps(120):
        return np.array([float(mpmath.fdot(row, coef)) for row in zip(*columns, strict=True)])


def figures(model):
    return {name: value for name, value in model.metrics.items() if value is not None}

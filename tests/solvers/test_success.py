"""A solver that reports success meets the optimality conditions, and is near the minimum. Inputs are never modified."""

import warnings

import mpmath
import numpy as np
import pytest
from scipy import sparse

import leastwise as lw
from leastwise.demos.polynomials import noisy_cubic
from leastwise.errors import ConvergenceWarning

exact = np.vectorize(mpmath.mpf, otypes=[object])


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(90):
        yield


class Objective:
    """The elastic net's objective in high precision, with the intercept at its best."""

    def __init__(self, x, y, weights, l1, l2, low, high):
        x, y, weights = exact(x), exact(y), exact(weights) / exact(weights).sum()
        x, y = x - weights @ x, y - weights @ y
        self.hessian = (x.T * weights) @ x + np.diag(exact(l2))
        self.cross, self.spread = (weights * y) @ x, (weights * y) @ y
        self.l1, self.low, self.high = exact(l1), low, high

    def __call__(self, coef):
        coef = exact(coef)
        return coef @ (self.hessian @ coef / 2 - self.cross) + self.spread / 2 + self.l1 @ abs(coef)

    def pulls(self, coef):
        """The slope at which the objective falls as each coefficient moves the better way."""
        gradient = self.cross - self.hessian @ coef
        up = np.where(coef < self.high, gradient - np.where(coef >= 0, self.l1, -self.l1), 0)
        down = np.where(coef > self.low, gradient + np.where(coef <= 0, self.l1, -self.l1), 0)
        return np.where(up > 0, up, np.minimum(down, 0))

    def minimum(self, start):
        """By an active-set method. The trace of ridge makes dependent columns solvable, and is far below rounding."""
        coef, sd = exact(start), self.hessian.diagonal() ** 0.5
        free, sign = (coef != 0) & (self.low < coef) & (coef < self.high), np.sign(start)
        for _ in range(2000):
            if free.any():
                block = self.hessian[np.ix_(free, free)] + np.diag(sd[free] ** 2 * 1e-60)
                right = (self.cross - self.hessian @ coef - self.l1 * sign)[free]
                step = np.array(list(mpmath.lu_solve(mpmath.matrix(block.tolist()), right.tolist())))
                edge = np.where(step > 0, self.high[free], self.low[free])
                edge[(sign[free] * step < 0) & (sign[free] * np.sign(edge) < 0)] = 0
                reach = [(e - b) / s if s else mpmath.inf for e, b, s in zip(edge, coef[free], step, strict=True)]
                coef[free] += step * min(1, *reach)
                if min(reach) < 1:
                    blocked = np.flatnonzero(free)[np.argmin(reach)]
                    coef[blocked], free[blocked] = mpmath.mpf(edge[np.argmin(reach)]), False
                    continue
            pulls = self.pulls(coef) / sd
            if abs(pulls[j := np.argmax(abs(pulls))]) < 1e-35:
                return self(coef)
            free[j], sign[j] = True, mpmath.sign(coef[j] or pulls[j])
        raise AssertionError("the oracle did not finish")


def problem(seed):
    rng = np.random.default_rng(seed)
    rows, columns = [(30, 8), (20, 14), (9, 14)][seed % 3]
    x = rng.standard_normal((rows, columns))
    kind = ["plain", "falling", "powers", "near copies", "levels"][seed % 5]
    if kind == "falling":
        left, singular, right = np.linalg.svd(x, full_matrices=False)
        x = left * np.geomspace(1, 10.0 ** -rng.integers(5, 11), len(singular)) @ right
    elif kind == "powers":
        x = rng.uniform(-0.3, 1, (rows, 1)) ** np.arange(1, columns + 1)
    elif kind == "near copies":
        x[:, 1:3] = x[:, :1] + 10.0 ** -rng.integers(5, 11) * x[:, 1:3]
    elif kind == "levels":
        x[:, :4] = np.eye(4)[np.arange(rows) % 4]
    y = x @ rng.standard_normal(columns) + rng.choice([1e-4, 0.3, 0.3]) * rng.standard_normal(rows)
    if rng.random() < 0.25:
        x *= 2.0 ** rng.integers(-12, 12, columns)
    factor = rng.choice([0, 0.5, 1, 1, 1, 3], columns) if rng.random() < 0.4 else np.ones(columns)
    bounded = rng.random() < 0.4
    low = rng.choice([-np.inf, -1e6, -1, 0], columns) if bounded else np.full(columns, -np.inf)
    high = rng.choice([np.inf, np.inf, 1e4, 2], columns) if bounded else np.full(columns, np.inf)
    alpha = rng.choice([1e-2, 1e-6, 1e-9, 1e-12, 1e-15, 0.0 if bounded else 1e-13])
    return x, y, rng.uniform(0.5, 2, rows), alpha, rng.choice([1, 1, 0.5, 0]), factor, low, high


def check(seed, gap, slack, floor, **options):
    """Whether the fit reported success."""
    x, y, weights, alpha, l1_ratio, factor, low, high = problem(seed)
    given = sparse.csc_array(x) if seed % 4 == 3 else x
    inputs = [given.data if seed % 4 == 3 else x, y, weights, factor, low, high]
    copies = [array.copy() for array in inputs]
    method = lw.ElasticNet(alpha, l1_ratio, penalty_factor=factor, bounds=(low, high))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lw.LeastwiseWarning)
        coef = lw.fit(given, y, method, weights=weights, cv=None, standardize=False, **options).coef
    for array, copy in zip(inputs, copies, strict=True):
        np.testing.assert_array_equal(array, copy)
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        return False
    objective = Objective(x, y, weights, alpha * l1_ratio * factor, alpha * (1 - l1_ratio) * factor, low, high)
    assert ((low <= coef) & (coef <= high)).all()
    sd = np.sqrt(objective.hessian.diagonal().astype(float))
    allowed = 2e-7 * alpha * factor + slack * sd * (y.std() + sd @ np.abs(coef))
    assert (abs(objective.pulls(exact(coef))) <= allowed).all()
    least = objective.minimum(coef)
    assert objective(coef) - least <= gap * least + floor * objective.spread
    return True


@pytest.mark.parametrize("seed", range(45))
@pytest.mark.usefixtures("route")
def test_direct_solvers_reach_the_minimum(seed):
    assert check(seed, gap=1e-6, slack=1e-13, floor=1e-22)


@pytest.mark.parametrize(("batch_size", "gap", "slack"), [(None, 1e-4, 1e-9), (8, 1e-3, 1e-2)])
def test_descent_reaches_the_minimum_or_warns(batch_size, gap, slack):
    solver = lw.GradientDescent(batch_size=batch_size, max_steps=60 if batch_size else 1500)
    assert 3 < sum(check(seed, gap, slack, 1e-12, solver=solver) for seed in range(30)) < 30


@pytest.mark.parametrize("alpha", [1e-8, 1e-10, 1e-12])
@pytest.mark.usefixtures("route")
def test_the_lasso_on_powers_up_to_25(alpha):
    data, wide = noisy_cubic(32, seed=0), np.full(25, np.inf)
    coef = lw.fit(data, "y ~ poly(x, 25)", lw.Lasso(alpha), cv=None, standardize=False).coef
    powers = exact(data["x"])[:, None] ** np.arange(1, 26)
    objective = Objective(powers, data["y"], np.ones(32), np.full(25, alpha), np.zeros(25), -wide, wide)
    assert objective(coef) <= (1 + 1e-8) * objective.minimum(coef)

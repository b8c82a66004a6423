"""Grids, penalties and the choice between methods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import Naive, messy_table
from scipy.optimize import lsq_linear
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso

import leastwise as lw

X, Y = load_diabetes(return_X_y=True, scaled=False)
Z = (X - X.mean(axis=0)) / X.std(axis=0)


def test_lasso_matches_scikit_learn(route):
    model = lw.fit(X, Y, "lasso")
    peer = Lasso(model.alpha, tol=1e-14, max_iter=10**6).fit(Z, Y)
    assert_allclose(model.coef * X.std(axis=0), peer.coef_, rtol=1e-7, atol=1e-9)
    assert model.alpha == model.path.sort("cv_mse")["alpha"][0]


def test_auto_keeps_ols_when_nothing_beats_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    model = lw.fit(x, x @ [1, 2, 3] + rng.normal(size=2000))
    assert model.method == "ols"
    assert model.path["method"].unique(maintain_order=True).to_list() == ["ols", "ridge", "lasso", "elastic_net"]


def test_auto_drops_ols_when_it_overfits():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 45))
    model = lw.fit(x, 3 * x[:, 0] + rng.normal(size=60))
    assert model.method in ("lasso", "elastic_net")
    assert model.metrics["cv_rmse"] ** 2 == pytest.approx(model.path["cv_mse"].min())


@pytest.mark.parametrize("method", ["lasso", "ridge"])
def test_our_grid_grows_past_its_edge_and_a_given_one_does_not(route, method):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(200, 1)) + 1e-3 * rng.normal(size=(200, 2))
    y = x[:, 0] + 300 * (x[:, 1] - x[:, 0]) + 0.01 * rng.normal(size=200)
    model = lw.fit(x, y, method)
    assert len(model.path) > 100
    assert model.metrics["cv_rmse"] < 0.012
    assert len(lw.fit(x, y, type(lw.Lasso() if method == "lasso" else lw.Ridge())([1, 0.1])).path) == 2


def test_elastic_net_search_ignores_the_targets_units():
    small, large = lw.fit(X, Y, "elastic_net"), lw.fit(X, 1000 * Y, "elastic_net")
    assert_allclose(large.coef, 1000 * small.coef, rtol=1e-6)
    again = lw.fit(X, 1000 * Y, lw.ElasticNet(large.alpha, large.l1_ratio), cv=None)
    assert_allclose(again.coef, large.coef, rtol=1e-6)


def test_penalty_factors(route):
    factors = np.array([0, 1, 2, 1, 0.5, 1, 1, 1, 0, 1])
    ridge = lw.fit(X, Y, lw.Ridge(0.3, penalty_factor=factors))
    expected = np.linalg.solve(Z.T @ Z / len(Y) + 0.3 * np.diag(factors), Z.T @ Y / len(Y))
    assert_allclose(ridge.coef * X.std(axis=0), expected, rtol=1e-9)
    path = lw.fit(X, Y, lw.Lasso(penalty_factor=factors)).path
    free = Z[:, factors == 0]
    pull = np.abs(Z.T @ (Y - free @ np.linalg.lstsq(free, Y)[0])) / len(Y)
    assert path["alpha"][0] == pytest.approx((pull[factors > 0] / factors[factors > 0]).max())
    assert path["nonzero"][:2].to_list() == [2, 3]


def test_factors_and_bounds_by_term(route):
    table, _, _ = messy_table()
    model = lw.fit(table, "y ~ g + a + c", lw.Lasso(1e3, penalty_factor={"g": 0, "c": 0}, bounds=(None, {"c": 100})))
    coef = dict(zip(model.terms, model.coef, strict=True))
    assert coef["c"] == pytest.approx(100)
    assert coef["a"] == coef["a[missing]"] == 0
    expected = (table.y - 100 * table.c).groupby(table.g).transform("mean") + 100 * table.c
    assert_allclose(model.predict(table), expected, rtol=1e-7)


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.5, 3)])
def test_bounds_are_in_the_datas_units(route, bounds):
    expected = lsq_linear(X - X.mean(axis=0), Y - Y.mean(), bounds, method="bvls", tol=1e-14).x
    assert_allclose(lw.fit(X, Y, lw.Ridge(0, bounds=bounds), cv=None).coef, expected, atol=1e-7)


def test_the_grid_starts_where_a_bounded_coefficient_first_moves():
    path = lw.fit(X, Y, lw.Lasso(bounds=(None, 0))).path
    assert path["alpha"][0] == pytest.approx(-(Z.T @ Y).min() / len(Y))


def test_the_earliest_of_twin_columns_takes_the_effect(route):
    rng = np.random.default_rng(3)
    a, flag = rng.normal(size=100), rng.random(100) < 0.5
    table = {"a": a, "copy": a, "g": np.where(flag, "u", "v"), "y": a + flag + 0.1 * rng.normal(size=100)}
    assert (lw.fit(table, "y", lw.Lasso(0.01)).coef != 0).tolist() == [True, False, True, False]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", [lw.Ridge(0.05), lw.Lasso(0.02)])
def test_the_penalty_on_polynomials(route, method, standardize):
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"a": rng.normal(3, 2, 80), "b": rng.uniform(-1, 2, 80)})
    y = table.a * table.b - 0.1 * table.a**3 + rng.normal(size=80)
    a, b = ((column - column.mean()) / column.std(ddof=0) if standardize else column for _, column in table.items())
    powers = pd.DataFrame({f"{i}{j}": a**i * b**j for i in range(4) for j in range(4 - i) if i + j})
    naive = Naive(method.name, method.alpha, 1.0, standardize=standardize).fit(powers, y)
    model = lw.fit(table.assign(y=y), "y ~ poly(a, b, 3)", method, standardize=standardize)
    assert_allclose(model.predict(table), naive.predict(powers), rtol=1e-6, atol=1e-7)
    assert model.path["nonzero"][0] == np.count_nonzero(naive.coef)
    matrix, names = lw.design(table, "poly(a, b, 3)")
    assert names[1:] == model.terms
    assert_allclose(matrix @ np.append(model.intercept, model.coef), model.predict(table), atol=1e-10)


@pytest.mark.parametrize("method", [lw.OLS(), lw.Ridge(0.1), lw.Lasso(0.05), lw.ElasticNet(0.05, 0.5)])
@pytest.mark.parametrize(("batch_size", "tolerance"), [(None, 1e-6), (16, 2e-2)])
def test_gradient_descent_reaches_the_direct_answer(method, batch_size, tolerance):
    table, weights, _ = messy_table(1)
    options = {"weights": weights, "missing": "fill", "cv": 3}
    direct = lw.fit(table, "y", method, **options)
    descent = lw.fit(table, "y", method, solver=lw.GradientDescent(batch_size=batch_size), **options)
    assert np.sqrt(np.mean((descent.predict(table) - direct.predict(table)) ** 2)) < tolerance
    assert descent.metrics["cv_rmse"] == pytest.approx(direct.metrics["cv_rmse"], rel=tolerance)
    assert descent.trace[-1] < descent.trace[0]
    assert direct.trace is None


def test_a_fixed_step_follows_the_textbook():
    rng = np.random.default_rng(5)
    x = rng.normal(1, 1, (50, 2))
    y = 3 + x @ [1, -2] + rng.normal(size=50)
    design, w, losses = np.column_stack([np.ones(50), x]), np.zeros(3), []
    for _ in range(20):
        losses.append(np.mean((design @ w - y) ** 2) / 2)
        w = w - 0.1 * design.T @ (design @ w - y) / 50
    with pytest.warns(lw.LeastwiseWarning):
        model = lw.fit(
            x, y, "ols", cv=None, standardize=False, solver=lw.GradientDescent(0.1, max_steps=20, momentum=0)
        )
    assert_allclose(np.append(model.intercept, model.coef), w, rtol=1e-12)
    assert_allclose(model.trace[:20], losses, rtol=1e-12)
    assert_allclose(model.predict(x), design @ w, rtol=1e-11)
    assert model.metrics["train_rmse"] == pytest.approx(np.sqrt(np.mean((design @ w - y) ** 2)))


def test_pcr_says_when_the_leading_direction_is_noise():
    rng = np.random.default_rng(6)
    noise, signal = rng.normal(size=(2, 300))
    x = np.column_stack([5 * noise + signal, 5 * noise - signal])
    assert any("ridge or PLS" in note for note in lw.fit(x, signal + 0.1 * rng.normal(size=300), lw.PCR(1)).notes)
    assert not any("ridge or PLS" in note for note in lw.fit(x, noise + rng.normal(size=300), "pcr").notes)


def test_a_category_with_very_many_levels():
    rng = np.random.default_rng(7)
    codes = np.arange(24_000) % 6000
    y = rng.normal(size=6000)[codes] + rng.normal(size=24_000)
    table = {"g": pd.Categorical(codes), "y": y}
    model = lw.fit(table, "y ~ g", lw.Ridge(1 / 24_000), cv=2)
    assert_allclose(model.predict(table), y.mean() + 0.8 * (np.bincount(codes, y)[codes] / 4 - y.mean()), atol=1e-7)


@pytest.mark.parametrize("method", ["lasso", "elastic_net", "ridge"])
def test_a_grid_grows_past_a_plateau(route, method):
    rng = np.random.default_rng(8)
    x, level = rng.normal(size=(2, 500)), rng.integers(0, 3, 500)
    y = x[0] + level + 0.1 * rng.normal(size=500)
    for other in ({"g": pd.Categorical(level)}, {"small": 1e-4 * level}):
        assert lw.fit({"x": 1e7 * x[0], **other, "y": y}, "y", method, standardize=False).metrics["cv_rmse"] < 0.11


def test_rare_levels_are_reached():
    rng = np.random.default_rng(9)
    level, x = rng.integers(0, 5000, 20_000), rng.normal(size=20_000)
    table = {
        "g": pd.Categorical(level),
        "x": x,
        "y": rng.normal(size=5000)[level] + 30 * x + 0.3 * rng.normal(size=20_000),
    }
    assert lw.fit(table, "y", "lasso", cv=5).metrics["cv_rmse"] < 0.6

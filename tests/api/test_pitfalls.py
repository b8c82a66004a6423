"""Small inputs on which regression tools are known to go wrong, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.data.schemes import Splits

k = np.arange(10.0)
W = {"a": [0, 1, 2, 0, 4, 5], "b": [1, 0, 0, 3, 0, 2], "y": [1, 3, 2, 7, 6, 11]}
WEIGHTS = [1, 2, 3, 0, 1, 5]


def estimates(model):
    return np.append(model.intercept, model.coef)


def test_a_large_offset_keeps_the_slope(route):
    model = lw.fit({"x": 1.9e14 + 6e12 * k, "y": 10 - k}, "y ~ x", "ols")
    assert_allclose(estimates(model), [125 / 3, -1 / 6e12], rtol=1e-13)


def test_a_small_column_survives_beside_timestamps(route):
    model = lw.fit({"t": 1.7e9 + 2_592_000 * k, "d": k % 2, "y": k + 5 * (k % 2)}, "y ~ t + d", "ols")
    assert_allclose(model.coef, [1 / 2_592_000, 5], rtol=1e-12)


def test_a_cubic_in_calendar_years_extrapolates(route):
    x = np.arange(2000, 2021)
    model = lw.fit({"x": x, "y": (x - 2010) ** 3}, "y ~ poly(x, 3)", "ols")
    assert_allclose(model.predict({"x": [2021]}), 1331, rtol=1e-12)
    assert_allclose(estimates(model), [-(2010**3), 3 * 2010**2, -3 * 2010, 1], rtol=1e-12)


@pytest.mark.parametrize("solver", [lw.GradientDescent(), lw.GradientDescent(batch_size=4)])
def test_gradient_descent_on_timestamps(solver):
    model = lw.fit({"x": 1.7e12 + 1000 * k, "y": 5 + 2 * k}, "y ~ x", "ols", solver=solver)
    assert_allclose(model.coef, 0.002, rtol=1e-5)


def test_pca_of_offset_columns(route):
    i = np.arange(40)
    u, v = 2 * (i % 2) - 1, 2 * (i // 2 % 2) - 1
    found = lw.pca(np.column_stack([1e9 + 2 * u + v, 1e9 - 2 * u + v]), standardize=False)
    assert_allclose(found.variances, [320 / 39, 80 / 39], rtol=1e-12)


def test_float32_is_summed_in_double():
    i = np.arange(1_000_000)
    x = np.column_stack([1000 + 7 * i % 9000, 1000 + 13 * i % 8999]).astype(np.float32)
    assert_allclose(estimates(lw.fit(x, 3 * x[:, 0] - 5 * x[:, 1] + 2, "ols")), [2, 3, -5], rtol=1e-13)


def test_integer_powers_do_not_wrap():
    assert lw.design({"x": np.array([3_000_000])}, "~ x^3")[0][0, 1] == 2.7e19


def test_badly_scaled_sparse_columns(route):
    i, j = np.arange(1, 41)[:, None], np.arange(1, 7)
    x, coef = 10.0 ** (j - 1) * np.maximum(0, np.sin(i * j)), 10.0 ** (1 - j)
    assert_allclose(lw.fit(scipy.sparse.csr_array(x), x @ coef, "ols").coef, coef, rtol=1e-10)


@pytest.mark.parametrize("offset", [1e3, 1e9, -3e13])
def test_a_shifted_copy_is_dependent(offset):
    x = np.sqrt(np.arange(1, 51))
    model = lw.fit({"x": x, "z": x + offset, "y": 1 + 3 * x + (-1.0) ** np.arange(50)}, "y ~ x + z", "ols")
    assert_allclose(estimates(model), [1.1147155, 2.9760045, 0], rtol=1e-7)
    assert any("Dependent" in note and "z = " in note for note in model.notes)


def test_a_complement_is_dependent():
    a = np.array([1, 1, 1, 0, 0, 0])
    model = lw.fit({"a": a, "c": 1 - a, "y": [10, 11, 12, 10, 11, 12]}, "y ~ a + c", "ols")
    table = model.coefficients()
    assert_allclose(table.row(1)[1:2] + table.row(1)[4:5], [0, 1], atol=1e-14)
    assert table.row(2) == ("c", 0.0, None, None, None, None, None)
    assert any("c = - a + 1" in note for note in model.notes)


def test_rounding_is_not_taken_for_variance(route):
    model = lw.fit(np.column_stack([1e-15 * k, np.full(10, 0.1)]), 1 + 2 * k, "ols", weights=1 / (k + 1))
    assert_allclose(estimates(model), [1, 2e15, 0], rtol=1e-12)


def test_a_lasso_with_no_penalty_is_ols(route):
    x = np.arange(1.0, 21)
    model = lw.fit(np.column_stack([x, x**2, x**3]), 1 + x - 0.5 * x**2 + 0.02 * x**3, lw.Lasso(0))
    assert_allclose(estimates(model), [1, 1, -0.5, 0.02], rtol=1e-9)


def test_weighted_ridge_on_every_path(route):
    x, y = np.column_stack([W["a"], W["b"]]), np.array(W["y"])
    for data, target, weights in [
        (x, y, WEIGHTS),
        (scipy.sparse.csc_matrix(x), y, WEIGHTS),
        (x.repeat(WEIGHTS, 0), y.repeat(WEIGHTS), None),
    ]:
        model = lw.fit(data, target, lw.Ridge(1 / 12), weights=weights, standardize=False)
        assert_allclose(estimates(model), [0.0532872, 1.5128028, 1.5806228], atol=1e-7)


def test_the_lasso_grid_starts_at_the_weighted_top(route):
    path = lw.fit(W, "y", "lasso", weights=WEIGHTS, standardize=False).path
    assert path["alpha"][0] == pytest.approx(7.402778, abs=1e-6)
    assert path["nonzero"][:2].to_list() == [0, 1]


def test_held_out_errors_are_weighted(route):
    model = lw.fit({"y": [0, 10, 0, 10]}, "y ~ 1", weights=[9, 1, 9, 1], cv=[0, 0, 1, 1])
    assert model.path["cv_mse"][0] == pytest.approx(9)
    assert model.metrics["baseline_rmse"] == pytest.approx(3)


def test_rows_of_weight_zero_give_no_degrees_of_freedom():
    model = lw.fit({"x": range(1, 7), "y": [2, 1, 4, 3, 7, 2]}, "y ~ x", "ols", weights=[1, 1, 1, 1, 0, 0])
    assert_allclose(model.coefficients().row(1)[1:3], [0.6, 0.565685], atol=1e-6)


def test_the_ridge_grid_follows_the_units(route):
    i, j = np.arange(1, 31), np.arange(1, 11)
    x = np.sin(np.outer(i, j))
    y = x.sum(axis=1) + 2 * np.cos(i**2)
    small, large = (lw.fit(x * unit, y, "ridge", standardize=False) for unit in (1, 1000))
    assert large.alpha == pytest.approx(1e6 * small.alpha)
    assert_allclose(large.predict(1000 * x), small.predict(x), rtol=1e-10)


def test_a_held_out_row_does_not_reach_the_scaling(route):
    splits = Splits([(np.arange(5), [5])], 6)
    model = lw.fit({"x": [1, 2, 3, 4, 5, 100], "y": range(1, 7)}, "y ~ x", lw.Lasso(0.5), cv=splits)
    assert 6 + model.metrics["cv_rmse"] == pytest.approx(65.7053, abs=1e-4)


def test_the_intercept_is_not_penalised(route):
    x = np.arange(-2, 3)
    assert_allclose(estimates(lw.fit(x, 50 + 2 * x, lw.Ridge(2), standardize=False)), [50, 1])


@pytest.mark.parametrize("unit", [1, 10])
def test_ridge_is_linear_in_the_target(route, unit):
    x = np.array([[1, 1], [-1, 1], [1, -1], [-1, -1]])
    assert_allclose(lw.fit(x, x @ [3, 4] * unit, lw.Ridge(1), standardize=False).coef, [1.5 * unit, 2 * unit])


@pytest.mark.parametrize(("formula", "low"), [("x + x^2", -2), ("x + x**2", -2), ("poly(x, 2)", 0), ("x^2", 0)])
def test_squares_are_reported_as_squares(formula, low):
    x = np.arange(low, low + 5)
    model = lw.fit({"x": x, "y": x**2}, f"y ~ {formula}", "ols")
    assert model.terms[-1] == "x^2"
    assert_allclose(estimates(model), np.eye(len(model.terms) + 1)[-1], atol=1e-25, rtol=1e-15)


def test_an_unseen_level_gets_the_mean_effect(route):
    model = lw.fit({"g": list("aabb"), "y": [1, 1, 5, 5]}, "y ~ g", "ols")
    with pytest.warns(lw.LeastwiseWarning, match="g: z"):
        assert_allclose(model.predict({"g": ["z"]}), 3)


def test_columns_are_matched_by_name():
    model = lw.fit({"a": [1, 0, 1, 2], "b": [0, 1, 1, 1], "y": [1, 10, 11, 12]}, "y ~ a + b", "ols")
    assert_allclose(model.predict(pd.DataFrame({"b": [2], "a": [1]})), 21)


def test_dropped_rows_keep_their_place():
    model = lw.fit({"x": k, "y": 2 * k}, "y ~ x", missing="drop")
    assert_allclose(model.predict({"x": [1, None, 3]}), [2, np.nan, 6])


def test_an_empty_category_column_is_read_as_a_category(tmp_path):
    (tmp_path / "old.csv").write_text("pool,x,y\nEx,1,9\n,2,3\nGd,3,8\n,4,5\nEx,5,14\n,6,7\n")
    (tmp_path / "new.csv").write_text("pool,x\n" + ",2\n" * 5)
    assert_allclose(lw.fit(tmp_path / "old.csv", "y ~ pool + x", "ols").predict(tmp_path / "new.csv"), [2.75] * 5)


def test_a_saved_model_holds_no_rows(tmp_path):
    sizes = []
    for rows in (2000, 20_000):
        x = np.random.default_rng(0).normal(size=(2, rows))
        table = {"x": x[0], "y": x[0] + x[1], "secret": [f"MARKER{i}" for i in range(rows)]}
        lw.fit(table, "y ~ x", "ols", weights=[1.25] * rows).save(tmp_path / "m.json")
        text = (tmp_path / "m.json").read_text()
        assert "MARKER" not in text
        sizes.append(len(text))
    assert abs(sizes[1] - sizes[0]) < 1000

"""Ill-conditioned and near-perfect fits against 120-digit arithmetic."""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import exact_ols, exact_powers, exact_predictions

import leastwise as lw


def assert_exact(model, columns, y, weights=None):
    coef, errors, sd = exact_ols(columns, y, weights)
    table = model.coefficients()
    assert_allclose(table["estimate"], [float(value) for value in coef], rtol=1e-12)
    assert_allclose(table["std_error"], errors, rtol=1e-10)
    assert model.metrics["residual_sd"] == pytest.approx(sd, rel=1e-10)


@given(
    st.integers(0, 10**6), st.integers(1, 10), st.sampled_from([0, -6, 2000]), st.sampled_from([1, 1e-9]), st.booleans()
)
def test_polynomials(seed, degree, centre, noise, weighted):
    rng = np.random.default_rng(seed)
    x = centre + rng.uniform(-3, 3, 40)
    y, weights = np.sin(x) + noise * rng.normal(size=40), rng.uniform(0.1, 9, 40) if weighted else None
    model = lw.fit({"x": x, "y": y}, f"y ~ poly(x, {degree})", "ols", weights=weights)
    assert_exact(model, exact_powers(x, degree), y, weights)


@pytest.mark.parametrize("seed", range(3))
def test_raw_powers_as_terms_and_as_plain_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-9, -3, 82)
    y = np.tanh(x + 6) + 0.01 * rng.normal(size=82)
    formula = "y ~ x + " + " + ".join(f"x^{power}" for power in range(2, 11))
    assert_exact(lw.fit({"x": x, "y": y}, formula, "ols"), exact_powers(x, 10), y)
    powers = np.vander(x, 11, increasing=True)
    assert_exact(lw.fit(powers[:, 1:], y, "ols"), powers.T.tolist(), y)


def test_a_polynomial_through_the_origin():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(5, 9, 30), rng.normal(size=30)
    assert_exact(lw.fit({"x": x, "y": y}, "y ~ 0 + poly(x, 6)", "ols"), exact_powers(x, 6, first=1), y)


def test_large_residuals_beside_a_small_signal():
    x = np.arange(21.0)
    wiggle = np.convolve(np.resize([3, -1, 4, -1, 5], 15), [1, -6, 15, -20, 15, -6, 1])  # orthogonal to quintics
    model = lw.fit({"x": x, "y": sum(x**power for power in range(6)) + 1e5 * wiggle}, "y ~ poly(x, 5)", "ols")
    assert_allclose(model.coefficients()["estimate"], 1, rtol=1e-14)


@given(st.integers(0, 10**6), st.integers(0, 9))
def test_nearly_collinear_columns_beside_categories(seed, closeness):
    rng = np.random.default_rng(seed)
    a, level, weights = rng.normal(100, 3, 50), rng.permutation(50) % 3, rng.uniform(0.5, 2, 50)
    b = a + 10.0**-closeness * rng.normal(size=50)
    y = a + level + 1e-6 * rng.normal(size=50)
    model = lw.fit({"a": a, "b": b, "g": level, "y": y}, "y ~ a + b + C(g)", "ols", weights=weights)
    assert_exact(model, [[1] * 50, a, b, (level == 1) * 1.0, (level == 2) * 1.0], y, weights)


def test_refinement_over_many_rows():
    rng = np.random.default_rng(1)
    x = rng.integers(-1000, 1000, (60_000, 9)).astype(float)
    x[:, 8] = 1e6 * x[:, 7] + rng.integers(-1, 2, 60_000)
    coef = np.arange(1.0, 10)
    model = lw.fit(x, x @ coef + 7, "ols", weights=rng.uniform(0.5, 2, 60_000))
    assert_allclose(np.append(model.intercept, model.coef), np.append(7, coef), rtol=1e-12)


@pytest.mark.parametrize("spread", ["even", "uniform", "skewed"])
def test_degree_25_on_30_points(tmp_path, spread):
    rng = np.random.default_rng(2)
    x = {"even": np.linspace(-1, 3, 30), "uniform": rng.uniform(-1, 3, 30), "skewed": rng.lognormal(0, 1, 30)}[spread]
    y, folds = 0.2 * x - 1.8 * x**2 + 0.8 * x**3 + 0.3 * rng.normal(size=30), np.arange(30) % 10
    model = lw.fit({"x": x, "y": y}, "y ~ poly(x, 25)", "ols", cv=folds)
    assert_exact(model, exact_powers(x, 25), y)
    model.save(tmp_path / "m.json")
    coef = exact_ols(exact_powers(x, 25), y)[0]
    assert_allclose(
        lw.load(tmp_path / "m.json").predict({"x": x}), exact_predictions(exact_powers(x, 25), coef), rtol=1e-9
    )
    errors = []
    for fold in range(10):
        coef = exact_ols(exact_powers(x[folds != fold], 25), y[folds != fold])[0]
        errors += list(exact_predictions(exact_powers(x[folds == fold], 25), coef) - y[folds == fold])
    assert model.path["cv_mse"][0] == pytest.approx(np.mean(np.square(errors)), rel=1e-6)


@pytest.mark.parametrize("alpha", [1e-3, 1e-9, 1e-15])
def test_ridge_on_degree_25(alpha):
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 3, 30)
    y = np.sin(2 * x) + 0.1 * rng.normal(size=30)
    powers = exact_powers((x - x.mean()) / x.std(), 25)
    penalties = [30 * alpha * mpmath.mpf(np.var([float(value) for value in column])) for column in powers]
    expected = exact_predictions(powers, exact_ols(powers, y, ridge=penalties)[0])
    model = lw.fit({"x": x, "y": y}, "y ~ poly(x, 25)", lw.Ridge(alpha), cv=None)
    assert_allclose(model.predict({"x": x}), expected, atol=1e-7)


def test_powers_past_the_distinct_values_are_zero():
    x = np.resize([1.0, 2.0, 4.0], 12)
    model = lw.fit({"x": x, "y": 1 + x**2 + np.resize([1, -1], 12)}, "y ~ poly(x, 5)", "ols")
    assert_allclose(model.coef, [0, 1, 0, 0, 0], atol=1e-14)


def test_a_dependent_power_is_reported_as_zero():
    x = np.arange(1.0, 13)
    model = lw.fit({"z": 2 * x, "x": x, "y": 3 + 4 * x + 5 * x**2}, "y ~ z + poly(x, 2)", "ols")
    assert_allclose(np.append(model.intercept, model.coef), [3, 2, 0, 5], atol=1e-12)
    assert model.coefficients()["std_error"].is_null().to_list() == [False, False, True, False]


def test_a_real_column_is_kept_however_far_from_zero():
    k = np.arange(12.0)
    assert_allclose(lw.fit(np.column_stack([1e15 + k, k % 3]), k + k % 3, "ols").coef, [1, 1], rtol=1e-13)


@pytest.mark.parametrize("shuffled", [False, True])
def test_nist(public_data, shuffled):
    for name, certified in json.loads((public_data / "nist" / "certified.json").read_text()).items():
        data = public_data / "nist" / f"{name}.csv"
        table = pd.read_csv(data, float_precision="round_trip")
        terms = "." if table.shape[1] > 2 else f"poly(x, {certified['degree']})"
        model = lw.fit(
            table.sample(frac=1, random_state=1) if shuffled else data,
            f"y ~ {terms}",
            "ols",
            intercept=certified["intercept"],
        )
        found, negligible = model.coefficients(), 1e-15 * table.y.abs().max()
        assert_allclose(found["estimate"], np.array(certified["coef"], float), rtol=1e-12, err_msg=name)
        sd = float(certified["residual_sd"])
        assert_allclose(found["std_error"], np.array(certified["se"], float), rtol=1e-10, atol=0 if sd else negligible)
        assert model.metrics["residual_sd"] == pytest.approx(sd, rel=1e-10, abs=0 if sd else negligible)
        assert model.metrics["r2"] == pytest.approx(float(certified["r2"]), rel=1e-10)

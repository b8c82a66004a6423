"""What must hold for any data."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Naive, figures, label_splits, messy_table, refit_mse
from threadpoolctl import threadpool_info, threadpool_limits

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:Levels that fitting never saw")

seeds = st.integers(0, 10**6)
methods = st.sampled_from([lw.OLS(), lw.Ridge(0.1), lw.Lasso(0.03), lw.ElasticNet(0.03, 0.5), lw.PCR(2), lw.PLS(2)])
RICH = "y ~ poly(a, 3) + spline(b, 3) + fourier(c, 0.004, 1) + g * h + g:c + log(b):a"


def numbers(seed, rows=60, columns=5):
    rng = np.random.default_rng(seed)
    x = rng.integers(-9, 10, (rows, columns)) * (rng.random((rows, columns)) < 0.6)
    return x, x @ rng.normal(size=columns) + rng.normal(size=rows)


@given(seeds, methods, st.integers(-12, 12), st.integers(0, 11))
def test_units_and_offsets_change_nothing(seed, method, power, offset):
    x, y = numbers(seed)
    moved = x.astype(float)
    moved[:, 0] = (x[:, 0] + 10.0**offset) * 8.0**power
    moved[:, 1] = (x[:, 1] - 10.0**offset) * 8.0**-power
    formula = "y ~ x0 + poly(x1, 3) + x2"
    tables = [pd.DataFrame(values).add_prefix("x").assign(y=y) for values in (x, moved)]
    plain, shifted = (lw.fit(table, formula, method) for table in tables)
    assert_allclose(shifted.predict(tables[1]), plain.predict(tables[0]), rtol=1e-7, atol=1e-7)
    assert shifted.metrics["cv_rmse"] == pytest.approx(plain.metrics["cv_rmse"], rel=1e-7)
    if method.name == "ols":
        assert_allclose(
            shifted.coefficients()["p_value"][[1, 4, 5]], plain.coefficients()["p_value"][[1, 4, 5]], rtol=1e-8
        )


@given(seeds, methods)
def test_the_form_of_the_input_changes_nothing(seed, method):
    x, y = numbers(seed)
    expected = lw.fit(x.astype(float), y, method)
    frame = pd.DataFrame(x).add_prefix("x")
    forms = [x.astype(np.int8), x.astype(np.float32), np.asfortranarray(x, float), x.astype(">f8"), x.tolist()]
    forms += [np.repeat(x * 1.0, 2, axis=1)[:, ::2], (x[::-1] * 1.0)[::-1], scipy.sparse.coo_array(x)]
    forms += [frame, pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.table(frame), frame.to_dict("list")]
    for form in forms:
        model = lw.fit(form, y, method)
        assert_allclose(model.coef, expected.coef, rtol=1e-7, atol=1e-10)
        assert model.metrics["cv_rmse"] == pytest.approx(expected.metrics["cv_rmse"], rel=1e-8)
        assert_allclose(expected.predict(form), expected.intercept + x @ expected.coef, atol=1e-11)
    assert_allclose(lw.fit(x[:, ::-1], y, method).coef[::-1], expected.coef, rtol=1e-7, atol=1e-10)


@given(seed=seeds, method=methods)
def test_gaps_in_arrays_and_sparse_matrices(route, seed, method):
    x, y = numbers(seed)
    x = np.where(np.random.default_rng(seed).random(x.shape) < 0.1, np.nan, x)
    naive = Naive(method.name, getattr(method, "alpha", 0), getattr(method, "l1_ratio", 1.0), 2)
    expected = naive.fit(pd.DataFrame(x), y).predict(pd.DataFrame(x))
    for form in (x, scipy.sparse.csr_array(x)):
        assert_allclose(lw.fit(form, y, method, missing="fill").predict(form), expected, atol=1e-6)


def test_a_gap_or_level_first_met_in_the_last_file(tmp_path):
    table, weights, _ = messy_table(rows=300)
    table = table.assign(w=weights).iloc[np.argsort(table.isna().any(axis=1) | (table.g == "violet"), kind="stable")]
    paths = [tmp_path / f"{part}.csv" for part in range(3)]
    for part, path in enumerate(paths):
        table.iloc[[slice(0, 7), slice(7, 190), slice(190, None)][part]].to_csv(path, index=False)
    whole, split = (lw.fit(data, RICH, "ridge", weights="w", test=0.1) for data in (table, paths))
    assert split.terms == whole.terms
    assert_allclose(split.path["cv_mse"], whole.path["cv_mse"], rtol=1e-9)
    assert_allclose(split.predict(table), whole.predict(table), rtol=1e-10)
    assert figures(split) == pytest.approx(figures(whole), rel=1e-10)


@pytest.mark.parametrize("shape", [(120_000, 6), (3000, 400), (60, 900)])
def test_threads_change_no_bit(shape):
    x, y = numbers(0, *shape)
    with threadpool_limits(1):
        one = lw.fit(x, y, lw.Lasso([1, 0.3]), cv=4)
    with threadpool_limits(2):
        two = lw.fit(x, y, lw.Lasso([1, 0.3]), cv=4)
    assert_array_equal(one.coef, two.coef)
    assert one.path.equals(two.path)


@given(seed=seeds, method=methods)
def test_whole_weights_are_repeated_rows(route, seed, method):
    table, _, folds = messy_table(seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(table))
    repeated = table.loc[table.index.repeat(weights)]
    formula = "y ~ poly(a, 2) + spline(b, 3) + c + g + h"
    weighted = lw.fit(table, formula, method, weights=weights, cv=folds)
    expected = lw.fit(repeated, formula, method, cv=folds.repeat(weights))
    assert weighted.terms == expected.terms
    assert_allclose(weighted.predict(repeated), expected.predict(repeated), rtol=1e-6)
    assert weighted.metrics["cv_rmse"] == pytest.approx(expected.metrics["cv_rmse"], rel=1e-6)


@given(seeds, st.sampled_from(["classical", "HC1"]))
def test_weight_zero_deletes_the_row(seed, se):
    table, weights, _ = messy_table(seed)
    table.loc[:9, ["b", "c"]], weights[:10] = (-1, np.inf), 0
    formula = "y ~ a + log(b) + c + g"
    zero = lw.fit(table, formula, lw.OLS(se), weights=weights, cv=None)
    deleted = lw.fit(table[10:], formula, lw.OLS(se), weights=weights[10:], cv=None)
    assert_allclose(zero.coefficients().drop("term"), deleted.coefficients().drop("term"), rtol=1e-9)
    assert zero.metrics == pytest.approx(deleted.metrics)


@given(seeds, methods)
def test_validation_is_a_refit(seed, method):
    table, weights, folds = messy_table(seed)
    table["b"] = table.b.fillna(1.0)
    model = lw.fit(table, "y", method, weights=weights, cv=folds, missing="fill")
    naive = Naive(model.method, model.alpha, model.l1_ratio, model.components)
    expected = refit_mse(naive, table.drop(columns="y"), table.y, label_splits(folds), weights)
    assert model.path["cv_mse"][0] == pytest.approx(expected, rel=1e-6)


@given(seed=seeds, method=methods, formula=st.sampled_from([RICH, "y ~ .", "exp_y"]))
def test_a_prediction_depends_on_its_row_alone(tmp_path, seed, method, formula):
    table, _, _ = messy_table(seed)
    table, formula = (table.assign(y=np.exp(table.y / 9)), "log(y) ~ .") if formula == "exp_y" else (table, formula)
    model, new = lw.fit(table, formula, method, cv=None), messy_table(seed + 1)[0]
    model.save(tmp_path / "m.json")
    expected = model.predict(new)
    for other in (lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.predict(new[::-1])[::-1], expected)
        assert str(other) == str(model)
    for row in range(8):
        assert_array_equal(model.predict(new[row : row + 1]), expected[row : row + 1])
        assert_array_equal(model.predict(new.iloc[row].to_dict()), expected[row : row + 1])


@given(seeds)
def test_array_predictions_are_the_same_in_any_company(seed):
    x = np.random.default_rng(seed).normal(size=(40, 23))
    model, x[7, 2] = lw.fit(x, x.sum(axis=1), lw.Ridge(0.1), cv=None), np.nan
    expected = model.predict(x)
    assert_array_equal(np.concatenate([model.predict(x[row : row + 1]) for row in range(40)]), expected)
    assert_array_equal(model.predict(np.asfortranarray(x)), expected)
    assert_array_equal(model.predict(pd.DataFrame(x).add_prefix("x")), expected)


@given(seed=seeds, ratio=st.sampled_from([0.3, 1.0]), shape=st.sampled_from([(60, 5), (20, 40)]))
def test_solutions_are_optimal_and_inputs_untouched(route, seed, ratio, shape):
    x, y = numbers(seed, *shape)
    inputs = [x * 1.0, y, np.random.default_rng(seed).uniform(0.5, 2, len(y))]
    before = copy.deepcopy(inputs)
    model = lw.fit(*inputs[:2], lw.ElasticNet(0.2, ratio), weights=inputs[2], standardize=False, cv=3)
    for now, then in zip(inputs, before, strict=True):
        assert_array_equal(now, then)
    pull = x.T @ (inputs[2] * (y - model.predict(x))) / inputs[2].sum() - 0.2 * (1 - ratio) * model.coef
    assert model.coef.any()
    assert_allclose(pull[model.coef != 0], 0.2 * ratio * np.sign(model.coef[model.coef != 0]), rtol=1e-6)
    assert np.abs(pull).max() <= 0.2 * ratio * (1 + 1e-6)


def lasso_coef(seed):
    return lw.fit(*numbers(seed, 20_000, 60), "lasso").coef


def test_fits_in_several_threads_leave_blas_as_it_was():
    expected, before = [lasso_coef(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(lasso_coef, range(4))), expected)
    assert threadpool_info() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_fit_in_a_forked_process():
    expected = lasso_coef(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(lasso_coef, [0]).get(120), expected)

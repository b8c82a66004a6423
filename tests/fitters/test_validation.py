"""Every held-out error equals that of a naive refit on each training fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import Naive, label_splits, messy_table, refit_mse

import leastwise as lw
from leastwise.data.partition import random_folds, random_share
from leastwise.tables import open_table

METHODS = [
    lw.OLS(),
    lw.Ridge([0.01, 1.0]),
    lw.Lasso([0.003, 0.2]),
    lw.ElasticNet([0.003, 0.2], [0.3, 0.8]),
    lw.PCR([1, 4]),
    lw.PLS([1, 3]),
]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def check(model, table, splits, weights=None, shared=False, **options):
    for method, alpha, ratio, components, _, mse, _ in model.path.iter_rows():
        naive = Naive(method, alpha, ratio, components, **options)
        assert mse == pytest.approx(
            refit_mse(naive, table.drop(columns="y"), table.y, splits, weights, shared), rel=1e-6
        )


def whole_batch(rows):
    return next(open_table(np.zeros((rows, 1))).batches([]))


@each_method
@pytest.mark.parametrize("standardize", [True, False])
def test_folds_with_weights_gaps_and_a_lone_level(route, method, standardize):
    table, weights, folds = messy_table()
    model = lw.fit(table, "y", method, weights=weights, cv=folds, missing="fill", standardize=standardize)
    check(model, table, label_splits(folds), weights, standardize=standardize)
    naive = Naive(model.method, model.alpha, model.l1_ratio, model.components, standardize)
    expected = naive.fit(table.drop(columns="y"), table.y, weights).predict(table)
    assert_allclose(model.predict(table), expected, rtol=1e-6)
    assert model.metrics["train_rmse"] ** 2 == pytest.approx(np.average((table.y - expected) ** 2, weights=weights))
    baseline = refit_mse(Naive("ols"), table[[]], table.y, label_splits(folds), weights)
    assert model.metrics["baseline_rmse"] ** 2 == pytest.approx(baseline)


@each_method
def test_folds_with_no_intercept(route, method):
    table, weights, folds = messy_table(1)
    model = lw.fit(table, "y ~ . - 1", method, weights=weights, cv=folds, missing="fill")
    assert model.intercept == 0
    check(model, table, label_splits(folds), weights, intercept=False)


@each_method
def test_more_columns_than_rows(route, method):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(30, 50)) * rng.uniform(0.1, 10, 50)).add_prefix("x")
    table["y"] = table.x0 - table.x1 + rng.normal(size=30)
    folds = np.arange(30) % 3
    check(lw.fit(table, "y ~ .", method, cv=folds), table, label_splits(folds))


@each_method
def test_leave_one_out(route, method):
    table, weights, _ = messy_table(3, rows=40)
    model = lw.fit(table, "y", method, weights=weights, cv="loo", missing="fill")
    check(model, table, label_splits(np.arange(40)), weights, shared=True)
    baseline = refit_mse(Naive("ols"), table[[]], table.y, label_splits(np.arange(40)), weights)
    assert model.metrics["baseline_rmse"] ** 2 == pytest.approx(baseline)


def test_leave_one_out_on_many_rows():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(5000, 4))
    y = x[:, 0] + rng.normal(size=5000)
    design = np.column_stack([np.ones(5000), x])
    q = np.linalg.qr(design)[0]
    expected = np.mean(((y - q @ (q.T @ y)) / (1 - (q**2).sum(axis=1))) ** 2)
    model = lw.fit(x, y, cv="loo")
    assert model.path["cv_mse"][0] == pytest.approx(expected, rel=1e-12)
    assert set(model.path["method"]) == {"ols", "ridge"}
    with pytest.raises(lw.LeastwiseError, match="limit is 2,000"):
        lw.fit(x, y, "lasso", cv="loo")


@each_method
def test_groups_stay_together(route, method):
    table, weights, _ = messy_table(5)
    groups = np.random.default_rng(5).choice(list("pqrstu"), len(table))
    model = lw.fit(table.assign(site=groups), "y", method, weights=weights, cv=lw.ByGroup("site"), missing="fill")
    check(model, table, label_splits(groups), weights)


@each_method
def test_time_splits_train_on_the_past(route, method):
    table, _, _ = messy_table(6)
    time = np.random.default_rng(6).permutation(120) // 2
    model = lw.fit(table, "y", method, cv=lw.ByTime(time, 3), test=0.2, missing="fill")
    check(model, table, [(time < start, (time >= start) & (time < start + 12)) for start in (12, 24, 36)])
    assert model.metrics["rows"] == 96
    errors = (model.predict(table) - table.y)[time >= 48]
    assert model.metrics["test_rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_test_rows_take_no_part(route):
    table, weights, folds = messy_table(7)
    tested = random_share(0.25, 0, 0, whole_batch(120))
    formula = "y ~ poly(a, 2) + spline(b, 3) + g:c + h"
    held = lw.fit(table, formula, "ridge", weights=weights, cv=folds, test=0.25)
    table["w"] = weights
    apart = lw.fit(table[~tested], formula, "ridge", weights="w", cv=folds[~tested], test=table[tested])
    assert tested.sum() == 30
    assert_allclose(held.coef, apart.coef, rtol=1e-8)
    assert held.metrics == pytest.approx(apart.metrics)


def test_a_test_fraction_takes_whole_groups():
    groups = np.arange(200) // 10
    model = lw.fit({"x": np.zeros(200), "y": 2.0**groups}, "y ~ 1", cv=lw.ByGroup(groups, 4), test=0.25)
    assert model.metrics["rows"] == 150
    assert round(model.intercept * 15).bit_count() == 15


def test_a_number_of_folds_uses_permuted_runs(route):
    table, _, _ = messy_table(8)
    folds = random_folds(7, 11, 0, whole_batch(120))
    assert (np.sort(folds[:119].reshape(-1, 7)) == np.arange(7)).all()
    assert len({tuple(run) for run in folds[:119].reshape(-1, 7)}) > 12
    assert (folds != random_folds(7, 12, 0, whole_batch(120))).any()
    check(lw.fit(table, "y", lw.Ridge(0.1), cv=7, seed=11), table, label_splits(folds))


def test_an_outlier_in_one_fold_does_not_spoil_the_others(route):
    rng = np.random.default_rng(9)
    table = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60)})
    table.loc[0, "x"] = 1e11
    folds = np.arange(60) % 4
    check(lw.fit(table, "y ~ x", lw.Ridge(0.1), cv=folds), table, label_splits(folds))


def test_a_nearly_perfect_fit_has_its_true_error(route):
    rng = np.random.default_rng(10)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=list("abc"))
    table["y"] = table.a - 2 * table.b + 1e-7 * rng.normal(size=80)
    folds = np.arange(80) % 4
    for method in (lw.OLS(), lw.Ridge(1e-8)):
        check(lw.fit(table, "y ~ a + b + c", method, cv=folds), table, label_splits(folds))


def test_interactions_fill_and_validate_as_their_columns_do(route):
    table, weights, folds = messy_table(11)
    table["g"] = table.g.replace("violet", "red")
    slopes = {f"a_{level}": table.a * (table.g == level) for level in ("blue", "green", "red")}
    cells = table.g + table.h.fillna("~")
    spelt_out = pd.DataFrame({**slopes, "bc": table.b * table.c, "cells": cells, "y": table.y})
    model = lw.fit(table, "y ~ a:g + b:c + g:h", "ols", weights=weights, cv=folds, missing="fill")
    check(model, spelt_out, label_splits(folds), weights)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import Naive, label_splits, messy_table, refit_mse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import leastwise as lw
from leastwise.data import storage as choice


def test_degrees_on_a_noisy_cubic():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2.5, 40)
    table = {"x": x, "y": 0.2 * x - 1.8 * x**2 + 0.8 * x**3 + 0.2 * rng.normal(size=40)}
    found = lw.compare(table, [f"y ~ poly(x, {degree})" for degree in range(1, 26)], methods=["ols", "ridge"])
    ols, ridge = found.table[::2], found.table[1::2]
    assert (np.diff(ols["train_mse"]) < 0).all()
    assert ols["cv_mse"].arg_min() + 1 in (3, 4)
    assert ridge["cv_mse"][-1] < 1 < 1e4 < ols["cv_mse"][-1]
    assert ols["cv_mse"][-1] == pytest.approx(lw.fit(table, "y ~ poly(x, 25)", "ols").path["cv_mse"][0], rel=1e-6)
    assert found.best.metrics["cv_rmse"] ** 2 == pytest.approx(found.table["cv_mse"].min())
    assert "<- best" in str(found)


def test_one_pass_gives_what_separate_fits_do(route, monkeypatch):
    table, weights, _ = messy_table()
    formulas = ["y ~ a", "y ~ c + b + g", "y ~ poly(a, 2) + g:c", "y ~ 1"]
    passes = []
    monkeypatch.setattr("leastwise.api.pipeline.collect", lambda *a, **k: passes.append(1) or choice.collect(*a, **k))
    found = lw.compare(table, formulas, "lasso", weights=weights)
    assert len(passes) == 1
    for formula, _, train_mse, cv_mse, _ in found.table.iter_rows():
        metrics = lw.fit(table, formula, "lasso", weights=weights).metrics
        assert [train_mse, cv_mse] == pytest.approx([metrics["train_rmse"] ** 2, metrics["cv_rmse"] ** 2], rel=1e-6)


def test_dropping_uses_the_same_rows_for_all():
    table, _, _ = messy_table()
    assert lw.compare(table, ["y ~ c", "y ~ a"], "ols", missing="drop").best.metrics["rows"] == table.a.count()


@pytest.mark.parametrize("loo", [False, True])
@pytest.mark.parametrize("method", [lw.Ridge(0.1), lw.Lasso(0.01)])
def test_transformed_targets_are_compared_in_their_own_units(route, method, loo):
    table, weights, folds = messy_table(1, 40)
    table["y"] = np.exp(table.y / 10)
    found = lw.compare(table, ["y ~ .", "log(y) ~ ."], method, weights=weights, cv="loo" if loo else folds)
    naive, x = Naive(method.name, method.alpha, 1.0), table.drop(columns="y")
    splits = label_splits(np.arange(40) if loo else folds)
    expected = [
        refit_mse(naive, x, table.y, splits, weights, loo),
        refit_mse(naive, x, np.log(table.y), splits, weights, loo, np.exp),
    ]
    assert_allclose(found.table["cv_mse"], expected, rtol=1e-6)
    fitted = np.exp(naive.fit(x, np.log(table.y), weights).predict(x))
    assert found.table["train_mse"][1] == pytest.approx(np.average((fitted - table.y) ** 2, weights=weights), rel=1e-6)


def test_formulas_must_share_a_target():
    with pytest.raises(lw.LeastwiseError, match="different things"):
        lw.compare(messy_table()[0], ["y ~ a", "c ~ a"])


@pytest.mark.parametrize("standardize", [True, False])
def test_pca_matches_scikit_learn(route, standardize):
    table = pd.read_csv(lw.penguins())
    numbers = table.select_dtypes("number").dropna()
    scaled = StandardScaler(with_std=standardize).fit_transform(numbers)
    peer, found = PCA(3, svd_solver="full").fit(scaled), lw.pca(table, 3, standardize)
    signs = np.sign((found.loadings * peer.components_.T).sum(axis=0))
    assert_allclose(found.variances, peer.explained_variance_, rtol=1e-9)
    assert_allclose(found.shares, peer.explained_variance_ratio_, rtol=1e-9)
    assert_allclose(found.loadings * signs, peer.components_.T, atol=1e-9)
    scores = found.transform(table)
    assert_allclose(scores[numbers.index] * signs, peer.transform(scaled), atol=1e-7)
    assert np.isnan(scores[3]).all()
    assert "species" in str(found)

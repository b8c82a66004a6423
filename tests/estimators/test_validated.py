"""LassoCV, ElasticNetCV and RidgeCV against their namesakes."""

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.metrics import get_scorer

import leastwise.sklearn as lws

PATH = ["alpha_", "alphas_", "mse_path_"]
CHOICE = ["alpha_", "best_score_"]
ALPHAS = [30.0, 0.01, 1e4, 1.0, 30.0, 3.0, 300.0]
"""Out of order, and with a repeat."""
ROWS = np.arange(442)
SAMPLE = (np.random.default_rng(0).integers(300, size=300), ROWS[300:])
SPLITTERS = {
    "default": 5,
    "many": 60,
    "shuffled": ms.KFold(4, shuffle=True, random_state=0),
    "repeated": ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    "overlapping": ms.ShuffleSplit(6, train_size=0.5, test_size=0.2, random_state=0),
    "time": ms.TimeSeriesSplit(4, gap=10, max_train_size=150),
    "one": ms.PredefinedSplit(np.where(ROWS % 3, -1, 0)),
    "masks": [(ROWS % 2 == 0, ROWS % 2 == 1), (ROWS > 50, ROWS < 100)],
    "bootstrap": [SAMPLE],
    "bootstrap first": [SAMPLE, (ROWS[100:], ROWS[:100])],
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"positive": True}, {"alphas": ALPHAS}], ids=str)
@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_path(name, params, weighted, agree, diabetes, weights):
    agree(name, *diabetes, params, PATH, sample_weight=weights if weighted else None)


@pytest.mark.parametrize("alphas", [20, ALPHAS], ids=str)
def test_several_ratios(alphas, agree, diabetes):
    params = {"l1_ratio": [0.9, 0.1, 1], "alphas": alphas, "eps": 1e-4}
    agree("ElasticNetCV", *diabetes, params, [*PATH, "l1_ratio_"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_wide_path(form, agree, wide):
    agree("LassoCV", form(wide[0]), wide[1], {"alphas": 10, "eps": 0.05, "cv": 3}, PATH)


def test_a_constant_target_has_the_namesakes_grid(diabetes):
    model = lws.LassoCV(alphas=3).fit(diabetes[0], np.full(442, 2.0))
    assert (model.alphas_.tolist(), model.intercept_, model.coef_.any()) == ([1e-15] * 3, 2.0, False)


@pytest.mark.parametrize("cv", SPLITTERS)
def test_splitters(cv, agree, diabetes, weights):
    agree("LassoCV", *diabetes, {"cv": SPLITTERS[cv], "alphas": 8}, PATH, sample_weight=weights)
    for scoring in [None, "neg_mean_absolute_error"][: 1 if cv == "many" else 2]:
        params = {"cv": SPLITTERS[cv], "alphas": [100.0, 1.0], "scoring": scoring}
        agree("RidgeCV", *diabetes, params, CHOICE, sample_weight=weights)


def test_a_generator_of_splits(diabetes):
    once = lws.LassoCV(cv=ms.KFold(3).split(ROWS)).fit(*diabetes)
    np.testing.assert_allclose(once.mse_path_, lws.LassoCV(cv=3).fit(*diabetes).mse_path_)


def test_groups_and_weights_are_routed(agree, diabetes, weights):
    params, fit = {"cv": ms.GroupKFold(3), "alphas": ALPHAS}, {"groups": ROWS // 40, "sample_weight": weights}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        lws.LassoCV(**params).fit(*diabetes, **fit)
    with sklearn.config_context(enable_metadata_routing=True):
        agree("LassoCV", *diabetes, params, PATH, **fit)
        agree("RidgeCV", *diabetes, params, CHOICE, **fit)
        for request in (True, False):
            scoring = get_scorer("neg_mean_squared_error").set_score_request(sample_weight=request)
            agree("RidgeCV", *diabetes, params | {"scoring": scoring}, CHOICE, **fit)


def penalised_error(model, X, y):
    return -np.abs(model.predict(X) - y).mean() - np.abs(model.coef_).sum() / 100


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("columns", [0, slice(None)], ids=["vector", "three columns"])
@pytest.mark.parametrize(
    "scoring", [None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error", penalised_error]
)
def test_ridge_by_folds(scoring, columns, agree, diabetes, targets, weights):
    params = {"alphas": [0.0, *ALPHAS[:4]], "cv": 3, "scoring": scoring}
    agree("RidgeCV", diabetes[0], targets[:, columns], params, CHOICE, rtol=1e-9, sample_weight=weights)


def test_r2_of_a_fold_with_a_constant_target(agree, diabetes):
    X, y = diabetes
    agree("RidgeCV", X, np.where(ROWS < 150, 100.0, y), {"cv": 3}, CHOICE)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    ("columns", "params"),
    [(0, {}), (0, {"fit_intercept": False}), (slice(1), {}), (slice(3), {}), (slice(3), {"alpha_per_target": True})],
)
def test_leave_one_out(columns, params, scoring, weighted, agree, diabetes, targets, weights):
    params = {"alphas": ALPHAS, "scoring": scoring, "store_cv_results": True, **params}
    X, y, sample_weight = diabetes[0], targets[:, columns], weights if weighted else None
    agree("RidgeCV", X, y, params, [*CHOICE, "cv_results_"], rtol=1e-8, sample_weight=sample_weight)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [100, 400])
def test_wide_leave_one_out(columns, form, agree, wide):
    params, weights = {"alphas": ALPHAS, "store_cv_results": True}, np.arange(40) % 4
    agree("RidgeCV", form(wide[0][:, :columns]), wide[1], params, [*CHOICE, "cv_results_"], sample_weight=weights)


def test_leave_one_out_predicts_rows_of_full_leverage_and_of_no_weight(diabetes):
    X, y = np.column_stack([diabetes[0], ROWS == 5]), diabetes[1]
    weights = (ROWS != 9) * 1.0
    model = lws.RidgeCV([1e-10, 1.0], scoring="r2", store_cv_results=True).fit(X, y, sample_weight=weights)
    for row in (4, 5, 9):
        refits = [lws.Ridge(alpha).fit(X, y, weights * (row != ROWS)) for alpha in model.alphas]
        np.testing.assert_allclose(model.cv_results_[row], [refit.predict(X)[row] for refit in refits], rtol=1e-8)


def test_leave_one_out_with_only_constant_columns(diabetes):
    y = diabetes[1][:10]
    model = lws.RidgeCV(1.0, scoring="r2", store_cv_results=True).fit(np.ones((10, 2)), y)
    np.testing.assert_allclose(model.cv_results_[:, 0], (y.sum() - y) / 9)

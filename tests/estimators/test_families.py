"""The logistic, Poisson, Gamma and Tweedie estimators, against their namesakes."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.model_selection import GroupKFold

import leastwise as lw
import leastwise.sklearn as lws

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 5)) * [1, 2, 0.5, 1, 1] + 0.3
ETA = X @ [0.8, -0.3, 0.5, 0, 0]
LABELS = np.where(RNG.logistic(size=150) < 2 * ETA - 1, "yes", "no")
COUNTS, AMOUNTS = RNG.poisson(np.exp(ETA)), RNG.gamma(3, np.exp(ETA))
WEIGHTS = RNG.uniform(0.2, 3, 150)
SAGA, NEWTON = {"solver": "saga", "max_iter": 100_000, "random_state": 0}, {"solver": "newton-cholesky"}
SEARCH = {"Cs": [1, 0.03, 0.2], "cv": 3, "l1_ratios": [0], "scoring": "neg_log_loss", "use_legacy_attributes": False}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "params",
    [
        NEWTON,
        NEWTON | {"C": np.inf},
        NEWTON | {"C": 0.05, "fit_intercept": False, "class_weight": "balanced"},
        NEWTON | {"class_weight": {"yes": 3}},
        SAGA | {"C": 0.05, "l1_ratio": 1},
        SAGA | {"C": 0.05, "l1_ratio": 0.4},
        {"solver": "liblinear", "C": 0.1, "intercept_scaling": 2},
    ],
)
def test_logistic(params, form, agree):
    ours, theirs = agree("LogisticRegression", form(X), LABELS, params, sample_weight=WEIGHTS)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert ours.score(X, LABELS) == theirs.score(X, LABELS)


def test_more_columns_than_rows(wide, agree):
    agree("LogisticRegression", wide[0], wide[1] > 0, NEWTON)
    agree("GammaRegressor", wide[0], np.exp(wide[1] / 5), NEWTON)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet", None])
def test_the_deprecated_penalty_overrules_l1_ratio(penalty, agree):
    params = SAGA | {"penalty": penalty, "l1_ratio": 0.5, "C": 0.1}
    with pytest.warns(FutureWarning, match="'penalty' was deprecated") as caught:
        agree("LogisticRegression", X, LABELS, params)
    assert sum(each.category is FutureWarning for each in caught) == 2


@pytest.mark.parametrize(
    "params",
    [
        NEWTON,
        NEWTON | {"scoring": None, "class_weight": "balanced"},
        NEWTON | {"scoring": "balanced_accuracy", "fit_intercept": False},
        NEWTON | {"scoring": "roc_auc", "refit": False, "Cs": [0.1, np.inf]},
        SAGA | {"l1_ratios": [0.9, 0.2]},
        SAGA | {"l1_ratios": np.array([1, 0.2]), "refit": False},
    ],
)
def test_logistic_cv(params, agree):
    attributes = "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_"
    finite = [name for name in attributes if name not in ("Cs_", "C_") or "Cs" not in params]
    ours, theirs = agree("LogisticRegressionCV", X, LABELS, SEARCH | params, finite, 1e-6, sample_weight=WEIGHTS)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_allclose([ours.C_, ours.score(X, LABELS)], [theirs.C_, theirs.score(X, LABELS)], rtol=1e-6)


@pytest.mark.parametrize("params", [{}, {"l1_ratios": [0]}])
def test_the_legacy_attributes(params, agree):
    with pytest.warns(FutureWarning):
        ours, theirs = agree("LogisticRegressionCV", X, LABELS, NEWTON | {"Cs": 4} | params, ["C_", "Cs_"])
    for name in ("scores_", "coefs_paths_"):
        assert_allclose(getattr(ours, name)["yes"], getattr(theirs, name)["yes"], atol=1e-6, strict=True)
    assert (ours.l1_ratio_.tolist(), ours.n_iter_.shape) == (theirs.l1_ratio_.tolist(), theirs.n_iter_.shape)


def test_groups_are_routed(agree):
    params = SEARCH | NEWTON | {"cv": GroupKFold(3)}
    with sklearn.config_context(enable_metadata_routing=True):
        agree("LogisticRegressionCV", X, LABELS, params, ["scores_"], 1e-6, groups=np.arange(150) % 7)


@pytest.mark.parametrize("params", [{}, {"alpha": 0}, {"alpha": 0.1, "fit_intercept": False}])
@pytest.mark.parametrize(
    ("name", "own", "y"),
    [
        ("PoissonRegressor", {}, COUNTS),
        ("GammaRegressor", {}, AMOUNTS),
        ("TweedieRegressor", {"power": 1.5}, COUNTS * AMOUNTS),
        ("TweedieRegressor", {"power": 3}, AMOUNTS),
        ("TweedieRegressor", {}, AMOUNTS - 5),
    ],
    ids=["poisson", "gamma", "compound", "inverse gaussian", "ridge"],
)
def test_counts_and_amounts(name, own, y, params, agree):
    ours, theirs = agree(name, X, y, NEWTON | own | params, sample_weight=WEIGHTS)
    assert_allclose(ours.score(X, y), theirs.score(X, y), rtol=1e-7)


@pytest.mark.parametrize("form", ["dependent", "wide"])
def test_no_penalty_and_no_single_answer(form, wide):
    columns, y = (np.hstack([X, X[:, :1]]), AMOUNTS) if form == "dependent" else (wide[0], np.exp(wide[1] / 5))
    wanted = linear_model.GammaRegressor(alpha=0, tol=1e-12, max_iter=10_000).fit(columns, y).predict(columns)
    assert_allclose(lws.GammaRegressor(alpha=0).fit(columns, y).predict(columns), wanted, rtol=1e-5)


def test_the_manuals_conversion_of_C():
    method = lw.ElasticNet(1 / (0.05 * WEIGHTS.sum()), 0.4)
    model = lw.fit(X, LABELS == "yes", method, family="binomial", weights=WEIGHTS, standardize=False, cv=None)
    theirs = linear_model.LogisticRegression(C=0.05, l1_ratio=0.4, tol=1e-13, **SAGA).fit(X, LABELS, WEIGHTS)
    assert_allclose(model.coef, theirs.coef_[0], atol=1e-8)


def test_a_formula_takes_a_family():
    model = lws.FormulaRegressor(method="mle", family="poisson").fit(X, COUNTS)
    assert_allclose(model.predict(X), lws.PoissonRegressor(alpha=0).fit(X, COUNTS).predict(X), rtol=1e-8)


@pytest.mark.parametrize("category", [exceptions.ConvergenceWarning, lw.LeastwiseWarning])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lws.LogisticRegression(C=np.inf), ETA > 0),
        (lws.LogisticRegression(C=np.inf), (LABELS == "yes") | (X[:, 4] > 1)),
        (lws.LogisticRegressionCV(**SEARCH | {"Cs": [1, np.inf]}), ETA > 0),
        (lws.PoissonRegressor(alpha=0), COUNTS * (X[:, 4] <= 1)),
    ],
    ids=["complete", "partial", "in folds", "zero counts"],
)
def test_separation_warns(model, y, category):
    with pytest.warns(category, match="separate the target"):
        model.fit(np.column_stack([X, X[:, 4] > 1]), y)


@pytest.mark.parametrize(
    "model", [lws.LogisticRegression(), lws.LogisticRegressionCV(**SEARCH), lws.PoissonRegressor()]
)
def test_stopping_short_warns(model, monkeypatch):
    monkeypatch.setattr("leastwise.solvers.newton.MOST_STEPS", 1)
    with pytest.warns(exceptions.ConvergenceWarning, match="did not converge"):
        model.fit(X, LABELS == "yes")


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (lws.LogisticRegression(), np.arange(150) % 3, "3 classes.*OneVsRestClassifier"),
        (lws.LogisticRegression(), np.ones(150), "only one class"),
        (lws.LogisticRegression(class_weight={"no": 0}), LABELS, "Both classes"),
        (lws.LogisticRegressionCV(**SEARCH | {"cv": [([0, 1], [2])]}), np.arange(150) > 9, "only one class"),
        (lws.LogisticRegressionCV(**SEARCH | {"Cs": [1, 0]}), LABELS, "above 0"),
        (lws.LogisticRegressionCV(**SEARCH | {"l1_ratios": [2]}), LABELS, "between 0 and 1"),
        (lws.PoissonRegressor(), COUNTS - 1, "at least 0; got -1"),
        (lws.GammaRegressor(), COUNTS, "above 0; got 0"),
        (lws.TweedieRegressor(power=0.5), AMOUNTS, "No Tweedie distribution"),
        (lws.TweedieRegressor(power=0, link="log"), AMOUNTS, "power=0 and the log link"),
        (lws.TweedieRegressor(power=1, link="identity"), AMOUNTS, "power=1 and the identity link"),
    ],
)
def test_what_cannot_be_fitted(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)

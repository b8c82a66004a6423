"""The logistic, Poisson, Gamma and Tweedie estimators, against their namesakes."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.metrics import make_scorer, recall_score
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
HAS_ALPHA = "alpha" in linear_model.LogisticRegression().get_params()

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # the namesakes' own
needs_1_10 = pytest.mark.skipif(not HAS_ALPHA, reason="the namesake has this parameter from scikit-learn 1.10")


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
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-6)
    assert ours.score(X, LABELS) == theirs.score(X, LABELS)
    assert_allclose(ours.sparsify().decision_function(form(X)), theirs.decision_function(X), atol=1e-6)
    assert_allclose(ours.densify().coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(20, 0), (20, 0.4), (0, 0), (0, 1)])
def test_alpha_is_the_inverse_of_C(alpha, l1_ratio):
    theirs = linear_model.LogisticRegression(C=1 / alpha if alpha else np.inf, tol=1e-13, **SAGA)
    theirs.set_params(l1_ratio=l1_ratio if alpha else 0).fit(X, LABELS)
    assert_allclose(
        lws.LogisticRegression(alpha=alpha, l1_ratio=l1_ratio).fit(X, LABELS).coef_, theirs.coef_, atol=1e-7
    )


def test_more_columns_than_rows(wide, agree):
    agree("LogisticRegression", wide[0], wide[1] > 0, NEWTON)
    agree("GammaRegressor", wide[0], np.exp(wide[1] / 5), NEWTON)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet", None])
def test_penalty_overrules_l1_ratio(penalty):
    meaning = {"l1": {"l1_ratio": 1}, "l2": {"l1_ratio": 0}, "elasticnet": {"l1_ratio": 0.5}, None: {"C": np.inf}}
    theirs = linear_model.LogisticRegression(tol=1e-13, **SAGA | {"C": 0.1} | meaning[penalty]).fit(X, LABELS)
    assert_allclose(lws.LogisticRegression(penalty, l1_ratio=0.5, C=0.1).fit(X, LABELS).coef_, theirs.coef_, atol=1e-7)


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


@needs_1_10
@pytest.mark.parametrize("params", [{"alphas": 4}, {"alphas": [3, 0, 30]}, {"alphas": [1, 5, 30], "refit": False}])
def test_logistic_cv_by_alphas(params, agree):
    attributes = "alpha_", "alphas_", "l1_ratio_", "l1_ratios_", "scores_", "coefs_paths_"
    agree("LogisticRegressionCV", X, LABELS, NEWTON | {"scoring": "neg_log_loss"} | params, attributes, 1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "f1", make_scorer(recall_score)])
@pytest.mark.parametrize("y", [LABELS, 1 + (LABELS == "yes")], ids=["words", "one and two"])
def test_scores_of_folds_that_lack_a_class(scoring, y, agree):
    tests = [np.flatnonzero(LABELS == "no")[:9], np.flatnonzero(LABELS == "yes")[:9], np.arange(100, 150)]
    cv = [(np.setdiff1d(np.arange(150), test), test) for test in tests]
    agree("LogisticRegressionCV", X, y, SEARCH | NEWTON | {"cv": cv, "scoring": scoring}, ["scores_"], 1e-6)


@pytest.mark.parametrize("params", [{}, {"l1_ratios": [0]}])
def test_the_legacy_attributes(params, agree):
    params = NEWTON | {"Cs": 4, "use_legacy_attributes": True} | params
    ours, theirs = agree("LogisticRegressionCV", X, LABELS, params, ["C_", "Cs_"])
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


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(
    ("name", "own", "power", "y"),
    [
        ("PoissonRegressor", {}, 1, COUNTS),
        ("GammaRegressor", {}, 2, AMOUNTS),
        ("TweedieRegressor", {"power": 1.5}, 1.5, COUNTS),
        ("TweedieRegressor", {}, 0, ETA),
    ],
    ids=["poisson", "gamma", "compound", "normal"],
)
def test_an_l1_penalty_on_counts_and_amounts(name, own, power, y, l1_ratio, form, agree):
    params = own | {"alpha": 0.2, "l1_ratio": l1_ratio}
    model = getattr(lws, name)(**params).fit(form(X), y)
    mean = model.predict(X)
    pull = X.T @ ((y - mean) * (mean ** (1 - power) if power else 1)) / len(y) - 0.2 * (1 - l1_ratio) * model.coef_
    active = model.coef_ != 0
    assert 0 < active.sum() < 5
    assert_allclose(pull[active], 0.2 * l1_ratio * np.sign(model.coef_[active]), atol=1e-7)
    assert (np.abs(pull[~active]) < 0.2 * l1_ratio).all()
    if HAS_ALPHA:
        agree(name, form(X), y, params, rtol=1e-6, sample_weight=WEIGHTS)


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
        (lws.LogisticRegression(solver="liblinear"), np.arange(150) % 3, "liblinear"),
        (lws.LogisticRegression(), np.ones(150), "only one class"),
        (lws.LogisticRegression(class_weight={"no": 0}), LABELS, "Every class"),
        (lws.LogisticRegressionCV(**SEARCH | {"cv": [([0, 1], [2])]}), np.arange(150) > 9, "only one class"),
        (lws.LogisticRegressionCV(**SEARCH | {"Cs": [1, 0]}), LABELS, "above 0"),
        (lws.LogisticRegressionCV(**SEARCH | {"l1_ratios": [2]}), LABELS, "between 0 and 1"),
        (lws.LogisticRegression(C=2, alpha=2), LABELS, "not both"),
        (lws.LogisticRegressionCV(Cs=3, alphas=3), LABELS, "not both"),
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

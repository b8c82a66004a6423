"""What scikit-learn and its users expect of any estimator."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, exceptions, linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import leastwise as lw
import leastwise.sklearn as lws
from leastwise.solvers.elastic_net import path as elastic_net

NAMESAKES = [name for name in lws.__all__ if name != "FormulaRegressor"]
SQUARED_LOSS = [name for name in lws.__all__ if not name.startswith(("Logistic", "Poisson", "Gamma", "Tweedie"))]

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # the namesakes' own


def public_names(model):
    return {name for name in dir(model) if not name.startswith("_")}


def target_for(name, y):
    return y > 140 if name.startswith("Logistic") else y


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", lws.__all__)
def test_check_estimator(name):
    quick = {"alphas": 2, "cv": 3} if name == "LogisticRegressionCV" else {}
    check_estimator(getattr(lws, name)(**quick), on_skip=None)


@pytest.mark.parametrize("name", NAMESAKES)
def test_parameters_and_attributes_are_the_namesakes(name, diabetes):
    X, y = pd.DataFrame(scale(diabetes[0])).add_prefix("c"), target_for(name, diabetes[1])
    ours, theirs = (getattr(module, name)().fit(X.copy(), y.copy()) for module in (lws, linear_model))
    assert public_names(theirs) - {"set_callbacks", "param"} <= public_names(ours)
    assert all(getattr(ours, key) is not None for key in public_names(ours) if key.endswith("_"))
    assert get_tags(ours).target_tags == get_tags(theirs).target_tags
    own, given = ours.get_params(), theirs.get_params()
    assert set(given) <= set(own)
    differing = {key for key in given if own[key] != given[key]}
    assert all(given[key] in ("deprecated", "warn") or key in ("solver", "C", "Cs") for key in differing)
    np.testing.assert_allclose(getattr(lws, name)(**given).fit(X, y).coef_, ours.coef_, rtol=1e-9)
    assert not hasattr(ours.fit(diabetes[0], y), "feature_names_in_")


@pytest.mark.parametrize("name", lws.__all__)
def test_no_parameter_is_inherited_or_let_through(name, diabetes):
    estimator = getattr(lws, name)
    assert not [base for base in estimator.__mro__ if base.__module__.startswith("sklearn.linear_model")]
    with pytest.raises(TypeError, match="shrinkage"):
        estimator(shrinkage=1)
    with pytest.raises(ValueError, match="shrinkage"):
        estimator().set_params(shrinkage=1)
    with pytest.raises((TypeError, ValueError), match="offset"):
        estimator().fit(diabetes[0], target_for(name, diabetes[1]), offset=diabetes[1])


@pytest.mark.parametrize("name", NAMESAKES)
def test_every_parameter_is_checked(name, diabetes):
    estimator = getattr(lws, name)
    for parameter in estimator().get_params():
        with pytest.raises(ValueError, match=parameter):
            estimator(**{parameter: "nonsense"}).fit(diabetes[0], target_for(name, diabetes[1]))


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "LassoCV", "RidgeCV", "PoissonRegressor", "LogisticRegression"])
def test_a_pipeline_routes_weights(name, diabetes, weights):
    X, y = diabetes[0], target_for(name, diabetes[1])
    wanted = getattr(lws, name)().fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("model", getattr(lws, name)())]).fit(X, y, sample_weight=weights)
        assert pipeline.score(X, y, sample_weight=weights) == pytest.approx(wanted.score(X, y, weights))
    np.testing.assert_allclose(pipeline[0].coef_, wanted.coef_)


@pytest.mark.parametrize("name", lws.__all__)
def test_pickles_without_the_rows(name, diabetes):
    X, y = np.tile(diabetes[0], (40, 1)), np.tile(diabetes[1], 40)
    model = getattr(lws, name)().fit(X, target_for(name, y))
    saved = pickle.dumps(model)
    assert len(saved) < y.nbytes
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))


def test_grid_search_over_pipelines_in_two_processes(diabetes):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", lws.Ridge())])
    grid = {"model": [getattr(lws, name)() for name in SQUARED_LOSS], "model__fit_intercept": [True, False]}
    scores = [
        GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(*diabetes).cv_results_
        for jobs in (1, 2)
    ]
    np.testing.assert_allclose(scores[0]["mean_test_score"], scores[1]["mean_test_score"], rtol=1e-9)
    assert (scores[1]["mean_test_score"][::2] > 0.4).all()


@pytest.mark.parametrize("name", SQUARED_LOSS)
def test_a_target_of_zeros_and_ones_keeps_squared_loss(name, diabetes):
    X, y = diabetes[0], (diabetes[1] > 140) * 1.0
    model = getattr(lws, name)().fit(X, y)
    np.testing.assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, atol=1e-9)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("form", ["tall", "wide", "sparse", "unweighted row", "target"])
@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV", "LassoCV"])
def test_values_that_are_not_finite_raise_the_namesakes_error(name, form, value, diabetes, wide):
    X, y = (part.copy() for part in (wide if form == "wide" else diabetes))
    (y if form == "target" else X[:, 3])[17] = value
    weights = (np.arange(len(y)) != 17) * 1.0 if form == "unweighted row" else None
    messages = []
    for module in (lws, linear_model):
        with pytest.raises(ValueError, match="contains") as caught:
            getattr(module, name)().fit(sparse.csr_array(X) if form == "sparse" else X, y, sample_weight=weights)
        messages.append(str(caught.value)[:20])
    assert messages[0] == messages[1]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tall_matrix_is_not_copied(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(100_000, 50)), dtype, order=order)
    y = X[:, 0] + rng.normal(size=len(X))
    lws.LassoCV().fit(X[:1000], y[:1000])
    tracemalloc.start()
    model = lws.LassoCV().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert model.coef_.dtype == model.predict(X[:2]).dtype == dtype


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lws.Lasso(tol=-1), "'tol' parameter"),
        (lws.Ridge(solver="qr"), "'solver' parameter"),
        (lws.Ridge(alpha=[1, 2]), "2 values for 1 targets"),
        (lws.LassoCV(alphas=[1, -1]), "must not be negative"),
        (lws.LassoCV(cv=[]), "no splits"),
        (lws.LassoCV(cv=[([0, 1, 2], [])]), "none to test on"),
        (lws.ElasticNetCV(l1_ratio=[0, 1]), "Give the alphas"),
        (lws.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio must be"),
        (lws.RidgeCV(alphas=[0, 1]), "above 0"),
        (lws.RidgeCV(cv=3, store_cv_results=True), "cv=None"),
        (lws.RidgeCV(cv=3, alpha_per_target=True), "cv=None"),
    ],
)
def test_bad_parameters(model, message, diabetes):
    with pytest.raises(ValueError, match=message):
        model.fit(*diabetes)


def test_bad_data(diabetes, targets):
    X, y = diabetes
    with pytest.raises(ValueError, match="one target"):
        lws.LassoCV().fit(X, targets)
    with pytest.raises(ValueError, match="Negative values"):
        lws.Ridge().fit(X, y, sample_weight=y - 100)
    with pytest.raises(ValueError, match="442: one for each row"):
        lws.Ridge().fit(X, y, sample_weight=y[1:])
    with pytest.raises(ValueError, match="no row of weight above 0"):
        lws.LassoCV().fit(X, y, sample_weight=np.arange(len(y)) > 100)


@pytest.mark.parametrize("category", [exceptions.ConvergenceWarning, lw.LeastwiseWarning])
@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
def test_a_missed_tolerance_is_both_libraries_warning(name, category, diabetes, monkeypatch):
    monkeypatch.setattr(elastic_net, "shortfall", lambda excess: "Stopped short.")
    monkeypatch.setattr("leastwise.fitters.least_squares.doubtful.root_of", lambda *_: None)  # nor can QR help
    with pytest.warns(category, match="Stopped short"):
        getattr(lws, name)().fit(*diabetes)


def test_scikit_learn_is_an_extra():
    program = """
import sys
import leastwise as lw

lw.fit([[1.0], [2.0], [4.0]], [1.0, 3.0, 4.0], "ols")
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
import leastwise.sklearn
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stderr.strip().endswith('pip install "leastwise[sklearn]"')

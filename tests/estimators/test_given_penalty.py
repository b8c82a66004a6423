"""LinearRegression, Ridge, Lasso and ElasticNet against their namesakes."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import leastwise.sklearn as lws
from leastwise.solvers.elastic_net import path as elastic_net

each_estimator = pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])


@each_estimator
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("columns", [0, slice(1), slice(None)], ids=["vector", "one column", "three columns"])
def test_coefficients(name, weighted, intercept, columns, agree, diabetes, targets, weights):
    params, sample_weight = {"fit_intercept": intercept}, weights if weighted else None
    agree(name, diabetes[0], targets[:, columns], params, rtol=1e-8, sample_weight=sample_weight)


@each_estimator
def test_positive(name, agree, diabetes, weights):
    ours, _ = agree(name, *diabetes, {"positive": True}, rtol=1e-5 if name == "Ridge" else 1e-8, sample_weight=weights)
    assert ours.coef_.min() == 0


@each_estimator
@pytest.mark.parametrize("shape", [(200, 20), (60, 500)])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_sparse(name, shape, form, agree):
    rng = np.random.default_rng(0)
    X = form(rng.normal(size=shape) * (rng.random(shape) < 0.2))
    agree(name, X, 30 * X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0]), rtol=1e-6)


@each_estimator
@pytest.mark.parametrize("columns", [100, 400])
def test_wide(name, columns, agree, wide):
    X, y = wide
    agree(name, X[:, :columns], np.column_stack([y, y[::-1]]), sample_weight=np.arange(len(y)) % 3)


@each_estimator
def test_whole_numbers(name, agree, diabetes):
    agree(name, *(part.astype(np.int32) for part in diabetes))


def test_an_alpha_for_each_target(agree, diabetes, targets):
    agree("Ridge", diabetes[0], targets, {"alpha": np.array([1e4, 0.0, 3.0])}, rtol=1e-9)


def test_a_single_weight_scales_ridges_loss(agree, diabetes):
    agree("Ridge", *diabetes, {"alpha": 100}, rtol=1e-9, sample_weight=0.01)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", ["independent", "dependent", "wide", "wider"])
def test_least_norm_rank_and_singular_values(form, intercept, agree, diabetes, wide):
    X, y = {"wide": (wide[0][:, :100], wide[1]), "wider": wide}.get(form, diabetes)
    if form == "dependent":
        X = np.column_stack([X, 2 * X[:, 0], X[:, 4] - X[:, 5], X[:, 1] == 1, X[:, 1] == 2, np.full(len(y), 7.0)])
    weights = 1 + np.arange(len(y)) % 3
    params, attributes = {"fit_intercept": intercept}, ["rank_", "singular_"]
    ours, _ = agree("LinearRegression", X, y, params, attributes, rtol=1e-9, sample_weight=weights)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).singular_, ours.singular_)


def test_small_singular_values_are_kept_and_right():
    X = np.vander(np.linspace(1, 2, 60), 9)[:, :-1]
    model = lws.LinearRegression().fit(X, X.sum(axis=1))
    assert model.rank_ == 8
    np.testing.assert_allclose(model.singular_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False), rtol=1e-5)
    np.testing.assert_allclose(model.coef_, 1, rtol=1e-5)


def test_rank_is_absent_where_the_namesakes_is(diabetes):
    X, y = diabetes
    model = lws.LinearRegression()
    assert not hasattr(model, "rank_")
    assert not hasattr(model.fit(X, y).fit(sparse.csr_array(X), y), "rank_")


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_dual_gap_is_closed(l1_ratio, positive, diabetes, wide):
    for X, y in (diabetes, wide):
        assert 0 <= lws.ElasticNet(l1_ratio=l1_ratio, positive=positive).fit(X, y).dual_gap_ < 1e-8 * y.var()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("params", [{"l1_ratio": 0.5}, {"l1_ratio": 1.0}, {"positive": True}], ids=str)
def test_dual_gap_of_an_unfinished_solution_is_the_namesakes(params, diabetes, monkeypatch):
    rough = linear_model.ElasticNet(max_iter=3, **params).fit(*diabetes)
    solve = elastic_net.quadratic_path
    monkeypatch.setattr(elastic_net, "quadratic_path", lambda *given: (rough.coef_[None], solve(*given)[1]))
    assert rough.dual_gap_ > 1
    assert lws.ElasticNet(**params).fit(*diabetes).dual_gap_ == pytest.approx(rough.dual_gap_, rel=1e-8)

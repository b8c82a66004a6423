"""Targets that are solved together get what each would get alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, linear_model
from sklearn.base import clone

from leastwise import sklearn as lws
from leastwise.solvers.direct import ridge

ESTIMATORS = [
    lws.LinearRegression(),
    lws.LinearRegression(fit_intercept=False),
    lws.LinearRegression(positive=True),
    lws.Ridge(3.0),
    lws.Ridge(1e-12),
    lws.ElasticNet(0.1),
    lws.RidgeCV([0.1, 10, 1000], alpha_per_target=True),
]


def problem(shape, targets):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, shape)
    x[:, 1] = x[:, 0] + 1e-5 * x[:, 1]
    y = x[:, :4] @ rng.normal(size=(4, targets)) + rng.normal(size=(len(x), targets)) * 3.0 ** np.arange(targets) % 7
    y[:, -1] = 5.0
    return x, y, rng.uniform(0.5, 2, len(x))


@pytest.mark.parametrize("shape", [(60, 6), (20, 50), (30, 400)])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_together_equals_alone(estimator, shape):
    x, y, weights = problem(shape, 4)
    together = clone(estimator).fit(x, y, sample_weight=weights)
    alone = [clone(estimator).fit(x, target, sample_weight=weights).predict(x) for target in y.T]
    assert_allclose(together.predict(x), np.transpose(alone), rtol=1e-6, atol=1e-7)


def test_an_alpha_for_each_of_many_targets():
    (x, y, _), alphas = problem((60, 6), 70), np.geomspace(1e3, 1e-2, 70)
    centred = x - x.mean(axis=0)
    gram = centred.T @ centred
    expected = [np.linalg.solve(gram + a * np.eye(6), centred.T @ t) for a, t in zip(alphas, y.T, strict=True)]
    assert_allclose(lws.Ridge(alphas).fit(x, y).coef_, expected, rtol=1e-8, atol=1e-10)


def test_one_factorisation_serves_every_target(monkeypatch):
    calls, solve = [], ridge.ridge_path
    monkeypatch.setattr(ridge, "ridge_path", lambda problem, *rest: calls.append(problem) or solve(problem, *rest))
    lws.Ridge().fit(*problem((60, 6), 9)[:2])
    assert [each.crosses.shape for each in calls] == [(9, 6)]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [("LinearRegression", {}), ("Ridge", {"fit_intercept": False}), ("RidgeCV", {"alpha_per_target": True})],
)
def test_leaving_out_the_products_of_targets_changes_nothing(name, options, weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 6))
    Y = X @ random.normal(size=(6, 40)) + 5 + random.normal(size=(90, 40)) * np.geomspace(0.1, 30, 40)
    weights = random.uniform(0.5, 2, 90) if weighted else None
    ours, theirs = (getattr(each, name)(**options).fit(X, Y, weights) for each in (lws, linear_model))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


def test_a_gap_is_an_error_even_if_scikit_learn_does_not_look():
    X, Y = np.random.default_rng(0).normal(size=(2, 50, 40))
    Y[3, 7] = np.nan
    with config_context(assume_finite=True), pytest.raises(ValueError, match="gap at row 4"):
        lws.Ridge().fit(X, Y)

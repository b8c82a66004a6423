"""scikit-learn's linear models. `models` may be `leastwise.sklearn`, which has the same interface."""

from types import ModuleType
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

from benchmarks.problem import Fit, Problem


def _fitted(estimator: Any, problem: Problem) -> Any:
    return estimator.fit(*problem.read(), sample_weight=problem.weights)


def cholesky() -> linear_model.Ridge:
    """The quickest least squares that scikit-learn has."""
    return linear_model.Ridge(alpha=0, solver="cholesky")


def normal_equations(problem: Problem) -> Fit:
    model = _fitted(cholesky(), problem)
    return Fit(model.coef_, model.intercept_)


def least_squares(problem: Problem, models: ModuleType = linear_model) -> Fit:
    model = _fitted(models.LinearRegression(), problem)
    return Fit(model.coef_, model.intercept_)


def ridge_loo(problem: Problem, models: ModuleType = linear_model) -> Fit:
    total = len(problem.folds) if problem.weights is None else problem.weights.sum()
    model = _fitted(models.RidgeCV(alphas=problem.alphas * total), problem)
    return Fit(model.coef_, model.intercept_, model.alpha_ / total, -model.best_score_)


def net_cv(problem: Problem, models: ModuleType = linear_model, jobs: int | None = None) -> Fit:
    shared = {"alphas": problem.alphas, "cv": PredefinedSplit(problem.folds), "n_jobs": jobs}
    lasso = problem.l1_ratio == 1
    estimator = models.LassoCV(**shared) if lasso else models.ElasticNetCV(l1_ratio=problem.l1_ratio, **shared)
    model = _fitted(estimator, problem)
    return Fit(model.coef_, model.intercept_, model.alpha_, model.mse_path_.mean(axis=-1).min())


def every_method(problem: Problem, jobs: int | None = None) -> Fit:
    """The search that "auto" makes. Ridge's error is left aside, since its folds are not ours."""
    X, y = problem.read()
    linear_model.RidgeCV(alphas=np.geomspace(1e-5, 1e3, 100) * len(y)).fit(X, y)
    nets = linear_model.ElasticNetCV(l1_ratio=[0.1, 0.5, 0.9, 1], cv=PredefinedSplit(problem.folds), n_jobs=jobs)
    return Fit(cv_mse=nets.fit(X, y).mse_path_.mean(axis=-1).min())


def trained(problem: Problem) -> dict[str, Any]:
    return {"model": _fitted(linear_model.LinearRegression(), problem)}


def predict(problem: Problem, model: Any) -> np.ndarray:
    return model.predict(problem.read()[0])


def logistic(problem: Problem) -> Fit:
    model = _fitted(linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8), problem)
    return Fit(model.coef_[0], model.intercept_[0])

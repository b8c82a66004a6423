"""scikit-learn's transformers, pipelines and grid searches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from benchmarks.peers.scikit_learn import cholesky
from benchmarks.problem import Fit, Problem


def _errors(problem: Problem, estimator: Any, grid: dict[str, Any], jobs: int | None) -> np.ndarray:
    folds = PredefinedSplit(problem.folds)
    search = GridSearchCV(estimator, grid, scoring="neg_mean_squared_error", cv=folds, n_jobs=jobs, error_score="raise")
    return -search.fit(*problem.read()).cv_results_["mean_test_score"]


def pcr(problem: Problem, sizes: Sequence[int], jobs: int | None = None) -> Fit:
    pipeline = make_pipeline(PCA(svd_solver="covariance_eigh"), cholesky())
    return Fit(curve=dict(zip(sizes, _errors(problem, pipeline, {"pca__n_components": sizes}, jobs), strict=True)))


def pls(problem: Problem, sizes: Sequence[int], jobs: int | None = None) -> Fit:
    errors = _errors(problem, PLSRegression(scale=False), {"n_components": sizes}, jobs)
    return Fit(curve=dict(zip(sizes, errors, strict=True)))


def pca(problem: Problem) -> np.ndarray:
    return PCA().fit(problem.read()[0]).explained_variance_


def cubic(problem: Problem) -> Fit:
    X, y = problem.read()
    design = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    return Fit(train_mse=np.mean((y - cholesky().fit(design, y).predict(design)) ** 2))


def one_hot_model(frame: Any, coef: np.ndarray, intercept: float) -> Any:
    """A pipeline for the frame's numbers and then its categories, holding the given coefficients."""
    factors = list(frame.select_dtypes("category"))
    encoder = OneHotEncoder(categories=[list(frame[name].cat.categories) for name in factors])
    columns = make_column_transformer(("passthrough", list(frame.select_dtypes("number"))), (encoder, factors))
    pipeline = make_pipeline(columns, Ridge()).fit(frame[:100], np.arange(100.0))
    pipeline[-1].coef_, pipeline[-1].intercept_ = coef, intercept
    return pipeline


def table_lasso(path: Path, target: str, skip: Sequence[str], jobs: int | None = None) -> float:
    """The validation error of a lasso on a raw table with a `fold` column, encoded as leastwise encodes it."""
    import pandas as pd

    frame = pd.read_csv(path).drop(columns=list(skip))
    y, folds = frame.pop(target), frame.pop("fold")
    numbers, text = list(frame.select_dtypes("number")), list(frame.select_dtypes(exclude="number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (MissingIndicator(), numbers),
        (OneHotEncoder(sparse_output=False), text),
    )
    pipeline = make_pipeline(columns, LassoCV(cv=PredefinedSplit(folds), n_jobs=jobs)).fit(frame, y)
    return float(pipeline[-1].mse_path_.mean(axis=-1).min())

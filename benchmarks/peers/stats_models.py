"""statsmodels."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS, WLS

from benchmarks.problem import Fit, Problem


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def _model(problem: Problem) -> Any:
    X, y = problem.read()
    if problem.weights is None:
        return OLS(y, _with_ones(X), hasconst=True)
    return WLS(y, _with_ones(X), problem.weights, hasconst=True)


def robust(problem: Problem, errors: str) -> Fit:
    options = {"groups": problem.groups} if errors == "cluster" else None
    result = _model(problem).fit(cov_type=errors, cov_kwds=options)
    return Fit(result.params[1:], result.params[0], std_errors=result.bse)


def formula(problem: Problem, text: str) -> Fit:
    X, y = problem.read()
    frame = pd.DataFrame(X, columns=problem.names).assign(y=y, group=pd.Categorical(problem.groups))
    return Fit(train_mse=OLS.from_formula(text, frame).fit().ssr / len(y))


def trained(problem: Problem) -> dict[str, Any]:
    result = _model(problem).fit()
    result.summary()  # caches what prediction needs from the rows
    result.remove_data()
    return {"result": result}


def intervals(problem: Problem, result: Any) -> np.ndarray:
    return result.get_prediction(_with_ones(problem.read()[0])).conf_int(obs=True)

"""One lasso path by celer."""

from typing import Any

import numpy as np
from celer import celer_path

from benchmarks.problem import Fit, Problem


def centred(problem: Problem) -> dict[str, Any]:
    """celer's own layout, which it is given for free."""
    means = problem.X.mean(axis=0)
    return {"X": np.asfortranarray(problem.X - means), "means": means}


def path(problem: Problem, X: np.ndarray, means: np.ndarray) -> Fit:
    """The fit at the last alpha. The tolerance is the default of celer's estimators."""
    mean = problem.y.mean()
    alphas, coefs, _ = celer_path(X, problem.y - mean, "lasso", alphas=problem.alphas, tol=1e-4, prune=True)
    return Fit(coefs[:, -1], mean - means @ coefs[:, -1], alphas[-1])

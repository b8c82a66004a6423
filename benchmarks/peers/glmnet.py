"""R's glmnet, timed inside R so that neither start-up nor loading counts."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.problem import Fit, Problem
from benchmarks.processes import rscript
from benchmarks.settings import scratch
from benchmarks.timing import Reading


def export(problem: Problem) -> dict[str, Any]:
    """Write the problem as files of raw doubles."""
    X, folder = problem.X, scratch("glmnet")
    folder.mkdir(exist_ok=True)
    arrays = {"y": problem.y, "folds": problem.folds + 1, "shape": X.shape}
    # glmnet scales y to variance 1 first, which divides a ridge penalty by y's standard deviation.
    arrays["lambda"] = [] if problem.alphas is None else problem.alphas * (1 if problem.l1_ratio else problem.y.std())
    if sparse.issparse(X):
        arrays |= {"x": X.data, "i": X.indices, "p": X.indptr}
    else:
        arrays |= {"x": X.T, "i": [], "p": []}
    for name, values in arrays.items():
        np.ascontiguousarray(values, dtype=float).tofile(folder / name)
    return {"folder": folder}


def cross_validate(problem: Problem, folder: Path, jobs: int = 1) -> Reading:
    (seconds, place, cv_mse), coef = rscript(
        "glmnet.R", folder, problem.l1_ratio, int(problem.standardize), jobs, problem.family
    )
    alpha = 0.0 if problem.alphas is None else problem.alphas[int(place) - 1]
    coef = np.reshape(coef, (-1, 1 + problem.X.shape[1])).squeeze()
    return Reading(seconds, Fit(coef[..., 1:], coef[..., 0], alpha, cv_mse))

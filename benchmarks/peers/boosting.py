"""Tuned LightGBM."""

from typing import Any

import lightgbm
import numpy as np

PARAMETERS = {
    "objective": "l2",
    "learning_rate": 0.05,
    "feature_fraction": 0.7,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "min_data_in_leaf": 10,
    "verbose": -1,
}


def predictors(frame: Any, target: str) -> Any:
    """Text as categories, under names that LightGBM accepts."""
    X = frame.drop(columns=target)
    X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "fib"})
    return X.set_axis([f"x{place}" for place in range(X.shape[1])], axis=1)


def tuned(X: Any, y: np.ndarray) -> Any:
    """Five-fold validation chooses 6 or 31 leaves, and the number of rounds. It runs on all cores."""

    def validated(leaves: int) -> tuple[float, int, int]:
        stopping = lightgbm.early_stopping(50, verbose=False)
        parameters = PARAMETERS | {"num_leaves": leaves}
        losses = lightgbm.cv(parameters, lightgbm.Dataset(X, y), 3000, stratified=False, callbacks=[stopping])
        return losses["valid l2-mean"][-1], leaves, len(losses["valid l2-mean"])

    _, leaves, rounds = min(map(validated, (6, 31)))
    return lightgbm.train(PARAMETERS | {"num_leaves": leaves}, lightgbm.Dataset(X, y), rounds)

"""LightGBM, tuned or for quantiles."""

from typing import Any

import lightgbm
import numpy as np

METRICS = {"l2": "l2", "binary": "binary_logloss"}
PARAMETERS = {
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


def tuned(X: Any, y: np.ndarray, objective: str = "l2", **others: Any) -> Any:
    """Five-fold validation chooses 6 or 31 leaves, and the number of rounds. It runs on all cores."""
    shared, metric = PARAMETERS | {"objective": objective} | others, f"valid {METRICS[objective]}-mean"

    def validated(leaves: int) -> tuple[float, int, int]:
        stopping = lightgbm.early_stopping(50, verbose=False)
        parameters = shared | {"num_leaves": leaves}
        losses = lightgbm.cv(parameters, lightgbm.Dataset(X, y), 3000, stratified=False, callbacks=[stopping])
        return losses[metric][-1], leaves, len(losses[metric])

    _, leaves, rounds = min(map(validated, (6, 31)))
    return lightgbm.train(shared | {"num_leaves": leaves}, lightgbm.Dataset(X, y), rounds)


def interval(X: Any, y: np.ndarray, fresh: Any) -> np.ndarray:
    """The ends of 90% intervals: two quantile models, stopped early and then widened on every fifth row."""
    held = np.arange(len(y)) % 5 == 0
    models = [
        lightgbm.train(
            {"objective": "quantile", "alpha": chance, "learning_rate": 0.05, "min_data_in_leaf": 20, "verbose": -1},
            lightgbm.Dataset(X[~held], y[~held]),
            3000,
            [lightgbm.Dataset(X[held], y[held])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for chance in (0.05, 0.95)
    ]
    low, high = (model.predict(X[held]) for model in models)
    margin = np.quantile(np.maximum(low - y[held], y[held] - high), 0.9)
    return np.array([models[0].predict(fresh) - margin, models[1].predict(fresh) + margin])

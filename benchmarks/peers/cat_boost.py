"""CatBoost with its defaults."""

from types import SimpleNamespace
from typing import Any

import catboost
import numpy as np


def fit(X: Any, y: np.ndarray) -> Any:
    """Whole numbers are classes. It gives something that predicts values, or each class's chance."""
    categories = list(X.select_dtypes("category"))

    def pool(rows: Any, y: Any = None) -> Any:
        return catboost.Pool(rows.assign(**{name: rows[name].cat.codes for name in categories}), y, categories)

    has_classes = y.dtype.kind == "i"
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False).fit(pool(X, y))
    predict = model.predict_proba if has_classes else model.predict
    return SimpleNamespace(predict=lambda rows: predict(pool(rows)))

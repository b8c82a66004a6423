"""On a costly table, "auto" skips settings that cannot win."""

import numpy as np
import pytest

import leastwise as lw
from leastwise.data import storage
from leastwise.fitters.least_squares import fitter


def table_of(seed):
    random = np.random.default_rng(seed)
    rows, columns, levels = random.choice([60, 400]), random.choice([3, 30]), random.choice([3, 40])
    X = random.normal(size=(rows, columns)) + random.choice([0, 5]) * random.normal(size=(rows, 1))
    g, coef = (
        random.integers(levels, size=rows),
        random.normal(size=columns) * (random.random(columns) < random.random()),
    )
    y = X @ coef + random.normal(size=levels)[g] + random.choice([0.1, 3]) * random.normal(size=rows)
    return {f"x{place}": column for place, column in enumerate(X.T)} | {"g": [f"L{code}" for code in g], "y": y}


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("on_rows", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_choice_is_near_the_full_search_and_its_error_is_exact(seed, on_rows, monkeypatch):
    table = table_of(seed)
    if on_rows:
        monkeypatch.setattr(storage.Shape, "suits_moments", lambda *_: False)
    full = lw.fit(table, "y ~ .", cv=5)
    monkeypatch.setattr(fitter, "COSTLY", 0)
    model = lw.fit(table, "y ~ .", cv=5)
    assert len(model.path) < len(full.path)
    assert model.metrics["cv_rmse"] <= 1.002 * full.metrics["cv_rmse"]
    method = "ols" if model.method == "ols" else lw.ElasticNet(model.alpha, model.l1_ratio)
    assert model.metrics["cv_rmse"] == pytest.approx(lw.fit(table, "y ~ .", method, cv=5).metrics["cv_rmse"], rel=1e-7)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_an_exact_fit_is_still_found(monkeypatch):
    monkeypatch.setattr(fitter, "COSTLY", 0)
    X = np.random.default_rng(0).normal(size=(100, 5))
    model = lw.fit(X, X[:, 0] - X[:, 1])
    assert model.method == "ols" and model.metrics["cv_rmse"] < 1e-12


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_units_of_the_target_do_not_matter(scale, monkeypatch):
    monkeypatch.setattr(fitter, "COSTLY", 0)
    X = np.random.default_rng(0).normal(size=(80, 31))
    y, X = 2 * X[:, 0] + X[:, -1], X[:, :-1]
    assert lw.fit(X, y * scale).metrics["cv_rmse"] / scale == pytest.approx(lw.fit(X, y).metrics["cv_rmse"], rel=1e-6)

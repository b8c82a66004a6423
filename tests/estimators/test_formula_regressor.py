import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import leastwise as lw
from leastwise.sklearn import FormulaRegressor


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    area, district = rng.uniform(1, 3, 150), rng.choice(["north", "south", "west"], 150)
    price = np.exp(area - 0.4 * area**2 + (district == "west") + 0.05 * rng.normal(size=150))
    return pd.DataFrame({"area": area, "y": rng.normal(size=150), "district": district}), price


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("formula", "whole"),
    [
        (".", "price ~ ."),
        ("~ area * district + y", "price ~ area * district + y"),
        ("log(price) ~ poly(area, 2) + district", "log(price) ~ poly(area, 2) + district"),
    ],
)
def test_it_is_the_model_that_fit_gives(formula, whole, frame, houses):
    X, price = houses
    gappy = X.assign(area=X.area.mask(X.index == 3))
    model = FormulaRegressor(formula).fit(frame(gappy.to_dict("list")), price)
    wanted = lw.fit(gappy.assign(price=price), whole)
    assert model.terms_ == wanted.terms
    np.testing.assert_allclose(model.coef_, wanted.coef)
    np.testing.assert_allclose(model.predict(X[X.columns[::-1]]), wanted.predict(X))


def test_a_column_named_as_the_target_is_not_a_predictor(houses):
    X, price = houses
    model = FormulaRegressor("price ~ .", "ols").fit(X.assign(price=price), price)
    assert "price" not in model.terms_
    assert model.predict(X).shape == price.shape


def test_grid_search_chooses_a_formula(houses):
    pipeline = make_pipeline(FunctionTransformer(), FormulaRegressor(method="ols"))
    formulas = ["area + district", "log(price) ~ poly(area, 2) + district", "log(price) ~ area + district"]
    search = GridSearchCV(pipeline, {"formularegressor__formula": formulas}, cv=3, error_score="raise").fit(*houses)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("formula", ["x3 + x1", "poly(x2, 2)", ". - x0", "1"])
def test_an_arrays_columns_go_by_position(formula, diabetes):
    X, y = diabetes
    frame = pd.DataFrame(X).add_prefix("x")
    by_name = FormulaRegressor(formula, "ols").fit(frame, y)
    np.testing.assert_allclose(FormulaRegressor(formula, "ols").fit(X, y).predict(X), by_name.predict(frame))
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(by_name.predict(X), by_name.predict(frame))


def test_a_splitter_with_groups_and_weights(houses):
    X, price = houses
    groups, weights = np.arange(150) % 3, np.linspace(1, 2, 150)
    model = FormulaRegressor(method="lasso", cv=GroupKFold(3)).fit(X, price, weights, groups)
    wanted = lw.fit(X, price, "lasso", cv=groups, weights=weights)
    assert model.model_.metrics == pytest.approx(wanted.metrics)
    assert FormulaRegressor(cv=KFold(3)).fit(X, price).model_.metrics["cv_rmse"] > 0


@pytest.mark.parametrize(
    ("params", "fit", "message"),
    [
        ({"formula": "I(price / area) ~ district"}, {}, "must be a name for y"),
        ({"formula": "aera"}, {}, "area"),
        ({}, {"groups": np.arange(150)}, "groups is for a splitter"),
        ({"cv": [([0, 0, 1], [2])]}, {}, "lists a row twice"),
    ],
)
def test_bad_arguments(params, fit, message, houses):
    with pytest.raises(lw.LeastwiseError, match=message):
        FormulaRegressor(**params).fit(*houses, **fit)

"""Bad input gets one of our errors, naming the cause."""

import numpy as np
import pytest
import scipy.sparse

import leastwise as lw

T = {"x": [1.0, 2, 3, 4, 5, 6], "z": [1.0, 0, 2, 5, 3, 1], "g": list("ababab"), "price": [1.0, 3, 2, 5, 4, 7]}
X, Y = np.column_stack([T["x"], T["z"]]), np.array(T["price"])


def spoilt(values, row, value):
    values = np.array(values, dtype=float)
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("data", "target", "options", "message"),
    [
        ("nowhere.csv", "y", {}, "nowhere.csv"),
        (T, "pirce", {}, "Did you mean 'price'"),
        (T | {"g": list("abcabc")}, "g", {}, "5 rows.*'g' has a .2 rows"),
        (T, None, {}, "Name what to predict"),
        (T, "~ x", {}, "no target"),
        (T, "price ~ 0", {}, "nothing to fit"),
        (X[:0], Y[:0], {}, "no rows"),
        (X, Y * np.nan, {}, "6 rows with no target"),
        (T | {"z": [np.nan] * 6}, "price ~ x + z", {"method": "ols"}, "gaps in z.*fill"),
        (spoilt(X, (2, 1), np.inf), Y, {}, "'x1' is infinite at row 3"),
        (spoilt(np.tile(X, (50, 1)), (77, 0), -np.inf), np.tile(Y, 50), {}, "'x0' is infinite at row 78"),
        (scipy.sparse.csr_array(spoilt(X, (2, 1), np.inf)), Y, {}, "'x1' is infinite at row 3"),
        (X, spoilt(Y, 4, np.inf), {}, "infinite at row 5"),
        (X * [1, 1e200], Y, {}, "x1 are too large"),
        (X * [1e-200, 1], Y, {}, "x0 are too small"),
        (spoilt(X, (3, 0), np.nan), Y, {"missing": "error"}, "'x0' has a gap at row 4"),
        (X, spoilt(Y, 1, np.nan), {"missing": "error"}, "gap at row 2"),
        (T | {"g": [*"ababa", None]}, "price", {"missing": "error"}, "'g' has a gap at row 6"),
        (T, "price ~ log(z)", {}, r"log\(z\) is undefined .* row 2, where z is 0"),
        (T, "log(z) ~ x", {}, r"log\(z\) is undefined .* row 2"),
        (T, "price ~ exp(200*x)", {}, "overflows at row 4"),
        (T, "price ~ spline(z, 5)", {}, "6 distinct values"),
        (T, 'price ~ C(g, "q")', {}, "not a level"),
        (T, "price ~ f(x)", {"functions": {"f": lambda x: x[:2]}}, "one number a row"),
        (X, Y[:5], {}, "5 values.*6 rows"),
        (X, Y, {"weights": [1] * 5}, "5 values"),
        (X, Y, {"weights": spoilt(Y, 2, -1)}, "weight at row 3 is -1"),
        (X, Y, {"weights": spoilt(Y, 2, np.nan)}, "weight at row 3 is missing"),
        (X, Y, {"weights": 0 * Y}, "6 rows of weight 0"),
        (T, "price", {"weights": "g"}, "not numbers"),
        (X, Y, {"cv": 1}, "at least 2"),
        (X, Y, {"cv": 2.5}, "whole number"),
        (X, Y, {"cv": "often"}, "not known"),
        (X, Y, {"cv": [0, 1]}, "2 fold labels"),
        (X, Y, {"cv": [0, 1] * 4}, "8 fold labels"),
        (X, Y, {"cv": [0] * 6}, "one fold"),
        (X, Y, {"cv": None, "method": "lasso"}, "Give one alpha"),
        (T | {"g": ["a"] * 6}, "price", {"cv": lw.ByGroup("g")}, "at least 2 groups"),
        (T, "price", {"cv": lw.ByTime("g")}, "dates or numbers"),
        (X, Y, {"test": 1.5}, "between 0 and 1"),
        (X, Y, {"test": X}, "pair"),
        (X, Y, {"method": "laso"}, "Did you mean 'lasso'"),
        (X, Y, {"method": 3}, "no method"),
        (X, Y, {"missing": "skip"}, "missing must be"),
        (X, Y, {"method": lw.PCR(3)}, "at most 2"),
        (X, Y, {"method": "pls", "solver": "gd"}, "Leave out solver"),
        (X, Y, {"method": lw.Ridge(penalty_factor=[1, 2, 3])}, "3 values"),
        (X, Y, {"method": lw.Ridge(penalty_factor=[1, -1])}, "not negative"),
        (T, "price", {"method": lw.Ridge(penalty_factor={"zz": 0})}, "not a term.*z"),
        (X, Y, {"method": lw.Lasso(bounds=(1, 0))}, "allow no value"),
        (X, Y, {"method": lw.Lasso(bounds=0)}, "must be a pair"),
        (T, "price ~ poly(x, 2)", {"method": lw.Lasso(bounds=(0, None))}, "standardize=False"),
        (X, Y, {"method": "ols", "solver": lw.GradientDescent(50, momentum=0)}, "step"),
    ],
)
def test_fit(data, target, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(data, target, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lw.Ridge(-1),
        lambda: lw.Lasso([]),
        lambda: lw.Lasso("big"),
        lambda: lw.ElasticNet(1, 2),
        lambda: lw.PLS(1.5),
        lambda: lw.OLS("HC9"),
    ],
)
def test_settings(make):
    with pytest.raises(lw.LeastwiseError, match="must be"):
        make()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1]}, "no column 'z'"),
        ({"x": [1, np.inf], "z": [1, 1]}, "'x' is infinite at row 2"),
    ],
)
def test_predict(data, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(T, "price ~ x + log1p(z)").predict(data)


def test_a_design_too_large_for_memory_names_its_term(monkeypatch):
    monkeypatch.setattr("leastwise.runtime.memory.budget", lambda: 1 << 24)
    table = {"x": np.arange(50_000.0), "shop": np.arange(50_000) % 20_000, "y": np.ones(50_000)}
    with pytest.raises(lw.LeastwiseError, match=r"for shop, with 20,000 columns"):
        lw.fit(table, "y ~ x + C(shop)")


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr("leastwise.designs.encoder.MAX_LEVELS", 5)
    with pytest.raises(lw.LeastwiseError, match="over 5 levels"):
        lw.fit(T, "price ~ C(x)")


@pytest.mark.parametrize("method", ["auto", "ols", "ridge", "lasso", "elastic_net", "pcr", "pls"])
@pytest.mark.parametrize("cv", [10, "loo"])
def test_degenerate_tables_predict_the_mean(route, method, cv):
    for table in ({"x": [1.0, 2, 3], "y": [4.0] * 3}, {"x": [7.0] * 3, "y": [3.0, 4, 5]}, {"y": [3.0, 5]}):
        model = lw.fit(table, "y", method, cv=cv)
        assert model.predict(table) == pytest.approx(4)
        assert str(model)


@pytest.mark.parametrize("formula", ['I(churn == "Y") ~ .', 'x ~ I("Y" != churn)'])
def test_a_compared_level_must_occur(formula):
    table = {"churn": ["Yes", "No"] * 6000, "x": np.arange(12_000) % 7}
    with pytest.raises(lw.LeastwiseError, match=r"'Y' is not a level of churn.*'No', 'Yes'"):
        lw.fit(table, formula)
    table["churn"][-1] = "y"
    assert lw.fit(table, formula, "ols").coef.any()


def test_compare_names_an_unknown_argument():
    with pytest.raises(lw.LeastwiseError, match="no argument 'folds'"):
        lw.compare({"x": [1, 2, 3], "y": [1, 2, 4]}, ["y ~ x"], folds=3)

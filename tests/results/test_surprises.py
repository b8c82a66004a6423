"""Far values and undefined terms at prediction, and residuals."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw
from leastwise.cli import run

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
AREA = np.r_[500.0, 3000.0, RNG.uniform(500, 3000, 198)]
DAYS = np.datetime64("2020-01-01") + np.arange(200)
TABLE = pl.DataFrame({"area": AREA, "age": RNG.uniform(1, 50, 200), "day": DAYS})
TABLE = TABLE.with_columns(y=pl.col("area") / 100 - pl.col("age") / 10 + RNG.normal(size=200))


@pytest.mark.parametrize("terms", ["area + age", "log(area) + age", "poly(area, 2):age", "s(area) + s(age)"])
def test_far_values_are_named_and_counted(terms, route, tmp_path):
    lw.fit(TABLE, f"y ~ {terms}", "smooth" if "s(" in terms else "ridge").save(tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    model.predict(TABLE)
    model.predict({"area": 5400.0, "age": 3.0})
    with pytest.warns(lw.LeastwiseWarning, match=r"range: area in 2 rows \(fitted on 500 to 3,000\)\. "):
        model.predict({"area": [150_000, 1000, 5600], "age": [3, 3, 3]})
    with pytest.warns(lw.LeastwiseWarning, match="area in 1 row "):
        model.predict({"area": 150_000, "age": 3})


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, scipy.sparse.csr_array])
def test_far_values_in_matrices(form, route):
    X = TABLE.select("area", "age").to_numpy()
    model = lw.fit(form(X), TABLE["y"], "ridge")
    model.predict(form(X))
    with pytest.warns(lw.LeastwiseWarning, match="range: x1 in 200 rows [^;]*$"):
        model.predict(form(X - [0, 1000]))


def test_only_fitted_rows_and_columns_with_an_effect_set_the_range(route):
    table = TABLE.with_columns(area=pl.Series(np.r_[AREA[:-1], 1e6]), w=pl.Series(np.arange(200) < 199))
    model = lw.fit(table, "y ~ area + age", lw.Lasso(2.0), weights="w")
    assert model.coef[1] == 0
    model.predict({"area": 1000, "age": 1e9})
    with pytest.warns(lw.LeastwiseWarning, match="500 to 3,000"):
        model.predict(table)


def test_dates_and_added_scans_have_ranges(tmp_path):
    first = lw.scan(TABLE[:100], "y ~ area + day")
    (first + lw.scan(TABLE[100:], like=first)).save(tmp_path / "s.scan")
    with pytest.warns(lw.LeastwiseWarning, match="day in 1 row .fitted on 2020-01-01 to 2020-07-18"):
        lw.fit(lw.load(tmp_path / "s.scan"), "ols").predict({"area": [1000], "day": ["2202-01-01"]})


@pytest.mark.parametrize(
    ("terms", "method"),
    [("log(age) + area", "ols"), ("s(log(age))", "smooth"), ("sqrt(age - 1):C(area > 900)", "ridge")],
)
def test_an_undefined_term_costs_only_its_row(terms, method):
    model, new = lw.fit(TABLE, f"y ~ {terms}", method), pl.DataFrame({"area": 1000, "age": [2.0, 0.0, 5.0, -1.0]})
    with pytest.warns(lw.LeastwiseWarning, match="NaN for 2 rows: .* at row 2, where age is 0"):
        found = model.predict_interval(new).to_numpy()
    assert np.isnan(found[[1, 3]]).all()
    assert_allclose(found[[0, 2]], model.predict_interval(new[[0, 2]]).to_numpy())
    with pytest.raises(lw.LeastwiseError, match="'age' is infinite at row 2"):
        model.predict({"area": [1000, 1000], "age": [0.0, np.inf]})


def test_the_command_finishes_the_file(tmp_path, capsys):
    lw.fit(TABLE, "y ~ log(age)", "lasso").save(tmp_path / "m.json")
    (tmp_path / "new.csv").write_text("age\n3\n0\n4\n")
    assert run(["predict", str(tmp_path / "m.json"), str(tmp_path / "new.csv"), "--interval", "0.9"]) == 0
    out, errors = capsys.readouterr()
    assert pl.read_csv(out.encode()).fill_nan(None)["high"].is_null().to_list() == [False, True, False]
    assert "line 3" in errors


def test_residuals_are_in_own_units_and_keep_every_row():
    model = lw.fit(TABLE, "log(area) ~ y", "ols")
    new = TABLE[:4].with_columns(area=pl.Series([600.0, None, 700.0, 800.0]))
    assert_array_equal(model.residuals(new), new["area"].to_numpy() - model.predict(new))
    X, y = TABLE.select("area", "age").to_numpy(), TABLE["y"].to_numpy()
    assert_array_equal((model := lw.fit(X, y)).residuals(X, y), y - model.predict(X))

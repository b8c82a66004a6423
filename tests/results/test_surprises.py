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


@pytest.mark.parametrize(
    ("terms", "method", "family"),
    [
        ("area + age", "auto", "auto"),
        ("area + age", "ols", "auto"),
        ("log(area) * age", "ridge", "auto"),
        ("s(area) + s(age)", "auto", "auto"),
        ("area + age", "mle", "gamma"),
        ("area + age", "ridge", "gamma"),
        ("s(area) + age", "auto", "poisson"),
    ],
)
def test_a_column_that_arrives_empty_is_named_and_widens_intervals(terms, method, family, tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"area": rng.uniform(500, 3000, 4000), "age": rng.uniform(1, 50, 4000)})
    table = table.with_columns(y=40 + pl.col("area") / 100 - pl.col("age") / 10 + rng.normal(size=4000))
    lw.fit(table[:2000], f"y ~ {terms}", method, family=family).save(tmp_path / "m.json")
    model, fresh = lw.load(tmp_path / "m.json"), table[2000:]
    emptied = fresh.with_columns(area=pl.when(pl.int_range(2000) >= 1500).then("area"))
    with pytest.warns(lw.LeastwiseWarning, match="gaps where fitting met few or none: area in 1,500 of 2,000 rows"):
        found = model.predict_interval(emptied, 0.9)
    assert found[1500:].equals(model.predict_interval(fresh[1500:], 0.9))
    if method in ("ols", "mle"):
        assert found["prediction"][:1500].is_nan().all()
    else:
        assert fresh["y"].is_between(found["low"], found["high"])[:1500].mean() >= 0.87
        assert (found["high"] - found["low"])[:1500].mean() < 27  # the effect spans 25


@pytest.mark.parametrize("terms", ["area + age", "poly(area, 2) + age", "s(area) + age"])
def test_gaps_are_a_surprise_only_if_there_are_far_more_than_in_fitting(terms):
    gappy = TABLE.with_columns(area=pl.when(pl.int_range(200) % 10 > 0).then("area"))
    model = lw.fit(gappy, f"y ~ {terms}")
    assert np.isfinite([*model.predict(gappy), *model.predict({"area": None, "age": 3})]).all()
    with pytest.warns(lw.LeastwiseWarning, match="area in 200 of 200 rows"):
        model.predict(TABLE.with_columns(area=None))
    with pytest.warns(lw.LeastwiseWarning, match="age in 1 of 1 row"):
        model.predict({"area": 900, "age": None})


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_new_gaps_in_a_matrix_are_named(container):
    X = TABLE.select("area", "age").to_numpy().copy()
    model = lw.fit(container(X), TABLE["y"], "ridge")
    X[:7, 1] = np.nan
    with pytest.warns(lw.LeastwiseWarning, match="x1 in 7 of 200 rows"):
        model.predict(container(X))


@pytest.mark.parametrize(("formula", "family"), [("y ~ x", "gamma"), ("log(y) ~ x", "auto"), ("y ~ x^4", "auto")])
def test_a_prediction_far_outside_the_targets_is_counted(formula, family):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 60)
    y = rng.gamma(20, np.exp(x) / 20)
    model = lw.fit({"x": x, "y": y}, formula, family=family)
    assert model.predict({"x": x}).max() < 2 * y.max()
    for rows, words in (({"x": 7.0}, "1 row"), ({"x": [1.0, 6.5, 7.0]}, "2 rows")):
        with pytest.warns(lw.LeastwiseWarning, match=f"{words} lies far outside the targets .* to {y.max():.6g}"):
            model.predict(rows)


def test_an_offset_that_arrives_empty_is_named():
    model = lw.fit(TABLE, "y ~ area + offset(age)")
    with pytest.warns(lw.LeastwiseWarning, match="age in 1 of 2 rows"):
        assert np.isnan(model.predict({"area": [900, 900], "age": [1, None]})).tolist() == [False, True]

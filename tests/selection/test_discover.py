"""The search for s terms, and when it is the default."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from curved import NOISE, curved_table, miss, rmse
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import leastwise as lw
from leastwise.cli import run
from leastwise.fitters.smooth.fitter import SmoothFitter
from leastwise.sklearn import FormulaRegressor

TABLE = curved_table()


@pytest.fixture(scope="module")
def model():
    return lw.fit(TABLE, "y")


@pytest.fixture(scope="module")
def large():
    table = curved_table(40_000)
    return table, lw.fit(table, "y")


def terms(model):
    return set(model.formula.partition(" ~ ")[2].split(" + "))


def test_a_bare_target_gets_its_curves_and_surfaces(model):
    assert model.method == "smooth" and {"s(x)", "s(z, g)", "s(flag)"} <= terms(model)
    assert miss(model) < 0.15
    assert model.metrics["plain_rmse"] == pytest.approx(lw.fit(TABLE, "y ~ .").metrics["cv_rmse"], rel=0.02)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_the_targets_units_do_not_matter(model, scale):
    scaled = lw.fit(TABLE.assign(y=TABLE.y * scale), "y")
    assert_allclose(scaled.predict(TABLE) / scale, model.predict(TABLE), atol=1e-3)


def test_order_limits_the_terms():
    assert "," not in lw.fit(TABLE, "y", lw.Discover(order=1)).formula
    for order in (0, 4, 1.5, True):
        with pytest.raises(lw.LeastwiseError, match="order"):
            lw.Discover(order)


def test_the_search_keeps_to_the_variables_of_a_formula():
    model = lw.fit(TABLE.assign(y=np.exp(TABLE.y)), "log(y) ~ poly(x, 2) + s(z) + g", "discover", cv=None)
    assert model.formula.startswith("log(y) ~") and {"s(z, g)", "s(g, z)"} & terms(model)
    assert "flag" not in model.formula
    assert (model.metrics["cv_rmse"], model.metrics["plain_rmse"]) == (None, None)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lw.fit(TABLE, "y ~ ."),
        lambda: lw.fit(TABLE.drop(columns="y"), TABLE.y),
        lambda: lw.fit(lw.scan(TABLE, "y")),
        lambda: lw.fit(lw.scan(TABLE, "y"), "y"),
        lambda: lw.fit(TABLE, "y", "ridge"),
        lambda: lw.fit(TABLE[["x", "y"]], "y", solver=lw.GradientDescent(), cv=2),
        lambda: lw.fit(TABLE, "y", cv="loo"),
        lambda: lw.fit(TABLE, "y", cv=None),
        lambda: lw.fit(TABLE, "y", intercept=False),
        lambda: lw.fit(TABLE[:20], "y"),
        lambda: lw.fit(TABLE.assign(y=2.0), "y"),
        lambda: lw.fit(TABLE[["y"]], "y"),
        lambda: FormulaRegressor().fit(TABLE.drop(columns="y"), TABLE.y).model_,
    ],
)
def test_what_does_not_search(call, monkeypatch):
    monkeypatch.delattr("leastwise.routes.choice.discover")
    assert call().method != "smooth"


def test_the_plain_model_is_kept_for_a_straight_line():
    for seed in range(5):
        table = curved_table(200, seed)
        table["y"] = table.x - table.z + (table.g == "a") + np.random.default_rng(seed + 50).normal(size=200)
        kept, plain = lw.fit(table, "y"), lw.fit(table, "y ~ .")
        assert (kept.method, kept.metrics, kept.coef.tolist()) == (plain.method, plain.metrics, plain.coef.tolist())
        assert "did not clearly beat" in " ".join(kept.notes)


@pytest.mark.parametrize("signal", [0, 1])
def test_the_reported_error_is_that_of_fresh_rows(signal):
    def draw(rows, rng):
        x = rng.uniform(-2, 2, (6, rows))
        y = signal * (np.sin(2 * x[0]) + x[1] * x[2]) + rng.normal(size=rows)
        return {"y": y} | {f"c{place}": column for place, column in enumerate(x)}

    errors = []
    for rng in map(np.random.default_rng, range(12)):
        model = lw.fit(draw(300, rng), "y", "discover", cv=5)
        errors.append([model.metrics["cv_rmse"], model.score(draw(2000, rng))["rmse"]])
    reported, fresh = np.mean(errors, axis=0)
    assert 0.97 < reported / fresh < 1.08


def test_the_found_formula_can_be_fitted_again_whatever_the_names():
    names = {"x": "floor area", "z": "2020", "g": "s", "flag": "a`b (c)", "idle": "hour", "y": "price ~ $"}
    table = TABLE.rename(columns=names)
    found = lw.fit(table, "price ~ $")
    again = lw.fit(table, found.formula)
    assert (found.method, again.formula) == ("smooth", found.formula)
    assert rmse(again.predict(table), found.predict(table)) < 0.05


def test_a_date_brings_its_parts():
    times = pd.Series(pd.date_range("2023-01-01", periods=2000, freq="5h"))
    y = np.sin(times.dt.hour / 3) * (times.dt.day_of_week < 5) + times.index / 500
    table = pd.DataFrame({"when seen": times, "y": y + np.random.default_rng(0).normal(0, 0.1, 2000)})
    model = lw.fit(table[:1600], "y", cv=lw.ByTime("when seen"))
    assert {"s(`when seen`)", "s(hour(`when seen`), weekday(`when seen`))"} <= terms(model)
    for each in (model, lw.fit(table[:1600], model.formula, cv=None)):
        assert rmse(each.predict(table[1600:]), y[1600:]) < 0.1
    assert model.predict(table.iloc[1700].to_dict()) == model.predict(table[1700:1701])


@pytest.mark.parametrize("rows", [400, 6000])
@pytest.mark.parametrize("scheme", ["time", "groups", "labels"])
def test_schemes_with_weights_and_a_test_fraction(rows, scheme):
    table = curved_table(rows).assign(t=np.arange(rows) // 8 % 50, w=1 + np.arange(rows) % 3 - (np.arange(rows) < 9))
    cv = {"time": lw.ByTime("t"), "groups": lw.ByGroup("t"), "labels": np.arange(rows) % 3}[scheme]
    model = lw.fit(table, "y", cv=cv, weights="w", test=0.2)
    assert model.method == "smooth" and "s(w)" not in model.formula
    assert NOISE * 0.9 < model.metrics["cv_rmse"] < model.metrics["plain_rmse"] / 1.5
    assert model.metrics["test_rmse"] == pytest.approx(NOISE, rel=0.3)


@pytest.mark.parametrize("sample_rows", [30_000, 3000])
def test_the_latest_rows_shape_the_model_that_forecasts(sample_rows, monkeypatch):
    monkeypatch.setattr("leastwise.data.sample.SAMPLE_ROWS", sample_rows)
    table = curved_table(7000).assign(t=np.arange(7000.0))
    table["y"] += table.t / 500
    model = lw.fit(table[:6000], "y", cv=lw.ByTime("t"))
    errors = [model.metrics["train_rmse"], model.metrics["cv_rmse"], model.score(table[6000:])["rmse"]]
    assert errors == pytest.approx([NOISE] * 3, rel=0.15)


@pytest.mark.parametrize("cv", [5, lw.ByTime("t"), lw.ByGroup("t"), np.arange(6000) % 3])
def test_a_sampled_search_is_scored_on_the_same_rows_as_the_plain_model(cv, monkeypatch):
    monkeypatch.setattr("leastwise.data.sample.SAMPLE_ROWS", 1000)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=6000), "t": np.arange(6000) // 10})
    table["y"] = np.exp((table.x + rng.standard_t(3, 6000)) / 30)  # with such tails, a sample's error is far off
    metrics = lw.fit(table, "log(y) ~ x", "discover", cv=cv).metrics
    assert metrics["cv_rmse"] == pytest.approx(metrics["plain_rmse"], rel=0.01)
    compared = lw.compare(table, "log(y) ~ x", ["ols", "smooth"], cv=cv).table
    for column in ("train_mse", "cv_mse"):
        assert compared[column][0] == pytest.approx(compared[column][1], rel=0.015)


def test_each_of_a_few_large_groups_is_held_out():
    model = lw.fit(curved_table(6000).assign(site=np.arange(6000) % 4), "y", cv=lw.ByGroup("site"))
    assert model.method == "smooth" and "repeating the search" in str(model)


def test_groups_do_not_leak_into_the_error():
    rng = np.random.default_rng(0)
    site = np.arange(600) // 15
    table = {"site": site, "x": rng.normal(size=40)[site], "y": rng.normal(size=40)[site] + rng.normal(0, 0.1, 600)}
    assert lw.fit(table, "y", "discover", cv=lw.ByGroup("site")).metrics["cv_rmse"] > 0.8 * np.std(table["y"])
    assert lw.fit(table, "y", cv=lw.ByGroup("site")).method != "smooth"


def test_a_curve_is_found_among_a_thousand_weak_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 1000))).add_prefix("c")
    table["y"] = table.c500**2 + table.c7 + 0.3 * rng.normal(size=500)
    model = lw.fit(table, "y", cv=3)
    assert {"s(c500)", "s(c7)"} <= terms(model)
    assert model.metrics["cv_rmse"] < 0.6


def test_a_category_with_thousands_of_levels():
    rng, table = np.random.default_rng(0), curved_table(8000)
    codes = rng.integers(3500, size=8000)
    model = lw.fit(
        table.assign(shop=[f"S{code}" for code in codes], y=table.y + rng.normal(size=3500)[codes]), "y", cv=3
    )
    assert {"s(shop)", "s(x)", "s(z, g)"} <= terms(model)
    assert model.metrics["cv_rmse"] < 0.7 * model.metrics["plain_rmse"]


def test_a_large_table_is_searched_on_a_sample_and_fitted_on_every_row(large):
    table, model = large
    assert model.metrics["rows"] == 40_000 and "sample of" in " ".join(model.notes)
    assert model.metrics["train_rmse"] == pytest.approx(rmse(model.predict(table), table.y))
    assert model.metrics["cv_rmse"] == pytest.approx(NOISE, rel=0.03)
    assert miss(model) < 0.02


@pytest.mark.parametrize("kind", ["csv", "parquet", "dask"])
def test_files_and_dask_give_the_model_of_the_frame(large, kind, tmp_path):
    (table, expected), data = large, tmp_path / f"rows.{kind}"
    if kind == "dask":
        data = dd.from_pandas(table, npartitions=3)
    else:
        getattr(table, f"to_{kind}")(data, index=False)
    found = lw.fit(data, "y")
    assert found.formula == expected.formula
    assert found.metrics == pytest.approx(expected.metrics)
    assert_allclose(found.predict(TABLE), expected.predict(TABLE), atol=1e-6)


@pytest.mark.parametrize("rows", [400, 8000])
def test_the_number_of_threads_changes_no_digit(rows):
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            model = lw.fit(curved_table(rows), "y")
        found.append((model.formula, model.metrics, model.predict(TABLE).tolist()))
    assert found[0] == found[1]


def test_compare():
    comparison = lw.compare(TABLE, ["y ~ .", "y ~ s(x) + z + g", "y"], cv=4)
    assert comparison.best.metrics == pytest.approx(lw.fit(TABLE, "y", cv=4).metrics)
    assert comparison.table["method"].to_list()[1:] == ["smooth", "discover"]
    logged = lw.compare(TABLE.assign(y=np.exp(TABLE.y)), ["y ~ .", "log(y) ~ ."], ["ridge", "discover"], cv=3)
    assert logged.best.method == "smooth" and logged.best.formula.startswith("log(y) ~ s(")


@pytest.mark.parametrize("options", [{"method": "discover"}, {"formula": "s(x) + s(z, g) + flag"}])
@pytest.mark.parametrize("cv", [3, [(np.arange(300), np.arange(300, 400))], [(np.arange(250), np.arange(300, 400))]])
def test_formula_regressor(options, cv):
    estimator = FormulaRegressor(**options, cv=cv).fit(TABLE.drop(columns="y"), TABLE.y)
    assert miss(estimator) < 0.16
    assert estimator.model_.metrics["cv_rmse"] == pytest.approx(NOISE, rel=0.25)


def test_formula_regressor_on_an_array():
    X, y = TABLE[["idle", "x", "z"]].to_numpy(), np.sin(2 * TABLE.x.to_numpy())
    assert rmse(FormulaRegressor(method="discover", cv=3).fit(X, y).predict(X), y) < 0.02


def test_an_array_is_predicted_with_all_its_columns():
    X, y = TABLE[["idle", "x", "z"]].to_numpy(), np.sin(2 * TABLE.x.to_numpy())
    model = lw.fit(X, y, "discover", cv=3)
    assert model.formula == "y ~ s(x1)"
    assert rmse(model.predict(X), y) < 0.02


def test_the_command(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)

    def output(*arguments):
        assert run([*arguments, "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    found = output("fit", "rows.csv", "y", "--save", "m.json")
    assert (found["method"], found["formula"]) == ("smooth", model.formula)
    assert found["metrics"] == pytest.approx(model.metrics)
    assert_allclose([row["prediction"] for row in output("predict", "m.json", "rows.csv")], model.predict(TABLE))
    assert "," not in output("fit", "rows.csv", "y", "--method", "discover", "--order", "1")["formula"]
    assert run(["fit", "rows.csv", "y", "--method", "ridge", "--order", "1"]) != 0
    assert "--order" in capfd.readouterr().err


def test_a_level_that_only_held_out_rows_have_is_still_fitted():
    rng = np.random.default_rng(0)
    codes, effects = np.append(np.arange(10, 50), rng.integers(0, 10, 5960)), rng.normal(0, 5, 50)
    table = pd.DataFrame({"g": [f"L{code}" for code in codes], "y": effects[codes] + rng.normal(0, 0.1, 6000)})
    assert lw.fit(table, "y ~ s(g)").predict(table[:40]) == pytest.approx(effects[10:], abs=0.5)


def test_a_variable_that_only_relabels_another_is_left_out():
    rng = np.random.default_rng(0)
    day = rng.integers(0, 7, 600)
    table = pd.DataFrame({"day": day, "name": np.array(list("cafebdg"))[day], "y": day % 3 + rng.normal(0, 0.3, 600)})
    assert lw.fit(table, "y", "discover").formula == "y ~ s(day)"


def test_a_rare_value_does_not_absorb_an_outlier():
    """Twelve rows have a pool, which does nothing. One of them is also far too cheap."""
    rng = np.random.default_rng(0)
    x, pool = rng.normal(size=2400), np.append(np.linspace(100, 800, 12), np.zeros(2388))
    table = pd.DataFrame({"x": x, "pool": pool, "y": x + rng.normal(size=2400) - 20 * (np.arange(2400) == 5)})
    assert abs(lw.fit(table, "y", "discover", cv=None).predict({"x": 0.0, "pool": pool[5] + 10})) < 4


@pytest.mark.parametrize("bend, method", [(0.0, "ols"), (0.5, "smooth")])
def test_many_rows_are_fitted_again_only_if_their_sample_bends(monkeypatch, bend, method):
    rng, passes, sums = np.random.default_rng(0), [], SmoothFitter._sums
    monkeypatch.setattr(SmoothFitter, "_sums", lambda *given: passes.append(1) or sums(*given))
    x = rng.normal(size=70_000)
    assert lw.fit({"x": x, "y": x + bend * np.abs(x) + rng.normal(size=len(x))}, "y").method == method
    assert bool(passes) == bool(bend)

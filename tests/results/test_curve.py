import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import leastwise as lw

ROWS = 600


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, z, g = random.uniform(1, 5, ROWS), random.normal(size=ROWS), random.choice(["Ash", "Elm", "Oak"], ROWS)
    on, hours = random.random(ROWS) < 0.4, random.integers(0, 24 * 900, ROWS)
    t = (np.datetime64("2021-01-01T00") + hours).astype("datetime64[ms]")
    y = np.sin(2 * x) * (1 + (g == "Oak")) + z + (g == "Elm") + on + np.cos(hours % 24 / 4) + hours / 9000
    y += (hours // 24 % 7 == 1) + random.normal(0, 0.3, ROWS)
    columns = {"x": x, "z": z, "g": g, "on": on, "t": t, "day": t.astype("datetime64[D]"), "y": y}
    return pl.DataFrame(columns | {"holed": np.where(z > 1, np.nan, x), "k": np.rint(x)}, nan_to_null=True)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return lw.load(folder / "model.json")


def moved(model, table, **values):
    """How far the mean prediction moves when every row is given these values."""
    changed = table.with_columns(pl.lit(value, table.schema[name]).alias(name) for name, value in values.items())
    return model.predict(changed).mean() - model.predict(table).mean()


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("s(x) + s(z)", "x"),
        ("s(x) + s(g) + z", "g"),
        ("s(holed) + s(g)", "holed"),
        ("s(log(x)) + s(z)", "x"),
        ("s(x) + x + s(z)", "x"),
        ("s(holed) + holed", "holed"),
        ("s(g) + I(g == 'Oak') + s(x)", "g"),
        ("s(day) + s(x)", "day"),
        ("s(t) + s(x)", "t"),
    ],
)
def test_a_loaded_smooth_model_gives_its_curves_with_no_rows(table, tmp_path, formula, name):
    model = lw.fit(table, f"y ~ {formula}", cv=None)
    curve = reloaded(model, tmp_path).curve(name)
    assert curve.columns == ["value", "effect", "low", "high", "observed", "rows"] and curve.equals(model.curve(name))
    assert curve["value"].null_count() == bool(table[name].null_count())
    if name not in ("x", "holed"):
        assert (curve["value"].min(), curve["value"].max()) == (table[name].min(), table[name].max())
    else:
        assert_allclose([curve["value"].min(), curve["value"].max()], [table[name].min(), table[name].max()])
    some = pl.concat([curve[:: len(curve) // 8 + 1], curve[-1]])
    assert some["effect"].std() > 0.1
    assert_allclose(some["effect"], [moved(model, table, **{name: value}) for value in some["value"]], atol=1e-5)


@pytest.mark.parametrize(("method", "name"), [("ols", "x"), ("ridge", "x"), ("ridge", "holed"), ("lasso", "g")])
def test_a_plain_model_gives_its_curves_from_rows(table, tmp_path, method, name):
    model = lw.fit(table, "y ~ poly(x, 3) + g + z" + " + holed" * (name == "holed"), method)
    curve = model.curve(name)
    assert curve["value"].null_count() == (name == "holed")
    assert curve["low"].null_count() == (0 if method == "ols" else len(curve))
    some = pl.concat([curve[::40], curve[-1]])
    assert_allclose(some["effect"], [moved(model, table, **{name: value}) for value in some["value"]], atol=1e-9)
    loaded = reloaded(model, tmp_path)
    assert loaded.curve(name).equals(curve)
    assert_frame_equal(loaded.curve(name, data=table), curve)
    with pytest.raises(lw.LeastwiseError, match=r"curve needs rows.*data="):
        loaded.curve(name, by="z")


def test_the_band_of_least_squares_is_that_of_the_contrast(table):
    curve = lw.fit(table, "y ~ x + x^2 + z", "ols").curve("x")
    x, z, y = (table[name].to_numpy() for name in "xzy")
    design = np.column_stack([np.ones(ROWS), x, x**2, z])
    covariance = np.linalg.lstsq(design, y)[1][0] / (ROWS - 4) * np.linalg.inv(design.T @ design)[1:3, 1:3]
    contrasts = curve["value"].to_numpy()[:, None] ** [1, 2] - design[:, 1:3].mean(axis=0)
    reach = stats.t.ppf(0.975, ROWS - 4) * np.sqrt(np.sum(contrasts @ covariance * contrasts, axis=1))
    assert_allclose(curve["high"] - curve["effect"], reach)
    assert_allclose(curve["effect"] - curve["low"], reach)


def test_a_smooth_band_covers_the_truth():
    covered = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        x = random.uniform(0, 6, 400)
        curve = lw.fit({"x": x, "y": np.sin(x) + random.normal(0, 0.5, 400)}, "y ~ s(x)", cv=None).curve("x")
        truth = np.sin(curve["value"]) - np.sin(x).mean()
        covered.append(((curve["low"] < truth) & (truth < curve["high"])).mean())
        assert (curve["high"] - curve["low"]).mean() < 0.5
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("formula", ["s(x) + s(g) + s(x, g) + s(z)", "spline(x, 5) * g + z", "s(x) + s(g) + x:g"])
def test_by_gives_each_level_the_predictions_of_its_own_rows(table, formula):
    model = lw.fit(table, f"y ~ {formula}", cv=None)
    for (level,), line in model.curve("x", "g").partition_by("by", as_dict=True).items():
        own = table.filter(g=level)
        assert (line["value"].min(), line["value"].max()) == (own["x"].min(), own["x"].max())
        height = model.predict(own).mean() - model.predict(table).mean()
        assert_allclose(line["effect"][::9], [moved(model, own, x=x) + height for x in line["value"][::9]], atol=1e-9)
        assert line["rows"].sum() == own.height


@pytest.mark.parametrize("wrap", ["s({})", "{}"])
def test_values_come_back_as_people_write_them(table, wrap):
    terms = ["hour(t)", "weekday(t)", "month(t)", "year(t)", "on", "g"]
    model = lw.fit(table, f"y ~ {' + '.join(map(wrap.format, terms))}", cv=None)
    assert model.curve("Hour(T)")["value"].to_list() == list(range(24))
    assert model.curve("year(t)")["value"].to_list() == [2021, 2022, 2023]
    assert model.curve("ON")["value"].to_list() == ["false", "true"]
    assert model.curve("g", "weekday(t)")["by"].unique(maintain_order=True)[:2].to_list() == ["Mon", "Tue"]
    start, hour = datetime.datetime(2022, 8, 1), datetime.timedelta(hours=1)  # a Monday
    for name, times in [
        ("hour(t)", [start + step * hour for step in range(24)]),
        ("weekday(t)", [start + 24 * step * hour for step in range(7)]),
        ("year(t)", [datetime.datetime(2021, 3, 1), datetime.datetime(2022, 3, 7), datetime.datetime(2023, 3, 6)]),
    ]:
        assert np.ptp(model.curve(name)["effect"].to_numpy() - [moved(model, table, t=time) for time in times]) < 1e-9


def test_dates_stay_dates(table):
    for formula in ("y ~ s(day)", "y ~ day"):
        assert lw.fit(table, formula, cv=None).curve("day[trend]")["value"].dtype == pl.Date
    assert lw.fit(table, "y ~ s(t)", cv=None).curve("t")["value"].dtype == pl.Datetime


def test_a_variable_with_no_effect_has_a_level_curve(table):
    assert not lw.fit(table, "y ~ x + g", lw.Lasso(1e6), cv=None).curve("x", "g")["effect"].abs().max()


def test_a_term_that_was_smoothed_away_is_level(tmp_path):
    x, z = np.repeat(np.arange(20.0), 20), np.tile(np.arange(20.0), 20)
    model = lw.fit({"x": x, "z": z, "y": x + (x + z) % 2}, "y ~ s(x) + s(z)", cv=None)
    assert model.curve("z")["effect"].abs().max() == 0
    with pytest.raises(lw.LeastwiseError, match="'z' has no effect"):
        reloaded(model, tmp_path).curve("z")


def test_an_array_needs_its_target_with_other_rows(table):
    X, y = table["x", "z"].to_numpy(), table["y"].to_numpy()
    model = lw.fit(X, y, "ols")
    assert model.curve("x1", data=X[:50], y=y[:50])["value"].max() == X[:50, 1].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["holde"], "Did you mean 'holed'"),
        (["nothing"], "in this model.*'holed'"),
        (["t"], r"only through 'hour\(t\)'"),
        (["x"], r"only through 'I\(x\*z\)'"),
        (["holed", "HOLED"], "another variable"),
        ([0], "as text"),
    ],
)
def test_a_wrong_name_gets_the_right_ones(table, arguments, message):
    model = lw.fit(table, "y ~ s(holed) + s(hour(t)) + s(I(x * z))", cv=None)
    assert len(model.curve("I(x*z)")) > 2
    with pytest.raises(lw.LeastwiseError, match=message):
        model.curve(*arguments)

"""What is drawn, against known functions and the raw tables."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def panels(model, **options):
    return {ax.get_title("left"): ax for ax in model.plot("effects", **options).axes}


def words(model):
    return " ".join(str(model).split())


def tied_pair(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    return x, x + rng.normal(0, 0.3, rows), rng


def cells(ax):
    """Of a map: its edges along each side, and its values."""
    corners = ax.collections[0].get_coordinates()
    return np.asarray(corners[0, :, 0]), np.asarray(corners[:, 0, 1]), ax.collections[0].get_array()


@pytest.mark.parametrize("formula", ["y ~ poly(x, z, 3)", "y ~ s(x, z)"])
def test_a_curve_follows_the_local_effect_where_the_rows_are(formula):
    """The slope in x is z^2, whose mean at x is x^2 + 0.09. Holding z at its average would give a level line."""
    x, z, rng = tied_pair()
    curve = lw.fit({"x": x, "z": z, "y": x * z**2 + rng.normal(0, 0.05, 4000)}, formula, cv=None).curve("x")
    truth = curve["value"] ** 3 / 3 + 0.09 * curve["value"] - np.mean(x**3 / 3 + 0.09 * x)
    assert_allclose(curve["effect"], truth, atol=0.2)
    assert curve["rows"].sum() == 4000 and np.ptp(truth.to_numpy()) > 5


@pytest.mark.parametrize("formula", ["y ~ spline(x, 4) * spline(z, 4) + u", "y ~ s(x, z) + s(u)"])
def test_a_map_matches_the_truth_and_is_blank_where_there_are_no_rows(formula):
    x, z, rng = tied_pair()
    u = rng.normal(size=4000)
    truth = 4 * (x - z) + np.sin(x) * z / 2
    model = lw.fit({"x": x, "z": z, "u": u, "y": truth + u / 2 + rng.normal(0, 0.05, 4000)}, formula, cv=None)
    title, ax = next(iter(panels(model).items()))
    columns = {"x by z": (x, z), "z by x": (z, x)}[title]
    *edges, drawn = cells(ax)
    counts, totals = (np.histogram2d(*columns, edges, weights=own)[0].T for own in (None, truth - truth.mean()))
    assert (drawn.mask == (counts == 0)).all() and drawn.mask.mean() > 0.6
    assert_allclose(drawn[counts > 3], totals[counts > 3] / counts[counts > 3], atol=0.1)
    assert ax.collections[0].norm.vmax <= np.abs(drawn).max()
    assert re.search(r"(y\) Columns.*one.|y:) [xz] and [xz] ", words(model))


def test_lines_for_a_number_keep_to_the_rows_around_each_percentile():
    x, z, rng = tied_pair()
    curve = lw.fit({"x": x, "z": z, "y": x * z + rng.normal(0, 0.1, 4000)}, "y ~ x * z", "ols").curve("x", by="z")
    for line, low in zip(curve.partition_by("by"), (0, 0.4, 0.8), strict=True):
        near = (z >= np.quantile(z, low)) & (z <= np.quantile(z, low + 0.2))
        assert line["by"][0] == pytest.approx(np.quantile(z, low + 0.1), abs=0.01)
        assert_allclose(line["value"][[0, -1]], [x[near].min(), x[near].max()], atol=0.05)
        assert np.average(line["effect"], weights=line["rows"]) == pytest.approx(
            np.mean((x * z)[near]) - np.mean(x * z), abs=0.02
        )


def test_no_line_is_drawn_across_a_long_stretch_with_no_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 600) + 4 * (np.arange(600) % 2)
    for formula in ("y ~ poly(x, 3)", "y ~ s(x)"):
        (ax,) = panels(lw.fit({"x": x, "y": x + rng.normal(size=600)}, formula)).values()
        at = max(
            (line for line in ax.lines if line.get_linestyle() == "-"), key=lambda own: len(own.get_xdata())
        ).get_xdata()
        assert np.isnan(at).sum() == 1 and not ((at > 1.2) & (at < 3.8)).any()


@given(st.integers(0, 1000), st.sampled_from(["x * g", "x * z", "poly(x, 2) * g + x:z", "s(x, g) + s(x, z)"]))
def test_a_curves_mean_slope_is_that_of_effects(seed, terms):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=1500), rng.choice(list("abc"), 1500, p=[0.4, 0.3, 0.3])
    z = 1 + 0.8 * x + 0.6 * rng.normal(size=1500)
    y = np.where(g == "a", 1, -2) * x + x * z + rng.normal(0, 0.3, 1500)
    model = lw.fit({"x": x, "z": z, "g": g, "y": y}, f"y ~ {terms}", cv=None)
    curve = model.curve("x")
    slopes = np.diff(curve["effect"]) / np.diff(curve["value"])
    mean = slopes[np.searchsorted(curve["value"], x).clip(1) - 1].mean()
    assert mean == pytest.approx(model.effects().filter(term="x")["slope"].item(), abs=0.05)


def test_a_level_is_compared_with_the_commonest_over_the_rows_of_both():
    rng = np.random.default_rng(0)
    g = rng.choice(list("abc"), 600, p=[0.2, 0.5, 0.3])
    x = rng.normal(size=600) + 2 * (g == "c")
    table = pl.DataFrame({"x": x, "g": g, "w": rng.uniform(1, 3, 600), "y": x * (g != "b") + rng.normal(size=600)})
    model = lw.fit(table, "y ~ x * g", "ols", weights="w")
    effect = dict(model.curve("g")["value", "effect"].rows())
    for level in "ac":
        both = table.filter(pl.col("g").is_in([level, "b"]))
        change = model.predict(both.with_columns(g=pl.lit(level))) - model.predict(both.with_columns(g=pl.lit("b")))
        assert effect[level] - effect["b"] == pytest.approx(np.average(change, weights=both["w"]))
    assert table["w"].to_numpy() @ [effect[level] for level in g] == pytest.approx(0, abs=1e-9)


def test_a_level_that_another_column_determines_is_drawn_with_it():
    rng = np.random.default_rng(0)
    line = rng.choice(["DSL", "Fibre", "No"], 3000, p=[0.3, 0.45, 0.25])
    extras = {name: np.where(line == "No", "No line", rng.choice(["No", "Yes"], 3000)) for name in ("backup", "tv")}
    y = 2 * (line == "Fibre") - 3 * (line == "No") + (extras["backup"] == "Yes") + rng.normal(0, 0.2, 3000)
    for method in ("ridge", "ols", "discover"):
        model = lw.fit({**extras, "line": line, "y": y}, "y ~ .", method)
        curve, backup = model.curve("line"), model.curve("backup")
        assert_allclose(curve["effect"], [y[line == level].mean() - y.mean() for level in curve["value"]], atol=0.05)
        assert backup["value"].to_list() == ["No", "Yes"] and np.ptp(backup["effect"].to_numpy()) == pytest.approx(
            1, abs=0.05
        )
        assert any("drawn with line" in " ".join(text.get_text().split()) for text in panels(model)["backup"].texts)


def test_observed_is_the_targets_mean_on_the_scale_of_the_effect():
    rng = np.random.default_rng(0)
    age, years = rng.integers(0, 10, 5000), rng.uniform(0.1, 2, 5000)
    bonus = rng.normal(size=5000) - age / 3
    claims = rng.poisson(years * np.exp(0.1 * age + bonus))
    table = {"age": age, "bonus": bonus, "years": years, "claims": claims}
    model = lw.fit(table, "claims ~ age + bonus + offset(log(years))", "mle", family="poisson")
    curve = model.curve("age")
    rates = np.log(np.bincount(age, claims) / np.bincount(age, years))
    assert_allclose(curve["observed"], rates - rates[age].mean(), atol=1e-9)
    assert curve["rows"].to_list() == np.bincount(age).tolist()
    assert "raw averages go the other way" in words(lw.fit(table, "claims ~ age + bonus", "ridge", family="poisson"))


def test_a_saved_model_gives_away_no_rows_target(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 40))
    model = lw.fit({"x": x, "g": ["lone", *"abc" * 13], "y": x + y}, "y ~ x + g", "ols")
    model.save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    assert loaded.curve("g").filter(value="lone")["observed"].item() is None
    assert loaded.curve("x").group_by("observed").agg(pl.col("rows").sum())["rows"].min() >= 5


def test_a_model_from_an_earlier_release_gives_its_main_effects_and_asks_for_rows():
    folder = Path(__file__).parents[1] / "results" / "saved" / "v2"
    model = lw.load(folder / "smooth-surfaces.model.json")
    rows = pl.read_csv(folder / "rows.csv").with_columns(y=0.0)
    curve = model.curve("hour(when)")
    all_day = {"x": np.zeros(24), "g": [rows["g"][0]] * 24, "when": np.datetime64("2021-03-01T00") + np.arange(24)}
    assert_allclose(np.diff(curve["effect"]), np.diff(model.predict(all_day)), atol=0.01)  # the trend hardly moves
    assert curve["observed"].null_count() == len(curve) and "hour(when)" in panels(model)
    with pytest.warns(lw.LeastwiseWarning, match="leaves out interactions"):
        model.curve("g")
    with pytest.raises(lw.LeastwiseError, match="data="):
        model.curve("x", by="g")
    assert model.curve("x", by="g", data=rows)["rows"].sum() > 0


def test_a_picture_and_the_table_give_a_level_the_same_ratio(tmp_path):
    rng = np.random.default_rng(0)
    g, x = rng.choice(["month", "one", "two"], 3000, p=[0.2, 0.5, 0.3]), rng.normal(size=3000)
    table = {"g": g, "x": x, "y": x + (g == "month") - (g == "two") > rng.logistic(size=3000)}
    for method, reference in (("ridge", "one"), ("mle", "month")):
        model = lw.fit(table, "y ~ g + x", method)
        chances = model.predict({"g": ["two", reference], "x": [0.0, 0.0]})
        odds = chances / (1 - chances)
        texts = [text.get_text() for text in panels(model)["g"].texts]
        assert f"×{odds[0] / odds[1]:.3g}" in texts and f"against {reference}" in " ".join(texts[-1].split())
        model.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert re.search(rf"g\[two]</td><td[^>]*>{odds[0] / odds[1]:.3g}<.*against {reference}<", page)
        assert float(re.search(r'Intercept</td><td data-value="(.*?)"', page)[1]) == pytest.approx(np.log(odds[1]))


def test_a_few_rows_set_neither_a_rank_nor_an_axis():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 2000))
    roof = np.where(np.arange(2000) == 7, "tile", rng.choice(["felt", "slate"], 2000))
    y = x + z / 2 + 60 * (roof == "tile") + rng.normal(size=2000)
    x[0], y[0] = np.nan, 40
    model = lw.fit({"x": x, "z": z, "roof": roof, "y": y}, "y ~ .", lw.Ridge(1e-9))
    assert "under 1% of the rows give most of the effect: roof" in words(model) and not re.search(
        r"roof \S+ #", words(model)
    )
    assert panels(model)["x"].get_ylim()[1] < 15


def test_graded_plots_use_a_test_table():
    rng = np.random.default_rng(0)
    train, test = ({"x": (x := rng.normal(size=rows)), "y": x > rng.logistic(size=rows)} for rows in (500, 120))
    model = lw.fit(train, "y ~ x", test=test)
    ax = model.plot("roc").axes[0]
    assert "120 held-out test rows" in ax.texts[0].get_text()
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(model.metrics["test_auc"])


def test_two_long_names_stay_apart_in_the_terminal():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    stem = "the_mean_temperature_of_the_water_at_the_"
    text = str(lw.fit({f"{stem}inlet": a, f"{stem}outlet": b, "y": a + 2 * b + rng.normal(size=200)}, "y ~ .", "ridge"))
    assert re.search(r"outlet +\S+ +#", text) and re.search(r"inlet +\S+ +#", text)


def test_sunday_has_no_rush_hour(public_data):
    table = pl.read_csv(public_data / "hour.csv").drop("casual", "registered")
    model = lw.fit(table, "cnt", family="gaussian")
    predicted = table.with_columns(change=pl.Series(model.predict(table)) - model.predict(table).mean())
    sundays = predicted.filter(weekday=0).group_by("hr").agg(pl.col("change").mean()).sort("hr")
    assert_allclose(model.curve("hr", by="weekday").filter(by=0)["effect"], sundays["change"], atol=35)  # of 360
    assert any("most likely through dteday" in note for note in model.notes)


def test_each_driver_of_churn_has_a_picture_and_a_direction(public_data, tmp_path):
    model = lw.fit(public_data / "standard" / "telco_churn.parquet", "Churn ~ .", "ridge")
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    drivers = dict(re.findall(r'<tr><td class="name">(\w+)</td><td class="bar">.*class="name">(.*)</td>', page))
    assert len(drivers) == 10 and "gender" not in drivers and drivers["tenure"].startswith("falls")
    assert "highest for Fiber optic" in drivers["InternetService"]
    assert all(f'alt="{name}"' in page and said for name, said in drivers.items())
    assert re.search(r"TechSupport\[Yes]</td><td[^>]*>0\.83.*against No<", page)

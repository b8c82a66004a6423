import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.report.names import told_apart


def names(labels):
    return [label.get_text() for label in labels]


def test_panels_are_ranked_and_measured_from_the_average_row(ols, table):
    panels = {ax.get_title("left"): ax for ax in ols.plot("effects").axes}
    assert list(panels) == ols.effects()["term"].to_list()
    x, change = panels["x"].lines[1].get_data()
    assert (x[0], x[-1]) == (table["x"].min(), table["x"].max())
    assert_allclose(change, ols.coef[0] * (x - table["x"].mean()))

    def mean_at(level):
        return ols.predict(table | {"g": [level] * 150}).mean() - ols.predict(table).mean()

    bars = dict(zip(names(panels["g"].get_yticklabels()), panels["g"].patches, strict=True))
    for level in ("Ash", "Elm", "Oak"):
        assert bars[f"{level} ({np.sum(table['g'] == level)})"].get_width() == pytest.approx(mean_at(level))


def test_terms_that_share_variables_make_one_panel_with_a_line_for_each_level(table):
    model = lw.fit(table, "y ~ x * g + x^2", "ols")
    (ax,) = model.plot("effects").axes
    levels = names(ax.get_legend().texts)
    assert levels == ["Ash", "Elm", "Oak"]
    for level, line in zip(levels, ax.lines[1:], strict=False):
        x, change = line.get_data()
        expected = model.predict({"x": x, "g": [level] * len(x)}) - model.predict(table).mean()
        assert_allclose(change, expected, atol=1e-5)


def test_a_date_has_a_panel_for_each_part():
    days = np.arange(1200)
    dates = np.datetime64("2021-01-04") + days
    y = 0.01 * days + 20 * (days % 7 == 5) + 9 * (dates.astype("datetime64[M]").astype(int) % 12 == 2) + np.sin(days)
    panels = {ax.get_title("left"): ax for ax in lw.fit({"d": dates, "y": y}, "y ~ d", "ols").plot("effects").axes}
    assert set(panels) == {"d", "weekday(d)", "month(d)"}
    for title, peak in [("weekday(d)", "Sat"), ("month(d)", "Mar")]:
        assert names(panels[title].get_xticklabels())[panels[title].lines[0].get_ydata().argmax()] == peak


def test_coefficients_show_their_intervals(ols):
    ax = ols.plot("coefficients").axes[0]
    rows = {row["term"]: row for row in ols.coefficients().iter_rows(named=True)}
    shown = [rows[name] for name in names(ax.get_yticklabels())]
    assert len(shown) == 4
    assert_allclose(ax.lines[1].get_xdata(), [row["estimate"] for row in shown])
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, [[row["conf_low"], row["conf_high"]] for row in shown])


def test_of_many_coefficients_the_leading_ones_are_chosen_whatever_their_units():
    X = np.random.default_rng(0).normal(size=(300, 1000))
    y = X[:, 700] * 9 + X[:, 3] * 5
    X[:, 700] *= 1e6
    shown = names(lw.fit(X, y, lw.Ridge(0.1), cv=None).plot("coefficients").axes[0].get_yticklabels())
    assert (shown[:2], len(shown)) == (["x700", "x3"], 20)


@pytest.mark.parametrize("shared", [25, 200])
def test_long_names_that_differ_in_the_middle_stay_apart(table, shared):
    x, z, g = (f"{'a' * shared}_{word}_{'b' * shared}" for word in ("north", "south", "west"))
    levels = [f"{'c' * shared}{level}{'d' * shared}" for level in table["g"]]
    model = lw.fit({x: table["x"], z: table["z"], g: levels, "y": table["y"]}, "y", "ols", cv=None)
    panels = model.plot("effects").axes
    titles = {word: ax for ax in panels for word in ("north", "south", "west") if word in ax.get_title("left")}
    assert len(set(titles.values())) == 3
    assert all(level in " ".join(names(titles["west"].get_yticklabels())) for level in ("Ash", "Elm", "Oak"))
    assert len(set(names(model.plot("coefficients").axes[0].get_yticklabels()))) == 4


@pytest.mark.parametrize("longest", [14, 32])
def test_shortened_names_differ_wherever_the_whole_ones_do(longest):
    pad = "x" * 40
    whole = [pad, pad + "x", "short", *(f"{pad}{a}{pad}{b}{pad}" for a in "12" for b in "12")]
    short = told_apart(whole, longest)
    assert len(set(short)) == len(whole) and max(map(len, short)) <= longest and "short" in short


def test_a_sampled_table_has_shares_and_a_weighted_one_still_counts_rows(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    flag = (random.random(9000) < 0.11) * 1.0
    data = {"flag": flag, "w": 1 + 49 * flag, "y": 3 * flag + random.normal(size=9000)}
    model = lw.fit(data, "y ~ flag", "ols", weights="w")
    (ax,) = model.plot("effects").axes
    assert names(ax.get_yticklabels()) == [f"{value} ({np.sum(flag == value):,})" for value in (1, 0)]
    model.report(tmp_path / "report.html")
    assert "The fit is weighted by w" in (tmp_path / "report.html").read_text("utf-8")
    monkeypatch.setattr("leastwise.data.kept.MOST_ROWS", 4000)
    (ax,) = lw.fit(data, "y ~ flag", "ols", weights="w").plot("effects").axes
    assert names(ax.get_yticklabels()) == ["1 (11%)", "0 (89%)"] and ax.get_ylabel() == "Level (share of rows)"


@pytest.fixture(scope="module")
def staggered():
    """Each level has its own stretch of x."""
    random = np.random.default_rng(0)
    level = np.arange(900) % 9
    x = level + random.uniform(0, 3, 900)
    g = np.array([f"a rather long name, number {place}" for place in level])
    return {"x": x, "g": g, "y": x * (level - 4) + random.normal(0, 0.1, 900)}


@pytest.mark.parametrize("levels", [7, 9])
@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ s(x) + s(g) + s(x, g)"])
def test_lines_keep_to_their_rows_and_the_legend_keeps_off_them(staggered, formula, levels):
    data = {name: column[np.arange(900) % 9 < levels] for name, column in staggered.items()}
    figure = lw.fit(data, formula, "ols" if "*" in formula else "auto", cv=None).plot("effects")
    (ax,) = (ax for ax in figure.axes if ax.get_title("left") == "x by g")
    shown = names(ax.get_legend().texts)
    assert len(shown) == 7 and any("7 of 9 levels" in remark for remark in names(ax.texts)) == (levels == 9)
    for name, line in zip(shown, ax.lines[1:], strict=False):
        own = data["x"][np.char.endswith(data["g"], name[-1])]
        assert_allclose(line.get_xdata()[[0, -1]], [own.min(), own.max()], atol=0.02)
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert box.y0 >= ax.bbox.y1 - 1e-6 and all(text.get_window_extent().y0 >= box.y1 for text in ax.texts)


def test_a_pair_of_levels_that_no_row_has_gets_no_point(table):
    h = np.where((table["g"] == "Oak") | (table["z"] > 0), "wet", "dry")
    ax = lw.fit(table | {"h": h}, "y ~ g:h", "ols", cv=None).plot("effects").axes[0]
    assert [np.isnan(line.get_ydata()).tolist() for line in ax.lines[:2]] == [[False, False, True], [False] * 3]

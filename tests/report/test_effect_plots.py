import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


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
        assert_allclose(change, model.predict({"x": x, "g": [level] * len(x)}) - model.predict(table).mean())


def test_further_variables_are_held_at_their_medians(table):
    data = table | {"u": np.linspace(0, 3, 150), "y": table["y"] * table["z"] * np.linspace(0, 3, 150)}
    model = lw.fit(data, "y ~ x:z:u", "ols")
    x, change = model.plot("effects").axes[0].lines[2].get_data()
    z, u = (np.quantile(data[name], 0.5, method="nearest") for name in "zu")
    assert_allclose(change, model.coef[0] * (x * z * u - np.mean(data["x"] * data["z"] * data["u"])))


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

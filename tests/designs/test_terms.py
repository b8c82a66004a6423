"""What terms become."""

import datetime

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import leastwise as lw

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x1": rng.normal(size=90), "x2": rng.normal(size=90), "y": rng.normal(size=90)})
TABLE = TABLE.assign(g=np.resize(list("bca"), 90), h=np.resize(list("uv"), 90))


def test_the_design_matrix_shows_plain_powers():
    matrix, names = lw.design({"x": [-1.5]}, "poly(x, 3)")
    assert (matrix.tolist(), names) == ([[1, -1.5, 2.25, -3.375]], ["Intercept", "x", "x^2", "x^3"])


@pytest.mark.parametrize(
    "formula", ["g", "0 + g + h", "g * h", "g + g:h", "x1 * g", "x1:g", "(x1 + g + h)**2", "g * h * x1"]
)
def test_categories_are_coded_as_by_formulaic(formula):
    matrix, names = lw.design(TABLE, formula)
    peer = formulaic.model_matrix(formula, TABLE).rename(columns=lambda name: name.replace("[T.", "["))
    assert sorted(names) == sorted(peer.columns)
    assert_allclose(matrix, peer[names])


def test_a_bare_interaction_has_full_rank():
    matrix, _ = lw.design(TABLE, "g:h")
    assert matrix.shape[1] == np.linalg.matrix_rank(matrix) == 6


def test_baselines_and_level_order():
    table = TABLE.assign(d=pd.Categorical(TABLE.g, ["c", "b", "a", "unused"]), n=np.resize([10, 9, 100], 90))
    assert lw.design(table, 'C(g, "b") + d + C(n)')[1][1:] == ["g[a]", "g[c]", "d[b]", "d[a]", "C(n)[10]", "C(n)[100]"]
    assert lw.fit(table, "y ~ g", "ridge").terms == ["g[a]", "g[b]", "g[c]"]


def test_whiteboard_formulas_recover_their_weights():
    x1, x2 = TABLE.x1, TABLE.x2
    table = TABLE.assign(y=2 * np.sin(x1 * x2) - 0.5 * np.exp(x1) + 3 * x2**2 + 4 * x1)
    model = lw.fit(table, "y ~ sin(x1*x2) + exp(x1) + x2^2 + x1", "ols")
    assert dict(zip(model.terms, model.coef, strict=True)) == pytest.approx(
        {"sin(x1*x2)": 2, "exp(x1)": -0.5, "x2^2": 3, "x1": 4}, rel=1e-13
    )


def test_arithmetic_and_comparisons():
    table = TABLE.assign(x2=TABLE.x2.mask(TABLE.index == 0))
    matrix, names = lw.design(table, '0 + I(-x1 / 2 + 1) + I(g == "A") + I(x2 > 0) + C(x1 > 0)')
    above = (table.x2 > 0).astype(float).mask(table.x2.isna())
    expected = [1 - table.x1 / 2, table.g == "a", above.fillna(above.mean()), above.isna(), table.x1 <= 0, table.x1 > 0]
    assert_allclose(matrix, np.column_stack(expected))
    assert names[3] == "I(x2 > 0)[missing]"


def test_splines_are_natural_cubics():
    x = np.linspace(0, 12, 97)
    curve = CubicSpline([0, 3, 6, 9, 12], [1, -2, 4, 0, 3], bc_type="natural")
    model = lw.fit({"x": x, "y": curve(x)}, "y ~ spline(x, 4)", "ols")
    assert_allclose(model.coef, [-3, 3, -1, 2], atol=1e-12)
    expected = [curve(0) - 5 * curve(0, 1), curve(4.4), curve(12) + 8 * curve(12, 1)]
    assert_allclose(model.predict({"x": [-5, 4.4, 20]}), expected, rtol=1e-11)


def test_fourier_waves_and_one_that_the_data_cannot_see():
    x = np.arange(40)
    y = 2 * np.sin(np.pi * x / 2) - np.cos(np.pi * x)
    assert_allclose(lw.fit({"x": x, "y": y}, "y ~ fourier(x, 4, 2)", "ols").coef, [2, 0, 0, -1], atol=1e-13)


def test_the_users_own_function_is_saved_by_name(tmp_path):
    functions = {"gap": lambda a, b: np.abs(a - b)}
    model = lw.fit(TABLE.assign(y=3 * abs(TABLE.x1 - TABLE.x2)), "y ~ gap(x1, x2)", "ols", functions=functions)
    model.save(tmp_path / "m.json")
    assert lw.load(tmp_path / "m.json", functions=functions).predict({"x1": 1, "x2": 3}) == pytest.approx([6])
    with pytest.raises(lw.LeastwiseError, match="'gap'"):
        lw.load(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("days", "step", "parts"),
    [(10, 1, {"day"}), (60, 1, {"day", "weekday"}), (800, 1, {"day", "weekday", "month"}), (800, 7, {"day", "month"})],
)
def test_a_date_gives_the_parts_that_its_span_supports(days, step, parts):
    dates = pd.date_range("2023-01-01", periods=days)[::step]
    y = 0.5 * np.arange(days)[::step] + 3 * (dates.dayofweek == 5) * (days > 10) + 7 * (dates.month == 3) * (days > 60)
    model = lw.fit({"day": dates, "y": y}, "y ~ day", "ols")
    assert {term.split("[")[0].split("(")[0] for term in model.terms} == parts
    expected = {"day[trend]": 0.5, "weekday(day)[Sat]": 3, "month(day)[Mar]": 7}
    assert_allclose(model.coef, [expected.get(term, 0) for term in model.terms], atol=1e-10)
    assert model.predict({"day": [datetime.date(2023, 1, 2)]}) == pytest.approx([0.5])
    assert any("ByTime" in note for note in model.notes)


@pytest.mark.parametrize("rows", [40, 25_000])
def test_identifiers_are_left_out_of_the_dot(rows):
    count = np.arange(1, rows + 1)
    table = {
        "Order": count,
        "user_id": rng.permutation(count),
        "name": [f"n{i}" for i in count],
        "x": count,
        "id": count % 4,
    }
    table |= {"shop": [f"s{i}" for i in count % (rows // 3)], "y": rng.normal(size=rows)}
    model = lw.fit(table, "y", lw.Ridge(1), cv=None)
    assert {term.split("[")[0] for term in model.terms} == {"x", "C(id)", "shop"}
    assert all(name in model.notes[0] for name in ("Order", "user_id", "name"))
    assert "Order" in lw.fit(table, "y ~ . + Order - shop", "ols").terms


def test_spellings_of_a_level_are_merged():
    model = lw.fit(
        {"city": ["OSLO ", "Oslo", "oslo", "Rome", "rome", "Rome"], "y": [1, 2, 3, 7, 8, 9]}, "y", lw.Ridge(1e-9)
    )
    assert model.terms == ["city[Oslo]", "city[Rome]"]
    assert model.predict({"city": ["oSLO"]}) == pytest.approx([2])
    assert any("merged" in note for note in model.notes)


@pytest.mark.parametrize("method", ["ols", "lasso"])
def test_columns_that_reproduce_the_target_are_named(method):
    with pytest.warns(lw.LeastwiseWarning, match="exactly by x1, x2"):
        lw.fit(TABLE.assign(y=TABLE.x1 + TABLE.x2), "y", method)

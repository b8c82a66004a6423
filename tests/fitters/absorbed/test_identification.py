"""What the data do and do not determine, on tables small enough to work out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw

COMPONENTS = {
    "w": list("aabbccddac"),
    "f": list("PQPQRSRSPS"),
    "x": [1, 3, 2, 2, 0, 5, 4, 1, 2, 3],
    "y": [2, 7, 5, 4, 1, 9, 8, 3, 4, 7],
}


def rows_of(model):
    return {row["term"]: row for row in model.coefficients().to_dicts()}


@pytest.mark.parametrize("people", [30, 1500])
@pytest.mark.parametrize("terms", ["school + x + C(id)", "C(id) + x + school", "school + x | id"])
def test_a_column_that_is_constant_within_a_category_gives_way(terms, people):
    random, id = np.random.default_rng(0), np.arange(people).repeat(4)
    table = {"id": id, "school": (id % 7) * 1.1, "x": random.normal(size=len(id)), "y": random.normal(size=len(id))}
    model = lw.fit(table, f"y ~ {terms}", "ols")
    assert rows_of(model)["school"]["estimate"] is rows_of(model)["school"]["p_value"] is None
    assert any("never varies" in note and "school" in note for note in model.notes)
    x, y = (table[name] - table[name].reshape(-1, 4).mean(axis=1).repeat(4) for name in "xy")
    assert rows_of(model)["x"]["estimate"] == pytest.approx(x @ y / (x @ x))


@pytest.mark.parametrize("formula", ['y ~ C(unit) + C(t, "2") + C(t):treated', 'y ~ C(t, "2"):treated | unit + t'])
def test_an_event_study_is_measured_against_its_baseline(formula):
    unit, t = np.divmod(np.arange(40), 5)
    treated, effects = unit % 2 * 1.0, np.array([1.0, 2, 0, 5, 7])
    y = unit**2 + np.sin(t) + treated * effects[t] + 1e-9 * np.cos(np.arange(40) ** 2)
    rows = rows_of(lw.fit({"unit": unit, "t": t, "treated": treated, "y": y}, formula, "ols"))
    found = [row["estimate"] or 0.0 for term, row in rows.items() if "treated" in term]
    assert_allclose(sorted(found)[-4:], [1, 2, 5, 7], atol=1e-7)


def test_two_clusters_that_leave_no_variance_give_no_p_value():
    random = np.random.default_rng(0)
    table = {"town": list("ab") * 10, "week": np.arange(20) // 2, "x": random.normal(size=20)}
    model = lw.fit(table | {"y": random.normal(size=20)}, "y ~ x + town + C(week)", lw.OLS(cluster="town"))
    assert rows_of(model)["x"]["p_value"] is None
    assert any("variance" in note for note in model.notes)


def test_a_negative_variance_gives_no_p_value():
    table = {"g": np.arange(9) // 3, "h": np.arange(9) % 3, "y": [6, 4, 5, 5, 6, 4, 4, 5, 6]}
    model = lw.fit(table, "y ~ 1", lw.OLS(cluster=["g", "h"]), cv=None)
    assert rows_of(model)["Intercept"]["p_value"] is None
    assert any("negative" in note for note in model.notes)


@pytest.mark.parametrize(("formula", "error"), [("y ~ x | id", 0.324085), ("y ~ x + C(id)", 0.458326)])
def test_only_absorbed_effects_are_uncounted_when_nested(formula, error):
    table = {"id": np.arange(12) // 2, "cluster": np.arange(12) // 4, "x": [1, 2, 0, 3, 2, 5, 1, 1.5, 4, 2, 3, 6]}
    row = rows_of(lw.fit(table | {"y": [2, 4, 1, 4, 5, 12, 3, 3, 9, 4, 5, 8]}, formula, lw.OLS(cluster="cluster")))["x"]
    assert_allclose([row["estimate"], row["std_error"]], [1.581395, error], atol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x | w + f", "y ~ x + w + f"])
def test_groups_that_are_never_linked(formula, tmp_path):
    model = lw.fit(COMPONENTS, formula, "ols")
    assert_allclose([rows_of(model)["x"][name] for name in ("estimate", "std_error")], [1.7, 0.230940], atol=1e-6)
    assert model.test("x = 0")["p_value"] == pytest.approx(2 * stats.t.sf(1.7 / 0.230940, 3), rel=1e-5)
    model.save(tmp_path / "m.json")
    for each in (model, lw.load(tmp_path / "m.json")):
        with pytest.warns(lw.LeastwiseWarning, match="do not determine"):
            found = each.predict({"w": ["a", "a"], "f": ["R", "P"], "x": [1, 1]})
        assert np.isnan(found).tolist() == [True, False]
        with pytest.warns(lw.LeastwiseWarning, match="do not determine"):
            assert np.isnan(each.predict({"w": "a", "f": "R", "x": 1}))
        with pytest.warns(lw.LeastwiseWarning, match="never saw"):
            assert np.isfinite(each.predict({"w": ["new"], "f": ["R"], "x": [1]}))
    assert np.isfinite(lw.fit(COMPONENTS, "y ~ x + w + f", cv=2).predict({"w": ["a"], "f": ["R"], "x": [1]}))


@pytest.mark.parametrize("formula", ["y ~ x + w * f", "y ~ x | w:f"])
def test_an_empty_cell_has_no_prediction(formula):
    table = pd.concat([pd.DataFrame(COMPONENTS), pd.DataFrame(COMPONENTS).eval("x = x ** 2")])
    with pytest.warns(lw.LeastwiseWarning, match="do not determine"):
        found = lw.fit(table, formula, "ols").predict({"w": ["a", "a"], "f": ["R", "P"], "x": [1, 1]})
    assert np.isnan(found).tolist() == [True, False]


def test_a_column_that_two_categories_absorb_along_a_chain():
    i = np.arange(90)
    w, x = i // 3, i**2 % 7
    f = w + (i % 3 > 0)
    rows = rows_of(lw.fit({"w": w, "f": f, "x": x, "z": f * 1.0, "y": 2 * x + w + i % 5}, "y ~ x + z | w + f"))
    assert rows["z"]["estimate"] is None
    assert rows["x"]["estimate"] == pytest.approx(2.04, abs=0.005)


def test_singletons_are_dropped_until_none_is_left():
    table = pd.DataFrame(COMPONENTS)
    chain = pd.DataFrame({"w": list("aee"), "f": list("TTU"), "x": [9, 1, 4], "y": [0, 50, 3]})
    model = lw.fit(pd.concat([chain, table]), "y ~ x | w + f")
    assert model.metrics["rows"] == 10 and any("3 rows alone" in note for note in model.notes)
    assert model.metrics == pytest.approx(lw.fit(table, "y ~ x | w + f").metrics)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x | w", {"method": "lasso"}, "OLS alone"),
        ("y ~ x | w", {"family": "poisson"}, "OLS alone"),
        ("y ~ x | w", {"cv": "loo"}, "number of folds"),
        ("y ~ s(x) | w", {}, "no s terms"),
        ("y ~ x | w | f", {}, "One '|'"),
        ("y ~ x | w + f + x + y", {}, "target|alone"),
    ],
)
def test_what_cannot_be_absorbed_is_refused(formula, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(COMPONENTS, formula, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + w | f + w",
        "y ~ x + C(w) | w",
        "y ~ x * w | C(w)",
        "y ~ x + log(w) | f + log(w)",
        "y ~ x + poly(w, 2) | f + poly(w, 2)",
    ],
)
def test_instruments_as_r_writes_them_are_refused(formula):
    table = dict(zip("xywf", np.random.default_rng(0).integers(1, 5, (4, 60)), strict=True))
    with pytest.raises(lw.LeastwiseError, match="there are no instruments"):
        lw.fit(table, formula)


@pytest.mark.parametrize("terms", ["x:C(w)", "x + x:w", "."])
def test_an_absorbed_category_may_interact(terms):
    rng = np.random.default_rng(0)
    table = {"w": rng.integers(3, size=90), "f": rng.integers(5, size=90), "x": rng.normal(size=90)}
    table["y"] = 2 * table["x"] + table["w"] ** 2 - table["f"]
    assert lw.fit(table, f"y ~ {terms} | f + w").predict(table) == pytest.approx(table["y"])


def test_a_model_whose_only_term_is_absorbed_predicts_the_means():
    g = np.arange(60) % 6
    table = {"g": g, "side": np.where(g < 3, "left", "right"), "y": np.random.default_rng(0).normal(size=60)}
    expected = (np.bincount(g, table["y"]) / 10)[g]
    np.testing.assert_allclose(lw.fit(table, "y ~ side | g").predict(table), expected)
